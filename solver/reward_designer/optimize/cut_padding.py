"""Padding on the right-hand side of cuts.

A constraint that is cut at one discount tends to be violated again beside it. Requiring slightly more than δ at the
cut prevents that, and lowers δ by the padding times the cut's dual value.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Mask
from reward_designer.tolerances import UNDERFLOW_LIMIT


@dataclass(frozen=True, eq=False)
class CutPadding:
    """The padding of each constraint's interior cuts, in scaled units."""

    widths: Floats
    sensitivities: Floats  # the largest fraction of the dual values that the constraint's cuts have had

    @classmethod
    def create_zero(cls, constraint_count: int) -> Self:
        return cls(np.zeros(constraint_count), np.zeros(constraint_count))

    def allocate(self, gap_allowance: float, max_width: float, is_strict: Mask) -> Self:
        """Return the widest padding of the strict constraints that should lower δ by `gap_allowance` in total."""
        sensitive_count = max(int((self.sensitivities > gap_allowance).sum()), 1)
        affordable = gap_allowance / (sensitive_count * self.sensitivities + UNDERFLOW_LIMIT**0.5)
        return replace(self, widths=np.minimum(affordable, max_width) * is_strict)

    def limit_widths(self, max_widths: Floats | float) -> Self:
        return replace(self, widths=np.minimum(self.widths, max_widths))

    def update_sensitivities(self, dual_fractions: Floats) -> Self:
        return replace(self, sensitivities=np.maximum(self.sensitivities, dual_fractions))
