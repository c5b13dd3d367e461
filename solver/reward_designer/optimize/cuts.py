"""Cuts: single constraints at single discounts, as dense rows over the LP's variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.budget import Budget
from reward_designer.constraints.source import ConstraintSource
from reward_designer.optimize.scaling import VariableScaling

FLANK_FRACTION = 0.4  # of the distance to the neighboring cut, at which a flanking cut is added


@dataclass(frozen=True, eq=False)
class Cuts:
    """The constraint index, the discount and the scaled row of each cut."""

    constraints: Ints
    discounts: Floats
    rows: Floats  # shape (cuts, variables)

    @classmethod
    def create_empty(cls, variable_count: int) -> Self:
        return cls(np.zeros(0, np.intp), np.zeros(0), np.zeros((0, variable_count)))

    @classmethod
    def from_source(
        cls, source: ConstraintSource, scaling: VariableScaling, constraints: Ints, discounts: Floats, budget: Budget
    ) -> Self:
        """Compute the row of each of the `constraints` at its entry of `discounts`."""
        rows = np.empty((len(constraints), scaling.variable_count))
        for discount in set(discounts.tolist()):
            budget.check_deadline()
            is_selected = discounts == discount
            rows[is_selected] = scaling.scale_rows(source.compute_rows(constraints[is_selected], discount))
        return cls(constraints, discounts, rows)

    def __len__(self) -> int:
        return len(self.constraints)

    def __getitem__(self, mask: Mask) -> Cuts:
        return Cuts(self.constraints[mask], self.discounts[mask], self.rows[mask])

    def __add__(self, other: Cuts) -> Cuts:
        return Cuts(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def choose_discounts(self, constraint: int, discount: float, low: float, high: float, flank: bool) -> list[float]:
        """Return the discounts at which to cut a `constraint` that is violated at `discount`.

        With `flank`, a constraint that already has a cut inside (low, high) is also cut on both sides of `discount`,
        since its violation would otherwise reappear there.
        """
        existing = self.discounts[self.constraints == constraint]
        if discount in existing:
            return []
        if not (flank and ((existing > low) & (existing < high)).any()):
            return [discount]
        neighbors = existing[existing < discount].max(initial=low), existing[existing > discount].min(initial=high)
        return [discount, *(discount + FLANK_FRACTION * (neighbor - discount) for neighbor in neighbors)]

    def truncate_rows(self, max_norms: Floats) -> Floats:
        """Return `rows` with the smallest entries of each set to 0, as many as have an L1 norm within `max_norms`."""
        magnitudes = np.abs(self.rows)
        ascending = np.sort(magnitudes, axis=1)
        dropped_counts = (ascending.cumsum(axis=1) <= max_norms[:, None]).sum(axis=1)
        thresholds = ascending[np.arange(len(self)), np.minimum(dropped_counts, magnitudes.shape[1] - 1)]
        return np.where(magnitudes < thresholds[:, None], 0, self.rows)
