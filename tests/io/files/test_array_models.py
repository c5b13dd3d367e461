"""Terminal states and start distributions of models that are specified as arrays."""

import numpy as np
import pytest

import reward_designer as rd


def test_terminal_state_reward_is_included_in_the_return():
    """Staying has the reward 1 per step, a return of 10. The goal has the reward 100, one step later."""
    nested = {"discount": 0.9, "transitions": {0: {0: 0, 1: 1}, 1: {}}, "rewards": {0: 1, 1: 100}}
    arrays = rd.from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [1, 100], layout="SAS", discount=0.9, terminal=[1])
    assert [rd.audit(mdp, [1, None]).action_gap for mdp in (nested, arrays)] == pytest.approx([91 - (1 + 0.9 * 91)] * 2)


def test_terminal_mask_and_start_distribution_are_not_read_as_indices():
    mdp = rd.from_arrays(np.array([[1], [2], [3], [3]]), discount=0.9, terminal=[0, 0, 0, 1], start=[0, 0, 1, 0])
    assert (mdp.terminal.tolist(), mdp.start.tolist()) == ([False, False, False, True], [0, 0, 1, 0])


def test_start_distribution_must_sum_to_one():
    with pytest.raises(rd.InvalidInput, match=r"mdp\.start: the probabilities sum to 0\.7"):
        rd.from_arrays(np.array([[1], [2], [2]]), discount=0.9, start=np.array([0.5, 0.2, 0]))
