"""How often `estimate.return_lost.high` covers the return that a reward loses on the true model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import gymnasium
import numpy as np

import reward_designer as rd
from benchmarks import families
from benchmarks.logs import load_log, sample_log, solve_mdp
from benchmarks.measuring import print_header, print_row

LOG_COUNT = 40  # for each task and behavior
OPERATIONS = {"design": rd.design, "tune": partial(rd.tune, candidates=2, learner={"runs": 2})}


def run(seed: int) -> None:
    tasks = {
        "FrozenLake 8x8": (rd.load("FrozenLake8x8-v1", discount=0.99), 100_000),
        "maze 10": (rd.load(families.build_maze(10, seed, slip=0.3)["mdp"]), 30_000),
        "rainy Taxi": (rd.load(gymnasium.make("Taxi-v4", is_rainy=True), discount=0.99), 300_000),
        "river swim": (rd.load(families.build_river_swim()["mdp"]), 20_000),
    }
    print_header("task", "best return", "steps", "optimal actions", "call", "median loss", "median `high`", "covered")
    for name, (mdp, step_count) in tasks.items():
        _, optimal_return = solve_mdp(mdp)
        for optimal_fraction in 0, 0.8:
            logs = (sample_log(mdp, step_count, 1000 * seed + index, optimal_fraction) for index in range(LOG_COUNT))
            models = [load_log(log, mdp.discount) for log in logs]
            for operation_name, operation in OPERATIONS.items():
                coverage = _measure_coverage(operation, models, mdp)
                print_row(
                    name, f"{optimal_return:.3g}", step_count, f"{optimal_fraction:.0%}", operation_name, *coverage
                )


def _measure_coverage(operation: Callable[..., rd.Design], models: list[rd.Mdp], true_mdp: rd.Mdp) -> list[str]:
    """Return the median true loss, the median `high`, and the number of rewards whose loss `high` covers."""
    rewards = []
    for model in models:
        with suppress(rd.InvalidInput):  # the log contains no nonzero reward
            rewards.append(operation(model, "optimal"))
    losses = np.array([rd.audit(true_mdp, "optimal", reward=reward).return_lost for reward in rewards])
    upper_bounds = np.array([reward.estimate.return_lost.high for reward in rewards])
    covered_count = (losses <= upper_bounds).sum()
    return [f"{np.median(losses):.3f}", f"{np.median(upper_bounds):.3f}", f"{covered_count} of {len(rewards)}"]
