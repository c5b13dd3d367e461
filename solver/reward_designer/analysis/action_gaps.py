"""The action gap of a given reward, from its optimal Q-values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.budget import Budget
from reward_designer.constraints.source import Gap
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.mdp.policy_iteration import run_policy_iteration
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.mdp.task import Task


@dataclass(frozen=True, eq=False)
class ActionGaps:
    """Each reduced state's action gap at one discount. The arrays have shape (reduced states,)."""

    discount: float
    policy: Ints  # an optimal pair
    best_allowed: Ints  # the allowed pair with the highest Q-value
    best_forbidden: Ints  # the forbidden pair with the highest Q-value
    gaps: Floats  # the difference of those Q-values; 0 within rounding error, and infinite if nothing is forbidden

    @classmethod
    def from_weights(
        cls, problem: DesignProblem, weights: Floats, discount: float, initial_policy: Ints, budget: Budget
    ) -> Self:
        """Solve the MDP that `weights` reward, by policy iteration from `initial_policy`."""
        dynamics = problem.dynamics
        optimum = run_policy_iteration(dynamics, problem.feature_matrix @ weights, discount, budget, initial_policy)
        best_allowed = dynamics.argmax_by_state(np.where(problem.allowed, optimum.q_values, -np.inf))
        best_forbidden = dynamics.argmax_by_state(np.where(problem.allowed, -np.inf, optimum.q_values))
        errors = optimum.bound_errors(problem.absolute_feature_matrix @ np.abs(weights))
        gaps = optimum.compute_margins(best_allowed, best_forbidden, errors)
        gaps[problem.allowed[best_forbidden]] = np.inf
        return cls(discount, optimum.policy, best_allowed, best_forbidden, gaps)

    @property
    def min_gap(self) -> Gap:
        """The smallest gap, and its forbidden pair."""
        state = self.gaps.argmin()
        return Gap(float(self.gaps[state]), int(self.best_forbidden[state]), self.discount)


def compute_gap_curve(task: Task, weights: Floats, discounts: Floats, budget: Budget) -> Floats:
    """Return the action gap of `weights` at each of the ascending `discounts`."""
    problem = DesignProblem.from_task(task)
    policy = TabularMargins.from_problem(problem).reference
    gaps = []
    for discount in discounts[::-1].tolist():
        action_gaps = ActionGaps.from_weights(problem, weights, discount, policy, budget)
        policy = action_gaps.policy
        gaps.append(action_gaps.min_gap.bound)
    return np.array(gaps[::-1])


def find_max_discount(task: Task, weights: Floats, known_discount: float, budget: Budget) -> float:
    """Return the highest discount up to which `weights`, which teach the target at `known_discount`, still do."""
    source = TabularMargins.from_problem(DesignProblem.from_task(task))
    return source.adapt_reference(weights, known_discount, budget).find_max_discount(weights, known_discount, budget)
