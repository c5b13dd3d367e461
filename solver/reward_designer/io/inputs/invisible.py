"""Rejection of labels with control or invisible characters, which would create an unintended state or action."""

import re
from collections.abc import Mapping

import numpy as np

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs.transitions import TransitionTable
from reward_designer.io.inputs.values import Column, Locator

# Control characters, and those of Unicode's default ignorable code points that no script needs inside a name.
_FORBIDDEN_PATTERN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u115f\u1160\u200b\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0"
    "\ufff0-\ufffb\ufffe\uffff\ud800-\udfff]"
)
# Line breaks, unusual spaces, joiners, direction marks, variation selectors and tags, which valid text may contain.
_CONTEXTUAL_PATTERN = re.compile(
    "[\t\n\r\xa0\u034f\u061c\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200a\u200c-\u200f\u2028\u2029\u202f\u205f\u2800"
    "\u3000\ufe00-\ufe0f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)


def validate_table_labels(table: TransitionTable) -> None:
    """Apply `validate_labels` to the states and to the actions of `table`."""
    validate_labels({"state": table.state, "next_state": table.next_state}, table.locator)
    validate_labels({"action": table.action}, table.locator)


def validate_labels(columns: Mapping[str, Column], locator: Locator) -> None:
    """Reject a label that has a forbidden character, or that differs from another only in invisible ones.

    Args:
        columns: Columns with a common set of labels, by name.
        locator: Maps a row index to its location.
    """
    if all(map(_is_printable_ascii, columns.values())):
        return
    column_name_by_label: dict[str, str] = {}
    for column_name, column in columns.items():
        column_name_by_label = dict.fromkeys(_get_text_labels(column), column_name) | column_name_by_label
    all_text = "".join(column_name_by_label)
    if not (_FORBIDDEN_PATTERN.search(all_text) or _CONTEXTUAL_PATTERN.search(all_text)):
        return
    label_by_appearance = {label: label for label in column_name_by_label}
    for label, column_name in column_name_by_label.items():
        if problem := _describe_problem(label, label_by_appearance):
            cells = columns[column_name]
            row = next(row for row, cell in enumerate(cells) if isinstance(cell, str) and cell == label)
            raise build_input_error(locator(row), f"the {column_name} {quote_value(label)} {problem}")


def _is_printable_ascii(column: Column) -> bool:
    """Return whether `column` has only printable ASCII strings. This fast path hashes no label."""
    try:
        text = "".join(column)
    except TypeError:
        return False
    return text.isascii() and text.isprintable()


def _get_text_labels(column: Column) -> list[str]:
    """Return the strings in `column`, deduplicated if all its values are hashable."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind not in "UO":
            return []
        column = column.tolist()
    try:
        distinct_labels = dict.fromkeys(column)
    except TypeError:  # an unhashable value, which `read_labels` reports
        return [label for label in column if isinstance(label, str)]
    return [label for label in distinct_labels if isinstance(label, str)]


def _describe_problem(label: str, label_by_appearance: dict[str, str]) -> str | None:
    """Return why `label` is invalid, or None. Add its possible renderings to `label_by_appearance`."""
    if match := _FORBIDDEN_PATTERN.search(label):
        return f"has the control or invisible character U+{ord(match[0]):04X}; remove it"
    match = _CONTEXTUAL_PATTERN.search(label)
    if not match:
        return None
    character = f"U+{ord(match[0][0]):04X}"
    for replacement in "", " ":
        appearance = _CONTEXTUAL_PATTERN.sub(replacement, label)
        if not appearance:
            return f"has only invisible characters, such as {character}"
        other_label = label_by_appearance.setdefault(appearance, label)
        if other_label != label:
            return (
                f"differs from {quote_value(other_label)} only in invisible characters, such as {character}; "
                "use one spelling"
            )
    return None
