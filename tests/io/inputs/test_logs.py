"""Rejection of estimated models that do not predict their data."""

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from benchmarks.logs import load_log, sample_log
from tests.support.input_sources import format_csv


def sample_walk_log(bin_width):
    """Return the CSV log of ten-step random walks whose reward is the displacement, so that no return exceeds 6.

    With a `bin_width` of 1, the state includes the time step and the last step terminates, so the log is Markov.
    """
    is_markov = bin_width == 1

    def format_state(position, step):
        return f"{position // bin_width}:{step if is_markov else 0}"

    rng = np.random.default_rng(0)
    rows = []
    for _ in range(600):
        position = 0
        for step in range(10):
            action = int(rng.choice([-1, 1]))
            next_position = int(np.clip(position + action, -6, 6))
            state = format_state(position, step)
            next_state = format_state(next_position, step + 1)
            terminated = is_markov and step == 9
            rows.append([state, action, next_state, next_position - position, int(terminated)])
            position = next_position
    return format_csv("state,action,next_state,reward,terminated", rows).encode()


def test_non_markov_log_is_rejected(server, command, tmp_path):
    """In the binned model, moving right has a positive reward indefinitely."""
    message = "does not predict it: a step's outcome depends on earlier steps"
    log = sample_walk_log(bin_width=4)
    with pytest.raises(rd.InvalidInput, match=message):
        rd.load(log, discount=0.99)
    assert message in server.post("convert?discount=0.99", log).json()["detail"]
    (tmp_path / "log.csv").write_bytes(log)
    assert message in command("design", tmp_path / "log.csv", "--discount", 0.99).stderr
    assert rd.load(sample_walk_log(bin_width=1), discount=0.99).is_estimated


@pytest.mark.parametrize("step_count", [2000, 20_000])
@pytest.mark.parametrize("name", ["Taxi-v4", "CliffWalkingSlippery-v1", "FrozenLake8x8-v1"])
def test_markov_log_is_accepted(name, step_count):
    true_mdp = rd.load(name, discount=0.99)
    log = sample_log(true_mdp, step_count, seed=0, optimal_fraction=0.3)
    assert load_log(log, 0.99).pair_counts.sum() == step_count


class BoundedWalk(gymnasium.Env):
    """A walk on [-6, 6] whose reward is the displacement, so that no return exceeds 6."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Discrete(13, start=-6)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return 0, {}

    def step(self, action):
        previous_position = self.position
        self.position = int(np.clip(self.position + 2 * action - 1, -6, 6))
        return self.position, self.position - previous_position, False, False, {}


def test_non_markov_explored_model_is_rejected():
    with pytest.raises(rd.InvalidInput, match=r"does not predict the simulator: .* but returns"):
        rd.explore(BoundedWalk(), lambda env, position: position // 4, discount=0.99, samples=10)
    assert len(rd.explore(BoundedWalk(), lambda env, position: position, discount=0.99, samples=10).states) == 13
