"""Bisection strategies for a large model with a weight per state, where every cut makes the LP more expensive.

Feasibility restoration lowers the upper end of the bracket, and a condensed LP or dual ascent raises the lower end.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from reward_designer.constraints.tabular import TabularMargins
from reward_designer.constraints.verification import GapCertificate
from reward_designer.optimize.bisection import Strategy
from reward_designer.optimize.bracket import Bracket
from reward_designer.optimize.cutting_planes import check_feasibility
from reward_designer.optimize.duality import certify_infeasibility
from reward_designer.optimize.newton import compute_gap_derivative, estimate_discount
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import OptimizeResult
from reward_designer.optimize.tabular.context import TabularContext, TabularRelaxation, TabularResult, TabularSolution
from reward_designer.optimize.tabular.first_order.dual_ascent import run_dual_ascent
from reward_designer.optimize.tabular.first_order.restoration import restore_feasibility

COARSE_TOLERANCE = 0.05  # of `min_gap`: for an LP that only gives restoration its starting point
FINE_TOLERANCE = 0.002  # for an LP that has to certify the lower end
SINGLE_DISCOUNT_OVERESTIMATE = 1.25  # the typical ratio of the gap at one discount to the gap over the interval
MAX_NEAR_DEVIATION = 0.2  # a gap that is relatively farther from `min_gap` says too little about the solution
EARLY_GAP_FACTORS = 1.6, 1.3  # times `min_gap`: where the LP allows this much, restoration takes a few steps
MIN_RESTORATION_TOLERANCE = 0.003  # cutting planes close a narrower bracket sooner
MAX_TRIAL_COUNT = 8  # of each strategy
MAX_FAILURE_COUNT = 3  # of restoration, before cutting planes take over
LOWER_TRIAL_OFFSET = 0.2  # of `tolerance`: how far under the estimated solution the lower end is tried
MIN_UPPER_OFFSET = 0.4  # and how far above it restoration needs the upper end to be

type TabularBracket = Bracket[TabularMargins]


def list_strategies(context: TabularContext) -> list[Strategy[TabularMargins]]:
    """Return the strategies that precede cutting planes in `minimize_discount`."""
    if not context.strategy.use_restoration:
        return []
    steps = _estimate_start, _approach_solution, _close_bracket, _prepare_cutting_planes
    return [partial(step, context) for step in steps]


def _estimate_start(
    context: TabularContext, relaxation: TabularRelaxation, bracket: TabularBracket
) -> Iterator[TabularResult]:
    """Choose the first trial from the LP at one discount alone, unless choosing the reference has estimated it."""
    low = bracket.trial_discount
    if low == 0 or context.strategy.use_dual_ascent or relaxation.source.problem.has_choice:
        return
    solution = Relaxation(replace(context, high=low), relaxation.source).solve(low, tolerance=COARSE_TOLERANCE)
    yield from _find_early_certificate(context, relaxation, bracket, solution, SINGLE_DISCOUNT_OVERESTIMATE)
    estimate = estimate_discount(solution, context, SINGLE_DISCOUNT_OVERESTIMATE)
    bracket.trial_discount = bracket.choose_trial(estimate or low)


def _approach_solution(
    context: TabularContext, relaxation: TabularRelaxation, bracket: TabularBracket
) -> Iterator[TabularResult]:
    """Take Newton steps with coarse solves and no cuts, until the gap is near `min_gap`."""
    source = relaxation.source
    # The reference search uses the dual values, which a coarse solve leaves inaccurate.
    tolerance = FINE_TOLERANCE if source.problem.has_choice else COARSE_TOLERANCE
    low = bracket.trial_discount
    solution = None
    for _ in range(MAX_TRIAL_COUNT):
        if context.strategy.use_dual_ascent:
            solution = run_dual_ascent(context, source, low, solution)
        else:
            solution = relaxation.solve(low, tolerance=tolerance)
        yield _evaluate_duals(relaxation, solution)
        is_near = _is_near_min_gap(context, solution)
        if is_near or solution.gap > context.min_gap:
            yield from _find_early_certificate(context, relaxation, bracket, solution)
        if is_near or bracket.is_closed:
            break
        low = bracket.choose_trial(estimate_discount(solution, context))
        if low == solution.low:
            break

    if solution and _needs_early_certificate(context, bracket) and not context.strategy.use_dual_ascent:
        # Restoration failed, but the highest discount alone needs few cuts or none.
        yield replace(check_feasibility(Relaxation(context, source), bracket.limit), solution=solution)


def _close_bracket(
    context: TabularContext, relaxation: TabularRelaxation, bracket: TabularBracket
) -> Iterator[TabularResult]:
    """Certify infeasibility just under the estimated solution, then restore feasibility one `tolerance` higher."""
    if bracket.tolerance < MIN_RESTORATION_TOLERANCE or not bracket.last_solution:
        return
    source = relaxation.source
    use_dual_ascent = context.strategy.use_dual_ascent
    start = solution = bracket.last_solution  # `start` has usable weights, which a condensed LP's solution lacks
    failure_count = 0
    for _ in range(MAX_TRIAL_COUNT):
        estimate = estimate_discount(solution, context)
        if bracket.is_closed or start.weights is None or estimate is None:
            return
        upper = bracket.find_closing_discount()
        if upper >= estimate + (MIN_UPPER_OFFSET * bracket.tolerance if upper < bracket.limit else 0):
            room = min(compute_gap_derivative(solution) / solution.gap * (upper - estimate), 1)
            outcome = restore_feasibility(context, source, start.weights, upper, room, not use_dual_ascent)
            if isinstance(outcome, GapCertificate):
                yield OptimizeResult(relaxation, solution, outcome)
                return
            relaxation.add_cuts(outcome)  # the solution is higher than the LP without them estimates
            failure_count += 1
            if failure_count > MAX_FAILURE_COUNT:
                return

        offset = LOWER_TRIAL_OFFSET * bracket.tolerance
        if use_dual_ascent:  # its dual bound is loose, so it needs a larger offset
            low = bracket.round_discount(estimate - 2 * offset / (1 + failure_count))
            start = solution = run_dual_ascent(context, source, low, start, wait_for_bound=True)
        elif failure_count or start.low == context.high:
            start = solution = relaxation.solve(bracket.round_discount(estimate - offset / 2), tolerance=FINE_TOLERANCE)
        else:
            condensed = Relaxation.condense(context, start)
            solution = condensed.solve(bracket.round_discount(estimate - offset), tolerance=FINE_TOLERANCE)
            if not _is_near_min_gap(context, solution):
                solution = start
                failure_count = 1
        yield _evaluate_duals(relaxation, solution)


def _prepare_cutting_planes(
    context: TabularContext, relaxation: TabularRelaxation, bracket: TabularBracket
) -> Iterator[TabularResult]:
    """Cut off the last solution, and choose the next trial from it."""
    solution = bracket.last_solution
    assert solution
    if solution.weights is not None and not context.strategy.use_dual_ascent:
        verifier = context.build_verifier(relaxation.source, solution.weights, solution.low)
        relaxation.add_cuts(verifier.find_violations(solution.gap))
    bracket.trial_discount = bracket.choose_trial(estimate_discount(solution, context))
    return iter(())


def _find_early_certificate(
    context: TabularContext,
    relaxation: TabularRelaxation,
    bracket: TabularBracket,
    solution: TabularSolution,
    overestimate: float = 1.0,
) -> Iterator[TabularResult]:
    """Yield a result at a discount with a surplus of gap, if a deadline would otherwise leave no reward."""
    if solution.weights is None or not _needs_early_certificate(context, bracket):
        return
    for factor in EARLY_GAP_FACTORS:
        low = max(estimate_discount(solution, context, overestimate * factor) or math.inf, solution.low)
        if low <= bracket.limit:
            low = bracket.round_discount(low)
            certificate = context.restore_feasibility(relaxation.source, solution.weights, low, factor - 1)
            yield OptimizeResult(relaxation, solution, certificate)
            return


def _evaluate_duals(relaxation: TabularRelaxation, solution: TabularSolution) -> TabularResult:
    infeasibility = certify_infeasibility(solution.duals, relaxation.context.min_gap)
    return OptimizeResult(relaxation, solution, infeasibility=infeasibility)


def _is_near_min_gap(context: TabularContext, solution: TabularSolution) -> bool:
    return abs(solution.gap - context.min_gap) < MAX_NEAR_DEVIATION * context.min_gap


def _needs_early_certificate(context: TabularContext, bracket: TabularBracket) -> bool:
    has_no_reward = bracket.history is not None and not bracket.history.best
    return has_no_reward and context.budget.has_deadline and not bracket.is_closed
