"""What a request asks of the weights."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from reward_designer.analysis.return_loss import ReturnLossEvaluator
from reward_designer.arrays import Floats
from reward_designer.optimize.sparsity import select_largest


class ReturnConstraint(NamedTuple):
    """Any target will do whose worst policy loses at most `max_loss` of the original return."""

    evaluator: ReturnLossEvaluator
    max_loss: float


@dataclass(frozen=True, eq=False)
class DesignOptions:
    """The objective is the lowest discount if `search_discount`, else the distance to `original`, else the gap."""

    bounds: Floats  # shape (2, features)
    low: float  # the subjective discount, or the highest one that the search tries
    high: float  # the upper end of the interval
    search_discount: bool = False
    tolerance: float = 1.0  # on the subjective discount
    original: Floats | None = None  # the weights to repair
    max_nonzero: int | None = None
    return_constraint: ReturnConstraint | None = None

    @property
    def nonzero_limit(self) -> float:
        """`max_nonzero`, or infinity if that restricts nothing."""
        limit = self.max_nonzero or math.inf
        return limit if limit < np.count_nonzero(np.abs(self.bounds).max(axis=0)) else math.inf

    def to_feasibility_problem(self) -> Self:
        """Return the options that any feasible weights satisfy: no search for the discount, and no repair."""
        return replace(self, search_discount=False, original=None, return_constraint=None)

    def compute_unconstrained_weights(self) -> Floats:
        """Return the best weights for a target that forbids nothing."""
        weights = np.clip(0 if self.original is None else self.original, *self.bounds)
        return weights * select_largest(weights, self.bounds, self.max_nonzero or len(weights)) + 0.0
