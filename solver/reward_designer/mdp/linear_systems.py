"""Linear solvers for policy evaluation: (I - γ P) x = b, for a substochastic matrix P of shape (n, n).

The solution is the discounted sum x = Σ_t γᵗ Pᵗ b. For a reward b it is the value function. The transposed system,
with an initial distribution as b, gives the discounted state occupancy. See Puterman (1994), section 6.1.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from reward_designer.arrays import Floats, Matrix
from reward_designer.mdp.graphs import compute_separator_ratio

type Method = Literal["inverse", "factors", "iteration"]
"""A dense inverse, sparse LU factors, or BiCGSTAB."""

UNDISCOUNTED = 1 - 1e-13  # replaces γ = 1, at which I - γ P is singular if some states never terminate

MAX_DENSE_STATES = 128  # up to this size, a dense inverse is faster than any sparse method
MAX_SPARSE_DENSITY = 0.05  # and also above this fraction of non-zero entries in P
MAX_SPARSE_SEPARATOR_RATIO = 5  # above this separator ratio, the LU factors are dense
MAX_FACTORIZED_STATES = 600  # above this size, BiCGSTAB is faster than dense LU factors
NEUMANN_TOLERANCE = 1e-5
MAX_NEUMANN_TERMS = 300


def choose_method(state_count: int, nonzero_count: int, get_separator_ratio: Callable[[], float]) -> Method:
    """Return the fastest method for a matrix P. `get_separator_ratio` is expensive, and called only if needed."""
    if state_count <= MAX_DENSE_STATES or nonzero_count > MAX_SPARSE_DENSITY * state_count**2:
        return "inverse"
    if nonzero_count > state_count > MAX_FACTORIZED_STATES and get_separator_ratio() > MAX_SPARSE_SEPARATOR_RATIO:
        return "iteration"
    return "factors"


class Resolvent(NamedTuple):
    """Multiplication of a vector (n,) or a matrix (n, k) by (I - γ P)⁻¹, and by its transpose."""

    solve: Callable[[Floats], Floats]
    solve_transposed: Callable[[Floats], Floats]


class MarkovChain:
    """A substochastic transition matrix P of shape (n, n), with solvers for I - γ P."""

    def __init__(self, matrix: Matrix, method: Method | None = None) -> None:
        self.matrix = matrix
        self.state_count = matrix.shape[0]
        self._method = method
        self._solver_cache: dict[float, Resolvent] = {}

    @cached_property
    def method(self) -> Method:
        """The constructor's `method`, or else the result of `choose_method`."""
        if self._method is not None:
            return self._method
        return choose_method(self.state_count, self.matrix.nnz, partial(compute_separator_ratio, self.matrix))

    def get_solver(self, discount: float) -> Resolvent:
        """Return the resolvent at `discount` from an LRU cache, since interval endpoints and centers recur."""
        resolvent = self._solver_cache.pop(discount, None) or self._build_solver(discount)
        self._solver_cache[discount] = resolvent
        max_cache_size = 8 if self.state_count < 20_000 else 3
        if len(self._solver_cache) > max_cache_size:
            oldest_discount = next(iter(self._solver_cache))
            del self._solver_cache[oldest_discount]
        return resolvent

    def build_batch_solver(self, discounts: Floats) -> Resolvent:
        """Return a solver for d `discounts` at once, which is only accurate enough for a first-order method.

        Its `solve` maps a vector (n,) to one solution per discount (n, d). Its `solve_transposed` is the adjoint map,
        from (n, d) to (n,).
        """
        if self.method == "iteration":
            term_count = _count_neumann_terms(self.matrix, discounts.max())
            if term_count is not None:
                return _build_neumann_solver(self.matrix, discounts, term_count)
        solvers = [self.get_solver(discount) for discount in discounts.tolist()]

        def solve(rhs: Floats) -> Floats:
            return np.column_stack([solver.solve(rhs) for solver in solvers])

        def solve_transposed(rhs: Floats) -> Floats:
            solutions = [solver.solve_transposed(column) for solver, column in zip(solvers, rhs.T, strict=True)]
            return np.sum(solutions, axis=0)

        return Resolvent(solve, solve_transposed)

    def _build_solver(self, discount: float) -> Resolvent:
        if self.method == "inverse":
            inverse = np.linalg.inv(np.eye(self.state_count) - discount * self._dense_matrix)
            return Resolvent(inverse.dot, inverse.T.dot)
        system = sparse.eye_array(self.state_count, format="csr") - discount * self.matrix
        return _build_bicgstab_solver(system) if self.method == "iteration" else _build_lu_solver(system)

    @cached_property
    def _dense_matrix(self) -> Floats:
        return self.matrix.toarray()


