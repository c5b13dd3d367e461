"""Estimates of the lowest feasible discount, from the sensitivity of the LP's optimum."""

import math

from scipy.special import expit, logit

from reward_designer.constraints.source import ConstraintSource
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.relaxation import RelaxedSolution


def compute_gap_derivative[S: ConstraintSource](solution: RelaxedSolution[S]) -> float:
    """Return dδ/d`low`: the derivatives of the margins at `low`, weighted by their dual values (envelope theorem)."""
    assert solution.weights is not None
    duals = solution.duals
    derivatives = duals.source.compute_derivatives(solution.weights, solution.low)
    return float(duals.collect_multipliers(solution.low) @ derivatives) / duals.strict_total


def estimate_discount[S: ConstraintSource](
    solution: RelaxedSolution[S], context: SolveContext[S], gap_factor: float = 1.0
) -> float | None:
    """Return where δ should equal `gap_factor` times `min_gap`, by a Newton step on log δ; None if δ is too flat."""
    low = solution.low
    if solution.weights is None or not solution.duals.strict_total or solution.gap <= 1e-5 * context.min_gap:
        return None
    derivative = compute_gap_derivative(solution)
    if not derivative > 1e-6 * solution.gap:
        return None
    target_gap = gap_factor * context.min_gap
    if low == 0:
        return (target_gap - solution.gap) / derivative
    log_step = math.log(target_gap / solution.gap) * solution.gap / (derivative * low)
    if context.options.use_log_odds:
        return float(expit(logit(low) + log_step / (1 - low)))
    return math.exp(min(math.log(low) + log_step, 0))
