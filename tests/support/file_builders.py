"""Builders of small in-memory files, and helpers that convert them through each interface."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from scipy.io import savemat

import reward_designer as rd


def build_workbook(sheets, **edits):
    """Return an xlsx file. `sheets` maps titles to rows, and `edits` to functions that modify the worksheet."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "d-mmm"}) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            if title in edits:
                edits[title](sheet)
    return content.getvalue()


def rewrite_archive(content, transform):
    """Apply `transform` to the text of each member of a zip archive."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
        for member in source.namelist():
            target.writestr(member, transform(source.read(member).decode()))
    return output.getvalue()


def build_npz(**arrays):
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def build_mat(compress=False, **arrays):
    content = io.BytesIO()
    savemat(content, arrays, do_compression=compress)
    return content.getvalue()


def build_cell_array(*cells):
    array = np.empty(len(cells), object)
    for index, cell in enumerate(cells):
        array[index] = cell
    return array


def encode_content(content):
    """Return the bytes of a file that is specified as a path, as text or as bytes."""
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def convert_file(content, **options):
    """Return the JSON request that `rd.convert` makes of a file's content. The default discount is 0.9."""
    return json.loads(rd.convert(encode_content(content), **{"discount": 0.9} | options).model_dump_json())


def read_transitions(content, **options):
    """Return the rows [state, action, next_state, probability], with the reward if there is one."""
    return convert_file(content, **options)["mdp"]["transitions"]


def assert_refused_everywhere(content, message, command, server, directory):
    """Assert that the library, the command and the service each report `invalid_input` with `message`."""
    with pytest.raises(rd.InvalidInput) as error:
        convert_file(content)
    assert message in error.value.detail
    path = directory / "body"
    path.write_bytes(content)
    process = command("convert", path, "--discount", 0.9)
    assert process.returncode == 2
    assert message in " ".join(process.stderr.split())
    response = server.post("convert?discount=0.9", content)
    assert (response.status_code, response.json()["detail"]) == (422, error.value.detail)
