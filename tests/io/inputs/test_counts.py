"""Models from transition counts: terminal and untried states, rewards, and the default features."""

import pytest

import reward_designer as rd
from benchmarks import families
from benchmarks.logs import load_log, sample_log
from tests.support.input_sources import convert_to_json
from tests.support.oracle import ROOT

TRUNCATED_LOG = ROOT / "tests/cases/truncated_log.csv"


def test_truncation_is_not_termination(call_interface):
    request = convert_to_json(TRUNCATED_LOG, discount=0.99) | {"include": ["payouts"]}
    reply = call_interface("design", request)
    reward_by_action = {action: reward for _, action, _, reward in reply["payouts"]}
    assert reward_by_action["shortcut"] < reward_by_action["road"] + 0.99 * reward_by_action["cross"]
    assert reply["estimate"]["untried_state_count"] == 1
    assert reply["estimate"]["return_lost"]["high"] > 0


def test_untried_state_has_minimum_return():
    audit = rd.audit(TRUNCATED_LOG, "optimal", discount=0.99, reward=[["home", "shortcut", 1]])
    assert audit.return_lost == pytest.approx(1 / (1 - 0.99) - 1.99)


def test_counts_without_flags_imply_terminal_states():
    counts = [[0, "go", "goal", 9, 10], [0, "jump", "pit", 9, -10], [0, "walk", "unknown", 1, 11]]
    request = convert_to_json({"discount": 0.9, "counts": counts})
    assert request["mdp"]["terminal"] == ["goal", "pit"]
    assert rd.audit(**request).behavior.actions[0].action == "go"


def test_repeated_truncation_implies_no_terminal_state():
    log = b"state,action,next_state,reward,truncated\n" + b"a,go,b,-1,1\na,stay,c,-2,0\n" * 3
    request = convert_to_json(log, discount=0.9)
    assert request["mdp"]["terminal"] == ["c"]
    assert convert_to_json(request) == request


def test_counts_take_rewards_from_a_separate_table():
    mdp = {"discount": 0.9, "counts": [[0, "go", 1, 9], [0, "stay", 0, 9]], "terminal": [1], "rewards": [[0, "go", 2]]}
    assert convert_to_json(mdp)["mdp"]["counts"] == [[0, "go", 1, 9, 2], [0, "stay", 0, 9, 0]]


def test_default_features_minimize_posterior_return_loss():
    true_mdp = rd.load("FrozenLake8x8-v1", discount=0.99)
    model = load_log(sample_log(true_mdp, 100_000, seed=1, optimal_fraction=0.5), 0.99)
    default_design = rd.design(model, "optimal")
    state_design = rd.design(model, "optimal", features={"on": "state"})
    assert default_design.on == "state_action"
    assert (
        rd.audit(true_mdp, "optimal", reward=default_design).return_lost
        <= default_design.estimate.return_lost.high
        < 0.1
    )
    assert default_design.estimate.return_lost.high < state_design.estimate.return_lost.high <= 1


def test_default_features_are_by_state_without_return_loss():
    request = families.build_chain(4)
    counts = [[*row[:3], 1000, row[4]] for row in request["mdp"].pop("transitions")]
    assert rd.design(request["mdp"] | {"counts": counts}, "optimal").on == "state"
