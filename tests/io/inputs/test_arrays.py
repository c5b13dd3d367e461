"""MDPs from dense and sparse arrays."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import reward_designer as rd


def test_negative_infinite_reward_marks_unavailable_action():
    probabilities = [[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]]
    mdp = rd.from_arrays(probabilities, [[5, 10], [-1, -np.inf]], layout="SAS", discount=0.95)
    assert [mdp.get_pair_labels(pair) for pair in range(3)] == [(0, 0), (0, 1), (1, 0)]
    assert rd.audit(mdp, [0, 0]).correct  # Puterman's example 6.2.1: action 0 is optimal at discount 0.95
    with pytest.raises(rd.InvalidInput, match="layout"):
        rd.from_arrays(probabilities, discount=0.95)


def test_sparse_input_peak_memory():
    state_count = 100_000
    matrices = [
        sparse.eye_array(state_count),
        sparse.eye_array(state_count, k=1) + sparse.eye_array(state_count, k=1 - state_count),
    ]
    tracemalloc.start()
    mdp = rd.from_arrays(matrices, matrices, discount=0.9)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(mdp.pair) == 2 * state_count
    assert peak_bytes < 200e6
