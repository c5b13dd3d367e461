"""The objectives of the LP. A gap is in reward units; every array is over the scaled variables z."""

from dataclasses import dataclass

import numpy as np

from reward_designer.arrays import Floats, Matrix


@dataclass(frozen=True)
class MaxGap:
    """Maximize δ."""


@dataclass(frozen=True, eq=False)
class MinDistance:
    """Minimize Σ costs |z - center| at δ = `gap`."""

    center: Floats
    costs: Floats
    gap: float

    def compute_terms(self, variables: Floats) -> Floats:
        """Return each variable's term of the distance."""
        return self.costs * np.abs(variables - self.center)


@dataclass(frozen=True, eq=False)
class Projection:
    """Minimize (z - center)ᵀ metric (z - center) at δ = `gap`."""

    center: Floats
    metric: Matrix
    gap: float


@dataclass(frozen=True, eq=False)
class MinValueNorm:
    """Minimize Σ importance v², where `bellman_matrix` v = `reward_matrix` z, at δ = `gap`."""

    bellman_matrix: Matrix
    reward_matrix: Matrix
    importance: Floats
    gap: float


@dataclass(frozen=True)
class SparseMaxGap:
    """Maximize min(δ, `sufficient_gap`) with at most `max_nonzero` non-zero variables."""

    max_nonzero: int
    sufficient_gap: float


FixedGapObjective = MinDistance | Projection | MinValueNorm
type Objective = MaxGap | FixedGapObjective | SparseMaxGap

MAX_GAP = MaxGap()
