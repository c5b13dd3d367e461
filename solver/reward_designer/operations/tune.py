"""`tune`: the certified reward on which a simulated learner does best."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from reward_designer.budget import Budget, BudgetExpired
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins, compute_certified_payouts
from reward_designer.errors import SolverFailed, TooLarge
from reward_designer.io.inputs.bounds import refers_to_weights
from reward_designer.io.inputs.task import specifies_features
from reward_designer.learning.candidates import generate_candidate_weights
from reward_designer.learning.feasible_set import FeasibleSet, find_feasible_set
from reward_designer.learning.initial_rewards import InitialReward, scale_to_bounds
from reward_designer.learning.simulator import Simulator
from reward_designer.learning.tuner import Tuner
from reward_designer.mdp.features import FeatureDomain
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.operations.comparison import compare_rewards
from reward_designer.operations.design_input import read_design, replace_features
from reward_designer.operations.design_reply import build_design_reply
from reward_designer.operations.refusals import require_certificate
from reward_designer.optimize.bracket import DISCOUNT_DECIMALS
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.tabular.design import solve_design
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.schema.errors import DeadlineExceeded
from reward_designer.schema.replies import Tuned
from reward_designer.schema.requests import TuneRequest
from reward_designer.tolerances import HIGH_DISCOUNT

DEFAULT_SECONDS = 60
COMPARED_REWARD_COUNT = 3  # the tuned one, the baseline and the original
# Fractions of the remaining time:
BASELINE_FRACTION = 1 / 4  # for the baseline design, and for each further kind of features
FINAL_RACE_FRACTION = 1 / 14
COMPARISON_FRACTION = 1 / 5  # the comparison has fewer runs if it needs more


def tune(request: TuneRequest, budget: Budget) -> Tuned:
    """Return the best reward that the search finds in time, and its comparison with the alternatives."""
    if math.isinf(budget.seconds) and request.candidates is None:
        budget.seconds = DEFAULT_SECONDS
    problem, options = read_design(request, budget)
    simulator = Simulator(problem, request.learner, budget)
    simulator.check_size(COMPARED_REWARD_COUNT)
    if not problem.has_constraints:
        payouts = problem.task.features.compute_payouts(options.compute_unconstrained_weights())
        rewards = dict.fromkeys(["tuned", "least_discount"], payouts)
        comparison = compare_rewards(problem, simulator, request.objective, rewards, 0)
        return Tuned(**dict(build_design_reply(request, options, problem, budget)), comparison=comparison)

    feasible_sets = _find_feasible_sets(request, problem, options, budget)
    best = feasible_sets[0].anchor
    try:
        start_seconds = budget.elapsed
        original = _certify_original_reward(feasible_sets)
        _lower_discount(best, request, options, budget)  # measures how long the winner's verification will take
        verification_seconds = 3 * (budget.elapsed - start_seconds) + 0.02 * min(budget.seconds, DEFAULT_SECONDS)
        round_seconds = COMPARED_REWARD_COUNT * simulator.measure_run_seconds(compute_certified_payouts(best))
        comparison_seconds = min(round_seconds * simulator.learner.runs, COMPARISON_FRACTION * budget.remaining)
        comparison_seconds = max(comparison_seconds, 4 * round_seconds)

        tuner = Tuner(simulator, request.objective)
        with budget.limit_time(budget.remaining - comparison_seconds - verification_seconds):
            baseline = _design_baseline(feasible_sets[-1], budget)
            _run_search(tuner, simulator, feasible_sets, baseline, request.candidates or math.inf)
            with suppress(BudgetExpired):
                tuner.add_baseline(feasible_sets[-1], baseline)
                tuner.add_baseline(feasible_sets[-1], original)
                tuner.run_race()
        if tuner.best:
            best = tuner.best.certificate

        rewards = {"tuned": compute_certified_payouts(best)}
        if baseline:
            rewards["least_discount"] = compute_certified_payouts(baseline)
        with budget.limit_time(max(budget.remaining - verification_seconds, comparison_seconds)):
            comparison = compare_rewards(problem, simulator, request.objective, rewards, tuner.candidate_count)
    except BudgetExpired as error:
        raise DeadlineExceeded(str(error), best=build_design_reply(request, options, best, budget)) from None
    best = _lower_discount(best, request, options, budget)
    reply = build_design_reply(request, options, best, budget, find_max_discount=True)
    return Tuned(**dict(reply), comparison=comparison)


def _find_feasible_sets(
    request: TuneRequest, problem: DesignProblem, options: DesignOptions, budget: Budget
) -> list[FeasibleSet]:
    """Return a feasible set for each kind of features that has one, with the request's own kind last.

    By default the sets hold up to `HIGH_DISCOUNT`, if any reward does. Raise a refusal if there is no reward at all.
    """
    variants = [(problem, options)]
    if not specifies_features(request) and problem.task.features.on == "state":
        domain: FeatureDomain = "next_state" if refers_to_weights(request) else "state_action"
        with suppress(TooLarge):
            variants.insert(0, replace_features(request, problem, options, domain, budget))

    preferred_high = options.high if request.safe_up_to else max(options.high, HIGH_DISCOUNT)
    for high in dict.fromkeys([preferred_high, options.high]):
        feasible_sets: list[FeasibleSet] = []
        for variant_problem, variant_options in variants:
            try:
                with budget.limit_time((BASELINE_FRACTION if feasible_sets else 1) * budget.remaining):
                    feasible_set = find_feasible_set(variant_problem, replace(variant_options, high=high), budget)
                if feasible_set:
                    feasible_sets.append(feasible_set)
            except BudgetExpired, SolverFailed:
                if not feasible_sets:  # one is enough
                    raise
        if feasible_sets:
            return feasible_sets

    result = solve_design(problem, options, budget, candidates=generate_candidate_weights(problem, options, budget))
    return [FeasibleSet(require_certificate(request, problem, options, result, budget), options, budget)]


def _design_baseline(feasible_set: FeasibleSet, budget: Budget) -> TabularCertificate | None:
    """Return what `design` gives for the target of `feasible_set`, or the best that it finds in its time."""
    options = replace(feasible_set.options, return_constraint=None)
    history = SearchHistory[TabularMargins](options.nonzero_limit)
    with suppress(BudgetExpired, SolverFailed), budget.limit_time(BASELINE_FRACTION * budget.remaining):
        result = solve_design(feasible_set.problem, options, budget, history)
        if result and result.feasible_certificate:
            return result.feasible_certificate
    return history.best


def _run_search(
    tuner: Tuner,
    simulator: Simulator,
    feasible_sets: list[FeasibleSet],
    baseline: TabularCertificate | None,
    max_candidates: float,
) -> None:
    """Add candidates to `tuner`, until it stops improving, reaches `max_candidates`, or runs out of time."""
    budget = simulator.budget
    optimal_values = simulator.original_evaluator.values if simulator.original_evaluator else None

    def add_candidates() -> Iterator[None]:
        for feasible_set in feasible_sets:
            for certificate in feasible_set.generate_starting_points(optimal_values):
                tuner.add_candidate(feasible_set, certificate)
                yield
                if tuner.is_done and not feasible_set.features.are_indicators:
                    return
            if tuner.best and feasible_set.can_encode_policy:
                return
            tuner.add_candidate(feasible_set, feasible_set.anchor)
        tuner.add_candidate(feasible_sets[-1], baseline)
        tuner.run_race()
        yield from tuner.evolve_best()

    with suppress(BudgetExpired), budget.limit_time((1 - FINAL_RACE_FRACTION) * budget.remaining):
        for _ in add_candidates():
            if tuner.candidate_count >= max_candidates:
                break
            score = f"; the best scores {tuner.best.mean_score:.3g}" if tuner.best else ""
            budget.report_progress("tune", f"{tuner.candidate_count:,} rewards tried{score}")


def _certify_original_reward(feasible_sets: list[FeasibleSet]) -> TabularCertificate | None:
    """Return the fit of the model's original reward, as it is or scaled to the bounds, if that is feasible."""
    original = feasible_sets[0].problem.mdp.reward
    if original is None:
        return None
    for feasible_set in feasible_sets:
        weights, _ = InitialReward(original).fit(feasible_set.features)
        scaled = scale_to_bounds(weights, feasible_set.options.bounds)
        if certificate := feasible_set.certify(weights) or feasible_set.certify(scaled):
            return certificate
    return None


def _lower_discount(
    certificate: TabularCertificate, request: TuneRequest, options: DesignOptions, budget: Budget
) -> TabularCertificate:
    """Certify the same weights from their own subjective discount, unless the request fixes it or time runs out."""
    if request.subjective_discount is not None:
        return certificate
    verifier = certificate.source.build_verifier(certificate.weights, 0.0, certificate.high, budget)
    with suppress(BudgetExpired):
        discount = verifier.find_subjective_discount()
        if discount is None:
            return certificate
        first_index = math.ceil(discount / options.tolerance)
        for index in first_index, first_index + 1:  # the first grid point may be too close to verify
            low = min(round(index * options.tolerance, DISCOUNT_DECIMALS), certificate.low)
            if extended := replace(verifier, low=low).certify(verifier.min_gap):
                return extended
    return certificate
