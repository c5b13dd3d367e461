"""A finite LP as matrices, over the unknowns u = (z, δ, v).

    equalities u = 0
    inequalities u ≥ right_sides
    lower ≤ z ≤ upper

z are the scaled weights. v are auxiliary variables, such as state values, which keep the rows of a block sparse. Each
inequality is one margin at one discount, minus δ if its constraint is strict.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints, Matrix


class Triplets(NamedTuple):
    """Entries of a sparse matrix in coordinate format. Concatenating these is far faster than stacking SciPy arrays."""

    rows: Ints
    columns: Ints
    values: Floats

    @classmethod
    def from_sparse(cls, matrix: Matrix) -> Self:
        return cls(np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr)), matrix.indices, matrix.data)

    @classmethod
    def from_dense(cls, matrix: Floats) -> Self:
        rows, columns = np.nonzero(matrix)
        return cls(rows, columns, matrix[rows, columns])

    def shift(self, row_offset: int, column_offset: int, factor: float = 1.0) -> Triplets:
        """Return the entries at an offset, multiplied by `factor`."""
        return Triplets(self.rows + row_offset, self.columns + column_offset, self.values * factor)

    def remove_first_column(self) -> Triplets:
        """Return the entries outside column 0."""
        is_later = self.columns > 0
        return Triplets(self.rows[is_later], self.columns[is_later], self.values[is_later])


def assemble_matrix(parts: list[Triplets], shape: tuple[int, int]) -> Matrix:
    """Return the sum of the `parts` as one sparse matrix."""
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=shape)


class MarginBlock(Protocol):
    """A sparse formulation of many margins at one discount, with auxiliary variables."""

    def build_rows(self, discounts: list[float]) -> tuple[Matrix, list[Triplets]]:
        """Return the equalities that define v, and the rows of the margins for one discount after the other."""


@dataclass(frozen=True)
class LinearProgram:
    """The constraints of one LP, and hints for its solver."""

    bounds: Floats  # on z, with shape (2, variables)
    equalities: Matrix | None
    inequalities: Matrix
    right_sides: Floats
    has_dense_factors: bool
    accuracy: float  # the absolute tolerance on δ

    @cached_property
    def safe_directions(self) -> Floats:
        """For each variable: 1 if raising it tightens no constraint, else -1 if lowering it tightens none, else 0."""
        count = self.bounds.shape[1]
        matrix = self.inequalities
        has_positive = np.bincount(matrix.indices, matrix.data > 0, matrix.shape[1])[:count] > 0
        has_negative = np.bincount(matrix.indices, matrix.data < 0, matrix.shape[1])[:count] > 0
        is_coupled = has_positive & has_negative
        if self.equalities is not None:
            is_coupled |= np.bincount(self.equalities.indices, minlength=count)[:count] > 0
        return np.where(is_coupled, 0.0, np.where(has_negative, -1.0, 1.0))

    def restrict_to_safe_directions(self, center: Floats) -> LinearProgram:
        """Keep each variable with a safe direction on that side of `center`, where its L1 distance is linear."""
        is_replaced = [self.safe_directions > 0, self.safe_directions < 0]
        return replace(self, bounds=np.where(is_replaced, np.clip(center, *self.bounds), self.bounds))

    def append_bound_rows(self) -> tuple[Matrix, Floats]:
        """Return `inequalities` and `right_sides` with the bounds as further rows."""
        matrix = self.inequalities
        count = self.bounds.shape[1]
        data = np.concatenate([matrix.data, np.repeat([1.0, -1.0], count)])
        indices = np.concatenate([matrix.indices, np.tile(np.arange(count), 2)])
        indptr = np.concatenate([matrix.indptr, matrix.nnz + np.arange(1, 2 * count + 1)])
        extended = sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, matrix.shape[1]))
        return extended, np.concatenate([self.right_sides, self.bounds[0], -self.bounds[1]])


@dataclass(frozen=True)
class SolverOutput:
    """A solver's unverified result, in scaled units."""

    variables: Floats | None  # None if it reports infeasibility
    gap: float
    multipliers: Floats  # the dual value of each inequality, or a Farkas ray
