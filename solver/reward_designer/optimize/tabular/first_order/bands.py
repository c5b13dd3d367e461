"""The grid of discounts at which a first-order method evaluates the margins."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from reward_designer.arrays import Floats, Ints

INTERPOLATION_ERROR = 1e-4
OVERSAMPLING = 8  # interpolated discounts per knot
BAND_COUNT = 3  # a margin may have several local minima, and the minimum of two is not smooth


@dataclass(frozen=True, eq=False)
class DiscountBands:
    """Margins are solved exactly at the `knots`, and interpolated onto bands. Band 0 is the lower endpoint alone."""

    knots: Floats
    interpolation: Floats  # shape (bands, points per band, knots)

    @classmethod
    def from_endpoints(cls, low: float, high: float) -> Self:
        """Use one band for each endpoint, and nothing between them."""
        return cls(np.array([low, high]), np.eye(2)[:, None])

    @classmethod
    def from_interval(cls, low: float, high: float) -> Self:
        """Use Chebyshev points in artanh(x), in which the margins are smoothest."""
        center = (math.atanh(high) + math.atanh(low)) / 2
        radius = (math.atanh(high) - math.atanh(low)) / 2
        convergence_rate = math.asinh(math.pi / 4 / radius) if radius else math.inf
        knot_count = max(math.ceil(-math.log(INTERPOLATION_ERROR) / convergence_rate), 4)
        band_size = OVERSAMPLING * knot_count // BAND_COUNT
        knots = -np.cos(np.linspace(0, math.pi, knot_count))
        points = -np.cos(np.linspace(0, math.pi, BAND_COUNT * band_size + 1))
        points = np.append(np.full(band_size - 1, -1), points).reshape(-1, band_size)
        interpolation = chebvander(points, knot_count - 1) @ np.linalg.inv(chebvander(knots, knot_count - 1))
        return cls(np.tanh(center + radius * knots), interpolation.astype(float))

    @property
    def discounts(self) -> Floats:
        """The interpolated discounts, with shape (bands, points per band)."""
        return np.tanh(self.interpolation @ np.arctanh(self.knots))

    def compute_geometric_means(self, values: Floats) -> Floats:
        """Return each band's geometric mean of positive `values` at the knots."""
        return np.exp(self.interpolation.mean(axis=1) @ np.log(values))

    def compute_minima(self, margins: Floats) -> Floats:
        """Reduce `margins`, with shape (knots, constraints), to their minima, with shape (bands, constraints)."""
        return np.array([margins[0], *((band @ margins).min(axis=0) for band in self.interpolation[1:])])

    def locate_minima(self, bands: Ints, margins: Floats) -> Ints:
        """Return the index of the point at which each column of `margins` is smallest within its entry of `bands`."""
        indices = np.zeros(len(bands), np.intp)
        for band in range(1, len(self.interpolation)):
            indices[bands == band] = (margins[:, bands == band].T @ self.interpolation[band].T).argmin(axis=1)
        return indices
