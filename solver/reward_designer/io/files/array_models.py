"""Reading of an MDP from the named arrays of an npz or a MATLAB file."""

from typing import Any

import numpy as np
from scipy import sparse

from reward_designer.errors import build_input_error, quote_value, suggest_spelling
from reward_designer.io.files import matlab
from reward_designer.io.files.containers import NamedArrays
from reward_designer.io.files.variable_names import ARRAY_MODEL_ALIASES, LOG_COLUMN_KEYS, standardize_keys
from reward_designer.io.inputs import values
from reward_designer.io.inputs.arrays import (
    END_INDEX,
    infer_layout,
    read_array,
    read_dense_table,
    read_pair_table,
    read_successor_table,
)
from reward_designer.io.inputs.columns import REWARD_AND_COST_MESSAGE, read_column_table
from reward_designer.io.inputs.invisible import validate_table_labels
from reward_designer.io.inputs.transitions import TransitionTable, is_indexed_by_state

INDEX_ARRAY_NAMES = {"next_state": "successors", "state": "s_indices", "action": "a_indices"}  # for error messages
MATRIX_KEYS = ("transitions", "next_state", "rewards", "cost")
STATE_SET_KEYS = ("terminal", "start")


def read_array_model(variables: NamedArrays, name: str, layout: str | None) -> tuple[TransitionTable, dict[str, Any]]:
    """Read a model that is stored as columns (a row per transition) or as matrices.

    Args:
        variables: The file's arrays.
        name: The file's name in error messages.
        layout: The axis order of a 3-D probability array, such as "SAS". If None, it is read from the file or inferred.

    Returns:
        The transitions, and those of `discount`, `terminal` and `start` that the file specifies.
    """
    arrays = standardize_keys(variables, ARRAY_MODEL_ALIASES, name)
    _check_known_names(arrays, name)
    # A scalar named S or A is the number of states or actions.
    arrays = {key: value for key, value in arrays.items() if key not in ("state", "action") or value.size != 1}
    is_columnar = "state" in arrays and "next_state" in arrays
    if variables.from_matlab:
        arrays |= {
            key: matlab.flatten_vector(value) for key, value in arrays.items() if is_columnar or key not in MATRIX_KEYS
        }
    if is_columnar:
        table = _read_columns(arrays, name)
    else:
        table = _MatrixModelReader(arrays, name, variables.from_matlab).read_table(layout)

    attributes: dict[str, Any] = {key: np.atleast_1d(arrays[key]) for key in STATE_SET_KEYS if key in arrays}
    for key, states in attributes.items():
        if not is_columnar and is_indexed_by_state(states, len(table.states)):
            attributes[key] = np.pad(states, (0, len(table.terminal)))  # for the terminal state that END_INDEX adds
    if "discount" in arrays:
        attributes["discount"] = np.squeeze(arrays["discount"]).tolist()
    return table, attributes


def _check_known_names(arrays: dict[str, Any], name: str) -> None:
    for key in arrays:
        if key not in ARRAY_MODEL_ALIASES.aliases.values():
            suggestion = suggest_spelling(key, ARRAY_MODEL_ALIASES.aliases)
            remedy = suggestion or "; remove or rename it, or in Python use from_arrays"
            raise build_input_error(name, f"the array {quote_value(key)} is not recognized{remedy}")


def _read_columns(arrays: dict[str, Any], name: str) -> TransitionTable:
    """Read arrays of equal length that have an entry per transition, or per step of a log."""
    if "index_base" in arrays:
        raise build_input_error(
            name, "index_base does not apply to state, action and next_state, which hold labels; remove it"
        )
    column_name_by_key = {"transitions": "probability", "rewards": "reward"}
    keys = ("state", "action", "next_state", "cost", *column_name_by_key, *LOG_COLUMN_KEYS)
    columns = {column_name_by_key.get(key, key): np.asarray(arrays[key]) for key in keys if key in arrays}
    if any(column.shape != (columns["next_state"].size,) for column in columns.values()):
        raise build_input_error(name, "state, action, next_state, probability and reward must be columns of one length")
    table = read_column_table(columns, name, values.build_item_locator(name))
    validate_table_labels(table)
    return table


