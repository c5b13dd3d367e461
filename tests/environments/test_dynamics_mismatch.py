"""An environment is refused if its dynamics differ from its transition table, or from those of the design."""

import json

import gymnasium
import pytest
from gymnasium.wrappers import (
    ClipReward,
    FlattenObservation,
    RecordEpisodeStatistics,
    StickyAction,
    TransformAction,
    TransformReward,
)

import reward_designer as rd
from tests.support.oracle import load_example


class RedirectState(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        if self.unwrapped.s == 10:
            self.unwrapped.s = 0
        return result


class RepeatAction(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("wrap_env", "changed_part"),
    [
        (lambda env: TransformReward(env, lambda reward: reward + 0.5), "rewards"),
        (lambda env: RecordEpisodeStatistics(ClipReward(env, 0, 0.5)), "rewards"),
        (lambda env: TransformAction(env, lambda action: 3 - action, None), "actions"),
        (lambda env: StickyAction(env, 0.25), "actions"),
        (RedirectState, "dynamics"),
        (RepeatAction, "number of steps"),
    ],
)
def test_wrapper_that_contradicts_table_is_refused(wrap_env, changed_part):
    env = wrap_env(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(rd.InvalidInput, match=f"changes the {changed_part}"):
        rd.audit(env, "optimal", discount=0.95)
    design = rd.design(env.unwrapped, "optimal", discount=0.95)
    if changed_part == "rewards":
        assert rd.DesignedReward(env, design).reset()[0] == 0
    else:
        with pytest.raises(rd.InvalidInput, match="outside DesignedReward"):
            rd.DesignedReward(env, design)


@pytest.mark.parametrize("environment_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
def test_observation_wrapper_is_accepted_without_changing_state(environment_id):
    env = FlattenObservation(gymnasium.make(environment_id))
    env.reset(seed=1)
    state = env.unwrapped.s
    assert rd.convert(env, discount=0.95) == rd.convert(gymnasium.make(environment_id), discount=0.95)
    assert env.unwrapped.s == state


@pytest.mark.parametrize(
    "convert_design",
    [lambda design: design, lambda design: json.loads(design.model_dump_json()), lambda design: design.payouts],
    ids=["reply", "json", "payouts"],
)
def test_design_for_other_dynamics_is_refused(convert_design):
    design = rd.design(gymnasium.make("FrozenLake-v1"), "optimal", discount=0.95, include=["payouts"])
    deterministic_env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    with pytest.raises(rd.InvalidInput, match="other_dynamics=True"):
        rd.DesignedReward(deterministic_env, convert_design(design))
    env = rd.DesignedReward(deterministic_env, convert_design(design), other_dynamics=True)
    env.reset()
    assert env.step(1)[1] == design.reward[4]


def test_design_for_other_probabilities_is_refused():
    design = rd.design(**load_example("frozen_lake"), include=["payouts"])  # FrozenLake8x8-v1's table, as rows
    rd.DesignedReward(gymnasium.make("FrozenLake8x8-v1"), design)
    with pytest.raises(rd.InvalidInput, match="other transitions"):
        rd.DesignedReward(gymnasium.make("FrozenLake8x8-v1", success_rate=0.5), json.loads(design.model_dump_json()))
