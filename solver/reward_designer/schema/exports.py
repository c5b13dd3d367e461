"""Export of replies to files and DataFrames."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a failed write leaves an existing regular file unchanged."""
    path = path.resolve()
    if not path.is_file():  # a new file, or a device or pipe, which must not be replaced
        path.write_bytes(content)
        return
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary_path.write_bytes(content)
        shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def build_data_frame(columns: Sequence[str], rows: Iterable[Any]) -> Any:
    """Return a pandas DataFrame of `rows`, with the column names `columns`."""
    import pandas  # an optional dependency

    return pandas.DataFrame(list(rows), columns=list(columns))
