"""Parsing of one block of transitions, in long format (a row per transition) or wide (a column per next state)."""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any

import numpy as np

from reward_designer.errors import build_input_error
from reward_designer.io.files.cells import is_blank, parse_label
from reward_designer.io.files.grids import Block
from reward_designer.io.files.label_typos import describe_near_duplicate
from reward_designer.io.files.sheets import LABEL_COLUMNS, Sheet, select_cells
from reward_designer.io.inputs import values
from reward_designer.io.inputs.columns import FLAG_COLUMNS
from reward_designer.io.inputs.headings import (
    KEY_HEADINGS,
    REWARD_HEADINGS,
    ROW_INDEX_HEADINGS,
    TRANSITION_HEADINGS,
    normalize_heading,
)
from reward_designer.io.inputs.values import Column, Locator

TOTAL_HEADING_PATTERN = re.compile(r"(grand|row|check)?(totals?|sum)")


@dataclass(frozen=True)
class SheetTransitions:
    """The transitions of a sheet, in long format.

    Attributes:
        columns: The parsed columns by standard name, with a row per transition or logged step.
        locator: Maps a row index to its location.
        terminal_states: The states that are declared terminal by a row without an action.
        header_states: The next states in the header of a wide sheet; empty for a long one.
    """

    columns: dict[str, Column]
    locator: Locator
    terminal_states: list[Any]
    header_states: list[Any]


def read_block_transitions(block: Block, action: Any) -> SheetTransitions:
    """Parse `block` in long or wide format. `action` applies to every row; if None, the block has an action column."""
    keys = list(map(TRANSITION_HEADINGS.resolve_heading, block.headings))
    block = _drop_totals_row(block, keys)
    has_next_state = "next_state" in keys
    long_format_indices = {keys.index(key) for key in set(keys) if key} if has_next_state else set()
    if len(long_format_indices) < len(keys):
        # The header of a wide block may name a state "s2", "done" or "R", which are also aliases of standard columns.
        row_keys = ("state", "action") if action is None else ("state",)
        key_by_index = {keys.index(key): key for key in row_keys}
        folded_states = _read_folded_states(block, keys.index("state"))
        next_state_indices = {
            index
            for index, heading in enumerate(block.headings)
            if index not in key_by_index and values.fold_label(heading) in folded_states
        }
        if not next_state_indices <= long_format_indices:
            for index, key in enumerate(keys):
                if key in REWARD_HEADINGS and index not in next_state_indices:
                    key_by_index[index] = key
            wide_keys = list(map(key_by_index.get, range(len(keys))))
            return _read_wide_format(Sheet.from_block(block, wide_keys), action, folded_states)
    if not has_next_state:
        raise build_input_error(block.name, "the header has no column for next_state, nor one for each next state")
    return _read_long_format(Sheet.from_block(block, keys), action)


def _read_folded_states(block: Block, column_index: int) -> set[str]:
    """Return the distinct case-folded labels of the state column, which has the index `column_index`."""
    sheet = Sheet(block.name, {"state": block.columns[column_index]}, {}, block.locator, block.delimiter)
    states = set(sheet.read_labels("state", allow_blank=True))
    return set(map(values.fold_label, states)) - {""}


def _drop_totals_row(block: Block, keys: list[str | None]) -> Block:
    """Return `block` without its last row, if that row's only label is "Total" or a synonym."""
    last_cells = [
        cells[-1]
        for index, (key, cells) in enumerate(zip(keys, block.columns, strict=True))
        if key in KEY_HEADINGS or index == 0
    ]
    labels = [cell for cell in last_cells if isinstance(cell, str) and cell.strip()]
    if len(labels) == 1 and TOTAL_HEADING_PATTERN.fullmatch(normalize_heading(labels[0])) and len(block.columns[0]) > 1:
        return replace(block, columns=[cells[:-1] for cells in block.columns])
    return block


def _read_long_format(sheet: Sheet, action: Any) -> SheetTransitions:
    """Parse a sheet with a row per transition, or per step of a log."""
    is_log = sheet.columns.keys().isdisjoint({"probability", "count"})
    sheet.check_no_extra_columns(". With no column for probability or count, each row is one step" if is_log else "")
    terminal_states: list[Any] = []
    if "probability" in sheet.columns:
        sheet, terminal_states = _split_terminal_rows(sheet)
    columns = {key: _read_column(sheet, key) for key in sheet.columns}
    if "action" not in columns:
        columns["action"] = [action] * len(columns["state"])
    if terminal_states:  # a label that is never a next state is a footnote
        next_states = set(columns["next_state"])
        terminal_states = [state for state in terminal_states if state in next_states]
    return SheetTransitions(columns, sheet.locator, terminal_states, [])


def _read_column(sheet: Sheet, key: str) -> Column:
    """Parse the column `key` with the type that its standard name implies."""
    if key == "step":
        return sheet.columns[key]
    if key in FLAG_COLUMNS:
        return sheet.read_booleans(key)
    if key in LABEL_COLUMNS:
        return sheet.read_labels(key)
    return sheet.read_numbers(key)