def _build_lu_solver(system: Matrix) -> Resolvent:
    """Factorize `system` with SuperLU."""
    # The system is diagonally dominant, so it needs no pivoting. Its supernodes are small.
    try:
        factors = linalg.splu(system.tocsc(), diag_pivot_thresh=0, relax=1, panel_size=1)
    except RuntimeError as error:  # the system is never singular; this is how SuperLU reports a failed malloc
        raise MemoryError from error
    return Resolvent(factors.solve, lambda rhs: factors.solve(rhs, "T"))


def _build_bicgstab_solver(system: Matrix) -> Resolvent:
    """Return a solver that runs BiCGSTAB, and falls back to LU factors if that does not converge."""
    get_lu_solver = cache(partial(_build_lu_solver, system))

    def solve(rhs: Floats, transpose: bool) -> Floats:
        if rhs.ndim == 2:
            return np.column_stack([solve(column, transpose) for column in rhs.T])
        matrix = system.T if transpose else system
        scale = np.abs(rhs).max() or 1.0
        # A random initial guess prevents a breakdown on a sparse right-hand side.
        initial_guess = np.random.default_rng(0).random(len(rhs)) * np.abs(rhs).mean() / scale
        solution, exit_code = linalg.bicgstab(matrix, rhs / scale, initial_guess, rtol=1e-14, maxiter=1000)
        if exit_code == 0:
            return solution * scale
        lu_solver = get_lu_solver()
        return lu_solver.solve_transposed(rhs) if transpose else lu_solver.solve(rhs)

    return Resolvent(partial(solve, transpose=False), partial(solve, transpose=True))


def _count_neumann_terms(matrix: Matrix, discount: float) -> int | None:
    """Return the number of terms that `_build_neumann_solver` needs, or None if it exceeds `MAX_NEUMANN_TERMS`.

    A chain without small separators mixes rapidly, so Pᵗ b converges after a few terms.
    """
    power = np.random.default_rng(0).uniform(-1, 1, matrix.shape[0])
    for term_count in range(2, MAX_NEUMANN_TERMS):
        previous_power = power
        power = matrix @ power
        if np.abs(power - previous_power).max() * discount**term_count < NEUMANN_TOLERANCE:
            return term_count
    return None


def _build_neumann_solver(matrix: Matrix, discounts: Floats, term_count: int) -> Resolvent:
    """Return a batch solver that sums the Neumann series Σ_t γᵗ Pᵗ b, reusing each Pᵗ b for all `discounts`."""
    transposed_matrix = matrix.T.tocsr()
    coefficients = discounts ** np.arange(term_count)[:, None]  # shape (term_count, d)
    coefficients[-1] /= 1 - discounts  # the last power approximates all higher powers

    def solve(rhs: Floats) -> Floats:
        powers = [rhs]
        for _ in range(term_count - 1):
            powers.append(matrix @ powers[-1])
        return np.array(powers).T @ coefficients

    def solve_transposed(rhs: Floats) -> Floats:
        summands = coefficients[::-1] @ rhs.T
        total = summands[0]
        for summand in summands[1:]:  # Horner's method
            total = transposed_matrix @ total + summand
        return total

    return Resolvent(solve, solve_transposed)
