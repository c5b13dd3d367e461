"""The key columns and the rows of each feature domain: states, state-action pairs or transitions."""

import numpy as np

from reward_designer.arrays import Ints
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.values import Column, Locator
from reward_designer.mdp.features import FeatureDomain
from reward_designer.mdp.model import Mdp

# The label columns that identify one row of each domain.
KEY_COLUMNS: dict[FeatureDomain, tuple[str, ...]] = {
    "state": ("state",),
    "next_state": ("next_state",),
    "state_action": ("state", "action"),
    "transition": ("state", "action", "next_state"),
}
DOMAIN_BY_KEY_COLUMNS = {columns: domain for domain, columns in KEY_COLUMNS.items()}


def get_domain(key_count: int) -> FeatureDomain:
    """Return the domain whose key is the first `key_count` of (state, action, next_state)."""
    return DOMAIN_BY_KEY_COLUMNS[KEY_COLUMNS["transition"][:key_count]]


def count_domain_rows(mdp: Mdp, domain: FeatureDomain) -> int:
    """Return the number of states, state-action pairs or transitions of `mdp`, according to `domain`."""
    if domain == "transition":
        return len(mdp.pair)
    if domain == "state_action":
        return len(mdp.pair_state)
    return len(mdp.states)


def find_domain_rows(keys: list[Column], mdp: Mdp, locator: Locator) -> Ints:
    """Return the index of the state, state-action pair or transition that each row of `keys` identifies.

    Args:
        keys: The label columns (state), (state, action) or (state, action, next_state).
        mdp: The model to look the labels up in.
        locator: Maps a row index of `keys` to its location.

    Returns:
        An index per row, or -1 for a row to ignore: a terminal state's action, or a transition of probability 0.
    """
    state = values.find_label_indices(keys[0], mdp.states, "state", locator)
    if len(keys) == 1:
        return state
    action = values.find_label_indices(keys[1], mdp.actions, "action", locator)
    indices = mdp.find_pairs(state, action)
    is_ignored = mdp.terminal[state]
    if len(keys) == 3:
        next_state = values.find_label_indices(keys[2], mdp.states, "state", locator)
        is_ignored |= np.isin(indices * len(mdp.states) + next_state, mdp.zero_probability_keys)
        indices = mdp.find_transitions(indices, next_state)
    is_unknown = (indices < 0) & ~is_ignored
    if is_unknown.any():
        row = int(np.argmax(is_unknown))
        kind = "state-action pair" if len(keys) == 2 else "transition"
        labels = [column[row] for column in keys]
        raise build_input_error(locator(row), f"{quote_value(labels)} is not a {kind} of the model")
    return indices
