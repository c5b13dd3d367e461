"""Policy iteration on long chains, where plain policy improvement changes one state at a time."""

from unittest.mock import Mock

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.mdp.policy_iteration import OptimalSolution, PolicyEvaluation


@pytest.fixture
def evaluate_policy(monkeypatch):
    spy = Mock(wraps=PolicyEvaluation.from_policy)
    monkeypatch.setattr(PolicyEvaluation, "from_policy", spy)
    return spy


def test_policy_iteration_evaluation_count_on_river_swim(evaluate_policy):
    mdp = rd.load(families.build_river_swim(2000)["mdp"])
    is_optimal = OptimalSolution.from_payouts(mdp, mdp.reward, 0.95, rd.Budget()).find_optimal_pairs().reshape(-1, 2)
    assert (is_optimal.sum(axis=1) == 1).all()
    assert np.count_nonzero(np.diff(is_optimal[:, 0])) == 1
    assert 0 < evaluate_policy.call_count < 25


def test_policy_iteration_evaluation_count_on_a_long_chain(evaluate_policy):
    audit = rd.audit(families.build_chain(5000, 0.999)["mdp"], "optimal")
    assert audit.action_gap == pytest.approx(0.999**4998 * (1 - 0.999), rel=1e-6)
    assert 0 < evaluate_policy.call_count < 20
