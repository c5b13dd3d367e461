"""A scan of worksheet XML for what calamine omits: extents, hidden rows and columns, and uncomputed formulas."""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.parsers import expat

TRUE_VALUES = ("1", "true")
MAX_COLUMNS = 16_384
MAX_DENSE_AREA_RATIO = 3  # of a sheet's area to its cells with content, for the fast path
_CELL_REFERENCE = re.compile(r"([A-Za-z]{1,3})([0-9]{1,9})")
SAMPLE_BYTES = 1 << 20  # holds a sheet's first rows, even with the maximum number of columns
_LAST_CELL_ROW = re.compile(rb'<c r="[A-Z]+([0-9]{1,9})"')
_COLUMN_LETTERS = re.compile(rb'<c r="([A-Z]{1,3})[0-9]')
# Separate patterns with literal prefixes search several times faster than one alternation.
_FULL_PARSE_PATTERNS = list(map(re.compile, [rb"hidden\s*=\s*.[1t]", rb'ht="0[.0]*"', rb'width="0[.0]*"', rb":c>"]))
_FORMULA = re.compile(rb"<f[\s>/]")
_FORMULA_WITHOUT_VALUE = re.compile(rb"<f(?:\s[^<>]*)?(?:/>|>[^<]*</f>)(?!<v>[^<])")


@dataclass
class SheetLayout:
    """The occupied, hidden and uncomputed cells of a worksheet, by zero-based index.

    `rows` and `columns` are supersets of those that have content.
    """

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    cell_count: int = 0
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncomputed_cells: list[tuple[int, int]] = field(default_factory=list)

    @property
    def area(self) -> int:
        """The number of cells in the bounding box, all of which calamine allocates."""
        if not self.cell_count:
            return 0
        return (max(self.rows) - min(self.rows) + 1) * (max(self.columns) - min(self.columns) + 1)


