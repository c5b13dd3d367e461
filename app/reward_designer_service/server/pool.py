"""A pool of warmed-up worker processes, each replaced when it exits. `worker` documents the protocol."""

import asyncio
import json
import logging
import os
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reward_designer import DeadlineExceeded, SolverFailed
from reward_designer_service.server import metrics
from reward_designer_service.server.bodies import RequestBody
from reward_designer_service.server.calls import Call, Outcome
from reward_designer_service.server.machine import StartupError
from reward_designer_service.server.settings import ENV_PREFIX

KILL_GRACE_SECONDS = 0.6  # a worker is killed this long after its time limit
SINGLE_THREAD_VARIABLES = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

type ProgressCallback = Callable[[dict[str, Any]], None]
logger = logging.getLogger(__name__)


class WorkerCrashed(SolverFailed):
    """The worker process exited during a call."""


class WorkerPool:
    """A fixed number of worker processes, each with a supervisor task that restarts it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._has_started = False
        self._idle_workers: asyncio.LifoQueue[Process] = asyncio.LifoQueue()
        self._supervisors: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Start the workers and wait until all are ready. Raise `StartupError` if one fails to start."""
        self._supervisors = [asyncio.create_task(self._supervise_worker()) for _ in range(self._size)]
        while self._idle_workers.qsize() < self._size:
            failed_supervisors, _ = await asyncio.wait(self._supervisors, timeout=0.02)
            for supervisor in failed_supervisors:
                supervisor.result()  # raises its exception
        self._has_started = True

    async def stop(self) -> None:
        """Kill all workers and wait for them to exit."""
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def acquire_worker(self) -> Process:
        """Wait for an idle worker. The caller must pass it to `run_call`, which releases it."""
        while True:
            worker = await self._idle_workers.get()
            if worker.returncode is None:
                return worker

    async def run_call(
        self,
        worker: Process,
        call: Call,
        body: RequestBody,
        start_time: float,
        on_progress: ProgressCallback | None = None,
    ) -> Outcome:
        """Run `call` on `worker`, and then release or kill the worker. Cancellation kills it.

        Args:
            worker: From `acquire_worker`.
            call: The operation and its limits.
            body: The request body.
            start_time: The `time.monotonic()` value from which the time limit counts.
            on_progress: Receives the fields of each `Progress`.
        """
        is_reusable = False
        try:
            async with asyncio.timeout(call.most_seconds + KILL_GRACE_SECONDS) as deadline:
                await _send_call(worker, call, body, time.monotonic() - start_time)
                assert worker.stdout
                while True:
                    message = json.loads(await worker.stdout.readuntil())
                    if "status" in message:
                        break
                    if "time_limit" in message:
                        remaining_seconds = max(start_time + message["time_limit"] - time.monotonic(), 0)
                        deadline.reschedule(asyncio.get_running_loop().time() + remaining_seconds + KILL_GRACE_SECONDS)
                    elif on_progress:
                        on_progress(message["progress"])
                deadline.reschedule(None)
                payloads = [await worker.stdout.readexactly(size) for size in message["sizes"]]
            if message["fault"]:
                logger.error("unexpected exception in a worker", extra={"fields": {"fault": message["fault"]}})
            is_reusable = not message["recycle"]
            return Outcome(message["status"], message["code"], *payloads)
        except TimeoutError:
            raise DeadlineExceeded("The time limit expired. Increase time_limit, or use fewer features.") from None
        except asyncio.IncompleteReadError, ConnectionError, RuntimeError:
            raise WorkerCrashed("The worker process died during this request; it may have run out of memory.") from None
        finally:
            if is_reusable:
                self._idle_workers.put_nowait(worker)
            else:
                _kill_worker(worker)

    async def _supervise_worker(self) -> None:
        """Run one worker process, and start a new one whenever it exits."""
        while True:
            worker = await _spawn_worker()
            try:
                assert worker.stdout
                handshake = json.loads(await worker.stdout.readline() or "{}")
                if handshake.get("ready"):
                    self._idle_workers.put_nowait(worker)
                elif self._has_started:
                    await asyncio.sleep(1)  # avoid a tight restart loop
                else:
                    cause = handshake.get("cause") or f"it exited with status {await worker.wait()}"
                    raise StartupError(f"A worker cannot start: {cause}")
                await worker.wait()
            finally:
                _kill_worker(worker)
                await worker.wait()
            metrics.WORKERS_REPLACED.inc()
            logger.info("worker replaced", extra={"fields": {"exit": worker.returncode}})


async def _spawn_worker() -> Process:
    """Start a single-threaded worker process. It does not inherit the settings, which include secrets."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ENV_PREFIX)}
    command_line = [sys.executable, "-P", "-m", f"{__package__}.worker", str(os.getpid())]
    return await asyncio.create_subprocess_exec(
        *command_line, stdin=PIPE, stdout=PIPE, env=environment | SINGLE_THREAD_VARIABLES, limit=1 << 20
    )


async def _send_call(worker: Process, call: Call, body: RequestBody, queued_seconds: float) -> None:
    assert worker.stdin
    header = {"call": vars(call), "size": body.size, "queued_seconds": queued_seconds}
    worker.stdin.write(json.dumps(header).encode() + b"\n")
    for chunk in body.read_chunks():
        worker.stdin.write(chunk)
        await worker.stdin.drain()


def _kill_worker(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
