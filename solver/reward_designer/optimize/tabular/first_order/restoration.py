"""Feasibility restoration: from weights that nearly keep `min_gap` to weights that do."""

import numpy as np

from reward_designer.arrays import Floats, argsort_smallest
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.constraints.verification import Violations
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.tabular.first_order.bands import DiscountBands
from reward_designer.optimize.tabular.first_order.lagrangian import AugmentedLagrangian, LagrangianEvaluation

STEPS_PER_ITERATION = 15
MAX_ITERATIONS = 30
MAX_STALL_ITERATIONS = 3  # it gives up if this many iterations leave `STALL_FRACTION` of the infeasibility
STALL_FRACTION = 0.7
INTERPOLATION_SURPLUS = 2e-4  # of `min_gap`: the surplus that is required before the verifier is called
TARGET_ROOM_FRACTION = 0.5  # of `room`: the surplus that it aims for
RETRY_ROOM_FRACTION = 0.1  # of `room`: the further surplus that is required after verification has failed
MAX_REPORTED_VIOLATIONS = 60


def restore_feasibility(
    context: SolveContext[TabularMargins],
    source: TabularMargins,
    weights: Floats,
    low: float,
    room: float,
    precondition: bool,
) -> TabularCertificate | Violations:
    """Return the certificate of feasible weights near `weights` or, if progress stalls, the remaining violations.

    Args:
        context: Supplies the scaling, the upper endpoint and the deadline.
        source: The constraints.
        weights: The starting point.
        low: The subjective discount.
        room: The fraction by which the largest gap is estimated to exceed `min_gap`.
        precondition: Whether the model is sparse enough to factorize a preconditioner.
    """
    context.budget.report_progress("solve", f"Restoring feasibility, at the subjective discount {low:.6g}")
    scaling = context.scaling
    min_gap = context.min_gap / scaling.unit
    bands = DiscountBands.from_interval(low, context.high)
    lagrangian = AugmentedLagrangian(
        context, source, bands, min_gap, TARGET_ROOM_FRACTION * room * min_gap, precondition
    )
    variables = scaling.to_variables(weights)
    required_surplus = INTERPOLATION_SURPLUS * min_gap
    infeasibilities = []
    for iteration in range(MAX_ITERATIONS):
        for evaluation in lagrangian.iterate(variables, STEPS_PER_ITERATION):
            variables = evaluation.variables
            factor = _compute_shrink_factor(variables, scaling.variable_bounds)
            surplus = ((factor * evaluation.min_margins - min_gap) / lagrangian.band_scales).min()
            if surplus > required_surplus:
                verifier = context.build_verifier(source, scaling.to_weights(factor * variables), low)
                if certificate := verifier.certify(context.min_gap):
                    return certificate
                required_surplus = surplus + RETRY_ROOM_FRACTION * room * min_gap
        infeasibilities.append(lagrangian.infeasibility)
        recent = infeasibilities[-1 - MAX_STALL_ITERATIONS :]
        if iteration >= MAX_STALL_ITERATIONS and recent[-1] >= STALL_FRACTION * max(recent):
            break
    return _select_violations(evaluation, bands, scaling.unit)


def _select_violations(evaluation: LagrangianEvaluation, bands: DiscountBands, unit: float) -> Violations:
    """Return the interior constraints with the largest multipliers, which stand for their depths."""
    discounts = np.take_along_axis(bands.discounts, evaluation.minimum_indices, axis=1)
    is_interior = (discounts > bands.discounts[1, 0]) & (discounts < bands.discounts[-1, -1])
    multipliers = evaluation.multipliers * is_interior
    largest = argsort_smallest(-multipliers.ravel(), MAX_REPORTED_VIOLATIONS)
    band, constraints = np.unravel_index(largest, multipliers.shape)
    return Violations(constraints, multipliers[band, constraints] * unit, discounts[band, constraints])


def _compute_shrink_factor(variables: Floats, bounds: Floats) -> float:
    """Return the largest factor up to 1 that brings `variables` within those bounds that scaling can satisfy."""
    limits = np.where(variables > 0, bounds[1], -bounds[0])
    return 1 / float((np.abs(variables[limits > 0]) / limits[limits > 0]).max(initial=1))
