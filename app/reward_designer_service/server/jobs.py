"""The client-facing side of durable jobs: submission, lookup, cancellation and expiry. `runner` executes them."""

import asyncio
import hashlib
import hmac
import secrets
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal

import sqlalchemy as sa
from dbos import DBOS, EnqueueOptions, WorkflowSerializationFormat, WorkflowStatus
from pydantic import SkipValidation

from reward_designer import Progress, SolverFailed
from reward_designer.schema import Part, UnvalidatedOptional, build_input_error
from reward_designer_service.problems import Busy, NotFound, ProblemDetails
from reward_designer_service.server.bodies import CHUNK_BYTES, RequestBody
from reward_designer_service.server.calls import Call, Outcome
from reward_designer_service.server.serialization import decode_outcome, encode_bytes
from reward_designer_service.server.settings import Settings
from reward_designer_service.server.store import (
    QUEUE_NAME,
    STORE_TIMEOUT_SECONDS,
    WORKFLOW_NAME,
    WORKFLOW_VERSION,
    JobStore,
)

UNFINISHED_STATE_BY_STATUS = {"ENQUEUED": "queued", "PENDING": "running"}  # DBOS workflow status to `Job.state`
MIN_WRITE_BYTES_PER_SECOND = 4 * CHUNK_BYTES


class Job(Part):
    """An operation that runs in the background."""

    id: str
    """The job's URL is /v1/jobs/{id}."""
    operation: str
    """The operation's name, such as design."""
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    """The last three are final."""
    progress: Progress | None
    """The latest progress report, if the job has run long enough to send one."""
    created: datetime
    """When the job was accepted."""
    expires: datetime | None
    """When a finished job will be deleted."""
    result: UnvalidatedOptional[SkipValidation[dict[str, Any]]] = None
    """The operation's reply, if the job has succeeded."""
    error: UnvalidatedOptional[ProblemDetails] = None
    """The problem details, if the job has failed."""


