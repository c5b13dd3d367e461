"""Workbooks: cells are read as a spreadsheet displays them, and errors name the sheet and the cell."""

import re

import pytest

import reward_designer as rd
from tests.support.file_builders import (
    assert_refused_everywhere,
    build_workbook,
    convert_file,
    read_transitions,
    rewrite_archive,
)

HEADER = ["state", "action", "next_state", "probability", "reward"]
ROWS = [["a", "go", "b", 1, 1], ["a", "stay", "a", 1, 0], ["b", "go", "a", 1, 0], ["b", "stay", "b", 1, 1]]
MODEL = [HEADER, *ROWS]
MODEL_WITHOUT_REWARDS = [row[:4] for row in MODEL]
POLICY = [["state", "action"], ["a", "stay"], ["b", "go"]]
ACTION_SHEETS = {"go": [["", "a", "b"], ["a", 0, 1], ["b", 1, 0]], "stay": [["", "a", "b"], ["a", 1, 0], ["b", 0, 1]]}
TABLES = {
    "policy": POLICY,
    "policy with other headings": [["Our target"], [], ["From", "Best action"], ["x", "go"]],
    "reward by state": [["state", "weight"], ["a", 1]],
    "reward by pair": [["state", "action", "cost"], ["a", "go", 1]],
    "reward matrix": [["", "go", "stay"], ["a", 1, 2]],
    "weights": [["feature", "weight"], ["goal", 1]],
    "features": [["state", "goal", "lava"], ["a", 1, 0]],
    "features by row": [["next_state", "feature", "value"], ["a", "goal", 1]],
    "potential": [["state", "potential"], ["a", 1]],
    "action matrix": [["from \\ to", "a", "b"], ["a", 0, 1]],
    "action rows": [["from", "to", "p"], ["a", "b", 1]],
}


def hide_sheet(sheet):
    sheet.hide()


def hide_row(index, **options):
    return lambda sheet: sheet.set_row(index, options={"hidden": True} | options)


def hide_columns(columns):
    return lambda sheet: sheet.set_column(columns, None, None, {"hidden": True})


def merge_cells(*ranges):
    """Return an edit that merges each (first row, first column, last row, last column), keeping covered values."""
    return lambda sheet: sheet.merge.extend(map(list, ranges))


def build_formula_workbook(cell_xml, recalculates):
    """Return the workbook of `MODEL` with `cell_xml` as the reward in E2."""

    def transform(xml):
        xml = xml.replace('<c r="E2"><v>1</v></c>', cell_xml)
        return xml if recalculates else xml.replace(' fullCalcOnLoad="1"', "")

    return rewrite_archive(build_workbook({"model": MODEL}), transform)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_workbook({"model": MODEL, "Target policy": POLICY}), "sheet 'Target policy': holds a table"),
        (build_workbook({"model": MODEL, "policy": POLICY}, policy=hide_sheet), "sheet 'policy': is hidden"),
        (build_workbook({"model": [HEADER, [*ROWS[0][:4], "=2*10"], *ROWS[1:]]}), "cell E2 has no computed value"),
        (build_workbook({"model": [HEADER, ["a", "#N/A", "a", 1, 0]]}), "row 2: the action #N/A is a spreadsheet's"),
    ],
    ids=["retitled", "hidden", "formula", "error value"],
)
def test_invalid_workbook_is_rejected_in_every_interface(content, message, command, server, tmp_path):
    assert_refused_everywhere(content, message, command, server, tmp_path)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("title", ["Sheet2", "Notes"])
def test_unread_table_is_rejected(table, title):
    with pytest.raises(rd.InvalidInput, match=f"'{title}'"):
        convert_file(build_workbook({"model": MODEL_WITHOUT_REWARDS, title: TABLES[table]}))


def test_table_in_notes_beside_action_sheets_is_rejected():
    with pytest.raises(rd.InvalidInput, match="sheet 'Notes': holds a table"):
        convert_file(build_workbook(ACTION_SHEETS | {"Notes": POLICY}))


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        [["Source", "a survey"], ["Name", "Value"], ["author", "me"]],
        [["state", "description"], ["a", "the first"]],
        [[1, 2], [3, "=A1+B1"]],
    ],
)
def test_sheet_without_table_is_ignored(rows, is_hidden):
    edits = {"other": hide_sheet} if is_hidden else {}
    assert read_transitions(build_workbook({"model": MODEL, "other": rows}, **edits)) == ROWS


@pytest.mark.parametrize("hide", [hide_sheet, lambda sheet: sheet.very_hidden()], ids=["hidden", "very hidden"])
@pytest.mark.parametrize(
    ("visible", "title", "rows"),
    [
        ({"model": MODEL}, "policy", POLICY),
        ({"model": MODEL}, "old", MODEL),
        ({"model": MODEL_WITHOUT_REWARDS}, "rewards", TABLES["reward matrix"]),
        ({"go": ACTION_SHEETS["go"]}, "stay", ACTION_SHEETS["stay"]),
        ({"Notes": [["by", "me"]]}, "model", MODEL),
    ],
)
def test_hidden_table_is_rejected(visible, title, rows, hide):
    with pytest.raises(rd.InvalidInput, match=f"'{title}'.* unhide"):
        convert_file(build_workbook(visible | {title: rows}, **{title: hide}))


