"""A matrix of action probabilities is refused as a policy, not read as lists of allowed actions."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import load_case

ONE_HOT = load_case("one_hot")


@pytest.mark.parametrize(
    "matrix",
    [
        ONE_HOT["policy"],
        np.eye(3)[[2, 2, 2]],
        np.eye(3, dtype=bool),
        [[0, 1, 1], [0, 0, 1], [0, 0, 0]],
        [[0.2, 0.3, 0.5]] * 3,
        {0: [0, 0, 1], 1: [0, 0, 1]},
    ],
)
def test_probability_matrix_is_refused(matrix):
    with pytest.raises(rd.InvalidInput, match=r"probability for each action.*argmax"):
        rd.design(ONE_HOT["mdp"], matrix)


def test_two_columns_are_matrix_only_with_two_actions():
    assert rd.design(ONE_HOT["mdp"], [[0, 1], [0, 1], None]).action_gap >= 0.01
    with pytest.raises(rd.InvalidInput, match="probability for each action"):
        rd.design(rd.from_arrays(np.ones((2, 2, 2)) / 2, layout="SAS", discount=0.9), [[0, 1], [1, 0]])
