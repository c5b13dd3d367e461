"""Vectorized validation of columns of numbers, flags and labels, with errors that name the invalid value's location."""

import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.errors import build_input_error, quote_value, suggest_spelling
from reward_designer.mdp.labels import Label, Labels, ModelState, make_label

type Column = Sequence[Any] | np.ndarray
type Locator = Callable[[int], str]  # maps a row index to the `where` of an error

MAX_MAGNITUDE = 1e50  # products and sums of such numbers do not overflow
MAX_UNVECTORIZED_LABEL_COUNT = 1000  # longer lists of integer labels are factorized with NumPy


def build_item_locator(where: str) -> Locator:
    """Return a locator that maps index i to `where[i]`."""
    return lambda index: f"{where}[{index}]"


def format_key_path(where: str, keys: Sequence[object]) -> str:
    """Return the location `where[key][key]…` of a value in nested containers."""
    return where + "".join(f"[{quote_value(key)}]" for key in keys)


def is_list(value: object) -> bool:
    """Return whether `value` is a list, a tuple, a range or an array with at least one axis."""
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_numeric_array(value: object) -> bool:
    """Return whether `value` is an array of booleans, integers or floats."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def read_list(value: Any, where: str, expected: str = "a list") -> Sequence[Any]:
    """Return `value` as a Python sequence, or raise an error that describes the `expected` type."""
    if not is_list(value):
        raise build_input_error(where, f"expected {expected}, not {quote_value(value)}")
    items: Sequence[Any] = value.tolist() if isinstance(value, np.ndarray) else value
    return items


def read_columns(rows: Sequence[Any], locator: Locator, widths: tuple[int, ...], row_format: str) -> list[Column]:
    """Transpose `rows` into columns. Rows that are shorter than the longest are padded with 0.

    Args:
        rows: The rows to transpose.
        locator: Maps a row index to its location.
        widths: The valid row lengths, which differ by at most 2.
        row_format: The description of a valid row, for errors.
    """
    if not set(map(type, rows)) <= {list, tuple}:
        rows = [read_list(row, locator(index), f"a row {row_format}") for index, row in enumerate(rows)]
    actual_widths = set(map(len, rows))
    if not actual_widths <= set(widths):
        index = next(index for index, row in enumerate(rows) if len(row) not in widths)
        raise build_input_error(locator(index), f"expected a row {row_format}, not {quote_value(rows[index])}")
    if len(actual_widths) > 1:
        rows = [(*row, 0, 0) for row in rows]
    column_count = max(actual_widths, default=min(widths))
    return [list(map(itemgetter(column_index), rows)) for column_index in range(column_count)]


def read_numbers(column: Column, locator: Locator, allow_booleans: bool = False) -> Floats:
    """Return `column` as floats of magnitude at most `MAX_MAGNITUDE`.

    Strings are rejected. So are booleans, unless `allow_booleans` is set or `column` is a boolean array.
    """
    boolean_types = {bool, np.bool_} if allow_booleans else set()
    if is_numeric_array(column) or all(map(_is_number_type, set(map(type, column)) - boolean_types)):
        with suppress(OverflowError):
            numbers = np.asarray(column, dtype=float)
            if (np.abs(numbers) <= MAX_MAGNITUDE).all():
                return numbers
    items = read_list(column, "")
    index = next(index for index, item in enumerate(items) if not (_is_number(item) or type(item) in boolean_types))
    raise build_input_error(
        locator(index), f"expected a finite number (within ±{MAX_MAGNITUDE:g}), not {quote_value(items[index])}"
    )


def _is_number_type(value_type: type) -> bool:
    return value_type is not bool and issubclass(value_type, Real)


def _is_number(value: Any) -> bool:
    return _is_number_type(type(value)) and bool(abs(value) <= MAX_MAGNITUDE)


def read_flags(column: Column, locator: Locator) -> Mask:
    """Return a column of booleans, or of 0 and 1, as a mask."""
    if is_numeric_array(column) and np.ndim(column) == 1 and np.isin(column, (0, 1)).all():
        return np.array(column, dtype=bool)
    if not set(map(type, column)) <= {bool, np.bool_}:
        for index, flag in enumerate(column):
            if is_list(flag) or flag not in (0, 1):
                raise build_input_error(locator(index), f"terminated must be true or false, not {quote_value(flag)}")
    return np.array(column, dtype=bool)


def read_matrix(rows: Any, where: str, column_count: int) -> Floats:
    """Return `rows` as an array of finite numbers, with shape (len(rows), column_count)."""
    flat_values: Column
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (column_count,):
        flat_values = rows.ravel()
    else:
        rows = [read_list(row, f"{where}[{index}]") for index, row in enumerate(read_list(rows, where))]
        for index, row in enumerate(rows):
            if len(row) != column_count:
                raise build_input_error(f"{where}[{index}]", f"expected {column_count} numbers, not {len(row)}")
        flat_values = list(chain.from_iterable(rows))
    numbers = read_numbers(flat_values, lambda index: format_key_path(where, divmod(index, column_count)))
    return numbers.reshape(len(rows), column_count)


def to_label(value: Any) -> Label | None:
    """Return the canonical label of a string or an integral number (3 for 3.0 and "3"), or None for other values."""
    if type(value) is int:
        return value if abs(value) <= MAX_MAGNITUDE else None
    if isinstance(value, str):
        return make_label(value)
    return int(value) if _is_number(value) and value == int(value) else None


def fold_label(label: object) -> str:
    """Return a key that is equal for labels that differ only in case, Unicode form, padding or trailing periods."""
    return unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".") or str(label)


def _to_hashable_label(value: Any) -> Hashable:
    """Return `value` as a label, a `ModelState` or another hashable such as a tuple, or None if it is invalid."""
    if isinstance(value, dict) and value.keys() == {"model", "state"}:
        model_index = to_label(value["model"])
        state = _to_hashable_label(value["state"])
        if isinstance(model_index, int) and state is not None:
            return ModelState(model_index, make_label(state))
        return None
    if value is None or isinstance(value, str | Real | np.bool_):
        return to_label(value)
    try:
        hash(value)
    except TypeError:
        return None
    return value


def read_labels(column: Column, locator: Locator) -> tuple[list[Any], Ints]:
    """Factorize a column of labels.

    Returns:
        The distinct labels in order of first appearance, and each row's code: the index of its label in that list.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column):
        return _factorize_integers(column)
    items = read_list(column, "")
    item_types = set(map(type, items))
    if item_types == {int} and len(items) > MAX_UNVECTORIZED_LABEL_COUNT:
        with suppress(OverflowError):
            return _factorize_integers(np.fromiter(items, np.int64, len(items)))
    if not item_types <= {int, str}:
        labels = list(map(_to_hashable_label, items))
        if None in labels:
            index = labels.index(None)
            raise build_input_error(
                locator(index), f"{quote_value(items[index])} is not a valid label; use a string or an integer"
            )
        items = labels

    code_by_label: dict[Any, int] = {}
    code_by_item: dict[Any, int] = {}
    for item in dict.fromkeys(items):
        label = make_label(item) if type(item) is str else item
        code_by_item[item] = code_by_label.setdefault(label, len(code_by_label))
    if int in item_types:
        for item in code_by_item:
            if type(item) is int and abs(item) > MAX_MAGNITUDE:
                raise build_input_error(
                    locator(items.index(item)), f"an integer label must be within ±{MAX_MAGNITUDE:g}"
                )
    return list(code_by_label), np.fromiter(map(code_by_item.__getitem__, items), np.intp, len(items))


