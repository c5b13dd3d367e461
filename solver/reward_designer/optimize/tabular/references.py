"""Candidate reference policies, for a target that allows several actions in some states.

A poor reference makes a result less good, and never wrong.
"""

from collections.abc import Iterator

import numpy as np

from reward_designer.arrays import Ints
from reward_designer.constraints.tabular import TabularMargins, find_quickest_policy
from reward_designer.optimize.duality import DUAL_ZERO_TOLERANCE
from reward_designer.optimize.objectives import MAX_GAP, Objective
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.tabular.context import TabularContext, TabularSolution
from reward_designer.optimize.tabular.large_models import COARSE_TOLERANCE

MAX_IMPROVEMENT_STEPS = 4  # alternating between weights and reference has converged by then, or cycles


def improve_reference(
    context: TabularContext, source: TabularMargins, low: float, objective: Objective = MAX_GAP
) -> tuple[TabularSolution, TabularMargins]:
    """Solve the LP with only the strict constraints. Return its solution, and the best reference for its weights."""
    tolerance = COARSE_TOLERANCE if context.strategy.use_restoration else 0.0
    solution = Relaxation.from_strict_constraints(context, source).solve(low, objective, tolerance)
    if solution.weights is None:
        return solution, source
    return solution, source.adapt_reference(solution.weights, source.problem.mdp.discount, context.budget)


def iterate_improvements(context: TabularContext, source: TabularMargins, solution: TabularSolution) -> Iterator[Ints]:
    """Yield the references that `improve_reference` leads to, for the discount and objective of `solution`."""
    for _ in range(MAX_IMPROVEMENT_STEPS):
        _, improved = improve_reference(context, source, solution.low, solution.objective)
        if improved is source:
            return
        source = improved
        yield source.reference


def iterate_neighbors(context: TabularContext, solution: TabularSolution) -> Iterator[Ints]:
    """Yield improvements of the reference of `solution`, then that reference with each active allowed pair in it."""
    source = solution.duals.source
    dual_values = solution.duals.dual_values
    is_active = dual_values > DUAL_ZERO_TOLERANCE * dual_values.sum()
    active = np.flatnonzero(is_active & source.problem.eligible[source.constraint_ids])
    if len(active):
        yield from iterate_improvements(context, source, solution)
    for pair in source.constraint_ids[active[np.argsort(-dual_values[active], kind="stable")]]:
        reference = source.reference.copy()
        reference[source.problem.dynamics.pair_state[pair]] = pair
        yield reference


def iterate_restarts(context: TabularContext, source: TabularMargins) -> Iterator[Ints]:
    """Yield the quickest policy and the first-listed one, then without end the best policy for random weights."""
    problem = source.problem
    yield find_quickest_policy(problem, problem.eligible)
    yield problem.dynamics.argmax_by_state(problem.preference * problem.eligible)
    rng = np.random.default_rng(0)
    lower, upper = context.scaling.bounds
    while True:
        yield source.adapt_reference(rng.uniform(lower, upper), problem.mdp.discount, context.budget).reference
