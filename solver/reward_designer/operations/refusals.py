"""The errors for a request that no reward satisfies: the cause in the user's labels, and what to change."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from reward_designer.budget import Budget, BudgetExpired
from reward_designer.constraints.tabular import TabularCertificate
from reward_designer.errors import RewardDesignerError, SolverFailed, format_json_member, quote_value, quote_values
from reward_designer.io.inputs.bounds import read_bounds
from reward_designer.learning.candidates import generate_candidate_weights
from reward_designer.mdp.labels import ModelState
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.infeasibility import find_infeasible_subset
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.tabular.context import TabularContext, TabularResult
from reward_designer.optimize.tabular.correction import find_correction_set
from reward_designer.optimize.tabular.design import maximize_gap_over_references, solve_design
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.optimize.tabular.pruning import find_dependent_states
from reward_designer.schema.errors import GapTooSmall, NoRewardExists
from reward_designer.schema.replies import Demand, Subject
from reward_designer.schema.requests import DesignRequest

MAX_LISTED_CONSTRAINTS = 8  # with `MAX_LABEL_BYTES`, this keeps an error under 4 kB
MAX_LABEL_BYTES = 64
PAIR_FEATURES = {"on": "state_action"}


def require_certificate(
    request: DesignRequest, problem: DesignProblem, options: DesignOptions, result: TabularResult | None, budget: Budget
) -> TabularCertificate:
    """Return the certificate of a feasible `result` of `solve_design`, or else raise the refusal."""
    if result and result.feasible_certificate:
        return result.feasible_certificate
    refusal = build_refusal(problem, options, result, budget)
    if changed_signs := _find_sign_changes(request, problem, options, budget):
        signs = {**(request.signs or {}), **changed_signs}
        refusal.remedy = {"signs": signs}
        refusal.detail = (
            "No repair was found that keeps the sign of every weight, but there is one that changes the sign of "
            f"{quote_values(changed_signs)}. To allow that, add {format_json_member('signs', signs)}."
        )
    raise refusal


def build_refusal(
    problem: DesignProblem, options: DesignOptions, failure: TabularResult | None, budget: Budget
) -> RewardDesignerError:
    """Return the error for a `failure`, whose gap is under `min_gap`; it is None if duplicate actions are the cause."""
    if failure and not len(problem.infeasible_states):
        error = _explain_failure(problem, options, failure, budget)
    else:
        error = _explain_duplicates(problem, options, budget)
    has_indicators = problem.task.features.are_indicators
    if _are_pair_features_feasible(problem, options) and (has_indicators or isinstance(error, NoRewardExists)):
        error.remedy = {"features": PAIR_FEATURES}
        member = format_json_member("features", PAIR_FEATURES)
        error.detail += f" A weight for each state and action can teach any target: add {member}."
    elif isinstance(error, GapTooSmall) and error.best_gap > problem.task.min_gap / 1000:
        min_gap = float(f"{0.9 * error.best_gap:.2g}")
        error.remedy = {"min_gap": min_gap}
        error.detail += f" To accept this gap, add {format_json_member('min_gap', min_gap)}."
    return error


def _find_sign_changes(
    request: DesignRequest, problem: DesignProblem, options: DesignOptions, budget: Budget
) -> dict[str, int]:
    """Return the new sign of each weight that a repair flips when it need not keep the original signs."""
    features = problem.task.features
    relaxed = replace(options, bounds=read_bounds(request, features, options.original, keep_signs=False))
    if np.array_equal(relaxed.bounds, options.bounds):
        return {}
    with suppress(BudgetExpired, SolverFailed):  # the refusal stands without this advice
        result = solve_design(problem, relaxed, budget, candidates=generate_candidate_weights(problem, relaxed, budget))
        if result and result.feasible_certificate:
            weights = result.feasible_certificate.weights
            flipped = np.flatnonzero(weights != np.clip(weights, *options.bounds))
            return {features.names[i]: int(np.sign(weights[i])) for i in flipped}
    return {}


def _are_pair_features_feasible(problem: DesignProblem, options: DesignOptions) -> bool:
    """Return whether 0 for each allowed pair and the lower bound for the others is new, permitted, and feasible."""
    features = problem.task.features
    lower, upper = options.bounds
    if (features.are_indicators and features.depend_on_action) or problem.mdp.is_union:
        return False
    if options.original is not None or math.isfinite(options.nonzero_limit) or np.ptp(lower) or np.ptp(upper):
        return False
    return bool(lower[0] < -problem.task.min_gap and upper[0] >= 0)


def _explain_failure(
    problem: DesignProblem, options: DesignOptions, failure: TabularResult, budget: Budget
) -> RewardDesignerError:
    """Return `GapTooSmall` if any gap exists, at least at the objective discount alone; else `NoRewardExists`."""
    discount = problem.mdp.discount
    low = failure.solution.low
    is_proven = _is_proven(options, failure)
    interval = f"the subjective discount {low:g}"
    interval_remedies = ["raise subjective_discount"] if low < discount else []
    if options.high > discount:
        interval += f", held up to {options.high:g},"
        interval_remedies.append("lower safe_up_to")

    if failure.certificate:
        gap = failure.certificate.gap.bound
        remedies = ["lower min_gap", "widen the bounds", "add features"]
        if _is_support_restricted(options, failure):
            remedies.append("raise max_nonzero")
        return GapTooSmall(
            f"The largest gap{'' if is_proven else ' found'} at {interval} is {gap:.6g}, under min_gap "
            f"{problem.task.min_gap:g}. {_join_remedies(remedies + interval_remedies)}",
            best_gap=gap,
        )
    if interval_remedies:
        source = failure.relaxation.source
        context = TabularContext.from_problem(
            source.problem, failure.relaxation.context.scaling.bounds, discount, budget
        )
        failure = maximize_gap_over_references(context, Relaxation(context, source), discount)
    if failure.certificate:
        return GapTooSmall(
            f"At {interval} {'no reward has any gap' if is_proven else 'no gap was found'}, though at {discount:g} "
            f"alone it is {failure.certificate.gap.bound:.6g}. {_join_remedies([*interval_remedies, 'leave it out'])}",
            best_gap=0.0,
        )
    return _explain_conflict(problem, options, failure, budget)


def _explain_conflict(
    problem: DesignProblem, options: DesignOptions, failure: TabularResult, budget: Budget
) -> NoRewardExists:
    """Return the error that lists an irreducible infeasible subset of the constraints."""
    assert failure.infeasibility
    context = failure.relaxation.context
    source = failure.relaxation.source
    threshold = 10.0 ** math.ceil(math.log10(failure.infeasibility.gap) - 1e-9)
    correction = None if options.return_constraint else find_correction_set(problem, options, failure, budget)
    subset = find_infeasible_subset(context, failure.solution.duals, threshold)
    pairs = source.problem.dynamics.mdp_pairs
    constraints = [
        _build_constraint(
            problem.mdp, pairs[source.reference_pairs[i]], pairs[source.constraint_ids[i]], source.is_strict[i]
        )
        for i in subset[:MAX_LISTED_CONSTRAINTS]
    ]
    clauses = [
        f"in state {quote_value(each.qualified_state)}, {quote_value(each.action)} must "
        f"{'beat' if each.strict else 'match'} {quote_value(each.over)}"
        for each in constraints[:3]
    ]
    if len(subset) > 3:
        clauses.append(f"and {len(subset) - 3} more")

    remedies = ["raise max_return_lost"] if options.return_constraint else []
    lower, upper = context.scaling.bounds
    if _is_support_restricted(options, failure):
        remedies.append("raise max_nonzero")
    elif (lower >= 0).any() or (upper <= 0).any():
        remedies.append("let the bounds include both signs")
    remedies.append("use more features")

    is_proven = _is_proven(options, failure)
    verdict = "No reward has" if is_proven else "No reward was found with"
    reason = "These constraints cannot hold together" if len(subset) > 1 else "This constraint cannot be met"
    assumption = "one choice among the allowed actions" if source.problem.has_choice else "the rest of the target"
    cause = f"{verdict} a gap above {threshold:g}. {reason}, given {assumption}: {'; '.join(clauses)}."
    return _build_error(
        cause, remedies, source.problem, correction, conflict=constraints, conflict_size=len(subset), proven=is_proven
    )


def _explain_duplicates(problem: DesignProblem, options: DesignOptions, budget: Budget) -> NoRewardExists:
    """Return the error for a state in which every allowed action has a forbidden duplicate."""
    mdp = problem.mdp
    representatives = problem.duplicates.representative
    pairs = np.flatnonzero(problem.duplicates.is_conflicting & (mdp.pair_state == problem.infeasible_states[0]))
    pairs = pairs[np.unique(representatives[pairs], return_index=True)[1]]
    constraints = [_build_constraint(mdp, representatives[pair], pair, True) for pair in pairs[:MAX_LISTED_CONSTRAINTS]]
    first = constraints[0]
    others = ", and each other allowed action has such a duplicate" if len(pairs) > 1 else ""
    cause = (
        f"In state {quote_value(first.qualified_state)}, the forbidden action {quote_value(first.over)} has the same "
        f"transitions and features as the allowed {quote_value(first.action)}{others}. Only the model's own reward "
        "tells them apart, so no weights can."
    )
    return _build_error(
        cause,
        ["use features that depend on the action"],
        problem,
        None if options.return_constraint else find_correction_set(problem, options, None, budget),
        conflict=constraints,
        conflict_size=len(pairs),
        proven=not options.return_constraint and not mdp.is_estimated,
    )


def _is_support_restricted(options: DesignOptions, failure: TabularResult) -> bool:
    return not np.array_equal(failure.relaxation.context.scaling.bounds, options.bounds)


def _is_proven(options: DesignOptions, failure: TabularResult) -> bool:
    """Return whether the failure's certificate covers every reward that the request admits.

    Ruling out every reference suffices at one discount. Over an interval, a reward's best policy may change.
    """
    certificate = failure.infeasibility
    if options.return_constraint or _is_support_restricted(options, failure):
        return False
    if not certificate or not failure.is_exhaustive or failure.relaxation.source.problem.mdp.is_estimated:
        return False
    return certificate.low == failure.relaxation.context.high or not len(find_dependent_states(certificate))


def _build_error(
    cause: str, remedies: list[str], problem: DesignProblem, correction: list[int] | None, **fields: Any
) -> NoRewardExists:
    states = problem.mdp.states.select(np.array(correction)) if correction else None
    if states:
        remedies = [f"set the policy to null in state {quote_values(states, 3)}", *remedies]
    return NoRewardExists(f"{cause} {_join_remedies(remedies)}", mend=states, subject=Subject(problem.task), **fields)


def _build_constraint(mdp: Mdp, better_pair: int, worse_pair: int, is_strict: bool) -> Demand:
    state, action = map(_truncate_label, mdp.get_pair_labels(better_pair))
    _, other_action = mdp.get_pair_labels(worse_pair)
    return Demand(state=state, action=action, over=_truncate_label(other_action), strict=bool(is_strict))


def _truncate_label(label: Any) -> Any:
    if isinstance(label, ModelState):
        return ModelState(label.model, _truncate_label(label.state))
    encoded = label.encode(errors="replace") if isinstance(label, str) else b""
    return encoded[: MAX_LABEL_BYTES - 4].decode(errors="ignore") + "…" if len(encoded) > MAX_LABEL_BYTES else label


def _join_remedies(remedies: list[str]) -> str:
    """Return the sentence "A, b, or c."."""
    *others, last = remedies
    sentence = f"{', '.join(others)}, or {last}." if others else f"{last}."
    return sentence[0].upper() + sentence[1:]
