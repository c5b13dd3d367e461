"""A small correction set: states that, once they allow every action, make an infeasible problem feasible."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from reward_designer.arrays import argsort_smallest
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.errors import SolverFailed
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.result import Status
from reward_designer.optimize.tabular.context import TabularContext, TabularResult
from reward_designer.optimize.tabular.design import solve_design
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.optimize.tabular.pruning import bound_dependence

MAX_CORRECTION_SIZE = 32
MAX_SINGLE_CANDIDATES = 16  # states that are each tried as the last one of the set


def find_correction_set(
    problem: DesignProblem, options: DesignOptions, failure: TabularResult | None, budget: Budget
) -> list[int] | None:
    """Return the indices of a few such states of the MDP, or None if none were found within the LP limit.

    Args:
        problem: The infeasible problem.
        options: The constraints on the weights.
        failure: The result of `solve_design`, which is None if duplicate actions are the cause.
        budget: The deadline, after which the set is returned as it stands.
    """
    options = options.to_feasibility_problem()
    strategy = TabularContext.from_problem(problem, options.bounds, options.high, budget).strategy
    max_solve_count = budget.lp_solves + strategy.max_reference_solves

    def find_failure(states: list[int]) -> TabularResult | None:
        """Return the result of the problem without the constraints of `states`, unless that is feasible."""
        target = problem.task.target.allow_all_actions(np.array(states))
        relaxed = DesignProblem.from_task(replace(problem.task, target=target))
        result = solve_design(relaxed, options, budget, is_quick=True) if relaxed.has_constraints else None
        return result if result and result.status is not Status.FEASIBLE else None

    def grow_set(states: list[int], failure: TabularResult | None) -> list[int] | None:
        """Add the most suspect states to `states`, one at a time and then ever more at once, until it is feasible."""
        candidate_count = MAX_SINGLE_CANDIDATES
        while len(states) <= MAX_CORRECTION_SIZE and budget.lp_solves < max_solve_count:
            if states:
                failure = find_failure(states)
            if not failure:
                return states
            suspects = _rank_suspects(failure)
            for state in suspects[:candidate_count]:
                if budget.lp_solves < max_solve_count and not find_failure([*states, state]):
                    return [*states, state]
            states = states + suspects[: len(states) // 2 + 1]
            candidate_count //= 2
        return None

    required: list[int] = problem.infeasible_states.tolist()
    correction: list[int] = []
    with suppress(BudgetExpired, SolverFailed):  # the refusal stands without it
        correction = grow_set(required, failure) or []
        for state in correction[len(required) :]:  # a deletion filter
            smaller = [other for other in correction if other != state]
            if smaller and not find_failure(smaller):
                correction = smaller
    return sorted(correction) or None


def _rank_suspects(failure: TabularResult) -> list[int]:
    """Return the constrained states of the MDP, by how much the failure's dual solution depends on their target."""
    duals = failure.solution.duals
    problem = duals.source.problem
    dynamics = problem.dynamics
    dependence = bound_dependence(duals)
    dual_values = np.bincount(duals.source.constraint_states, duals.dual_values, dynamics.state_count)
    scores = dependence / (dependence.max() or 1) + dual_values / (dual_values.max() or 1)
    constrained = np.unique(dynamics.pair_state[~problem.allowed])
    return dynamics.mdp_states[constrained[argsort_smallest(-scores[constrained], MAX_CORRECTION_SIZE)]].tolist()
