"""The architecture of the optimizer."""

import ast
import inspect

import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.optimize import solvers
from tests.support.oracle import ROOT, load_example

PACKAGE = ROOT / "solver/reward_designer"


@pytest.mark.parametrize(
    ("certificate", "module"), [("GapCertificate", "verification.py"), ("InfeasibilityCertificate", "duality.py")]
)
def test_certificate_is_constructed_in_one_module(certificate, module):
    modules = [
        path.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == certificate
    ]
    assert modules == [module]


@pytest.mark.parametrize(
    "body",
    [
        load_example("grid"),
        load_example("grid") | {"subjective_discount": 0.94},
        load_example("grid") | {"closest_to": [0.1, 1, -1]},
        families.build_maze(4, slip=0, ties=True),
        families.build_maze(36),
    ],
    ids=["search", "fixed discount", "repair", "sets of actions", "large"],
)
def test_first_solver_call_is_within_eight_frames_of_design(monkeypatch, body):
    class SolverReachedError(Exception):
        pass

    def raise_depth(*_):
        raise SolverReachedError(len(inspect.stack(0)))

    monkeypatch.setattr(solvers, "run_solver", raise_depth)
    with pytest.raises(SolverReachedError) as raised:
        rd.design(**body)
    design_depth = len(inspect.stack(0)) + 1
    assert raised.value.args[0] - design_depth <= 8
