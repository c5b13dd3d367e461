"""Several servers on one job store, with server crashes and store outages; and PostgreSQL as the store."""

import glob
import os
import resource
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

import reward_designer as rd
from benchmarks.servers import Server, find_free_port, wait_until
from tests.support.postgres import PostgresCluster
from tests.support.service import ENDLESS_SIMULATION, GRID, SLOW_SIMULATION, find_busy_workers, submit_job, wait_for_job

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def cluster(require_program):
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    with tempfile.TemporaryDirectory() as directory:
        cluster = PostgresCluster(require_program(initdb, "postgresql"), directory)
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture
def postgres(cluster):
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute("drop schema if exists dbos, public cascade; create schema public")
    return cluster


@pytest.fixture
def restricted_role(postgres):
    """Create the role `restricted`, with a password and no CREATE privilege. Yield an admin connection."""
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("create role restricted login password 'hunter2'")
        connection.execute("grant usage on schema public to restricted")
        yield connection
        connection.execute("drop owned by restricted cascade; drop role restricted")


@contextmanager
def simulate_full_disk(server):
    """Make every file write of the server's process fail."""
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def assert_store_unavailable(server):
    """Assert that job submission and /readyz return 503 within 8 s, and that synchronous calls still succeed."""
    response = server.client.post("/v1/design", json=GRID, headers={"prefer": "respond-async"}, timeout=8)
    assert (response.status_code, response.json()["code"]) == (503, "busy")
    assert server.client.get("/readyz", timeout=8).status_code == 503
    assert server.client.get("/healthz").status_code == server.post("design", GRID).status_code == 200


def test_server_runs_jobs_with_a_host_list_and_logs_no_password(postgres, restricted_role, tmp_path):
    restricted_role.execute("grant create on schema public to restricted")
    restricted_role.execute("grant create on database postgres to restricted")
    url = f"postgresql+psycopg2://restricted@127.0.0.1:{find_free_port()},{postgres.address}/postgres?password=hunter2"
    with Server(tmp_path, workers=1, database_url=url) as server:
        assert wait_for_job(server, submit_job(server, "design", GRID), "succeeded")
    assert "hunter2" not in server.read_log()


@pytest.mark.parametrize(
    ("password", "expected_cause"),
    [("hunter2", "permission denied for database postgres"), ("hunter2-old", "password authentication failed")],
)
def test_startup_failure_names_its_cause(postgres, restricted_role, command, password, expected_cause):
    restricted_role.execute("grant create on schema public to restricted")
    url = f"postgresql://restricted@{postgres.address}/postgres?password={password}"
    settings = {"REWARD_DESIGNER_DATABASE_URL": url, "REWARD_DESIGNER_WORKERS": "1"}
    completed = command("serve", "--port", find_free_port(), env=os.environ | settings)
    last_line = completed.stderr.splitlines()[-1]
    assert completed.returncode == 2
    assert last_line.startswith("error: The job store cannot be opened: ")
    assert expected_cause in last_line
    assert "hunter2" not in completed.stderr


@pytest.mark.parametrize("store", ["postgres", "sqlite"])
def test_fifty_jobs_survive_a_server_crash_and_a_store_outage(request, tmp_path, store):
    postgres = request.getfixturevalue("postgres") if store == "postgres" else None
    store_settings = {"database_url": postgres.url} if postgres else {"data_dir": tmp_path}
    servers = [Server(tmp_path / name, workers=1, job_takeover=3, **store_settings) for name in "ab"]  # in parallel
    with servers[0] as crashing_server, servers[1] as surviving_server:
        long_paths = [submit_job(crashing_server, "simulate", SLOW_SIMULATION) for _ in range(2)]  # one per server
        gaps = [0.01 - i / 10_000 for i in range(48)]
        short_paths = [submit_job(servers[i % 2], "design", GRID | {"min_gap": gap}) for i, gap in enumerate(gaps)]
        assert all(wait_for_job(surviving_server, path, "running", "succeeded") for path in long_paths)
        crashing_server.process.kill()
        with postgres.stop_temporarily() if postgres else simulate_full_disk(surviving_server):
            outage_end_time = time.monotonic() + 10
            while time.monotonic() < outage_end_time:
                assert_store_unavailable(surviving_server)
                assert surviving_server.client.get(long_paths[0], timeout=8).status_code in (200, 503)
                time.sleep(1)
        wait_until(lambda: surviving_server.client.get("/readyz").is_success)
        jobs = [wait_for_job(surviving_server, path, "succeeded", "failed") for path in short_paths + long_paths]
    results = [job["result"] for job in jobs]
    assert [result["reward"] for result in results[:48]] == [rd.design(**GRID, min_gap=gap).reward for gap in gaps]
    assert results[48]["curves"] == results[49]["curves"] != {}


def test_lease_expiry_stops_a_job_before_failover(postgres, tmp_path):
    with Server(tmp_path, workers=1, database_url=postgres.url, job_takeover=3) as server:
        job_path = submit_job(server, "simulate", ENDLESS_SIMULATION)
        wait_for_job(server, job_path, "running")
        (busy_worker,) = wait_until(lambda: find_busy_workers(server))
        with postgres.suspend_temporarily(), ThreadPoolExecutor() as executor:
            assertion_future = executor.submit(assert_store_unavailable, server)
            wait_until(lambda: not busy_worker.is_running(), 3)
            assertion_future.result()
        wait_until(lambda: "stale job requeued" in server.read_log())
        assert wait_for_job(server, job_path, "running")
        with psycopg.connect(postgres.url) as connection:  # the rejected submission left no job
            assert connection.execute("select count(*) from dbos.workflow_status").fetchone() == (1,)
        with postgres.stop_temporarily():
            server.process.terminate()
            assert server.process.wait(8) == -signal.SIGTERM


def test_each_server_runs_one_job_per_slot(postgres, tmp_path):
    url = postgres.url
    with (
        Server(tmp_path / "a", workers=3, database_url=url) as first_server,
        Server(tmp_path / "b", workers=1, database_url=url) as second_server,
    ):
        job_paths = [submit_job(first_server, "simulate", ENDLESS_SIMULATION, idempotency_key=str(i)) for i in range(4)]
        assert submit_job(second_server, "simulate", ENDLESS_SIMULATION, idempotency_key="0") == job_paths[0]
        for server, count in (first_server, 2), (second_server, 1):
            wait_until(lambda: f'{{lane="job"}} {count}' in server.fetch_metrics())  # noqa: B023
        assert sorted(second_server.client.get(path).json()["state"] for path in job_paths) == [
            "queued",
            *["running"] * 3,
        ]
        assert all(second_server.client.delete(path).json()["state"] == "cancelled" for path in job_paths)
