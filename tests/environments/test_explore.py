"""`explore`: models of simulators, compared with their transition tables."""

import pickle
import random
import threading

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from examples import door_key
from tests.support.environments import Corridor, Line, convert_to_request
from tests.support.oracle import Oracle


@pytest.mark.parametrize(("name", "options"), [("FrozenLake8x8-v1", {"is_slippery": False}), ("CliffWalking-v1", {})])
def test_explored_model_equals_the_transition_table(name, options):
    env = gymnasium.make(name, max_episode_steps=3, **options)  # truncation is not termination
    mdp = convert_to_request(rd.explore(env, discount=0.95))["mdp"]
    table = env.unwrapped.P
    oracle = Oracle(convert_to_request(env, discount=0.95))
    reachable = [oracle.states[i] for i in np.flatnonzero(oracle.reachable)]
    expected = []
    terminal_states = set()
    for state in reachable:
        for action, outcomes in table[state].items():
            for probability, next_state, reward, terminated in outcomes:
                expected.append([state, action, next_state, probability, reward])
                if terminated:
                    terminal_states.add(next_state)
    assert mdp["transitions"] == expected
    assert set(mdp["terminal"]) == terminal_states
    rd.DesignedReward(env, rd.design(mdp, "optimal"))  # raises if the dynamics differ


def test_seed_and_starts_determine_the_start_distribution():
    class RandomStartCorridor(Corridor):
        def reset(self, *, seed=None, options=None):
            gymnasium.Env.reset(self, seed=seed)
            self.x = int(self.np_random.integers(4))
            return np.array([self.x], np.float32), {}

    assert np.count_nonzero(rd.explore(RandomStartCorridor(), discount=0.9, seed=3).start) == 1
    assert rd.explore(RandomStartCorridor(), discount=0.9).start.tolist() == pytest.approx([0.25] * 4 + [0], abs=0.1)
    assert np.count_nonzero(rd.explore(RandomStartCorridor(), discount=0.9, samples=5, starts=1).start) == 1


@pytest.mark.parametrize("generator", [random.Random(0), np.random.default_rng(0), np.random.RandomState(0)])
def test_snapshots_sample_independently_without_modifying_the_environment(generator):
    env = Corridor(0.25, generator)
    initial_generator_state = pickle.dumps(generator)
    with pytest.raises(rd.InvalidInput, match=r"state \(0,\) uses a random number. The simulator is random.* samples"):
        rd.explore(env, discount=0.9)
    counts = convert_to_request(rd.explore(env, discount=0.9, samples=400))["mdp"]["counts"]
    failure_counts = [count for state, action, next_state, count, _ in counts if action == 2 and next_state <= state]
    assert failure_counts == pytest.approx([100] * 4, abs=30)
    assert env.x is None
    assert pickle.dumps(generator) == initial_generator_state


def test_sampled_frequencies_approximate_the_transition_table():
    env = gymnasium.make("FrozenLake-v1")
    reports = []
    mdp = rd.explore(env, discount=0.95, samples=300, progress=reports.append)
    counts = convert_to_request(mdp)["mdp"]["counts"]
    for state, action, next_state, count, _ in counts:
        outcomes = env.unwrapped.P[state][action]
        expected = sum(probability for probability, successor, *_ in outcomes if successor == next_state)
        assert count / 300 == pytest.approx(expected, abs=0.1)
    assert sum(row[3] for row in counts) == 11 * 4 * 300
    assert (reports[-1].stage, reports[-1].fraction) == ("explore", 1)
    assert rd.design(mdp, "optimal").estimate.draws == 200


def test_minigrid_aliased_states_and_time_dependent_reward_are_rejected():
    name = "MiniGrid-DoorKey-5x5-v0"
    with pytest.raises(rd.InvalidInput, match=r"led to .* merges different states"):
        rd.explore(door_key.fix_goal_reward(gymnasium.make(name)), discount=0.99, seed=0)
    with pytest.raises(
        rd.InvalidInput, match=r"action 2 returned the reward 0.9\d*, and another time 0.9.*TransformReward"
    ):
        rd.explore(gymnasium.make(name), door_key.get_state, discount=0.99, seed=0)


