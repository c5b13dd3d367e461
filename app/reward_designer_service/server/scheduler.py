"""Admission control and assignment of workers.

A long call needs a slot, and the pool has one more worker than there are slots, so short calls cannot starve.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from reward_designer import OPERATIONS, DeadlineExceeded, InvalidInput, RewardDesignerError, TooLarge
from reward_designer.schema import MAX_SHORT_BODY_BYTES
from reward_designer_service.problems import Busy
from reward_designer_service.server import metrics
from reward_designer_service.server.bodies import RequestBody
from reward_designer_service.server.calls import Call, Outcome
from reward_designer_service.server.pool import ProgressCallback, WorkerPool
from reward_designer_service.server.settings import Settings

MAX_SHORT_CALL_SECONDS = 2.0


class Scheduler:
    """The owner of the worker pool, through which synchronous requests and jobs run."""

    def __init__(self, settings: Settings) -> None:
        self.pool = WorkerPool(settings.workers + 1)
        self._long_call_slots = asyncio.Semaphore(settings.workers)
        self._max_requests_per_lane = settings.workers + settings.queue_size
        self._request_count_by_lane: Counter[str] = Counter()

    async def run_request(self, call: Call, body: RequestBody) -> Outcome:
        """Run a synchronous call, whose time limit includes the time in the queue. Raise `Busy` if that is full."""
        start_time = time.monotonic()
        queue_deadline = start_time + min(body.time_limit or call.default_seconds, call.most_seconds)
        if _is_expected_short(call, body):
            async with self.admit_request("short"):
                if outcome := await self._try_short_call(call, body, start_time, queue_deadline):
                    return outcome
        async with self.admit_request("long"):
            async with _limit_queue_time(queue_deadline):
                await self._long_call_slots.acquire()
            try:
                async with _limit_queue_time(queue_deadline):
                    worker = await self.pool.acquire_worker()
                return await self.pool.run_call(worker, call, body, start_time)
            finally:
                self._long_call_slots.release()

    async def find_input_error(self, call: Call, body: RequestBody) -> Outcome | None:
        """Validate a job's input in a dry run. Return None if it is valid, or cannot be validated as a short call."""
        if body.size > MAX_SHORT_BODY_BYTES:
            return None
        dry_run = replace(call, is_trial=True, wants_report=False)
        with suppress(RewardDesignerError, TimeoutError):
            outcome = await asyncio.wait_for(self.run_request(dry_run, body), MAX_SHORT_CALL_SECONDS)
            if outcome.code in (InvalidInput.code, TooLarge.code):
                return outcome
        return None

    async def run_job(self, call: Call, body: RequestBody, on_progress: ProgressCallback) -> Outcome:
        """Run a job in a long-call slot. Its time limit counts from when it gets a worker."""
        async with self._long_call_slots:
            worker = await self.pool.acquire_worker()
            return await self.pool.run_call(worker, call, body, time.monotonic(), on_progress)

    @asynccontextmanager
    async def admit_request(self, lane: str) -> AsyncIterator[None]:
        """Count a request as in progress in `lane` ("upload", "short" or "long"). Raise `Busy` if the lane is full."""
        limit = self._max_requests_per_lane
        if self._request_count_by_lane[lane] >= limit:
            raise Busy(f"{limit} {lane} requests are in progress. Retry later.", limit=limit)
        self._request_count_by_lane[lane] += 1
        try:
            with metrics.IN_PROGRESS.labels(lane).track_inprogress():
                yield
        finally:
            self._request_count_by_lane[lane] -= 1

    async def _try_short_call(
        self, call: Call, body: RequestBody, start_time: float, queue_deadline: float
    ) -> Outcome | None:
        """Run `call` without a slot for `MAX_SHORT_CALL_SECONDS`, and then in a slot.

        If no slot is free by then, abort the call and return None, so that the caller can queue it as a long call.
        """
        async with _limit_queue_time(queue_deadline):
            worker = await self.pool.acquire_worker()
        task = asyncio.create_task(self.pool.run_call(worker, call, body, start_time))
        try:
            done, _ = await asyncio.wait([task], timeout=MAX_SHORT_CALL_SECONDS)
            if done:
                return task.result()
            if self._long_call_slots.locked():
                return None
            async with self._long_call_slots:
                return await task
        finally:
            task.cancel()


def _is_expected_short(call: Call, body: RequestBody) -> bool:
    operation = OPERATIONS.get(call.operation)  # None for "convert"
    is_long_running = operation is not None and operation.is_long_running and not call.is_trial
    return body.size <= MAX_SHORT_BODY_BYTES and not is_long_running


@asynccontextmanager
async def _limit_queue_time(deadline: float) -> AsyncIterator[None]:
    """Raise `DeadlineExceeded` if the block is still waiting when `time.monotonic()` reaches `deadline`."""
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            yield
    except TimeoutError:
        raise DeadlineExceeded("The time limit expired in the queue. Increase time_limit, or submit a job.") from None
