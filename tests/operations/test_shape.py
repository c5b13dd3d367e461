"""`shape`: potential-based shaping, and the test of whether a bonus is potential-based."""

from itertools import pairwise

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import load_case
from tests.support.random_tasks import draw_task, get_seeds

CORRIDOR = load_case("corridor_naive_shaping")
GOAL_REWARD = [[38, "right", 39, 1]]


def test_corridor_with_position_potential():
    shaped = rd.shape(**CORRIDOR, reward=GOAL_REWARD, potential=[0.1 * position for position in range(40)])
    assert shaped.audit.correct
    assert shaped.audit.action_gap == pytest.approx(0.006826, abs=1e-6)
    assert (shaped.audit.subjective_discount, shaped.audit.loops) == (None, [])
    assert shaped.zeroed_terminals == [39]


@pytest.mark.parametrize("seed", get_seeds(60))
def test_shaping_preserves_advantages(seed):
    request, oracle = draw_task(seed, flags=False)
    random_potential = np.random.default_rng(seed).normal(size=len(oracle.states)) * 5
    shaped = rd.shape(**request, potential=[random_potential, "distance", "optimal"][seed % 3])
    shaped_reward = oracle.compute_expected_rewards(shaped.payouts)
    original_q = oracle.compute_q_values(oracle.original_rewards, oracle.discount)[~oracle.terminal]
    shaped_q = oracle.compute_q_values(shaped_reward, oracle.discount)[~oracle.terminal]
    original_advantages = original_q - original_q.max(axis=1, keepdims=True)
    shaped_advantages = shaped_q - shaped_q.max(axis=1, keepdims=True)
    np.testing.assert_allclose(original_advantages, shaped_advantages, atol=1e-6)
    if seed % 3 == 2:  # the optimal values as the potential make every shaped value 0
        assert np.abs(shaped_q.max(axis=1)).max() < 1e-6


def test_shaping_preserves_tie():
    request = load_case("shaped_tie")
    shaped = rd.shape(**request)
    assert (shaped.audit.correct, shaped.audit.action_gap) == (False, 0)
    assert not rd.audit(request["mdp"], request["policy"], reward=shaped).correct


@pytest.mark.parametrize("seed", get_seeds(40))
def test_bonus_yields_potential_or_witness(seed):
    request, oracle = draw_task(seed, lambda oracle: (oracle.reachable | oracle.terminal).all(), flags=False)
    potential = np.random.default_rng(seed).normal(size=len(oracle.states)) * ~oracle.terminal
    bonus = [
        [state, action, next_state, oracle.discount * potential[next_state] - potential[state]]
        for state, action, next_state, *_ in request["mdp"]["transitions"]
    ]
    shaped = rd.shape(**request, bonus=bonus)
    assert shaped.potential_based
    assert list(shaped.potential.values()) == pytest.approx(potential, abs=1e-8)

    bonus[seed % len(bonus)][3] += 0.5
    witness = rd.shape(**request, bonus=bonus).witness
    assert abs(witness.pays - witness.should_pay) > 1e-6
    assert all(list(step) in bonus for step in witness.steps)
    assert all(step[2] == next_step[0] for step, next_step in pairwise(witness.steps))
    assert not witness.is_loop or witness.steps[-1][2] == witness.steps[0][0]


def test_naive_corridor_bonus_has_cycle_witness():
    shaped = rd.shape(**CORRIDOR, reward=GOAL_REWARD, bonus=[[state, "right", state + 1, 0.1] for state in range(39)])
    assert not shaped.potential_based
    assert shaped.witness.is_loop
    assert sorted(step[1] for step in shaped.witness.steps) == ["left", "right"]
    assert not shaped.audit.correct
