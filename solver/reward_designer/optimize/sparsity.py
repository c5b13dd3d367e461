"""Heuristics that choose which weights may be non-zero. The design on that support is verified like any other."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from reward_designer.arrays import Floats, Mask
from reward_designer.constraints.source import ConstraintSource
from reward_designer.errors import SolverFailed
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.distance import minimize_distance
from reward_designer.optimize.objectives import SparseMaxGap
from reward_designer.optimize.relaxation import Relaxation

MAX_REWEIGHTINGS = 8  # reweighted L1 has stopped dropping weights by then
MAX_MIXED_INTEGER_VARIABLES = 300  # keeps that last resort to seconds


def select_largest(values: Floats, bounds: Floats, max_count: int) -> Mask:
    """Select up to `max_count` features: those whose bounds exclude 0, then those with the largest non-zero value."""
    magnitudes = np.where((bounds[0] > 0) | (bounds[1] < 0), np.inf, np.abs(values))
    support = np.zeros(len(magnitudes), dtype=bool)
    support[np.argsort(-magnitudes, kind="stable")[:max_count]] = True
    return support & (magnitudes > 0)


def find_minimal_support[S: ConstraintSource](context: SolveContext[S], source: S, max_count: int, low: float) -> Mask:
    """Select up to `max_count` features that are likely to be enough for `min_gap`.

    This is reweighted L1 minimization (Candès, Wakin and Boyd, 2008), and if that leaves too many, a mixed-integer LP.
    """
    scaling = context.scaling
    relaxation = Relaxation(context.prefer_simplex(), source)
    zeros = np.zeros(scaling.bounds.shape[1])
    weights = np.ones_like(zeros)
    costs = np.ones(scaling.variable_count)
    with suppress(SolverFailed):
        for _ in range(MAX_REWEIGHTINGS):
            certificate = minimize_distance(relaxation, center=zeros, costs=costs, low=low).certificate
            if certificate is None or np.allclose(certificate.weights, weights):
                break
            weights = certificate.weights
            if np.count_nonzero(weights) <= max_count:
                break
            magnitudes = np.abs(scaling.to_variables(weights))
            costs = 1 / (magnitudes / magnitudes.max() + 1e-3)

    if np.count_nonzero(weights) > max_count and scaling.variable_count <= MAX_MIXED_INTEGER_VARIABLES:
        # A weight whose bounds exclude 0 counts toward the limit even if it has no variable.
        forced_count = np.delete(select_largest(zeros, scaling.bounds, max_count), scaling.features).sum()
        objective = SparseMaxGap(int(max_count - forced_count), 2 * context.min_gap)
        with suppress(SolverFailed):
            solution = Relaxation(context.with_options(solvers=("mixed_integer",)), source).solve(low, objective)
            if solution.weights is not None:
                weights = solution.weights

    term_sizes = zeros.copy()
    term_sizes[scaling.features] = scaling.to_variables(weights)
    return select_largest(term_sizes, scaling.bounds, max_count)


def extend_support[S: ConstraintSource](
    restrict: Callable[[Mask], SolveContext[S]], source: S, bounds: Floats, support: Mask, max_count: int, low: float
) -> Mask:
    """Grow `support` toward `max_count` features by their reduced costs, as in column generation.

    Args:
        restrict: Returns the context in which the weights outside a support are 0.
        source: The constraints.
        bounds: On the weights of all the features, with shape (2, features).
        support: The features that are selected already.
        max_count: The largest number of features.
        low: The subjective discount.
    """
    support = support.copy()
    while (free_count := max_count - support.sum()) > 0:
        context = restrict(support)
        duals = Relaxation(context, source).solve(low).duals
        reduced_costs = source.combine_rows(duals.dual_values / (duals.strict_total or 1), low)
        gains = (reduced_costs * bounds).max(axis=0) * ~support
        added = np.argsort(-gains, kind="stable")[: math.ceil(free_count / 4)]  # in parts, since the duals change
        if gains[added[0]] <= context.scaling.resolution:
            break
        support[added] = True
    return support