class _MatrixModelReader:
    """A reader of a model that is stored as matrices. S is the number of states, and A of actions.

    Args:
        arrays: The arrays by standard name. Those that hold indices are converted in place to zero-based indices.
        name: The file's name in error messages.
        from_matlab: Whether MATLAB's conventions for axes and indices apply.
    """

    def __init__(self, arrays: dict[str, Any], name: str, from_matlab: bool) -> None:
        self._arrays = arrays
        self._name = name
        self._from_matlab = from_matlab

    def read_table(self, layout: str | None) -> TransitionTable:
        """Detect the form of the model (a row per pair, successors or a 3-D array), and read its transitions."""
        arrays = self._arrays
        for key in LOG_COLUMN_KEYS:
            if key in arrays:
                raise build_input_error(self._name, f"the array {key} requires state, action and next_state")
        rewards = self._read_rewards()
        probabilities = self._read_probabilities()
        if (probabilities is None) == ("next_state" not in arrays):
            raise build_input_error(
                self._name, "expected either an array named probabilities (or P), or one named successors"
            )
        if not layout and "layout" in arrays:
            layout = _read_text(arrays["layout"])

        if "state" in arrays and "action" in arrays:
            return self._read_pair_form(probabilities, rewards)
        if "next_state" in arrays:
            return self._read_successor_form(rewards)
        if _is_matrix(probabilities) and not layout:
            self._check_successor_matrix(probabilities)
            arrays["next_state"] = probabilities
            return self._read_successor_form(rewards)
        return self._read_dense_form(probabilities, rewards, layout)

    def _read_rewards(self) -> Any:
        """Return the rewards or the negated costs, or None if the file has neither."""
        if "cost" not in self._arrays:
            return matlab.convert_cell_array(self._arrays.get("rewards"), self._name)
        if "rewards" in self._arrays:
            raise build_input_error(self._name, REWARD_AND_COST_MESSAGE)
        costs = matlab.convert_cell_array(self._arrays["cost"], self._name)
        if isinstance(costs, list):
            return [-matrix for matrix in costs]
        return 0 - read_array(costs, f"{self._name}.cost")  # unary minus would give -0.0

    def _read_probabilities(self) -> Any:
        """Return an array, a sparse matrix or a list of sparse matrices by action, or None if the file has none."""
        arrays = self._arrays
        if "indptr" not in arrays:
            return matlab.convert_cell_array(arrays.get("transitions"), self._name)
        try:
            matrix_class = {"csr": sparse.csr_array, "csc": sparse.csc_array}[_read_text(arrays.get("format", "csr"))]
            matrix = matrix_class((arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(arrays["shape"]))
            matrix.check_format()
        except (KeyError, ValueError, TypeError) as error:
            raise build_input_error(
                self._name, f"data, indices, indptr and shape are not a valid CSR matrix ({str(error)[:100]})"
            ) from None
        return matrix

    def _read_pair_form(self, probabilities: Any, rewards: Any) -> TransitionTable:
        """Read `probabilities` of shape (pairs, S), whose rows are identified by `s_indices` and `a_indices`."""
        if not _is_matrix(probabilities):
            raise build_input_error(
                self._name, "s_indices and a_indices require one matrix of probabilities, with a row per pair"
            )
        self._convert_to_zero_based(probabilities.shape[1])
        if self._from_matlab:
            rewards = matlab.flatten_vector(rewards)
        return read_pair_table(self._arrays["state"], self._arrays["action"], probabilities, rewards, self._name)

    def _check_successor_matrix(self, matrix: Any) -> None:
        """Raise `InvalidInput` unless `matrix`, which is named like probabilities, can only hold successors."""
        if sparse.issparse(matrix) or not _is_successor_matrix(read_array(matrix, self._name)):
            raise build_input_error(
                self._name,
                "a matrix with a row per pair needs both s_indices and a_indices; "
                "if it gives the next state by state and action, name it successors; "
                'if it is the only action of a MATLAB file, give the layout "SSA"',
            )

    def _read_successor_form(self, rewards: Any) -> TransitionTable:
        """Read a deterministic model from the matrix of next states, of shape (S, A)."""
        where = f"{self._name}.successors"
        successors = read_array(self._arrays["next_state"], where)
        if successors.ndim != 2:
            raise build_input_error(where, f"expected a row per state, not the shape {successors.shape}")
        self._arrays["next_state"] = successors
        state_count = len(successors)
        self._convert_to_zero_based(state_count)
        if self._from_matlab:
            rewards = matlab.restore_reward_axes(rewards, state_count, has_one_action=False)
        return read_successor_table(self._arrays["next_state"], rewards, self._name)

    def _read_dense_form(self, probabilities: Any, rewards: Any, layout: str | None) -> TransitionTable:
        """Read a 3-D array with the axis order `layout`, or a list of (S, S) matrices by action."""
        if self._from_matlab and _is_matrix(probabilities):  # MATLAB drops a last axis of length 1
            probabilities = [probabilities] if sparse.issparse(probabilities) else probabilities[:, :, None]
        if not layout and isinstance(probabilities, np.ndarray):
            probabilities = read_array(probabilities, f"{self._name}.probabilities")
            layout = infer_layout(probabilities)
        if self._from_matlab:
            is_list = isinstance(probabilities, list)
            shape = (*probabilities[0].shape, len(probabilities)) if is_list else probabilities.shape
            state_axis = 0 if layout == "SAS" else 1
            state_count = shape[state_axis] if len(shape) == 3 else 0
            has_one_action = shape == (state_count, state_count, 1)
            rewards = matlab.restore_reward_axes(rewards, state_count, has_one_action)
        table = read_dense_table(probabilities, rewards, layout, self._name)
        self._convert_to_zero_based(len(table.states))
        return table

    def _convert_to_zero_based(self, state_count: int) -> None:
        """Subtract the file's index base from each array of state or action indices."""
        arrays = self._arrays
        if not self._from_matlab and "index_base" not in arrays:
            return
        array_names = INDEX_ARRAY_NAMES | {
            key: key for key in STATE_SET_KEYS if not is_indexed_by_state(np.atleast_1d(arrays.get(key)), state_count)
        }
        index_arrays = {
            key: read_array(np.atleast_1d(arrays[key]), f"{self._name}.{array_name}")
            for key, array_name in array_names.items()
            if key in arrays and arrays[key].size
        }
        state_indices = {array_names[key]: indices for key, indices in index_arrays.items() if key != "action"}
        index_base = matlab.find_index_base(state_indices, state_count, arrays.get("index_base"), self._name)
        for key, indices in index_arrays.items():
            arrays[key] = matlab.shift_indices(indices, array_names[key], index_base)


def _is_matrix(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2


def _is_successor_matrix(matrix: np.ndarray) -> bool:
    """Return whether `matrix` holds next states, rather than probabilities or rows [state, action, next_state, 1].

    Those two have few distinct state indices for their row count, whereas successors have a row per state.
    """
    row_count, column_count = matrix.shape
    is_stochastic = row_count == column_count and (matrix >= 0).all() and (matrix.sum(axis=1) == 1).all()
    is_transition_list = column_count in (4, 5) and (matrix[:, 3] == 1).all()
    if is_stochastic or is_transition_list:
        return False
    state_count = matrix.max(initial=0) + 1 + (END_INDEX in matrix)
    return bool((matrix == matrix.round()).all() and 3 * state_count > 2 * row_count)


def _read_text(array: Any) -> str:
    return str(np.squeeze(array))
