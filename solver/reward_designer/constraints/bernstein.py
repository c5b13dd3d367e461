"""Bounds on many polynomials at once, each a row of Bernstein coefficients on [0, 1].

A polynomial lies between its smallest and largest coefficient, and equals the first and the last at 0 and 1. Under
subdivision these bounds converge quadratically (Farouki, "The Bernstein polynomial basis", CAGD 29, 2012).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from reward_designer.arrays import Floats
from reward_designer.tolerances import MIN_INTERVAL_WIDTH

CELL_COUNT = 8  # per subdivision; a power of 2


class Minima(NamedTuple):
    """For each polynomial: a lower bound on [0, 1], the smallest value found, and the point where it was found."""

    bounds: Floats
    values: Floats
    points: Floats


@cache
def build_conversion_matrix(degree: int) -> Floats:
    """Return the matrix that maps a row of coefficients of tⁿ, for t in [-1, 1], to Bernstein coefficients."""
    powers = np.arange(degree + 1)
    blossoms = [np.convolve(comb(i, powers), comb(degree - i, powers) * (-1.0) ** powers) for i in powers]
    return np.transpose(blossoms)[: degree + 1] / comb(degree, powers)[:, None]


@cache
def _build_subdivision_matrix(degree: int) -> Floats:
    """Return de Casteljau's subdivision into `CELL_COUNT` cells, with shape (degree + 1, cells * (degree + 1))."""
    indices = np.arange(degree + 1)
    left_half = comb(indices, indices[:, None]) / 2.0**indices
    right_half = left_half[::-1, ::-1]
    cells = [np.eye(degree + 1)]
    while len(cells) < CELL_COUNT:
        cells = [cell @ half for cell in cells for half in (left_half, right_half)]
    return np.hstack(cells)


def subdivide(coefficients: Floats) -> Floats:
    """Return each polynomial on `CELL_COUNT` equal cells, with shape (polynomials, cells, degree + 1)."""
    count, width = coefficients.shape
    return (coefficients @ _build_subdivision_matrix(width - 1)).reshape(count, CELL_COUNT, width)


def bound_minima(
    coefficients: Floats, tolerance: float, relative_tolerance: float = 0.0, only_smallest: bool = False
) -> Minima:
    """Bound the negative minima of polynomials by branch and bound.

    Args:
        coefficients: Shape (polynomials, degree + 1).
        tolerance: The bound on a negative minimum is at most this far under the value found.
        relative_tolerance: A fraction of that value, which is added to `tolerance`.
        only_smallest: Refine only the smallest minimum of all. The other bounds stay valid, but may be loose.
    """
    endpoint_values = coefficients[:, [0, -1]]
    values = endpoint_values.min(axis=1)
    points = endpoint_values.argmin(axis=1).astype(float)
    bounds = values.copy()
    cells = coefficients
    polynomial_indices = np.arange(len(values))
    cell_starts = np.zeros(len(values))
    cell_width = 1.0
    while True:
        cell_bounds = cells.min(axis=1)
        levels = np.minimum(values.min() if only_smallest else values[polynomial_indices], 0)
        is_open = (cell_bounds < levels * (1 + relative_tolerance) - tolerance) & (cell_width > MIN_INTERVAL_WIDTH)
        np.minimum.at(bounds, polynomial_indices[~is_open], cell_bounds[~is_open])
        if not is_open.any():
            return Minima(bounds, values, points)

        cell_width /= CELL_COUNT
        cells = subdivide(cells[is_open]).reshape(-1, coefficients.shape[1])
        polynomial_indices = polynomial_indices[is_open].repeat(CELL_COUNT)
        cell_starts = (cell_starts[is_open, None] + cell_width * np.arange(CELL_COUNT)).ravel()
        np.minimum.at(values, polynomial_indices, cells[:, 0])
        is_minimum = cells[:, 0] == values[polynomial_indices]
        points[polynomial_indices[is_minimum]] = cell_starts[is_minimum]
