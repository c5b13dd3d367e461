"""Injected solver faults never lead to a false reply."""

from dataclasses import replace

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.optimize import solvers
from reward_designer.optimize.objectives import MAX_GAP
from reward_designer.optimize.program import SolverOutput
from tests.support.assertions import (
    REFUSALS,
    assert_minimal_discount,
    assert_nearest,
    assert_true_refusal,
    try_design,
)
from tests.support.optimizer import is_unteachable, needs_positive_discount
from tests.support.random_tasks import draw_task, get_seeds


def raise_solver_failure(*_):
    raise rd.SolverFailed("Injected failure.")


CORRUPTIONS = {
    "exception": raise_solver_failure,
    "infeasible": lambda output, rng: SolverOutput(None, -np.inf, rng.random(len(output.multipliers))),
    "infeasible, no duals": lambda output, rng: SolverOutput(None, -np.inf, 0 * output.multipliers),
    "infeasible, optimal duals": lambda output, rng: SolverOutput(None, -np.inf, output.multipliers),
    "gap too low": lambda output, rng: SolverOutput(0 * output.variables, 0.0, rng.random(len(output.multipliers))),
    "gap too high": lambda output, rng: replace(output, gap=output.gap + 1),
    "wrong weights": lambda output, rng: replace(
        output, variables=output.variables * rng.random(len(output.variables))
    ),
    "wrong duals": lambda output, rng: replace(output, multipliers=rng.normal(size=len(output.multipliers))),
}
FAULTS = [*CORRUPTIONS, "wrong objective"]


def inject_fault(monkeypatch, fault, faulty_solvers):
    rng = np.random.default_rng(0)
    run_solver = solvers.run_solver

    def run_with_fault(solver, program, objective, *arguments):
        if solver not in faulty_solvers:
            return run_solver(solver, program, objective, *arguments)
        output = run_solver(solver, program, MAX_GAP if fault == "wrong objective" else objective, *arguments)
        if fault == "wrong objective":
            return output
        if output.variables is None:
            output = run_solver(solver, program, MAX_GAP, *arguments)
        return CORRUPTIONS[fault](output, rng)

    monkeypatch.setattr(solvers, "run_solver", run_with_fault)


@pytest.mark.parametrize("seed", get_seeds(2))
@pytest.mark.parametrize("fault", FAULTS)
def test_next_solver_replaces_a_faulty_one(monkeypatch, fault, seed):
    inject_fault(monkeypatch, fault, ["simplex"])
    request, oracle = draw_task(seed, needs_positive_discount, on="state", state_limit=7)
    design = rd.design(**request)
    assert_minimal_discount(design, oracle)
    assert design.minimal
    original = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count)
    assert_nearest(rd.design(**request, closest_to=original), oracle, original)
    request, oracle = draw_task(seed, is_unteachable, state_limit=7)
    assert_true_refusal(try_design(request), oracle)


@pytest.mark.parametrize("seed", get_seeds(2))
@pytest.mark.parametrize("kind", ["search", "repair", "refusal"])
@pytest.mark.parametrize("fault", FAULTS)
def test_reply_is_valid_if_every_solver_is_faulty(monkeypatch, fault, kind, seed):
    predicate = is_unteachable if kind == "refusal" else needs_positive_discount
    request, oracle = draw_task(seed, predicate, on="state", sets=seed % 2, state_limit=6)
    original = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count) if kind == "repair" else None
    inject_fault(monkeypatch, fault, ["simplex", "interior", "precise_interior"])
    try:
        outcome = try_design(request, closest_to=original)
    except rd.SolverFailed as error:
        outcome = error
    if isinstance(outcome, rd.SolverFailed):
        assert "LP solver" in outcome.detail
    elif isinstance(outcome, REFUSALS):
        assert_true_refusal(outcome, oracle)
    elif kind == "repair":
        assert_nearest(outcome, oracle, original)
    else:
        gaps = oracle.compute_gaps(outcome.reward, oracle.build_discount_grid(outcome.subjective_discount, 15))
        assert gaps.min() >= outcome.action_gap >= 0.01
        assert not outcome.lower_bound or not oracle.can_reach_gap(0.01001, outcome.lower_bound)
        assert not outcome.minimal or outcome.subjective_discount <= outcome.lower_bound + 1.001e-4


@pytest.mark.parametrize("name", ["chain_dense", "russell_norvig"])
def test_misspelled_solver_setting_raises(monkeypatch, name):
    choose_settings = solvers._choose_settings
    monkeypatch.setattr(
        solvers, "_choose_settings", lambda *arguments: (choose_settings(*arguments)[0], {"tol_fees": 1e-9})
    )
    with pytest.raises((TypeError, ValueError), match="tol_fees"):
        rd.design(**families.load_case(name))


def test_solver_failure_is_chained_as_the_cause(monkeypatch):
    monkeypatch.setattr(solvers, "run_solver", raise_solver_failure)
    with pytest.raises(rd.SolverFailed, match="Injected failure") as raised:
        rd.design(**families.load_case("chain_dense"))
    assert str(raised.value.__cause__) == "Injected failure."
