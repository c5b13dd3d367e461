"""The base class of the exploration strategies: state indexing, resets, the search queue and MDP construction."""

import random
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import wrappers
from pydantic import Field

from reward_designer.budget import Budget, Limits
from reward_designer.environments.states import StateFunction, StateReader, make_hashable
from reward_designer.errors import TooLarge, build_input_error, format_long_value, quote_value
from reward_designer.io.inputs.snapshots import Snapshots
from reward_designer.io.inputs.transitions import TransitionTable, build_mdp
from reward_designer.mdp.labels import Labels, make_label
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import Count, MdpAttributes, NormalizeScalar, Schema

RESETS_PER_START_STATE = 50  # a start state that is a tenth as likely as the others is missed with probability 1/150
PROGRESS_INTERVAL = 200  # state expansions
# Autoreset would make a reset look like a transition, and the others need rendered frames.
REMOVED_WRAPPERS = wrappers.Autoreset, wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering


class ExploreOptions(Schema):
    """The validated numeric arguments of `explore`."""

    seed: Annotated[int, Field(ge=0), NormalizeScalar] | None
    samples: Count | None
    starts: Count | None
    max_states: Count


class StepOutcome(NamedTuple):
    """The result of one step. `next_state` is a state index."""

    next_state: int
    reward: float
    terminated: bool


class Explorer(ABC):
    """A breadth-first search of a simulator's states, which restores a snapshot to take each action.

    A state is represented by its index in order of discovery, and an action by its index in `actions`. To expand a
    state is to take every action once from its snapshot.

    Args:
        env: The user's environment. Only copies of it are stepped.
        state_function: The user's state function, or None.
        actions: The actions to take in each state.
        options: The validated arguments of `explore`.
        budget: Receives the progress reports.
    """

    def __init__(
        self,
        env: Any,
        state_function: StateFunction | None,
        actions: list[Any],
        options: ExploreOptions,
        budget: Budget,
    ) -> None:
        self._state_function = state_function
        self._actions = actions
        self._options = options
        self._budget = budget
        self._rng = random.Random(options.seed or 0)
        self._snapshots = Snapshots(env, self._copy_generator)
        self._env = _remove_wrappers(self._snapshots.copy_environment(env))
        if self._env.unwrapped._np_random is None:  # otherwise each copy would create a separate generator
            self._env.unwrapped.np_random = np.random.default_rng(options.seed or 0)
        self._state_reader = StateReader.from_environment(env, state_function)
        self._index_by_state: dict[Hashable, int] = {}
        self._start_counts = Counter[int]()
        self._snapshot_by_state: dict[int, bytes] = {}  # for the state's next expansion
        self._queue = deque[int]()  # the states to expand

    @abstractmethod
    def explore(self, attributes: MdpAttributes) -> Mdp:
        """Explore the simulator, and return its MDP with the discount in `attributes`."""

    @staticmethod
    @abstractmethod
    def _copy_generator(generator: Any) -> Any:
        """Return the random generator that all snapshots use instead of the environment's `generator`."""

    def _record_visit(self, env: Any, state: int) -> None:
        """Enqueue `state` with a snapshot of `env`, unless it already has a snapshot."""
        if state not in self._snapshot_by_state:
            self._queue.append(state)
            self._snapshot_by_state[state] = self._snapshots.take_snapshot(env)

    def _sample_start_states(self, reset_count: int | None) -> None:
        """Reset `reset_count` times; if that is None, `RESETS_PER_START_STATE` times per distinct start state."""
        self._sample_start_state(self._options.seed or 0)
        while self._start_counts.total() < (reset_count or RESETS_PER_START_STATE * len(self._start_counts)):
            self._sample_start_state(None)

    def _sample_start_state(self, seed: int | None) -> None:
        observation, _ = self._env.reset(seed=seed)
        state = self._index_state(self._env, observation)
        self._start_counts[state] += 1
        self._record_visit(self._env, state)

    def _take_step(self, env: Any, action: int) -> tuple[StepOutcome, Any, bool]:
        """Step `env`, and return the outcome, the observation, and whether the episode was truncated."""
        observation, reward, terminated, truncated, _ = env.step(self._actions[action])
        outcome = StepOutcome(self._index_state(env, observation), _read_scalar_reward(reward), bool(terminated))
        return outcome, observation, truncated

    def _index_state(self, env: Any, observation: Any) -> int:
        """Return the index of the current state of `env`. A new state gets the next index."""
        state = self._state_reader.read_state(env, observation)
        index = self._index_by_state.setdefault(state, len(self._index_by_state))
        if index == self._options.max_states:
            raise TooLarge(
                f"{self._snapshots.name} has more than {index:,} states, such as {self._format_state(index)}. "
                "Pass a state function that omits the time step and puts continuous values into bins, a seed to "
                "select one layout, a smaller layout, or a higher max_states.",
                limit=index,
            )
        return index

    def _format_state(self, index: int) -> str:
        """Return the label of the state `index` for an error message."""
        return format_long_value(make_label(list(self._index_by_state)[index]))

    def _is_progress_due(self, expansion_count: int) -> bool:
        return expansion_count % PROGRESS_INTERVAL == 0 or not self._queue

    def _report_progress(self, expansion_count: int, known_total: int, unit: str) -> None:
        message = f"{expansion_count:,} of {known_total:,} {unit} so far"
        self._budget.report_progress("explore", message, expansion_count / known_total)

    def _build_mdp(
        self, transition_counts: Mapping[tuple[int, int, StepOutcome], int], attributes: MdpAttributes
    ) -> Mdp:
        """Build the MDP from the count of each (state, action, outcome). Without `samples`, each count is 1."""
        hashable_actions = list(map(make_hashable, self._actions))
        state_labels = Labels.from_values(self._index_by_state)
        action_labels = Labels.from_values(hashable_actions)
        # The MDP may order its labels differently from the explorer.
        mdp_state_indices = state_labels.find_indices(self._index_by_state)
        mdp_action_indices = action_labels.find_indices(hashable_actions)
        states, actions, outcomes = zip(*transition_counts, strict=True)
        next_states, rewards, terminated = map(np.array, zip(*outcomes, strict=True))
        source_states = mdp_state_indices[list(states)]
        table = TransitionTable(
            where="env",
            locator=lambda index: f"env, in state {quote_value(state_labels[source_states[index]])}",
            state=source_states,
            action=mdp_action_indices[list(actions)],
            next_state=mdp_state_indices[next_states],
            probability=np.array(list(transition_counts.values())),
            reward=rewards,
            terminated=terminated,
            states=range(len(state_labels)),
            has_counts=bool(self._options.samples),
        )
        reset_count = self._start_counts.total()
        start = {int(mdp_state_indices[state]): count / reset_count for state, count in self._start_counts.items()}
        mdp = build_mdp(table, attributes.model_copy(update={"start": start}), Limits())
        return replace(mdp, states=state_labels, actions=action_labels)


def _remove_wrappers(env: Any) -> Any:
    """Return `env` without `REMOVED_WRAPPERS`. It is modified in place."""
    if not isinstance(env, gymnasium.Wrapper):
        return env
    env.env = _remove_wrappers(env.env)
    return env.env if isinstance(env, REMOVED_WRAPPERS) else env


def _read_scalar_reward(reward: Any) -> float:
    try:
        return float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
    except TypeError, ValueError:
        raise build_input_error(
            "env",
            f"step returned the reward {quote_value(reward)}, which is not a scalar. Combine the components of a "
            "vector reward with gymnasium.wrappers.TransformReward",
        ) from None
