"""Job execution and failover. A job is a DBOS workflow that writes a heartbeat to the store while it runs.

Any server requeues a job whose heartbeat has been stale for `job_takeover` seconds. Each heartbeat renews a lease of
two thirds of that time, and a server stops a job whose lease expires, so no job runs on two servers at once.
Heartbeats are counters, so the servers' clocks need not agree.
"""

import asyncio
import logging
import secrets
from contextlib import closing, suppress
from contextvars import Context
from functools import partial
from itertools import chain, count
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowStatus

from reward_designer import RewardDesignerError
from reward_designer_service.problems import Busy
from reward_designer_service.server import metrics
from reward_designer_service.server.bodies import RequestBody
from reward_designer_service.server.calls import Call, Outcome
from reward_designer_service.server.database import create_startup_error
from reward_designer_service.server.pool import ProgressCallback, WorkerCrashed
from reward_designer_service.server.scheduler import Scheduler
from reward_designer_service.server.serialization import decode_bytes, encode_outcome
from reward_designer_service.server.settings import Settings
from reward_designer_service.server.store import APPLICATION_NAME, QUEUE_NAME, WORKFLOW_NAME, WORKFLOW_VERSION, JobStore

MAX_WORKER_ATTEMPTS = 2  # per job, if its worker crashes
MAX_FAILOVERS = 5  # per job
HEARTBEAT_INTERVAL_SECONDS = 0.5
STALE_POLL_COUNT = 10  # a heartbeat is stale if unchanged for this many polls, which span `job_takeover` seconds
BODY_READ_TIMEOUT_SECONDS = 600
STOP_TIMEOUT_SECONDS = 3
logger = logging.getLogger(__name__)


