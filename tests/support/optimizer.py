"""Helpers that observe the optimizer, or override its choices."""

from dataclasses import fields, replace

from reward_designer.optimize import solvers
from reward_designer.optimize.tabular import context
from tests.support.random_tasks import is_teachable


def record_solver_calls(monkeypatch):
    """Return a list that receives the solver and the program of each LP."""
    calls = []
    run_solver = solvers.run_solver

    def record_and_run(solver, program, *arguments):
        calls.append((solver, program))
        return run_solver(solver, program, *arguments)

    monkeypatch.setattr(solvers, "run_solver", record_and_run)
    return calls


def force_strategy(monkeypatch, **overrides):
    """Override fields of `SolverOptions` and `TabularStrategy` for every problem."""
    choose_strategy = context.choose_strategy

    def apply_overrides(part):
        return replace(part, **{field.name: overrides[field.name] for field in fields(part) if field.name in overrides})

    monkeypatch.setattr(
        context, "choose_strategy", lambda *arguments: map(apply_overrides, choose_strategy(*arguments))
    )


def needs_positive_discount(oracle):
    return is_teachable(oracle) and not oracle.can_reach_gap(0.01, 0.0)


def is_unteachable(oracle):
    return oracle.best_gap < 0.01
