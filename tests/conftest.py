"""Fixtures, automatic markers and the order of the test files."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise each subprocess compiles every module again

import gc
import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import reward_designer as rd
from benchmarks import families
from benchmarks.servers import Server
from tests.support.oracle import ROOT

MARKER_BY_FIXTURE = {"server": "service", "command": "service", "browser": "browser"}
SLOW_DIRECTORIES = {"server", "optimize"}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-software-rasterizer",
    "--disable-features=SpareRendererForSitePerProcess",
    "--in-process-gpu",
]
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "data:", "blob:")


def pytest_sessionstart(session):
    """Compile the learner's kernels once, so that workers and subprocesses load them from numba's cache."""
    if not hasattr(session.config, "workerinput"):
        rd.simulate(**families.build_chain(3), rewards={"own": "own"}, learner={"steps": 1, "runs": 2})


def get_start_rank(item):
    """Return 0 for the slowest kinds of test, up to 3 for the fastest."""
    markers = {marker.name for marker in item.iter_markers()}
    if item.path.parent.name in SLOW_DIRECTORIES:
        return 0
    if markers & {"docs", "browser"}:
        return 1
    return 2 if "service" in markers else 3


@pytest.hookimpl(tryfirst=True)  # before -m deselects by marker
def pytest_collection_modifyitems(items):
    """Mark tests by their fixtures, and start the slow files first, so that no worker is idle at the end."""
    rank_by_path = {}
    for item in items:
        for marker in {MARKER_BY_FIXTURE[name] for name in item.fixturenames if name in MARKER_BY_FIXTURE}:
            item.add_marker(marker)
        rank = get_start_rank(item)
        rank_by_path[item.path] = min(rank, rank_by_path.get(item.path, rank))
    items.sort(key=lambda item: rank_by_path[item.path])
    gc.freeze()  # exclude the imported modules and the test items from garbage collection
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Start a server process with default settings. It is shared, so a test must not stop or overload it."""
    with Server(tmp_path_factory.mktemp("server"), workers=2) as running_server:
        yield running_server


@pytest.fixture
def command():
    """Return a function that runs the command in a subprocess, and returns the `CompletedProcess`."""

    def run_command(*arguments, cwd=ROOT, **options):
        command_line = [sys.executable, "-m", "reward_designer_service", *map(str, arguments)]
        return subprocess.run(command_line, capture_output=True, text=True, cwd=cwd, timeout=120, **options)

    return run_command


@pytest.fixture(
    params=[
        "library",
        pytest.param("command", marks=pytest.mark.service),
        pytest.param("http", marks=pytest.mark.service),
    ]
)
def call_interface(request):
    """Return a function that runs an operation on a JSON request, and returns its reply or its error as JSON."""

    def call_operation(operation, body):
        if request.param == "command":
            process = request.getfixturevalue("command")(operation, "-", "--json", input=json.dumps(body))
            return json.loads(process.stdout)
        if request.param == "http":
            return request.getfixturevalue("server").post(operation, body).json()
        try:
            return json.loads(getattr(rd, operation)(**body).model_dump_json())
        except rd.RewardDesignerError as error:
            return {"code": error.code, "detail": error.detail, "remedy": error.remedy}

    return call_operation


@pytest.fixture(scope="session")
def require_program():
    """Return a function that returns a program's `path`. If that is None, it skips the test, or fails it in CI."""

    def check_path(path, package):
        if path:
            return path
        message = f"install {package} to run this test"
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)

    return check_path


@pytest.fixture(scope="module")
def browser(require_program):
    """Launch headless Chromium."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=require_program(path, "chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture
def tab(browser):
    """Open a browser tab, and fail the test if its page throws an exception or requests an external URL."""
    errors = []

    def check_request(request):
        if not request.url.startswith(LOCAL_URL_PREFIXES):
            errors.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", check_request)
        yield page
        assert not errors
