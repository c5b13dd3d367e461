"""Verification that an environment's wrappers preserve the behavior that its transition table describes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from reward_designer.errors import build_input_error

# Their wrappers only count, check, truncate and record steps.
PASSIVE_WRAPPER_MODULES = ("gymnasium.wrappers.common", "gymnasium.wrappers.rendering")
REWARD_TOLERANCE = 1e-6  # relative; a wrapper may cast the reward to float32


def check_wrappers(env: Any, check_rewards: bool) -> None:
    """Step a copy of `env` through every outcome of its table, and raise `InvalidInput` if a wrapper changes one.

    Args:
        env: An environment with a transition table.
        check_rewards: Whether a changed reward is an error too.
    """
    while type(env).__module__ in PASSIVE_WRAPPER_MODULES:
        env = env.env
    if env is env.unwrapped:
        return
    from reward_designer.io.inputs.snapshots import Snapshots  # it imports Gymnasium, which is optional

    try:
        changes = _iterate_changes(Snapshots(env).copy_environment(env))
        change = next((change for change in changes if check_rewards or change != "rewards"), None)
    except Exception as error:  # the wrappers are user code
        cause = error.__cause__ or error
        problem = f"cannot be copied and stepped to check it against its table ({type(cause).__name__}: {cause!s:.100})"
    else:
        if change is None:
            return
        problem = f"changes the {change}, so that its table does not describe it"
    if check_rewards:
        remedy = "Pass env.unwrapped, with the wrapper's rewards as rows in reward, or give the transitions yourself"
    else:
        remedy = "Put it outside DesignedReward"
    wrapper_names = ", ".join(_iterate_active_wrapper_names(env))
    raise build_input_error("env", f"{wrapper_names} {problem}. {remedy}")


def get_start_probabilities(unwrapped: Any) -> dict[Any, float] | None:
    """Return the nonzero entries of `initial_state_distrib` by state, or None if the environment has none.

    States are numbered from the `start` of a `Discrete` observation space.
    """
    distribution = getattr(unwrapped, "initial_state_distrib", None)
    if distribution is None:
        return None
    probabilities = np.ravel(distribution).tolist()
    space = getattr(unwrapped, "observation_space", None)
    first_state = 0
    if len(probabilities) == getattr(space, "n", None):
        first_state = int(getattr(space, "start", 0))
    return {state: probability for state, probability in enumerate(probabilities, first_state) if probability}


def _iterate_active_wrapper_names(env: Any) -> Iterator[str]:
    """Yield the class name of each wrapper that is not passive, outermost first."""
    while env is not env.unwrapped:
        if type(env).__module__ not in PASSIVE_WRAPPER_MODULES:
            yield type(env).__name__
        env = env.env


def _iterate_changes(env: Any) -> Iterator[str]:
    """Force each outcome of the table in turn, and yield the name of whatever the wrappers change. Modifies `env`."""
    unwrapped = env.unwrapped
    start_probabilities = get_start_probabilities(unwrapped)
    original_step = unwrapped.step
    recorded_steps = []

    def record_step(action: Any) -> Any:
        state = getattr(unwrapped, "s", None)
        result = original_step(action)
        recorded_steps.append((state, action, result, getattr(unwrapped, "s", None)))
        return result

    unwrapped.step = record_step
    env.reset(seed=0)
    for state, outcomes_by_action in _list_items(unwrapped.P):
        for action, outcomes in _list_items(outcomes_by_action):
            for probability, *outcome in outcomes:
                if not probability:
                    continue
                recorded_steps.clear()
                unwrapped.s = state
                outcomes_by_action[action] = [(1.0, *outcome)]
                _, reward, terminated, truncated, _ = env.step(action)
                outcomes_by_action[action] = outcomes

                if len(recorded_steps) != 1:
                    yield "number of steps"
                inner_state, inner_action, inner_result, inner_next_state = recorded_steps[0]
                _, inner_reward, inner_terminated, *_ = inner_result
                if inner_action != action:
                    yield "actions"
                if (inner_state, inner_next_state, inner_terminated) != (state, unwrapped.s, terminated):
                    yield "dynamics"
                if not math.isclose(reward, inner_reward, rel_tol=REWARD_TOLERANCE):
                    yield "rewards"
                if terminated or truncated:
                    env.reset()
                    if start_probabilities is not None and unwrapped.s not in start_probabilities:
                        yield "start"


def _list_items(container: Any) -> list[tuple[Any, Any]]:
    """Return the (key, value) items of a mapping, or the (index, value) items of a list."""
    return list(container.items() if hasattr(container, "items") else enumerate(container))
