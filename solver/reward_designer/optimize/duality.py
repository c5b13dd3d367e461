"""Dual bounds on the gap. This is the only module that constructs an `InfeasibilityCertificate`.

For any multipliers y ≥ 0, weights with a gap of δ satisfy Σ y_i m_i(w, x_i) ≥ δ Σ_strict y_i. So the maximum of the
left side within the bounds limits δ (weak duality). A solver only supplies y: the rows come from the source.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reward_designer.arrays import Floats, Mask
from reward_designer.constraints.source import ConstraintSource
from reward_designer.optimize.cuts import Cuts
from reward_designer.optimize.objectives import MinDistance
from reward_designer.optimize.scaling import VariableScaling
from reward_designer.tolerances import INPUT_ERROR

DUAL_ZERO_TOLERANCE = 1e-6  # a smaller fraction of the multipliers is solver noise


@dataclass(frozen=True, eq=False)
class DualSolution[S: ConstraintSource]:
    """Non-negative multipliers on constraints at discounts from `low` up."""

    source: S
    scaling: VariableScaling
    low: float
    block_multipliers: dict[float, Floats]  # by discount, each with shape (constraints,)
    cuts: Cuts
    cut_multipliers: Floats

    def sum_cut_multipliers(self, is_included: Mask | bool) -> Floats:
        """Return the sum over the included cuts for each constraint."""
        constraint_count = len(self.source.is_strict)
        return np.bincount(self.cuts.constraints, self.cut_multipliers * is_included, constraint_count).astype(float)

    def collect_multipliers(self, discount: float) -> Floats:
        """Return each constraint's multiplier at one discount."""
        return self.sum_cut_multipliers(self.cuts.discounts == discount) + self.block_multipliers.get(discount, 0.0)

    @cached_property
    def dual_values(self) -> Floats:
        """Each constraint's multipliers, summed over the discounts."""
        return self.sum_cut_multipliers(True) + sum(self.block_multipliers.values(), 0.0)

    @cached_property
    def strict_total(self) -> float:
        """The sum of the multipliers of the strict constraints."""
        return float(self.dual_values[self.source.is_strict].sum())

    @cached_property
    def combined_row(self) -> Floats:
        """Σ y_i a_i(x_i), over the scaled variables."""
        row = self.cut_multipliers @ self.cuts.rows
        for discount, multipliers in self.block_multipliers.items():
            row += self.scaling.scale_rows(self.source.combine_rows(multipliers, discount))
        return row

    @cached_property
    def max_value(self) -> float:
        """The maximum of `combined_row` within the bounds, plus an allowance for rounding."""
        terms = (self.combined_row * self.scaling.variable_bounds).max(axis=0)
        return float(terms.sum() + INPUT_ERROR * self.dual_values.sum())

    @property
    def gap_bound(self) -> float:
        """An upper bound on the gap of any weights, in reward units."""
        if self.strict_total:
            return self.max_value / self.strict_total * self.scaling.unit
        return -math.inf if self.max_value < 0 else math.inf


@dataclass(frozen=True, eq=False)
class InfeasibilityCertificate[S: ConstraintSource]:
    """Proof that no weights satisfy the constraints of `duals.source` with `gap` from `low` up."""

    duals: DualSolution[S]
    gap: float
    slack: float  # by how much the combined constraint fails, in scaled units

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self.duals.low


def certify_infeasibility[S: ConstraintSource](
    duals: DualSolution[S], gap: float, objective: MinDistance | None = None, max_distance: float = math.inf
) -> InfeasibilityCertificate[S] | None:
    """Return a certificate if `duals` rule out `gap`: for all weights, or within `max_distance` under `objective`."""
    required = gap / duals.scaling.unit * duals.strict_total
    slack = required - duals.max_value
    if objective and slack <= 0:
        # The Lagrangian is piecewise linear in each variable, so it is smallest at a bound or at the center.
        bounds = duals.scaling.variable_bounds
        breakpoints = np.vstack([bounds, np.clip(objective.center, *bounds)])
        lagrangian = (objective.compute_terms(breakpoints) - duals.combined_row * breakpoints).min(axis=0).sum()
        slack = required + lagrangian - max_distance
    return InfeasibilityCertificate(duals, gap, slack) if slack > 0 else None
