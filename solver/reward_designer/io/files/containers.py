"""Detection of a file's format from its content, and the parser call for each format. Nothing is unpickled."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pydantic_core

from reward_designer.budget import Limits, check_limit
from reward_designer.errors import RewardDesignerError, build_input_error
from reward_designer.io.files.grids import SUPPORTED_FORMATS_MESSAGE, Grid
from reward_designer.io.files.matlab import load_variables
from reward_designer.io.files.workbooks import read_workbook

UTF8_BOM = b"\xef\xbb\xbf"
ZIP_SIGNATURES = b"PK\3\4", b"PK\5\6"
VALUES_PER_TRANSITION = 8  # a row and its five values, plus an allowance for the policy and the features


class NamedArrays(dict[str, Any]):
    """The arrays of an npz or a MATLAB file, by name."""

    from_matlab = False


def is_json(content: bytes, name: str) -> bool:
    """Return whether a file is JSON, by its first character or its extension."""
    return content[:1000].removeprefix(UTF8_BOM).lstrip().startswith((b"{", b"[")) or name.lower().endswith(".json")


def parse_json(content: bytes, where: str, limits: Limits) -> Any:
    """Parse JSON within `limits`. NaN and 1e999 are accepted here, so that validation can report their location."""
    if not content.strip():
        raise build_input_error(where, "is empty; expected a JSON object")
    if limits.transitions < math.inf:  # counting separators takes milliseconds, whereas parsing could take gigabytes
        value_count = sum(map(content.count, (b",", b"[", b"{")))
        check_limit(VALUES_PER_TRANSITION * limits.transitions + 10_000, value_count, "JSON values and lists")
    try:
        return pydantic_core.from_json(content.removeprefix(UTF8_BOM))
    except ValueError as error:
        reason = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        reason = reason.replace("EOF", "it is truncated")
        raise build_input_error(where, f"is not valid JSON: {reason}") from None


def open_container(content: bytes, name: str, limits: Limits) -> list[Grid] | NamedArrays:
    """Return the grids of a CSV or xlsx file, or the arrays of an npz or a MATLAB file."""
    if content.startswith(b"MATLAB "):
        return _read_matlab_file(content, name, limits)
    if not content.startswith(ZIP_SIGNATURES):
        limits.check_size("transitions", content.count(b"\n") - 100)
        return [Grid.from_text(content, name)]
    members = _list_archive_members(content, name, limits)
    if "xl/workbook.xml" in members:
        with _translate_parser_errors(name, "a workbook"):
            return read_workbook(content, name, VALUES_PER_TRANSITION * limits.transitions)
    if not all(member.endswith(".npy") for member in members):
        raise build_input_error(name, f"this kind of archive is not supported. {SUPPORTED_FORMATS_MESSAGE}")
    with (
        _translate_parser_errors(name, "an npz file of plain arrays"),
        np.load(io.BytesIO(content), allow_pickle=False) as npz_file,
    ):
        return NamedArrays({key: _decode_text(np.asarray(npz_file[key])) for key in npz_file})


def _list_archive_members(content: bytes, name: str, limits: Limits) -> list[str]:
    """Return the member names of a zip archive, after checking its decompressed size against `limits`."""
    with _translate_parser_errors(name, "an xlsx or npz file"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit(limits.bytes, sum(member.file_size for member in archive.infolist()), "unpacked bytes")
        if limits.bytes < math.inf:  # a member may be larger than its declared size
            damaged_member = archive.testzip()
            if damaged_member:
                raise ValueError(f"{damaged_member} is damaged")
        return archive.namelist()


def _decode_text(array: np.ndarray) -> np.ndarray:
    return np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array


@contextmanager
def _translate_parser_errors(name: str, format_description: str) -> Iterator[None]:
    """Convert any exception to `InvalidInput`, since the parsers raise nearly every type on a damaged file."""
    try:
        yield
    except RewardDesignerError:
        raise
    except Exception as error:
        raise build_input_error(name, f"cannot be read as {format_description} ({str(error)[:100]})") from None


def _read_matlab_file(content: bytes, name: str, limits: Limits) -> NamedArrays:
    if content.startswith(b"MATLAB 7.3"):
        raise build_input_error(name, "MATLAB's format 7.3 is not supported; save the file with -v7")
    with _translate_parser_errors(name, "a MATLAB file"):
        arrays = NamedArrays(load_variables(content, limits))
    arrays.from_matlab = True
    return arrays
