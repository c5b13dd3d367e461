"""The sparse tabular MDP that every input format is converted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from reward_designer.arrays import (
    Floats,
    Ints,
    Mask,
    Matrix,
    build_mask,
    compute_compressed_indices,
    compute_indptr,
    find_sorted,
)
from reward_designer.mdp.graphs import compute_distances, find_reachable
from reward_designer.mdp.labels import Label, Labels


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """The observations behind an estimated model: N distinct outcomes, sorted by transition.

    Attributes:
        transition: The transition index of each outcome; shape (N,).
        count: The number of observations of each outcome; shape (N,).
        terminated: The termination probability of each outcome; shape (N,).
        reward: The original reward of each outcome, if any; shape (N,).
        is_untried: Whether a state is terminal only because no action was observed in it; shape (S,).
    """

    transition: Ints
    count: Floats
    terminated: Floats
    reward: Floats | None
    is_untried: Mask


@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    """A validated tabular MDP with S states, L state-action pairs and T transitions.

    Pairs are sorted by state and action, and transitions by pair and next state, without duplicates. A terminal
    state has no pairs.

    Attributes:
        discount: The objective discount γ.
        states: The state labels.
        actions: The action labels.
        pair_state: The state index of each pair; shape (L,).
        pair_action: The action index of each pair; shape (L,).
        pair: The pair index of each transition; shape (T,).
        next_state: The next state's index of each transition; shape (T,).
        probability: p(s' | s, a); shape (T,).
        termination_probability: τ(s, a, s'), which is 1 if s' is terminal; shape (T,).
        reward: The original reward, if any; shape (T,).
        start: The initial state distribution, if specified; shape (S,).
        coordinates: The x and y of each state for plots, NaN where unspecified; shape (S, 2).
        zero_probability_keys: `pair * S + next_state` of the transitions that the input lists with probability 0.
        counts: The transition counts, if the model is estimated.
        ignored_states: The states that the input lists as terminal although they have transitions to other states.
        model_states: The state labels of each component model, if this is a disjoint union.
    """

    discount: float
    states: Labels
    actions: Labels
    pair_state: Ints
    pair_action: Ints
    pair: Ints
    next_state: Ints
    probability: Floats
    termination_probability: Floats
    reward: Floats | None
    start: Floats | None
    coordinates: Floats | None
    zero_probability_keys: Ints
    counts: TransitionCounts | None = None
    ignored_states: tuple[Label, ...] = ()
    model_states: tuple[Labels, ...] = ()

    def __repr__(self) -> str:
        suffix = ", estimated" if self.is_estimated else ""
        return (
            f"Mdp({len(self.states)} states, {len(self.actions)} actions, "
            f"{len(self.pair)} transitions, discount {self.discount}{suffix})"
        )

    @property
    def is_estimated(self) -> bool:
        """Whether the probabilities were estimated from transition counts."""
        return self.counts is not None

    @property
    def is_union(self) -> bool:
        """Whether this is the disjoint union of several models."""
        return bool(self.model_states)

    @cached_property
    def pair_indptr(self) -> Ints:
        """The index pointer from states to their pairs; shape (S + 1,)."""
        return compute_indptr(self.pair_state, len(self.states))

    @cached_property
    def transition_indptr(self) -> Ints:
        """The index pointer from pairs to their transitions; shape (L + 1,)."""
        return compute_indptr(self.pair, len(self.pair_state))

    @cached_property
    def source_state(self) -> Ints:
        """The state that each transition starts in; shape (T,)."""
        return self.pair_state[self.pair]

    @cached_property
    def terminal(self) -> Mask:
        """Whether each state is terminal; shape (S,)."""
        return np.diff(self.pair_indptr) == 0

    @cached_property
    def nonterminal_index(self) -> Ints:
        """Each state's index among the non-terminal states, meaningless for a terminal state; shape (S,)."""
        return compute_compressed_indices(~self.terminal)

    @cached_property
    def continuation_matrix(self) -> Matrix:
        """The probability p (1 - τ) of entering each state without terminating; shape (L, S)."""
        return self._build_pair_matrix(self.probability * (1 - self.termination_probability))

    @cached_property
    def termination_matrix(self) -> Matrix:
        """The probability p τ of terminating in each state; shape (L, S)."""
        return self._build_pair_matrix(self.probability * self.termination_probability)

    @cached_property
    def reachable(self) -> Mask:
        """Whether each state is non-terminal and reachable from a start state under some policy; shape (S,)."""
        if self.start is None:
            return ~self.terminal
        return ~self.terminal & self.find_successor_closure(self.start > 0)

    @cached_property
    def start_distribution(self) -> Floats:
        """The initial distribution over the non-terminal states, uniform if `start` is None; shape (S,)."""
        mass = ~self.terminal * (1.0 if self.start is None else self.start)
        return mass / mass.sum()

    @cached_property
    def objective_reward(self) -> Floats | None:
        """The original reward as it is used to rank policies; shape (T,).

        An untried state has an unknown value, so a transition into it also receives the discounted `worst_return`.
        """
        if self.reward is None or self.counts is None:
            return self.reward
        return self.reward + self.discount * self.worst_return * self.counts.is_untried[self.next_state]

    @cached_property
    def pair_counts(self) -> Floats:
        """The number of observations of each pair of an estimated model; shape (L,)."""
        assert self.counts is not None
        return np.bincount(self.pair[self.counts.transition], self.counts.count).astype(float)

    @property
    def worst_return(self) -> float:
        """The return of receiving the lowest original reward forever, or 0 if no reward is negative."""
        return 0.0 if self.reward is None else float(self.reward.min(initial=0)) / (1 - self.discount)

    @property
    def states_by_model(self) -> tuple[Labels, ...]:
        """The state labels of each component model. An MDP that is not a union has one component."""
        return self.model_states or (self.states,)

    @property
    def model_count(self) -> int:
        """The number of component models."""
        return len(self.states_by_model)

    @cached_property
    def model_index(self) -> Ints:
        """The component model of each state; shape (S,)."""
        state_counts = list(map(len, self.states_by_model))
        return np.arange(len(state_counts)).repeat(state_counts)

    @cached_property
    def local_labels(self) -> Labels:
        """Each state's label within its component model."""
        if not self.is_union:
            return self.states
        return Labels(label for labels in self.model_states for label in labels)

    def replace_reward(self, reward: Floats) -> Mdp:
        """Return a copy whose original reward is `reward`, of shape (T,)."""
        counts = self.counts
        if counts is not None:
            counts = replace(counts, reward=reward[counts.transition])
        return replace(self, reward=reward, counts=counts)

    def average_over_starts(self, values: Floats) -> Floats:
        """Average `values` (S,) over each component model's initial distribution; shape (model_count,)."""
        return np.bincount(self.model_index, self.start_distribution * values * self.model_count).astype(float)

    def find_states_with(self, pairs: Mask) -> Mask:
        """Return the mask (S,) of the states that have a pair in the mask `pairs` (L,)."""
        return build_mask(self.pair_state[pairs], len(self.states))

    def find_successor_closure(self, sources: Mask) -> Mask:
        """Return the mask (S,) of `sources` and all states reachable from them without terminating."""
        continues = self.termination_probability < 1
        return find_reachable(self.source_state[continues], self.next_state[continues], sources)

    def find_visited(self, transitions: Mask) -> Mask:
        """Return the mask (S,) of the states that `transitions` (T,) reach from a start state without terminating."""
        continues = transitions & (self.termination_probability < 1)
        return find_reachable(self.source_state[continues], self.next_state[continues], self.start_distribution > 0)

    def compute_steps_to_termination(self, transitions: Mask) -> Floats:
        """Return each state's minimum number of steps to termination along `transitions` (T,), or inf; shape (S,)."""
        terminates = transitions & (self.termination_probability > 0)
        continues = transitions & (self.termination_probability < 1)
        can_terminate = build_mask(self.source_state[terminates], len(self.states))
        return compute_distances(self.next_state[continues], self.source_state[continues], can_terminate) + 1

    def compute_expectation(self, transition_values: Floats) -> Floats:
        """Return the expectation of `transition_values` (T,) over each pair's next states; shape (L,)."""
        return np.add.reduceat(self.probability * transition_values, self.transition_indptr[:-1])

    def find_pairs(self, states: Ints, actions: Ints) -> Ints:
        """Return the pair index of each state and action, or -1 if the state lacks the action."""
        stride = len(self.actions)
        return find_sorted(self.pair_state * stride + self.pair_action, states * stride + actions)

    def find_transitions(self, pairs: Ints, next_states: Ints) -> Ints:
        """Return the transition index of each pair and next state, or -1 if its probability is 0."""
        stride = len(self.states)
        return find_sorted(self.pair * stride + self.next_state, pairs * stride + next_states)

    def get_pair_labels(self, pair: int) -> tuple[Any, Label]:
        """Return the labels of a pair's state and action."""
        return self.states[self.pair_state[pair]], self.actions[self.pair_action[pair]]

    def get_transition_labels(
        self, transitions: Ints | slice = slice(None)
    ) -> tuple[list[Label], list[Label], list[Label]]:
        """Return the labels of `transitions` as three columns: state, action and next state."""
        states = self.local_labels.select(self.source_state[transitions])
        actions = self.actions.select(self.pair_action[self.pair[transitions]])
        next_states = self.local_labels.select(self.next_state[transitions])
        return states, actions, next_states

    def build_rows(self, transition_values: Floats, transitions: Ints | slice = slice(None)) -> list[Any]:
        """Return a row (state, action, next_state, value) for each of `transitions`. A union adds the model index."""
        columns: list[list[Any]] = [*self.get_transition_labels(transitions), transition_values[transitions].tolist()]
        if self.is_union:
            columns.append(self.model_index[self.source_state[transitions]].tolist())
        return list(zip(*columns, strict=True))

    def compute_fingerprint(self, states: Mask | None = None) -> str:
        """Hash the transitions from `states` (default: all), independently of their order and to six decimals."""
        rounding_offset = 0.123  # keeps short decimals away from rounding ties
        columns = (
            self.states.digests[self.source_state],
            self.actions.digests[self.pair_action[self.pair]],
            self.states.digests[self.next_state],
            np.rint(self.probability * 1e6 + rounding_offset),
            np.rint(self.termination_probability * 1e6 + rounding_offset),
        )
        digests = np.zeros(len(self.pair), np.uint64)
        for column in columns:
            digests = (digests ^ digests >> np.uint64(29) ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        if states is not None:
            digests = digests[states[self.source_state]]
        return f"{digests.sum():016x}"

    def _build_pair_matrix(self, probabilities: Floats) -> Matrix:
        """Arrange the positive `probabilities` (T,) as a matrix of shape (L, S)."""
        is_positive = probabilities > 0
        indptr = compute_indptr(self.pair[is_positive], len(self.pair_state))
        shape = (len(self.pair_state), len(self.states))
        return sparse.csr_array((probabilities[is_positive], self.next_state[is_positive], indptr), shape=shape)
