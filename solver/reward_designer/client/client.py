"""`Client`, with its retries and its polling of jobs."""

import gzip
import random
import secrets
import time
from contextlib import suppress
from typing import Any, Self

import httpx

from reward_designer.api.calls import Calls
from reward_designer.budget import Progress
from reward_designer.client.encoding import encode_request
from reward_designer.client.responses import create_error, is_retryable, read_json, read_problem, read_retry_after
from reward_designer.errors import build_input_error
from reward_designer.operations import OPERATIONS
from reward_designer.operations.tune import DEFAULT_SECONDS
from reward_designer.schema.arguments import OnProgress
from reward_designer.schema.errors import DeadlineExceeded
from reward_designer.schema.replies import Reply
from reward_designer.schema.service_limits import MAX_SHORT_BODY_BYTES

MAX_SYNCHRONOUS_SECONDS = 60  # a request with a longer `time_limit` runs as a job
MAX_DELAY_SECONDS = 2.0  # between polls, and between retries


class Client(Calls):
    """The library's operations on a server, with the same arguments, replies and exceptions.

    A long call runs as a job, which survives a lost connection or a restart of the server. An error that only a
    server can return, such as `unauthorized`, is raised as a `ServiceError`.

    Args:
        url: The server's base URL, such as "http://127.0.0.1:8000".
        api_key: The API key, if the server requires one. Surrounding whitespace is ignored, as it is by the server.
        patience: The retry timeout in seconds, while the server is busy or has become unreachable.
    """

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = 300) -> None:
        api_key = (api_key or "").strip()
        if not api_key.isprintable():  # httpx would quote the header in its error
            raise build_input_error("api_key", "contains a line break or another control character")
        try:
            base_url = httpx.URL(url)
        except httpx.InvalidURL:
            raise build_input_error("url", 'expected a URL such as "http://127.0.0.1:8000"') from None
        self._http = httpx.Client(
            base_url=base_url.copy_with(userinfo=b""),  # httpx logs each URL
            auth=(base_url.username, base_url.password) if base_url.userinfo else None,
            headers={b"Authorization": f"Bearer {api_key}".encode()} if api_key else {},
            timeout=httpx.Timeout(2 * MAX_SYNCHRONOUS_SECONDS, connect=10),
            follow_redirects=True,
        )
        self._retry_timeout = patience
        self._has_succeeded = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections to the server."""
        self._http.close()

    def _perform(self, name: str, request: dict[str, Any], progress: OnProgress | None) -> Reply:
        """Run the operation `name` synchronously if it is expected to be short, and otherwise as a job."""
        operation = OPERATIONS[name]
        if operation.is_long_running and request.keys().isdisjoint({"time_limit", "candidates"}):
            request["time_limit"] = DEFAULT_SECONDS  # the library's default; a job's is an hour
        body = encode_request(name, request)
        headers = {"Content-Type": "application/json"}
        is_large = len(body) > MAX_SHORT_BODY_BYTES
        if is_large:
            body = gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"

        time_limit = request.get("time_limit")
        has_long_time_limit = isinstance(time_limit, int | float) and time_limit > MAX_SYNCHRONOUS_SECONDS
        if not (is_large or progress or operation.is_long_running or has_long_time_limit):
            try:
                reply = self._send_request("POST", f"v1/{name}", content=body, headers=headers)
                return operation.reply.model_validate(reply)
            except DeadlineExceeded:
                if time_limit is not None:
                    raise
                # Only the server's default time limit expired, so retry as a job.

        headers |= {"Prefer": "respond-async", "Idempotency-Key": secrets.token_hex(16)}
        job = self._send_request("POST", f"v1/{name}", content=body, headers=headers)
        job = self._wait_for_job(job, progress)
        if job["state"] != "succeeded":
            cancellation = {"code": "cancelled", "detail": f"The job {job['id']} was cancelled."}
            raise create_error(job.get("error") or cancellation)
        return operation.reply.model_validate(job["result"])

    def _wait_for_job(self, job: dict[str, Any], on_progress: OnProgress | None) -> dict[str, Any]:
        """Poll `job` until it finishes, and return its final JSON. Cancel it if the wait is interrupted."""
        job_path = f"v1/jobs/{job['id']}"
        start_time = time.monotonic()
        last_progress = None
        try:
            while job["state"] in ("queued", "running"):
                if on_progress and job["progress"] != last_progress:
                    last_progress = job["progress"]
                    on_progress(Progress(**last_progress))
                time.sleep(min(0.02 + (time.monotonic() - start_time) / 20, MAX_DELAY_SECONDS))
                job = self._send_request("GET", job_path)
        except BaseException:  # including KeyboardInterrupt; no caller will read the result
            with suppress(httpx.HTTPError):
                self._http.delete(job_path, timeout=2)
            raise
        return job

    def _send_request(self, method: str, path: str, **request_options: Any) -> dict[str, Any]:
        """Send a request and return the response's JSON. Retry transient errors with exponential backoff.

        Every request is safe to repeat, because it has no side effect or has an idempotency key.
        """
        deadline = time.monotonic() + self._retry_timeout
        delay = 0.1
        while True:
            try:
                response = self._http.request(method, path, **request_options)
            except httpx.RequestError as error:
                problem = {"code": "unreachable", "detail": f"{self._http.base_url.host} cannot be reached: {error}"}
                # If no request has succeeded yet, the URL is probably wrong.
                should_retry = self._has_succeeded and isinstance(error, httpx.TransportError)
            else:
                if response.is_success and (body := read_json(response)):
                    self._has_succeeded = True
                    return body
                problem = read_problem(response)
                should_retry = is_retryable(response, problem)
                delay = max(delay, read_retry_after(response))
            if not should_retry or time.monotonic() + delay > deadline:
                raise create_error(problem)
            jitter = random.uniform(0, min(delay, MAX_DELAY_SECONDS) / 2)
            time.sleep(delay + jitter)
            delay = min(2 * delay, MAX_DELAY_SECONDS)
