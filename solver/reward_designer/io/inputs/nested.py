"""Parsing of transitions in nested containers, indexed by state and then by action."""

from collections.abc import Iterable, Mapping
from typing import Any

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.transitions import TransitionTable

OUTCOME_FORMAT = "[probability, next_state, reward, terminated]"


def read_nested_table(transitions: Any, where: str) -> TransitionTable:
    """Return the transitions in `transitions[state][action]`, where each level is a mapping or a list.

    An action's value is a mapping of probabilities by next state, a single next state, or Gymnasium's list of
    outcomes. A state without actions is terminal.
    """
    state_column = []
    action_column = []
    outcome_rows: list[Any] = []
    terminal_states = []
    widths: tuple[int, ...] = (4,)  # shorter rows from the user have no standard column order
    for state, outcomes_by_action in _iterate_items(transitions, where):
        if outcomes_by_action is None or (isinstance(outcomes_by_action, dict | list) and not outcomes_by_action):
            terminal_states.append(state)
            continue
        for action, outcomes in _iterate_items(outcomes_by_action, where, state):
            if not (isinstance(outcomes, list | tuple) and outcomes):
                outcomes = _convert_to_outcome_rows(outcomes, where, state, action)
                widths = (2, 3, 4)
            state_column += [state] * len(outcomes)
            action_column += [action] * len(outcomes)
            outcome_rows += outcomes

    def locate_row(row: int) -> str:
        return values.format_key_path(where, [state_column[row], action_column[row]])

    columns = values.read_columns(outcome_rows, locate_row, widths, OUTCOME_FORMAT)
    return TransitionTable(
        where,
        locate_row,
        state=state_column,
        action=action_column,
        next_state=columns[1],
        probability=columns[0],
        reward=columns[2] if len(columns) > 2 else None,
        terminated=values.read_flags(columns[3], locate_row) if len(columns) > 3 else None,
        terminal=terminal_states,
    )


def _convert_to_outcome_rows(outcomes: Any, where: str, state: object, action: object) -> list[tuple[Any, ...]]:
    """Return a mapping by next state, or a single next state, as rows (probability, next_state[, reward])."""
    if isinstance(outcomes, Mapping):
        return [  # the test for float avoids a function call in the common case
            (entry, next_state) if type(entry) is float else _build_outcome_row(next_state, entry)
            for next_state, entry in outcomes.items()
        ]
    if isinstance(outcomes, str | int):
        return [(1.0, outcomes)]
    raise build_input_error(
        values.format_key_path(where, [state, action]),
        f"expected probabilities by next state, or rows {OUTCOME_FORMAT}, not {quote_value(outcomes)}",
    )


def _build_outcome_row(next_state: Any, entry: Any) -> tuple[Any, ...]:
    """Return the row for an `entry` that is a probability or [probability, reward]."""
    if values.is_list(entry) and len(entry) == 2:
        probability, reward = entry
        return probability, next_state, reward
    return entry, next_state


def _iterate_items(container: Any, where: str, *keys: object) -> Iterable[tuple[Any, Any]]:
    """Return the (key, value) items of the mapping, or the (index, value) items of the list, at `where[*keys]`."""
    if isinstance(container, Mapping):
        return container.items()
    return enumerate(values.read_list(container, values.format_key_path(where, keys), "an object or a list"))