def _read_wide_format(sheet: Sheet, action: Any, folded_states: set[str]) -> SheetTransitions:
    """Parse a sheet with a row per state-action pair and a column of probabilities per next state."""
    sheet, terminal_states = _split_terminal_rows(sheet)
    headings = [
        heading
        for heading in sheet.extra_columns
        if values.fold_label(heading) in folded_states or not _is_total_or_row_index(heading)
    ]
    probabilities = np.column_stack([sheet.read_extra_numbers(heading) for heading in headings])
    row_indices, column_indices = np.nonzero(probabilities)
    row_states = sheet.read_labels("state")
    header_states = _match_header_spelling(headings, row_states, sheet)
    actions = select_cells(sheet.read_labels("action"), row_indices) if action is None else [action] * len(row_indices)
    columns: dict[str, Column] = {
        "state": select_cells(row_states, row_indices),
        "action": actions,
        "next_state": select_cells(header_states, column_indices),
        "probability": probabilities[row_indices, column_indices],
    }
    # A row without probabilities is an unavailable action, which needs no reward.
    available_rows, inverse_indices = np.unique(row_indices, return_inverse=True)
    for key in REWARD_HEADINGS:
        if key in sheet.columns:
            columns[key] = sheet.select_rows(available_rows).read_numbers(key)[inverse_indices]
    next_states = set(header_states)
    terminal_states = [state for state in terminal_states if parse_label(state) in next_states]
    return SheetTransitions(columns, lambda index: sheet.locator(row_indices[index]), terminal_states, header_states)


def _match_header_spelling(headings: list[Any], row_states: Column, sheet: Sheet) -> list[Any]:
    """Return `headings` spelled as in `row_states`, since a header may use another letter case.

    Two spellings of one state in `row_states` are an error, which the check of the probability sums would miss.
    """
    states = list(map(parse_label, values.read_list(row_states, sheet.name)))
    distinct_states = dict.fromkeys(states)
    state_by_heading = {heading: heading for heading in headings}
    heading_by_folded_label = {values.fold_label(heading): heading for heading in headings}
    for state in distinct_states:
        if state in state_by_heading:
            continue
        heading = heading_by_folded_label.get(values.fold_label(state))
        if heading is None:
            continue
        if heading in distinct_states or state_by_heading[heading] != heading:
            problem = describe_near_duplicate("state", state, state_by_heading[heading])
            raise build_input_error(sheet.locator(states.index(state)), problem)
        state_by_heading[heading] = state
    return list(state_by_heading.values())


def _is_total_or_row_index(heading: Any) -> bool:
    normalized_heading = normalize_heading(heading)
    return bool(TOTAL_HEADING_PATTERN.fullmatch(normalized_heading)) or normalized_heading in ROW_INDEX_HEADINGS


def _split_terminal_rows(sheet: Sheet) -> tuple[Sheet, list[Any]]:
    """Return the rows that have an action, and the states of the other rows, which are terminal.

    A terminal state must have no row with an action, no next state but itself, and no reward.
    """
    action_cells = sheet.columns.get("action")
    if isinstance(action_cells, np.ndarray | None) or not any(map(is_blank, sheet.find_distinct_cells("action"))):
        return sheet, []
    is_terminal = np.fromiter(map(is_blank, action_cells), bool, len(action_cells))
    action_rows = sheet.select_rows(np.flatnonzero(~is_terminal))
    terminal_rows = sheet.select_rows(np.flatnonzero(is_terminal))
    nonterminal_states = set(action_rows.read_labels("state"))
    terminal_states = list(terminal_rows.read_labels("state"))
    next_states: Column = terminal_states
    if "next_state" in terminal_rows.columns:
        next_states = terminal_rows.read_labels("next_state", allow_blank=True)
    for index, state in enumerate(terminal_states):
        if state in nonterminal_states or next_states[index] not in (state, ""):
            raise build_input_error(terminal_rows.locator(index), "the action is missing")
    for key in REWARD_HEADINGS.keys() & terminal_rows.columns.keys():
        nonzero_indices = np.flatnonzero(terminal_rows.read_numbers(key, default=0))
        if len(nonzero_indices):
            raise build_input_error(
                terminal_rows.locator(int(nonzero_indices[0])),
                f"a terminal state has no action, so it cannot have a {key}; add that to the transitions into it",
            )
    return action_rows, terminal_states


def concatenate_transitions(sheets: list[SheetTransitions], name: str) -> SheetTransitions:
    """Concatenate the transitions of the per-action `sheets` of the file `name`. They must have the same columns."""
    if len(sheets) == 1:
        return sheets[0]
    keys = sheets[0].columns.keys()
    mismatched_keys = {key for sheet in sheets for key in sheet.columns.keys() ^ keys}
    if mismatched_keys:
        raise build_input_error(name, f"only some of the sheets have a column for {min(mismatched_keys)}")
    row_offsets = [0, *accumulate(len(sheet.columns["state"]) for sheet in sheets)]

    def locate_row(index: int) -> str:
        sheet_index = bisect_right(row_offsets, index) - 1
        return sheets[sheet_index].locator(index - row_offsets[sheet_index])

    columns: dict[str, Column] = {
        key: list(chain.from_iterable(values.read_list(sheet.columns[key], name) for sheet in sheets)) for key in keys
    }
    header_states = [state for sheet in sheets for state in sheet.header_states]
    return SheetTransitions(columns, locate_row, [], header_states)
