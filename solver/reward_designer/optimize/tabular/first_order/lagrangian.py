"""The augmented Lagrangian of the LP: weighted squares of the violations of the margins and of the bounds.

Each constraint has one term per band of discounts, at its smallest margin there. All values are in scaled units.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from reward_designer.arrays import Floats, Ints
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.scaling import VariableScaling
from reward_designer.optimize.tabular.first_order.bands import DiscountBands
from reward_designer.optimize.tabular.first_order.lbfgs import Lbfgs

PRECONDITIONER_DAMPING = 0.01
BOUND_PENALTY = 0.5
INACTIVE_GAP_FACTOR = 3  # a margin that is this many times the gap at every knot is not interpolated


@dataclass(frozen=True, eq=False)
class LagrangianEvaluation:
    """The augmented Lagrangian at one point."""

    variables: Floats
    gap: float  # the δ that the strict margins were compared with
    value: float
    gradient: Floats
    multipliers: Floats  # the updated dual values, with shape (bands, constraints)
    combined_row: Floats  # the rows of the constraints, weighted by `multipliers`
    minimum_indices: Ints  # where a multiplier is positive, the point of its band that it belongs to
    min_margins: Floats  # a lower bound on the strict margins of each band


class AugmentedLagrangian:
    """The method of multipliers for margins of at least `gap`.

    Args:
        context: Supplies the scaling and the deadline.
        source: The constraints.
        bands: The discounts to enforce them at.
        gap: The required δ.
        surplus: A further margin to require, in proportion to each band's typical margin.
        precondition: Whether to take steps in value space, which needs a sparse factorization.

    Attributes:
        dual_total: If finite, δ is a variable up to `gap`, and is chosen so that the multipliers sum to this.
        band_weights: The penalty parameter of each band.
        band_scales: The smallest typical margin in each band, relative to that at the lower endpoint.
        infeasibility: The weighted sum of the squared violations after the last iteration.
    """

    def __init__(
        self,
        context: SolveContext[TabularMargins],
        source: TabularMargins,
        bands: DiscountBands,
        gap: float,
        surplus: float = 0.0,
        precondition: bool = False,
    ) -> None:
        scaling = context.scaling
        self._context = context
        self._source = source
        self._bands = bands
        self._gap = gap
        self._reference_features = scaling.scale_matrix(source.reference_features)
        self._feature_differences = scaling.scale_matrix(source.feature_differences)
        self._value_solver = source.chain.build_batch_solver(bands.knots)
        self._minimizer = Lbfgs(_build_preconditioner(source, scaling, bands.knots[0]) if precondition else np.copy)

        random_margins = self._compute_margins(np.random.default_rng(0).normal(size=scaling.variable_count))
        typical_margins = np.sqrt(np.mean(random_margins**2, axis=1)) + 1e-6
        relative_margins = typical_margins / typical_margins[0]
        self.dual_total = np.inf
        self.band_weights = bands.compute_geometric_means(relative_margins if precondition else typical_margins) ** -2
        self.band_scales = bands.compute_minima(relative_margins[:, None])[:, 0]
        self.infeasibility = np.inf
        self._surplus = surplus
        self._surpluses = surplus * relative_margins[:, None] * source.is_strict
        self._inactive_levels = INACTIVE_GAP_FACTOR * gap * relative_margins[:, None]
        self._margin_shifts = np.zeros((len(self.band_scales), len(source.is_strict)))  # multipliers / band weights
        self._bound_shifts = np.zeros(scaling.variable_count)

    def iterate(self, variables: Floats, step_count: int) -> Iterator[LagrangianEvaluation]:
        """Yield up to `step_count` L-BFGS iterates from `variables`, then update the multipliers."""
        evaluate = partial(self._evaluate, self._inactive_levels + self._margin_shifts.max(axis=0))
        for evaluation in islice(self._minimizer.iterate(evaluate, variables), step_count):
            self._context.budget.check_deadline()
            yield evaluation
        shifts = evaluation.multipliers / self.band_weights[:, None]
        self.infeasibility = float(self.band_weights @ (np.maximum(shifts - self._margin_shifts, 0) ** 2).sum(axis=1))
        self._margin_shifts = shifts
        self._bound_shifts = self._compute_bound_violations(evaluation.variables)

    def _evaluate(self, inactive_levels: Floats, variables: Floats) -> LagrangianEvaluation:
        bands = self._bands
        margins = self._compute_margins(variables) - self._surpluses
        active = np.flatnonzero((margins < inactive_levels).any(axis=0))
        margins = margins.take(active, axis=1)
        is_strict = self._source.is_strict[active]
        minima = bands.compute_minima(margins)
        shifted = minima - self._margin_shifts.take(active, axis=1)
        gap = self._gap if np.isinf(self.dual_total) else self._solve_gap(shifted[:, is_strict])

        # The violated terms, as parallel arrays of a band and a column of `margins`.
        band, column = np.nonzero(shifted < gap * is_strict)
        constraint = active[column]
        violations = gap * is_strict[column] - shifted[band, column]
        dual_values = violations * self.band_weights[band]
        bound_violations = self._compute_bound_violations(variables)
        value = float(dual_values @ violations + BOUND_PENALTY * bound_violations @ bound_violations) / 2
        if gap != self._gap:
            value += self.dual_total * (self._gap - gap)

        points = bands.locate_minima(band, margins[:, column])
        multipliers = np.zeros(self._margin_shifts.shape)
        multipliers[band, constraint] = dual_values
        minimum_indices = np.zeros(self._margin_shifts.shape, np.intp)
        minimum_indices[band, constraint] = points
        knot_multipliers = dual_values[:, None] * bands.interpolation[band, points] * bands.knots
        occupancy = self._value_solver.solve_transposed(
            self._source.transition_differences[constraint].T @ knot_multipliers
        )
        combined_row = multipliers.sum(axis=0) @ self._feature_differences + occupancy @ self._reference_features
        return LagrangianEvaluation(
            variables=variables,
            gap=gap,
            value=value,
            gradient=BOUND_PENALTY * bound_violations - combined_row,
            multipliers=multipliers,
            combined_row=combined_row,
            minimum_indices=minimum_indices,
            min_margins=minima.min(axis=1, initial=np.inf, where=is_strict) + self._surplus * self.band_scales,
        )

    def _compute_margins(self, variables: Floats) -> Floats:
        """Return the margins at the knots, with shape (knots, constraints)."""
        discounted_values = self._value_solver.solve(self._reference_features @ variables) * self._bands.knots
        future_margins = np.ascontiguousarray((self._source.transition_differences @ discounted_values).T)
        return future_margins + self._feature_differences @ variables

    def _compute_bound_violations(self, variables: Floats) -> Floats:
        shifted = variables + self._bound_shifts
        return shifted - np.clip(shifted, *self._context.scaling.variable_bounds)

    def _solve_gap(self, shifted_margins: Floats) -> float:
        """Return the δ at which the multipliers sum to `dual_total`, by Newton's method from above."""
        gap = self._gap
        weights = np.broadcast_to(self.band_weights[:, None], shifted_margins.shape)
        while True:
            is_violated = shifted_margins < gap
            shifted_margins = shifted_margins[is_violated]
            weights = weights[is_violated]
            if not len(weights):
                return gap
            next_gap = float(self.dual_total + weights @ shifted_margins) / weights.sum()
            if next_gap >= gap:
                return gap
            gap = next_gap


def _build_preconditioner(source: TabularMargins, scaling: VariableScaling, low: float) -> Callable[[Floats], Floats]:
    """Return H₀ = Bᵀ (DᵀD + εI)⁻¹ B, where Bᵀ maps values at `low` to state weights and D is P_π - P."""
    dynamics = source.problem.dynamics
    identity = sparse.eye_array(source.chain.state_count)
    state_features = source.problem.task.features.matrix[np.append(dynamics.mdp_states, dynamics.terminal_states)]
    to_values = (identity - low * source.chain.matrix).T @ scaling.scale_matrix(state_features)
    differences = source.transition_differences
    differences = differences[np.diff(differences.indptr) ** 2 <= source.chain.state_count]  # a dense row would fill in
    hessian = (differences.T @ differences + PRECONDITIONER_DAMPING * identity).tocsc()
    solve = linalg.splu(hessian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    return lambda gradient: solve(to_values @ gradient) @ to_values
