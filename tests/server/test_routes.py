"""The HTTP contract of a server with default settings: content negotiation, errors, logs and time limits."""

import json

import psutil
import pytest

from benchmarks import families
from benchmarks.servers import wait_until
from tests.support.service import ENDLESS_SIMULATION, GRID

JAVA_ACCEPT = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"
BROWSER_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"


def test_server_listens_only_on_loopback(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("accept", "expected_type"),
    [
        ("text/html;charset=utf-8;q=0.1, application/json", "application/json"),
        (JAVA_ACCEPT, "application/json"),
        ("*/*", "application/json"),
        ("text/html;q=0", "application/json"),
        ("application/json, text/html", "application/json"),
        ("text/html, application/json", "text/html"),
        ("application/json;q=0.5, Text/HTML", "text/html"),
        (BROWSER_ACCEPT, "text/html"),
    ],
)
def test_accept_header_selects_the_content_type(server, accept, expected_type):
    assert server.post("design", GRID, accept=accept).headers["content-type"].startswith(expected_type)


def test_body_is_read_despite_an_http2_upgrade_header(server):
    headers = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2_settings": "AAMAAABk"}
    assert server.post("design", GRID, **headers).status_code == 200


def test_error_response_size_is_bounded(server):
    request = families.build_chain(40) | {"features": {"names": ["same"], "matrix": [[1]] * 40}, "bounds": [0.5, 1]}
    for row in request["mdp"]["transitions"]:
        row[1] *= 10_000
    response = server.post("design", request | {"policy": ["right" * 10_000] * 40})
    assert response.json()["code"] == "no_reward_exists"
    assert len(response.content) < 4000
    assert server.client.get("/v2/design").json()["code"] == "not_found"


def test_logs_and_metrics_contain_no_model_data(server):
    response = server.post("design", GRID | {"policy": {"secret label": "up"}}, x_request_id="trace-7")
    assert response.headers["x-request-id"] == "trace-7"
    wait_until(lambda: "trace-7" in server.read_log())
    (entry,) = [json.loads(line) for line in server.read_log().splitlines() if "trace-7" in line]
    assert (entry["route"], entry["status"]) == ("/v1/design", 422)
    metrics = server.fetch_metrics()
    assert 'reward_designer_outcomes_total{code="invalid_input",operation="design"}' in metrics
    assert "secret label" not in metrics + server.read_log()


def test_time_limit_is_enforced_and_capped(server):
    assert server.post("simulate", ENDLESS_SIMULATION | {"time_limit": 0.3}).json()["code"] == "deadline_exceeded"
    assert "600 s" in server.post("design", GRID | {"time_limit": 601}).json()["detail"]