def format_column(index: int) -> str:
    """Return the letters of a column: A for 0."""
    quotient, remainder = divmod(index, 26)
    return (format_column(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def parse_column(letters: str) -> int:
    """Return the index of a column: 0 for A."""
    index = 0
    for letter in letters.upper():
        index = 26 * index + ord(letter) - ord("A") + 1
    return index - 1


def read_layouts(archive: zipfile.ZipFile) -> dict[str, SheetLayout]:
    """Return the layout of each sheet, by title."""
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    members = {member.lower(): member for member in archive.namelist()}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    # Libraries that compute no formulas store 0 as each result, and ask the spreadsheet to recalculate.
    has_placeholders = any(
        options.get("fullCalcOnLoad") in TRUE_VALUES or options.get("calcOnSave", "1") not in TRUE_VALUES
        for options in workbook.iterfind("{*}calcPr")
    )
    layouts = {}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        relationship_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        target = targets[relationship_id]
        path = posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/"))).lstrip("/")
        xml = archive.read(members[path.lower()])
        layout = _scan_dense_sheet(xml, has_placeholders) or _SheetParser(has_placeholders).parse_sheet(xml)
        layouts[sheet.attrib["name"]] = layout
    return layouts


def _scan_dense_sheet(xml: bytes, has_placeholders: bool) -> SheetLayout | None:
    """Return the layout of a dense sheet in the usual markup with nothing hidden or uncomputed, or else None.

    This fast path uses regular expressions instead of an XML parser.
    """
    uncomputed_formula_pattern = _FORMULA if has_placeholders else _FORMULA_WITHOUT_VALUE
    if any(pattern.search(xml) for pattern in (*_FULL_PARSE_PATTERNS, uncomputed_formula_pattern)):
        return None
    last_cell = _LAST_CELL_ROW.match(xml, xml.rfind(b"<c "))
    sampled_columns = set(_COLUMN_LETTERS.findall(xml, 0, SAMPLE_BYTES))
    if not (last_cell and sampled_columns):
        return None
    # Estimate the extent from the first rows and the last cell, then search for a cell outside it.
    column_count = 1 + max(parse_column(letters.decode()) for letters in sampled_columns)
    row_count = int(last_cell[1])
    cell_count = xml.count(b"</c>")
    if not 0 < row_count * column_count <= MAX_DENSE_AREA_RATIO * cell_count:
        return None
    column_pattern = _build_upper_bound_pattern(format_column(column_count - 1), "A", "Z")
    row_pattern = _build_upper_bound_pattern(str(row_count), "0", "9")
    if re.search(rf'<c(?! r="{column_pattern}{row_pattern}")[\s>]'.encode(), xml):
        return None
    return SheetLayout(set(range(row_count)), set(range(column_count)), cell_count)


def _build_upper_bound_pattern(numeral: str, first_digit: str, last_digit: str) -> str:
    """Return a pattern for numerals up to `numeral`. Only the leading digit is compared, so it matches up to double."""
    digit = f"[{first_digit}-{last_digit}]"
    same_length = f"[{first_digit}-{numeral[0]}]{digit * (len(numeral) - 1)}"
    return f"(?:{digit}{{1,{len(numeral) - 1}}}|{same_length})" if len(numeral) > 1 else same_length


class _SheetParser:
    """An event-driven XML parser that builds the `SheetLayout` of any worksheet.

    Args:
        has_placeholders: Whether a formula's stored result of 0 is a placeholder rather than a computed value.
    """

    def __init__(self, has_placeholders: bool) -> None:
        self._has_placeholders = has_placeholders
        self._layout = SheetLayout()
        self._row = -1
        self._column = -1
        self._cell_row = -1
        self._is_text_result = False
        self._has_formula = False
        self._value: str | None = None
        self._parser = expat.ParserCreate()

    def parse_sheet(self, xml: bytes) -> SheetLayout:
        self._parser.StartElementHandler = self._start_element
        self._parser.EndElementHandler = self._end_element
        self._parser.Parse(xml, True)
        return self._layout

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                self._start_cell(attributes)
            case "v" | "is":
                self._value = ""
                self._parser.CharacterDataHandler = self._append_text if self._has_formula else None
            case "f":
                self._has_formula = True
            case "row":
                self._row = int(attributes.get("r", self._row + 2)) - 1
                self._column = -1
                if _is_hidden(attributes, "ht"):
                    self._layout.hidden_rows.add(self._row)
            case "col" if "min" in attributes and _is_hidden(attributes, "width"):
                last_column = min(int(attributes["max"]), MAX_COLUMNS)
                self._layout.hidden_columns.update(range(max(int(attributes["min"]) - 1, 0), last_column))

    def _start_cell(self, attributes: dict[str, str]) -> None:
        self._cell_row = self._row
        self._column += 1
        if "r" in attributes:
            reference = _CELL_REFERENCE.fullmatch(attributes["r"])
            if not reference:
                raise ValueError(f"{attributes['r']!a} is not a cell reference")
            self._cell_row = int(reference[2]) - 1
            self._column = parse_column(reference[1])
        self._is_text_result = attributes.get("t") in ("str", "inlineStr")
        self._has_formula = False
        self._value = None

    def _append_text(self, text: str) -> None:
        self._value = (self._value or "") + text.strip()

    def _end_element(self, tag: str) -> None:
        if tag.rpartition(":")[2] != "c" or (self._value is None and not self._has_formula):
            return
        self._parser.CharacterDataHandler = None
        self._layout.rows.add(self._cell_row)
        self._layout.columns.add(self._column)
        self._layout.cell_count += 1
        if self._has_formula and not self._has_result():
            self._layout.uncomputed_cells.append((self._cell_row, self._column))

    def _has_result(self) -> bool:
        if self._has_placeholders:
            return self._value not in (None, "", "0")
        return bool(self._value) or (self._value == "" and self._is_text_result)


def _is_hidden(attributes: dict[str, str], size_key: str) -> bool:
    return attributes.get("hidden") in TRUE_VALUES or float(attributes.get(size_key, 1)) == 0
