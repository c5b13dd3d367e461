"""Reading of an xlsx file's worksheets as grids of the cells that a spreadsheet displays."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from typing import Any

from reward_designer.budget import check_limit
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.cells import UncomputedFormula, is_blank
from reward_designer.io.files.grids import (
    MAX_EMPTY_CELLS,
    MAX_HEADER_SEARCH_ROWS,
    Block,
    Grid,
    HeaderCandidate,
    build_block,
)
from reward_designer.io.files.sheets import is_text
from reward_designer.io.files.worksheet_xml import SheetLayout, format_column, read_layouts
from reward_designer.io.inputs.headings import is_ignored_heading

MAX_GAP_CELLS = 1_000_000  # in the empty rows and columns between a workbook's cells, beyond as many as are in use

type Rows = list[list[Any]]
type CellRange = tuple[tuple[int, int], tuple[int, int]]  # (row, column) of the first and the last cell


def read_workbook(content: bytes, name: str, max_cells: float) -> list[Grid]:
    """Return a grid for each sheet that has content. `max_cells` bounds the total area of the sheets."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        layouts = read_layouts(archive)
    _validate_extents(layouts, name, max_cells)
    grids = []
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        for metadata in workbook.sheets_metadata:
            layout = layouts[metadata.name]
            if metadata.typ != SheetTypeEnum.WorkSheet or not layout.cell_count:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
            rows, origin = _mark_uncomputed(sheet.to_python(preserve_errors=True), sheet.start, layout)
            if not rows:
                continue
            _fill_merged_ranges(rows, origin, sheet.merged_cell_ranges)
            sheet_name = f"{name}, sheet {quote_value(metadata.name)}"
            header_candidates = [
                HeaderCandidate(row, partial(_build_visible_block, rows, index, origin, layout, sheet_name))
                for index, row in enumerate(rows[:MAX_HEADER_SEARCH_ROWS])
            ]
            is_hidden = metadata.visible != SheetVisibleEnum.Visible
            grids.append(Grid(sheet_name, metadata.name, header_candidates.copy, is_hidden))
    if not grids:
        raise build_input_error(name, "every sheet is empty")
    return grids


def _validate_extents(layouts: dict[str, SheetLayout], name: str, max_cells: float) -> None:
    """Reject sheets whose bounding boxes are too large, before they are allocated."""
    area = 0
    gap_count = 0
    empty_count = 0
    for title, layout in layouts.items():
        if not layout.cell_count:
            continue
        extent = f"row {max(layout.rows) + 1:,} and column {format_column(max(layout.columns))}"
        area += layout.area
        check_limit(max_cells, area, f"cells, up to {extent} of sheet {quote_value(title)},")
        gap_count += max(layout.area - 2 * len(layout.rows) * len(layout.columns), 0)
        empty_count += layout.area - layout.cell_count
        if gap_count > MAX_GAP_CELLS or empty_count > MAX_EMPTY_CELLS:
            raise build_input_error(
                f"{name}, sheet {quote_value(title)}",
                f"its {layout.cell_count:,} values extend to {extent}, which spans {layout.area:,} cells; "
                "delete the cells that are far from the table, or give a row per transition",
            )


def _mark_uncomputed(rows: Rows, start: tuple[int, int] | None, layout: SheetLayout) -> tuple[Rows, tuple[int, int]]:
    """Return the rows with a marker for each uncomputed formula, and the (row, column) of their first cell."""
    if not layout.uncomputed_cells:
        return rows, start or (0, 0)
    top = min(layout.rows)  # calamine's range omits the formulas that have no value
    left = min(layout.columns)
    padded_rows: Rows = [[""] * (max(layout.columns) + 1 - left) for _ in range(top, max(layout.rows) + 1)]
    first_row, first_column = start or (top, left)
    for index, row in enumerate(rows, first_row - top):
        padded_rows[index][first_column - left : first_column - left + len(row)] = row
    for row_index, column in layout.uncomputed_cells:
        padded_rows[row_index - top][column - left] = UncomputedFormula(f"{format_column(column)}{row_index + 1}")
    return padded_rows, (top, left)


def _fill_merged_ranges(rows: Rows, origin: tuple[int, int], merged_ranges: Sequence[CellRange]) -> None:
    """Copy each merged cell's value, which is stored in its first cell, to the cells that it covers.

    A row or a column without any other value only enlarges its neighbor, and stays empty. Labels and captions
    are copied only down: across, a title or "Total" would become a transition.
    """
    if not merged_ranges:
        return
    origin_row, origin_column = origin
    merges = []
    covered_count = 0
    for (top, left), (bottom, right) in merged_ranges:
        row_range = range(max(top - origin_row, 0), min(bottom - origin_row + 1, len(rows)))
        column_range = range(max(left - origin_column, 0), min(right - origin_column + 1, len(rows[0])))
        covered_count += len(row_range) * len(column_range)
        if covered_count > len(rows) * len(rows[0]):
            raise ValueError("its merged cells overlap")
        if not (row_range and column_range):
            continue
        has_value = top >= origin_row and left >= origin_column
        value = rows[row_range[0]][column_range[0]] if has_value else ""
        for index in row_range:  # a covered cell may store a value that is not displayed
            rows[index][column_range.start : column_range.stop] = [""] * len(column_range)
        rows[row_range[0]][column_range[0]] = value
        merges.append((row_range, column_range, value))
    is_row_used = [row.count("") < len(row) for row in rows]
    is_column_used = [any(row[column] != "" for row in rows) for column in range(len(rows[0]))]
    for row_range, column_range, value in merges:
        target_columns = column_range[:1] if is_text(value) else column_range
        columns = [column for column in target_columns if is_column_used[column]]
        for index in filter(is_row_used.__getitem__, row_range):
            for column in columns:
                rows[index][column] = value


def _build_visible_block(
    rows: Rows, header_index: int, origin: tuple[int, int], layout: SheetLayout, name: str
) -> Block:
    """Return the block under a header row. A hidden value is an error, since it may be filtered out or obsolete."""
    origin_row, origin_column = origin
    top = origin_row + header_index
    table = rows[header_index:]
    remedy = "is hidden but holds values; unhide it to use them, or delete it"
    for row in sorted(layout.hidden_rows):
        if 0 <= row - top < len(table) and not all(map(is_blank, table[row - top])):
            raise build_input_error(f"{name}, row {row + 1}", remedy)
    for index, heading in enumerate(table[0]):
        is_hidden = origin_column + index in layout.hidden_columns
        if is_hidden and not is_ignored_heading(heading) and not all(is_blank(row[index]) for row in table):
            raise build_input_error(f"{name}, column {format_column(origin_column + index)}", remedy)
    return build_block(enumerate(table, top + 1), name, "row")
