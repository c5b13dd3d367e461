"""`DesignedReward` on other layouts than the design's, with estimated models, and in vector environments."""

import csv
import json
import pickle
import re
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import reward_designer as rd
from benchmarks import plain_learner
from examples import door_key
from tests.support.environments import Line, make_vector
from tests.support.oracle import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

WEIGHTS = {"step": -0.1, "down": 1}


def compute_features(state, action, next_state):
    return {"step": 1, "down": next_state // 4 > state // 4}


def take_steps(env, actions):
    for action in actions:
        env.step(action)


def make_lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


@pytest.fixture(scope="module")
def deterministic_design():
    return rd.design(make_lake(is_slippery=False), "optimal", discount=0.95)


def test_feature_reward_applies_to_an_unseen_layout():
    def compute_bonus_features(*transition):
        return {name: value for name, value in door_key.compute_features(*transition).items() if name in door_key.BONUS}

    inner = gymnasium.make("MiniGrid-DoorKey-16x16-v0")
    env = rd.DesignedReward(inner, door_key.BONUS, state=door_key.get_state, features=compute_bonus_features)
    distinct_rewards = set()
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(7, size=1500):
        state = door_key.get_state(inner, None)
        _, reward, *_, info = env.step(action)
        distinct_rewards.add(reward)
        feature_values = compute_bonus_features(state, action, door_key.get_state(inner, None))
        assert reward == sum(door_key.BONUS[name] for name, value in feature_values.items() if value)
        assert info["original_reward"] == 0
    assert {0, 0.1} <= distinct_rewards


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("autoreset", list(AutoresetMode))
def test_vector_wrapper_matches_per_environment_wrappers(mode, autoreset):
    def make_envs(wrappers=()):
        vector_options = {"autoreset_mode": autoreset} | ({"context": "fork"} if mode == "async" else {})
        options = {"vector_kwargs": vector_options, "max_episode_steps": 6, "wrappers": wrappers}
        return gymnasium.make_vec("FrozenLake-v1", 3, mode, **options)

    wrapped_vector = rd.DesignedReward(make_envs(), WEIGHTS, features=compute_features)
    vector_of_wrappers = make_envs([lambda env: rd.DesignedReward(env, WEIGHTS, features=compute_features)])
    distinct_rewards = set()
    assert isinstance(wrapped_vector, gymnasium.vector.VectorEnv)
    wrapped_vector.reset(seed=0)
    vector_of_wrappers.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(100, 3)):
        _, rewards, terminated, truncated, info = wrapped_vector.step(actions)
        assert rewards.tolist() == vector_of_wrappers.step(actions)[1].tolist()
        assert info["original_reward"].shape == (3,)
        distinct_rewards |= set(rewards.tolist())
        is_done = terminated | truncated
        if autoreset == AutoresetMode.DISABLED and is_done.any():
            wrapped_vector.reset(options={"reset_mask": is_done})
            vector_of_wrappers.reset(options={"reset_mask": is_done})
    assert distinct_rewards == {-0.1, 0.9} | ({0} if autoreset == AutoresetMode.NEXT_STEP else set())
    wrapped_vector.close()
    vector_of_wrappers.close()


def test_state_function_can_access_only_sync_environments():
    def make_wrapped_envs(mode):
        envs = make_vector([partial(make_lake, is_slippery=False)] * 2, mode)
        return rd.DesignedReward(envs, WEIGHTS, state=lambda env, _: env.unwrapped.s, features=compute_features)

    envs = make_wrapped_envs("sync")
    envs.reset(seed=0)
    assert envs.step(np.array([1, 2]))[1].tolist() == [0.9, -0.1]
    envs = make_wrapped_envs("async")
    with pytest.raises(rd.InvalidInput, match=r"reads env\.unwrapped, .* Wrap each environment"):
        envs.reset(seed=0)
    envs.close()


@pytest.mark.parametrize("on", ["state", "next_state", "state_action"])
@pytest.mark.parametrize("as_json", [False, True])
def test_unknown_step_of_estimated_model_gets_the_minimum_reward(on, as_json):
    counts = [[0, 2, 1, 5], [0, 1, 4, 1], [1, 2, 2, 5], [1, 0, 0, 1], [4, 3, 0, 1]]
    design = rd.design({"discount": 0.9, "counts": counts}, "observed", features={"on": on})
    env = rd.DesignedReward(
        gymnasium.make("FrozenLake-v1"), json.loads(design.model_dump_json()) if as_json else design
    )
    state, _ = env.reset(seed=0)
    covered_cases = set()  # (has a weight, is in the counts)
    for action in np.random.default_rng(0).integers(4, size=1000).tolist():
        next_state, reward, terminated, truncated, _ = env.step(action)
        name = f"{state}/{action}" if on == "state_action" else str(next_state)
        assert reward == design.weights.get(name, min(design.reward))
        covered_cases.add((name in design.weights, [state, action, next_state] in [row[:3] for row in counts]))
        state = env.reset()[0] if terminated or truncated else next_state
    assert covered_cases == {(True, True), (True, False), (False, False)}


