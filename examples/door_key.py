"""Audit a hand-written bonus for MiniGrid's DoorKey, tune a reward, and train PPO on both. See docs/tutorial.md.

uv run --group deep python examples/door_key.py curves.png
"""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import gymnasium
import minigrid
import numpy as np
from matplotlib.figure import Figure

import reward_designer as rd

gymnasium.register_envs(minigrid)
type Cell = tuple[int, int]

BONUS = {"goal": 1, "take key": 0.5, "open door": 0.5, "closer": 0.1}
ENV_COUNT = 8
STEPS_PER_UPDATE = 1024  # summed over the environments
EPISODE_WINDOW = 30  # the number of recent episodes in a mean return


class State(NamedTuple):
    agent: Cell
    facing: int
    key: Cell | None  # None while it is carried
    door: Cell
    locked: bool
    open: bool
    goal: Cell


def get_state(env: Any, observation: Any) -> State:
    """Return the Markov state. The observation is only a partial view, so this reads the environment."""
    world = env.unwrapped
    cells = {item.type: (i % world.width, i // world.width) for i, item in enumerate(world.grid.grid) if item}
    door = world.grid.get(*cells["door"])
    agent = int(world.agent_pos[0]), int(world.agent_pos[1])
    return State(
        agent, int(world.agent_dir), cells.get("key"), cells["door"], door.is_locked, door.is_open, cells["goal"]
    )


def compute_features(before: State, action: int, after: State) -> dict[str, float]:
    """Return the features of a transition. Distances are to the current subgoal: the key, the door or the goal."""
    subgoal = before.goal if before.open else before.key if before.key and before.locked else before.door
    old_distance, new_distance = (abs(x - subgoal[0]) + abs(y - subgoal[1]) for x, y in (before.agent, after.agent))
    return {
        "step": 1,
        "goal": after.agent == after.goal,
        "take key": bool(before.key and not after.key),
        "drop key": bool(after.key and not before.key),
        "open door": after.open and not before.open,
        "close door": before.open and not after.open,
        "nothing": before == after,
        "closer": new_distance < old_distance,
        "farther": new_distance > old_distance,
    }


def fix_goal_reward(env: Any) -> Any:
    """Set the goal reward to 1. MiniGrid's decays with the step count, which the state omits."""
    return gymnasium.wrappers.TransformReward(env, lambda reward: float(reward != 0))


def explore_layouts(environment_id: str, state_function: Callable[[Any, Any], Any], seeds: range) -> list[rd.Mdp]:
    """Return the model of each seed's layout."""
    env = fix_goal_reward(gymnasium.make(environment_id))
    return [rd.explore(env, state_function, discount=0.99, seed=seed) for seed in seeds]


def encode_observations(env: Any) -> Any:
    """Wrap `env` to one-hot encode the object type, color and state of each cell in the agent's 7 by 7 view."""
    codes = np.eye(20, dtype=np.float32)
    channel_offsets = np.array([0, 11, 17])
    space = gymnasium.spaces.Box(0, 1, (7 * 7 * 20,))
    return gymnasium.wrappers.TransformObservation(
        env, lambda observation: codes[observation["image"] + channel_offsets].sum(axis=2).ravel(), space
    )


def train_ppo(environment_id: str, wrap_env: Callable[[Any], Any], seed: int) -> Iterator[tuple[int, float]]:
    """Train PPO on random layouts indefinitely. Yield the step count and mean original return of each update."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    first_seed = 1000 + ENV_COUNT * seed
    # The Monitor of make_vec_env is inside these wrappers, so it records the original reward.
    envs = make_vec_env(
        lambda: gymnasium.make(environment_id),
        ENV_COUNT,
        first_seed,
        wrapper_class=lambda env: encode_observations(wrap_env(env)),
    )
    agent = PPO(
        "MlpPolicy",
        VecNormalize(envs, norm_obs=False),
        n_steps=STEPS_PER_UPDATE // ENV_COUNT,
        batch_size=256,
        n_epochs=4,
        learning_rate=1e-3,
        ent_coef=0.01,
        stats_window_size=EPISODE_WINDOW,
        seed=first_seed,
        device="cpu",
    )
    while True:
        agent.learn(STEPS_PER_UPDATE, reset_num_timesteps=False)
        yield agent.num_timesteps, sum(episode["r"] for episode in agent.ep_info_buffer) / EPISODE_WINDOW


def main(output_path: str, step_count: int = 280_000, seed_count: int = 2) -> None:
    models = explore_layouts("MiniGrid-DoorKey-6x6-v0", get_state, range(8))
    print(rd.summarise(rd.audit(models, "optimal", features=compute_features, reward=BONUS)).verdict)
    tuned = rd.tune(models, "optimal", features=compute_features, max_return_lost=0.02)
    print({name: round(weight, 3) for name, weight in tuned.weights.items()})

    bonus_weights = dict.fromkeys(tuned.weights, 0) | BONUS
    wrappers = {
        "tuned": lambda env: rd.DesignedReward(env, tuned, state=get_state, features=compute_features),
        "hand-written bonus": lambda env: rd.DesignedReward(
            env, bonus_weights, state=get_state, features=compute_features
        ),
        "the environment's own": lambda env: env,
    }
    axes = Figure((7, 3.6), layout="constrained").subplots()
    for index, (label, wrap_env) in enumerate(wrappers.items()):
        for seed in range(seed_count):
            updates = islice(train_ppo("MiniGrid-DoorKey-8x8-v0", wrap_env, seed), step_count // STEPS_PER_UPDATE)
            steps, returns = np.array(list(updates)).T
            axes.plot(steps / 1000, returns, color=f"C{index}", lw=1.2, label=None if seed else label)
            print(f"{label}, seed {seed}: a return of {returns[-1]:.2f}", flush=True)
    axes.set(xlabel="thousands of steps", ylabel="own return", title="PPO on random 8x8 layouts")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    axes.figure.savefig(output_path, dpi=120)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "curves.png")
