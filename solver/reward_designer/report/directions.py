"""The direction of each action's arrow on a map, inferred from the transitions."""

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.mdp.model import Mdp


def compute_action_directions(mdp: Mdp, cell_size: float) -> Floats:
    """Return a unit vector for each state-action pair, with shape (pairs, 2), or 0 if the action does not move.

    The direction is that of the pair's expected displacement. An action with a consistent direction across the model
    gets that direction in every state, including those where a wall blocks it.
    """
    assert mdp.coordinates is not None
    displacements = np.nan_to_num(mdp.coordinates[mdp.next_state] - mdp.coordinates[mdp.source_state]) / cell_size
    lengths = np.hypot(*displacements.T)
    typical_length = np.median(lengths[lengths > 0]) if lengths.any() else 1
    displacements[lengths > 2 * typical_length] = 0  # ignore jumps, such as resets to the start
    pair_displacements = np.column_stack([mdp.compute_expectation(component) for component in displacements.T])

    action_sums = np.column_stack([np.bincount(mdp.pair_action, component) for component in pair_displacements.T])
    action_distances = np.bincount(mdp.pair_action, np.hypot(*pair_displacements.T))
    is_consistent = np.hypot(*action_sums.T) > 0.5 * action_distances
    action_sums[np.abs(action_sums) < 0.3 * np.abs(action_sums).max(axis=1, keepdims=True)] = 0  # snap to an axis

    directions = np.where(is_consistent[mdp.pair_action, None], action_sums[mdp.pair_action], pair_displacements)
    return directions / np.maximum(np.hypot(*directions.T), 1e-9)[:, None]
