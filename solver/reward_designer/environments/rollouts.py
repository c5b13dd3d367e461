"""Validation of a model of binned states by rollouts in the simulator that it was sampled from."""

import math
import random
from typing import Any

import numpy as np

from reward_designer.budget import Budget
from reward_designer.environments.states import StateReader, make_hashable
from reward_designer.errors import build_input_error
from reward_designer.io.inputs.logs import MAX_Z_SCORE
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution

ROLLOUT_COUNT = 20
MAX_ROLLOUT_STEPS = 500
ROLLOUT_HORIZON_MULTIPLE = 3  # of the effective horizon 1 / (1 - discount)


def check_optimal_return(mdp: Mdp, env: Any, state_reader: StateReader, actions: list[Any]) -> None:
    """Raise `InvalidInput` if the optimal policy of `mdp` has a far lower return in `env` than `mdp` predicts.

    The mean shortfall must be statistically significant, and exceed half the larger mean absolute return. As in the
    model, truncation by a time limit is ignored.

    Args:
        mdp: The estimated model, with its original reward.
        env: A copy of the simulator, which is reset and stepped.
        state_reader: Maps the simulator's observations to the states of `mdp`.
        actions: The simulator's actions that `mdp` was explored with.
    """
    assert mdp.objective_reward is not None
    solution = OptimalSolution.from_payouts(mdp, mdp.objective_reward, mdp.discount, Budget())
    state_values = solution.values
    optimal_actions = _find_optimal_actions(mdp, solution, actions)
    step_limit = min(math.ceil(ROLLOUT_HORIZON_MULTIPLE / (1 - mdp.discount)), MAX_ROLLOUT_STEPS)
    rng = random.Random(0)

    def find_state_index(observation: Any) -> int:
        """Return the index in `mdp` of the current state, or -1 if it is unknown."""
        return mdp.states.index_by_label.get(state_reader.read_state(env, observation), -1)

    def sample_return(state: int) -> float:
        """Return the discounted return of one rollout, bootstrapped with the model's value at `step_limit`."""
        discounted_return = 0.0
        for step in range(step_limit):
            action = rng.choice(optimal_actions.get(state, actions))
            observation, reward, terminated, _, _ = env.step(action)
            discounted_return += mdp.discount**step * np.asarray(reward).item()
            if terminated:
                return discounted_return
            state = find_state_index(observation)
        final_value = state_values[state] if state >= 0 else 0.0
        return discounted_return + mdp.discount**step_limit * final_value

    return_pairs = []
    for _ in range(ROLLOUT_COUNT):
        observation, _ = env.reset()
        start_state = find_state_index(observation)
        if start_state in optimal_actions:
            return_pairs.append((state_values[start_state], sample_return(start_state)))
    rollout_count = len(return_pairs)
    if rollout_count < 2:
        return
    predicted_returns, actual_returns = np.array(return_pairs).T
    shortfalls = predicted_returns - actual_returns
    standard_error = shortfalls.std(ddof=1) / math.sqrt(rollout_count)
    return_scale = max(np.abs(predicted_returns).mean(), np.abs(actual_returns).mean())
    if shortfalls.mean() > max(return_scale / 2, MAX_Z_SCORE * standard_error):
        raise build_input_error(
            "state",
            "the model of these states does not predict the simulator: its optimal policy should return "
            f"{predicted_returns.mean():.4g}, but returns {actual_returns.mean():.4g} in {rollout_count} episodes. "
            "Use finer bins, more of the observation, or more samples",
        )


def _find_optimal_actions(mdp: Mdp, solution: OptimalSolution, actions: list[Any]) -> dict[int, list[Any]]:
    """Return the optimal ones of the simulator's `actions`, by state index."""
    action_indices = mdp.actions.find_indices(map(make_hashable, actions)).tolist()
    action_by_index = dict(zip(action_indices, actions, strict=True))
    optimal_actions: dict[int, list[Any]] = {}
    for pair in np.flatnonzero(solution.suboptimality == 0).tolist():
        optimal_actions.setdefault(int(mdp.pair_state[pair]), []).append(action_by_index[mdp.pair_action[pair]])
    return optimal_actions
