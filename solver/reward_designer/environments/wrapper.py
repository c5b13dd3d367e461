"""Gymnasium wrappers that replace an environment's reward with a designed or shaped reward."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NoReturn, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorActionWrapper, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from gymnasium.wrappers import Autoreset

from reward_designer.environments.reward_functions import FeatureReward, TableReward
from reward_designer.environments.states import FeatureFunction, StateFunction, StateReader, make_hashable
from reward_designer.environments.tables import check_dynamics, check_feature_function
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.loading import load_saved_reward
from reward_designer.io.inputs.gymnasium import is_table, iterate_environments
from reward_designer.schema.arguments import AnyReward

WRAP_EACH_REMEDY = "Wrap each environment instead: gymnasium.make_vec(…, wrappers=[lambda env: DesignedReward(env, …)])"


class DesignedReward(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """A wrapper that replaces the environment's reward with `reward`. The original is in `info["original_reward"]`.

    A truncated step is rewarded like any other. A step that only resets, as under `Autoreset`, has the reward 0.

    Args:
        env: A Gymnasium environment, or a vector environment.
        reward: A reply of `design`, `tune` or `shape`, such a reply's JSON, payout rows, or a file of either. With
            `features`, also weights by name.
        other_dynamics: Whether to accept an environment whose transition table differs from the reward's model. By
            default that is an error, since the reward is proven only for the transitions of its model.
        state: The state function that the model was explored with.
        features: The feature function that the reward was designed with. The reward then applies to any layout.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        """Return a `VectorReward` instead if `env` is a vector environment."""
        if isinstance(env, VectorEnv):
            return VectorReward(env, *arguments, **keywords)
        return super().__new__(cls)

    def __init__(
        self,
        env: Any,
        reward: AnyReward,
        other_dynamics: bool = False,
        *,
        state: StateFunction | None = None,
        features: FeatureFunction | None = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise build_input_error(
                "env",
                f"expected a Gymnasium environment, not {quote_value(env)}; wrap each environment inside it",
            )
        self._state_reader = StateReader.from_environment(env, state)
        table_envs = [env] if self._state_reader.reads_table else []
        self._reward_function = _build_reward_function(reward, features, table_envs, other_dynamics, 1)
        gymnasium.utils.RecordConstructorArgs.__init__(
            self,
            reward=self._reward_function.spec_argument,
            other_dynamics=other_dynamics,
            state=state,
            features=features,
            _disable_deepcopy=True,
        )
        gymnasium.Wrapper.__init__(self, env)
        self._autoreset_wrappers = [wrapper for wrapper in _iterate_wrappers(env) if isinstance(wrapper, Autoreset)]
        self._state: Hashable = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit what the constructor derives from its recorded arguments, so that a pickle names no private class."""
        derived_names = "_state_reader", "_reward_function", "_autoreset_wrappers"
        return {name: value for name, value in vars(self).items() if name not in derived_names}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        DesignedReward.__init__(self, attributes["env"], **attributes["_saved_kwargs"])
        vars(self).update(attributes)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._state = self._state_reader.read_state(self.env, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        state = self._state
        if self._state_reader.reads_table:
            state = make_hashable(getattr(self.unwrapped, "s", state))  # callers may have set it
        is_reset = any(wrapper.autoreset for wrapper in self._autoreset_wrappers)
        observation, original_reward, terminated, truncated, info = self.env.step(action)
        self._state = self._state_reader.read_state(self.env, observation)
        reward = 0.0
        if not is_reset:
            reward = self._reward_function.compute_reward(state, make_hashable(action), self._state, terminated)
        return observation, reward, terminated, truncated, {**info, "original_reward": original_reward}


class VectorReward(VectorWrapper):
    """The `DesignedReward` of a vector environment, with the same arguments. A step that only resets has reward 0."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        reward: AnyReward,
        other_dynamics: bool = False,
        *,
        state: StateFunction | None = None,
        features: FeatureFunction | None = None,
    ) -> None:
        super().__init__(env)
        for wrapper in _iterate_wrappers(env):
            if isinstance(wrapper, VectorActionWrapper) and features is None and _has_tables(env.unwrapped):
                raise build_input_error(
                    "env", f"{type(wrapper).__name__} changes the actions. Put it outside DesignedReward"
                )
        self._is_same_step = AutoresetMode(env.metadata.get("autoreset_mode", "NextStep")) == AutoresetMode.SAME_STEP
        # An environment is inaccessible in another process. With SAME_STEP, it resets before its final state is read.
        envs = getattr(env.unwrapped, "envs", None)
        self._envs = envs if envs and not self._is_same_step else [_InaccessibleEnvironment()] * env.num_envs
        self._state_reader = StateReader(env.single_observation_space, state, reads_table=False)
        self._reads_tables = state is None and _has_tables(env.unwrapped)
        table_envs = iterate_environments(env.unwrapped) if self._reads_tables else []
        self._reward_function = _build_reward_function(reward, features, table_envs, other_dynamics, env.num_envs)
        self._states: list[Hashable] = []
        self._is_reset_pending = np.zeros(env.num_envs, dtype=bool)  # whether each environment's next step only resets

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        reset_mask = np.asarray((options or {}).get("reset_mask", True))
        self._is_reset_pending &= ~reset_mask
        observations, info = self.env.reset(seed=seed, options=options)
        vector_env: Any = self.unwrapped
        self._reads_tables = self._reads_tables and all(vector_env.call("has_wrapper_attr", "s"))
        self._states = self._read_states(observations)
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, original_rewards, terminated, truncated, info = self.env.step(actions)
        states = self._states
        self._states = self._read_states(observations)
        rewards = np.zeros(self.num_envs)
        is_done = terminated | truncated
        for index, action in enumerate(iterate(self.action_space, actions)):
            if self._is_reset_pending[index]:
                continue
            next_state = self._states[index]
            if is_done[index] and self._is_same_step:
                next_state = self._state_reader.read_state(self._envs[index], info["final_obs"][index])
            rewards[index] = self._reward_function.compute_reward(
                states[index], make_hashable(action), next_state, terminated[index]
            )
        self._is_reset_pending = is_done & (not self._is_same_step)
        info = {**info, "original_reward": original_rewards, "_original_reward": np.ones(self.num_envs, dtype=bool)}
        return observations, rewards, terminated, truncated, info

    def _read_states(self, observations: Any) -> list[Hashable]:
        """Return the current state of each environment, from the batch `observations` or from its table."""
        observations = iterate(self.observation_space, observations)
        states = list(map(self._state_reader.read_state, self._envs, observations, strict=True))
        if not self._reads_tables:
            return states
        vector_env: Any = self.unwrapped
        table_states = list(map(make_hashable, vector_env.get_attr("s")))
        if self._is_same_step and table_states != states:
            raise build_input_error(
                "env",
                f"its observations are not the states of its table, and SAME_STEP hides the final state. "
                f"{WRAP_EACH_REMEDY}",
            )
        return table_states


