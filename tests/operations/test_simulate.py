"""`simulate`: its curves, its regret and its verdict."""

import re

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.oracle import Oracle, load_example


def test_curves_are_seeded_and_reach_optimal_return():
    request = families.build_chain(8) | {"rewards": {"own": "own", "cost": [-1] * 7 + [0]}}
    curves = rd.simulate(**request, learner={"steps": 5000}).curves
    assert curves == rd.simulate(**request, learner={"steps": 5000}).curves
    assert curves != rd.simulate(**request, learner={"steps": 5000, "seed": 1}).curves
    for curve in curves.values():
        assert np.add(curve.mistakes.mean, curve.correct_actions.mean) == pytest.approx(curve.steps)
        assert curve.greedy_return.last.mean == pytest.approx(0.95**6)


def test_regret_is_mean_normalized_return_loss():
    request = families.build_lake(4, seed=3)
    oracle = Oracle(request)
    uniform_transitions = oracle.continuation.mean(axis=1)
    uniform_return = np.linalg.solve(np.eye(16) - 0.95 * uniform_transitions, oracle.original_rewards.mean(axis=1))[0]
    curves = rd.simulate(**request, rewards={"own": "own", "zero": [0] * 16}, learner={"steps": 20_000}).curves
    assert curves["zero"].greedy_return.mean == pytest.approx([uniform_return] * 40, abs=1e-12)
    assert curves["zero"].regret.mean == 1
    mean_return = np.mean(curves["own"].greedy_return.mean)
    unclipped_regret = 1 - (mean_return - uniform_return) / (oracle.optimal_return - uniform_return)
    assert curves["own"].regret.mean == pytest.approx(unclipped_regret, abs=0.01)
    assert 0.1 < unclipped_regret < 0.9


def test_regret_counts_forbidden_actions_without_original_reward():
    request = families.build_random_graph(20)
    penalties = [0.0 if action == target else -1.0 for target in request["policy"] for action in range(4)]
    rewards = {"penalties": penalties, "zero": [0] * 80}
    curves = rd.simulate(**request, features={"on": "state_action"}, rewards=rewards).curves
    assert curves["penalties"].regret.mean < 0.02
    assert (curves["zero"].regret.mean, curves["zero"].greedy_return) == (1, None)


def test_greedy_return_is_measured_in_original_reward():
    request = load_example("corridor")
    oracle = Oracle(request)
    design = rd.design(**request, features={"on": "state_action"}, bounds=[-1, 0])
    curve = rd.simulate(**request, rewards={"designed": design}, learner={"runs": 2}).curves["designed"]
    assert curve.greedy_return.mean[-1] == pytest.approx(oracle.compute_return(oracle.allowed.argmax(axis=1)))


def test_verdict_ranks_rewards_only_if_significant():
    request = families.build_chain(8)
    equal = rd.simulate(**request, rewards={"a": "own", "b": "own"})
    assert "within the noise, on 'b'" in rd.summarise(equal).verdict
    unequal = rd.simulate(**request, rewards={"zero": [0] * 8, "own": "own"})
    assert re.search("the lowest regret is .*, on 'own'", rd.summarise(unequal).verdict)
