"""The `search` tasks beside an earlier commit, through every interface, in alternating runs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.families import Request
from benchmarks.measuring import format_duration, measure_command, print_header, print_row, start_server
from benchmarks.search import build_tasks

RELEASE = os.environ.get("RELEASE", "0450111")
_LIBRARY_SCRIPT = """
import json, sys, time
import reward_designer as rd
for line in sys.stdin:
    request = json.loads(line)
    started = time.perf_counter()
    design = rd.design(**request)
    print(time.perf_counter() - started, design.subjective_discount, flush=True)
"""


type Timer = Callable[[Request], float]
type TimedDesign = Callable[[Request], tuple[float, float]]


def run(seed: int) -> None:
    """Print each task's time through each interface, and its ratio to the time of `RELEASE`."""
    print_header(f"task: time, and its ratio to that of {RELEASE}", "library", "HTTP", "command")
    with export_release() as directory, ExitStack() as stack:
        old_timers = _start_timers(directory, stack)
        new_timers = _start_timers(Path(__file__).parent.parent, stack)
        for name, request in build_tasks(seed).items():
            print_row(
                name, *(_compare_timers(old, new, request) for old, new in zip(old_timers, new_timers, strict=True))
            )


@contextmanager
def export_release() -> Iterator[Path]:
    """Extract the source of `RELEASE` into a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", RELEASE, "solver", "app"])
        subprocess.run(["tar", "-xC", directory], input=archive, check=True)
        yield Path(directory)


@contextmanager
def start_library(source: Path) -> Iterator[TimedDesign]:
    """Start the library in `source` as a subprocess.

    Yields:
        A function from a request to the seconds and the subjective discount of its design.
    """
    with _patch_python_path(source):
        library = subprocess.Popen(
            [sys.executable, "-c", _LIBRARY_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def time_design(request: Request) -> tuple[float, float]:
        print(json.dumps(request), file=library.stdin, flush=True)
        seconds, discount = map(float, library.stdout.readline().split())
        return seconds, discount

    with library:
        yield time_design


def _compare_timers(old: Timer, new: Timer, request: Request) -> str:
    """Alternate the timers 7 to 41 times, and format the new one's median time and the median ratio."""
    pairs: list[tuple[float, float]] = []
    while len(pairs) < 7 or (len(pairs) < 41 and sum(map(sum, pairs)) < 3):
        pairs.append((old(request), new(request)))
    seconds = median(new_seconds for _, new_seconds in pairs)
    ratio = median(new_seconds / old_seconds for old_seconds, new_seconds in pairs)
    return f"{format_duration(seconds)}, {ratio:.2f}"


def _patch_python_path(source: Path) -> AbstractContextManager:
    return patch.dict(os.environ, PYTHONPATH=f"{source / 'solver'}{os.pathsep}{source / 'app'}")


def _start_timers(source: Path, stack: ExitStack) -> list[Timer]:
    """Return a timer for the library, HTTP and the command of `source`."""
    time_design = stack.enter_context(start_library(source))
    with _patch_python_path(source):
        server = stack.enter_context(start_server(workers=1))

    def time_http_design(request: Request) -> float:
        body = json.dumps(request).encode()
        started = time.perf_counter()
        server.post("design", body).raise_for_status()
        return time.perf_counter() - started

    def time_command_design(request: Request) -> float:
        with _patch_python_path(source):
            return measure_command("design", request)[0]

    return [lambda request: time_design(request)[0], time_http_design, time_command_design]
