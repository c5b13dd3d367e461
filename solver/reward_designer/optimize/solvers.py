"""The only module that uses cvxpy: it states a `LinearProgram` and its objective, and runs HiGHS or Clarabel."""

from typing import Any

import numpy as np

from reward_designer.budget import Budget
from reward_designer.errors import SolverFailed
from reward_designer.optimize.context import Solver
from reward_designer.optimize.objectives import MaxGap, MinDistance, MinValueNorm, Objective, Projection, SparseMaxGap
from reward_designer.optimize.program import LinearProgram, SolverOutput
from reward_designer.optimize.scaling import VariableScaling

GAP_OBJECTIVE_WEIGHT = 1e4  # the dual values sum to it; at 1, most would be lost in Clarabel's regularization
MAX_BRANCH_AND_BOUND_NODES = 2000  # keeps a mixed-integer solve to seconds


def run_solver(
    solver: Solver, program: LinearProgram, objective: Objective, scaling: VariableScaling, budget: Budget
) -> SolverOutput:
    """Solve `program` once. Raise `SolverFailed` if the solver reports neither a point nor infeasibility."""
    import cvxpy as cp  # slow to import, and an audit does not need it

    if isinstance(objective, MinDistance):
        program = program.restrict_to_safe_directions(objective.center)
    name, settings = _choose_settings(solver, program, objective)
    row_count, column_count = program.inequalities.shape
    variable_count = scaling.variable_count

    # cvxpy's overhead is per expression, so there is one variable, and one matrix per kind of constraint.
    if name == "HIGHS":
        no_bounds = np.tile([[-np.inf], [np.inf]], column_count - variable_count)
        unknowns = cp.Variable(column_count, bounds=list(np.hstack([program.bounds, no_bounds])))
        matrix = program.inequalities
        right_sides = program.right_sides
    else:  # Clarabel has no variable bounds
        unknowns = cp.Variable(column_count)
        matrix, right_sides = program.append_bound_rows()
    inequality = cp.NonNeg(matrix @ unknowns - right_sides if right_sides.any() else matrix @ unknowns)
    equalities = [] if program.equalities is None else [cp.Zero(program.equalities @ unknowns)]
    cost, objective_constraints = _build_objective(objective, program, unknowns, scaling)
    problem = cp.Problem(cp.Minimize(cost), [inequality, *equalities, *objective_constraints])

    budget.check_deadline()
    budget.lp_solves += 1
    try:  # `problem.solve` would raise the same exception for an unknown status and for a misspelled setting
        data, chain, inverse_data = problem.get_problem_data(name, solver_opts=settings)
        time_limit = {"time_limit": max(budget.remaining, 0.0)}
        raw_solution = chain.solve_via_data(problem, data, solver_opts=settings | time_limit)
    except cp.SolverError as error:
        raise SolverFailed(f"Solver {name} failed: {error}") from error
    budget.check_deadline()

    solution = chain.invert(raw_solution, inverse_data)
    dual_values = (solution.dual_vars or {}).get(inequality.id, np.zeros(row_count))
    multipliers = np.maximum(np.nan_to_num(np.ravel(dual_values)[:row_count], posinf=0), 0)
    if solution.status in cp.settings.INF_OR_UNB:
        return SolverOutput(None, -np.inf, multipliers)
    if solution.status not in cp.settings.SOLUTION_PRESENT or not np.isfinite(solution.primal_vars[unknowns.id]).all():
        raise SolverFailed(f"Solver {name} ended with the status {solution.status}.")
    point = np.ravel(solution.primal_vars[unknowns.id])
    return SolverOutput(np.clip(point[:variable_count], *program.bounds), float(point[variable_count]), multipliers)


def _build_objective(
    objective: Objective, program: LinearProgram, unknowns: Any, scaling: VariableScaling
) -> tuple[Any, list[Any]]:
    """Return the cvxpy expression to minimize, and the constraints that `objective` adds."""
    import cvxpy as cp

    count = scaling.variable_count
    if isinstance(objective, MaxGap):
        return (-GAP_OBJECTIVE_WEIGHT * (np.arange(unknowns.size) == count)) @ unknowns, []
    variables = unknowns[:count]
    gap = unknowns[count]
    match objective:
        case MinDistance(center, costs):
            cost = (costs * program.safe_directions) @ variables
            two_sided = np.flatnonzero(program.safe_directions == 0)
            if len(two_sided):
                cost += costs[two_sided] @ cp.abs(variables[two_sided] - center[two_sided])
            return cost, [gap == objective.gap / scaling.unit]
        case Projection(center, metric):
            cost = cp.quad_form(variables, metric, assume_PSD=True) - 2 * (metric @ center) @ variables
            return cost, [gap == objective.gap / scaling.unit]
        case MinValueNorm(bellman_matrix, reward_matrix, importance):
            values = cp.Variable(len(importance))
            bellman_equation = bellman_matrix @ values == reward_matrix @ variables
            return importance @ cp.square(values), [gap == objective.gap / scaling.unit, bellman_equation]
        case SparseMaxGap(max_nonzero, sufficient_gap):
            is_nonzero = cp.Variable(count, boolean=True)
            lower, upper = scaling.variable_bounds
            bounds = [variables >= cp.multiply(lower, is_nonzero), variables <= cp.multiply(upper, is_nonzero)]
            gap_fraction = gap * (scaling.unit / sufficient_gap)
            return -gap_fraction, [*bounds, cp.sum(is_nonzero) <= max_nonzero, gap_fraction <= 1]


def _choose_settings(solver: Solver, program: LinearProgram, objective: Objective) -> tuple[str, dict[str, Any]]:
    """Return cvxpy's name for `solver`, and its settings."""
    if solver == "simplex":
        return "HIGHS", {"primal_feasibility_tolerance": 1e-9, "small_matrix_value": 1e-12, "presolve": "off"}
    if solver == "mixed_integer":
        return "HIGHS", {"mip_max_nodes": MAX_BRANCH_AND_BOUND_NODES}
    is_precise = solver == "precise_interior"
    objective_weight = GAP_OBJECTIVE_WEIGHT if isinstance(objective, MaxGap) else 1
    return "CLARABEL", {
        "accept_unknown": True,
        "max_threads": 1,  # deterministic, and no slower
        "direct_solve_method": "faer" if program.has_dense_factors else "qdldl",
        "iterative_refinement_enable": is_precise,
        "equilibrate_enable": is_precise,
        "tol_gap_abs": objective_weight * (1e-11 if is_precise else program.accuracy),
        "tol_gap_rel": 1e-10 if is_precise else 1e-8,
        "tol_feas": 1e-11 if is_precise else max(program.accuracy / 4, 1e-10),
    }
