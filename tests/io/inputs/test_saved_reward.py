"""Consistency of the weights and payouts of a saved reward, and compatibility with files of earlier versions."""

import json

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from tests.support.environments import Line, make_vector
from tests.support.oracle import ROOT, Oracle

LAKE = rd.load("FrozenLake-v1", discount=0.95)
LAKE_REQUEST = json.loads(rd.convert(LAKE).model_dump_json())
SAVED_REWARD = json.loads((ROOT / "tests/cases/reward_1.json").read_text())
# Replies of the first release, whose `state` payouts were the weight of the source state.
OLD_REPLIES = json.loads((ROOT / "tests/cases/replies_state_payouts.json").read_text())
# Rewards saved when `explore` labeled states with raw observations, with the rewards that the wrapper then returned.
RAW_LABEL_CASES = json.loads((ROOT / "tests/cases/rewards_1_raw_labels.json").read_text())


def compute_features(state, action, next_state):
    return {"step": 1, "goal": next_state == 15, "hole": next_state in (5, 7, 11, 12)}


def negate_payouts(saved):
    return saved | {"payouts": [[*row[:3], -row[3]] for row in saved["payouts"]]}


@pytest.fixture(scope="module")
def named_reply():
    weights = {"step": -0.01, "goal": 1, "hole": -1}
    reply = rd.design(LAKE, lambda state: None, features=compute_features, closest_to=weights, include=["payouts"])
    return json.loads(reply.model_dump_json())


@pytest.mark.parametrize(
    "saved", [negate_payouts(SAVED_REWARD), SAVED_REWARD | {"reward": [0.5, *SAVED_REWARD["reward"][1:]]}]
)
def test_inconsistent_file_is_rejected(saved, tmp_path):
    path = tmp_path / "reward.json"
    path.write_text(json.dumps(saved))
    calls = [
        lambda: rd.load_reward(path),
        lambda: rd.payouts_of(path),
        lambda: rd.audit(LAKE, "optimal", reward=path),
        lambda: rd.design(LAKE, "optimal", closest_to=path),
        lambda: rd.DesignedReward(gymnasium.make("FrozenLake-v1"), path),
    ]
    for call in calls:
        with pytest.raises(rd.InvalidInput, match=r"payouts and its weights disagree: \[0, 0, 0\] has the payout"):
            call()


def test_command_service_and_client_reject_inconsistent_rewards(named_reply, command, server, tmp_path):
    path = tmp_path / "reward.json"
    path.write_text(json.dumps(negate_payouts(SAVED_REWARD)))
    result = command("audit", "FrozenLake-v1", "--discount", 0.95, "--policy", "optimal", "--reward", path)
    assert result.returncode == 2
    assert "disagree" in result.stderr
    problem = server.post("audit", LAKE_REQUEST | {"reward": negate_payouts(SAVED_REWARD)}).json()
    assert problem["code"] == "invalid_input"
    assert "disagree" in problem["detail"]
    with rd.Client(server.url) as client:
        with pytest.raises(rd.InvalidInput, match="disagree"):
            client.audit(LAKE, "optimal", reward=path)
        with pytest.raises(rd.InvalidInput, match="nonzero weight for 'goal', 'hole'"):
            client.audit(LAKE, "optimal", reward=named_reply, features=lambda *_: {"step": 1})
    audit = server.post("audit", LAKE_REQUEST | {"reward": OLD_REPLIES["indicators"]}).json()
    assert audit["action_gap"] == rd.audit(LAKE, "optimal", reward=OLD_REPLIES["indicators"]["reward"]).action_gap


def test_inconsistent_named_weights_are_rejected(named_reply):
    for saved in negate_payouts(named_reply), named_reply | {"payouts": named_reply["payouts"][1:]}:
        with pytest.raises(rd.InvalidInput, match="disagree"):
            rd.audit(LAKE, "optimal", reward=saved, features=compute_features)
        with pytest.raises(rd.InvalidInput, match="disagree"):
            rd.DesignedReward(gymnasium.make("FrozenLake-v1"), saved, features=compute_features)


def test_modified_reply_is_rejected():
    reply = rd.design(LAKE, "optimal")
    reply.reward[0] += 1
    with pytest.raises(rd.InvalidInput, match="weights were changed"):
        rd.DesignedReward(gymnasium.make("FrozenLake-v1"), reply)


