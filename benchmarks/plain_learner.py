"""Q-learning in plain Python on a Gymnasium environment: the simulator's baseline for speed and correctness."""

import random
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

type QTable = dict[Hashable, list[float]]
type StateFunction = Callable[[Any, Any], Hashable]

LEARNING_RATE = 0.1
EPSILON = 0.1


def get_observation(env: Any, observation: Any) -> Hashable:
    """Return the observation as the state."""
    return observation


def run_q_learning(
    env: Any,
    allowed_actions: Sequence[Container[int]] | None,
    step_count: int,
    seed: int,
    discount: float = 0.95,
    state: StateFunction = get_observation,
) -> tuple[int, QTable]:
    """Run ε-greedy Q-learning from zero Q-values, with random tie-breaking.

    Returns:
        The number of steps whose greedy action is not in `allowed_actions[state]`, and the final Q-values.
    """
    rng = random.Random(seed)
    actions = range(env.action_space.n)
    q_table: QTable = defaultdict(lambda: [0.0] * len(actions))
    current_state = state(env, env.reset(seed=seed)[0])
    mistake_count = 0
    for _ in range(step_count):
        q_values = q_table[current_state]
        max_q_value = max(q_values)
        action = rng.choice([action for action in actions if q_values[action] == max_q_value])
        if allowed_actions is not None and action not in allowed_actions[current_state]:
            mistake_count += 1
        if rng.random() < EPSILON:
            action = rng.choice(actions)
        observation, reward, terminated, truncated, _ = env.step(action)
        next_state = state(env, observation)
        target = reward + (0 if terminated else discount * max(q_table[next_state]))
        q_values[action] += LEARNING_RATE * (target - q_values[action])
        current_state = state(env, env.reset()[0]) if terminated or truncated else next_state
    return mistake_count, q_table


def measure_mean_return(
    env: Any, q_table: QTable, episode_count: int, seed: int, state: StateFunction = get_observation
) -> float:
    """Return the mean undiscounted return of the greedy policy. On FrozenLake this is its success rate."""
    env.reset(seed=seed)
    total_reward = 0.0
    for _ in range(episode_count):
        observation, _ = env.reset()
        done = False
        while not done:
            q_values = q_table[state(env, observation)]
            observation, reward, terminated, truncated, _ = env.step(q_values.index(max(q_values)))
            total_reward += reward
            done = terminated or truncated
    return total_reward / episode_count