def test_missing_state_function_is_detected():
    def get_bins(env, observation):
        return int(observation[0] * 3)

    env = gymnasium.make("MountainCar-v0")
    design = rd.design(
        rd.explore(env, get_bins, discount=0.9, samples=3), lambda state: 2, features={"on": "state_action"}
    )
    wrapped = rd.DesignedReward(env, design)
    wrapped.reset(seed=0)
    with pytest.raises(rd.InvalidInput, match="pass the state function"):
        take_steps(wrapped, [0] * 100)


def test_feature_reward_round_trips_through_pickle_and_spec():
    env = rd.DesignedReward(gymnasium.make("FrozenLake-v1", is_slippery=False), WEIGHTS, features=compute_features)
    for copied in pickle.loads(pickle.dumps(env)), gymnasium.make(env.spec):
        copied.reset(seed=0)
        assert copied.step(1)[1] == 0.9


def test_invalid_reward_and_feature_arguments_are_rejected():
    env = gymnasium.make("FrozenLake-v1")
    wrapped = rd.DesignedReward(env, WEIGHTS, features=lambda *_: {"stepp": 1})
    wrapped.reset()
    with pytest.raises(rd.InvalidInput, match="no weight for the feature 'stepp'; did you mean 'step'"):
        wrapped.step(0)
    with pytest.raises(rd.InvalidInput, match="no weights for named features"):
        rd.DesignedReward(env, rd.design(env, "optimal", discount=0.9), features=compute_features)
    with pytest.raises(rd.InvalidInput, match="pass features"):
        rd.DesignedReward(
            env,
            rd.design(
                [env, env], lambda state: 1, discount=0.9, features=lambda state, action, _: {"off_policy": action != 1}
            ),
        )
    with pytest.raises(rd.InvalidInput, match="pass the features of its weights"):
        rd.DesignedReward(env, WEIGHTS)
    with pytest.raises(rd.InvalidInput, match="expected a reply"):
        rd.DesignedReward(env, 3)


@pytest.mark.docs
@pytest.mark.parametrize(
    ("name", "steps", "episodes"), [("Blackjack-v1", 20_000, 20_000), ("MountainCar-v0", 20_000, 30)]
)
def test_documented_sample_outperforms_the_original_reward(name, steps, episodes):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/simulators.md").read_text(), re.DOTALL)
    code = next(code for code in samples if name in code)
    namespace = {}
    assert len([line for line in code.splitlines() if line.strip()]) <= 10
    exec(code, namespace)
    state = namespace.get("state", lambda env, observation: observation)
    mean_returns = []
    for env in namespace["env"], gymnasium.make(name):
        _, q_values = plain_learner.run_q_learning(env, None, steps, seed=0, discount=0.99, state=state)
        mean_returns.append(
            plain_learner.measure_mean_return(gymnasium.make(name), q_values, episodes, seed=1, state=state)
        )
    assert mean_returns[0] > mean_returns[1]


@pytest.mark.parametrize("with_payouts", [False, True])
def test_action_outside_the_model_is_rejected(with_payouts):
    def get_state(env, observation):
        return int(observation[0] > 0), int(observation[2] > 0)

    env = gymnasium.make("Pendulum-v1")
    mdp = rd.explore(env, get_state, discount=0.9, samples=2, starts=5, actions=[[-2.0], [0.1], [2.0]])
    reply = rd.design(mdp, lambda state: (2,), features={"on": "state_action"})
    reward = reply if with_payouts else json.loads(reply.model_dump_json())
    wrapped = rd.DesignedReward(env, reward, state=get_state)
    state = get_state(env, wrapped.reset(seed=0)[0])
    assert wrapped.step(np.float32([0.1]))[1] == reply.weights[f"{state}/(0.1,)"]
    with pytest.raises(rd.InvalidInput, match=r"action: \(0.5,\) is not an action .* has '\(-2,\)', '\(0.1,\)'"):
        wrapped.step(np.float32([0.5]))
    permissive = rd.DesignedReward(env, reward, other_dynamics=True, state=get_state)
    permissive.reset(seed=0)
    assert permissive.step(np.float32([0.5]))[1] == min(reply.reward)


