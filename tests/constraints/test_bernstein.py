"""Bernstein coefficients and bounds, against direct evaluation and the roots of the derivative."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial, polynomial
from scipy.interpolate import BPoly

from reward_designer.constraints import bernstein

POINTS = np.linspace(0, 1, 17)


def evaluate_bernstein(coefficients, points):
    return BPoly(coefficients[:, None], [0, 1])(points)


def compute_exact_minimum(power_coefficients):
    """Return the minimum on [-1, 1], which is at an endpoint or at a root of the derivative."""
    function = Polynomial(power_coefficients)
    return function([-1, 1, *function.deriv().roots().real.clip(-1, 1)]).min()


def sample_polynomials(degree):
    """Return 40 random polynomials in the power basis on [-1, 1], and in Bernstein form."""
    powers = np.random.default_rng(degree).normal(size=(40, degree + 1))
    return powers, powers @ bernstein.build_conversion_matrix(degree)


@pytest.mark.parametrize("degree", [1, 2, 7, 30, 64])
def test_conversion_preserves_values(degree):
    powers, coefficients = sample_polynomials(degree)
    assert evaluate_bernstein(coefficients[0], POINTS) == pytest.approx(polynomial.polyval(2 * POINTS - 1, powers[0]))


@pytest.mark.parametrize("degree", [1, 5, 20])
def test_subdivision_preserves_values(degree):
    _, coefficients = sample_polynomials(degree)
    for index, cell in enumerate(bernstein.subdivide(coefficients)[0]):
        expected = evaluate_bernstein(coefficients[0], (index + POINTS) / bernstein.CELL_COUNT)
        assert evaluate_bernstein(cell, POINTS) == pytest.approx(expected)


@pytest.mark.parametrize("degree", [2, 5, 12])
def test_bounds_enclose_each_negative_minimum_within_tolerance(degree):
    powers, coefficients = sample_polynomials(degree)
    expected = np.array([compute_exact_minimum(each) for each in powers])
    minima = bernstein.bound_minima(coefficients, 1e-9)
    assert (minima.bounds <= expected + 1e-12).all()
    assert (minima.values >= expected - 1e-12).all()
    assert minima.bounds.clip(max=0) == pytest.approx(expected.clip(max=0), abs=2e-9)
    values = [evaluate_bernstein(each, point) for each, point in zip(coefficients, minima.points, strict=True)]
    assert values == pytest.approx(minima.values)


def test_only_smallest_keeps_every_bound_valid():
    powers, coefficients = sample_polynomials(9)
    expected = np.array([compute_exact_minimum(each) for each in powers])
    minima = bernstein.bound_minima(coefficients, 1e-9, only_smallest=True)
    assert (minima.bounds <= expected + 1e-12).all()
    assert minima.bounds.min() == pytest.approx(expected.min(), abs=2e-9)


def test_narrow_minimum_between_grid_points():
    powers = (Polynomial([-0.123456, 1]) ** 2 - 1e-10).coef
    minima = bernstein.bound_minima(powers[None] @ bernstein.build_conversion_matrix(2), 1e-13)
    assert minima.values[0] == pytest.approx(-1e-10, abs=2e-13)
    assert 2 * minima.points[0] - 1 == pytest.approx(0.123456, abs=1e-6)