def _factorize_integers(column: np.ndarray) -> tuple[list[Label], Ints]:
    """Return the result of `read_labels` for a non-empty integer array."""
    row_count = len(column)
    if 0 <= column.min() <= column.max() < 4 * row_count:  # small values index a lookup table, which avoids a sort
        candidates = np.arange(int(column.max()) + 1)
        candidate_indices = column
    else:
        candidates, candidate_indices = np.unique(column, return_inverse=True)
    first_rows = np.full(len(candidates), row_count)
    np.minimum.at(first_rows, candidate_indices, np.arange(row_count))
    order = np.argsort(first_rows, kind="stable")
    label_count = np.count_nonzero(first_rows < row_count)
    return candidates[order[:label_count]].tolist(), np.argsort(order)[candidate_indices]


def find_label_indices(column: Column, known_labels: Labels, kind: str, locator: Locator) -> Ints:
    """Return the index in `known_labels` of each value. `kind`, such as "state", names an unknown one in the error."""
    labels, codes = read_labels(column, locator)
    return map_codes_to_indices(labels, codes, known_labels, kind, locator)


def map_codes_to_indices(labels: list[Any], codes: Ints, known_labels: Labels, kind: str, locator: Locator) -> Ints:
    """Return the result of `find_label_indices` for a column that `read_labels` has already factorized."""
    indices = known_labels.find_indices(labels)[codes]
    if (indices < 0).any():
        row = int(np.argmin(indices))
        label = labels[codes[row]]
        suggestion = suggest_spelling(label, known_labels)
        raise build_input_error(locator(row), f"unknown {kind} {quote_value(label)}{suggestion}")
    return indices


