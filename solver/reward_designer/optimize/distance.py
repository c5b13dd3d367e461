"""Minimizing the weighted L1 distance to given weights, subject to `min_gap`."""

import math

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.errors import SolverFailed
from reward_designer.optimize.cutting_planes import iterate_cutting_planes
from reward_designer.optimize.duality import certify_infeasibility
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.objectives import MinDistance
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import OptimizeResult
from reward_designer.tolerances import DISTANCE_ABSOLUTE_TOLERANCE, DISTANCE_RELATIVE_TOLERANCE


def minimize_distance[S: ConstraintSource](
    relaxation: Relaxation[S],
    incumbent: GapCertificate[S] | None = None,
    *,
    center: Floats,
    costs: Floats,
    low: float,
    history: SearchHistory[S] | None = None,
) -> OptimizeResult[S]:
    """Find the feasible weights that are nearest to `center`.

    Args:
        relaxation: Of the constraints. It keeps the cuts that are added.
        incumbent: If given, the result has a certificate only for a smaller distance.
        center: Weights, with shape (features,).
        costs: The coefficient of each scaled variable in the distance.
        low: The subjective discount.
        history: Receives the result's certificate.

    Raises:
        SolverFailed: If the dual values prove neither that the distance is minimal, nor infeasibility.
    """
    scaling = relaxation.context.scaling
    objective = MinDistance(scaling.to_variables(center), costs, scaling.min_gap)

    def snap_to_center(weights: Floats) -> Floats:
        """Reset the weights that differ from `center` by less than the solver's accuracy."""
        moved = scaling.features[np.abs(scaling.to_variables(weights - center)) > scaling.accuracy / 10]
        snapped = np.clip(center, *scaling.bounds)
        snapped[moved] = weights[moved]
        return snapped

    def compute_distance(certificate: GapCertificate[S] | None, tolerance_fraction: float) -> float:
        """Return the distance of `certificate`, reduced by this fraction of the optimality tolerance."""
        if not certificate:
            return math.inf
        distance = objective.compute_terms(scaling.to_variables(certificate.weights)).sum()
        return distance - tolerance_fraction * (DISTANCE_RELATIVE_TOLERANCE * distance + DISTANCE_ABSOLUTE_TOLERANCE)

    for iterate in iterate_cutting_planes(relaxation, low, objective, snap_to_center):
        solution = iterate.solution
        assert isinstance(solution.objective, MinDistance)
        is_improvement = compute_distance(iterate.certificate, 0) < compute_distance(incumbent, 0.1)
        best = iterate.certificate if is_improvement else None
        max_distance = compute_distance(best or incumbent, 1)
        if infeasibility := certify_infeasibility(solution.duals, solution.objective.gap, objective, max_distance):
            if history:
                history.record_feasible(best)
            return OptimizeResult(relaxation, solution, best, infeasibility)
    raise SolverFailed(f"At subjective_discount={low:g} no LP solver returned weights that are provably the nearest.")
