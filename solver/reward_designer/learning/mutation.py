"""Random changes to weights, for the tuner's evolution strategy."""

import math
from functools import cached_property

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.learning.feasible_set import FeasibleSet

MAX_INDEPENDENT_WEIGHTS = 12  # more are mutated together, by the states in which their features occur
DISTANCE_KNOT_COUNT = 5


class Mutator:
    """Works on asinh(weight / resolution), which is logarithmic for all but the smallest weights."""

    def __init__(self, feasible_set: FeasibleSet, rng: np.random.Generator) -> None:
        self._set = feasible_set
        self._rng = rng

    def encode(self, weights: Floats) -> Floats:
        """Return the coordinates of `weights`."""
        return np.arcsinh(weights / self._set.weight_resolutions)

    def decode(self, coordinates: Floats) -> Floats:
        """Return the weights at `coordinates`."""
        return np.sinh(coordinates) * self._set.weight_resolutions

    def sample_directions(self, count: int) -> Floats:
        """Return Gaussian steps, with shape (count, features), that are correlated between similar features."""
        feature_count = len(self._set.weight_resolutions)
        independent = self._rng.normal(size=(count, feature_count))
        if feature_count <= MAX_INDEPENDENT_WEIGHTS:
            return independent
        shared = self._rng.normal(size=(count, self._basis.shape[1])) @ self._basis.T
        return shared + independent / math.sqrt(feature_count)

    def mutate_support(self, weights: Floats) -> Floats:
        """Move one non-zero weight, or copy it if the limit allows, to a feature that the target often meets."""
        support = np.flatnonzero(weights)
        frequencies = (weights == 0) * self._set.feature_frequencies
        if not len(support) or not frequencies.any():
            return weights
        origin = self._rng.choice(support)
        sign = self._rng.choice([-1, 1])
        destination = self._rng.choice(len(frequencies), p=frequencies / frequencies.sum())
        mutated = weights.copy()
        if len(support) >= self._set.options.nonzero_limit:
            mutated[origin] = 0
        mutated[destination] = sign * weights[origin]
        return mutated

    @cached_property
    def _basis(self) -> Floats:
        """Each feature's mean of some state descriptors, over the states that it leads to: shape (features, 8)."""
        metrics = self._set.metrics
        matrix = self._set.features.absolute.by_transition
        knots = np.arange(DISTANCE_KNOT_COUNT)
        hat_functions = np.maximum(1 - np.abs(metrics.goal_distance[:, None] * (DISTANCE_KNOT_COUNT - 1) - knots), 0)
        is_ordinary = ~metrics.is_goal & ~metrics.is_failure
        ordinary_descriptors = np.column_stack([hat_functions, metrics.off_policy_score]) * is_ordinary[:, None]
        descriptors = np.column_stack([ordinary_descriptors, metrics.is_goal, metrics.is_failure])
        return (matrix.T @ descriptors[metrics.mdp.next_state]) / np.maximum(matrix.sum(axis=0), 1e-100)[:, None]
