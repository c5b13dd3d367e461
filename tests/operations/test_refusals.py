"""Refusals of `design`: the maximum gap, the irreducible infeasible subset, the correction set and the remedy."""

import json
import re

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_gymnasium_request, load_case
from tests.support.assertions import REFUSALS, assert_proven, assert_true_refusal, try_design
from tests.support.optimizer import force_strategy
from tests.support.oracle import Oracle, load_example, maximize_gap
from tests.support.random_tasks import draw_task, get_seeds, is_infeasible, is_teachable
from tests.support.small_models import build_episodic_mdp, convert_to_json

# States p and q have the same transitions, and disjoint sets of allowed actions.
CONTRADICTORY_REQUEST = {
    "mdp": {
        "discount": 0.9,
        "transitions": [[state, action, action.upper(), 1] for state in "pq" for action in "xyz"],
        "terminal": list("XYZ"),
    },
    "policy": {"p": "x", "q": ["y", "z"]},
}


def test_gap_too_small_on_reference_cases():
    with pytest.raises(rd.GapTooSmall, match="min_gap") as refusal:
        rd.design(**load_case("chain_two_features"), min_gap=0.1)
    assert refusal.value.best_gap == pytest.approx(0.050919, abs=1e-6)
    with pytest.raises(rd.GapTooSmall, match="no reward has any gap"):
        rd.design(**load_case("russell_norvig"), subjective_discount=0.3)


@pytest.mark.parametrize("seed", get_seeds(15))
def test_best_gap_matches_oracle(seed):
    request, oracle = draw_task(seed, is_teachable)
    refusal = try_design(request, min_gap=1.01 * oracle.best_gap)
    assert refusal.best_gap == pytest.approx(oracle.best_gap, rel=1e-4, abs=2e-6)


def test_duplicate_action_with_different_original_reward_is_refused():
    mdp = build_episodic_mdp([["s", "a", "end", 1, 1], ["s", "b", "end", 1, -5]])
    with pytest.raises(rd.NoRewardExists, match="state_action") as refusal:
        rd.design(mdp, {"s": "a"})
    assert (refusal.value.proven, refusal.value.mend) == (True, ["s"])
    assert rd.design(mdp, {"s": "a"}, features={"on": "state_action"}).action_gap == pytest.approx(2)


@pytest.mark.parametrize("seed", get_seeds(40))
def test_conflict_is_irreducible_infeasible_subset(seed):
    request, oracle = draw_task(seed, is_infeasible, state_limit=8)
    refusal = try_design(request)
    assert_true_refusal(refusal, oracle)
    assert refusal.proven
    assert refusal.conflict_size == len(refusal.conflict)

    next_features = oracle.continuation @ oracle.compute_feature_expectations(oracle.discount)
    q_features = oracle.compute_features(oracle.discount) + oracle.discount * next_features
    rows = np.array([q_features[row.state, row.action] - q_features[row.state, row.over] for row in refusal.conflict])
    assert maximize_gap(rows, np.ones(len(rows)))[0] < 1e-7
    if len(rows) > 1:
        for index in range(len(rows)):
            assert maximize_gap(np.delete(rows, index, axis=0), np.ones(len(rows) - 1))[0] > 1e-9


def test_conflict_is_proven_when_all_references_are_infeasible():
    with pytest.raises(rd.NoRewardExists) as refusal:
        rd.design(**CONTRADICTORY_REQUEST)
    assert refusal.value.proven
    assert {constraint.state for constraint in refusal.value.conflict} == {"p", "q"}


def test_conflict_is_unproven_when_reference_search_is_incomplete(monkeypatch):
    force_strategy(monkeypatch, enumerate_references=False, max_reference_solves=0)
    with pytest.raises(rd.NoRewardExists, match="No reward was found") as refusal:
        rd.design(**CONTRADICTORY_REQUEST)
    assert not refusal.value.proven


def test_correction_set_has_one_state_after_one_changed_action():
    grid = load_example("grid")
    corrections = {}
    for state, target_action in grid["policy"].items():
        for action in {"up", "down", "left", "right"} - {target_action}:
            request = grid | {"policy": grid["policy"] | {state: action}}
            outcome = try_design(request)
            if not isinstance(outcome, rd.NoRewardExists):
                assert Oracle(request).best_gap > 0
                continue
            (corrected_state,) = outcome.mend
            corrections[state, action] = corrected_state
            assert repr(corrected_state) in outcome.detail
            corrected_request = request | {"policy": request["policy"] | {corrected_state: None}}
            assert_proven(rd.design(**corrected_request), Oracle(corrected_request))
    assert corrections["c3", "left"] == "c3"
    assert len(corrections) > 15


@pytest.mark.parametrize("seed", get_seeds(20))
def test_correction_set_restores_feasibility(seed):
    request, _ = draw_task(seed, is_infeasible, state_limit=10)
    refusal = try_design(request)
    policy = [None if state in refusal.mend else action for state, action in enumerate(request["policy"])]
    assert not isinstance(try_design(request | {"policy": policy}), REFUSALS)


@pytest.mark.parametrize(
    ("environment_id", "options"),
    [
        ("CliffWalkingSlippery-v1", {}),
        ("FrozenLake-v1", {"bounds": [-1, 0], "features": {"names": ["step"], "matrix": [[1]] * 16}}),
    ],
)
def test_remedy_uses_syntax_of_each_interface(environment_id, options, command, server):
    request = convert_to_json(build_gymnasium_request(environment_id) | options) | {"policy": "optimal"}
    with pytest.raises(rd.NoRewardExists, match=re.escape('add features={"on": "state_action"}')) as local_refusal:
        rd.design(**request)
    assert "add --features state_action" in command("design", "-", input=json.dumps(request)).stderr
    problem = server.post("design", request).json()
    assert 'add "features": {"on": "state_action"}' in problem["detail"]
    assert rd.design(**request | problem["remedy"]).action_gap >= 0.01
    with rd.Client(server.url) as client, pytest.raises(rd.NoRewardExists) as remote_refusal:
        client.design(**request)
    assert remote_refusal.value.remedy == problem["remedy"]
    assert str(remote_refusal.value) == str(local_refusal.value)
