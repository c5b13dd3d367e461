"""`save` and `load_reward`: a saved reward is equivalent to its reply in every operation and interface."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from tests.support.small_models import CASES

LAKE = rd.load("FrozenLake-v1", discount=0.95)
FORMAT_1_PATH = CASES / "reward_1.json"
NAMED_FEATURES = {"names": [f"in {state}" for state in range(16)], "matrix": np.eye(16)}
REPLY_FACTORIES = {
    "design": lambda: rd.design(LAKE, "optimal"),
    "named_features": lambda: rd.design(LAKE, "optimal", features=NAMED_FEATURES),
    "tune": lambda: rd.tune(LAKE, "optimal", candidates=3, learner={"steps": 200, "runs": 2}),
    "shape": lambda: rd.shape(LAKE, "optimal", potential="distance"),
}


def collect_step_rewards(reward):
    """Return the wrapper's rewards for five seeded steps on FrozenLake."""
    env = rd.DesignedReward(gymnasium.make("FrozenLake-v1"), reward)
    env.reset(seed=0)
    return [env.step(1)[1] for _ in range(5)]


@pytest.mark.parametrize("factory_name", REPLY_FACTORIES)
def test_saved_reward_is_equivalent_to_reply(factory_name, tmp_path):
    reply = REPLY_FACTORIES[factory_name]()
    json_path = tmp_path / "reward.json"
    csv_path = tmp_path / "payouts.csv"
    reply.save(json_path)
    csv_path.write_text(rd.to_csv(reply, payouts=True))
    loaded = rd.load_reward(json_path)
    document = json.loads(json_path.read_text())
    assert (type(loaded), document["format"]) == (type(reply), 1)
    assert loaded.model_dump(exclude={"payouts"}) == reply.model_dump(exclude={"payouts"})
    assert rd.payouts_of(loaded) == rd.payouts_of(reply)
    assert "teaches the target" in rd.to_html(loaded)

    forms = {"loaded": loaded, "JSON": document, "path": json_path, "name": str(json_path), "CSV": csv_path}
    curves = rd.simulate(LAKE, "optimal", rewards=forms | {"reply": reply}, learner={"steps": 300, "runs": 2}).curves
    expected_rewards = collect_step_rewards(reply)
    for name, form in forms.items():
        assert collect_step_rewards(form) == expected_rewards
        assert rd.audit(LAKE, "optimal", reward=form).correct
        assert curves[name] == curves["reply"]
        assert rd.design(LAKE, "optimal", closest_to=form, min_gap=1e-4).changes == []


def test_command_and_service_rewards_are_interchangeable(command, server, tmp_path):
    model_arguments = "FrozenLake-v1", "--discount", 0.95
    path = tmp_path / "reward.json"
    assert command("design", *model_arguments, "--save", path).returncode == 0
    assert command("audit", *model_arguments, "--reward", path).returncode == 0
    request = rd.convert(LAKE).model_dump()
    expected = collect_step_rewards(path)
    assert server.post("audit", request | {"reward": json.loads(path.read_text())}).json()["correct"]
    path.write_bytes(server.post("design", request).content)
    assert collect_step_rewards(path) == collect_step_rewards(rd.load_reward(path)) == pytest.approx(expected)


def test_format_1_loads():
    reward = rd.load_reward(FORMAT_1_PATH)
    assert len(reward.weights) == 16
    assert rd.audit(LAKE, "optimal", reward=reward).correct


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 2}, "has format 2.* Upgrade"),
        ({"discount": "x"}, "not a valid saved reward .discount"),
        ({"version": 1}, "not a saved reward"),
    ],
)
def test_invalid_saved_reward_is_refused(overrides, message, tmp_path):
    path = tmp_path / "reward.json"
    path.write_text(json.dumps(json.loads(FORMAT_1_PATH.read_text()) | overrides))
    with pytest.raises(rd.InvalidInput, match=message):
        rd.load_reward(path)


@pytest.mark.service
def test_failed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "reward.json"
    path.write_text("old")
    code = f"""import resource, reward_designer as rd
reward = rd.load_reward({str(FORMAT_1_PATH)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
reward.save({str(path)!r})"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "File too large" in process.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_audit_on_other_dynamics_uses_weights(tmp_path):
    design = rd.design(LAKE, "optimal")
    path = tmp_path / "reward.json"
    design.save(path)
    deterministic_env = gymnasium.make("FrozenLake-v1", success_rate=1)
    forms = design, design.weights, path
    gaps = {rd.audit(deterministic_env, "optimal", discount=0.95, reward=form).action_gap for form in forms}
    assert len(gaps) == 1
