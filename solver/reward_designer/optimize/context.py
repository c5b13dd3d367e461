"""What stays fixed while one problem is solved."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from reward_designer.arrays import Floats, Ints
from reward_designer.budget import Budget
from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate, IntervalVerifier
from reward_designer.optimize.program import MarginBlock
from reward_designer.optimize.scaling import VariableScaling

type Solver = Literal["simplex", "interior", "precise_interior", "mixed_integer"]

MAX_ITERATIONS = 150  # of cutting planes for one result; a handful is typical


@dataclass(frozen=True)
class SolverOptions:
    """How to formulate and solve the LPs. These affect speed, and never what a certificate proves.

    The defaults suit a source with few features.
    """

    solvers: tuple[Solver, ...] = ("simplex", "interior", "precise_interior")
    """The fastest first. The next takes over when a result cannot be verified."""
    use_blocks: bool = False
    """Whether all constraints at both endpoints are in the LP, as sparse blocks. Otherwise they are added as cuts."""
    has_dense_factors: bool = False
    """Whether the KKT system's factors fill in, so that a supernodal factorization is faster."""
    has_cheap_cuts: bool = True
    """If not, the bisection adds cuts only near the solution, and solves roughly while it is far from it."""
    truncate_cuts: bool = False
    """Whether to drop each cut's smallest coefficients, which would fill in the factors."""
    use_log_odds: bool = False
    """Whether Newton's method models δ as a power of x / (1 - x), rather than of the discount x."""
    max_trial_count: int = MAX_ITERATIONS
    """After this many LPs, the bisection gives up on a trial discount that is still undecided."""


@dataclass(frozen=True, eq=False)
class SolveContext[S: ConstraintSource]:
    """The fixed data of an optimization. A subclass may supply the two accelerations for its kind of source."""

    scaling: VariableScaling
    high: float  # the upper end of the interval of discounts
    options: SolverOptions
    budget: Budget

    @property
    def min_gap(self) -> float:
        """The gap that makes weights feasible."""
        return self.scaling.min_gap

    def with_options(self, **changes: Any) -> Self:
        """Return a copy with these fields of `options` replaced."""
        return replace(self, options=replace(self.options, **changes))

    def prefer_simplex(self) -> Self:
        """Return a copy that tries the simplex method first, if it is listed: a vertex changes the fewest weights."""
        return self.with_options(solvers=tuple(sorted(self.options.solvers, key=lambda solver: solver != "simplex")))

    def build_verifier(self, source: S, weights: Floats, low: float) -> IntervalVerifier[S]:
        """Return the verifier of `weights` on [low, high]."""
        return IntervalVerifier(source, weights, low, self.high, self.min_gap, self.budget)

    def build_block(self, source: S, constraints: Ints) -> MarginBlock | None:
        """Return a sparse formulation of the `constraints`, or None to generate them as cuts."""
        return None

    def restore_feasibility(self, source: S, weights: Floats, low: float, room: float) -> GapCertificate[S] | None:
        """Return feasible weights near `weights`, if a method that is cheaper than cutting planes finds any.

        Args:
            source: The constraints.
            weights: A solution of a relaxation, which violates constraints inside the interval.
            low: The lower end of the interval.
            room: The fraction by which the largest gap is estimated to exceed `min_gap`.
        """
        return None
