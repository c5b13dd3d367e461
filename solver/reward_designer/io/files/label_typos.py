"""Detection of mistyped and missing labels that would silently add a state or an action to a model."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.transitions import TransitionTable
from reward_designer.io.inputs.values import Column

MISSING_VALUE_PATTERN = re.compile(r"nan|-?inf|n/a|<na>|#[a-z/0]+[!?]|#n/a")


def check_label_typos(table: TransitionTable) -> None:
    """Raise `InvalidInput` for a label in `table` that is probably a typo or a missing value.

    Probabilities must sum to 1, which exposes most typos. Transition counts have no such constraint, so all their
    labels are checked.
    """
    if table.has_counts:
        _check_count_labels(table, {"state": table.state, "next_state": table.next_state})
        _check_count_labels(table, {"action": table.action})
    else:
        _check_split_states(table)


def describe_near_duplicate(key: str, label: Any, other_label: Any) -> str:
    """Return the error message for two labels of the column `key` that are equal after `fold_label`."""
    return (
        f"the {key} {quote_value(label)} is nearly the same as {quote_value(other_label)}; "
        "use one spelling, or rename one"
    )


def _check_split_states(table: TransitionTable) -> None:
    """Reject a state that has no incoming transition, and only actions that a nearly identical state lacks.

    A mistyped state in an action's only row leaves every sum of probabilities at 1.
    """
    if not isinstance(table.state, list):
        return
    next_states = set(values.read_list(table.next_state, table.where))
    unentered_states = [state for state in dict.fromkeys(table.state) if state not in next_states]
    if not unentered_states:
        return
    next_state_by_folded_label = {values.fold_label(state): state for state in next_states}
    near_duplicates = {}
    for state in unentered_states:
        similar_state = next_state_by_folded_label.get(values.fold_label(state))
        if similar_state is not None:
            near_duplicates[state] = similar_state
    if not near_duplicates:
        return
    actions_by_state = defaultdict[Any, set[Any]](set)
    for state, action in zip(table.state, table.action, strict=True):
        actions_by_state[state].add(action)
    for state, similar_state in near_duplicates.items():
        other_actions = actions_by_state[similar_state]
        if state != str(similar_state) and other_actions and actions_by_state[state].isdisjoint(other_actions):
            problem = describe_near_duplicate("state", state, similar_state)
            raise build_input_error(table.locator(table.state.index(state)), problem)


def _check_count_labels(table: TransitionTable, columns: dict[str, Column]) -> None:
    """Reject near-duplicate labels across `columns`, and missing values other than a terminating step's next state."""
    label_by_folded_label: dict[str, Any] = {}
    for key, labels in columns.items():
        if not isinstance(labels, list):  # an array of integers
            continue
        for label in dict.fromkeys(labels):
            folded_label = values.fold_label(label)
            first_label = label_by_folded_label.setdefault(folded_label, label)
            if first_label != label:
                problem = describe_near_duplicate(key, label, first_label)
                raise build_input_error(table.locator(labels.index(label)), problem)
            if not MISSING_VALUE_PATTERN.fullmatch(folded_label):
                continue
            is_invalid = np.array([cell == label for cell in labels])
            if key == "next_state" and table.terminated is not None:
                is_invalid &= ~table.terminated
            if is_invalid.any():
                raise build_input_error(
                    table.locator(int(is_invalid.argmax())), f"the {key} {quote_value(label)} is a missing value"
                )