def test_minigrid_model_in_pickle_service_and_wrapper(server):
    env = door_key.fix_goal_reward(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))
    models = [rd.explore(env, door_key.get_state, discount=0.99, seed=seed) for seed in range(2)]
    design = rd.design(models, "optimal", features=door_key.compute_features, max_return_lost=0.02)
    service_reply = server.post(
        "design", convert_to_request(models, features=door_key.compute_features) | {"max_return_lost": 0.02}
    ).json()
    assert service_reply["reward"] == design.reward
    assert service_reply["tightest"]["state"].startswith("State(agent=(")
    audit = rd.audit(models, "optimal", features=door_key.compute_features, reward=door_key.BONUS)
    assert repr(audit.wrong_states[0].qualified_state) in rd.summarise(audit).verdict
    assert pickle.loads(pickle.dumps(models[0])).states.originals == models[0].states.originals

    payouts = {row[:3]: row[3] for row in rd.payouts_of(design) if row[4] == 1}
    rng = random.Random(0)
    label_by_state = dict(zip(models[1].states.originals, models[1].states, strict=True))
    wrapped = rd.DesignedReward(env, service_reply, state=door_key.get_state, features=door_key.compute_features)
    terminated = True
    for _ in range(1000):
        if terminated:
            wrapped.reset(seed=1)
        state = label_by_state[door_key.get_state(env, None)]
        action = rng.randrange(7)
        _, reward, terminated, *_ = wrapped.step(action)
        next_state = label_by_state[door_key.get_state(env, None)]
        assert reward == pytest.approx(payouts[state, action, next_state], abs=1e-12)


def test_unpicklable_simulator_is_rejected():
    env = Corridor()
    env.lock = threading.Lock()
    with pytest.raises(rd.InvalidInput, match=r"Corridor cannot be copied \(TypeError: .*lock.*log its steps"):
        rd.explore(env, discount=0.9)


def test_ezpickle_simulator_is_copied_with_its_state():
    class EzPickleCorridor(Corridor, gymnasium.utils.EzPickle):
        def __init__(self):
            Corridor.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)

    assert convert_to_request(rd.explore(EzPickleCorridor(), discount=0.9)) == convert_to_request(
        rd.explore(Corridor(), discount=0.9)
    )


def test_max_states_raises_too_large():
    with pytest.raises(rd.TooLarge, match=r"MountainCar-v0 has more than 500 states, such as \(-0\..*bins"):
        rd.explore(gymnasium.make("MountainCar-v0"), discount=0.99, seed=0, max_states=500)


def test_continuous_action_space_requires_an_action_list():
    def get_bins(env, observation):
        return tuple(np.floor(observation / [0.1, 0.01]))

    def compute_features(state, action, next_state):
        return {"left": max(-action[0], 0)}

    env = gymnasium.make("MountainCarContinuous-v0")
    actions = [np.float32([-1]), np.float32([1])]
    with pytest.raises(rd.InvalidInput, match=r"actions: .* not Discrete"):
        rd.explore(env, get_bins, discount=0.99)
    mdp = rd.explore(env, get_bins, discount=0.99, actions=actions, samples=5)
    assert mdp.actions == ("(-1,)", "(1,)")
    design = rd.design(mdp, lambda state: (1,), features=compute_features)
    wrapped = rd.DesignedReward(env, design, state=get_bins, features=compute_features)
    wrapped.reset(seed=0)
    assert wrapped.step(np.float32([-0.5]))[1] == 0.5 * design.weights["left"] < 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"discount": 1}, "discount: 1 is above the limit"),
        ({"samples": 0}, "samples: should be greater"),
        ({"actions": [1, 1]}, "distinct actions"),
        ({"actions": [0, 1]}, "0 is not in the action space"),
        ({"state": lambda env, observation: bytearray()}, "not hashable"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(rd.InvalidInput, match=message):
        rd.explore(Corridor(), **{"discount": 0.9} | arguments)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda state, action, next_state: [1], r"features\('\(0,\)', 1, '\(0,\)'\): expected a dict"),
        (
            lambda state, action, next_state: {"x": None if next_state == (3,) else 1},
            r"2, '\(3,\)'\)\['x'\]: expected a finite",
        ),
        (lambda state, action, next_state: {}, "names no feature"),
    ],
)
def test_invalid_feature_function_is_rejected(features, message):
    with pytest.raises(rd.InvalidInput, match=message):
        rd.design(rd.explore(Corridor(), discount=0.9), "optimal", features=features)


