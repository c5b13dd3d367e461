"""Files as arguments of the library's operations."""

import json

import pytest

import reward_designer as rd
from tests.support.oracle import load_example
from tests.support.small_models import CASES


def test_request_file_supplies_default_options(tmp_path):
    request = load_example("grid") | {"bounds": [-2, 2]}
    path = tmp_path / "request.json"
    path.write_text(json.dumps(request))
    expected = rd.design(**request)
    assert rd.design(path).weights == expected.weights
    assert rd.design([path, path]).weights == pytest.approx(expected.weights)
    assert rd.design([path, path], features={"on": "state"}).indicators
    assert min(rd.design(path, bounds=[-1, 1]).reward) == -1
    assert rd.audit(path, reward=expected.reward).correct


def test_original_reward_from_separate_file(command, server):
    model_path = CASES / "soil.csv"
    reward_path = CASES / "soil_rewards.csv"
    mdp = rd.load(model_path, discount=0.9, own_reward=reward_path)
    reward_by_state = dict(rd.convert(reward_path, part="reward").reward)
    assert mdp.reward.tolist() == [reward_by_state[mdp.states[state]] for state in mdp.source_state]

    expected = rd.design(mdp, {"dry": "water", "moist": "skip"}).reward
    assert rd.design(model_path, "optimal", discount=0.9, own_reward=str(reward_path)).reward == expected
    process = command("design", model_path, "--own-reward", reward_path, "--discount", 0.9, "--json")
    assert json.loads(process.stdout)["reward"] == expected
    converted = rd.convert(model_path, discount=0.9, own_reward=reward_path).model_dump()
    assert server.post("design", converted).json()["reward"] == expected

    assert rd.audit(model_path, "optimal", discount=0.9, reward=reward_path).circular
    assert rd.shape(model_path, "optimal", discount=0.9, reward=reward_path, potential="optimal").audit.correct
    with pytest.raises(rd.InvalidInput, match="has rewards already"):
        rd.load(mdp, own_reward=reward_path)
