"""Header detection, and access to a grid's columns by standard name as labels, numbers or booleans."""

import datetime
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.errors import build_input_error, quote_value, quote_values
from reward_designer.io.files.cells import (
    UncomputedFormula,
    check_formulas_computed,
    detect_decimal_mark,
    is_blank,
    is_number,
    parse_label,
    parse_numbers,
)
from reward_designer.io.files.grids import SUPPORTED_FORMATS_MESSAGE, Block, Grid, HeaderCandidate
from reward_designer.io.inputs import values
from reward_designer.io.inputs.headings import (
    COMMENT_HEADING_PATTERN,
    ROW_INDEX_HEADINGS,
    HeadingAliases,
    normalize_heading,
)
from reward_designer.io.inputs.values import Column, Locator

LABEL_COLUMNS = ("state", "action", "next_state", "feature", "episode")
NUMERIC_COLUMNS = ("probability", "count", "reward", "cost", "value", "potential")
ERROR_VALUE_PATTERN = re.compile(r"#[A-Z/0_]+[!?]|#N/A")
EMPTY_UNIT_PATTERN = re.compile(r"[(\[]?[-–—]?[)\]]?")
BOOLEAN_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def find_header(grid: Grid, aliases: HeadingAliases, required_keys: Sequence[str]) -> HeaderCandidate | None:
    """Return the first row that has at least two non-empty cells and a heading for each of `required_keys`."""
    for candidate in grid.iterate_header_candidates():
        heading_count = sum(not is_blank(cell) for cell in candidate.cells)
        if heading_count > 1 and set(map(aliases.resolve_heading, candidate.cells)).issuperset(required_keys):
            return candidate
    return None


def read_block(
    grid: Grid, aliases: HeadingAliases, required_keys: Sequence[str], suggested_keys: Sequence[str] = ()
) -> Block:
    """Return the block under the header that has `required_keys`.

    Raises:
        InvalidInput: There is no such header. The message also names the missing `suggested_keys`.
    """
    if header := find_header(grid, aliases, required_keys):
        return header.read_block()
    grid.check_headers_computed()
    expected_keys = [*required_keys, *suggested_keys]
    matches = (
        set(map(aliases.resolve_heading, candidate.cells)).intersection(expected_keys)
        for candidate in grid.iterate_header_candidates()
    )
    best_match = max(matches, key=len, default=())
    missing_keys = [key for key in expected_keys if key not in best_match]
    if best_match and missing_keys:
        raise build_input_error(grid.name, f"the header has no column for {' or '.join(missing_keys)}")
    column_names = ", ".join(expected_keys) or "of features"
    raise build_input_error(
        grid.name, f"has no header row with the columns {column_names}. {SUPPORTED_FORMATS_MESSAGE}"
    )


def select_cells(cells: Column, indices: Ints) -> Column:
    """Return `cells[indices]`, for a list as for an array."""
    if isinstance(cells, np.ndarray):
        return cells[indices]
    return list(map(cells.__getitem__, indices.tolist()))


