"""Reading of a reward from the named arrays of an npz or a MATLAB file."""

from typing import Any

import numpy as np

from reward_designer.errors import build_input_error, quote_values
from reward_designer.io.files import matlab, parts
from reward_designer.io.files.array_models import read_array_model
from reward_designer.io.files.containers import NamedArrays
from reward_designer.io.files.grids import Block, Grid, HeaderCandidate
from reward_designer.io.files.variable_names import ARRAY_MODEL_ALIASES, standardize_keys
from reward_designer.io.inputs import values
from reward_designer.io.inputs.arrays import read_array
from reward_designer.io.inputs.columns import REWARD_AND_COST_MESSAGE
from reward_designer.io.inputs.headings import KEY_HEADINGS, REWARD_HEADINGS, HeadingAliases

ARRAY_REWARD_ALIASES = HeadingAliases(
    REWARD_HEADINGS
    | {key: f"{headings} {key.replace('_', '')}s" for key, headings in KEY_HEADINGS.items()}
    | {
        "reward": f"{REWARD_HEADINGS['reward']} payout payouts value values",
        "weight": "weights",
        "feature": "features name names",
    }
    | dict.fromkeys(["model", "s_indices", "a_indices", "index_base"], "")
)
MODEL_KEYS = {"transitions", "indptr", "count"}  # only a file with a whole model has one of these


def read_array_reward(variables: NamedArrays, name: str) -> Any:
    """Return the reward in the file `name` in a request's form: rows, weights by name, or a list of weights."""
    if _contains_model(variables):
        return _read_model_reward(variables, name)
    arrays = standardize_keys(variables, ARRAY_REWARD_ALIASES, name)
    if variables.from_matlab:
        arrays = {key: matlab.flatten_vector(array) for key, array in arrays.items()}
    if variables and _is_scalar_per_feature(arrays):
        return {key: read_array(np.ravel(array), f"{name}.{key}").item() for key, array in variables.items()}
    unknown_keys = [key for key in arrays if key not in ARRAY_REWARD_ALIASES.aliases.values()]
    if unknown_keys:
        raise build_input_error(
            name, f"the array {quote_values(unknown_keys)} is not recognized in a reward; remove or rename it"
        )
    value_key = _find_value_key(arrays, name)
    value_array = matlab.convert_cell_array(arrays.pop(value_key), name)
    rewards = read_array(value_array if np.ndim(value_array) else value_array[None], f"{name}.{value_key}")
    if value_key == "cost":
        rewards = 0 - rewards  # unary minus would give -0.0
    key_columns = _read_key_columns(arrays, variables.from_matlab, name)
    if value_key == "weight" and rewards.ndim == 1 and not key_columns:
        return values.read_numbers(rewards, values.build_item_locator(f"{name}.weights")).tolist()
    if rewards.ndim != 1 or not key_columns:
        key_columns, rewards = _expand_axes(key_columns, rewards, name)
    return _read_reward_rows(key_columns, rewards, value_key, name)


def _contains_model(variables: NamedArrays) -> bool:
    keys = set(map(ARRAY_MODEL_ALIASES.resolve_heading, variables))
    has_successors = "next_state" in keys and "state" not in keys
    return has_successors or not keys.isdisjoint(MODEL_KEYS)


def _is_scalar_per_feature(arrays: dict[str, Any]) -> bool:
    """Return whether each array is one weight, named after its feature. "cost" is a feature only among others."""
    are_scalars = all(np.prod(array.shape) == 1 for array in arrays.values())
    has_standard_names = not arrays.keys().isdisjoint({"reward", "weight", *KEY_HEADINGS, "feature"})
    return are_scalars and not has_standard_names and arrays.keys() != {"cost"}


def _find_value_key(arrays: dict[str, Any], name: str) -> str:
    """Return "reward", "cost" or "weight". Exactly one of them must be in `arrays`."""
    value_keys = [key for key in ("reward", "cost", "weight") if key in arrays]
    if value_keys == ["reward", "cost"]:
        raise build_input_error(name, REWARD_AND_COST_MESSAGE)
    if len(value_keys) != 1:
        raise build_input_error(name, "expected one array named rewards, costs or weights")
    return value_keys[0]


