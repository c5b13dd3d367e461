"""Parsing of spreadsheet cells: labels, and numbers with digit grouping, percent signs, fractions or currency signs."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs.values import Column, Locator

_DIGITS_TO_ASCII = str.maketrans("０１２３４５６７８９", "0123456789")
_NUMBER_TO_ASCII = _DIGITS_TO_ASCII | str.maketrans("−–－．，％", "---.,%")
_INTEGER_LABEL_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,49})(\.0+|(\.[0-9]{1,30})?[eE]\+[0-4][0-9])?")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234
_DECIMAL_PATTERN = re.compile(r"[-+]?(?:\d[\d.,\s]*)?([.,])(\d+)(?:[eE][-+]?\d+)?\s?%?")
_CURRENCY_PATTERN = re.compile(r"\s?[$€£¥₹]\s*")


@dataclass(frozen=True)
class UncomputedFormula:
    """A placeholder for a formula whose result the workbook does not store. It is an error only if it is read."""

    reference: str


def check_formulas_computed(cells: Iterable[Any], locator: Locator) -> None:
    """Raise `InvalidInput` for the first `UncomputedFormula` in `cells`."""
    for index, cell in enumerate(cells):
        if isinstance(cell, UncomputedFormula):
            raise build_input_error(
                locator(index),
                f"the formula in cell {cell.reference} has no computed value; "
                "open the file in a spreadsheet, recalculate it and save it",
            )


def is_number(cell: Any) -> bool:
    """Return whether `cell` can be parsed as a number, with either decimal mark."""
    for decimal_mark in ".,":
        with suppress(ValueError, ArithmeticError):
            _parse_number(str(cell), decimal_mark)
            return True
    return False


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is an empty or whitespace-only string."""
    return isinstance(cell, str) and not cell.strip()


def parse_label(cell: Any) -> Any:
    """Return the label in `cell` as stripped NFC text. Other objects, such as tuples, are returned unchanged.

    Integers get one spelling: 3.0, "3.0e+00" and a full-width 3 all become "3". None becomes "".
    """
    if not isinstance(cell, str):
        if isinstance(cell, np.generic):
            cell = cell.item()
        if type(cell) is float and cell.is_integer():
            return f"{cell:.0f}"
        if isinstance(cell, int | float):
            return str(cell)
        if cell is None:
            return ""
        return _get_error_text(cell) or cell
    text = unicodedata.normalize("NFC", cell.strip())
    ascii_text = text if text.isascii() else text.translate(_DIGITS_TO_ASCII)
    if _INTEGER_LABEL_PATTERN.fullmatch(ascii_text):
        number = Decimal(ascii_text)
        if number == int(number):
            return str(int(number))
    return text


def _get_error_text(cell: Any) -> str | None:
    """Return the text of a workbook's error value, such as #DIV/0!, or None for any other cell."""
    return cell.value if type(cell).__name__ == "CellError" else None


def detect_decimal_mark(columns: Iterable[Column], delimiter: str) -> str | None:
    """Return the decimal mark of the first unambiguous number in `columns`, or None if it cannot be determined."""
    has_commas = False
    for cell in chain.from_iterable(column for column in columns if isinstance(column, list)):
        if isinstance(cell, str) and ("." in cell or "," in cell):
            has_commas = has_commas or "," in cell
            text = _normalize_number_text(cell)
            match = _DECIMAL_PATTERN.fullmatch(text)
            if match and text.count(match[1]) == 1 and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
                return match[1]
    return None if has_commas or delimiter == ";" else "."


def parse_numbers(
    cells: Column, decimal_mark: str | None, default: float | None, description: str, locator: Locator
) -> Floats:
    """Parse a column of cells as numbers.

    Args:
        cells: Numbers, or their text.
        decimal_mark: "." or ",". If None, an ambiguous number such as 1,234 is an error.
        default: The value of an empty cell or a dash. If None, such a cell is an error.
        description: The column's name in error messages.
        locator: Maps a row index to its location.
    """
    if isinstance(cells, np.ndarray):
        return cells.astype(float)
    castable_types = {int, float, str} if decimal_mark == "." else {int, float}
    if set(map(type, cells)) <= castable_types:
        with suppress(ValueError, OverflowError):
            return np.array(cells, dtype=float)

    # Parse each distinct text once.
    keys = [cell if type(cell) is str or type(cell) is float else str(parse_label(cell)) for cell in cells]
    number_by_text: dict[str, float] = {}
    for index, text in enumerate(keys):
        if type(text) is not str or text in number_by_text:
            continue
        if decimal_mark is None and _AMBIGUOUS_NUMBER_PATTERN.fullmatch(_normalize_number_text(text)):
            raise build_input_error(
                locator(index),
                f"the {description} {quote_value(text)} could be a decimal or thousands; "
                "remove the thousands separator, or add a trailing 0 to the decimal",
            )
        if default is not None and _normalize_number_text(text) in ("", "-"):
            number_by_text[text] = default
            continue
        try:
            number_by_text[text] = _parse_number(text, decimal_mark or ".")
        except ValueError, ArithmeticError:
            check_formulas_computed(cells[: index + 1], locator)
            problem = f"{quote_value(text)} is not a number like the file's others" if text.strip() else "is missing"
            raise build_input_error(locator(index), f"the {description} {problem}") from None
    return np.array([number_by_text[key] if type(key) is str else key for key in keys])


def _normalize_number_text(cell: str) -> str:
    """Remove currency signs, and convert accounting notation: (200) to -200, and $- to 0."""
    text, currency_sign_count = _CURRENCY_PATTERN.subn("", cell.strip().translate(_NUMBER_TO_ASCII))
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    return "0" if currency_sign_count and text == "-" else text


def _parse_number(cell: str, decimal_mark: str) -> float:
    """Parse a decimal number, a percentage or a fraction. Raise `ValueError` or `ArithmeticError` if it is none."""
    group_separator = "," if decimal_mark == "." else "."
    text = _normalize_number_text(cell)
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group_separator}\s'’]\d{{3}})+([{decimal_mark}]\d*)?", text):
        text = re.sub(rf"[{group_separator}\s'’]", "", text)
    if group_separator in text:
        raise ValueError(text)
    text = text.replace(decimal_mark, ".")
    if text.endswith("%"):
        return float(text[:-1]) / 100
    return float(Fraction(text) if "/" in text else text)
