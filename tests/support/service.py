"""Requests and helpers for tests that run against a server process."""

import time
from contextlib import suppress

import psutil

from benchmarks.servers import wait_until
from tests.support.oracle import load_example

GRID = load_example("grid")
# Runs for minutes, so a test has to stop it.
ENDLESS_SIMULATION = GRID | {"rewards": {"own": "own"}, "learner": {"steps": 2_000_000_000, "runs": 2}}
# Runs for seconds: long enough to observe its job in the state "running".
SLOW_SIMULATION = ENDLESS_SIMULATION | {"learner": {"steps": 30_000_000, "runs": 2}}


def find_busy_workers(server):
    """Return the worker processes that use more than 0.03 s of CPU time in the next 0.25 s."""

    def get_cpu_seconds():
        return {worker: sum(worker.cpu_times()[:2]) for worker in server.workers}

    while True:
        with suppress(psutil.NoSuchProcess):  # a worker exited, so measure again
            before = get_cpu_seconds()
            time.sleep(0.25)
            after = get_cpu_seconds()
            return [worker for worker in before if after.get(worker, 0) - before[worker] > 0.03]


def submit_job(server, operation, request, **headers):
    """Submit `request` as a job, and return the job's URL path."""
    response = server.post(operation, request, prefer="respond-async", **headers)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def wait_for_job(server, job_path, *states, **headers):
    """Poll a job until it is in one of `states`, and return its JSON."""

    def get_matching_job():
        job = server.client.get(job_path, headers=headers).json()
        return job if job["state"] in states else None

    return wait_until(get_matching_job)
