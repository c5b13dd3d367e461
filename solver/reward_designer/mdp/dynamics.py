"""The transition matrix of a sub-MDP, with termination represented by ordinary states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from reward_designer.arrays import (
    Floats,
    Ints,
    Mask,
    Matrix,
    argmax_by_group,
    compute_compressed_indices,
    compute_indptr,
)
from reward_designer.mdp.features import Features
from reward_designer.mdp.graphs import build_adjacency, compute_distances, compute_separator_ratio
from reward_designer.mdp.model import Mdp

MAX_PADDED_ACTIONS = 8  # up to this many, a maximum over a padded table is several times faster than `reduceat`


@dataclass(frozen=True, eq=False)
class ReducedDynamics:
    """The dynamics of n reduced states and m reduced pairs.

    The non-terminal reduced states come first, with their pairs. Then each MDP state in which an episode can
    terminate has a terminal reduced state, with one reduced pair that has no successors.

    Attributes:
        transition_matrix: P; shape (m, n).
        pair_state: The reduced state of each reduced pair, ascending; shape (m,).
        mdp_pairs: The MDP pair of each non-terminal reduced pair.
        mdp_states: The MDP state of each non-terminal reduced state.
        terminal_states: The MDP state of each terminal reduced state.
    """

    transition_matrix: Matrix
    pair_state: Ints
    mdp_pairs: Ints
    mdp_states: Ints
    terminal_states: Ints

    @classmethod
    def from_pairs(cls, mdp: Mdp, is_included: Mask) -> ReducedDynamics:
        """Restrict `mdp` to the pairs in `is_included` (L,), whose states must be closed under those pairs."""
        pairs = np.flatnonzero(is_included)
        is_state_included = mdp.find_states_with(is_included)
        states = np.flatnonzero(is_state_included)
        termination = mdp.termination_matrix[pairs]
        terminal_states = np.unique(termination.indices).astype(np.intp)
        terminal_count = len(terminal_states)

        blocks = [mdp.continuation_matrix[pairs][:, states], termination[:, terminal_states]]
        transition_matrix = sparse.hstack(blocks, format="csr")
        transition_matrix.resize((len(pairs) + terminal_count, len(states) + terminal_count))
        nonterminal_pair_state = compute_compressed_indices(is_state_included)[mdp.pair_state[pairs]]
        pair_state = np.concatenate([nonterminal_pair_state, len(states) + np.arange(terminal_count)])
        return cls(transition_matrix, pair_state, pairs, states, terminal_states)

    @classmethod
    def from_mdp(cls, mdp: Mdp) -> ReducedDynamics:
        """Build the dynamics of all pairs of `mdp`."""
        return cls.from_pairs(mdp, np.ones(len(mdp.pair_state), dtype=bool))

    @property
    def state_count(self) -> int:
        """The number n of reduced states."""
        return self.transition_matrix.shape[1]

    @cached_property
    def pair_indptr(self) -> Ints:
        """The index pointer from reduced states to their reduced pairs; shape (n + 1,)."""
        return compute_indptr(self.pair_state, self.state_count)

    @property
    def is_terminal(self) -> Mask:
        """Whether each reduced state is terminal; shape (n,)."""
        return np.arange(self.state_count) >= len(self.mdp_states)

    def compute_separator_ratio(self) -> float:
        """Return the separator ratio of the state graph, which predicts the fill-in of an LP's factorization."""
        pairs, next_states = self.transition_matrix.nonzero()
        return compute_separator_ratio(build_adjacency(self.pair_state[pairs], next_states, self.state_count))

    def reduce_pair_values(self, pair_values: Floats, terminal_value: float = 0.0) -> Floats:
        """Map `pair_values` (L,) to the reduced pairs, with `terminal_value` for the terminal ones; shape (m,)."""
        return np.concatenate([pair_values[self.mdp_pairs], np.full(len(self.terminal_states), terminal_value)])

    def build_feature_matrix(self, features: Features) -> Matrix:
        """Return Φ, the expected features of each reduced pair; shape (m, K)."""
        blocks = [features.by_pair[self.mdp_pairs], features.by_terminal_state[self.terminal_states]]
        return sparse.vstack(blocks, format="csr")

    def max_by_state(self, pair_values: Floats) -> Floats:
        """Return the maximum of `pair_values` (m,) in each reduced state; shape (n,)."""
        if self._padded_pairs is None:
            return np.maximum.reduceat(pair_values, self.pair_indptr[:-1])
        return pair_values.take(self._padded_pairs).max(axis=0)

    def argmax_by_state(self, pair_values: Floats) -> Ints:
        """Return the first reduced pair that maximizes `pair_values` (m,) in each reduced state; shape (n,)."""
        return argmax_by_group(pair_values, self.pair_state, self.pair_indptr)

    def find_approaching_pairs(self, is_goal: Mask, is_candidate: Mask) -> Mask:
        """Select the candidate pairs that lead toward a goal state.

        Args:
            is_goal: The goal states; shape (n,).
            is_candidate: The pairs to select from, which also define the graph distance to a goal; shape (m,).

        Returns:
            A mask (m,). Among a state's candidates that can reduce the distance, it selects those with the lowest
            expected next distance. If no candidate can reduce the distance, it selects all of them.
        """
        pairs, next_states = self.transition_matrix.nonzero()
        states = self.pair_state[pairs]
        is_edge = is_candidate[pairs]
        distances = compute_distances(next_states[is_edge], states[is_edge], is_goal)
        is_closer = distances[next_states] < distances[states]
        can_approach = is_candidate & (np.bincount(pairs, is_closer, len(is_candidate)) > 0)
        expected_distances = self.transition_matrix @ np.minimum(distances, self.state_count)
        scores = np.where(can_approach, -expected_distances.round(9), -np.inf)
        return is_candidate & (scores == self.max_by_state(scores)[self.pair_state])

    @cached_property
    def _padded_pairs(self) -> Ints | None:
        """Each state's pairs, padded with its last; shape (max_actions, n). None above `MAX_PADDED_ACTIONS`."""
        max_actions = int(np.diff(self.pair_indptr).max(initial=1))
        if max_actions > MAX_PADDED_ACTIONS:
            return None
        return np.minimum(self.pair_indptr[:-1] + np.arange(max_actions)[:, None], self.pair_indptr[1:] - 1)
