"""An approximate solution of the LP at the two endpoints, for a large model without small separators."""

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.cuts import Cuts
from reward_designer.optimize.duality import DualSolution
from reward_designer.optimize.objectives import MAX_GAP
from reward_designer.optimize.relaxation import RelaxedSolution
from reward_designer.optimize.tabular.first_order.bands import DiscountBands
from reward_designer.optimize.tabular.first_order.lagrangian import AugmentedLagrangian

STEPS_PER_ITERATION = 20
MAX_ITERATIONS = 100
DUAL_TOTAL_FACTOR = 0.15  # of the dual bound, per variable; more tightens that bound sooner, and the weights later
CONVERGED_STEP_FRACTION = 0.05  # δ has converged once an iteration moves it this fraction of the way to `min_gap`,
MAX_BOUND_RATIO = 1.25  # and the dual bound is at most this many times δ


def run_dual_ascent(
    context: SolveContext[TabularMargins],
    source: TabularMargins,
    low: float,
    start: RelaxedSolution[TabularMargins] | None,
    wait_for_bound: bool = False,
) -> RelaxedSolution[TabularMargins]:
    """Maximize the gap at `low` and at the upper endpoint, by the method of multipliers.

    Args:
        context: Supplies the scaling, the upper endpoint and the deadline.
        source: The constraints.
        low: The subjective discount.
        start: A solution at a nearby discount, whose weights are the starting point.
        wait_for_bound: If δ is under `min_gap`, continue until the dual bound is too. δ converges much sooner.
    """
    context.budget.report_progress("solve", f"Dual ascent, at the subjective discount {low:.6g}")
    scaling = context.scaling
    min_gap = context.min_gap / scaling.unit

    def build_duals(at_low: Floats, at_high: Floats) -> DualSolution[TabularMargins]:
        blocks = {low: at_low, context.high: at_high} if low < context.high else {low: at_low + at_high}
        return DualSolution(source, scaling, low, blocks, Cuts.create_empty(scaling.variable_count), np.zeros(0))

    best_multipliers = np.outer([1.0, 0.0], source.is_strict)
    gap = bound = build_duals(*best_multipliers).gap_bound / scaling.unit
    lagrangian = AugmentedLagrangian(context, source, DiscountBands.from_endpoints(low, context.high), bound)
    variables = np.zeros(scaling.variable_count)
    if start and start.weights is not None:
        variables = scaling.to_variables(start.weights)

    for _ in range(MAX_ITERATIONS):
        lagrangian.dual_total = DUAL_TOTAL_FACTOR * bound * scaling.variable_count * lagrangian.band_weights[0]
        for evaluation in lagrangian.iterate(variables, STEPS_PER_ITERATION):
            strict_total = (evaluation.multipliers @ source.is_strict).sum()
            max_value = (evaluation.combined_row * scaling.variable_bounds).max(axis=0).sum()
            if max_value < bound * strict_total:
                best_multipliers = evaluation.multipliers
                bound = max_value / strict_total
        variables = evaluation.variables
        previous_gap = gap
        gap = min(evaluation.gap, bound)
        has_converged = abs(gap - previous_gap) < CONVERGED_STEP_FRACTION * max(abs(gap - min_gap), min_gap / 10)
        is_waiting = wait_for_bound and gap < min_gap <= bound
        if has_converged and gap < bound < MAX_BOUND_RATIO * gap and not is_waiting:
            break
    return RelaxedSolution(MAX_GAP, scaling.to_weights(variables), gap * scaling.unit, build_duals(*best_multipliers))
