"""The comparison in a reply of `tune`: its verdict claims only what was measured."""

import re

import pytest

import reward_designer as rd
from benchmarks.families import build_chain
from reward_designer.learning.simulator import Simulator
from tests.support.oracle import load_example
from tests.support.small_models import build_chain_mdp

SHORT_SEARCH = {"candidates": 4, "learner": {"runs": 4}}


def test_verdict_reports_better_original_reward():
    mdp = build_chain_mdp(12, lambda state, action, next_state: 0.0 if action == "right" else -1.0)
    tuned = rd.tune(mdp, build_chain(12)["policy"], features={"on": "state"}, candidates=20)
    assert "own" in tuned.comparison.as_good_or_better
    assert "The model's own reward is better." in tuned.comparison.verdict
    assert not rd.summarise(tuned).good


@pytest.mark.parametrize("domain", ["state", "state_action"])
def test_regret_is_relative_to_target_that_original_reward_contradicts(domain):
    tuned = rd.tune(**load_example("corridor"), features={"on": domain}, **SHORT_SEARCH)
    comparison = tuned.comparison
    max_regret = 0.01 if domain == "state_action" else comparison.regret["own"].mean
    assert comparison.regret["tuned"].mean < max_regret
    assert "own" not in comparison.as_good_or_better
    assert "own reward does not teach the target" in comparison.verdict
    summary = rd.summarise(tuned)
    assert not re.search("own reward is better|Keep that", f"{summary.verdict} {summary.next_step}")


def test_verdict_names_learner_and_model(call_interface):
    mdp = {"discount": 0.9, "counts": [[0, "go", 1, 9, 1], [0, "stay", 0, 9, 0]], "terminal": [1]}
    verdict = call_interface("tune", {"mdp": mdp, "policy": "optimal"} | SHORT_SEARCH)["comparison"]["verdict"]
    assert verdict.startswith("With tabular Q-learning on the estimated model")
    assert verdict.endswith("No other learner was measured.")


def test_comparison_runs_do_not_affect_selection(monkeypatch):
    request = load_example("grid") | SHORT_SEARCH
    expected = rd.tune(**request)
    run_interleaved = Simulator.run_interleaved
    monkeypatch.setattr(Simulator, "run_interleaved", lambda *arguments: run_interleaved(*arguments)[::-1])
    actual = rd.tune(**request)
    assert actual.comparison.regret != expected.comparison.regret
    assert actual.reward == expected.reward


def test_time_limit_reduces_run_count():
    rd.tune(**build_chain(4))  # loads the learner's kernels outside the time limit
    comparison = rd.tune(**build_chain(), learner={"runs": 10_000, "steps": 100_000}, time_limit=3).comparison
    assert 2 <= comparison.learner.runs < 10_000
    assert comparison.regret["tuned"].is_significantly_lower(comparison.regret["own"])
