"""The code samples in the README and docs/ run and pass mypy, and the links resolve."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.doc_samples import PAGES, read_code_blocks
from tests.support.oracle import ROOT

pytestmark = pytest.mark.docs

# These start the test suite or a server, need a Docker engine or PyTorch, or take many minutes.
EXCLUDED_PREFIXES = (
    "uv run pytest",
    "uv run reward-designer serve",
    "docker ",
    "uv run --group deep",
    "uv run python -m benchmarks\n",
)
EXCLUDED_ENVIRONMENTS = "Blackjack-v1|MountainCar-v0"  # tests/environments runs these samples, and trains on them
DOCUMENTED_URL = "http://127.0.0.1:8000"


def list_runnable_samples(language):
    return [
        pytest.param(code, id=f"{page.name}: {code[:50]}")
        for page in PAGES
        for code in read_code_blocks(page, language)
        if not code.startswith(EXCLUDED_PREFIXES) and not re.search(EXCLUDED_ENVIRONMENTS, code)
    ]


@pytest.fixture
def run_sample(tmp_path):
    """Return a function that runs a command line in a copy of the samples' files, and asserts that it succeeds."""
    for directory in "examples", "benchmarks", "tests/cases":
        shutil.copytree(ROOT / directory, tmp_path / directory)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNS": "2",  # shortens benchmarks.paper; tests/operations checks the paper's values
    }

    def run_in_copy(*command_line):
        process = subprocess.run(command_line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr

    return run_in_copy


def write_dynamics_stub(path):
    """Write a synthetic dynamics.npz with the array names and the state count of the file that the docs load."""
    state_count = 716
    identity = np.eye(state_count)
    transitions = identity[np.minimum(np.arange(state_count)[:, None] + [1, 300], state_count - 1)]
    expert_policy = np.tile([0.2, 0.8], (state_count, 1))
    np.savez(path, tx_mat=transitions, r_mat=transitions * identity[714], d_0=identity[0], expert_policy=expert_policy)


@pytest.mark.parametrize("code", list_runnable_samples("python"))
def test_python_sample_runs(run_sample, request, code, tmp_path):
    if "dynamics.npz" in code:
        write_dynamics_stub(tmp_path / "dynamics.npz")
    if "rd.Client" in code:
        code = code.replace(DOCUMENTED_URL, request.getfixturevalue("server").url)
    run_sample(sys.executable, "-W", "error", "-c", code)


@pytest.mark.parametrize("code", list_runnable_samples("sh"))
def test_shell_sample_runs(run_sample, request, code):
    if DOCUMENTED_URL in code:
        code = code.replace(DOCUMENTED_URL, request.getfixturevalue("server").url)
    run_sample("bash", "-eo", "pipefail", "-c", code.replace("uv run ", ""))


def test_mypy_accepts_samples_and_rejects_misspellings(tmp_path):
    samples = [code for page in PAGES for code in read_code_blocks(page, "python")]
    for index, code in enumerate(samples):
        (tmp_path / f"sample_{index}.py").write_text(code)
    (tmp_path / "typos.py").write_text('import reward_designer as rd\nrd.tune("a.csv", discuont=0.9)\nrd.desing\n')
    options = ["--allow-untyped-defs", "--allow-untyped-calls", "--follow-imports=silent"]
    command_line = [sys.executable, "-m", "mypy", *options, *tmp_path.glob("*.py")]
    output = subprocess.run(command_line, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r"(\w+)\.py:\d+: error: (.*)", output)
    assert [module for module, _ in errors] == ["typos"] * 2, errors
    assert 'did you mean "discount"' in errors[0][1]


def is_link_valid(page, relative_path, anchor):
    target = page.parent / relative_path if relative_path else page
    if not target.exists():
        return False
    if not anchor:
        return True
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not is_link_valid(page, *link)] == []
