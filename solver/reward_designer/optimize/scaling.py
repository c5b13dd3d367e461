"""The change of variables that makes the LP independent of the units of features and rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints, Matrix
from reward_designer.errors import build_input_error, quote_value
from reward_designer.tolerances import GAP_RESOLUTION, MAX_DYNAMIC_RANGE

NEGLIGIBLE_MAGNITUDE = 1e-100


@dataclass(frozen=True, eq=False)
class VariableScaling:
    """The LP has one variable per feature that can affect a margin: weight = variable * factor * unit."""

    bounds: Floats  # on the weights, with shape (2, features)
    min_gap: float
    unit: float  # the median of the largest reward that each feature can contribute; margins are scaled by it
    features: Ints  # the feature of each variable
    factors: Floats  # for each variable, 1 / the largest absolute value of its feature

    @classmethod
    def from_bounds(cls, bounds: Floats, magnitudes: Floats, names: Sequence[str], min_gap: float) -> Self:
        """Choose the scaling for features with these `names` and largest absolute values `magnitudes`."""
        max_rewards = magnitudes * np.abs(bounds).max(axis=0)
        if max_rewards.max() > MAX_DYNAMIC_RANGE * min_gap:
            raise build_input_error(
                "bounds",
                f"feature {quote_value(names[max_rewards.argmax()])} can pay {max_rewards.max():.3g}, which is too far "
                f"above min_gap {min_gap:g} for floating point; narrow the bounds, rescale the feature, or raise "
                "min_gap",
            )
        features = np.flatnonzero(np.minimum(max_rewards, magnitudes) > NEGLIGIBLE_MAGNITUDE)
        if not len(features):  # the LP still needs a variable
            return cls(bounds, min_gap, 1.0, np.zeros(1, np.intp), np.ones(1))
        unit = float(np.sort(max_rewards[features])[(len(features) - 1) // 2])
        return cls(bounds, min_gap, unit, features, 1 / magnitudes[features])

    @property
    def variable_count(self) -> int:
        """The number of LP variables, without δ."""
        return len(self.features)

    @property
    def accuracy(self) -> float:
        """The solver tolerance in scaled units: well under `min_gap`, but within what solvers can reach."""
        return min(max(5e-6 * self.min_gap / self.unit, 1e-10), 5e-8)

    @property
    def resolution(self) -> float:
        """The smallest gap that counts as positive, in reward units."""
        return GAP_RESOLUTION * self.unit

    @cached_property
    def variable_bounds(self) -> Floats:
        """The bounds on the variables, with shape (2, variables)."""
        return self.to_variables(self.bounds)

    def scale_rows(self, rows: Floats) -> Floats:
        """Convert dense linear functions of the weights to functions of the variables, in scaled units."""
        return rows[..., self.features] * self.factors

    def scale_matrix(self, matrix: Matrix) -> Matrix:
        """Convert sparse linear functions of the weights to functions of the variables, in scaled units."""
        if self.variable_count < matrix.shape[1]:
            matrix = matrix[:, self.features]
        data = matrix.data * self.factors[matrix.indices]
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)

    def to_variables(self, weights: Floats) -> Floats:
        """Convert weights, along the last axis, to variables."""
        return weights[..., self.features] / (self.factors * self.unit)

    def to_weights(self, variables: Floats) -> Floats:
        """Convert variables to weights. A weight without a variable is as near to 0 as its bounds allow."""
        weights = np.zeros(self.bounds.shape[1])
        weights[self.features] = variables * self.factors * self.unit
        return np.clip(weights, *self.bounds) + 0.0