class JobManager:
    """The operations on stored jobs. A job is visible only to the API key that submitted it."""

    def __init__(self, settings: Settings, store: JobStore) -> None:
        self._settings = settings
        self._store = store
        # Large bodies are written one at a time, so that the database lock is released between them.
        self._large_body_lock = asyncio.Lock()

    async def submit(self, call: Call, body: RequestBody, api_key: str, idempotency_key: str | None) -> Job:
        """Enqueue a job, or return the existing job with this `api_key` and `idempotency_key`."""
        job_id = self._compute_hmac(api_key, idempotency_key) if idempotency_key else secrets.token_hex(16)
        lock = self._large_body_lock if body.size > CHUNK_BYTES else nullcontext()
        async with lock:
            with SpooledTemporaryFile(CHUNK_BYTES, "w+") as parts_file:
                request_hash = await asyncio.to_thread(_write_parts, parts_file, call, body)
                attributes = {"owner": self._compute_hmac(api_key), "operation": call.operation, "body": request_hash}
                timeout = STORE_TIMEOUT_SECONDS + body.size / MIN_WRITE_BYTES_PER_SECOND
                commit_deadline = time.monotonic() + timeout - 1
                enqueue = partial(self._enqueue_if_absent, job_id, call, parts_file, attributes, commit_deadline)
                workflow = await self._store.run_in_thread(enqueue, timeout)
        if (workflow.attributes or {})["body"] != request_hash:
            raise build_input_error("Idempotency-Key", "this key was used for another request; use a new one")
        DBOS.wake_queue(QUEUE_NAME)
        return self._build_job(workflow)

    async def get(self, job_id: str, api_key: str) -> tuple[Job, Outcome | None]:
        """Return the job without `result` and `error`, and its outcome if it has succeeded or failed."""
        workflow = None
        if job_id.isascii() and job_id.isalnum():
            workflow = await self._store.run_in_thread(partial(self._store.find_workflow, job_id, load_output=True))
        if not workflow or not self._is_owner(api_key, workflow) or self._is_expired(workflow):
            raise NotFound("There is no such job. It may have expired, or belong to another API key.")
        job = self._build_job(workflow)
        if job.state not in ("succeeded", "failed"):
            return job, None
        return job, await asyncio.to_thread(_read_outcome, workflow)

    async def cancel(self, job_id: str, api_key: str) -> None:
        """Cancel the job unless it has finished."""
        job, _ = await self.get(job_id, api_key)
        if job.state in UNFINISHED_STATE_BY_STATUS.values():
            await self._store.run_in_thread(partial(self._store.dbos_client.cancel_workflow, job_id))

    async def delete_expired_periodically(self) -> None:
        """Delete expired jobs at least once a minute, until the task is cancelled."""
        while True:
            await asyncio.sleep(min(self._settings.job_ttl, 60))
            with suppress(Busy):
                await self._store.run_in_thread(self._delete_expired, timeout=60)

    def _delete_expired(self) -> None:
        cutoff = datetime.fromtimestamp(max(time.time() - self._settings.job_ttl, 0), UTC)
        candidates = self._store.list_workflows(completed_before=cutoff.isoformat(), limit=5000)
        if expired_ids := [workflow.workflow_id for workflow in candidates if self._is_expired(workflow)]:
            self._store.delete_jobs(expired_ids)

    def _enqueue_if_absent(
        self, job_id: str, call: Call, parts_file: IO[str], attributes: dict[str, Any], commit_deadline: float
    ) -> WorkflowStatus:
        """Return the workflow of `job_id`, after enqueuing it if it is absent or has expired."""
        store = self._store
        if workflow := store.find_workflow(job_id, load_output=True):
            if not self._is_expired(workflow):
                return workflow
            store.delete_jobs([job_id])
        max_queued = self._settings.job_queue_size
        if store.list_workflows(status="ENQUEUED", offset=max_queued - 1, limit=1):
            raise Busy(f"{max_queued:,} jobs are already queued. Retry later.", limit=max_queued)
        options = EnqueueOptions(
            workflow_name=WORKFLOW_NAME,
            queue_name=QUEUE_NAME,
            workflow_id=job_id,
            app_version=WORKFLOW_VERSION,
            serialization_type=WorkflowSerializationFormat.PORTABLE,
            attributes=attributes | {"ttl": self._settings.job_ttl},
        )
        with suppress(sa.exc.IntegrityError):  # a concurrent submission inserted the same job
            store.enqueue_job(options, vars(call), _read_parts(parts_file), commit_deadline)
        workflow = store.find_workflow(job_id, load_output=True)
        assert workflow
        return workflow

    def _build_job(self, workflow: WorkflowStatus) -> Job:
        attributes = workflow.attributes or {}
        expiry_time = self._compute_expiry_time(workflow)
        return Job(
            id=workflow.workflow_id,
            operation=attributes["operation"],
            state=_get_job_state(workflow),  # type: ignore[arg-type]
            progress=attributes.get("progress"),
            created=datetime.fromtimestamp((workflow.created_at or 0) / 1000, UTC),
            expires=None if expiry_time is None else datetime.fromtimestamp(expiry_time, UTC),
        )

    def _compute_expiry_time(self, workflow: WorkflowStatus) -> float | None:
        """Return the Unix time at which the job expires, or None if it has not finished."""
        finish_time_ms = workflow.completed_at or workflow.updated_at
        if workflow.status in UNFINISHED_STATE_BY_STATUS or finish_time_ms is None:
            return None
        ttl = (workflow.attributes or {}).get("ttl", self._settings.job_ttl)  # store format 1 has no "ttl"
        return finish_time_ms / 1000 + ttl

    def _is_expired(self, workflow: WorkflowStatus) -> bool:
        expiry_time = self._compute_expiry_time(workflow)
        return expiry_time is not None and expiry_time < time.time()

    def _is_owner(self, api_key: str, workflow: WorkflowStatus) -> bool:
        return (workflow.attributes or {}).get("owner") == self._compute_hmac(api_key)

    def _compute_hmac(self, *values: str) -> str:
        """Return 32 hex digits that identify `values`, so that the store never holds an API key."""
        return hmac.new(self._store.secret.encode(), repr(values).encode(), "sha256").hexdigest()[:32]


def _write_parts(parts_file: IO[str], call: Call, body: RequestBody) -> str:
    """Write each encoded chunk of `body` as a line, and at least one line. Return the SHA-256 of the request."""
    digest = hashlib.sha256(repr((call.operation, call.options)).encode())
    chunks = body.read_chunks() if body.size else [b""]
    for chunk in chunks:
        digest.update(chunk)
        print(encode_bytes(chunk), file=parts_file)
    return digest.hexdigest()


def _read_parts(parts_file: IO[str]) -> Iterator[str]:
    parts_file.seek(0)
    return map(str.rstrip, parts_file)


def _get_job_state(workflow: WorkflowStatus) -> str:
    if workflow.status in UNFINISHED_STATE_BY_STATUS:
        return UNFINISHED_STATE_BY_STATUS[workflow.status]
    if workflow.status == "CANCELLED":
        return "cancelled"
    # The workflow also has the status SUCCESS if it returned the outcome of an error.
    has_succeeded = workflow.status == "SUCCESS" and workflow.output and workflow.output["status"] == 200
    return "succeeded" if has_succeeded else "failed"


def _read_outcome(workflow: WorkflowStatus) -> Outcome:
    if workflow.status != "SUCCESS" or not workflow.output:
        return Outcome.from_error(SolverFailed("The job was aborted after repeated server failures."))
    return decode_outcome(workflow.output)