def check_unique(codes: Ints, column: Column, locator: Locator) -> None:
    """Raise `InvalidInput` at the first row of `column` whose code repeats that of an earlier row."""
    _, first_rows = np.unique(codes, return_index=True)
    is_duplicate = np.ones(len(codes), dtype=bool)
    is_duplicate[first_rows] = False
    if is_duplicate.any():
        row = int(np.argmax(is_duplicate))
        raise build_input_error(locator(row), f"{quote_value(column[row])} is given twice")


def read_distinct_labels(value: Any, where: str) -> Labels:
    """Return a list of labels in its order, and reject duplicates."""
    column = read_list(value, where)
    locator = build_item_locator(where)
    labels, codes = read_labels(column, locator)
    check_unique(codes, column, locator)
    return Labels.from_originals(labels)


def read_keyed_values(value: Any, known_labels: Labels, kind: str, where: str) -> tuple[Ints, Sequence[Any], Locator]:
    """Read a mapping by label, or a list with one entry for each of `known_labels`.

    Returns:
        Each entry's index in `known_labels`, the unvalidated entries, and their locator.
    """
    if isinstance(value, Mapping):
        keys = list(value)

        def locate_key(index: int) -> str:
            return format_key_path(where, [keys[index]])

        indices = find_label_indices(keys, known_labels, kind, locate_key)
        check_unique(indices, keys, locate_key)
        return indices, list(value.values()), locate_key
    entries = read_list(value, where, f"a list in {kind} order or an object by {kind}")
    if len(entries) != len(known_labels):
        raise build_input_error(where, f"expected {len(known_labels)} entries, one per {kind}, not {len(entries)}")
    return np.arange(len(known_labels)), entries, build_item_locator(where)


def read_numbers_by_label(value: Any, known_labels: Labels, kind: str, where: str) -> Floats:
    """Return a number for each of `known_labels`, from a list or a mapping. Labels that a mapping omits get 0."""
    indices, entries, locator = read_keyed_values(value, known_labels, kind, where)
    numbers = np.zeros(len(known_labels))
    numbers[indices] = read_numbers(entries, locator)
    return numbers


def interleave_columns(first: Column, second: Column) -> Column:
    """Return [first[0], second[0], first[1], second[1], …]."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.column_stack([first, second]).ravel()
    first_items = read_list(first, "")
    interleaved: list[Any] = [None] * (2 * len(first_items))
    interleaved[::2] = first_items
    interleaved[1::2] = read_list(second, "")
    return interleaved
