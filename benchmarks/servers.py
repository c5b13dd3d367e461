"""A server process on a free loopback port, for the benchmarks and the tests."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import psutil


def find_free_port() -> int:
    """Return a loopback port that is not in use."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until[T](condition: Callable[[], T], timeout: float = 60) -> T:
    """Poll `condition` and return its first truthy value. Raise `TimeoutError` after `timeout` seconds."""
    start_time = time.monotonic()
    while not (value := condition()):
        elapsed = time.monotonic() - start_time
        if elapsed > timeout:
            raise TimeoutError(f"condition is still false after timeout={timeout} s")
        time.sleep(min(0.02 + elapsed / 10, 0.25))  # back off: polling takes CPU time from the awaited work
    return value


class Server:
    """A server subprocess. As a context manager, it waits until the server is healthy, and terminates it on exit.

    Args:
        directory: Holds the log file, and is the default `data_dir`.
        env: Additional environment variables.
        launcher: A command prefix that executes the server's command line.
        **settings: The REWARD_DESIGNER_* variables, in lower case and without the prefix.
    """

    def __init__(
        self, directory: Path, env: dict[str, str] | None = None, launcher: Sequence[str] = (), **settings: object
    ) -> None:
        directory.mkdir(exist_ok=True)
        self.port = settings.pop("port", None) or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = directory / "server.log"
        settings.setdefault("data_dir", directory)
        variables = {f"REWARD_DESIGNER_{name.upper()}": str(value) for name, value in settings.items()}
        environment = os.environ | variables | (env or {})
        command_line = [*launcher, sys.executable, "-m", "reward_designer_service", "serve", "--port", str(self.port)]
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(command_line, env=environment, stdout=log_file, stderr=log_file)
        self.client = httpx.Client(base_url=self.url, timeout=700, trust_env=False)

    def __enter__(self) -> Self:
        wait_until(self._is_healthy, 180)
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        self.process.wait(30)

    def _is_healthy(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(self.read_log())
        with suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success
        return False

    @property
    def workers(self) -> list[psutil.Process]:
        """The current worker processes."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def read_log(self) -> str:
        """Return the server's standard output and standard error so far."""
        return self.log_path.read_text()

    def fetch_metrics(self) -> str:
        """Return the body of /metrics."""
        return self.client.get("/metrics").text

    def post(self, operation: str, request: Any, **headers: str) -> httpx.Response:
        """POST `request` to /v1/`operation`, as JSON unless it is bytes or text. `_` in a header name becomes `-`."""
        body = {"content": request} if isinstance(request, bytes | str) else {"json": request}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.post(f"/v1/{operation}", headers=headers, **body)