def test_weight_of_missing_feature_is_rejected_unless_zero(named_reply):
    def compute_fewer_features(state, action, next_state):
        return {"step": 1, "goal": next_state == 15}

    with pytest.raises(rd.InvalidInput, match="nonzero weight for 'hole', which features does not name"):
        rd.audit(LAKE, "optimal", reward=named_reply, features=compute_fewer_features)
    without_hole = named_reply | {"reward": [-0.01, 1, 0], "payouts": None}
    actual = rd.audit(LAKE, "optimal", reward=without_hole, features=compute_fewer_features)
    assert actual.action_gap == rd.audit(LAKE, "optimal", reward=[-0.01, 1], features=compute_fewer_features).action_gap


def test_shaped_reply_requires_payout_for_every_transition():
    deterministic_lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    shaped = rd.shape(deterministic_lake, "optimal", discount=0.95, potential="distance")
    with pytest.raises(rd.InvalidInput, match="no payouts for these transitions"):
        rd.audit(LAKE, "optimal", reward=shaped)


def test_old_state_payouts_are_rebuilt_from_weights(tmp_path):
    old_reply = OLD_REPLIES["indicators"]
    path = tmp_path / "reply.json"
    path.write_text(json.dumps(old_reply))
    expected = [(*row[:3], old_reply["reward"][row[2]]) for row in old_reply["payouts"]]
    loaded = rd.load_reward(path)
    assert loaded.payouts == rd.payouts_of(old_reply) == expected != list(map(tuple, old_reply["payouts"]))
    oracle = Oracle(LAKE_REQUEST)
    discounts = oracle.build_discount_grid(old_reply["subjective_discount"], 30)
    assert oracle.compute_payout_gaps(loaded.payouts, discounts).min() >= old_reply["action_gap"]
    loaded.save(path)
    for reward in old_reply, path:
        assert rd.audit(LAKE, "optimal", reward=reward).correct
        env = rd.DesignedReward(gymnasium.make("FrozenLake-v1"), reward)
        env.reset(seed=0)
        for _ in range(3):
            next_state, step_reward, *_ = env.step(3)
            assert step_reward == old_reply["reward"][next_state]


def test_old_state_payouts_of_named_features_are_discarded():
    old_reply = OLD_REPLIES["named"]
    assert rd.audit(LAKE, "optimal", reward=old_reply, features=OLD_REPLIES["named_features"]).correct
    with pytest.raises(rd.InvalidInput, match="has no payouts; pass the features"):
        rd.DesignedReward(gymnasium.make("FrozenLake-v1"), old_reply)


@pytest.mark.parametrize("case", RAW_LABEL_CASES.values(), ids=RAW_LABEL_CASES)
def test_reward_with_raw_labels_is_backward_compatible(case):
    def make_env():
        return Line(case["observation_name"])

    env = rd.DesignedReward(make_env(), case["saved"])
    env.reset()
    assert [env.step(action)[1] for action in case["actions"]] == case["rewards"]
    envs = rd.DesignedReward(make_vector([make_env]), case["saved"])
    envs.reset()
    assert [envs.step(np.array([action]))[1][0] for action in case["actions"]] == case["rewards"]
    audit = rd.audit(rd.explore(make_env(), discount=0.9), "optimal", reward=case["saved"])
    assert [row[3] for row in rd.payouts_of(audit)] == [row[3] for row in case["saved"]["payouts"]]


def test_labels_that_are_equal_in_float32_are_rejected():
    rows = [["(0.1,)", 1.0], ["(0.1000000001,)", 2.0]]
    env = rd.DesignedReward(Line("box_float64_values"), rows)
    env.reset()
    with pytest.raises(rd.InvalidInput, match="equal in float32"):
        env.step(1)


@pytest.mark.parametrize("rows", [[[0, 1], [0, 2]], [[0, 1, 1, 1], [0, 1, 1, 2]]])
def test_conflicting_rows_are_rejected(rows):
    with pytest.raises(rd.InvalidInput, match="given twice, with different rewards"):
        rd.DesignedReward(Line(), rows)
