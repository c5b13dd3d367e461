"""Helpers that write and convert model sources, for the tests of the input parsers."""

import json

import numpy as np

import reward_designer as rd


def format_csv(header, rows):
    """Return CSV text with the line `header`, followed by `rows`."""
    lines = [",".join(map(str, row)) for row in rows]
    return "\n".join([header, *lines])


def write_text_file(directory, content):
    """Write `content` without newline translation, and return the path. The reader detects its format."""
    path = directory / "model.csv"
    path.write_bytes(content.encode())
    return path


def write_npz_file(directory, **arrays):
    """Write `arrays` to an npz file, and return the path."""
    path = directory / "model.npz"
    np.savez(path, **arrays)
    return path


def convert_to_json(source, **options):
    """Return the result of `convert` after a round trip through JSON."""
    return json.loads(rd.convert(source, **options).model_dump_json())
