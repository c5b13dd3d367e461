"""Timing through each interface, and printing of Markdown tables."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.families import Request
from benchmarks.servers import Server
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.operations.design_input import read_design
from reward_designer.schema.requests import DesignRequest

MAX_REPETITIONS = 15

# A child inherits its parent's peak memory, so a small intermediate process starts and measures it.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_calls(function: Callable[[], Any], time_limit: float = 1.5) -> tuple[float, Any]:
    """Return the median seconds of the calls that start within `time_limit` seconds, and the last result."""
    durations: list[float] = []
    while not durations or (len(durations) < MAX_REPETITIONS and sum(durations) < time_limit):
        started = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - started)
    return statistics.median(durations), result


def measure_process(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a new Python process with `arguments`."""
    command = [sys.executable, "-c", _MEASURE_SCRIPT, sys.executable, *map(str, arguments)]
    status, seconds, megabytes = map(float, subprocess.check_output(command).split())
    if status not in (0, 1):
        raise RuntimeError(f"{arguments} exited with status {status}")
    return seconds, megabytes


def measure_command(operation: str, request: Request) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of `operation` through the command."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "request.json")
        path.write_text(json.dumps(request))
        return measure_process("-m", "reward_designer_service", operation, path, "--json")


def time_http(server: Server, operation: str, request: Request | bytes, **headers: str) -> float:
    """Return the median seconds of `operation` through `server`."""
    body = request if isinstance(request, bytes) else json.dumps(request).encode()
    seconds, _ = time_calls(lambda: server.post(operation, body, **headers).raise_for_status())
    return seconds


@contextmanager
def start_server(**settings: object) -> Iterator[Server]:
    """Start a server with `settings` in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory), **settings) as server:
        yield server


def build_margins(request: Request) -> TabularMargins:
    """Build the margin matrices of a design request, which are the baselines' input."""
    problem, _ = read_design(DesignRequest.read(request), Budget())
    return TabularMargins.from_problem(problem)


def print_header(*titles: str) -> None:
    """Print the header of a table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    """Print one table row, with thousands separators in integers."""
    texts = [f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def format_duration(seconds: float) -> str:
    """Format `seconds` with three significant digits and a unit."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"


def format_ratio(ratio: float) -> str:
    """Format `ratio` as a factor."""
    return f"{ratio:.1f}×" if ratio < 20 else f"{ratio:,.0f}×"
