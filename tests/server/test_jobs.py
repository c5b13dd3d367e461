"""Durable jobs on a single server."""

import json
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from benchmarks import families
from benchmarks.servers import Server, wait_until
from tests.support.service import ENDLESS_SIMULATION, GRID, SLOW_SIMULATION, find_busy_workers, submit_job, wait_for_job

pytestmark = pytest.mark.service


def test_job_outcome_equals_the_synchronous_outcome(server):
    result = wait_for_job(server, submit_job(server, "design", GRID), "succeeded")["result"]
    assert result | {"stats": None} == server.post("design", GRID).json() | {"stats": None}
    infeasible_request = GRID | {"min_gap": 1}
    error = wait_for_job(server, submit_job(server, "design", infeasible_request), "failed")["error"]
    assert error == server.post("design", infeasible_request).json()
    assert server.client.get("/v1/jobs/" + "0" * 32).status_code == 404


def test_progress_and_cancellation(server):
    running_path = submit_job(server, "tune", GRID | {"learner": {"steps": 20_000_000}})
    assert wait_until(lambda: server.client.get(running_path).json()["progress"])["message"]
    queued_path = submit_job(server, "design", GRID)
    assert server.client.delete(queued_path).json()["state"] == "cancelled"
    assert server.client.delete(running_path).json()["state"] == "cancelled"
    finished_path = submit_job(server, "design", GRID)
    assert wait_for_job(server, finished_path, "succeeded")
    assert server.client.delete(finished_path).json()["state"] == "succeeded"
    wait_until(lambda: not find_busy_workers(server), 20)
    assert '"level": "error"' not in server.read_log()
    assert "cancelled" not in server.read_log()


def test_api_keys_idempotency_and_expiry(tmp_path):
    with Server(tmp_path, workers=1, api_keys="first, second", job_ttl=6) as server:
        first_key = {"authorization": "Bearer first"}
        second_key = {"x-api-key": "second"}
        assert server.post("design", GRID).json()["code"] == "unauthorized"
        assert server.post("design", GRID, authorization="Bearer third").status_code == 401

        job_path = submit_job(server, "design", GRID, idempotency_key="k", **first_key)
        assert submit_job(server, "design", GRID, idempotency_key="k", **first_key) == job_path
        assert submit_job(server, "design", GRID, idempotency_key="k", **second_key) != job_path
        response = server.post(
            "design", GRID | {"min_gap": 0.02}, prefer="respond-async", idempotency_key="k", **first_key
        )
        assert response.json()["where"] == "Idempotency-Key"
        assert server.client.get(job_path, headers=second_key).status_code == 404
        assert server.client.delete(job_path, headers=second_key).status_code == 404

        assert wait_for_job(server, job_path, "succeeded", **first_key)["expires"]
        wait_until(lambda: server.client.get(job_path, headers=first_key).status_code == 404)
        with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as connection:
            wait_until(lambda: not connection.execute("select * from workflow_status").fetchall())


@pytest.mark.parametrize("stop_method", ["kill", "terminate"])
def test_jobs_survive_a_server_restart(tmp_path, stop_method):
    with Server(tmp_path, workers=1, job_queue_size=1) as server:
        running_path = submit_job(server, "simulate", SLOW_SIMULATION)
        wait_for_job(server, running_path, "running")
        queued_path = submit_job(server, "design", GRID)
        workers = server.workers
        assert server.post("design", GRID, prefer="respond-async").json()["code"] == "busy"
        getattr(server.process, stop_method)()
        server.process.wait(20)
        wait_until(
            lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers), 5
        )
    with Server(tmp_path, workers=1, job_takeover=2 if stop_method == "kill" else 600) as server:
        assert wait_for_job(server, running_path, "succeeded", "failed")["result"]["curves"]
        assert wait_for_job(server, queued_path, "succeeded", "failed")["result"]["minimal"]
    assert '"level": "error"' not in server.read_log()


def test_job_fails_after_two_worker_crashes_and_the_next_job_runs(tmp_path):
    with Server(tmp_path, workers=1) as server:
        failing_path = submit_job(server, "simulate", ENDLESS_SIMULATION)
        next_path = submit_job(server, "design", GRID)
        initial_workers = server.workers
        for _ in initial_workers:
            wait_until(lambda: set(find_busy_workers(server)) & set(initial_workers)).pop().kill()
        assert wait_for_job(server, failing_path, "failed")["error"]["code"] == "solver_failed"
        assert wait_for_job(server, next_path, "succeeded")


def test_invalid_input_is_rejected_at_submission(server):
    for request in GRID | {"min_gaps": 1}, GRID | {"policy": {"nowhere": "up"}}, b"{":
        response = server.post("tune", request, prefer="respond-async")
        assert (response.status_code, response.json()["code"]) == (422, "invalid_input")


def test_quoted_idempotency_key_equals_the_unquoted_key(server):
    assert submit_job(server, "design", GRID, idempotency_key='"q"') == submit_job(
        server, "design", GRID, idempotency_key="q"
    )


def test_multi_part_body_is_reassembled(server):
    request = families.build_chain(20_000) | {"rewards": {"own": "own"}, "learner": {"steps": 1000, "runs": 2}}
    padded_body = json.dumps(request, indent=8)
    assert len(padded_body) > 4 << 20
    result = wait_for_job(server, submit_job(server, "simulate", padded_body), "succeeded", "failed")["result"]
    assert result["curves"] == server.post("simulate", request).json()["curves"]


def test_job_retains_the_limits_of_the_accepting_server(tmp_path):
    with Server(tmp_path, workers=1) as accepting_server:
        blocking_path = submit_job(accepting_server, "simulate", ENDLESS_SIMULATION)
        wait_for_job(accepting_server, blocking_path, "running")
        job_path = submit_job(accepting_server, "design", GRID)
        with Server(tmp_path, workers=1, max_states=2, job_ttl=0.1, api_keys="other"):
            assert wait_for_job(accepting_server, job_path, "succeeded", "failed")["result"]["minimal"]
            time.sleep(0.5)
            assert accepting_server.client.get(job_path).json()["state"] == "succeeded"
