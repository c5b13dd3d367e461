"""Construction of an `Mdp` from NumPy arrays and sparse matrices."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from reward_designer.budget import Limits
from reward_designer.io.inputs.arrays import read_dense_table, read_pair_table, read_successor_table
from reward_designer.io.inputs.transitions import TransitionTable, build_mdp
from reward_designer.mdp.model import Mdp
from reward_designer.schema.arguments import Values
from reward_designer.schema.requests import Layout, MdpAttributes


def from_arrays(
    probabilities: Any,
    rewards: Any = None,
    *,
    discount: float,
    layout: Layout | None = None,
    terminal: Values = (),
    start: Values | None = None,
    states: Sequence[int] | None = None,
    coordinates: Values | None = None,
) -> Mdp:
    """Build an MDP from arrays. States and actions are numbered from 0.

    Args:
        probabilities: An array with three axes; a list of sparse matrices, one per action; or an integer array of
            next states with shape (states, actions), with -1 for termination.
        rewards: An array of shape (states,) or (states, actions), or in the same layout as `probabilities`. -inf marks
            an unavailable action.
        discount: The objective discount.
        layout: For three axes: "SAS" (state, action, next state), "ASS", or "SSA" as in MATLAB and R.
        terminal: The terminal states, or a mask over the states.
        start: The start states, or their probabilities.
        states: The state order, if it is not ascending.
        coordinates: [x, y] by state, for the report's map.

    Example:
        >>> rd.from_arrays([[[1, 0], [0, 1]], [[1, 0], [0, 1]]], [0, 1], layout="SAS", discount=0.9)
        Mdp(2 states, 2 actions, 4 transitions, discount 0.9)
    """
    rewards = _convert_float_lists(rewards)
    if isinstance(probabilities, np.ndarray) and probabilities.ndim == 2 and probabilities.dtype.kind in "iu":
        table = read_successor_table(probabilities, rewards, "mdp")
    else:
        table = read_dense_table(probabilities, rewards, layout, "mdp")
    return _build_model(
        table, discount=discount, terminal=terminal, start=start, states=states, coordinates=coordinates
    )


def from_pairs(
    states: Values,
    actions: Values,
    probabilities: Any,
    rewards: Values | None = None,
    *,
    discount: float,
    terminal: Values = (),
    start: Values | None = None,
    coordinates: Values | None = None,
) -> Mdp:
    """Build an MDP from arrays with a row per state-action pair, as in QuantEcon.

    Args:
        states: The state index of each pair.
        actions: The action index of each pair.
        probabilities: A dense or sparse matrix of shape (pairs, states).
        rewards: The reward of each pair.
        discount: The objective discount.
        terminal: The terminal states, or a mask over the states.
        start: The start states, or their probabilities.
        coordinates: [x, y] by state, for the report's map.

    Example:
        >>> rd.from_pairs([0, 0, 1], [0, 1, 0], [[1, 0], [0, 1], [0, 1]], [0, 0, 1], discount=0.9)
        Mdp(2 states, 2 actions, 3 transitions, discount 0.9)
    """
    table = read_pair_table(states, actions, probabilities, _convert_float_lists(rewards), "mdp")
    return _build_model(table, discount=discount, terminal=terminal, start=start, coordinates=coordinates)


def _build_model(table: TransitionTable, **mdp_keys: Any) -> Mdp:
    return build_mdp(table, MdpAttributes.read(mdp_keys), Limits())


def _convert_float_lists(rewards: Any) -> Any:
    """Return nested lists of floats as an array, in which validation accepts -inf. Return other values unchanged."""
    if isinstance(rewards, list | tuple):
        with suppress(ValueError):  # ragged lists are reported later, with their location
            array = np.array(rewards)
            if array.dtype.kind == "f":
                return array
    return rewards
