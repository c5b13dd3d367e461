"""The simulated learners."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import reward_designer as rd
from benchmarks import families
from benchmarks.plain_learner import run_q_learning
from reward_designer.learning.returns import ReturnEvaluator
from tests.support.oracle import Oracle


def list_optimal_actions(env):
    """Return the optimal actions of each state of a toy-text environment, at the discount 0.95."""
    table = env.unwrapped.P
    oracle = Oracle({"mdp": {"discount": 0.95, "gymnasium": table, "states": sorted(table)}, "policy": "optimal"})
    return [np.flatnonzero(row).tolist() for row in oracle.allowed]


@pytest.mark.parametrize(
    ("environment_id", "is_designed"), [("FrozenLake-v1", True), ("CliffWalking-v1", False), ("Taxi-v4", False)]
)
def test_mistake_distribution_matches_plain_q_learning(environment_id, is_designed, monkeypatch):
    # The greedy returns of 1,000 runs would take most of the time, and do not affect the mistakes.
    monkeypatch.setattr(ReturnEvaluator, "compute_returns", lambda evaluator, q_values: np.zeros(len(q_values)))
    env = gymnasium.make(environment_id, max_episode_steps=50)
    step_count = 6000
    optimal_actions = list_optimal_actions(env)
    reward = rd.design(env, "optimal", discount=0.95) if is_designed else "own"
    training_env = rd.DesignedReward(env, reward) if is_designed else env
    expected_mistakes = [run_q_learning(training_env, optimal_actions, step_count, seed)[0] for seed in range(25)]

    learner = {"steps": step_count, "runs": 1000, "episode_limit": 50}
    simulation = rd.simulate(env, "optimal", discount=0.95, rewards={"reward": reward}, learner=learner)
    mistakes = simulation.curves["reward"].mistakes.last
    assert stats.ttest_1samp(expected_mistakes, mistakes.mean).pvalue > 0.005
    standard_deviation = (mistakes.high - mistakes.mean) / 1.96 * np.sqrt(learner["runs"])
    assert 0.5 < standard_deviation / np.std(expected_mistakes) < 2


def test_r_max_makes_no_mistakes_after_exploration():
    request = families.build_maze(6, slip=0, ties=True)
    learner = {"algorithm": "r_max", "steps": 4000, "known_after": 1}
    curve = rd.simulate(**request, rewards={"own": "own"}, learner=learner).curves["own"]
    assert curve.mistakes.mean[-1] == curve.mistakes.mean[20] > 0
    assert curve.greedy_return.last.mean == pytest.approx(0.95**9)
