"""From a gap certificate to the reply of `design` or `tune`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from reward_designer.analysis.feature_expectations import compute_feature_expectations
from reward_designer.arrays import Floats, Mask
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.constraints.tabular import TabularCertificate
from reward_designer.mdp.features import Features
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.operations import findings
from reward_designer.optimize.bracket import TOLERANCE_FACTOR
from reward_designer.optimize.tabular.design import compute_change_costs
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.schema.replies import Change, Design, FeatureExpectations, Stats, Subject
from reward_designer.schema.requests import DesignRequest
from reward_designer.tolerances import GAP_RESOLUTION, MAX_DISCOUNT


def build_design_reply(
    request: DesignRequest,
    options: DesignOptions,
    solution: TabularCertificate | DesignProblem,
    budget: Budget,
    lower_bound: float | None = None,
    find_max_discount: bool = False,
) -> Design:
    """Build the reply.

    Args:
        request: Selects the optional keys.
        options: Those that `solution` satisfies.
        solution: The certificate of the weights; or the problem itself, if its target forbids nothing.
        budget: Supplies the statistics, and limits the optional work.
        lower_bound: A discount under which no reward is feasible, if one is proven.
        find_max_discount: Whether to search above the certified interval for `holds_up_to`.
    """
    if isinstance(solution, DesignProblem):
        problem = solution
        certificate = None
        weights = options.compute_unconstrained_weights()
        low = request.subjective_discount or 0.0
        holds_up_to = MAX_DISCOUNT
    else:
        problem = solution.source.problem
        certificate = solution
        weights = solution.weights
        low = solution.low
        holds_up_to = solution.high
        if find_max_discount:
            with suppress(BudgetExpired):
                holds_up_to = solution.source.find_max_discount(weights, solution.high, budget)

    features = problem.task.features
    mdp = problem.mdp
    is_minimal = low - (lower_bound or 0.0) <= options.tolerance * TOLERANCE_FACTOR and not mdp.is_estimated
    return_lost = None
    if options.return_constraint:  # without a deadline, which must not discard a certified reward
        evaluator = replace(options.return_constraint.evaluator, budget=Budget())
        return_lost = evaluator.compute_reward_loss(features.compute_payouts(weights)).max()
    expectations = None
    if "feature_expectations" in request.include:
        expectations = _build_feature_expectations(problem, certificate, low)
    return Design(
        reward=weights.tolist(),
        features=features.names,
        on=features.on,
        indicators=features.are_indicators,
        subjective_discount=low,
        discount=mdp.discount,
        safe_up_to=certificate.high if certificate else options.high,
        holds_up_to=holds_up_to,
        action_gap=certificate.gap.bound if certificate else None,
        tightest=findings.build_tightest(problem, certificate.gap) if certificate else None,
        minimal=is_minimal,
        lower_bound=(lower_bound or 0.0) if is_minimal and options.search_discount else lower_bound,
        return_lost=return_lost,
        estimate=findings.build_estimate(problem, weights, request.max_return_lost, budget),
        **findings.find_endless_states(mdp, _find_taught_pairs(problem, certificate)),
        excused=findings.build_excused(problem),
        fingerprint=findings.compute_environment_fingerprint(mdp),
        changes=None if options.original is None else _list_changes(features, options.original, weights),
        payouts=mdp.build_rows(features.compute_payouts(weights)) if "payouts" in request.include else None,
        feature_expectations=expectations,
        stats=Stats.from_budget(budget),
        subject=Subject(problem.task, weights),
    )


def _find_taught_pairs(problem: DesignProblem, certificate: TabularCertificate | None) -> Mask:
    """Return the allowed pairs of the MDP, without those that are suboptimal for the certified reward."""
    is_taught = problem.task.allowed.copy()
    if certificate and problem.has_choice:
        weights = certificate.weights
        source = certificate.source.adapt_reference(weights, problem.mdp.discount, Budget())
        resolution = GAP_RESOLUTION * source.compute_reward_scale(weights)
        is_suboptimal = source.compute_margins(weights, problem.mdp.discount) > resolution
        is_taught[problem.dynamics.mdp_pairs[source.constraint_ids[is_suboptimal]]] = False
    return is_taught[problem.duplicates.representative]


def _list_changes(features: Features, before: Floats, after: Floats) -> list[Change]:
    """Return the weights that changed, by descending contribution to the repair's distance."""
    distances = compute_change_costs(features, before) * np.abs(after - before)
    changed = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    return [Change(feature=features.names[i], before=before[i], after=after[i]) for i in changed]


def _build_feature_expectations(
    problem: DesignProblem, certificate: TabularCertificate | None, low: float
) -> FeatureExpectations:
    pairs = certificate.source.mdp_pairs if certificate else np.zeros(0, np.intp)
    return FeatureExpectations(
        states=list(problem.mdp.states),
        subjective=compute_feature_expectations(problem.task, pairs, low).tolist(),
        objective=compute_feature_expectations(problem.task, pairs, problem.mdp.discount).tolist(),
    )
