"""The interface between a set of constraints and the optimizer."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.budget import Budget


class ConstraintSource(Protocol):
    """Margins m_i(w, x) that are linear in the weights w and smooth in the discount x.

    A constraint's row at x is the vector a_i(x) with m_i(w, x) = a_i(x) · w.
    """

    @property
    def constraint_ids(self) -> Ints:
        """An ascending identifier for each constraint, which means the same in every source of one problem."""

    @property
    def is_strict(self) -> Mask:
        """For each constraint, whether its margin must reach the gap δ rather than 0."""

    def compute_margins(self, weights: Floats, discount: float) -> Floats:
        """Return every margin, with shape (constraints,)."""

    def compute_derivatives(self, weights: Floats, discount: float) -> Floats:
        """Return the derivative of every margin with respect to the discount, with shape (constraints,)."""

    def compute_rows(self, constraints: Ints, discount: float) -> Floats:
        """Return the rows of the constraints with these indices, with shape (len(constraints), features)."""

    def combine_rows(self, multipliers: Floats, discount: float) -> Floats:
        """Return Σ_i multipliers[i] a_i(discount), with shape (features,)."""

    def compute_reward_scale(self, weights: Floats) -> float:
        """Return the largest absolute reward of one step, which sets the rounding error of the margins."""

    def expand_margins(self, weights: Floats, low: float, high: float, precision: float) -> MarginPolynomials:
        """Return the margins on [low, high] as polynomials, with an error of about `precision` or less."""


@dataclass(frozen=True)
class Gap:
    """A value of the action gap, or a lower bound on it, and the constraint and discount that come closest to it."""

    bound: float
    constraint_id: int
    discount: float


@dataclass(frozen=True, eq=False)
class MarginPolynomials:
    """The margins of one reward on [low, high], in Bernstein form.

    Here the gap is the smallest strict margin. A source whose margins only approximate the gap overrides the methods
    that bound the difference.
    """

    source: ConstraintSource
    weights: Floats
    low: float
    high: float
    coefficients: Floats  # shape (constraints, degree + 1)
    error: float  # a bound on the difference between any polynomial and its margin

    def interpolate_discount(self, fraction: Floats | float) -> Floats:
        """Return the discount that lies `fraction` of the way from `low` to `high`."""
        return np.clip(self.low + fraction * (self.high - self.low), self.low, self.high)

    @property
    def looseness(self) -> float:
        """The scale of the difference between `bound_gaps` and the true gaps, apart from `error`."""
        return 0.0

    def bound_gaps(self) -> Floats:
        """Return the coefficients of one polynomial per strict constraint, whose minimum is at most the gap."""
        is_strict = self.source.is_strict
        return self.coefficients if is_strict.all() else self.coefficients[is_strict]

    def is_gap_below(self, level: float) -> bool:
        """Return True if the gap is known to be under `level` on the whole interval."""
        return bool(self.coefficients.max(axis=1)[self.source.is_strict].min() < level)

    def compute_gap(self, discount: float, budget: Budget) -> Gap:
        """Return the gap at one discount."""
        margins = np.where(self.source.is_strict, self.source.compute_margins(self.weights, discount), np.inf)
        return Gap(float(margins.min()), int(self.source.constraint_ids[margins.argmin()]), discount)

    def refine(self, low: float, high: float, precision: float, budget: Budget) -> MarginPolynomials:
        """Return polynomials on a subinterval, with as little `looseness` as the source can give."""
        return self.source.expand_margins(self.weights, low, high, precision)