def test_hidden_sheet_is_not_an_action():
    content = build_workbook(ACTION_SHEETS | {"lists": [["yes", "no"], [1, 2]]}, lists=hide_sheet)
    assert read_transitions(content) == [row[:4] for row in ROWS]


def test_hidden_policy_file_is_rejected():
    with pytest.raises(rd.InvalidInput, match="sheet 'policy': is hidden"):
        convert_file(build_workbook({"Notes": [["by", "me"]], "policy": POLICY}, policy=hide_sheet), part="policy")


@pytest.mark.parametrize(
    ("edit", "location"),
    [(hide_row(2), "row 3"), (lambda sheet: sheet.set_row(4, 0), "row 5"), (hide_columns("E:G"), "column E")],
)
def test_hidden_values_are_rejected(edit, location):
    with pytest.raises(rd.InvalidInput, match=f"sheet 'model', {location}: is hidden but holds values"):
        convert_file(build_workbook({"model": MODEL}, model=edit))


@pytest.mark.parametrize("edit", [hide_row(0), hide_row(6), hide_columns("F:XFD")])
def test_hidden_title_comments_and_empty_cells_are_ignored(edit):
    rows = [["A title"], [*HEADER, "notes"], *([*row, "checked"] for row in ROWS)]
    assert read_transitions(build_workbook({"model": rows}, model=edit)) == ROWS


@pytest.mark.parametrize(
    ("rows", "ranges", "expected"),
    [
        ([["a", 5], ["b", 1, 2]], [(1, 1, 1, 2)], [5, 5, 1, 2]),
        ([["a", "$5"], ["b", 1, 2]], [(1, 1, 1, 2)], [5, 5, 1, 2]),
        ([["a", 5, 3], ["b", "", 2]], [(1, 1, 2, 1)], [5, 3, 5, 2]),
        ([["a", 5], ["b"]], [(1, 1, 2, 2)], [5, 5, 5, 5]),
        ([["a", 5, 99], ["b", 1, 2]], [(1, 1, 1, 2)], [5, 5, 1, 2]),
        ([["a", "", 99], ["b", 1, 2]], [(1, 1, 1, 2)], [0, 0, 1, 2]),
    ],
    ids=["across", "text across", "down", "block", "covered value", "empty over a value"],
)
def test_merged_reward_counts_for_each_cell(rows, ranges, expected):
    content = build_workbook(
        {"model": MODEL_WITHOUT_REWARDS, "rewards": [["state", "go", "stay"], *rows]}, rewards=merge_cells(*ranges)
    )
    assert [row[4] for row in read_transitions(content)] == expected


@pytest.mark.parametrize(("last_row", "last_column"), [(["Total", "", "", 4, 2], 2), (["Source: a survey"], 4)])
def test_merged_captions_are_not_data(last_row, last_column):
    rows = [["Model"], *MODEL, last_row]
    edit = merge_cells((0, 0, 0, 4), (6, 0, 6, last_column))
    assert read_transitions(build_workbook({"model": rows}, model=edit)) == ROWS


def test_cells_merged_for_size_count_once():
    rows = [line for row in MODEL for line in ([cell for value in row for cell in (value, "")], [])]
    ranges = [(row, column, row + 1, column + 1) for row in range(0, 10, 2) for column in range(0, 10, 2)]
    assert read_transitions(build_workbook({"model": rows}, model=merge_cells(*ranges))) == ROWS


@pytest.mark.parametrize(
    ("cell_xml", "recalculates"),
    [
        ('<c r="E2"><f>2*10</f><v>0</v></c>', True),  # xlsxwriter
        ('<c r="E2"><f>2*10</f><v /></c>', True),  # openpyxl
        ('<c r="E2"><f>2*10</f><v></v></c>', False),
        ('<c r="E2"><f>2*10</f></c>', False),
        ('<c r="E2"><f t="shared" si="0"/></c>', False),
    ],
)
def test_uncomputed_formula_is_rejected(cell_xml, recalculates):
    with pytest.raises(rd.InvalidInput, match=r"row 2: the formula in cell E2 has no computed value; open .* save"):
        convert_file(build_formula_workbook(cell_xml, recalculates))


@pytest.mark.parametrize(("result", "recalculates"), [(20, True), (20, False), (0, False)])
def test_computed_formula_is_read(result, recalculates):
    content = build_formula_workbook(f'<c r="E2"><f>{result}*1</f><v>{result}</v></c>', recalculates)
    assert read_transitions(content)[0][4] == result


