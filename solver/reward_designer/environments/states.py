"""Conversion of a simulator's observations and actions to the hashable states and actions of a model."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs.gymnasium import has_table

type StateFunction = Callable[[Any, Any], Any]
"""Maps an environment and its latest observation to a value that identifies the state."""
type FeatureFunction = Callable[[Any, Any, Any], Mapping[Any, Any]]
"""Maps a state, an action and the next state to the feature values by name."""

_NUMPY_TYPES = np.ndarray, np.generic


class StateReader:
    """The definition of an environment's state that `explore` and the single and vector wrappers have in common.

    Args:
        observation_space: The observation space of one environment.
        state_function: The user's state function, or None to use the observation.
        reads_table: Whether the state is `env.unwrapped.s`, the state in the environment's transition table. A
            wrapper may have transformed it into a different observation.
    """

    def __init__(self, observation_space: Any, state_function: StateFunction | None, reads_table: bool) -> None:
        self._observation_space = observation_space
        self._state_function = state_function
        self.reads_table = reads_table

    @classmethod
    def from_environment(cls, env: Any, state_function: StateFunction | None) -> Self:
        """Create the reader for `env`. Without `state_function`, a transition table's state is preferred."""
        reads_table = state_function is None and has_table(env)
        return cls(getattr(env, "observation_space", None), state_function, reads_table)

    def read_state(self, env: Any, observation: Any) -> Hashable:
        """Return the current state of `env`, whose latest observation is `observation`."""
        if self.reads_table and hasattr(env.unwrapped, "s"):
            return make_hashable(env.unwrapped.s)
        observation = cast_observation(self._observation_space, observation)
        return make_hashable(self._state_function(env, observation) if self._state_function else observation)


def cast_observation(space: Any, observation: Any) -> Any:
    """Return `observation` with the dtypes and key order of `space`, as a vector environment does.

    A part that does not fit its space is returned unchanged.
    """
    match space, observation:
        case spaces.Discrete(), int() | np.integer() | np.bool_():
            return int(observation)
        case spaces.Box() | spaces.MultiBinary() | spaces.MultiDiscrete(), _:
            array = np.asarray(observation)
            if array.dtype == space.dtype or np.can_cast(array.dtype, space.dtype, "same_kind"):
                return array.astype(space.dtype, copy=False)
        case spaces.Dict(), Mapping() if observation.keys() == space.spaces.keys():
            return {key: cast_observation(subspace, observation[key]) for key, subspace in space.spaces.items()}
        case spaces.Tuple(), tuple() | list() | np.ndarray() if len(observation) == len(space):
            return tuple(map(cast_observation, space.spaces, observation, strict=True))
        case spaces.OneOf(), (index, value):
            return int(index), cast_observation(space.spaces[index], value)
    return observation


def make_hashable(value: Any) -> Hashable:
    """Return `value` in hashable form: arrays, lists and dicts become tuples, and sets become frozen sets."""
    if isinstance(value, _NUMPY_TYPES):
        return make_hashable(value.tolist())
    try:
        hash(value)
    except TypeError:
        if isinstance(value, Mapping | list | tuple | set):
            items = value.items() if isinstance(value, Mapping) else value
            # `_make` preserves the class of a named tuple.
            constructor = frozenset if isinstance(value, set) else getattr(value, "_make", tuple)
            return constructor(map(make_hashable, items))
        raise build_input_error(
            "state", f"{quote_value(value)} is not hashable; pass a state function that returns a tuple"
        ) from None
    return value
