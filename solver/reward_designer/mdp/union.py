"""The disjoint union of several tasks: one block-diagonal MDP whose component models use the same weights."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints
from reward_designer.mdp.features import Features
from reward_designer.mdp.labels import Labels, ModelState
from reward_designer.mdp.model import Mdp, TransitionCounts
from reward_designer.mdp.target import Target
from reward_designer.mdp.task import Task

EXACT_PAIR_COUNT = 1e15  # the pseudo-count of each pair of an exact model, in a union with estimated models


def merge_tasks(tasks: Sequence[Task]) -> Task:
    """Return the disjoint union of `tasks`, which must have the same discount and feature domain.

    Features with equal names are merged. An episode starts in each model with equal probability.
    """
    mdp, pair_order, transition_order = _merge_mdps([task.mdp for task in tasks])
    domain = tasks[0].features.on
    matrix = sparse.csr_array(sparse.block_diag([task.features.matrix for task in tasks], format="csr"))
    if domain == "transition":
        matrix = matrix[transition_order]
    elif domain == "state_action":
        matrix = matrix[pair_order]
    names = [name for task in tasks for name in task.features.names]
    are_indicators = all(task.features.are_indicators for task in tasks)
    features = Features(mdp, domain, names, matrix, are_indicators).merge_by_name()
    target = Target(mdp, np.concatenate([task.target.preference for task in tasks])[pair_order])
    return Task(features, target, tasks[0].min_gap, all(task.is_target_optimal for task in tasks))


def _merge_mdps(mdps: Sequence[Mdp]) -> tuple[Mdp, Ints, Ints]:
    """Return the union, and the permutations that sort the concatenated pairs (L,) and transitions (T,) into it."""
    actions = Labels.from_values(chain.from_iterable(mdp.actions for mdp in mdps))
    states = Labels(ModelState(index, label) for index, mdp in enumerate(mdps) for label in mdp.states)
    state_counts = [len(mdp.states) for mdp in mdps]
    pair_counts = [len(mdp.pair_state) for mdp in mdps]

    pair_state = _concatenate_indices([mdp.pair_state for mdp in mdps], state_counts)
    pair_action = np.concatenate([actions.find_indices(mdp.actions)[mdp.pair_action] for mdp in mdps])
    pair_order = np.lexsort((pair_action, pair_state))  # the models may list their actions in different orders
    new_pair_index = np.argsort(pair_order)
    pair = new_pair_index[_concatenate_indices([mdp.pair for mdp in mdps], pair_counts)]
    transition_order = np.argsort(pair, kind="stable")

    zero_pairs = _concatenate_indices([mdp.zero_probability_keys // len(mdp.states) for mdp in mdps], pair_counts)
    zero_states = _concatenate_indices([mdp.zero_probability_keys % len(mdp.states) for mdp in mdps], state_counts)
    reward = _concatenate_rewards([mdp.reward for mdp in mdps])
    coordinates = [
        np.full((len(mdp.states), 2), np.nan) if mdp.coordinates is None else mdp.coordinates for mdp in mdps
    ]
    is_estimated = any(mdp.is_estimated for mdp in mdps)
    union = Mdp(
        discount=mdps[0].discount,
        states=states,
        actions=actions,
        pair_state=pair_state[pair_order],
        pair_action=pair_action[pair_order],
        pair=pair[transition_order],
        next_state=_concatenate_indices([mdp.next_state for mdp in mdps], state_counts)[transition_order],
        probability=np.concatenate([mdp.probability for mdp in mdps])[transition_order],
        termination_probability=np.concatenate([mdp.termination_probability for mdp in mdps])[transition_order],
        reward=None if reward is None else reward[transition_order],
        start=np.concatenate([mdp.start_distribution for mdp in mdps]) / len(mdps),
        coordinates=np.concatenate(coordinates),
        zero_probability_keys=new_pair_index[zero_pairs] * len(states) + zero_states,
        counts=_merge_counts(mdps, np.argsort(transition_order)) if is_estimated else None,
        model_states=tuple(mdp.states for mdp in mdps),
    )
    return union, pair_order, transition_order


def _concatenate_indices(index_arrays: Sequence[Ints], sizes: Sequence[int]) -> Ints:
    """Concatenate the models' `index_arrays`, each offset by the sum of the preceding models' `sizes`."""
    offsets = np.cumsum([0, *sizes[:-1]])
    return np.concatenate([indices + offset for indices, offset in zip(index_arrays, offsets, strict=True)])


def _concatenate_rewards(rewards: Sequence[Floats | None]) -> Floats | None:
    """Concatenate `rewards`, or return None if any of them is None."""
    arrays = [reward for reward in rewards if reward is not None]
    return np.concatenate(arrays) if len(arrays) == len(rewards) else None


def _build_exact_counts(mdp: Mdp) -> TransitionCounts:
    """Return pseudo-counts whose posterior is concentrated on the exact model `mdp`."""
    return TransitionCounts(
        transition=np.arange(len(mdp.pair)),
        count=EXACT_PAIR_COUNT * mdp.probability,
        terminated=mdp.termination_probability,
        reward=mdp.reward,
        is_untried=np.zeros_like(mdp.terminal),
    )


def _merge_counts(mdps: Sequence[Mdp], new_transition_index: Ints) -> TransitionCounts:
    """Return the union's counts. `new_transition_index` (T,) maps the concatenated transitions to the union's."""
    model_counts = [mdp.counts or _build_exact_counts(mdp) for mdp in mdps]
    sizes = [len(mdp.pair) for mdp in mdps]
    transition = new_transition_index[_concatenate_indices([counts.transition for counts in model_counts], sizes)]
    order = np.argsort(transition, kind="stable")
    reward = _concatenate_rewards([counts.reward for counts in model_counts])
    return TransitionCounts(
        transition=transition[order],
        count=np.concatenate([counts.count for counts in model_counts])[order],
        terminated=np.concatenate([counts.terminated for counts in model_counts])[order],
        reward=None if reward is None else reward[order],
        is_untried=np.concatenate([counts.is_untried for counts in model_counts]),
    )
