"""Detection of duplicate actions: those of one state with equal transitions and features, and so equal Q-values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.mdp.features import Features
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.task import Task
from reward_designer.tolerances import EQUALITY_TOLERANCE, UNDERFLOW_LIMIT


@dataclass(frozen=True, eq=False)
class DuplicateActions:
    """The equivalence classes of duplicate actions. Each attribute has shape (L,).

    Exact duplicates also have the same expected original reward.

    Attributes:
        representative: The most preferred among each pair and its duplicates.
        exact_representative: The most preferred among each pair and its exact duplicates.
        is_excused: Whether the pair is forbidden but has an allowed exact duplicate, and so needs no margin.
        is_conflicting: Whether the pair is forbidden and has an allowed duplicate, but no allowed exact duplicate.
            A third action must then have a higher Q-value than both.
    """

    representative: Ints
    exact_representative: Ints
    is_excused: Mask
    is_conflicting: Mask

    @classmethod
    def from_task(cls, task: Task) -> Self:
        """Find the duplicate actions of `task`."""
        mdp = task.mdp
        groups = _group_duplicates(task.features)
        representative = np.arange(len(groups))
        exact_representative = representative
        if groups.max() + 1 < len(groups):
            representative = _select_representatives(groups, task.target.preference)
            exact_representative = representative
            if mdp.reward is not None:
                exact_groups = _split_groups_by_reward(groups, mdp, mdp.reward)
                exact_representative = _select_representatives(exact_groups, task.target.preference)
        is_forbidden = ~task.allowed & mdp.reachable[mdp.pair_state]
        is_excused = is_forbidden & task.allowed[exact_representative]
        is_conflicting = is_forbidden & task.allowed[representative] & ~is_excused
        return cls(representative, exact_representative, is_excused, is_conflicting)

    @property
    def is_distinct(self) -> Mask:
        """Whether each pair remains after deduplication: it is a representative, or conflicts with one."""
        return (self.representative == np.arange(len(self.representative))) | self.is_conflicting


def _group_duplicates(features: Features) -> Ints:
    """Return a group index for each pair, which it has in common with exactly its duplicates; shape (L,)."""
    mdp = features.mdp
    magnitudes = np.full(len(features.names), UNDERFLOW_LIMIT)
    np.maximum.at(magnitudes, features.matrix.indices, np.abs(features.matrix.data))

    # Sorting by a random projection makes equal rows adjacent. Adjacent rows are then compared in full.
    rng = np.random.default_rng(0)
    projection = mdp.continuation_matrix @ rng.random(len(mdp.states))
    projection += mdp.termination_matrix @ rng.random(len(mdp.states))
    projection += features.by_pair @ (rng.random(len(magnitudes)) / magnitudes)
    order = np.lexsort((projection, mdp.pair_state))
    has_same_state = np.diff(mdp.pair_state[order]) == 0
    equals_previous = has_same_state & (np.diff(projection[order]) < 1000 * EQUALITY_TOLERANCE)
    if equals_previous.any():
        first = order[:-1][equals_previous]
        second = order[1:][equals_previous]
        equals_previous[equals_previous] = _are_duplicates(features, first, second)
    return _assign_groups(order, equals_previous)


def _are_duplicates(features: Features, first: Ints, second: Ints) -> Mask:
    """Return whether the pairs `first[i]` and `second[i]` have equal transitions and features."""
    mdp = features.mdp
    transitions = sparse.hstack([mdp.continuation_matrix, mdp.termination_matrix], format="csr")
    has_equal_transitions = abs(transitions[first] - transitions[second]).sum(axis=1) < EQUALITY_TOLERANCE
    differences = abs(features.by_pair[first] - features.by_pair[second])
    excess = differences - EQUALITY_TOLERANCE * features.absolute.by_pair[first]
    return has_equal_transitions & ((excess > 0).sum(axis=1) == 0)


def _split_groups_by_reward(groups: Ints, mdp: Mdp, reward: Floats) -> Ints:
    """Refine `groups` (L,) so that the pairs of a group have the same expectation of `reward` (T,)."""
    expected_rewards = mdp.compute_expectation(reward)
    magnitudes = mdp.compute_expectation(np.abs(reward))
    order = np.lexsort((expected_rewards, groups))
    has_same_group = np.diff(groups[order]) == 0
    has_same_reward = np.diff(expected_rewards[order]) <= EQUALITY_TOLERANCE * magnitudes[order[1:]]
    return _assign_groups(order, has_same_group & has_same_reward)


def _assign_groups(order: Ints, equals_previous: Mask) -> Ints:
    """Return each element's group index, where `equals_previous[i]` joins `order[i + 1]` to `order[i]`."""
    groups = np.empty_like(order)
    groups[order] = np.concatenate([[0], np.cumsum(~equals_previous)])
    return groups


def _select_representatives(groups: Ints, preference: Floats) -> Ints:
    """Return for each pair the first pair of its group with the highest `preference`."""
    order = np.lexsort((-preference, groups))
    group_starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return order[group_starts][groups]
