"""Exact returns of greedy policies, and their regret on a scale from the optimal to the uniformly random policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Mask, compute_compressed_indices, compute_indptr
from reward_designer.budget import Budget
from reward_designer.mdp.dynamics import ReducedDynamics
from reward_designer.mdp.linear_systems import MAX_SPARSE_SEPARATOR_RATIO, MarkovChain, Method
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.tolerances import GAP_RESOLUTION

MIN_ITERATIVE_STATES = 100  # smaller models have sparse enough LU factors


@dataclass(frozen=True, eq=False)
class ReturnEvaluator:
    """An evaluator of expected discounted returns from the initial distribution.

    Attributes:
        mdp: The model.
        payouts: The reward in which returns are measured; shape (T,).
        optimal_solution: The optimal solution for `payouts`.
    """

    mdp: Mdp
    payouts: Floats
    optimal_solution: OptimalSolution

    @classmethod
    def from_payouts(cls, problem: DesignProblem, payouts: Floats, budget: Budget) -> Self:
        """Solve the problem's MDP for `payouts` (T,), warm-started from the target."""
        mdp = problem.mdp
        return cls(mdp, payouts, OptimalSolution.from_payouts(mdp, payouts, mdp.discount, budget, problem.task.allowed))

    @property
    def values(self) -> Floats:
        """The optimal value of each state; shape (S,)."""
        return self.optimal_solution.values

    @property
    def optimal_return(self) -> float:
        """The optimal return."""
        return float(self.values @ self.mdp.start_distribution)

    def is_attained_by(self, pairs: Mask, budget: Budget) -> bool:
        """Return whether some policy that uses only `pairs` (L,) has the optimal return."""
        advantages = np.where(pairs, -self.optimal_solution.suboptimality, -np.inf)
        values = self.optimal_solution.compute_optimal_values(advantages, budget)
        return bool(values @ self.mdp.start_distribution >= -GAP_RESOLUTION * abs(self.optimal_return))

    def compute_returns(self, q_tables: Floats) -> Floats:
        """Return the greedy policy's return for each row of `q_tables` (k, L), with uniform ties; shape (k,)."""
        mdp = self.mdp
        state_values = np.maximum.reduceat(q_tables, mdp.pair_indptr[:-1][~mdp.terminal], axis=1)
        is_greedy = q_tables == state_values[:, mdp.nonterminal_index[mdp.pair_state]]
        is_new_policy = np.append(True, (is_greedy[1:] != is_greedy[:-1]).any(axis=1))
        values = self._evaluate_policies(is_greedy[is_new_policy])
        return (values @ mdp.start_distribution)[compute_compressed_indices(is_new_policy)]

    def compute_regret(self, returns: Floats) -> Floats:
        """Normalize `returns` to 0 for the optimal return, and to 1 for the random policy's return or less."""
        optimal_return = self.optimal_return
        return_range = optimal_return - self._random_return
        if return_range <= GAP_RESOLUTION * abs(optimal_return):  # the random policy is optimal
            return np.zeros_like(returns)
        regrets = np.clip((optimal_return - returns) / return_range, 0, 1)
        return np.where(regrets < GAP_RESOLUTION, 0, regrets)

    def _evaluate_policies(self, supports: Mask) -> Floats:
        """Return the values (k, S) of the policies that are uniform on `supports` (k, L).

        The policies are solved together, as one block-diagonal Markov chain.
        """
        mdp = self.mdp
        state_count = len(mdp.states)
        size = len(supports) * state_count
        blocks, pairs = np.nonzero(supports)
        indptr = compute_indptr(blocks * state_count + mdp.pair_state[pairs], size)
        tie_counts = np.diff(indptr)
        probabilities = 1 / tie_counts.repeat(tie_counts)
        policy_matrix = sparse.csr_array((probabilities, pairs, indptr), shape=(size, len(mdp.pair_state)))

        stacked = policy_matrix @ mdp.continuation_matrix  # shape (k * S, S)
        block_offsets = np.arange(size) // state_count * state_count
        columns = stacked.indices + block_offsets.repeat(np.diff(stacked.indptr))
        block_diagonal = sparse.csr_array((stacked.data, columns, stacked.indptr), shape=(size, size))
        resolvent = MarkovChain(block_diagonal, self._solver_method).get_solver(mdp.discount)
        return resolvent.solve(policy_matrix @ self._expected_rewards).reshape(-1, state_count)

    @cached_property
    def _random_return(self) -> float:
        """The return of the uniformly random policy."""
        return float(self.compute_returns(np.zeros((1, len(self.mdp.pair_state))))[0])

    @cached_property
    def _expected_rewards(self) -> Floats:
        return self.mdp.compute_expectation(self.payouts)

    @cached_property
    def _solver_method(self) -> Method:
        """The method for the block-diagonal systems, chosen from the structure of one block."""
        has_large_separators = (
            len(self.mdp.states) > MIN_ITERATIVE_STATES
            and ReducedDynamics.from_mdp(self.mdp).compute_separator_ratio() > MAX_SPARSE_SEPARATOR_RATIO
        )
        return "iteration" if has_large_separators else "factors"
