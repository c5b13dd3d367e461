"""L-BFGS on convex functions whose minima are known."""

from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pytest

from reward_designer.optimize.tabular.first_order.lbfgs import Lbfgs


class Evaluation(NamedTuple):
    point: np.ndarray
    value: float
    gradient: np.ndarray


def build_quadratic(seed, size=8):
    """Return the function (x - minimum)ᵀ H (x - minimum) / 2, its Hessian of condition 1000, and its minimum."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(size, size))).Q
    hessian = rotation * np.geomspace(1e-3, 1, size) @ rotation.T
    minimum = rng.normal(size=size)

    def evaluate(point):
        gradient = hessian @ (point - minimum)
        return Evaluation(point, (point - minimum) @ gradient / 2, gradient)

    return evaluate, hessian, minimum


@pytest.mark.parametrize("seed", range(3))
def test_monotone_convergence_on_a_quadratic(seed):
    evaluate, _, minimum = build_quadratic(seed)
    iterates = list(islice(Lbfgs(np.copy).iterate(evaluate, np.zeros(8)), 120))
    assert all(later.value < earlier.value for earlier, later in pairwise(iterates))
    assert iterates[-1].point == pytest.approx(minimum, abs=1e-6)


def test_exact_preconditioner_converges_in_one_step():
    evaluate, hessian, minimum = build_quadratic(0)
    _, first_step = islice(Lbfgs(np.linalg.inv(hessian).dot).iterate(evaluate, np.zeros(8)), 2)
    assert first_step.point == pytest.approx(minimum)


def test_curvature_history_persists_between_calls():
    evaluate, _, _ = build_quadratic(0)
    minimizer = Lbfgs(np.copy)
    *_, halfway = islice(minimizer.iterate(evaluate, np.zeros(8)), 10)
    *_, resumed = islice(minimizer.iterate(evaluate, halfway.point), 10)
    *_, uninterrupted = islice(Lbfgs(np.copy).iterate(evaluate, np.zeros(8)), 19)
    assert resumed.point == pytest.approx(uninterrupted.point)


def test_iteration_ends_in_the_flat_region_of_a_squared_hinge():
    def evaluate(point):
        violations = np.minimum(point - 1, 0)
        return Evaluation(point, 50 * violations @ violations, 100 * violations)

    iterates = list(islice(Lbfgs(np.copy).iterate(evaluate, np.array([-3.0, 0.0, 2.0])), 100))
    assert len(iterates) < 100
    assert iterates[-1].value == 0
