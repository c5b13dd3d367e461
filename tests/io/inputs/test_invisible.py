"""Rejection of labels with control or invisible characters."""

import pandas as pd
import pytest

import reward_designer as rd
from tests.support.file_builders import (
    assert_refused_everywhere,
    build_cell_array,
    build_mat,
    build_npz,
    build_workbook,
    convert_file,
)

KEYS = ["state", "action", "next_state"]
INVALID_LABELS = ["d\0ry", "\x1b[31mdry\x1b[0m", "dry\u200b", "\ufeffdry", "d\xadry", "dry\u200e", "d\try", "d\x7fy"]


def build_log(label, column=2):
    rows = [["dry", "dry", "wet"], ["wet", "skip", "dry"], ["dry", "dry", "dry"]]
    rows[2][column] = label
    return rows


def build_csv(rows):
    return "\n".join(",".join(row) for row in rows).encode()


def build_columns(rows):
    return {key: [row[index] for row in rows] for index, key in enumerate(KEYS)}


def build_mat_log(rows):
    """Return a MATLAB file. `savemat` writes NUL as a space, so the NUL is restored in the bytes."""
    columns = {key: build_cell_array(*cells) for key, cells in build_columns(rows).items()}
    return build_mat(**columns).replace(b"d ry", b"d\0ry")


# By container: a function from rows to a source, and the pattern of the location of the last row.
CONTAINERS = {
    "JSON counts": (lambda rows: {"counts": [[*row, 1] for row in rows]}, r"counts\[2\]"),
    "JSON log": (lambda rows: {"transitions": [dict(zip(KEYS, row, strict=True)) for row in rows]}, r"\[2\]"),
    "csv": (lambda rows: build_csv([KEYS, *rows]), "line 4"),
    "xlsx": (lambda rows: build_workbook({"log": [KEYS, *rows]}), "row 4"),
    "DataFrame": (lambda rows: pd.DataFrame(rows, columns=KEYS), "row 2"),
    "npz": (lambda rows: build_npz(**build_columns(rows)), r"\[2\]"),
    "mat": (build_mat_log, r"\[2\]"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("label", INVALID_LABELS, ids=ascii)
def test_invalid_label_is_rejected_with_its_row(container, label):
    build_source, location = CONTAINERS[container]
    for column, key in enumerate(KEYS):
        with pytest.raises(rd.InvalidInput, match=rf"{location}: the {key} .* U\+[0-9A-F]{{4}}"):
            rd.load(build_source(build_log(label, column)), discount=0.9)


def test_invalid_label_is_rejected_in_every_interface(command, server, tmp_path):
    message = r"line 4: the next_state 'dry\x00' has the control or invisible character U+0000"
    assert_refused_everywhere(build_csv([KEYS, *build_log("dry\0")]), message, command, server, tmp_path)


def test_service_reports_row_of_invalid_label_in_counts(server):
    mdp = {"discount": 0.9, "counts": [[*row, 1] for row in build_log("dry\0")]}
    response = server.post("design", {"mdp": mdp, "policy": "observed"})
    assert (response.status_code, response.json()["where"]) == (422, "mdp.counts[2]")


def test_no_break_space_variant_is_rejected():
    with pytest.raises(rd.InvalidInput, match=r"line 2: .* differs from 'very dry' only in invisible .* U\+00A0"):
        convert_file(build_csv([KEYS, ["very dry", "skip", "very\xa0dry"]]))


@pytest.mark.parametrize("label", ["می\u200cرود", "a\xa0b", "❤\ufe0f", "👩\u200d🚀", "two\nlines"], ids=ascii)
def test_consistent_joiners_and_spaces_are_preserved(label):
    content = build_workbook({"log": [KEYS, [label, "go", "wet"], ["wet", "go", label]]})
    assert rd.load(content, discount=0.9).states == (label, "wet")


@pytest.mark.parametrize(
    "rows", [[["state", "feature", "value"], ["a", "goal\0", "1"]], [["state", "goal\u200b"], ["a", "1"]]]
)
def test_invalid_feature_name_is_rejected(rows):
    with pytest.raises(rd.InvalidInput, match=r"the feature .* control or invisible"):
        convert_file(build_csv(rows), part="features")
