"""Detection of a model, a policy, features, a reward or a potential in a worksheet that would not be read."""

from itertools import chain

from reward_designer.errors import build_input_error
from reward_designer.io.files.cells import parse_label
from reward_designer.io.files.grids import Grid
from reward_designer.io.files.parts import POLICY_ALIASES, POTENTIAL_ALIASES, REWARD_ALIASES
from reward_designer.io.inputs import values
from reward_designer.io.inputs.headings import TRANSITION_HEADINGS, is_ignored_heading, normalize_heading
from reward_designer.io.inputs.transitions import TransitionTable

ALIAS_TABLES = TRANSITION_HEADINGS, POLICY_ALIASES, REWARD_ALIASES, POTENTIAL_ALIASES
STATE_KEYS = {"state", "next_state"}
VALUE_KEYS = {"action", "probability", "count", "reward", "cost", "potential"}


def check_no_unread_tables(unread_grids: list[Grid], model: TransitionTable) -> None:
    """Raise `InvalidInput` if one of `unread_grids` contains a table about `model`."""
    if not unread_grids:
        return
    states = _fold_labels(model.state, model.next_state)
    actions = _fold_labels(model.action)
    for grid in unread_grids:
        if _contains_table(grid, states, actions):
            grid.check_visible()
            raise build_input_error(
                grid.name,
                "holds a table, but its title does not identify the kind; "
                "title it policy, features, rewards, costs or potential, or remove it",
            )


def _fold_labels(*columns: values.Column) -> set[str]:
    labels = set(chain.from_iterable(values.read_list(column, "") for column in columns))
    return set(map(values.fold_label, labels))


def _contains_table(grid: Grid, states: set[str], actions: set[str]) -> bool:
    """Return whether `grid` has standard headings, or a column of the model's case-folded `states`."""
    rows = [[values.fold_label(parse_label(cell)) for cell in row.cells] for row in grid.iterate_header_candidates()]
    for row_index, headings in enumerate(rows[:-1]):
        keys_by_column = [{aliases.resolve_heading(heading) for aliases in ALIAS_TABLES} for heading in headings]
        keys = set().union(*keys_by_column)
        if keys & VALUE_KEYS and (keys & STATE_KEYS or "feature" in map(normalize_heading, headings)):
            return True
        # Otherwise look for a column of states, beside a column per feature, action or next state.
        used_columns = {
            column for column, heading in enumerate(headings) if heading and not is_ignored_heading(heading)
        }
        label_columns = {column for column in used_columns if headings[column] in states or headings[column] in actions}
        later_rows = rows[row_index + 1 :]
        for column, heading in enumerate(headings):
            is_state_column = bool(keys_by_column[column] & STATE_KEYS) and len(used_columns) > 1
            is_matrix_corner = column + 1 in label_columns and not heading.replace(".", "").lstrip("-").isdigit()
            if (is_state_column or is_matrix_corner) and any(row[column] in states for row in later_rows):
                return True
    return False
