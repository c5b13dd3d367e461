"""Rejection of data that leaves the reward unconstrained."""

import gymnasium
import numpy as np
import pytest

import reward_designer as rd


def test_explored_model_with_constant_reward_is_rejected():
    def get_state(env, observation):
        return tuple(int(bin_index) for bin_index in env.unwrapped.state // [np.pi / 3, np.pi / 3, 3, 5])

    model = rd.explore(gymnasium.make("Acrobot-v1"), get_state, discount=0.99, samples=2, starts=4)
    with pytest.raises(rd.InvalidInput, match="no episode terminated and every step has the same reward"):
        rd.tune(model, "optimal")


@pytest.mark.parametrize(
    ("counts", "policy", "message"),
    [
        (
            [[0, action, action, 9, -1] for action in (0, 1)] + [[1, 0, 0, 9, -1]],
            "optimal",
            "no episode terminated and every step",
        ),
        ([[f"{i / 7}", i % 2, f"{(i + 1) / 7}", 1, i] for i in range(99)], "optimal", "99 of the 99 steps .* bins"),
        ([[0, "go", 1, 50], [1, "go", 2, 50]], "observed", "only one action was observed in each state"),
    ],
)
def test_counts_without_constraints_are_rejected(call_interface, counts, policy, message):
    request = {"mdp": {"discount": 0.9, "counts": counts}, "policy": policy}
    response = call_interface("audit", request | {"reward": [[counts[0][0], 1]]})
    assert response["code"] == "invalid_input"
    with pytest.raises(rd.InvalidInput, match=message) as error:
        rd.design(**request)
    assert response["detail"] == error.value.detail


def test_continuous_states_with_repeated_start_are_rejected():
    counts = [["start", episode % 2, f"{episode}:0", 1, episode] for episode in range(10)]
    counts += [[f"{episode}:{step}", 0, f"{episode}:{step + 1}", 1, 0] for episode in range(10) for step in range(9)]
    with pytest.raises(rd.InvalidInput, match="occurs only once"):
        rd.design({"discount": 0.9, "counts": counts}, "optimal")


def test_unconstrained_target_is_rejected_unless_explicit():
    mdp = {"discount": 0.9, "counts": [[0, "a", 0, 5, 0], [0, "b", 1, 5, 0]], "terminal": [1]}
    with pytest.raises(rd.InvalidInput, match="equally often"):
        rd.design(mdp, "observed")
    with pytest.raises(rd.InvalidInput, match="every step has the same reward, 0"):
        rd.design({"discount": 0.9, "transitions": [[0, "a", 0, 1, 0], [0, "b", 0, 1, 0]]}, "optimal")
    assert rd.design(mdp, [None, None]).action_gap is None
