"""The job store's location, and compatibility with its stored formats."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from benchmarks.servers import Server, find_free_port
from tests.support.oracle import ROOT
from tests.support.service import GRID, submit_job, wait_for_job

pytestmark = pytest.mark.service


@pytest.mark.parametrize("store_format", [1, 2])
def test_released_store_format_keeps_every_job(tmp_path, store_format):
    """Each store holds a job in each state, and was left by kill -9. 0450111 wrote format 1, and e4b8933 format 2.

    In format 2, the succeeded job has a report, and the queued job's JSON is in the last of its body's three parts.
    """
    compressed_store = (ROOT / f"tests/cases/store_{store_format}.sqlite.gz").read_bytes()
    (tmp_path / "jobs.sqlite").write_bytes(gzip.decompress(compressed_store))
    stored_jobs = json.loads((ROOT / f"tests/cases/store_{store_format}.json").read_text())
    with Server(tmp_path, workers=1, job_takeover=2, job_ttl=1e10) as server:
        for state, stored_job in stored_jobs.items():
            job = wait_for_job(server, f"/v1/jobs/{stored_job['id']}", "succeeded", "failed", "cancelled")
            if state in ("queued", "running"):
                assert (job["state"], job["created"]) == ("succeeded", stored_job["created"])
            elif store_format == 1:  # it does not store a job's TTL
                assert job | {"expires": None} == stored_job | {"expires": None}
            else:
                assert job == stored_job
        job_path = submit_job(server, "design", json.dumps(GRID), idempotency_key="k")
        assert job_path.endswith(stored_jobs["succeeded"]["id"])
        if store_format == 2:
            assert "0.9088" in server.client.get(job_path, headers={"accept": "text/html"}).text.partition("<h1")[2]


def test_newer_store_format_is_rejected(tmp_path, command):
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as connection:
        connection.executescript(
            "create table reward_designer_store (id, format, secret); "
            "insert into reward_designer_store values (1, 3, 's')"
        )
    completed = command("serve", "--port", find_free_port(), env={"REWARD_DESIGNER_DATA_DIR": str(tmp_path)})
    assert completed.returncode == 2
    assert "format 3" in completed.stderr


def test_data_directory_with_url_characters_holds_the_store(tmp_path):
    data_directory = tmp_path / "parent" / "a?b#c%41 d@e"
    with Server(tmp_path, workers=1, data_dir=data_directory) as server:
        wait_for_job(server, submit_job(server, "design", GRID), "succeeded")
    assert list(data_directory.parent.iterdir()) == [data_directory]
    with closing(sqlite3.connect(data_directory / "jobs.sqlite")) as connection:
        assert connection.execute("select count(*) from workflow_status").fetchone() == (1,)
