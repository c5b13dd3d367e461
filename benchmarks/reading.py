"""The time to read and validate a million transitions in each input format."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

import reward_designer as rd
from benchmarks.measuring import format_duration, print_header, print_row, time_calls

STATE_COUNT = 50_000
ACTION_COUNT = 4
SUCCESSOR_COUNT = 5


def run(seed: int) -> None:
    rng = np.random.default_rng(seed)
    pair = np.arange(STATE_COUNT * ACTION_COUNT).repeat(SUCCESSOR_COUNT)
    columns = {
        "state": pair // ACTION_COUNT,
        "action": pair % ACTION_COUNT,
        "next_state": rng.integers(STATE_COUNT, size=len(pair)),
        "probability": rng.dirichlet(np.ones(SUCCESSOR_COUNT), STATE_COUNT * ACTION_COUNT).ravel(),
        "reward": rng.normal(size=len(pair)).round(2),
    }
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    matrix = sparse.csr_array((columns["probability"], (pair, columns["next_state"])))
    by_action = [matrix[action::ACTION_COUNT] for action in range(ACTION_COUNT)]
    dense = rng.dirichlet(np.ones(500), (500, ACTION_COUNT))
    table: dict = {}
    nested: dict = {}
    for state, action, next_state, probability, reward in rows:
        table.setdefault(state, {}).setdefault(action, []).append((probability, next_state, reward, False))
        outcomes = nested.setdefault(f"s{state}", {}).setdefault(f"a{action}", {})
        outcomes[f"s{next_state}"] = outcomes.get(f"s{next_state}", 0) + probability
    frame = pd.DataFrame(columns)
    matrices = {f"a{action}": pd.DataFrame(dense[:, action]) for action in range(ACTION_COUNT)}
    wide_frame = pd.concat(matrices, names=["action", "state"])

    with tempfile.TemporaryDirectory() as directory:
        write_file = partial(_write_file, Path(directory))
        sources = {
            "JSON rows": write_file("rows.json", {"transitions": rows}),
            "JSON rows, text labels": write_file(
                "text.json", {"transitions": [[f"s{s}", f"a{a}", f"s{t}", *rest] for s, a, t, *rest in rows]}
            ),
            "JSON, Gymnasium's table": write_file("table.json", {"gymnasium": table}),
            "JSON, dense": write_file("dense.json", {"dense": {"layout": "SAS", "probabilities": dense.tolist()}}),
            "CSV": write_file("rows.csv", "\n".join(",".join(map(str, cells)) for cells in [columns, *rows])),
            "CSV, a column per next state": write_file("wide.csv", wide_frame.to_csv()),
            "JSON, nested": write_file("nested.json", {"transitions": nested}),
            "JSON, an object per row": write_file("records.json", frame.to_json(orient="records")),
            "xlsx": write_file("rows.xlsx", {"Sheet1": frame}),
            "xlsx, a sheet per action": write_file("sheets.xlsx", matrices),
            "MATLAB, dense": write_file("dense.mat", {"P": dense.swapaxes(1, 2)}),
            "MATLAB, a sparse matrix per action": write_file("cells.mat", {"P": np.array(by_action, dtype=object)}),
            "npz, successors": write_file(
                "successors.npz", {"successors": rng.integers(-1, 250_000, size=(250_000, 4))}
            ),
            "DataFrame": frame,
            "DataFrame, text labels": frame.astype({"state": str, "action": str, "next_state": str}),
            "npz, columns": write_file("columns.npz", columns),
            "npz, dense": write_file("dense.npz", {"P": dense}),
            "Gymnasium's table": {"gymnasium": table},
        }
        readers = {name: partial(rd.load, source, discount=0.9) for name, source in sources.items()}
        readers["dense array"] = lambda: rd.from_arrays(dense, layout="SAS", discount=0.9)
        readers["a sparse matrix per action"] = lambda: rd.from_arrays(by_action, discount=0.9)
        readers["state-action pairs"] = lambda: rd.from_pairs(
            *np.divmod(np.arange(STATE_COUNT * ACTION_COUNT), ACTION_COUNT), matrix, discount=0.9
        )
        print_header("form", "time")
        for name, read_model in readers.items():
            print_row(name, format_duration(time_calls(read_model)[0]))


def _write_file(directory: Path, name: str, content: Any) -> Path:
    """Write `content` in the format of the extension of `name`, and return the path."""
    path = directory / name
    match path.suffix:
        case ".npz":
            np.savez_compressed(path, **content)
        case ".mat":
            io.savemat(path, content, do_compression=True)
        case ".xlsx":
            with pd.ExcelWriter(path) as workbook:
                for title, frame in content.items():
                    is_matrix = "state" not in frame.columns
                    frame.to_excel(workbook, sheet_name=title, index=is_matrix)
        case _:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path
