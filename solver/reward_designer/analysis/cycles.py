"""Detection of reward cycles: sets of states in which a policy collects reward indefinitely.

A cycle is a strongly connected component of the policy's Markov chain. Its gain is its average reward per step,
conditional on staying in it. By the renewal-reward theorem, that is the expected reward between two visits to a root
state, divided by the expected number of steps between them. See Puterman (1994), chapter 8.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from reward_designer.arrays import Floats, Ints, Mask, Matrix
from reward_designer.budget import Budget
from reward_designer.mdp.linear_systems import UNDISCOUNTED, MarkovChain
from reward_designer.mdp.policy_iteration import run_policy_iteration
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.tolerances import GAP_RESOLUTION, HIGH_DISCOUNT

EXCLUSION_PENALTY = 1e4  # as a multiple of the largest reward; exceeds any return at `HIGH_DISCOUNT`
MAX_SEARCHES = 16  # runs of policy iteration, to find a cycle whose gain is below that of the allowed cycles


@dataclass(frozen=True, eq=False)
class Cycles:
    """The C cycles of a policy, in descending order of gain.

    Every closed component is included. A component that the policy can leave is included if its gain is positive,
    and staying forever has a higher value than every exit.

    Attributes:
        policy_pairs: The policy's MDP pair in each state, or -1 outside the reduced problem; shape (S,).
        conditional_matrix: The transition matrix conditional on staying in the component; shape (S, S).
        root_states: One state of each cycle; shape (C,).
        gains: The average reward per step of each cycle; shape (C,).
        has_forbidden_action: Whether each cycle deviates from the target; shape (C,).
    """

    policy_pairs: Ints
    conditional_matrix: Matrix
    root_states: Ints
    gains: Floats
    has_forbidden_action: Mask

    @classmethod
    def from_policy(cls, problem: DesignProblem, policy: Ints, payouts: Floats) -> Self:
        """Find the cycles of the reduced `policy` (n,) under the rewards `payouts` (T,)."""
        mdp = problem.mdp
        dynamics = problem.dynamics
        state_count = len(mdp.states)
        policy_pairs = np.full(state_count, -1)
        policy_pairs[dynamics.mdp_states] = dynamics.mdp_pairs[policy[: len(dynamics.mdp_states)]]

        # The edges of the policy's Markov chain.
        transitions = np.flatnonzero(policy_pairs[mdp.source_state] == mdp.pair)
        tails = mdp.source_state[transitions]
        heads = mdp.next_state[transitions]
        rewards = payouts[transitions]
        termination = mdp.termination_probability[transitions]
        continuation = mdp.probability[transitions] * (1 - termination)

        def build_matrix(probabilities: Floats) -> Matrix:
            is_edge = probabilities > 0
            entries = (probabilities[is_edge], (tails[is_edge], heads[is_edge]))
            return sparse.csr_array(entries, (state_count, state_count))

        transition_matrix = build_matrix(continuation)
        component_count, components = csgraph.connected_components(transition_matrix, connection="strong")
        conditional = continuation * (components[tails] == components[heads])
        conditional /= np.where(conditional > 0, np.bincount(tails, conditional, state_count)[tails], 1)
        cycle_states = np.unique(tails[conditional > 0])
        cycle_components, first_indices = np.unique(components[cycle_states], return_index=True)
        root_states = cycle_states[first_indices]

        # Removing the edges into the roots stops the chain at its first return to a root.
        renewal_chain = MarkovChain(build_matrix(conditional * ~np.isin(heads, root_states)))
        rhs = np.column_stack([np.bincount(tails, conditional * rewards, state_count), np.ones(state_count)])
        cycle_rewards, cycle_lengths = renewal_chain.get_solver(UNDISCOUNTED).solve(rhs)[root_states].T
        gains = cycle_rewards / cycle_lengths

        # Compare staying forever with the best exit of each component.
        policy_rewards = np.where(policy_pairs >= 0, mdp.compute_expectation(payouts)[policy_pairs], 0)
        values = MarkovChain(transition_matrix).get_solver(mdp.discount).solve(policy_rewards)
        edge_values = rewards + mdp.discount * values[heads] * (termination == 0)
        is_exit = (termination > 0) | (conditional == 0)
        exit_values = np.full(component_count, -np.inf)
        np.maximum.at(exit_values, components[tails[is_exit]], edge_values[is_exit])
        exit_gains = exit_values[cycle_components] * (1 - mdp.discount)
        is_closed = np.isinf(exit_gains)
        is_cycle = is_closed | (gains > np.maximum(exit_gains, 0) + _compute_gain_tolerance(payouts))

        deviating_states = cycle_states[~problem.task.allowed[policy_pairs[cycle_states]]]
        has_forbidden_action = np.isin(cycle_components, components[deviating_states])
        order = np.flatnonzero(is_cycle)[np.argsort(-gains[is_cycle], kind="stable")]
        return cls(policy_pairs, build_matrix(conditional), root_states, gains, has_forbidden_action)[order]

    def __len__(self) -> int:
        return len(self.root_states)

    def __getitem__(self, selection: Mask | Ints) -> Self:
        return replace(
            self,
            root_states=self.root_states[selection],
            gains=self.gains[selection],
            has_forbidden_action=self.has_forbidden_action[selection],
        )

    def list_pairs(self, index: int) -> Ints:
        """Return the MDP pairs of the cycle `index`, in breadth-first order from its root state."""
        root = self.root_states[index]
        return self.policy_pairs[csgraph.breadth_first_order(self.conditional_matrix, root, return_predecessors=False)]


def find_exploited_cycles(problem: DesignProblem, policy: Ints, payouts: Floats) -> Cycles | None:
    """Return the cycles of the reduced `policy` (n,) that contain a forbidden action, or None if there are none."""
    if problem.allowed[policy].all():
        return None
    cycles = Cycles.from_policy(problem, policy, payouts)
    return cycles[cycles.has_forbidden_action] or None


def find_positive_cycles(
    problem: DesignProblem, initial_policy: Ints, payouts: Floats, budget: Budget
) -> Cycles | None:
    """Search for cycles with a positive gain and a forbidden action, under any policy. The search is incomplete.

    Policy iteration at `HIGH_DISCOUNT`, with a penalty on termination, finds the cycles with about the highest gain.
    If the target allows such a cycle, any other cycle omits one of its pairs, so the search branches on excluding
    each of them.

    Args:
        problem: The reduced problem.
        initial_policy: The warm start of policy iteration; shape (n,).
        payouts: The reward of each transition; shape (T,).
        budget: Supplies the deadline.
    """
    dynamics = problem.dynamics
    penalty = -EXCLUSION_PENALTY * np.abs(payouts).max()
    reward = dynamics.reduce_pair_values(problem.mdp.compute_expectation(payouts), terminal_value=penalty)
    never_terminates = dynamics.transition_matrix @ dynamics.is_terminal == 0
    if not (reward[never_terminates] > 0).any():
        return None
    exclusion_queue = deque([frozenset[int]()])
    for _ in range(MAX_SEARCHES):
        if not exclusion_queue:
            break
        excluded_pairs = exclusion_queue.popleft()
        penalized_reward = reward.copy()
        penalized_reward[np.searchsorted(dynamics.mdp_pairs, list(excluded_pairs))] = penalty
        policy = run_policy_iteration(dynamics, penalized_reward, HIGH_DISCOUNT, budget, initial_policy).policy
        cycles = Cycles.from_policy(problem, policy, payouts)
        cycles = cycles[cycles.gains > _compute_gain_tolerance(payouts)]
        if cycles.has_forbidden_action.any():
            return cycles[cycles.has_forbidden_action]
        exclusion_queue += _list_branches(cycles, excluded_pairs)
    return None


def _list_branches(allowed_cycles: Cycles, excluded_pairs: frozenset[int]) -> list[frozenset[int]]:
    """Return supersets of `excluded_pairs`: one for each pair of the best cycle that is not yet excluded."""
    pair_sets = [set(allowed_cycles.list_pairs(index).tolist()) for index in range(len(allowed_cycles))[:MAX_SEARCHES]]
    pair_sets = [pairs for pairs in pair_sets if pairs.isdisjoint(excluded_pairs)]
    if not pair_sets:
        return []
    self_loops = frozenset().union(*(pairs for pairs in pair_sets if len(pairs) == 1))  # these need no branching
    return [excluded_pairs | self_loops | {pair} for pair in sorted(pair_sets[0])[:MAX_SEARCHES]]


def _compute_gain_tolerance(payouts: Floats) -> float:
    """Return the gain below which a cycle's average reward is treated as 0."""
    return GAP_RESOLUTION * np.abs(payouts).max()
