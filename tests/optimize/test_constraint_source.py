"""The generic optimizer on a source that is not tabular, against a dense LP."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial, polynomial
from scipy.optimize import linprog

from reward_designer import Budget
from reward_designer.constraints import bernstein
from reward_designer.constraints.source import MarginPolynomials
from reward_designer.optimize.bisection import minimize_discount
from reward_designer.optimize.context import SolveContext, SolverOptions
from reward_designer.optimize.distance import minimize_distance
from reward_designer.optimize.gap import maximize_gap
from reward_designer.optimize.infeasibility import find_infeasible_subset
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import Status
from reward_designer.optimize.scaling import VariableScaling

HIGH = 0.95
FEATURE_COUNT = 4


class FeatureDifferences:
    """Margins Σ_t xᵗ differences[t, i] · w, as between two episodes. The shape is (steps, constraints, features)."""

    def __init__(self, differences):
        self.differences = differences
        self.constraint_ids = np.arange(differences.shape[1])
        self.is_strict = np.ones(differences.shape[1], dtype=bool)

    def compute_margins(self, weights, discount):
        return polynomial.polyval(discount, self.differences @ weights)

    def compute_derivatives(self, weights, discount):
        return polynomial.polyval(discount, polynomial.polyder(self.differences @ weights))

    def compute_rows(self, constraints, discount):
        return polynomial.polyval(discount, self.differences[:, constraints])

    def combine_rows(self, multipliers, discount):
        return multipliers @ polynomial.polyval(discount, self.differences)

    def compute_reward_scale(self, weights):
        return np.abs(self.differences @ weights).max()

    def expand_margins(self, weights, low, high, precision):
        step_count = len(self.differences)
        discount = Polynomial([(low + high) / 2, (high - low) / 2])
        powers = np.array([np.pad((discount**t).coef, (0, step_count))[:step_count] for t in range(step_count)])
        coefficients = (self.differences @ weights).T @ powers @ bernstein.build_conversion_matrix(step_count - 1)
        return MarginPolynomials(self, weights, low, high, coefficients, 1e-13)


def build_source(seed):
    """Return random margins that the last step's first feature makes positive, but only at high discounts."""
    differences = np.random.default_rng(seed).normal(scale=0.2, size=(6, 30, FEATURE_COUNT))
    differences[-1, :, 0] += 4
    return FeatureDifferences(differences)


def build_relaxation(source):
    bounds = np.tile([[-1.0], [1.0]], FEATURE_COUNT)
    scaling = VariableScaling.from_bounds(bounds, np.ones(FEATURE_COUNT), list("abcd"), min_gap=0.01)
    return Relaxation(SolveContext(scaling, HIGH, SolverOptions(), Budget()), source)


def build_dense_rows(source, low):
    return np.vstack([source.compute_rows(source.constraint_ids, x) for x in np.linspace(low, HIGH, 150)])


def solve_dense_gap(rows):
    inequalities = np.column_stack([-rows, np.ones(len(rows))])
    bounds = [(-1, 1)] * FEATURE_COUNT + [(None, None)]
    return -linprog(-np.eye(FEATURE_COUNT + 1)[-1], inequalities, np.zeros(len(rows)), bounds=bounds).fun


@pytest.mark.parametrize("seed", range(4))
def test_minimize_discount(seed):
    source = build_source(seed)
    result = minimize_discount(build_relaxation(source), limit=HIGH, tolerance=1e-4, initial_discount=0.5)
    certificate = result.certificate
    assert result.status is Status.FEASIBLE
    assert (build_dense_rows(source, certificate.low) @ certificate.weights).min() >= certificate.gap.bound >= 0.01
    assert certificate.low - result.infeasibility.low == pytest.approx(1e-4)
    assert solve_dense_gap(build_dense_rows(source, result.infeasibility.low)) < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_maximize_gap(seed):
    source = build_source(seed)
    result = maximize_gap(build_relaxation(source), low=0.8)
    assert result.certificate.gap.bound == pytest.approx(solve_dense_gap(build_dense_rows(source, 0.8)), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_minimize_distance(seed):
    source = build_source(seed)
    center = np.array([0.0, 0.5, -0.5, 0.5])
    result = minimize_distance(build_relaxation(source), center=center, costs=np.ones(FEATURE_COUNT), low=0.8)
    rows = build_dense_rows(source, 0.8)
    bounds = [(0, limit) for limit in (*(1 - center), *(1 + center))]
    expected = linprog(np.ones(2 * FEATURE_COUNT), np.hstack([-rows, rows]), rows @ center - 0.01, bounds=bounds).fun
    assert np.abs(result.certificate.weights - center).sum() == pytest.approx(expected, rel=1e-3)


def test_infeasible_subset_of_two_opposite_constraints():
    differences = build_source(0).differences
    differences[:, 3] = [0, 1, 0, 0]  # the other constraints hold by the first feature alone
    differences[:, 7] = -differences[:, 3]
    relaxation = build_relaxation(FeatureDifferences(differences))
    result = maximize_gap(relaxation, low=HIGH)
    assert result.status is Status.INFEASIBLE
    assert sorted(find_infeasible_subset(relaxation.context, result.solution.duals, 1e-6)) == [3, 7]
