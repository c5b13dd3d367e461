"""The job store: its schema, its format version, and queries with a timeout. DBOS's queries would retry forever."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from reward_designer_service.problems import Busy
from reward_designer_service.server.database import Database, create_startup_error
from reward_designer_service.server.machine import StartupError
from reward_designer_service.server.settings import Settings

# The format comprises the tables, these four names, the fields of `Call` and `Outcome`, and the workflow attributes
# "owner", "operation", "body", "ttl", "progress" and "beat". Format 2 added multi-part bodies and per-job limits.
STORE_FORMAT = 2
APPLICATION_NAME = "reward-designer"
QUEUE_NAME = "jobs"
WORKFLOW_NAME = "job"
WORKFLOW_VERSION = "format-1"  # must not change, because DBOS runs only workflows of the current version

STORE_TIMEOUT_SECONDS = 4
THREAD_COUNT = 8
WRITE_CHECK_BYTES = 1 << 16
WRITE_CHECK_CACHE_SECONDS = 1
SCHEMA_LOCK_ID = 0x72657761  # of a PostgreSQL advisory lock

_METADATA = sa.MetaData()
_STORE_TABLE = sa.Table(
    "reward_designer_store",
    _METADATA,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("secret", sa.Text, nullable=False),
)
# A body is stored in parts, so that it is never in memory at once. The first part is an argument of the workflow.
_PARTS_TABLE = sa.Table(
    "reward_designer_parts",
    _METADATA,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("packed", sa.Text, nullable=False),
)


class JobStore:
    """The database of jobs. Its synchronous methods block, so call them through `run_in_thread`."""

    def __init__(self, settings: Settings) -> None:
        try:
            self.database = Database.from_settings(settings)
            self._engine = _create_engine(self.database)
            self.secret = _initialize_schema(self._engine)
        except (OSError, sa.exc.SQLAlchemyError) as error:
            raise create_startup_error(error) from None
        self.dbos_client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION_NAME,
            lazy=True,
            retry_connection_errors=False,
        )
        self._executor = ThreadPoolExecutor(THREAD_COUNT)
        self._write_check: asyncio.Task[None] | None = None

    async def run_in_thread[T](self, function: Callable[[], T], timeout: float = STORE_TIMEOUT_SECONDS) -> T:
        """Call `function` in the store's thread pool. Raise `Busy` on an I/O error, or after `timeout` seconds."""
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._executor.submit(function)), timeout)
        except OSError, sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError:
            raise Busy("The job store is unavailable or full. Retry later.") from None

    async def check_writable(self) -> None:
        """Raise `Busy` unless a small job can be written. The result is cached, because /readyz needs no API key."""

        def clear_cache() -> None:
            self._write_check = None

        if not self._write_check:
            loop = asyncio.get_running_loop()
            self._write_check = loop.create_task(self.run_in_thread(self._write_test_row))
            self._write_check.add_done_callback(lambda _: loop.call_later(WRITE_CHECK_CACHE_SECONDS, clear_cache))
        await asyncio.shield(self._write_check)

    def find_workflow(self, job_id: str, load_output: bool = False) -> WorkflowStatus | None:
        """Return the job's workflow without its input, or None if there is none."""
        workflows = self.dbos_client.list_workflows(workflow_ids=[job_id], load_input=False, load_output=load_output)
        return workflows[0] if workflows else None

    def list_workflows(self, **filters: Any) -> list[WorkflowStatus]:
        """Return the workflows that match DBOS's `filters`, without their input and output."""
        return self.dbos_client.list_workflows(load_input=False, load_output=False, **filters)

    def enqueue_job(
        self, options: EnqueueOptions, call_fields: dict[str, Any], parts: Iterator[str], commit_deadline: float
    ) -> None:
        """Insert a workflow and the encoded `parts` of its body in one transaction.

        Roll back if `time.monotonic()` has passed `commit_deadline`, because the client may already have an error.
        """
        with self._engine.begin() as connection:
            self.dbos_client.enqueue_in_transaction(connection, options, call_fields, next(parts))
            for index, part in enumerate(parts):
                row = {"job": options["workflow_id"], "number": index, "packed": part}
                connection.execute(_PARTS_TABLE.insert(), row)
            if time.monotonic() > commit_deadline:
                raise TimeoutError

    def read_remaining_parts(self, job_id: str) -> Iterator[str]:
        """Yield the encoded parts of a job's body that follow the first."""
        for index in count():
            with self._engine.connect() as connection:
                part = connection.scalar(sa.select(_PARTS_TABLE.c.packed).filter_by(job=job_id, number=index))
            if part is None:
                return
            yield part

    def delete_jobs(self, job_ids: list[str]) -> None:
        """Delete the jobs' bodies and workflows."""
        with self._engine.begin() as connection:
            connection.execute(_PARTS_TABLE.delete().where(_PARTS_TABLE.c.job.in_(job_ids)))
        self.dbos_client.delete_workflows(job_ids)

    def _write_test_row(self) -> None:
        row = {"job": f"check {secrets.token_hex(8)}", "number": 0, "packed": secrets.token_hex(WRITE_CHECK_BYTES // 2)}
        with self._engine.begin() as connection:
            connection.execute(_PARTS_TABLE.insert(), row)
            connection.execute(_PARTS_TABLE.delete().filter_by(job=row["job"]))


def _create_engine(database: Database) -> sa.Engine:
    engine = sa.create_engine(database.url, pool_size=THREAD_COUNT, **database.engine_options)
    if engine.name == "sqlite":
        sa.event.listen(engine, "connect", _configure_sqlite_connection)
    return engine


def _configure_sqlite_connection(connection: Any, _: object) -> None:
    """Apply the options that DBOS sets on the connections that it opens."""
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA foreign_keys=ON")


def _initialize_schema(engine: sa.Engine) -> str:
    """Create the tables, or migrate them to `STORE_FORMAT`. Return the store's HMAC secret."""
    with engine.begin() as connection:
        if engine.name == "postgresql":  # another server may be starting concurrently
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(SCHEMA_LOCK_ID)))
        else:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        _METADATA.create_all(connection)
        if not connection.scalar(sa.select(_STORE_TABLE.c.id)):
            connection.execute(_STORE_TABLE.insert().values(id=1, format=STORE_FORMAT, secret=secrets.token_hex(32)))
        stored_format, secret = connection.execute(sa.select(_STORE_TABLE.c.format, _STORE_TABLE.c.secret)).one()
        if stored_format > STORE_FORMAT:
            raise StartupError(
                f"The job store has format {stored_format}, and this version reads up to {STORE_FORMAT}."
            )
        connection.execute(_STORE_TABLE.update().values(format=STORE_FORMAT))
    return secret
