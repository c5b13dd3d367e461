"""Readers of the parts of a request from grids: a policy, features, a reward and a potential."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.grids import Grid
from reward_designer.io.files.sheets import Sheet, find_header, read_block
from reward_designer.io.inputs import values
from reward_designer.io.inputs.columns import read_reward_column
from reward_designer.io.inputs.domains import DOMAIN_BY_KEY_COLUMNS
from reward_designer.io.inputs.headings import KEY_HEADINGS, REWARD_HEADINGS, HeadingAliases
from reward_designer.io.inputs.invisible import validate_labels
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.values import Column, Locator

POLICY_ALIASES = HeadingAliases(
    {"state": KEY_HEADINGS["state"], "action": f"{KEY_HEADINGS['action']} policy bestaction"}
)
FEATURE_ALIASES = HeadingAliases(  # few aliases, since any other heading is a feature's name
    {"state": "idstate idstatefrom", "action": "idaction", "next_state": "idstateto", "feature": "name", "value": ""},
    with_units=False,
)
REWARD_ALIASES = HeadingAliases(
    KEY_HEADINGS
    | REWARD_HEADINGS
    | {"reward": f"{REWARD_HEADINGS['reward']} weight payout value", "feature": "name", "model": ""}
)
POTENTIAL_ALIASES = HeadingAliases({"state": KEY_HEADINGS["state"], "potential": "value"})
FORMULA_PREFIXES = tuple("=+-@\t\r'")


def read_policy(grid: Grid) -> dict[Any, list[Any] | None]:
    """Read rows of state and action as the allowed actions by state. An empty action gives None, which allows any."""
    sheet = Sheet.from_grid(grid, POLICY_ALIASES, ("state", "action"))
    sheet.check_no_extra_columns()
    states = _read_label_list(sheet, "state")
    actions = _read_label_list(sheet, "action", allow_blank=True)
    actions_by_state: dict[Any, list[Any]] = {}
    for state, action in zip(states, actions, strict=True):
        actions_by_state.setdefault(state, []).append(action)
    for state, allowed_actions in actions_by_state.items():
        if "" in allowed_actions and set(allowed_actions) != {""}:
            raise build_input_error(
                grid.name, f"state {quote_value(state)} has both an action and an empty one, which allows any"
            )
    return {state: None if "" in actions else actions for state, actions in actions_by_state.items()}


def read_features(grid: Grid) -> dict[str, Any]:
    """Read a feature table as a request's `features`.

    The table has key columns, which determine the feature domain `on`, and either the columns `feature` and `value`
    (long format) or a column per feature (wide format).
    """
    state_keys = [key for key in ("state", "next_state") if find_header(grid, FEATURE_ALIASES, [key])]
    sheet = Sheet.from_grid(grid, FEATURE_ALIASES, state_keys[:1])
    keys = tuple(key for key in KEY_HEADINGS if key in sheet.columns)
    if keys not in DOMAIN_BY_KEY_COLUMNS:
        raise build_input_error(grid.name, "expected the column state; next_state; state and action; or all three")
    key_columns = [_read_label_list(sheet, key) for key in keys]
    row_keys = list(zip(*key_columns, strict=True))
    if "feature" in sheet.columns and "value" in sheet.columns:
        names, entries = _read_long_features(sheet, row_keys)
    elif "feature" in sheet.columns or "value" in sheet.columns or not sheet.extra_columns:
        raise build_input_error(grid.name, "expected the columns feature and value, or a named column per feature")
    else:
        names, entries = _read_wide_features(sheet, row_keys)
    return {"on": DOMAIN_BY_KEY_COLUMNS[keys], "names": names, "entries": entries}


def _read_long_features(sheet: Sheet, row_keys: list[tuple[Any, ...]]) -> tuple[list[Any], list[list[Any]]]:
    """Return the feature names and the entries [*key, feature, value] of a sheet with a row per entry."""
    sheet.check_no_extra_columns()
    names = _read_label_list(sheet, "feature")
    numbers = sheet.read_numbers("value").tolist()
    validate_labels({"feature": names}, sheet.locator)
    entries = [[*row_key, name, number] for row_key, name, number in zip(row_keys, names, numbers, strict=True)]
    return list(dict.fromkeys(names)), entries


def _read_wide_features(sheet: Sheet, row_keys: list[tuple[Any, ...]]) -> tuple[list[Any], list[list[Any]]]:
    """Return the feature names and the nonzero entries [*key, feature, value] of a sheet with a column per feature."""
    names = list(sheet.extra_columns)
    validate_labels({"feature": names}, lambda _: sheet.name)
    if len(set(row_keys)) < len(row_keys):
        first_index_by_key: dict[tuple[Any, ...], int] = {}
        for index, row_key in enumerate(row_keys):
            if first_index_by_key.setdefault(row_key, index) != index:
                raise build_input_error(sheet.locator(index), f"{quote_value(list(row_key))} already has a row")
    entries = [
        [*row_key, name, number]
        for name in names
        for row_key, number in zip(row_keys, sheet.read_extra_numbers(name).tolist(), strict=True)
        if number
    ]
    return names, entries


def read_reward(grid: Grid) -> dict[Any, float] | list[list[Any]]:
    """Read weights by feature; or reward rows by state, by state-action pair or by transition."""
    sheet, key_columns, rewards = _read_reward_columns(grid)
    if "feature" in sheet.columns:
        return _build_unique_mapping(key_columns[0], rewards, sheet.locator)
    columns = [*key_columns, rewards]
    if "model" in sheet.columns:
        columns.append(_read_label_list(sheet, "model"))
    return list(map(list, zip(*columns, strict=True)))


def read_original_reward(grid: Grid, is_cost: bool) -> RewardTable:
    """Read a model's original reward: rows as for `read_reward`, or a matrix by state and action.

    Args:
        grid: A worksheet of the model's workbook.
        is_cost: Whether the worksheet's title declares costs, which are negated.
    """
    if not any(find_header(grid, REWARD_ALIASES, ["state", key]) for key in REWARD_HEADINGS):
        return _read_reward_matrix(grid, is_cost)
    sheet, key_columns, rewards = _read_reward_columns(grid)
    if is_cost and "cost" not in sheet.columns:
        raise build_input_error(
            grid.name, "is titled costs, but has no cost column; rename the column to cost, or retitle the sheet"
        )
    return RewardTable(key_columns, rewards, sheet.locator)


def _read_reward_matrix(grid: Grid, is_cost: bool) -> RewardTable:
    """Read the nonzero entries of a matrix with the states in its first column and a column per action."""
    required_keys = ["state"] if find_header(grid, REWARD_ALIASES, ["state"]) else []
    block = read_block(grid, REWARD_ALIASES, required_keys)
    sheet = Sheet.from_block(block, ["state", *[None] * (len(block.headings) - 1)])
    actions = list(sheet.extra_columns)
    matrix = np.column_stack([sheet.read_extra_numbers(action) for action in actions] or [np.zeros(0)])
    row_indices, column_indices = np.nonzero(matrix)
    states = _read_label_list(sheet, "state")
    key_columns: list[Column] = [[states[index] for index in row_indices], [actions[index] for index in column_indices]]
    entries = matrix[row_indices, column_indices]
    return RewardTable(key_columns, -entries if is_cost else entries, lambda index: sheet.locator(row_indices[index]))


def _read_reward_columns(grid: Grid) -> tuple[Sheet, list[Column], list[float]]:
    """Return the sheet of a reward table, its key columns other than `model`, and its rewards. Costs are negated."""
    value_key = "cost" if find_header(grid, REWARD_ALIASES, ["cost"]) else "reward"
    sheet = Sheet.from_grid(grid, REWARD_ALIASES, [value_key])
    sheet.check_no_extra_columns()
    transition_keys = [*KEY_HEADINGS, "model"]
    keys = [key for key in ("feature", *transition_keys) if key in sheet.columns]
    is_transition_prefix = bool(keys) and keys == transition_keys[: len(keys)]
    if keys != ["feature"] and not is_transition_prefix:
        raise build_input_error(
            grid.name, "expected the key columns feature; state; state and action; or state, action and next_state"
        )
    value_columns: dict[str, Column] = {key: sheet.read_numbers(key) for key in REWARD_HEADINGS if key in sheet.columns}
    rewards = read_reward_column(value_columns, grid.name, sheet.locator)
    key_columns: list[Column] = [
        list(map(unescape_formula, _read_label_list(sheet, key))) for key in keys if key != "model"
    ]
    return sheet, key_columns, np.asarray(rewards).tolist()


def read_potential(grid: Grid) -> dict[Any, float]:
    """Read a shaping potential by state."""
    sheet = Sheet.from_grid(grid, POTENTIAL_ALIASES, ("state", "potential"))
    sheet.check_no_extra_columns()
    states = _read_label_list(sheet, "state")
    return _build_unique_mapping(states, sheet.read_numbers("potential").tolist(), sheet.locator)


READER_BY_PART: dict[str, Callable[[Grid], Any]] = {
    "policy": read_policy,
    "features": read_features,
    "reward": read_reward,
    "potential": read_potential,
}


def _read_label_list(sheet: Sheet, key: str, allow_blank: bool = False) -> list[Any]:
    return list(values.read_list(sheet.read_labels(key, allow_blank), key))


def _build_unique_mapping(labels: Column, numbers: list[float], locator: Locator) -> dict[Any, float]:
    """Return `numbers` by label. A duplicate label is an error."""
    _, label_indices = values.read_labels(labels, locator)
    values.check_unique(label_indices, labels, locator)
    return dict(zip(labels, numbers, strict=True))


def escape_formula(label: object) -> object:
    """Prefix an apostrophe to a label that a spreadsheet would evaluate as a formula (CSV injection)."""
    is_text = isinstance(values.to_label(label), str)
    return f"'{label}" if is_text and str(label).startswith(FORMULA_PREFIXES) else label


def unescape_formula(cell: Any) -> Any:
    """Invert `escape_formula`."""
    return cell[1:] if isinstance(cell, str) and escape_formula(cell[1:]) == cell else cell