class JobRunner:
    """The executor of queued jobs on this server."""

    def __init__(self, settings: Settings, store: JobStore, scheduler: Scheduler) -> None:
        self._settings = settings
        self._store = store
        self._scheduler = scheduler
        self._executor_id = secrets.token_hex(6)
        self._task_by_job_id: dict[str, asyncio.Task[Outcome]] = {}

    def start(self) -> None:
        """Launch DBOS and start dequeuing jobs. Raise `StartupError` if the database is unusable.

        Workflows run on the calling event loop, so it must be the one that owns the worker pool.
        """
        dbos = DBOS(
            config={
                "name": APPLICATION_NAME,
                "system_database_url": self._store.database.url.render_as_string(),
                "serializer": DBOSPortableJSONSerializer(),
                "application_version": WORKFLOW_VERSION,
                "executor_id": self._executor_id,
                "log_level": "WARNING",
                "db_engine_kwargs": self._store.database.engine_options,
            }
        )

        @DBOS.workflow(name=WORKFLOW_NAME, max_recovery_attempts=MAX_FAILOVERS)
        async def run_workflow(call_fields: dict[str, Any], first_part: str) -> dict[str, Any]:
            call = Call(**(self._settings.call_limits | call_fields))  # store format 1 has no limits
            outcome = await self._run_with_lease(DBOS.workflow_id or "", call, first_part)
            return await asyncio.to_thread(encode_outcome, outcome)

        # A public DBOS queue saves its concurrency in the database, so it could not differ between servers.
        slot_count = max(self._settings.workers - 1, 1)
        dbos._registry._register_internal_queue(QUEUE_NAME, worker_concurrency=slot_count, polling_interval_sec=0.2)
        try:
            DBOS.launch()
        except Exception as error:  # from DBOS, SQLAlchemy or the driver
            raise create_startup_error(error) from None
        logger.info("job runner started", extra={"fields": {"node": self._executor_id}})

    async def stop(self) -> None:
        """Stop this server's jobs and requeue them. If the store is unavailable, failover requeues them later."""
        with suppress(Busy):
            await self._store.run_in_thread(partial(DBOS.destroy, destroy_registry=True), STOP_TIMEOUT_SECONDS)
            tasks = list(self._task_by_job_id.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._store.run_in_thread(self._requeue_local_jobs, STOP_TIMEOUT_SECONDS)

    async def monitor_heartbeats(self) -> None:
        """Poll the running jobs of all servers and requeue the stale ones, until the task is cancelled."""
        unchanged_counts: dict[tuple[Any, ...], int] = {}  # for each heartbeat, the polls since it was first read
        while True:
            await asyncio.sleep(self._settings.job_takeover / STALE_POLL_COUNT)
            with suppress(Busy):  # a failed poll is not counted, because no heartbeat could be written either
                workflows = await self._store.run_in_thread(partial(self._store.list_workflows, status="PENDING"))
                workflow_by_heartbeat = {_get_heartbeat(workflow): workflow for workflow in workflows}
                unchanged_counts = {key: unchanged_counts.get(key, -1) + 1 for key in workflow_by_heartbeat}
                stale_workflows = []
                live_executor_ids = set()
                for heartbeat, workflow in workflow_by_heartbeat.items():
                    if unchanged_counts[heartbeat] >= STALE_POLL_COUNT:
                        stale_workflows.append(workflow)
                    else:
                        live_executor_ids.add(workflow.executor_id)
                if stale_workflows:
                    requeue = partial(self._requeue_stale_jobs, stale_workflows, live_executor_ids)
                    await self._store.run_in_thread(requeue)

    def _requeue_local_jobs(self) -> None:
        if workflows := self._store.list_workflows(status="PENDING", executor_id=self._executor_id):
            job_ids = [workflow.workflow_id for workflow in workflows]
            self._store.dbos_client.resume_workflows(job_ids, queue_name=QUEUE_NAME)

    def _requeue_stale_jobs(self, stale_workflows: list[WorkflowStatus], live_executor_ids: set[str | None]) -> None:
        """Requeue the stale jobs of this server and of dead servers.

        A live server requeues its stale jobs itself, such as one whose outcome it could not write to a full store.
        """
        for workflow in stale_workflows:
            if workflow.executor_id == self._executor_id:
                self._store.dbos_client.resume_workflow(workflow.workflow_id, queue_name=QUEUE_NAME)
            elif workflow.executor_id and workflow.executor_id not in live_executor_ids:
                DBOS.recover_workflows([workflow.executor_id])
            else:
                continue
            logger.warning("stale job requeued", extra={"fields": {"node": workflow.executor_id}})

    async def _run_with_lease(self, job_id: str, call: Call, first_part: str) -> Outcome:
        """Execute a job while writing its heartbeat and progress.

        Raises:
            asyncio.CancelledError: The job was cancelled or reassigned, or its lease expired. DBOS then leaves its
                stored status unchanged, so that failover can requeue it.
        """
        lease_seconds = self._settings.job_takeover * 2 / 3
        attributes: dict[str, Any] = {}

        def record_progress(progress: dict[str, Any]) -> None:
            attributes["progress"] = progress

        task = asyncio.create_task(self._execute_job(job_id, call, first_part, record_progress), context=Context())
        self._task_by_job_id[job_id] = task
        try:
            async with asyncio.timeout(lease_seconds) as lease:
                for heartbeat_count in count():
                    done, _ = await asyncio.wait([task], timeout=min(HEARTBEAT_INTERVAL_SECONDS, lease_seconds / 4))
                    if done:
                        return task.result()
                    with suppress(Busy):
                        lease_expiry = asyncio.get_running_loop().time() + lease_seconds
                        write = partial(self._write_heartbeat, job_id, attributes | {"beat": heartbeat_count})
                        if not await self._store.run_in_thread(write):
                            break
                        lease.reschedule(lease_expiry)
        except OSError, Busy:  # OSError includes the lease's TimeoutError
            logger.warning("job stopped, because the store is unavailable or the disk is full")
        finally:
            task.cancel()
            self._task_by_job_id.pop(job_id, None)
        raise asyncio.CancelledError

    def _write_heartbeat(self, job_id: str, attributes: dict[str, Any]) -> bool:
        """Update the job's `attributes` if it is still assigned to this server, and return whether it is."""
        workflow = self._store.find_workflow(job_id)
        if not workflow or workflow.status != "PENDING" or workflow.executor_id != self._executor_id:
            return False
        self._store.dbos_client.update_workflow_attributes(job_id, attributes, merge=True)
        return True

    async def _execute_job(self, job_id: str, call: Call, first_part: str, on_progress: ProgressCallback) -> Outcome:
        """Load the job's body and run its call, with a retry if the worker crashes."""

        def load_body() -> None:
            for part in chain([first_part], self._store.read_remaining_parts(job_id)):
                body.append(decode_bytes(part))

        with closing(RequestBody()) as body, metrics.IN_PROGRESS.labels("job").track_inprogress():
            await self._store.run_in_thread(load_body, BODY_READ_TIMEOUT_SECONDS)
            try:
                for _ in range(MAX_WORKER_ATTEMPTS - 1):
                    with suppress(WorkerCrashed):
                        return await self._scheduler.run_job(call, body, on_progress)
                return await self._scheduler.run_job(call, body, on_progress)
            except RewardDesignerError as error:
                return Outcome.from_error(error)


def _get_heartbeat(workflow: WorkflowStatus) -> tuple[Any, ...]:
    """Return a key that changes whenever the job writes a heartbeat or is dequeued again."""
    return workflow.workflow_id, workflow.executor_id, workflow.dequeued_at, (workflow.attributes or {}).get("beat")
