"""The state of the bisection: an infeasible discount, a feasible one, and where to try next."""

import math
from dataclasses import dataclass

from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.relaxation import RelaxedSolution
from reward_designer.optimize.result import OptimizeResult, Status

DISCOUNT_DECIMALS = 12  # so that a grid point prints as it would be typed
TOLERANCE_FACTOR = 1 + 1e-6  # what that rounding may add to the bracket's width
FINE_GRID_FRACTION = 0.05  # of `tolerance`: the grid of `round_discount`


@dataclass
class Bracket[S: ConstraintSource]:
    """An interval (lower, upper] that contains the lowest feasible discount, if there is one up to `limit`.

    Trial discounts lie on a grid with the step `tolerance`, so that the result does not depend on the path to it.
    """

    lower: float  # infeasible, or given up on; negative while 0 may still be feasible
    limit: float
    tolerance: float
    leave_room: bool = False
    """Straddle the solution unevenly, on a finer grid. The last feasible trial then has a surplus of gap, and takes
    fewer cuts to verify."""
    history: SearchHistory[S] | None = None
    trial_discount: float = math.nan  # where the next strategy starts
    certificate: GapCertificate[S] | None = None
    last_solution: RelaxedSolution[S] | None = None
    infeasible_result: OptimizeResult[S] | None = None
    grid_offset: float = 0.0  # in steps

    @property
    def upper(self) -> float:
        """The lowest discount that is certified to be feasible; infinite if there is none."""
        return self.certificate.low if self.certificate else math.inf

    @property
    def is_closed(self) -> bool:
        """Whether the bracket is within `tolerance`, or every discount up to `limit` is ruled out."""
        return self.lower >= self.limit or self.upper - self.lower <= self.tolerance * TOLERANCE_FACTOR

    def update(self, result: OptimizeResult[S]) -> None:
        """Move the end of the bracket that `result` has a certificate for."""
        self.last_solution = result.solution
        match result.status:
            case Status.FEASIBLE if result.certificate and result.certificate.low <= self.upper:
                self.certificate = result.certificate
                if self.history:
                    self.history.record_feasible(result.certificate)
            case Status.INFEASIBLE if result.infeasibility and result.infeasibility.low >= self.lower:
                self.lower = result.infeasibility.low
                self.infeasible_result = result
                if self.history:
                    self.history.record_infeasible(result.infeasibility)

    def is_near(self, discount: float) -> bool:
        """Return whether `discount` is in the bracket, or within `tolerance` of it."""
        return self.lower - self.tolerance < discount < self.upper + self.tolerance

    def choose_trial(self, estimate: float | None) -> float:
        """Return a discount inside the bracket, just under `estimate`; without a plausible one, near the midpoint."""
        if estimate is None or not self.is_near(estimate):
            estimate = (self.lower + min(self.upper, self.limit)) / 2
        if estimate >= self.limit and self.upper > self.limit:
            return self.limit
        step = self.tolerance
        if self.leave_room:
            trial = self.lower + step
            if estimate > self.lower + 0.6 * step:
                trial = math.floor(4 * estimate / step - 0.6) * step / 4
            if self.upper - step < max(trial, estimate - FINE_GRID_FRACTION * step):
                trial = self.upper - step
        else:
            epsilon = step / 1000
            index = self._find_grid_index(min(estimate, self.upper - epsilon))
            trial = (max(index, self._find_grid_index(self.lower + epsilon) + 1) + self.grid_offset) * step
        return self._clip(trial)

    def round_discount(self, discount: float) -> float:
        """Return the nearest discount in [0, limit] on a grid that is much finer than `tolerance`."""
        step = FINE_GRID_FRACTION * self.tolerance
        return self._clip(round(discount / step) * step)

    def find_closing_discount(self) -> float:
        """Return the highest discount that would close the bracket if it were feasible."""
        return self._clip(self.lower + self.tolerance)

    def shift_grid(self, discount: float) -> bool:
        """Shift the grid by half a step, away from a `discount` that is hard to decide. Return False if it cannot."""
        if self.grid_offset or not 0 < discount < self.limit:
            return False
        self.grid_offset = 0.5
        return True

    def _find_grid_index(self, discount: float) -> int:
        return math.floor(discount / self.tolerance - self.grid_offset)

    def _clip(self, discount: float) -> float:
        return min(max(round(discount, DISCOUNT_DECIMALS), 0.0), self.limit)
