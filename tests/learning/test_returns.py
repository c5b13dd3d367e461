"""The returns of greedy policies: exact, and by Monte Carlo sampling."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.learning.returns import ReturnEvaluator
from tests.support.random_tasks import draw_task, get_seeds


@pytest.mark.parametrize("seed", get_seeds(20))
def test_greedy_returns_match_policy_evaluation(seed):
    request, oracle = draw_task(seed)
    mdp = rd.load(request["mdp"])
    q_values = np.random.default_rng(seed).random((3, len(mdp.pair_state)))
    q_tables = np.full((3, *oracle.original_rewards.shape), -1.0)
    q_tables[:, mdp.pair_state, mdp.pair_action] = q_values
    expected = [oracle.compute_return(q_table.argmax(axis=1)) for q_table in q_tables]
    assert ReturnEvaluator(mdp, mdp.reward, np.zeros(0)).compute_returns(q_values) == pytest.approx(expected, abs=1e-7)


def test_sampled_returns_approximate_exact_returns(monkeypatch):
    request = families.build_four_rooms() | {"rewards": {"own": "own"}, "learner": {"steps": 60_000}}
    exact = rd.simulate(**request).curves["own"]
    monkeypatch.setattr("reward_designer.learning.simulator.MAX_EXACT_STATES", 0)
    sampled = rd.simulate(**request).curves["own"]
    assert sampled.mistakes == exact.mistakes
    assert sampled.greedy_return != exact.greedy_return
    assert np.mean(sampled.greedy_return.mean) == pytest.approx(np.mean(exact.greedy_return.mean), rel=0.02)