def test_uncomputed_action_is_not_read_as_empty():
    content = build_workbook({"policy": [POLICY[0], ["a", '="go"']]})
    with pytest.raises(rd.InvalidInput, match="cell B2 has no computed value"):
        convert_file(
            rewrite_archive(content, lambda xml: xml.replace("<v>0</v></c></row>", "</c></row>")), part="policy"
        )


def test_formula_with_empty_text_result_is_empty():
    def transform(xml):
        xml = re.sub('<c r="B2">.*?</c>', '<c r="B2" t="str"><f>""</f><v></v></c>', xml)
        return xml.replace(' fullCalcOnLoad="1"', "")

    content = rewrite_archive(build_workbook({"policy": [POLICY[0], ["a", 1]]}), transform)
    assert convert_file(content, part="policy")["policy"] == {"a": None}


@pytest.mark.parametrize("rows", [[['="state"', *HEADER[1:]], *ROWS], [[*HEADER[:4], '="reward"'], *ROWS]])
def test_uncomputed_heading_is_rejected(rows):
    with pytest.raises(rd.InvalidInput, match=r"cell [AE]1 has no computed value"):
        convert_file(build_workbook({"model": rows}))


def test_uncomputed_totals_are_ignored():
    assert read_transitions(build_workbook({"model": [*MODEL, ["Total", "", "", "=SUM(D2:D5)"]]})) == ROWS


@pytest.mark.parametrize("column", range(5))
def test_error_value_is_rejected_with_its_row(column):
    content = build_workbook(
        {"model": MODEL}, model=lambda sheet: sheet.write_formula(2, column, "=NA()", None, "#N/A")
    )
    with pytest.raises(rd.InvalidInput, match=f"row 3: the {HEADER[column]} '?#N/A"):
        convert_file(content)


def add_prefixes(xml):
    if "<worksheet" not in xml:
        return xml
    return re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace('xmlns="', 'xmlns:x="')


def remove_references(xml):
    return re.sub(r'<c r="\w+"', "<c", xml)


@pytest.mark.parametrize("transform", [add_prefixes, remove_references])
def test_uncomputed_formula_is_detected_in_alternative_markup(transform):
    assert read_transitions(rewrite_archive(build_workbook({"model": MODEL}), transform)) == ROWS
    with pytest.raises(rd.InvalidInput, match="cell E2 has no computed value"):
        convert_file(rewrite_archive(build_workbook({"model": [HEADER, [*ROWS[0][:4], "=2*10"]]}), transform))


@pytest.mark.parametrize("transform", [str, add_prefixes])
@pytest.mark.parametrize(
    ("row", "column", "extent"), [(100_000, 700, "row 100,001 and column ZY"), (2**20 - 1, 2**14 - 1, "column XFD")]
)
def test_distant_cell_is_rejected(row, column, extent, transform):
    content = build_workbook({"model": MODEL}, model=lambda sheet: sheet.write(row, column, 1))
    with pytest.raises(rd.InvalidInput, match=f"sheet 'model': its 26 values extend to .*{extent}"):
        convert_file(rewrite_archive(content, transform))


def test_distant_cell_in_command_and_service(command, server, tmp_path):
    content = build_workbook({"model": MODEL}, model=lambda sheet: sheet.write(100_000, 700, 1))
    path = tmp_path / "model.xlsx"
    path.write_bytes(content)
    process = command("convert", path, "--discount", 0.9)
    assert process.returncode == 2
    assert "column ZY" in " ".join(process.stderr.split())
    response = server.post("convert?discount=0.9", content)
    assert response.status_code == 413
    assert "row 100,001 and column ZY of sheet 'model'" in response.json()["detail"]


def test_distant_cell_is_rejected_wherever_it_is_stored():
    content = rewrite_archive(build_workbook({"model": MODEL}), lambda xml: xml.replace('r="E2"', 'r="E900000"'))
    with pytest.raises(rd.InvalidInput, match="extend to row 900,000"):
        convert_file(content)


def test_distant_formatting_is_ignored():
    def transform(xml):
        return xml.replace("</sheetData>", '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>')

    assert read_transitions(rewrite_archive(build_workbook({"model": MODEL}), transform)) == ROWS


@pytest.mark.parametrize(
    "units", [["", "", "", "(0-1)", "USD"], ["-", "-", "-", "[-]", "[$]"], ["", "", "", "%"], ["", "", "", "-", "-"]]
)
def test_units_row_is_skipped(units):
    rows = [HEADER, units, *ROWS]
    assert read_transitions(build_workbook({"model": rows})) == ROWS
    assert read_transitions("\n".join(",".join(map(str, row)) for row in rows).encode()) == ROWS


@pytest.mark.parametrize("row", [["", "", "", 1, "USD"], ["", "go", "", "", "USD"]])
def test_row_with_data_is_not_a_units_row(row):
    with pytest.raises(rd.InvalidInput, match="row 2: the state is missing"):
        convert_file(build_workbook({"model": [HEADER, row, *ROWS]}))
