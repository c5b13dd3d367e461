"""The worst-case loss of original return of a set of policies, and targets with a bounded loss.

By the performance difference lemma, the loss of a policy π is its expected discounted sum of margins,

    V*(s₀) - V_π(s₀) = E_π Σ_t γᵗ (V*(s_t) - Q*(s_t, a_t)).

So the worst loss over a set of pairs is the optimal value of the MDP with those pairs and the margins as rewards.

References:
    S. Kakade and J. Langford, "Approximately Optimal Approximate Reinforcement Learning", ICML 2002.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reward_designer.arrays import Floats, Mask
from reward_designer.budget import Budget
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.mdp.target import Target

DISCOUNT_GRID_SIZE = 5  # discounts at which near-optimal actions are collected; verification covers those in between


@dataclass(frozen=True, eq=False)
class ReturnLossEvaluator:
    """An evaluator of return losses from the initial distribution. Losses have shape (model_count,).

    Attributes:
        mdp: A model with an original reward.
        initial_pairs: The warm start of policy iteration; shape (L,).
        budget: Supplies the deadline.
    """

    mdp: Mdp
    initial_pairs: Mask
    budget: Budget

    @cached_property
    def optimal_solution(self) -> OptimalSolution:
        """The optimal solution under the original reward."""
        reward = self.mdp.objective_reward
        assert reward is not None
        return OptimalSolution.from_payouts(self.mdp, reward, self.mdp.discount, self.budget, self.initial_pairs)

    def compute_policy_loss(self, pairs: Mask) -> Floats:
        """Return the maximum loss of the policies that use only `pairs` (L,)."""
        is_visited = pairs & self._is_state_visited(pairs)
        margins = self.optimal_solution.suboptimality
        if not margins[is_visited].any():
            return np.zeros(self.mdp.model_count)
        reward = np.where(pairs, margins * is_visited, -np.inf)
        return self.mdp.average_over_starts(self.optimal_solution.compute_optimal_values(reward, self.budget))

    def compute_reward_loss(self, payouts: Floats) -> Floats:
        """Return the maximum loss of the policies that are optimal for `payouts` (T,)."""
        if self.mdp.objective_reward is not None and np.array_equal(payouts, self.mdp.objective_reward):
            return np.zeros(self.mdp.model_count)
        return self.compute_policy_loss(self._compute_margins(payouts, self.mdp.discount) == 0)

    def relax_target(self, max_loss: float) -> Target:
        """Allow all actions up to the largest margin at which no policy of them loses more than `max_loss`.

        A fixed margin threshold would not bound the loss: delaying is nearly optimal at every single step.
        """
        margins = self.optimal_solution.suboptimality
        pair_model = self.mdp.model_index[self.mdp.pair_state]
        thresholds = np.unique(margins)
        # One bisection per model, on the index of the threshold: `low` is feasible and `high` is not.
        low = np.zeros(self.mdp.model_count, np.intp)
        high = low + len(thresholds)
        while (high - low > 1).any():
            middle = (low + high) // 2
            is_feasible = self.compute_policy_loss(margins <= thresholds[middle][pair_model]) <= max_loss
            low = np.where(is_feasible, middle, low)
            high = np.where(is_feasible, high, middle)
        return self._build_target(margins <= thresholds[low][pair_model])

    def derive_target(self, payouts: Floats, low: float, high: float, gap: float, max_loss: float) -> Target | None:
        """Return the target of a reward's near-optimal actions, or None if their loss exceeds `max_loss`.

        Args:
            payouts: The reward of each transition; shape (T,).
            low: The lowest discount of the interval.
            high: The highest discount of the interval.
            gap: An action is near-optimal if its margin is at most this, at the objective discount or on the interval.
            max_loss: The maximum loss of original return.
        """
        discount_grid = (1 - np.geomspace(1 - low, 1 - high, DISCOUNT_GRID_SIZE)).clip(low, high)
        is_near_optimal = np.zeros(len(self.mdp.pair_state), dtype=bool)
        for discount in {self.mdp.discount, *discount_grid.tolist()}:
            is_near_optimal |= self._compute_margins(payouts, discount) <= gap
            if self.compute_policy_loss(is_near_optimal).max() > max_loss:
                return None
        return self._build_target(is_near_optimal)

    @cached_property
    def _is_optimal(self) -> Mask:
        """Whether each pair is optimal under the original reward; shape (L,)."""
        return self.optimal_solution.suboptimality == 0

    def _compute_margins(self, payouts: Floats, discount: float) -> Floats:
        """Return V*(s) - Q*(s, a) under the rewards `payouts` (T,); shape (L,)."""
        return OptimalSolution.from_payouts(self.mdp, payouts, discount, self.budget, self._is_optimal).suboptimality

    def _is_state_visited(self, pairs: Mask) -> Mask:
        """Return for each pair whether its state is reachable from a start state through `pairs`; shape (L,)."""
        return self.mdp.find_visited(pairs[self.mdp.pair])[self.mdp.pair_state]

    def _build_target(self, pairs: Mask) -> Target:
        """Allow `pairs` (L,) and all actions of the states that they never reach. Optimal actions are preferred."""
        is_allowed = pairs | ~self._is_state_visited(pairs)
        return Target(self.mdp, is_allowed * (1.0 + self._is_optimal))
