"""Designs for Gymnasium environments that have a transition table."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import reward_designer as rd

ENVIRONMENTS = [
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake8x8-v1", {}),
    ("FrozenLake8x8-v1", {"is_slippery": False}),
    ("CliffWalking-v1", {}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
]


def find_optimal_actions(table, reward_function):
    """Return a mask of the optimal actions at discount 0.95, with shape (states, actions), by value iteration.

    Args:
        table: `env.unwrapped.P`.
        reward_function: Maps (state, action, outcome) to the reward of that step.
    """
    rows = []
    for state, outcomes_by_action in table.items():
        for action, outcomes in outcomes_by_action.items():
            for outcome in outcomes:
                probability, next_state, _, terminated = outcome
                if probability:
                    reward = reward_function(state, action, outcome)
                    rows.append((state, action, next_state, probability, reward, terminated))
    state, action, next_state, probability, reward, terminated = map(np.array, zip(*rows, strict=True))
    q_values = np.zeros((len(table), len(table[0])))
    for _ in range(800):
        next_values = q_values.max(axis=1)[next_state] * ~terminated
        q_values = np.zeros_like(q_values)
        np.add.at(q_values, (state, action), probability * (reward + 0.95 * next_values))
    return q_values >= q_values.max(axis=1, keepdims=True) - 1e-9


def find_reachable_states(unwrapped):
    """Return the states that are reachable from the start states without termination."""
    stack = np.flatnonzero(unwrapped.initial_state_distrib).tolist()
    visited = set(stack)
    while stack:
        for outcomes in unwrapped.P[stack.pop()].values():
            for probability, next_state, _, terminated in outcomes:
                if probability and not terminated and next_state not in visited:
                    visited.add(int(next_state))
                    stack.append(int(next_state))
    return sorted(visited)


def get_original_reward(state, action, outcome):
    return outcome[2]


def measure_wrapper_reward(wrapped, state, action, outcome):
    """Force `outcome` for one step of `wrapped`, and return the reward of that step."""
    unwrapped = wrapped.unwrapped
    wrapped.reset()
    unwrapped.s = state
    original_outcomes = unwrapped.P[state][action]
    unwrapped.P[state][action] = [(1.0, *outcome[1:])]
    _, reward, _, _, info = wrapped.step(action)
    unwrapped.P[state][action] = original_outcomes
    assert info["original_reward"] == outcome[2]
    return reward


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(("name", "options"), ENVIRONMENTS)
def test_optimal_actions_of_wrapped_environment_are_in_target(name, options):
    env = gymnasium.make(name, **options)
    wrapped = rd.DesignedReward(env, rd.design(env, "optimal", discount=0.95))
    check_env(wrapped, skip_render_check=True)
    table = env.unwrapped.P
    is_allowed = find_optimal_actions(table, get_original_reward)
    is_optimal = find_optimal_actions(table, partial(measure_wrapper_reward, wrapped))
    assert not (is_optimal & ~is_allowed)[find_reachable_states(env.unwrapped)].any()


def test_truncation_is_not_termination():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=1)
    design = rd.design(env, "optimal", discount=0.95, include=["payouts"])
    one_hot_env = gymnasium.wrappers.FlattenObservation(env)
    wrapped = rd.DesignedReward(one_hot_env, json.loads(design.model_dump_json()))
    wrapped.reset(seed=0)
    _, reward, terminated, truncated, _ = wrapped.step(1)
    assert (reward, terminated, truncated) == (design.reward[4], False, True)


def test_slippery_cliff_requires_action_features():
    env = gymnasium.make("CliffWalkingSlippery-v1")
    with pytest.raises(rd.NoRewardExists, match=r"state 36.*state_action"):
        rd.design(env, "optimal", discount=0.95)
    assert rd.design(env, "optimal", discount=0.95, features={"on": "state_action"}).action_gap >= 0.01


def test_frozen_lake_hole_feature_has_negative_weight():
    env = gymnasium.make("FrozenLake-v1")
    feature_by_tile = {b"H": "hole", b"G": "goal"}
    entries = [[state, feature_by_tile.get(tile, "ice"), 1] for state, tile in enumerate(env.unwrapped.desc.ravel())]
    design = rd.design(env, "optimal", discount=0.95, features={"names": ["ice", "goal", "hole"], "entries": entries})
    assert design.weights["hole"] < 0


def test_payouts_for_state_with_mixed_terminated_flags(server):
    table = {
        "0": {"0": [[0.5, 1, 0, True], [0.5, 1, 0, False]], "1": [[1, 0, 0, False]]},
        "1": {"0": [[1, 0, 0, False]]},
    }
    request = {"mdp": {"discount": 0.5, "gymnasium": table}, "policy": [0, 0], "include": ["payouts"]}
    reply = server.post("design", request).json()
    first_weight, second_weight = reply["reward"]
    assert reply["payouts"] == [[0, 0, 1, second_weight], [0, 1, 0, first_weight], [1, 0, 0, first_weight]]


def test_converted_taxi_gives_same_design_in_service(server):
    env = gymnasium.make("Taxi-v4")
    reply = server.post("design", rd.convert(env, discount=0.95).model_dump_json()).json()
    assert reply["reward"] == rd.design(env, "optimal", discount=0.95).reward


def test_environment_without_table_is_rejected():
    with pytest.raises(rd.InvalidInput, match="CartPole-v1 has no transition table"):
        rd.design(gymnasium.make("CartPole-v1"), "optimal", discount=0.95)


def test_payout_rows_for_zero_probability_outcomes_are_accepted():
    env = gymnasium.make("FrozenLake-v1", success_rate=1.0)
    table = env.unwrapped.P
    payouts = [
        [state, action, next_state, reward]
        for state in table
        for action in table[state]
        for _, next_state, reward, _ in table[state][action]
    ]
    assert rd.audit(env, "optimal", discount=0.95, reward=payouts).correct


def test_conversion_preserves_unreachable_terminal_state():
    env = gymnasium.make("FrozenLake-v1", desc=["SFH", "FHH", "FFG", "HHH"])
    assert rd.load(rd.convert(env, discount=0.9).mdp).states == tuple(range(12))
