"""Reading of an MDP's transitions from grids: one sheet with an action column, or one sheet per action."""

import re
from dataclasses import replace
from typing import Any

from reward_designer.errors import build_input_error, quote_values
from reward_designer.io.files.cells import is_blank, parse_label
from reward_designer.io.files.grids import Block, Grid, HeaderCandidate
from reward_designer.io.files.label_typos import check_label_typos
from reward_designer.io.files.sheet_transitions import concatenate_transitions, read_block_transitions
from reward_designer.io.files.sheets import find_header, read_block
from reward_designer.io.files.unread_sheets import check_no_unread_tables
from reward_designer.io.inputs import values
from reward_designer.io.inputs.columns import read_column_table
from reward_designer.io.inputs.headings import (
    COMMENT_HEADING_PATTERN,
    KEY_HEADINGS,
    TRANSITION_HEADINGS,
    normalize_heading,
)
from reward_designer.io.inputs.invisible import validate_labels, validate_table_labels
from reward_designer.io.inputs.transitions import TransitionTable

NUMERIC_TEXT_PATTERN = re.compile(r"[-\d.,e]+")


def read_sheet_model(grids: list[Grid], name: str) -> TransitionTable:
    """Read the transitions from the one grid that has an action column, or else from a grid per action.

    Args:
        grids: The file's grids, except those titled as a policy, features, a reward or a potential.
        name: The file's name in error messages.
    """
    visible_grids = [grid for grid in grids if not grid.is_hidden]
    model_grids = [grid for grid in visible_grids if len(grids) == 1 or _has_action_column(grid)]
    if len(model_grids) > 1:
        raise build_input_error(
            name,
            f"the sheets {quote_values(grid.title for grid in model_grids)} each hold a model; "
            "keep one, or title the other policy, features, rewards or costs",
        )
    if model_grids:
        used_grids = model_grids
        block = read_block(model_grids[0], TRANSITION_HEADINGS, ("state", "action"), ["next_state"])
        transitions = read_block_transitions(block, None)
    else:
        block_by_grid = _find_action_blocks(grids, name)
        used_grids = list(block_by_grid)
        transitions = concatenate_transitions(
            [read_block_transitions(block, parse_label(grid.title)) for grid, block in block_by_grid.items()], name
        )
    table = read_column_table(transitions.columns, name, transitions.locator)
    table = replace(table, states=transitions.header_states, terminal=transitions.terminal_states)
    check_no_unread_tables([grid for grid in grids if grid not in used_grids], table)
    validate_table_labels(table)
    validate_labels({"episode": transitions.columns.get("episode", [])}, transitions.locator)
    check_label_typos(table)
    return table


def _has_action_column(grid: Grid) -> bool:
    """Return whether `grid` has state and action columns. A state named "a" in a matrix's header is not an action."""
    if find_header(grid, TRANSITION_HEADINGS, (*KEY_HEADINGS, "probability")):
        return True
    header = find_header(grid, TRANSITION_HEADINGS, ("state", "action"))
    if not header or sum(not is_blank(cell) for cell in header.cells) < 3:
        return False
    action_heading = next(cell for cell in header.cells if TRANSITION_HEADINGS.resolve_heading(cell) == "action")
    other_rows = (row for row in grid.iterate_header_candidates() if row.cells is not header.cells)
    row_labels = {label for _, label in map(_find_first_label, other_rows)}
    return parse_label(action_heading) not in row_labels


def _find_first_label(row: HeaderCandidate) -> tuple[int, Any]:
    """Return the column index and the label of a row's first non-empty cell, or (0, "") for an empty row."""
    for column_index, cell in enumerate(row.cells):
        if not is_blank(cell):
            return column_index, parse_label(cell)
    return 0, ""


def _find_action_blocks(grids: list[Grid], name: str) -> dict[Grid, Block]:
    """Return the block of each visible grid that holds one action's transitions. There must be at least one."""
    block_by_grid = {}
    for grid in grids:
        block = None if grid.is_hidden else _find_action_block(grid)
        if block:
            block_by_grid[grid] = block
    if not block_by_grid:
        hidden_titles = quote_values(grid.title for grid in grids if grid.is_hidden)
        remedy = f"; the hidden sheet {hidden_titles} is not read until you unhide it" if hidden_titles else ""
        raise build_input_error(name, f"no sheet holds the transitions{remedy}")
    return block_by_grid


def _find_action_block(grid: Grid) -> Block | None:
    """Return one action's transition matrix or its rows of state and next state, or None for a sheet of comments."""
    if block := _find_matrix_block(grid):
        return block
    if header := find_header(grid, TRANSITION_HEADINGS, ("state", "next_state")):
        return header.read_block()
    has_comment_title = COMMENT_HEADING_PATTERN.fullmatch(normalize_heading(grid.title))
    if has_comment_title or not find_header(grid, TRANSITION_HEADINGS, ()):
        return None
    grid.check_headers_computed()
    raise build_input_error(
        grid.name,
        "expected the columns state, action and next_state; or, in a sheet per action, "
        "the states down the first column and the next states along the header",
    )


def _find_matrix_block(grid: Grid) -> Block | None:
    """Return the block under the first row that repeats the first label of a later row, as a matrix's header does."""
    rows = list(grid.iterate_header_candidates())
    for row_index, header in enumerate(rows):
        headings = list(map(parse_label, header.cells))
        for column_index, state in map(_find_first_label, rows[row_index + 1 :]):
            next_states = map(values.fold_label, headings[column_index + 1 :])
            if state == "" or values.fold_label(state) not in next_states:
                continue
            if NUMERIC_TEXT_PATTERN.fullmatch(str(headings[column_index])):  # a data row, not a header
                continue
            block = header.read_block()
            if "state" in map(TRANSITION_HEADINGS.resolve_heading, headings[: column_index + 1]):
                return block
            return replace(block, headings=["state", *block.headings[1:]])
    return None
