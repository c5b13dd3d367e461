"""Parsing of MDPs given as arrays: dense, a sparse matrix per action, a row per pair, or a successor table."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.transitions import TransitionTable

type Shape = tuple[int, ...]

LAYOUT_DESCRIPTION = '"SAS" (state, action, next state), "ASS" or "SSA" (state, next state, action, as in MATLAB and R)'
END_INDEX = -1  # marks termination in a successor table
END_LABEL = "end"  # the terminal state that replaces END_INDEX in the model


def infer_layout(array: Floats) -> str | None:
    """Return the axis order of a transition array, or None if it is ambiguous.

    The shape determines it unless all three axes have the same length. Then it is "SSA" if the probabilities sum to 0
    or 1 along axis 1, and not along axis 2.
    """
    if array.ndim != 3:
        return None
    first, second, third = array.shape
    fits_shape = {"SAS": first == third, "ASS": second == third, "SSA": first == second}
    layouts = [layout for layout, fits in fits_shape.items() if fits]
    if len(layouts) == 1:
        return layouts[0]
    if "SSA" in layouts and _is_stochastic(array, axis=1) and not _is_stochastic(array, axis=2):
        return "SSA"
    return None


def _is_stochastic(array: Floats, axis: int) -> bool:
    """Return whether every sum along `axis` is 1, or 0 for an unavailable action, to two decimals."""
    return bool(np.isin(array.sum(axis=axis).round(2), (0, 1)).all())


def read_dense_table(probabilities: Any, rewards: Any, layout: str | None, where: str) -> TransitionTable:
    """Return the transitions of a probability array with three axes, or of one sparse matrix per action.

    An action is unavailable in a state if its probabilities are all 0, or if a NumPy array gives it the reward -inf.

    Args:
        probabilities: The array, or a list of sparse matrices of shape (states, states).
        rewards: None; an array of shape (states,) or (states, actions); or the same form as `probabilities`.
        layout: The axis order: "SAS", "ASS" or "SSA". Optional for sparse matrices.
        where: The location of the arrays.
    """
    is_ssa = layout == "SSA"
    # `matrix` has a column per next state. `shape` is that of the three axes, with SSA transposed to ASS.
    if _is_sparse_list(probabilities):
        if layout == "SAS":
            raise build_input_error(
                f"{where}.layout", "a list of sparse matrices has one per action, so its layout is ASS"
            )
        layout = "ASS"
        matrix, shape = _stack_matrices(probabilities, f"{where}.probabilities")
        input_shape = shape
    else:
        array = read_array(probabilities, f"{where}.probabilities")
        input_shape = array.shape
        if array.ndim != 3 or not array.size:
            raise build_input_error(f"{where}.probabilities", f"expected three axes, not the shape {input_shape}")
        if is_ssa:
            layout = "ASS"
            array = np.moveaxis(array, 2, 0)
        shape = array.shape
        matrix = sparse.coo_array(array.reshape(-1, shape[2]))

    row = matrix.row.astype(np.intp)
    next_state = matrix.col.astype(np.intp)
    axis_indices = np.divmod(row, shape[1])
    if layout == "SAS":
        state_count, action_count = shape[:2]
        state, action = axis_indices
    elif layout == "ASS":
        action_count, state_count = shape[:2]
        action, state = axis_indices
    else:
        raise build_input_error(f"{where}.layout", f"say whether the axes are {LAYOUT_DESCRIPTION}")
    if state_count != shape[2]:
        input_layout = "SSA" if is_ssa else layout
        raise build_input_error(
            f"{where}.layout", f"the shape {input_shape} does not fit {input_layout}: its two state axes differ"
        )

    reward = None
    reward_array = None
    if _is_sparse_list(rewards):
        reward_matrix, reward_shape = _stack_matrices(rewards, f"{where}.rewards")
        if reward_shape != shape:
            raise build_input_error(f"{where}.rewards", f"expected the shape {shape}, not {reward_shape}")
        reward = reward_matrix.tocsr()[row, next_state]
    elif rewards is not None:
        reward_array = read_array(rewards, f"{where}.rewards")
        if is_ssa and reward_array.shape == (state_count, state_count, action_count):
            reward_array = np.moveaxis(reward_array, 2, 0)
        indices_by_shape = {
            (state_count,): (state,),
            (state_count, action_count): (state, action),
            shape: (*axis_indices, next_state),
        }
        if reward_array.shape not in indices_by_shape:
            valid_shapes = [(state_count,), (state_count, action_count), input_shape]
            raise build_input_error(
                f"{where}.rewards", f"expected one of the shapes {valid_shapes}, not {reward_array.shape}"
            )
        reward = reward_array[indices_by_shape[reward_array.shape]]
    table = _build_table(where, state_count, state, action, next_state, matrix.data, reward)
    return _attach_state_rewards(table, reward_array)


def read_successor_table(successors: Any, rewards: Any, where: str) -> TransitionTable:
    """Return the transitions of a deterministic model.

    Args:
        successors: The next state, with shape (states, actions). `END_INDEX` becomes an extra, last, terminal state.
        rewards: None, or an array of shape (states,) or (states, actions).
        where: The location of the arrays.
    """
    successor_array = read_array(successors, f"{where}.successors")
    shape = successor_array.shape
    if successor_array.ndim != 2 or not successor_array.size:
        raise build_input_error(f"{where}.successors", f"expected a row per state, not the shape {shape}")
    state_count, action_count = shape
    is_fractional = successor_array != successor_array.round()
    is_invalid = is_fractional | (successor_array < END_INDEX) | (successor_array >= state_count)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise build_input_error(
            f"{where}.successors[{row}][{column}]",
            f"expected a state from 0 to {state_count - 1}, or {END_INDEX} for termination, "
            f"not {successor_array[row, column]:g}",
        )
    state, action = np.divmod(np.arange(successor_array.size), action_count)

    reward = None
    reward_array = None
    if rewards is not None:
        reward_array = read_array(rewards, f"{where}.rewards")
        if reward_array.shape not in ((state_count,), shape):
            raise build_input_error(
                f"{where}.rewards", f"expected the shape {(state_count,)} or {shape}, not {reward_array.shape}"
            )
        reward = reward_array[state] if reward_array.ndim == 1 else reward_array[state, action]

    next_state = successor_array.ravel().astype(np.intp)
    table = _build_table(where, state_count, state, action, next_state, np.ones(len(state)), reward)
    if END_INDEX in successor_array:
        labels = [END_LABEL if index == END_INDEX else index for index in values.read_list(table.next_state, where)]
        table = replace(table, next_state=labels, terminal=[END_LABEL])
    return _attach_state_rewards(table, reward_array)


def _attach_state_rewards(table: TransitionTable, reward_array: Floats | None) -> TransitionTable:
    """Return `table` with a `RewardTable` instead of its reward column, if `reward_array` is by state.

    The column cannot hold the reward of a terminal state, which has no rows.
    """
    if reward_array is None or reward_array.ndim != 1:
        return table
    states = np.flatnonzero(np.isfinite(reward_array))
    rewards = RewardTable([states], reward_array[states], lambda _: f"{table.where}.rewards")
    return replace(table, reward=None, reward_table=rewards)


def read_pair_table(states: Any, actions: Any, probabilities: Any, rewards: Any, where: str) -> TransitionTable:
    """Return the transitions of a model in state-action pair form.

    Args:
        states: The state index of each pair, with shape (pairs,).
        actions: The action index of each pair, with shape (pairs,).
        probabilities: A dense or sparse matrix of shape (pairs, states).
        rewards: None, or the reward of each pair, with shape (pairs,).
        where: The location of the arrays.
    """
    if not sparse.issparse(probabilities):
        probabilities = read_array(probabilities, f"{where}.probabilities")
    if probabilities.ndim != 2:
        raise build_input_error(
            f"{where}.probabilities", f"expected a row per pair, not the shape {probabilities.shape}"
        )
    pair_count, state_count = probabilities.shape
    matrix = sparse.coo_array(probabilities)
    state = _read_pair_indices(states, pair_count, f"{where}.states")[matrix.row]
    action = _read_pair_indices(actions, pair_count, f"{where}.actions")[matrix.row]
    reward = None if rewards is None else _read_pair_values(rewards, pair_count, f"{where}.rewards")[matrix.row]
    return _build_table(where, state_count, state, action, matrix.col.astype(np.intp), matrix.data, reward)


def _read_pair_values(value: Any, pair_count: int, where: str) -> Floats:
    array = read_array(value, where)
    if array.shape != (pair_count,):
        raise build_input_error(where, f"expected {pair_count} entries, one per pair, not {array.shape}")
    return array


def _read_pair_indices(value: Any, pair_count: int, where: str) -> Ints:
    array = _read_pair_values(value, pair_count, where)
    is_fractional = array != array.round()
    if is_fractional.any():
        raise build_input_error(where, f"expected integers, not {array[is_fractional][0]}")
    return array.astype(np.intp)


def read_array(value: Any, where: str) -> Floats:
    """Return `value` as a dense, rectangular array of finite floats. A NumPy or sparse input may also hold -inf."""
    if sparse.issparse(value):
        value = value.toarray()
    is_array_list = values.is_list(value) and all(isinstance(item, np.ndarray) for item in value)
    if is_array_list and len({item.shape for item in value}) == 1:
        value = np.asarray(value)
    if values.is_numeric_array(value):
        finite_values = np.where(np.isneginf(value), 0, value).ravel()
        values.read_numbers(finite_values, _build_element_locator(where, value.shape))
        return np.asarray(value, dtype=float)
    shape, flat_values = _flatten_lists(value, where)
    return values.read_numbers(flat_values, _build_element_locator(where, shape)).reshape(shape)


def _build_element_locator(where: str, shape: Shape) -> values.Locator:
    """Return a locator that maps a flat index into an array of `shape` to `where[i][j]…`."""
    return lambda flat_index: where + "".join(f"[{index}]" for index in np.unravel_index(flat_index, shape))


def _flatten_lists(nested_lists: Any, where: str) -> tuple[Shape, Any]:
    """Return the shape and the row-major elements of lists that are nested up to three levels deep."""
    items = values.read_list(nested_lists, where)
    shape: Shape = (len(items),)
    while len(items) and values.is_list(items[0]) and len(shape) < 3:
        length = len(items[0])
        for index, item in enumerate(items):
            if not values.is_list(item) or len(item) != length:
                locator = _build_element_locator(where, shape)
                raise build_input_error(
                    locator(index), f"expected a list of length {length}, like the first, not {quote_value(item)}"
                )
        shape = (*shape, length)
        items = list(chain.from_iterable(items))
    return shape, items


def _is_sparse_list(value: Any) -> bool:
    return values.is_list(value) and len(value) > 0 and sparse.issparse(value[0])


def _stack_matrices(matrices: Any, where: str) -> tuple[sparse.coo_array, Shape]:
    """Return the matrices stacked vertically, and the shape (matrices, rows, columns)."""
    shapes = {np.shape(matrix) for matrix in matrices}
    if len(shapes) > 1:
        raise build_input_error(where, f"the matrices differ in shape: {quote_value(sorted(shapes))}")
    stacked = sparse.vstack([sparse.coo_array(matrix) for matrix in matrices])
    return stacked, (len(matrices), *matrices[0].shape)


def _build_table(
    where: str,
    state_count: int,
    state: Ints,
    action: Ints,
    next_state: Ints,
    probability: Floats,
    reward: Floats | None,
) -> TransitionTable:
    """Return the columns as a table, without rows of probability 0 and without pairs that have a reward of -inf."""
    is_included = probability != 0
    if reward is not None:
        if is_included.any():
            _, pair = np.unique(state * (np.ptp(action) + 1) + action, return_inverse=True)
            is_included &= ~np.isin(pair, pair[np.isneginf(reward)])
        reward = reward[is_included]
    state = state[is_included]
    action = action[is_included]
    next_state = next_state[is_included]
    probability = probability[is_included]

    def locate_row(row: int) -> str:
        return f"{where} (state {state[row]}, action {action[row]}, next state {next_state[row]})"

    return TransitionTable(where, locate_row, state, action, next_state, probability, reward, states=range(state_count))