def _read_key_columns(arrays: dict[str, Any], from_matlab: bool, name: str) -> dict[str, np.ndarray]:
    """Return `arrays` as label columns. `s_indices` and `a_indices`, which may be one-based, become zero-based."""
    declared_base = arrays.pop("index_base", None)
    index_arrays = {
        key: read_array(arrays.pop(key), f"{name}.{key}") for key in ("s_indices", "a_indices") if key in arrays
    }
    if declared_base is not None and "s_indices" not in index_arrays:
        raise build_input_error(name, "index_base requires s_indices; state and action hold labels, not indices")
    index_base = 0
    if "s_indices" in index_arrays and (from_matlab or declared_base is not None):
        index_base = matlab.find_index_base({"s_indices": index_arrays["s_indices"]}, None, declared_base, name)
    for key, indices in index_arrays.items():
        label_key = ARRAY_MODEL_ALIASES.resolve_heading(key) or key
        if label_key in arrays:
            raise build_input_error(name, f"two names mean {label_key}; remove one")
        arrays[label_key] = matlab.shift_indices(indices, key, index_base)
    return {key: np.atleast_1d(array) for key, array in arrays.items()}


def _expand_axes(
    labels_by_axis: dict[str, np.ndarray], rewards: np.ndarray, name: str
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Convert `rewards` of shape (states,) or (states, actions) to key columns and a reward column.

    An axis that is not in `labels_by_axis` is labeled with its zero-based indices.
    """
    axis_keys = ("state", "action")[: rewards.ndim]
    if rewards.ndim > 2 or not labels_by_axis.keys() <= set(axis_keys):
        raise build_input_error(
            name,
            f"expected an array by state or by state and action, not the shape {rewards.shape}; "
            "give a reward by transition as the columns state, action, next_state and reward",
        )
    key_columns = {}
    for key, length, indices in zip(axis_keys, rewards.shape, np.indices(rewards.shape), strict=True):
        labels = labels_by_axis.get(key, np.arange(length))
        if labels.shape != (length,):
            raise build_input_error(
                name, f"the reward has the shape {rewards.shape}, so {key} must have {length} labels"
            )
        key_columns[key] = labels[indices.ravel()]
    return key_columns, rewards.ravel()


def _read_reward_rows(key_columns: dict[str, np.ndarray], rewards: np.ndarray, value_key: str, name: str) -> Any:
    """Read the columns like a CSV reward table. Rows with a reward of -inf are unavailable actions, and are dropped."""
    if any(column.shape != rewards.shape for column in key_columns.values()):
        raise build_input_error(name, f"{', '.join(key_columns)} and {value_key} must be columns of one length")
    row_indices = np.flatnonzero(~np.isneginf(rewards))
    if not len(row_indices):
        raise build_input_error(name, f"the array {value_key} holds no finite number")
    columns: list[values.Column] = [column[row_indices] for column in (*key_columns.values(), rewards)]
    block = Block(name, [*key_columns, "reward"], columns, lambda index: f"{name}[{row_indices[index]}]")
    header = HeaderCandidate(block.headings, lambda: block)
    return parts.read_reward(Grid(name, "", lambda: [header]))


def _read_model_reward(variables: NamedArrays, name: str) -> list[list[Any]]:
    """Return the rewards of a file that holds a whole model, as rows."""
    table, _ = read_array_model(variables, name, None)
    if table.reward_table:
        columns = [*table.reward_table.keys, table.reward_table.rewards]
    elif table.reward is not None:
        columns = [table.state, table.action, table.next_state, table.reward]
    else:
        raise build_input_error(name, "holds a model, but no array named 'rewards'")
    column_lists = [values.read_list(column, name) for column in columns]
    return list(map(list, zip(*column_lists, strict=True)))
