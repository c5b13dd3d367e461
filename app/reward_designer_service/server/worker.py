"""A worker process, which reads calls from standard input and writes their outcomes to standard output.

Each message is a line of JSON. Payloads follow their message as raw bytes.

- At startup the worker sends `{"ready": true}`, or `{"cause": ...}` if it cannot start.
- The server sends `{"call", "size", "queued_seconds"}`, and then `size` bytes of request body.
- During the call, the worker may send `{"progress": ...}`, and `{"time_limit": seconds}` to move its kill deadline.
- Finally it sends `{"status", "code", "sizes", "fault", "recycle"}`, and then the outcome's JSON and report.
"""

import gc
import json
import os
import resource
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import reward_designer as rd
from reward_designer_service.server.calls import Call, Outcome

PROGRESS_INTERVAL_SECONDS = 0.25
DRY_RUN_SECONDS = 0.5  # for validation, after the request has been parsed
REPORT_TIMEOUT_SECONDS = 60
RECYCLE_THRESHOLD_KB = 1 << 20  # of peak memory; an allocator rarely returns freed memory to the operating system


class Worker:
    """The worker's side of the protocol."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # redirect what a solver prints to standard error, so that it cannot corrupt the messages

    def serve(self) -> None:
        """Warm up, and then handle calls until standard input is closed."""
        try:
            _warm_up()
        except Exception as error:
            self._send_message({"cause": f"{type(error).__name__}: {error}".partition("\n")[0]})
            return
        self._send_message({"ready": True})
        while line := sys.stdin.buffer.readline():
            self._handle_call(json.loads(line))
            gc.collect(1)  # between calls, where it adds no latency

    def _handle_call(self, header: dict[str, Any]) -> None:
        call = Call(**header["call"])
        budget = self._create_budget(call, header["queued_seconds"])
        memory_limit_bytes = call.memory_mb << 20
        _limit_memory(memory_limit_bytes)
        fault = ""
        try:
            outcome = self._run_call(call, sys.stdin.buffer.read(header["size"]), budget)
        except MemoryError:
            detail = f"The request needs more than a worker's {call.memory_mb:,} MB of memory. Use fewer features."
            outcome = Outcome.from_error(rd.TooLarge(detail, limit=memory_limit_bytes))
            fault = "MemoryError"
        except Exception as error:
            outcome = Outcome.from_error(rd.SolverFailed(f"The solve failed unexpectedly ({type(error).__name__})."))
            fault = _format_fault(error)
        message = {
            "status": outcome.status,
            "code": outcome.code,
            "sizes": [len(outcome.json), len(outcome.report)],
            "fault": fault,
            "recycle": bool(fault) or _get_peak_memory_kb() > RECYCLE_THRESHOLD_KB,
        }
        self._send_message(message, outcome.json, outcome.report)

    def _create_budget(self, call: Call, queued_seconds: float) -> rd.Budget:
        """Create a budget that includes `queued_seconds`, and that forwards progress to the server."""
        last_progress_time = time.monotonic()

        def report_progress(progress: rd.Progress) -> None:
            nonlocal last_progress_time
            is_reading = progress.stage == "read"
            if is_reading:  # the request has been parsed, so its `time_limit` is known
                self._send_message({"time_limit": budget.seconds})
            if call.is_trial:  # any later stage expires immediately
                budget.seconds = budget.elapsed + (DRY_RUN_SECONDS if is_reading else 0)
            now = time.monotonic()
            if now - last_progress_time > PROGRESS_INTERVAL_SECONDS:
                last_progress_time = now
                self._send_message({"progress": asdict(progress)})

        limits = rd.Limits(**call.limits, seconds=call.most_seconds)
        budget = rd.Budget(call.default_seconds, limits, report_progress, started=last_progress_time - queued_seconds)
        return budget

    def _run_call(self, call: Call, body: bytes, budget: rd.Budget) -> Outcome:
        """Run the operation, and serialize its reply or its `RewardDesignerError`."""
        result: Any
        try:
            if call.operation == "convert":
                result = rd.convert(body, limits=budget.limits, **call.options)
            else:
                result = rd.perform(call.operation, body, budget)
            outcome = Outcome(200, "ok", result.model_dump_json().encode())
        except rd.RewardDesignerError as error:
            result = error
            outcome = Outcome.from_error(error)
        if call.wants_report:  # rendering does not count toward the request's time limit
            self._send_message({"time_limit": budget.elapsed + REPORT_TIMEOUT_SECONDS})
            outcome = replace(outcome, report=rd.to_html(result).encode())
        return outcome

    def _send_message(self, message: dict[str, Any], *payloads: bytes) -> None:
        self._output.writelines([json.dumps(message).encode(), b"\n", *payloads])
        self._output.flush()


def _format_fault(error: Exception) -> str:
    """Return the exception's type and its four innermost frames. Its message is omitted: it may quote the model."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    locations = [f"{frame.filename}:{frame.lineno}" for frame in reversed(frames)]
    return f"{type(error).__name__} at {' < '.join(locations)}"


def _get_peak_memory_kb() -> int:
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak_rss // 1024 if sys.platform == "darwin" else peak_rss  # macOS reports bytes


def _limit_memory(max_bytes: int) -> None:
    """Set the soft limit on the data segment to `max_bytes`, or to the hard limit if that is lower."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    soft_limit = max_bytes if hard_limit == resource.RLIM_INFINITY else min(max_bytes, hard_limit)
    with suppress(ValueError, OSError):  # macOS rejects the call
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))


def _warm_up() -> None:
    """Run the lazy imports and load the compiled learner, so that the first request does not wait for them."""
    transitions = [[0, "go", 1, 1.0, 1.0], [0, "stay", 0, 1.0, 0.0]]
    mdp = rd.load({"discount": 0.9, "transitions": transitions, "terminal": [1]})
    rd.design(mdp, "optimal")
    rd.simulate(mdp, "optimal", rewards={"own": "own"}, learner={"steps": 1, "runs": 2})
    gc.freeze()  # exclude the imported modules from garbage collection


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C
    threading.Thread(target=_exit_when_orphaned, args=[int(sys.argv[1])], daemon=True).start()
    Worker().serve()
