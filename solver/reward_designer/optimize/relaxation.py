"""A finite relaxation of the semi-infinite LP, which gains cuts and changes solver as needed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import Violations
from reward_designer.errors import SolverFailed
from reward_designer.optimize import solvers
from reward_designer.optimize.constraint_set import ConstraintSet
from reward_designer.optimize.context import SolveContext, Solver
from reward_designer.optimize.duality import DualSolution, certify_infeasibility
from reward_designer.optimize.objectives import MAX_GAP, FixedGapObjective, Objective
from reward_designer.optimize.program import SolverOutput


@dataclass(frozen=True, eq=False)
class RelaxedSolution[S: ConstraintSource]:
    """A primal and dual solution of a relaxation. Its weights may violate constraints that are not in the LP."""

    objective: Objective
    weights: Floats | None  # None only if `duals` certify that the relaxation is infeasible
    gap: float  # as the solver reports it, in reward units, and corrected for the padding of the cuts
    duals: DualSolution[S]

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self.duals.low


class Relaxation[S: ConstraintSource]:
    """The LP over a growing `ConstraintSet`. By default it enforces every constraint of `source`."""

    def __init__(self, context: SolveContext[S], source: S, enforced: Ints | None = None) -> None:
        if enforced is None:
            enforced = np.arange(len(source.is_strict))
        self.context = context
        self.source = source
        self._constraints = ConstraintSet.from_source(context, source, enforced)
        self._solvers = context.options.solvers

    @classmethod
    def from_active_cuts(cls, context: SolveContext[S], source: S, solution: RelaxedSolution[S]) -> Self:
        """Warm-start the relaxation of `source` with the active cuts of a `solution` for the same problem."""
        relaxation = cls(context, source)
        relaxation._constraints = relaxation._constraints.copy_active_cuts(solution.duals)
        return relaxation

    @classmethod
    def from_strict_constraints(cls, context: SolveContext[S], source: S) -> Self:
        """Enforce only the strict constraints."""
        return cls(context, source, np.flatnonzero(source.is_strict))

    @classmethod
    def condense(cls, context: SolveContext[S], solution: RelaxedSolution[S]) -> Self:
        """Build a far smaller LP whose dual bound is nearly as tight near `solution.low`. Its weights are useless."""
        relaxation = cls(context, solution.duals.source)
        relaxation._constraints = ConstraintSet.condense(context, solution.duals)
        return relaxation

    def solve(self, low: float, objective: Objective = MAX_GAP, tolerance: float = 0.0) -> RelaxedSolution[S]:
        """Solve for the interval from `low` up.

        Args:
            low: The subjective discount.
            objective: What to optimize.
            tolerance: If above 0, solve roughly: δ may be off by this fraction of `min_gap`.

        Raises:
            SolverFailed: If no solver returns a point, or a valid infeasibility certificate.
        """
        budget = self.context.budget
        budget.report_progress("solve", f"LP {budget.lp_solves + 1}, at the subjective discount {low:.6g}")
        self._constraints = self._constraints.move_lower_endpoint(low)
        while True:
            solver: Solver = "interior" if tolerance else self._solvers[0]
            program = self._constraints.build_program(tolerance)
            try:
                output = solvers.run_solver(solver, program, objective, self.context.scaling, budget)
                if not self._add_endpoint_cuts(output):
                    return self._build_solution(output, objective, solver)
            except SolverFailed as cause:
                if not tolerance and not self.advance_solver():
                    raise SolverFailed(f"No LP solver converged at subjective_discount={low:g}. {cause}") from cause
                tolerance = 0

    def add_cuts(self, violations: Violations, gap_allowance: float = 0.0) -> bool:
        """Cut off `violations`, with padding that lowers δ by up to `gap_allowance`. Return whether the LP changed."""
        tightened = self._constraints.add_interior_cuts(violations, gap_allowance)
        self._constraints = tightened or self._constraints
        return tightened is not None

    def advance_solver(self) -> bool:
        """Remove the padding of the cuts, or else switch to the next solver. Return False if neither is possible."""
        padding = self._constraints.padding
        if padding.widths.any():
            self._constraints = replace(self._constraints, padding=padding.limit_widths(0))
        elif len(self._solvers) > 1:
            self._solvers = self._solvers[1:]
        else:
            return False
        return True

    def _add_endpoint_cuts(self, output: SolverOutput) -> bool:
        """Cut off `output` if it violates constraints at the endpoints, and return whether it does."""
        if output.variables is None:
            return False
        tightened = self._constraints.add_endpoint_cuts(output.variables, output.gap)
        self._constraints = tightened or self._constraints
        return tightened is not None

    def _build_solution(self, output: SolverOutput, objective: Objective, solver: Solver) -> RelaxedSolution[S]:
        """Unscale `output`. Raise `SolverFailed` if it claims an infeasibility that its dual values do not prove."""
        scaling = self.context.scaling
        duals = self._constraints.build_duals(output.multipliers)
        if output.variables is None:
            gap = objective.gap if isinstance(objective, FixedGapObjective) else scaling.resolution
            if not certify_infeasibility(duals, gap):
                raise SolverFailed(
                    f"Solver {solver!r} reported infeasibility, but its dual values are not a valid certificate."
                )
            return RelaxedSolution(objective, None, -np.inf, duals)
        padding_cost = duals.cut_multipliers @ self._constraints.cut_padding / (duals.strict_total or np.inf)
        self._constraints = self._constraints.record_solution(output.variables, duals)
        gap = float((output.gap + padding_cost) * scaling.unit)
        return RelaxedSolution(objective, scaling.to_weights(output.variables), gap, duals)