class _InaccessibleEnvironment:
    """A placeholder for an environment that the state function cannot access. Reading an attribute is an error."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise build_input_error(
            "state", f"reads env.{name}, but this vector environment exposes only observations. {WRAP_EACH_REMEDY}"
        )


def _iterate_wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env


def _has_tables(vector_env: Any) -> bool:
    """Return whether every environment of an unwrapped vector has a transition table."""
    if not hasattr(vector_env, "env_fns") or not all(vector_env.call("has_wrapper_attr", "P")):
        return False
    return all(map(is_table, vector_env.get_attr("P")))


def _build_reward_function(
    reward: AnyReward,
    features: FeatureFunction | None,
    table_envs: Iterable[Any],
    other_dynamics: bool,
    environment_count: int,
) -> FeatureReward | TableReward:
    """Parse `reward`, and check it against each of `table_envs` unless `other_dynamics` is set."""
    saved_reward = load_saved_reward(reward)
    if other_dynamics or saved_reward.is_estimated:
        table_envs = []
    if features is not None:
        reward_function = FeatureReward(saved_reward, features)
        for env in table_envs:
            check_feature_function(env, saved_reward, reward_function)
        return reward_function
    omits_zeros = False
    for env in table_envs:
        check_dynamics(env, saved_reward)
        omits_zeros = saved_reward.rows is not None
    return TableReward(saved_reward, other_dynamics, omits_zeros, environment_count)
