"""`rd.Client` behind a mock gateway on loopback, which forwards to a real server."""

import json
import logging
import threading
import time
import traceback
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import reward_designer as rd
from tests.support.service import GRID

PROBLEM_HEADERS = {"Content-Type": "application/problem+json; charset=utf-8"}


class GatewayHandler(BaseHTTPRequestHandler):
    """A handler that sends the queued responses first, and then forwards requests, adding a charset to the reply."""

    def do_POST(self):
        gateway = self.server
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway.authorizations.append(self.headers.get("Authorization"))
        if gateway.responses:
            status, headers, body = gateway.responses.pop(0)
            content = json.dumps(body).encode()
        else:
            response = gateway.upstream.request(self.command, self.path, content=request_body)
            status = response.status_code
            headers = {"Content-Type": f"{response.headers['Content-Type']}; charset=utf-8"}
            content = response.content
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST


@pytest.fixture
def gateway(server):
    with HTTPServer(("127.0.0.1", 0), GatewayHandler) as gateway:
        gateway.upstream = server.client
        gateway.responses = []
        gateway.authorizations = []
        gateway.url = f"http://127.0.0.1:{gateway.server_port}"
        threading.Thread(target=gateway.serve_forever, args=[0.01]).start()
        yield gateway
        gateway.shutdown()


@pytest.fixture
def delays(monkeypatch):
    """Record the arguments of `time.sleep` instead of sleeping."""
    recorded_delays = []
    monkeypatch.setattr(time, "sleep", recorded_delays.append)
    return recorded_delays


def test_content_type_parameters_are_accepted(gateway):
    with rd.Client(gateway.url) as client:
        assert client.design(**GRID).reward == rd.design(**GRID).reward
        with pytest.raises(rd.GapTooSmall):
            client.design(**GRID, min_gap=1)


@pytest.mark.parametrize(
    ("status", "body", "expected_message"),
    [
        (403, {"title": "Forbidden", "detail": "Blocked by policy"}, "403.*Blocked by policy"),
        (400, {"title": "Bad Request", "code": 17}, "400.*Bad Request"),
        (404, ["no", "object"], "404"),
        (200, "a login page", "200"),
    ],
)
def test_foreign_response_is_a_service_error(gateway, status, body, expected_message):
    gateway.responses.append((status, PROBLEM_HEADERS, body))
    with rd.Client(gateway.url) as client, pytest.raises(rd.ServiceError, match=expected_message) as failure:
        client.design(**GRID)
    assert failure.value.code == "unreachable"


@pytest.mark.parametrize(
    ("status", "body"), [(429, None), (429, {"code": "quota", "detail": "Slow down"}), (503, {"title": "Unavailable"})]
)
@pytest.mark.parametrize("is_date", [False, True])
def test_retry_after_is_honored(gateway, delays, status, body, is_date):
    retry_after = formatdate(time.time() + 1000, usegmt=True) if is_date else "1000"
    gateway.responses.append((status, PROBLEM_HEADERS | {"Retry-After": retry_after}, body))
    with rd.Client(gateway.url, patience=2000) as client:
        assert client.design(**GRID).reward == rd.design(**GRID).reward
    assert delays == [pytest.approx(1000, abs=100)]


def test_rate_limit_beyond_the_retry_timeout_is_busy(gateway, delays):
    gateway.responses += [(429, {"Retry-After": "soon"}, None), (429, {"Retry-After": "1000"}, None)]
    with rd.Client(gateway.url) as client, pytest.raises(rd.ServiceError) as failure:
        client.design(**GRID)
    assert (failure.value.code, len(delays)) == ("busy", 1)


@pytest.mark.parametrize("status", [307, 308])
def test_redirect_is_followed_and_the_api_key_is_not_sent_cross_origin(gateway, status):
    other_origin = f"http://localhost:{gateway.server_port}"
    gateway.responses += [(status, {"Location": f"{origin}/v1/design"}, None) for origin in ("", other_origin)]
    with rd.Client(gateway.url, "hunter2") as client:
        assert client.design(**GRID).reward == rd.design(**GRID).reward
    assert gateway.authorizations == ["Bearer hunter2", "Bearer hunter2", None]


def test_redirect_that_drops_the_body_names_its_location(gateway):
    gateway.responses.append((301, {"Location": "/v1/design"}, None))
    with rd.Client(gateway.url) as client, pytest.raises(rd.ServiceError, match=f"redirected to {gateway.url}/v1"):
        client.design(**GRID)


def test_whitespace_around_the_api_key_is_ignored(gateway):
    with rd.Client(gateway.url, " hunter2\r\n") as client:
        client.design(**GRID)
    assert gateway.authorizations == ["Bearer hunter2"]


@pytest.mark.parametrize(
    ("url", "api_key"),
    [("http://127.0.0.1", "hunter2\nx"), ("http://127.0.0.1", "hunter2\0"), ("http://user:hunter2/x@127.0.0.1", None)],
)
def test_invalid_credentials_are_rejected_without_being_quoted(url, api_key):
    with pytest.raises(rd.InvalidInput) as failure:
        rd.Client(url, api_key)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_password_in_the_url_is_sent_but_not_logged(gateway, caplog):
    with caplog.at_level(logging.INFO), rd.Client(gateway.url.replace("//", "//user:hunter2@")) as client:
        client.design(**GRID)
    assert gateway.authorizations == ["Basic dXNlcjpodW50ZXIy"]
    assert f"POST {gateway.url}/v1/design" in caplog.text
    assert "hunter2" not in caplog.text
