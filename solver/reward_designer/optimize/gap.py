"""Maximizing the gap over a fixed interval of discounts."""

from typing import Any

from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.errors import SolverFailed
from reward_designer.optimize.cutting_planes import iterate_cutting_planes
from reward_designer.optimize.duality import certify_infeasibility
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.relaxation import Relaxation, RelaxedSolution
from reward_designer.optimize.result import OptimizeResult
from reward_designer.optimize.scaling import VariableScaling
from reward_designer.tolerances import GAP_ABSOLUTE_TOLERANCE, GAP_RELATIVE_TOLERANCE

MIN_RESTORATION_ROOM = 0.2  # the fraction by which δ must exceed `min_gap` for an early feasible point to be likely


def maximize_gap[S: ConstraintSource](
    relaxation: Relaxation[S],
    incumbent: GapCertificate[S] | None = None,
    *,
    low: float,
    history: SearchHistory[S] | None = None,
) -> OptimizeResult[S]:
    """Find the weights with the largest gap from `low` up.

    Args:
        relaxation: Of the constraints. It keeps the cuts that are added.
        incumbent: If given, the result has a certificate only for a larger gap.
        low: The subjective discount.
        history: Receives each feasible point. Under a deadline, one is then also sought right after the first LP.

    Raises:
        SolverFailed: If the dual bound does not come within tolerance of the best gap.
    """
    context = relaxation.context
    scaling = context.scaling
    required_gap = _compute_improving_gap(incumbent, scaling) if incumbent else scaling.resolution
    if incumbent and incumbent.gap.bound < context.min_gap:  # becoming feasible is an improvement, however small
        required_gap = min(required_gap, context.min_gap)

    best = None
    for index, iterate in enumerate(iterate_cutting_planes(relaxation, low)):
        result = iterate.evaluate(best.gap.bound if best else required_gap)
        if result.infeasibility:
            break
        best = result.certificate or best
        if history:
            history.record_feasible(result.feasible_certificate)
            if index == 0 and not history.best and context.budget.has_deadline:
                history.record_feasible(_find_early_certificate(relaxation, iterate.solution))
        if best and best.gap.bound >= iterate.sufficient_gap:
            break

    duals = iterate.solution.duals
    known = best or incumbent
    if known:
        excluded_gap = _compute_improving_gap(known, scaling)
    else:
        excluded_gap = max(required_gap, min(2 * duals.gap_bound, GAP_ABSOLUTE_TOLERANCE * scaling.unit))
    infeasibility = None if best else certify_infeasibility(duals, required_gap)
    infeasibility = infeasibility or certify_infeasibility(duals, excluded_gap)
    if not infeasibility:
        raise SolverFailed(
            f"At subjective_discount={low:g} the largest gap is between {known.gap.bound if known else 0:.6g} and "
            f"{duals.gap_bound:.6g}, and no LP solver could narrow that range."
        )
    return OptimizeResult(relaxation, iterate.solution, best, infeasibility)


def _find_early_certificate[S: ConstraintSource](
    relaxation: Relaxation[S], solution: RelaxedSolution[S]
) -> GapCertificate[S] | None:
    """Return feasible weights near `solution`, for a deadline that may come before the cutting planes converge."""
    room = min(solution.gap / relaxation.context.min_gap - 1, 1)
    if solution.weights is None or room <= MIN_RESTORATION_ROOM:
        return None
    return relaxation.context.restore_feasibility(relaxation.source, solution.weights, solution.low, room)


def _compute_improving_gap(certificate: GapCertificate[Any], scaling: VariableScaling) -> float:
    """Return the smallest gap that exceeds that of `certificate` by more than the optimality tolerance."""
    return certificate.gap.bound * (1 + GAP_RELATIVE_TOLERANCE) + GAP_ABSOLUTE_TOLERANCE * scaling.unit