def test_layout_that_the_state_omits_is_rejected_without_a_seed():
    def get_pose(env, observation):
        return *map(int, env.unwrapped.agent_pos), int(env.unwrapped.agent_dir)

    env = door_key.fix_goal_reward(gymnasium.make("MiniGrid-SimpleCrossingS9N1-v0"))
    with pytest.raises(rd.InvalidInput, match=r"led to .* merges different states"):
        rd.explore(env, get_pose, discount=0.99, actions=range(3))
    assert not rd.explore(env, get_pose, discount=0.99, actions=range(3), seed=0).is_estimated


def test_hidden_random_variable_at_reset_is_rejected():
    class HiddenFailureLine(Line):
        def reset(self, **options):
            result = super().reset(**options)
            self.will_fail = self.np_random.random() < 0.2
            return result

    with pytest.raises(rd.InvalidInput, match="returned the reward 1, and another time -1000"):
        rd.explore(HiddenFailureLine(failure_event=lambda env: env.will_fail), discount=0.9)


@pytest.mark.parametrize("samples", [None, 5])
def test_autoreset_step_is_not_recorded(samples):
    env = gymnasium.wrappers.TimeLimit(Line(), 2)
    expected = convert_to_request(rd.explore(env, discount=0.9, samples=samples))
    wrapped = gymnasium.wrappers.TransformReward(gymnasium.wrappers.Autoreset(env), float)
    assert convert_to_request(rd.explore(wrapped, discount=0.9, samples=samples)) == expected
    assert isinstance(wrapped.env, gymnasium.wrappers.Autoreset)


def test_table_environment_has_the_states_that_the_wrapper_reads():
    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("FrozenLake-v1", is_slippery=False))
    design = rd.design(rd.explore(env, discount=0.9), "optimal")
    wrapped = rd.DesignedReward(env, design)
    wrapped.reset()
    assert wrapped.step(1)[1] == design.weights["4"]


@pytest.mark.parametrize("render_mode", ["rgb_array", "rgb_array_list", "human"])
def test_rendered_environment_is_explored(render_mode, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, render_mode=render_mode)
    env.reset()
    env.render()
    expected = rd.load(gymnasium.make("FrozenLake-v1", is_slippery=False), discount=0.9).compute_fingerprint()
    assert rd.explore(env, discount=0.9).compute_fingerprint() == expected
    assert env.unwrapped.window_surface is not None
    env.close()


def test_custom_getstate_of_ezpickle_subclass_is_used():
    class LockedLine(Line, gymnasium.utils.EzPickle):
        def __init__(self):
            super().__init__()
            self.lock = threading.Lock()

        def __getstate__(self):
            return vars(self) | {"lock": None}

        def __setstate__(self, attributes):
            vars(self).update(attributes, lock=threading.Lock())

    assert convert_to_request(rd.explore(LockedLine(), discount=0.9)) == convert_to_request(
        rd.explore(Line(), discount=0.9)
    )


@pytest.mark.parametrize("samples", [None, 2])
def test_vector_reward_is_rejected(samples):
    env = gymnasium.wrappers.TransformReward(Line(), lambda reward: np.array([reward, -1]))
    with pytest.raises(rd.InvalidInput, match=r"reward array.* is not a scalar. Combine the components"):
        rd.explore(env, discount=0.9, samples=samples)
    env = gymnasium.wrappers.TransformReward(Line(), lambda reward: np.array([reward]))
    assert rd.explore(env, discount=0.9, samples=samples).reward.max() == 1
