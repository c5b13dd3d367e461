"""The command under Windows' code page and platform name."""

import json
import os
import sys

import pytest

from reward_designer_service.command.main import main


@pytest.mark.parametrize("options", [["--json"], []])
def test_output_is_utf8_under_cp1252(command, options):
    request = {
        "mdp": {"discount": 0.9, "transitions": [["乾", "é", "終", 1], ["乾", "待", "乾", 1]], "terminal": ["終"]},
        "policy": ["é", None],
    }
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = command("design", "-", *options, input=json.dumps(request), env=environment, encoding="utf-8")
    assert "乾" in process.stdout


def test_serve_is_refused_on_windows(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    assert main(["serve"]) == 2
    assert capsys.readouterr().err == "error: The service does not run on Windows; use its Docker image, or WSL.\n"
