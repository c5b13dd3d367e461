"""Reading of Gymnasium environments that have a transition table, `env.unwrapped.P`."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from reward_designer.errors import build_input_error
from reward_designer.io.inputs.wrappers import check_wrappers, get_start_probabilities

_ENVIRONMENT_ID_PATTERN = re.compile(r"(?:[\w-]+/){0,2}[\w.-]+-v\d+")
_MAX_ID_LENGTH = 199


def is_environment_id(source: object) -> bool:
    """Return whether `source` has the form of a Gymnasium id, such as "Taxi-v4", and is not an existing path."""
    if not isinstance(source, str) or len(source) > _MAX_ID_LENGTH:
        return False
    return bool(_ENVIRONMENT_ID_PATTERN.fullmatch(source)) and not Path(source).exists()


def make_environment(environment_id: str, arguments: Mapping[str, Any]) -> Any:
    """Return `gymnasium.make(environment_id, **arguments)`, and raise its errors as `InvalidInput`."""
    try:
        import gymnasium
    except ImportError:
        raise build_input_error(
            environment_id, "is not a file, and Gymnasium is not installed; install the gymnasium extra"
        ) from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(environment_id, **arguments)
    except (gymnasium.error.Error, TypeError, ValueError, KeyError) as error:
        raise build_input_error(
            environment_id, f"is not a file, and Gymnasium cannot make it: {error!s:.200}"
        ) from None


def has_table(env: Any) -> bool:
    """Return whether `env.unwrapped.P` is a transition table."""
    return is_table(getattr(env.unwrapped, "P", None))


def is_table(value: object) -> bool:
    """Return whether `value`, an environment's attribute `P`, has the type of a transition table."""
    return isinstance(value, Mapping | list)


def describe_environment(env: Any, check_rewards: bool = True) -> dict[str, Any]:
    """Return the request's `mdp` for `env`, without a discount: its table, start distribution and any coordinates.

    Args:
        env: An environment with a transition table, or a vector of identical ones.
        check_rewards: Whether to reject wrappers that change the table's rewards. Other changes are always rejected.
    """
    unwrapped = env.unwrapped
    if hasattr(unwrapped, "env_fns"):
        return _describe_vector(env)
    name = getattr(unwrapped.spec, "id", type(unwrapped).__name__)
    if not has_table(env):
        raise build_input_error(
            "mdp",
            f"{name} has no transition table (env.unwrapped.P). In Python, explore(env, discount=…) "
            "makes one; or give the transitions, or a log of its steps",
        )
    if getattr(unwrapped, "fickle_passenger", False):
        raise build_input_error(
            "mdp", f"{name}'s table does not model the fickle passenger; make it with fickle_passenger=False"
        )
    check_wrappers(env, check_rewards=check_rewards)
    description = {"gymnasium": unwrapped.P, "start": get_start_probabilities(unwrapped)}
    coordinates = _compute_coordinates(unwrapped)
    if coordinates is not None:
        description["coordinates"] = coordinates
    return description


def _compute_coordinates(unwrapped: Any) -> list[list[int]] | None:
    """Return [x, y] for each state of a grid world or of Taxi, with y pointing up, or None for other environments."""
    state_count = len(unwrapped.P)
    if hasattr(unwrapped, "ncol"):
        shape = [unwrapped.nrow, unwrapped.ncol]
    else:
        shape = np.ravel(getattr(unwrapped, "shape", ())).tolist()
    if len(shape) == 2 and shape[0] * shape[1] == state_count:
        height, width = shape
        return [[state % width, height - 1 - state // width] for state in range(state_count)]
    if hasattr(unwrapped, "locs") and hasattr(unwrapped, "decode"):  # Taxi decodes a state to (row, column, …)
        rows, columns, *_ = np.transpose([list(unwrapped.decode(state)) for state in unwrapped.P])
        return np.column_stack([columns, rows.max() - rows]).tolist()
    return None


def _describe_vector(envs: Any) -> dict[str, Any]:
    """Return the description of the sub-environments of a vector environment, which must all be equal."""
    if envs is not envs.unwrapped:
        raise build_input_error("env", f"{type(envs).__name__} cannot be checked against the table; pass env.unwrapped")
    descriptions = map(describe_environment, iterate_environments(envs))
    first_description = next(descriptions)
    if any(description != first_description for description in descriptions):
        raise build_input_error(
            "env", "the environments of this vector differ; pass them as a list, to design one reward for all"
        )
    return first_description


def iterate_environments(envs: Any) -> Iterator[Any]:
    """Yield each sub-environment of a sync or async vector environment.

    One that runs in a subprocess is constructed again in this process. It gets the subprocess's table and start
    distribution, because its constructor may be random.
    """
    if hasattr(envs, "envs"):
        yield from envs.envs
        return
    names = [name for name in ("P", "initial_state_distrib") if all(envs.call("has_wrapper_attr", name))]
    attributes = {name: envs.get_attr(name) for name in names}
    for index, factory in enumerate(envs.env_fns):
        with closing(factory()) as env:
            for name in names:
                setattr(env.unwrapped, name, attributes[name][index])
            yield env
