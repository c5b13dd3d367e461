"""`audit`: its verdict, gap and discounts."""

import re

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_chain, load_case
from tests.support.oracle import Oracle, load_example
from tests.support.random_tasks import (
    build_narrow_violation_task,
    draw_task,
    get_seeds,
    is_teachable,
    is_teachable_with_reference_choice,
)
from tests.support.small_models import CASES, convert_to_json

OVERLOAD = convert_to_json(CASES / "overload.csv", discount=0.999)


@pytest.mark.parametrize(
    ("case", "reward", "action_gap", "subjective_discount", "discount_needed"),
    [
        ("chain_two_features", [1, 0], 0.002425, None, None),
        ("chain_two_features", [0, -1], 0.048495, 0.92492, None),
        ("chain_two_features", [1, -1], 0.050919, 0.92376, None),
        ("chain_subgoals", [1, -1] + [-0.7] * 19, 0.004083, None, 0.95099),
        ("russell_norvig", [-0.04, 1, -1], 0.010247, 0.94979, None),
    ],
)
def test_reference_values(case, reward, action_gap, subjective_discount, discount_needed):
    audit = rd.audit(**load_case(case), reward=reward)
    assert audit.correct
    assert audit.action_gap == pytest.approx(action_gap, abs=1e-6)
    assert audit.subjective_discount == pytest.approx(subjective_discount, abs=1e-5)
    assert audit.discount_needed == pytest.approx(discount_needed, abs=1e-5)


def test_naive_corridor_bonus_is_incorrect():
    audit = rd.audit(**load_case("corridor_naive_shaping"))
    assert not audit.correct
    assert audit.action_gap < 0
    assert audit.subjective_discount is None
    assert [(wrong.state, wrong.action) for wrong in audit.wrong_states] == [(38, "left")]
    (loop,) = audit.loops
    assert (loop.states, loop.reward_per_step, loop.beats_finishing) == ([37, 38], 0.05, True)


def test_incorrect_reward_has_no_holds_up_to():
    assert rd.audit(**load_example("corridor")).holds_up_to is None


def test_tie_is_incorrect():
    audit = rd.audit(**load_case("chain_two_features"), reward=[0, 0])
    assert (audit.correct, audit.action_gap, audit.wrong_state_count) == (False, 0, 59)


def test_subjective_discount_accounts_for_verifier_error_bound():
    audit = rd.audit(**build_narrow_violation_task(0.5, depth=5e-9))
    assert audit.subjective_discount > 0.5


@pytest.mark.parametrize("seed", get_seeds(80))
def test_audit_matches_oracle(seed):
    request, oracle = draw_task(seed, sets=seed % 2)
    weights = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count)
    if seed % 3:  # nearly optimal weights, so that the subjective discount exists
        max_gap, optimal_weights = oracle.maximize_gap([oracle.discount])
        if max_gap > 0:
            weights = 0.97 * optimal_weights + 0.03 * weights
    audit = rd.audit(**request, reward=weights)

    state_gaps = oracle.compute_state_gaps(oracle.compute_features(oracle.discount) @ weights, oracle.discount)
    action_gap = min(state_gaps.values())
    assert audit.action_gap == pytest.approx(action_gap, abs=1e-7)
    if min(map(abs, state_gaps.values())) > 1e-9:  # rounding decides a near tie
        assert {wrong.state for wrong in audit.wrong_states} == {state for state, gap in state_gaps.items() if gap < 0}
        assert audit.correct == (action_gap > 0)

    low = audit.subjective_discount
    assert (low is None) == (action_gap < 0.01)
    if low is not None:
        assert oracle.compute_gaps(weights, oracle.build_discount_grid(low, 25)).min() >= 0.01 - 1e-6
        assert low == 0 or oracle.compute_gaps(weights, [low])[0] <= 0.01 + 1e-6
    else:
        higher_gaps = oracle.compute_gaps(weights, np.linspace(oracle.discount, audit.discount_needed or 0.9999, 20))
        assert higher_gaps.max() <= 0.01 + 1e-6
        assert audit.discount_needed is None or higher_gaps[-1] >= 0.01 - 1e-6


@pytest.mark.parametrize("seed", get_seeds(40))
def test_audit_of_design_reproduces_its_gap(seed):
    request, _ = draw_task(seed, is_teachable_with_reference_choice if seed % 2 else is_teachable, sets=seed % 2)
    design = rd.design(**request)
    audit = rd.audit(**request, reward=design.reward, subjective_discount=design.subjective_discount)
    assert audit.correct
    assert audit.interval_gap == pytest.approx(design.action_gap, abs=1e-6)
    assert audit.subjective_discount <= design.subjective_discount


def test_circular_audit_fails_and_reports_behavior(call_interface):
    reply = call_interface("audit", OVERLOAD)
    assert (reply["correct"], reply["circular"]) == (False, True)
    assert reply["behavior"] == {"actions": [{"state": "running", "action": "overload"}], "mean_episode_length": 1}


def test_circular_audit_summary_names_optimal_action():
    summary = rd.summarise(rd.audit(**OVERLOAD, reward="own"))
    assert summary.good is False
    assert "circular" in summary.verdict
    assert "takes action 'overload'" in summary.remark
    assert "circular" in rd.to_html(rd.audit([OVERLOAD, OVERLOAD]))


def test_independent_policy_or_reward_is_not_circular():
    assert rd.audit(OVERLOAD["mdp"], {"running": "overload"}).correct
    assert rd.audit(**OVERLOAD, reward=[["running", "regulate", -1]]).correct


def test_command_requires_policy_or_reward(command):
    arguments = "audit", CASES / "overload.csv", "--discount", 0.999
    process = command(*arguments)
    assert process.returncode == 2
    assert re.search("--policy.*--reward", process.stderr)
    process = command(*arguments, "--policy", "optimal")
    assert process.returncode == 1
    assert "circular" in process.stdout


def test_small_gap_fails_only_explicit_min_gap(call_interface):
    request = load_case("gait") | {"reward": [1e-5, 1e-6, -2.5e-13, -2e-4]}
    assert call_interface("audit", request)["correct"]
    assert not call_interface("audit", request | {"min_gap": 0.01})["correct"]


def test_gap_under_min_gap_sets_exit_status(command, tmp_path):
    path = tmp_path / "weights.json"
    path.write_text("[1e-5, 1e-6, -2.5e-13, -2e-4]")
    process = command("audit", CASES / "gait.json", "--reward", path, "--min-gap", 0.01)
    assert process.returncode == 1
    assert "is under min_gap" in process.stdout


def test_min_gap_applies_to_each_model():
    models = [
        build_chain(size) | {"features": {"on": "next_state", "names": ["goal"], "entries": [[size - 1, "goal", 1]]}}
        for size in (3, 30)
    ]
    gaps = [Oracle(model).compute_gaps([1], [0.95])[0] for model in models]
    audit = rd.audit(models, reward=[1], min_gap=np.mean(gaps))
    assert [verdict.correct for verdict in audit.models] == [True, False]
