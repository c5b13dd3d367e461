"""Grids of cells from CSV files, worksheets and DataFrames. A grid may have rows above its header, and empty rows."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NoReturn, Self

import numpy as np

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.cells import check_formulas_computed, is_blank, parse_label
from reward_designer.io.inputs.values import Column, Locator

SUPPORTED_FORMATS_MESSAGE = "Supported formats: CSV in UTF-8, JSON, xlsx, NumPy's npz and MATLAB's mat"
CSV_DELIMITERS = ",;\t|"
MAX_HEADER_SEARCH_ROWS = 50
MAX_EMPTY_CELLS = 30_000_000  # cells that take memory but no bytes in the file; a sparse matrix of 5,000 states fits


@dataclass(frozen=True)
class Block:
    """A header row and the columns under it.

    Attributes:
        name: The block's location in error messages.
        headings: One label per column.
        columns: The cells under each heading.
        locator: Maps a row index to its location.
        delimiter: The CSV delimiter, which is evidence of the decimal mark.
    """

    name: str
    headings: list[Any]
    columns: list[Column]
    locator: Locator
    delimiter: str = ","


@dataclass(frozen=True)
class HeaderCandidate:
    """A row that may be the header, with a function that reads the block under it."""

    cells: list[Any]
    read_block: Callable[[], Block]


@dataclass(frozen=True)
class Grid:
    """A CSV file, a worksheet or a DataFrame whose header row has not been identified yet.

    Attributes:
        name: The grid's location in error messages.
        title: The worksheet's title, or "".
        iterate_header_candidates: Returns the first rows; for a CSV file, each once per delimiter.
        is_hidden: Whether the worksheet is hidden.
    """

    name: str
    title: str
    iterate_header_candidates: Callable[[], Iterable[HeaderCandidate]]
    is_hidden: bool = False

    def check_visible(self) -> None:
        """Raise `InvalidInput` if the worksheet is hidden."""
        if self.is_hidden:
            raise build_input_error(self.name, "is hidden but holds a table; unhide it to use the table, or delete it")

    def check_headers_computed(self) -> None:
        """Raise `InvalidInput` for an uncomputed formula in the first rows, which may be why no header matches."""
        for candidate in self.iterate_header_candidates():
            check_formulas_computed(candidate.cells, lambda _: self.name)

    @classmethod
    def from_text(cls, content: bytes, name: str) -> Self:
        """Create the grid of a CSV file in UTF-8, with any of `CSV_DELIMITERS`."""
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise build_input_error(
                name, f"byte {error.start} is not UTF-8; save the file as CSV UTF-8. {SUPPORTED_FORMATS_MESSAGE}"
            ) from None

        def iterate_header_candidates() -> Iterator[HeaderCandidate]:
            lines = io.StringIO(text[: 1 << 20], newline=None)
            for line_index, line in enumerate(islice(lines, MAX_HEADER_SEARCH_ROWS)):
                for delimiter in CSV_DELIMITERS:
                    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
                    yield HeaderCandidate(cells, partial(_read_csv_block, text, name, line_index, delimiter))

        return cls(name, "", iterate_header_candidates)

    @classmethod
    def from_frame(cls, frame: Any, name: str, title: str = "") -> Self:
        """Create the grid of a DataFrame. Each index level is a column too, whose heading is the level's name."""
        row_count = len(frame)
        if not row_count:
            raise build_input_error(name, "there are no rows")
        named_columns = [
            (level_name, frame.index.get_level_values(level))
            for level, level_name in enumerate(frame.index.names)
            if level_name not in frame.columns
        ]
        named_columns += frame.items()
        headings = [parse_label(heading) for heading, _ in named_columns]
        columns = [_read_frame_column(series) for _, series in named_columns]

        def locate_row(index: int) -> str:
            row_label = frame.index[index : index + 1].tolist()[0]
            return f"{name}, row {quote_value(row_label)}"

        def reject_header_in_data() -> NoReturn:
            raise build_input_error(name, "its headings are in a data row; make them the DataFrame's column names")

        block = Block(name, headings, columns, locate_row)
        candidates = [HeaderCandidate(headings, lambda: block)]
        for index in range(min(row_count, MAX_HEADER_SEARCH_ROWS)):
            candidates.append(HeaderCandidate([column[index] for column in columns], reject_header_in_data))
        return cls(name, title, candidates.copy)


def is_pandas_instance(value: object, class_name: str = "DataFrame") -> bool:
    """Return whether `value` is an instance of a pandas class, without importing pandas."""
    return isinstance(value, getattr(sys.modules.get("pandas"), class_name, ()))


def _read_frame_column(series: Any) -> Column:
    """Return a complete numeric Series or Index as an array, and any other as a list with "" for missing values."""
    missing_mask = np.asarray(series.isna())
    if missing_mask.any():
        cells = zip(series.tolist(), missing_mask.tolist(), strict=True)
        return ["" if is_missing else cell for cell, is_missing in cells]
    is_numeric = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
    return series.to_numpy() if is_numeric else series.tolist()


def _read_csv_block(text: str, name: str, header_index: int, delimiter: str) -> Block:
    """Parse the CSV `text` from the line with the zero-based `header_index`."""
    lines = islice(io.StringIO(text, newline=None), header_index, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    numbered_rows = ((reader.line_num + header_index, row) for row in reader)
    try:
        return build_block(numbered_rows, name, "line", delimiter)
    except csv.Error as error:
        raise build_input_error(f"{name}, line {reader.line_num + header_index}", str(error)) from None


def build_block(
    numbered_rows: Iterator[tuple[int, list[Any]]], name: str, row_noun: str, delimiter: str = ","
) -> Block:
    """Transpose rows into a block. Empty rows and columns are dropped, and short rows are padded.

    Args:
        numbered_rows: Pairs of a row's number in the file and its cells. The first is the header.
        name: The block's location in error messages.
        row_noun: "line" or "row", for locations.
        delimiter: The CSV delimiter.
    """
    _, header_cells = next(numbered_rows)
    headings = list(map(parse_label, header_cells))
    check_formulas_computed(headings, lambda _: name)
    width = len(headings)
    rows: list[Sequence[Any]] = []
    row_numbers = []
    padding_count = 0
    for row_number, row in numbered_rows:
        starts_with_text = row and type(row[0]) is str and row[0].strip()  # a fast path
        if not starts_with_text and all(map(is_blank, row)):
            continue
        if len(row) != width:
            if not all(map(is_blank, row[width:])):
                raise build_input_error(
                    f"{name}, {row_noun} {row_number}", f"has {len(row)} cells, but the header has {width}"
                )
            padding_count += max(width - len(row), 0)
            if padding_count > MAX_EMPTY_CELLS:
                raise build_input_error(
                    name, f"the header has {width:,} cells, but its rows are far shorter; remove the excess"
                )
            row += [""] * (width - len(row))
        rows.append(row)
        row_numbers.append(row_number)
    if not rows:
        raise build_input_error(name, "there are no rows under the header")

    used_headings = []
    columns: list[Column] = []
    for column_index, heading in enumerate(headings):
        cells = list(map(itemgetter(column_index), rows))
        if heading != "" or not all(map(is_blank, cells)):
            used_headings.append(heading)
            columns.append(cells)
    return Block(name, used_headings, columns, lambda index: f"{name}, {row_noun} {row_numbers[index]}", delimiter)
