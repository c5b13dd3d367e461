"""The `reward-designer` command, run in a subprocess."""

import json
import subprocess
import sys

import pytest

from tests.support.oracle import ROOT

GRID = ROOT / "examples/grid.json"
CORRIDOR = ROOT / "examples/corridor.json"
MACHINE = ROOT / "examples/machine.csv"


def test_json_output_equals_service_response(command, server):
    command_reply = json.loads(command("design", "-", "--json", input=GRID.read_text()).stdout)
    service_reply = server.post("design", GRID.read_bytes()).json()
    assert command_reply | {"stats": None} == service_reply | {"stats": None}
    command_error = json.loads(command("design", GRID, "--min-gap", 1, "--json").stdout)
    service_error = server.post("design", json.loads(GRID.read_text()) | {"min_gap": 1}).json()
    assert command_error == service_error


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_text"),
    [
        (["design", GRID], 0, "0.9088 (proven least)"),
        (["design", GRID, "--min-gap", 1], 1, "gap_too_small"),
        (["design", "missing.json"], 2, "missing.json: cannot be read"),
        (["design", MACHINE], 2, "discount"),
        (["design", GRID, "--report", GRID], 2, "also an input"),
        (["design", "FrozenLake-v1", "--discount", 0.95, "--env-arg", "is_slippery=False"], 0, "teaches the target"),
        (["design", "Nowhere-v0", "--discount", 0.95], 2, "Gymnasium cannot make it"),
        (["audit", GRID], 0, "teaches the target"),
        (["audit", CORRIDOR], 1, "wrong in state 38"),
        (["shape", CORRIDOR, "--bonus", "own"], 0, "not potential-based"),
        (["frontier", GRID, "--discounts", 0.9, 0.95], 0, "reaches min_gap is 0.95"),
        (["simulate", GRID, "--reward", "mine=own", "--steps", 500], 0, "runs of 500 steps"),
        (["tune", GRID, "--candidates", 20], 0, "With tabular Q-learning on this model"),
    ],
)
def test_exit_status_and_summary(command, arguments, expected_status, expected_text):
    result = command(*arguments)
    assert result.returncode == expected_status
    assert expected_text in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_repaired_payouts_file_passes_audit(command, tmp_path):
    assert command("design", CORRIDOR, "--closest-to", "own", "--payouts", "fixed.csv", cwd=tmp_path).returncode == 0
    assert command("audit", CORRIDOR, "--reward", "fixed.csv", cwd=tmp_path).returncode == 0


def test_best_reward_is_saved_on_timeout(command, tmp_path):
    result = command("tune", GRID, "--steps", 10**9, "--time-limit", 3, "--save", tmp_path / "best.json")
    assert result.returncode == 1
    assert "proven reward in hand" in result.stderr
    assert command("audit", GRID, "--reward", tmp_path / "best.json").returncode == 0


def test_report_option_writes_frontier_chart(command, tmp_path):
    report_path = tmp_path / "report.html"
    assert command("frontier", "examples/chain.json", "--runs", 3, "--report", report_path).returncode == 0
    assert "largest action gap" in report_path.read_text()


def test_convert_prints_valid_request(command, server):
    request = command("convert", MACHINE, "--discount", 0.9).stdout
    assert json.loads(request) == server.post("convert?discount=0.9", MACHINE.read_bytes()).json()
    assert server.post("design", request).json()["features"] == ["new", "worn", "broken"]


def test_markup_and_escape_sequences_in_labels_are_not_interpreted(command):
    rows = [["[red]a[/x]", "go", "\x1b[2Jb", 1], ["[red]a[/x]", "stay", "[red]a[/x]", 1]]
    request = {"mdp": {"discount": 0.9, "transitions": rows, "terminal": ["\x1b[2Jb"]}, "policy": ["go", None]}
    output = command("design", "-", input=json.dumps(request)).stdout
    assert "[red]a[/x]" in output
    assert "\x1b" not in output


@pytest.mark.service
def test_help_imports_no_heavy_dependency():
    command_line = [sys.executable, "-X", "importtime", "-m", "reward_designer_service", "--help"]
    result = subprocess.run(command_line, capture_output=True, text=True, check=True)
    assert "design" in result.stdout
    imported_modules = {line.split()[-1] for line in result.stderr.splitlines()}
    assert not {"numpy", "scipy", "cvxpy", "pydantic", "fastapi"} & imported_modules
