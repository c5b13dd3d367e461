"""The server in restricted environments: containers, proxies, untrusted origins and slow clients."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import reward_designer as rd
from benchmarks.servers import Server, find_free_port, wait_until
from tests.support.oracle import ROOT
from tests.support.service import ENDLESS_SIMULATION, GRID

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def restricted_server(tmp_path_factory):
    """Start a server with a hard memory limit, no writable home or cache, WEB_CONCURRENCY set, and a root path."""
    directory = tmp_path_factory.mktemp("restricted")
    env = {
        "HOME": "/proc/none",
        "TMPDIR": str(directory),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator",
        "XDG_CACHE_HOME": "/proc/none",
        "WEB_CONCURRENCY": "2",
    }
    settings = {"data_dir": "", "root_path": "designer/", "upload_timeout": 2, "allowed_hosts": "Designer.example"}
    launcher = (
        "import os, resource as r, sys; r.setrlimit(r.RLIMIT_DATA, (3 << 30,) * 2); os.execv(sys.argv[1], sys.argv[1:])"
    )
    with Server(directory, env, [sys.executable, "-c", launcher], workers=1, queue_size=2, **settings) as server:
        yield server


def test_server_runs_without_a_writable_home_or_cache(restricted_server):
    assert restricted_server.post("simulate", GRID | {"rewards": {"own": "own"}}).status_code == 200
    assert f"jobs are stored in {restricted_server.log_path.parent}" in restricted_server.read_log()
    assert restricted_server.client.get("/readyz").status_code == 200


def test_links_include_the_root_path(restricted_server):
    job_path = restricted_server.post("design", GRID, prefer="respond-async").headers["location"]
    assert job_path.startswith("/designer/v1/jobs/")
    assert restricted_server.client.get(job_path.removeprefix("/designer")).status_code == 200
    docs_html = restricted_server.client.get("/docs").text
    links = re.findall(r"""["'](/[^"']+\.(?:js|css|json))["']""", docs_html)
    assert len(links) == 3
    assert all(restricted_server.client.get(link.partition("/designer")[2]).is_success for link in links)
    assert restricted_server.client.get("/static/page.js").is_success


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "other.example"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:9", "origin": "http://[::1]:9"}, 200),
        ({"host": "designer.example"}, 200),
        ({"origin": "https://designer.example"}, 200),
    ],
)
def test_server_without_api_keys_rejects_cross_site_requests(restricted_server, headers, expected_status):
    assert restricted_server.post("design", GRID, **headers).status_code == expected_status


def test_stalled_uploads_are_limited_time_out_and_do_not_block_small_requests(restricted_server):
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection(("127.0.0.1", restricted_server.port), 20)) for _ in range(3)
        ]
        for connection in connections:
            connection.sendall(b"POST /v1/design HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n{")
        wait_until(lambda: '{lane="upload"} 3' in restricted_server.fetch_metrics())
        assert restricted_server.post("design", json.dumps(GRID) + " " * 200_000).json()["code"] == "busy"
        assert restricted_server.post("design", GRID).status_code == 200
        assert [connection.recv(12) for connection in connections] == [b"HTTP/1.1 408"] * 3
    assert restricted_server.post("design", json.dumps(GRID) + " " * 200_000).status_code == 200


def test_image_health_check_ignores_http_proxy(server):
    health_check = re.search(r"^ +CMD (python3 .*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    closed_port = find_free_port()
    for port, expected_status in (server.port, 0), (closed_port, 1):
        env = {
            "PATH": os.path.dirname(sys.executable),
            "HTTP_PROXY": f"http://127.0.0.1:{closed_port}",
            "REWARD_DESIGNER_PORT": str(port),
        }
        assert subprocess.run(health_check, shell=True, env=env, capture_output=True).returncode == expected_status


def test_simulate_survives_a_failed_write_to_the_numba_cache(command, tmp_path):
    arguments = "simulate", "examples/grid.json", "--reward", "own=own", "--runs", 2, "--json"
    completed = command(
        *arguments,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert completed.returncode == 0, completed.stderr
    assert list(tmp_path.iterdir())
    assert not list(tmp_path.rglob("*.nbc"))
    expected = rd.simulate(**GRID, rewards={"own": "own"}, learner={"runs": 2})
    assert json.loads(completed.stdout)["curves"] == expected.model_dump(mode="json")["curves"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_command_handles_signals_as_pid_1(tmp_path, signal_number):
    """PID 1 ignores a signal that has no handler. The exit status shows that the command installed one."""
    request_path = tmp_path / "request.json"
    request_path.write_text(json.dumps(ENDLESS_SIMULATION))
    program = "import os; os.getpid = lambda: 1; from reward_designer_service.command.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, "simulate", request_path]) as process:
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > 2)
        process.send_signal(signal_number)
        assert process.wait(20) == 128 + signal_number
