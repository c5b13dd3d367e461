"""The `behavior` of an audit."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.oracle import Oracle


def test_mean_episode_length_matches_linear_solve():
    request = families.build_gymnasium_request("FrozenLake-v1")
    oracle = Oracle(request)
    lengths = oracle.evaluate_policy(oracle.allowed.argmax(axis=1), np.ones(oracle.original_rewards.shape), discount=1)
    assert rd.audit(**request).behavior.mean_episode_length == pytest.approx(lengths[0], rel=1e-5)


def test_continuing_task_has_no_mean_episode_length():
    assert rd.audit(**families.build_river_swim()).behavior.mean_episode_length is None
