"""Detection of random steps by `explore`, for every source of randomness."""

import random

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from tests.support.environments import Corridor, Line, convert_to_request

MODULE_GENERATOR = np.random.default_rng(0)
LEGACY_NUMPY = np.random  # the global generator, as simulators use it


def test_low_probability_transition_is_detected():
    with pytest.raises(rd.InvalidInput, match="simulator is random"):
        rd.explore(Corridor(0.02), discount=0.9)


def build_closure_event(generator):
    return lambda env: generator.random() < 1e-9


RARE_EVENTS = {
    "one percent": lambda env: env.np_random.random() < 0.01,
    "low tail": lambda env: env.np_random.random() < 1e-12,
    "high tail": lambda env: env.np_random.uniform(0, 2) > 2 - 1e-12,
    "narrow interval": lambda env: 0.3 < env.np_random.random() < 0.3 + 1e-12,
    "integer": lambda env: env.np_random.integers(10**9) == 137,
    "normal": lambda env: abs(env.np_random.normal()) > 7,
    "choice": lambda env: env.np_random.choice(2, p=[1 - 1e-9, 1e-9]),
    "array": lambda env: (env.np_random.random(3) < 1e-9).any(),
    "numpy function": lambda env: np.sum([env.np_random.random()]) < 1e-9,
    "random module": lambda env: random.random() < 1e-9,
    "numpy module": lambda env: LEGACY_NUMPY.rand() < 1e-9,
    "imported function": lambda env, sample=random.random: sample() < 1e-9,
    "imported numpy function": lambda env, sample=LEGACY_NUMPY.rand: sample() < 1e-9,
    "module generator": lambda env: MODULE_GENERATOR.random() < 1e-9,
    "closure generator": build_closure_event(random.Random(0)),
    "new generator": lambda env: np.random.default_rng().random() < 1e-9,
    "space": lambda env: env.action_space.sample() == 2,
}


@pytest.mark.parametrize("event", RARE_EVENTS.values(), ids=RARE_EVENTS)
def test_random_step_requires_samples(event):
    global_functions = random.random, LEGACY_NUMPY.rand
    for seed in None, 0, 1:
        with pytest.raises(rd.InvalidInput, match="a step from the state 3 uses a random number"):
            rd.explore(Line(failure_event=event), discount=0.9, seed=seed)
    assert (random.random, LEGACY_NUMPY.rand) == global_functions
    assert rd.explore(Line(failure_event=event), discount=0.9, samples=2).is_estimated


IMPOSSIBLE_EVENTS = {
    "probability 0": lambda env: env.np_random.random() < 0,
    "probability 1": lambda env: not env.np_random.uniform() <= 1,
    "unused": lambda env: [env.np_random.integers(9), False][1],
    "no noise": lambda env: env.np_random.normal(0, 0.0) > 0,
    "one option": lambda env: env.np_random.choice([True, False], p=[0, 1]),
    "random module": lambda env: random.random() < 0.0,
    "numpy module": lambda env: LEGACY_NUMPY.uniform(0, 1) < 0.0,
}


@pytest.mark.parametrize("event", IMPOSSIBLE_EVENTS.values(), ids=IMPOSSIBLE_EVENTS)
def test_random_sample_without_effect_gives_an_exact_model(event):
    assert convert_to_request(rd.explore(Line(failure_event=event), discount=0.9)) == convert_to_request(
        rd.explore(Line(), discount=0.9)
    )


def test_taxi_is_exact_unless_rainy():
    env = gymnasium.make("Taxi-v4")
    mdp = rd.explore(env, discount=0.9, seed=0)
    assert not mdp.is_estimated
    for state, action, next_state, probability, reward in convert_to_request(mdp)["mdp"]["transitions"]:
        assert [outcome[:3] for outcome in env.unwrapped.P[state][action]] == [(probability, next_state, reward)]
    with pytest.raises(rd.InvalidInput, match="uses a random number"):
        rd.explore(gymnasium.make("Taxi-v4", is_rainy=True), discount=0.9, seed=0)