def test_sustained_rate_of_unknown_steps_is_rejected():
    counts = [[0, 1, 1, 5], [0, 0, 0, 1], [3, 0, 2, 1], [3, 1, 4, 1]]
    mdp = {"discount": 0.9, "counts": counts, "terminal": [2, 4]}
    env = rd.DesignedReward(Line(), rd.design(mdp, {0: 1, 3: 1}, features={"on": "state_action"}))
    env.reset()
    for action in [0] * 1500 + [1] + [1, 0] * 699:  # known steps, then those between cells 1 and 2
        env.step(action)
    with pytest.raises(rd.InvalidInput, match="no payout for 901 of the last 901 steps"):
        take_steps(env, [1, 0] * 100)


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("autoreset", list(AutoresetMode))
@pytest.mark.parametrize("slippery_index", [0, 1])
def test_vector_with_other_dynamics_is_rejected(kind, autoreset, slippery_index, deterministic_design):
    envs = make_vector([partial(make_lake, is_slippery=index == slippery_index) for index in range(2)], kind, autoreset)
    for reward in (
        deterministic_design,
        json.loads(deterministic_design.model_dump_json()),
        rd.payouts_of(deterministic_design),
    ):
        with pytest.raises(rd.InvalidInput, match=r"other transitions .* other_dynamics=True"):
            rd.DesignedReward(envs, reward)
    wrapped = rd.DesignedReward(envs, deterministic_design, other_dynamics=True)
    wrapped.reset(seed=0)
    next_states, rewards, *_ = wrapped.step(np.array([1, 1]))
    assert rewards.tolist() == [deterministic_design.reward[state] for state in next_states]
    envs.close()


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_vector_checks_the_wrappers_of_table_environments(kind, deterministic_design):
    def make_mirrored():
        return gymnasium.wrappers.TransformObservation(make_lake(is_slippery=False), lambda state: 15 - state, None)

    def make_inverted():
        return gymnasium.wrappers.TransformAction(make_lake(is_slippery=False), lambda action: 3 - action, None)

    mirrored = rd.DesignedReward(make_vector([make_mirrored], kind), deterministic_design)
    mirrored.reset()
    assert mirrored.step(np.array([1]))[1].tolist() == [deterministic_design.reward[4]]
    same_step = rd.DesignedReward(make_vector([make_mirrored], kind, AutoresetMode.SAME_STEP), deterministic_design)
    with pytest.raises(rd.InvalidInput, match="SAME_STEP hides the final state"):
        same_step.reset()
    inverted = make_vector([make_mirrored, make_inverted], kind)
    for envs in inverted, gymnasium.wrappers.vector.TransformAction(mirrored.env, lambda actions: 3 - actions):
        with pytest.raises(rd.InvalidInput, match=r"TransformAction changes the actions.*outside DesignedReward"):
            rd.DesignedReward(envs, deterministic_design)
    for envs in mirrored, same_step, inverted:
        envs.close()


@pytest.mark.parametrize("time_limit", [2, 100])
def test_autoreset_step_has_zero_reward(time_limit):
    inner = gymnasium.wrappers.Autoreset(make_lake(is_slippery=False, max_episode_steps=time_limit))
    env = rd.DesignedReward(gymnasium.wrappers.RecordEpisodeStatistics(inner), WEIGHTS, features=compute_features)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (1, 2, 0, 1)] == [0.9, -0.1, 0, 0.9]
    env = rd.DesignedReward(gymnasium.wrappers.Autoreset(Line()), [[cell, cell + 1] for cell in range(5)])
    env.reset()
    assert [env.step(1)[1] for _ in range(6)] == [2, 3, 4, 5, 0, 2]


class Monitor(gymnasium.Wrapper):
    """A stub of Stable-Baselines3's `Monitor`: it has an open file and a CSV writer, and forbids a step when done."""

    def __init__(self, env, file):
        super().__init__(env)
        self.file = file
        self.writer = csv.DictWriter(file, ["reward"])
        self.needs_reset = True

    def reset(self, **options):
        self.needs_reset = False
        return self.env.reset(**options)

    def step(self, action):
        assert not self.needs_reset
        result = self.env.step(action)
        self.needs_reset = result[2] or result[3]
        if self.needs_reset:
            self.writer.writerow({"reward": result[1]})
            self.file.flush()
        return result


def test_monitor_file_excludes_episodes_of_snapshots(deterministic_design, tmp_path):
    path = tmp_path / "monitor.csv"
    with path.open("w", newline="\n") as file:
        monitor = Monitor(make_lake(is_slippery=False), file)
        assert rd.load(monitor, discount=0.95).compute_fingerprint() == deterministic_design.fingerprint
        assert rd.explore(monitor, discount=0.95).compute_fingerprint() == deterministic_design.fingerprint
        env = rd.DesignedReward(monitor, deterministic_design)
        env.reset()
        assert [env.step(action)[1] for action in (1, 2)] == [
            deterministic_design.reward[4],
            deterministic_design.reward[5],
        ]
        with pytest.raises(rd.InvalidInput, match="changes the actions"):
            rd.DesignedReward(gymnasium.wrappers.StickyAction(monitor, 0.25), deterministic_design)
    assert path.read_text().split() == ["0"]


def test_table_reward_round_trips_through_pickle_and_spec(deterministic_design):
    for reward, expected in (deterministic_design, deterministic_design.reward[4]), ([[4, 0.5]], 0.5), ([[8, 0.5]], 0):
        env = rd.DesignedReward(make_lake(is_slippery=False), reward)
        spec = gymnasium.envs.registration.EnvSpec.from_json(env.spec.to_json())
        for copied in pickle.loads(pickle.dumps(env)), gymnasium.make(spec):
            copied.reset(seed=0)
            assert copied.step(1)[1] == expected
