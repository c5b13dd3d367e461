"""Size limits, scheduling and worker failures, on a server with one slot and low limits."""

import gzip
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from benchmarks import families
from benchmarks.servers import Server, find_free_port, wait_until
from reward_designer_service.server import worker
from tests.support.service import ENDLESS_SIMULATION, GRID, find_busy_workers

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    limits = {"max_body_bytes": 4_000_000, "max_states": 20_000, "max_transitions": 50_000, "max_features": 30_000}
    with Server(tmp_path_factory.mktemp("limited"), workers=1, queue_size=1, worker_memory_mb=700, **limits) as server:
        yield server


@pytest.mark.parametrize(
    ("operation", "body", "limit"),
    [
        ("design", b" " * 4_000_001, 4_000_000),
        ("design", families.build_chain(20_001), 20_000),
        ("design", families.build_random_graph(4200), 50_000),
        ("design", families.build_chain(16_000) | {"features": {"on": "state_action"}}, 30_000),
        ("design", b"[" + b"0," * 500_000, 410_000),
        ("simulate", ENDLESS_SIMULATION | {"learner": {"steps": 10**9, "runs": 6}}, 5 * 10**9),
        ("convert?discount=0.9", "state,action,next_state,probability\n" + "0,0,0,1\n" * 60_000, 50_000),
    ],
    ids=["body", "states", "transitions", "features", "values", "steps", "csv"],
)
def test_request_over_a_size_limit_returns_413(limited_server, operation, body, limit):
    response = limited_server.post(operation, body)
    assert (response.status_code, response.json()["code"], response.json()["limit"]) == (413, "too_large", limit)


def test_body_size_limit_applies_after_decompression(limited_server):
    assert (
        limited_server.post("design", gzip.compress(b" " * 200_000_000), content_encoding="gzip").json()["limit"]
        == 4_000_000
    )


def test_out_of_memory_fails_only_that_request(limited_server):
    request = families.build_random_graph(4000) | {"subjective_discount": 0.5}  # its LP's factors take gigabytes
    problem = limited_server.post("design", request).json()
    assert "memory" in problem["detail"]
    assert limited_server.post("design", GRID).status_code == 200


def test_client_disconnect_stops_the_worker(limited_server):
    with pytest.raises(httpx.ReadTimeout):
        limited_server.client.post("/v1/simulate", json=ENDLESS_SIMULATION, timeout=1)
    wait_until(lambda: not find_busy_workers(limited_server), 20)
    assert limited_server.post("design", GRID).status_code == 200


def test_killed_worker_fails_only_its_request(limited_server):
    wait_until(lambda: not find_busy_workers(limited_server))
    with ThreadPoolExecutor() as executor:
        future = executor.submit(limited_server.post, "simulate", ENDLESS_SIMULATION)
        wait_until(lambda: find_busy_workers(limited_server))[0].kill()
        assert limited_server.post("design", GRID).status_code == 200
        assert future.result().json()["code"] == "solver_failed"
    wait_until(lambda: len(limited_server.workers) == 2 and not find_busy_workers(limited_server))
    idle_workers = limited_server.workers
    for process in idle_workers:
        process.kill()
    psutil.wait_procs(idle_workers, 10)
    assert limited_server.post("design", GRID).status_code == 200


def test_long_calls_do_not_starve_short_calls_and_a_full_queue_returns_503(limited_server):
    long_body = json.dumps(ENDLESS_SIMULATION | {"time_limit": 4}) + " " * 200_000
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(limited_server.post, "simulate", long_body) for _ in range(2)]
        wait_until(lambda: 'in_progress{lane="long"} 2' in limited_server.fetch_metrics())
        response = limited_server.post("simulate", long_body)
        assert (response.status_code, response.json()["code"], response.headers["retry-after"]) == (503, "busy", "1")
        assert limited_server.post("design", GRID).status_code == 200
        assert not any(future.done() for future in futures)
        assert [future.result().status_code for future in futures] == [504, 504]


def test_rejected_memory_limit_is_ignored_as_on_macos(monkeypatch):
    calls = []

    def reject_limit(*arguments):
        calls.append(arguments)
        raise ValueError("current limit exceeds maximum limit")

    monkeypatch.setattr(resource, "setrlimit", reject_limit)
    worker._limit_memory(1 << 30)
    assert len(calls) == 1


def test_worker_startup_failure_stops_the_server_with_its_cause(command, tmp_path):
    (tmp_path / "cvxpy.py").write_text("raise ImportError('built for another processor')")
    completed = command("serve", "--port", find_free_port(), env={"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)})
    assert completed.returncode == 2
    assert completed.stderr.endswith("error: A worker cannot start: ImportError: built for another processor\n")