@dataclass(frozen=True)
class Sheet:
    """A block whose headings have been resolved to standard names.

    Attributes:
        name: The sheet's location in error messages.
        columns: The recognized columns, by standard name.
        extra_columns: The other columns, by heading. Comment columns are dropped.
        locator: Maps a row index to its location.
        delimiter: The CSV delimiter, which is evidence of the decimal mark.
    """

    name: str
    columns: dict[str, Column]
    extra_columns: dict[Any, Column]
    locator: Locator
    delimiter: str

    @classmethod
    def from_grid(cls, grid: Grid, aliases: HeadingAliases, required_keys: Sequence[str]) -> Self:
        """Create the sheet under the first header in `grid` that has `required_keys`."""
        block = read_block(grid, aliases, required_keys)
        return cls.from_block(block, list(map(aliases.resolve_heading, block.headings)))

    @classmethod
    def from_block(cls, block: Block, keys: Sequence[str | None]) -> Self:
        """Create a sheet from `block` and each column's standard name, or None. A row of units is dropped."""
        columns: dict[str, Column] = {}
        extra_columns: dict[Any, Column] = {}
        for index, (key, heading, cells) in enumerate(zip(keys, block.headings, block.columns, strict=True)):
            if key in columns or (not key and heading in extra_columns):
                raise build_input_error(block.name, f"two columns mean {quote_value(key or heading)}; remove one")
            if key:
                columns[key] = cells
            elif heading != "" and not COMMENT_HEADING_PATTERN.fullmatch(normalize_heading(heading)):
                extra_columns[heading] = cells
            elif heading == "" and index > 0:  # a first column without a heading holds row numbers
                raise build_input_error(
                    block.name, f"the column after {quote_value(block.headings[index - 1])} has values but no heading"
                )
        sheet = cls(block.name, columns, extra_columns, block.locator, block.delimiter)
        row_count = len(block.columns[0])
        if row_count > 1 and sheet._has_units_row():
            return sheet.select_rows(np.arange(1, row_count))
        return sheet

    def _has_units_row(self) -> bool:
        """Return whether the first row has no label and no value, but only dashes or units such as "USD"."""
        first_row = {key: parse_label(cells[0]) for key, cells in (self.extra_columns | self.columns).items()}
        units = {key: cell for key, cell in first_row.items() if not EMPTY_UNIT_PATTERN.fullmatch(str(cell))}
        has_value_columns = bool(self.extra_columns) or not self.columns.keys().isdisjoint(NUMERIC_COLUMNS)
        return has_value_columns and units.keys().isdisjoint(LABEL_COLUMNS) and all(map(_is_unit, units.values()))

    def select_rows(self, indices: Ints) -> Self:
        """Return a sheet with only the rows at `indices`. Their locations are preserved."""
        return replace(
            self,
            columns={key: select_cells(cells, indices) for key, cells in self.columns.items()},
            extra_columns={heading: select_cells(cells, indices) for heading, cells in self.extra_columns.items()},
            locator=lambda index: self.locator(indices[index]),
        )

    def check_no_extra_columns(self, message_suffix: str = "") -> None:
        """Raise `InvalidInput` for an unrecognized column, since dropping it could change the table's meaning."""
        unknown_headings = [
            heading for heading in self.extra_columns if normalize_heading(heading) not in ROW_INDEX_HEADINGS
        ]
        if unknown_headings:
            raise build_input_error(
                self.name,
                f"the column {quote_values(unknown_headings)} is not recognized, and ignoring it could change the "
                f"meaning; remove it, or rename it to a known heading{message_suffix}",
            )

    def find_distinct_cells(self, key: str) -> Iterable[Any]:
        """Return the distinct cells of the column `key`, in order of first appearance."""
        _, distinct_cells = self._index_cells(key)
        return distinct_cells

    def _index_cells(self, key: str) -> tuple[Sequence[Any], Iterable[Any]]:
        """Return a column's cells and its distinct cells, with a workbook's unhashable error values as text."""
        cells = values.read_list(self.columns[key], key)
        try:
            return cells, dict.fromkeys(cells)
        except TypeError:
            cells = [cell if isinstance(cell, Hashable) else parse_label(cell) for cell in cells]
        for index, cell in enumerate(cells):
            try:
                hash(cell)
            except TypeError:
                problem = f"the {key} {quote_value(cell)} is a list or an array; make it text, a number or a tuple"
                raise build_input_error(self.locator(index), problem) from None
        return cells, dict.fromkeys(cells)

    def read_labels(self, key: str, allow_blank: bool = False) -> Column:
        """Parse the column `key` as labels. An empty cell is an error, unless `allow_blank` is set."""
        cells = self.columns[key]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu":
            return cells
        cells, distinct_cells = self._index_cells(key)
        label_by_cell = {cell: parse_label(cell) for cell in distinct_cells}
        # A log needs no next state after termination; `label_typos` checks its other rows.
        has_termination_flags = "terminated" in self.columns or "done" in self.columns
        allows_error_values = key == "next_state" and "probability" not in self.columns and has_termination_flags
        for cell, label in label_by_cell.items():
            if isinstance(label, UncomputedFormula):
                check_formulas_computed(cells, self.locator)
            if isinstance(label, str) and ERROR_VALUE_PATTERN.fullmatch(label) and not allows_error_values:
                problem = f"the {key} {label} is a spreadsheet's error value; correct its formula"
                raise build_input_error(self.locator(cells.index(cell)), problem)
            if label == "" and not allow_blank:
                raise build_input_error(self.locator(cells.index(cell)), f"the {key} is missing")
            if isinstance(label, datetime.date | datetime.time | datetime.timedelta) and key != "episode":
                raise build_input_error(
                    self.locator(cells.index(cell)),
                    f"the {key} {label} is a date or a time; a spreadsheet converts text such as 1-2 to a date. "
                    "Format the column as text, and enter the value again",
                )
        return list(map(label_by_cell.__getitem__, cells))

    def read_numbers(self, key: str, default: float | None = None) -> Floats:
        """Parse the column `key` as finite numbers. An empty cell is `default`, or an error if that is None."""
        return self._parse_finite_numbers(self.columns[key], default, key)

    def read_extra_numbers(self, heading: Any) -> Floats:
        """Parse the extra column `heading` as finite numbers. An empty cell is 0."""
        return self._parse_finite_numbers(self.extra_columns[heading], 0, f"value of {quote_value(heading)},")

    def _parse_finite_numbers(self, cells: Column, default: float | None, description: str) -> Floats:
        numbers = parse_numbers(cells, self._decimal_mark, default, description, self.locator)
        return values.read_numbers(numbers, self.locator)

    def read_booleans(self, key: str) -> Mask:
        """Parse the column `key` as booleans. An empty cell is false."""
        labels = list(self.read_labels(key, allow_blank=True))
        boolean_by_label = {label: BOOLEAN_BY_TEXT.get(str(label).lower()) for label in dict.fromkeys(labels)}
        for label, boolean in boolean_by_label.items():
            if boolean is None:
                raise build_input_error(
                    self.locator(labels.index(label)), f"{key} must be true or false, not {quote_value(label)}"
                )
        return np.fromiter(map(boolean_by_label.__getitem__, labels), bool, len(labels))

    @cached_property
    def _decimal_mark(self) -> str | None:
        numeric_columns = [cells for key, cells in self.columns.items() if key not in (*LABEL_COLUMNS, "step")]
        return detect_decimal_mark([*numeric_columns, *self.extra_columns.values()], self.delimiter)


def is_text(cell: Any) -> bool:
    """Return whether `cell` is a string that is neither a number nor a boolean."""
    return isinstance(cell, str) and not is_number(cell) and cell.lower() not in BOOLEAN_BY_TEXT


def _is_unit(cell: Any) -> bool:
    return is_text(cell) and not ERROR_VALUE_PATTERN.fullmatch(cell)
