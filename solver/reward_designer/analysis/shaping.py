"""Potential-based reward shaping.

A potential Φ of shape (S,) defines the shaping bonus of shape (T,)

    F(s, a, s') = γ (1 - τ(s, a, s')) Φ(s') - Φ(s),

where the termination probability τ makes the potential 0 after termination. Adding F to the reward subtracts Φ(s)
from every Q(s, a), so the margins and the optimal policies at the discount γ do not change. In this module Φ is the
potential, not the feature matrix.

References:
    A. Y. Ng, D. Harada and S. Russell, "Policy Invariance under Reward Transformations", ICML 1999.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints, Mask, argmax_by_group, build_mask, compute_indptr
from reward_designer.mdp.graphs import build_adjacency, compute_distances, find_shortest_path
from reward_designer.mdp.linear_systems import MarkovChain
from reward_designer.mdp.model import Mdp
from reward_designer.tolerances import GAP_RESOLUTION

MAX_CYCLE_ATTEMPTS = 20  # transitions that the witness search tries to close into a cycle
MIN_CYCLE_RESIDUAL = 1e-3  # of a witness cycle, relative to the residual of its first transition


def compute_shaping_terms(mdp: Mdp, potential: Floats) -> tuple[Floats, Floats]:
    """Return the two terms of the bonus, γ (1 - τ) Φ(s') and -Φ(s), each of shape (T,)."""
    next_state_term = mdp.discount * (1 - mdp.termination_probability) * potential[mdp.next_state]
    return next_state_term, -potential[mdp.source_state]


def find_goal_states(mdp: Mdp, payouts: Floats) -> Mask:
    """Return the mask (S,) of the states entered by each model's terminating transitions with the highest reward.

    If no transition terminates, all transitions are considered.
    """
    is_candidate = mdp.termination_probability > 0
    if not is_candidate.any():
        is_candidate = np.ones(len(payouts), dtype=bool)
    models = mdp.model_index[mdp.next_state]
    max_payouts = np.full(mdp.model_count, -np.inf)
    np.maximum.at(max_payouts, models[is_candidate], payouts[is_candidate])
    is_maximal = is_candidate & (payouts >= max_payouts[models] - GAP_RESOLUTION * np.abs(payouts).max())
    return build_mask(mdp.next_state[is_maximal], len(mdp.states))


def _compute_goal_distances(mdp: Mdp, is_goal: Mask) -> Floats:
    """Return each state's minimum number of steps to a goal, or the maximum plus 1 if it reaches none; shape (S,)."""
    is_edge = (mdp.termination_probability < 1) | is_goal[mdp.next_state]
    distances = compute_distances(mdp.next_state[is_edge], mdp.source_state[is_edge], is_goal)
    return np.minimum(distances, distances[np.isfinite(distances)].max() + 1)


def compute_distance_potential(mdp: Mdp, is_goal: Mask, payouts: Floats) -> Floats:
    """Return the discounted return of a shortest path from each state to a goal; shape (S,).

    The step cost is the median of `payouts` (T,), and the goal reward is their maximum on entering a goal. The
    negative distance would not match the reward's scale, and would reward termination outside the goal.
    """
    enters_goal = is_goal[mdp.next_state]
    step_cost = 0 if enters_goal.all() else -min(np.median(payouts[~enters_goal]), 0)
    goal_reward = float(payouts[enters_goal].max(initial=0))
    if goal_reward == 0 and step_cost == 0:
        goal_reward = 1.0
    goal_discounts = mdp.discount ** (_compute_goal_distances(mdp, is_goal) - 1)
    potential = goal_reward * goal_discounts - step_cost * (1 - goal_discounts) / (1 - mdp.discount)
    return np.where(mdp.terminal, 0, potential)


@dataclass(frozen=True, eq=False)
class PotentialFit:
    """The only potential whose shaping can equal a bonus, and its residuals.

    The equations F = bonus on one basis transition per non-terminal state determine Φ. The bonus is potential-based
    if and only if all residuals are 0.

    Attributes:
        mdp: The model.
        basis_transitions: Each state's basis transition, toward termination if possible; -1 if terminal; shape (S,).
        potential: Φ; shape (S,).
        residuals: The bonus minus F; 0 if within tolerance or if the state is unreachable; shape (T,).
    """

    mdp: Mdp
    basis_transitions: Ints
    potential: Floats
    residuals: Floats

    @classmethod
    def from_bonus(cls, mdp: Mdp, bonus: Floats) -> PotentialFit:
        """Fit a potential to `bonus` (T,)."""
        state_count = len(mdp.states)
        states = np.flatnonzero(~mdp.terminal)
        distances = np.minimum(mdp.compute_steps_to_termination(np.ones(len(bonus), dtype=bool)), state_count)
        remaining_steps = distances[mdp.next_state] * (mdp.termination_probability == 0)
        groups = mdp.nonterminal_index[mdp.source_state]
        basis = argmax_by_group(-remaining_steps, groups, compute_indptr(groups, len(states)))
        basis_transitions = np.full(state_count, -1)
        basis_transitions[states] = basis

        basis_bonus = np.zeros(state_count)
        basis_bonus[states] = bonus[basis]
        entries = (1 - mdp.termination_probability[basis], (states, mdp.next_state[basis]))
        chain = MarkovChain(sparse.csr_array(entries, shape=(state_count, state_count)))
        potential = 0.0 - chain.get_solver(mdp.discount).solve(basis_bonus)  # negation would produce -0.0

        residuals = bonus - np.add(*compute_shaping_terms(mdp, potential))
        tolerance = GAP_RESOLUTION * max(np.abs(bonus).max(), np.abs(potential).max())
        is_negligible = (np.abs(residuals) <= tolerance) | ~mdp.reachable[mdp.source_state]
        return cls(mdp, basis_transitions, potential, np.where(is_negligible, 0, residuals))

    def find_witness(self) -> tuple[Ints, bool]:
        """Return the transitions of a path whose discounted residuals do not cancel, and whether it is a cycle.

        Some residual must be non-zero.
        """
        mdp = self.mdp
        candidates = np.argsort(-np.abs(self.residuals), kind="stable")[: np.count_nonzero(self.residuals)]
        is_self_loop = mdp.source_state[candidates] == mdp.next_state[candidates]
        candidates = candidates[np.argsort(is_self_loop, kind="stable")]  # self-loops last
        cycle = self._find_witness_cycle(candidates)
        if cycle is not None:
            return cycle, True
        return self._follow_basis(int(candidates[0])), False

    def sum_discounted(self, transition_values: Floats, path: Ints) -> float:
        """Return the discounted sum of `transition_values` (T,) along the transitions `path`."""
        return float(transition_values[path] @ self.mdp.discount ** np.arange(len(path)))

    def _find_witness_cycle(self, candidates: Ints) -> Ints | None:
        """Return a shortest cycle that starts with one of the transitions `candidates` and has a non-zero residual."""
        mdp = self.mdp
        state_count = len(mdp.states)
        edges = np.flatnonzero(mdp.termination_probability < 1)
        graph = build_adjacency(mdp.source_state[edges], mdp.next_state[edges], state_count)
        edge_keys = mdp.source_state[edges] * state_count + mdp.next_state[edges]
        order = np.argsort(edge_keys, kind="stable")
        for first in candidates[mdp.termination_probability[candidates] < 1][:MAX_CYCLE_ATTEMPTS]:
            return_path = find_shortest_path(graph, mdp.next_state[first], mdp.source_state[first])
            if return_path is None:
                continue
            path_keys = np.multiply(return_path[:-1], state_count) + return_path[1:]
            cycle = np.append(first, edges[order[np.searchsorted(edge_keys[order], path_keys)]])
            if abs(self.sum_discounted(self.residuals, cycle)) > MIN_CYCLE_RESIDUAL * abs(self.residuals[first]):
                return cycle
        return None

    def _follow_basis(self, transition: int) -> Ints:
        """Return `transition` and the basis transitions after it, up to termination or the first repetition."""
        path = [transition]
        visited = {transition}
        while self.mdp.termination_probability[transition] < 1:
            transition = int(self.basis_transitions[self.mdp.next_state[transition]])
            if transition in visited:
                break
            path.append(transition)
            visited.add(transition)
        return np.array(path)
