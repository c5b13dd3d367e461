"""The cutting-plane loop: solve the relaxation, verify its weights, and cut off their violations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate, IntervalVerifier
from reward_designer.optimize.context import MAX_ITERATIONS
from reward_designer.optimize.duality import certify_infeasibility
from reward_designer.optimize.objectives import MAX_GAP, FixedGapObjective, MaxGap
from reward_designer.optimize.relaxation import Relaxation, RelaxedSolution
from reward_designer.optimize.result import OptimizeResult, Status
from reward_designer.tolerances import GAP_ABSOLUTE_TOLERANCE, GAP_RELATIVE_TOLERANCE


@dataclass(frozen=True, eq=False)
class Iterate[S: ConstraintSource]:
    """One solution of a relaxation, and its verification over the whole interval."""

    relaxation: Relaxation[S]
    solution: RelaxedSolution[S]
    postprocess: Callable[[Floats], Floats] = np.copy  # is applied to the weights before they are verified

    @cached_property
    def certificate(self) -> GapCertificate[S] | None:
        """The certificate of the weights, if they reach `min_gap`."""
        return None if self.solution.weights is None else self._verifier.certify(self.relaxation.context.min_gap)

    @cached_property
    def sufficient_gap(self) -> float:
        """The smallest gap that is within tolerance of the dual bound, and on the same side of `min_gap`."""
        context = self.relaxation.context
        bound = self.solution.duals.gap_bound
        tolerance = max(GAP_RELATIVE_TOLERANCE * bound, context.scaling.resolution)
        gap = bound - min(tolerance, GAP_ABSOLUTE_TOLERANCE * context.scaling.unit)
        return max(gap, context.min_gap) if bound >= context.min_gap else gap

    def evaluate(self, gap: float) -> OptimizeResult[S]:
        """Return the certificate that `gap` is unattainable, else the certificate that it is attained, else neither."""
        if infeasibility := certify_infeasibility(self.solution.duals, gap):
            return OptimizeResult(self.relaxation, self.solution, infeasibility=infeasibility)
        return OptimizeResult(self.relaxation, self.solution, self._verifier.certify(gap))

    def add_cuts(self) -> bool:
        """Add cuts where the weights violate their constraints, and return whether the relaxation changed."""
        if self.solution.weights is None:
            return False
        if not isinstance(self.solution.objective, MaxGap):
            return self.relaxation.add_cuts(self._verifier.find_violations(self.relaxation.context.min_gap))
        # Half of the optimality tolerance goes to padding, and half to violations that need no cut.
        duals = self.solution.duals
        allowance = (duals.gap_bound - self.sufficient_gap) / 2 if duals.strict_total else 0.0
        return self.relaxation.add_cuts(self._verifier.find_violations(self.solution.gap - allowance), allowance)

    @cached_property
    def _verifier(self) -> IntervalVerifier[S]:
        assert self.solution.weights is not None
        weights = self.postprocess(self.solution.weights)
        return self.relaxation.context.build_verifier(self.relaxation.source, weights, self.solution.low)


def iterate_cutting_planes[S: ConstraintSource](
    relaxation: Relaxation[S],
    low: float,
    objective: MaxGap | FixedGapObjective = MAX_GAP,
    postprocess: Callable[[Floats], Floats] = np.copy,
) -> Iterator[Iterate[S]]:
    """Yield the iterates for the interval from `low` up, until no cut or solver is left. The caller stops earlier.

    An objective with a fixed gap is solved for a slightly larger one, or its weights would reach that gap only in the
    limit. The surplus grows until they are verified.
    """
    context = relaxation.context
    initial_surplus = 0.0
    if not isinstance(objective, MaxGap):
        initial_surplus = context.scaling.accuracy * context.scaling.unit * (2 if low == context.high else 20)
    max_surplus = max(context.min_gap / 10, 100 * initial_surplus)
    surplus = initial_surplus
    for _ in range(MAX_ITERATIONS):
        padded = objective if isinstance(objective, MaxGap) else replace(objective, gap=objective.gap + surplus)
        iterate = Iterate(relaxation, relaxation.solve(low, padded), postprocess)
        yield iterate
        if iterate.add_cuts():
            surplus = min(1.5 * surplus, max_surplus)
        elif 0 < 8 * surplus <= max_surplus and iterate.solution.weights is not None and not iterate.certificate:
            surplus *= 8
        elif relaxation.advance_solver():
            surplus = initial_surplus
        else:
            return


def check_feasibility[S: ConstraintSource](relaxation: Relaxation[S], low: float) -> OptimizeResult[S]:
    """Decide whether any weights reach `min_gap` from `low` up."""
    for iterate in iterate_cutting_planes(relaxation, low):
        result = iterate.evaluate(relaxation.context.min_gap)
        if result.status is not Status.UNDECIDED:
            break
    return result
