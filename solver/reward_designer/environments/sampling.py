"""Monte Carlo exploration of a stochastic simulator or of binned states, which gives an estimated model."""

import copy
from collections import Counter
from typing import Any, override

from reward_designer.environments.explorer import Explorer, StepOutcome
from reward_designer.environments.rollouts import check_optimal_return
from reward_designer.environments.states import make_hashable
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import MdpAttributes

MAX_ACTION_REPEATS = 50  # steps; an action that has not left a bin by then rarely does


class SamplingExplorer(Explorer):
    """An explorer that expands each state `samples` times, and counts the transitions.

    States are expanded round-robin, each from a recent visit, so that the variables that the state omits vary
    between samples.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._transition_counts = Counter[tuple[int, int, StepOutcome]]()
        self._expansion_counts = Counter[int]()  # by state
        self._recent_visit_counts = Counter[int]()  # by state, since its last expansion

    @override
    def explore(self, attributes: MdpAttributes) -> Mdp:
        assert self._options.samples is not None
        self._sample_start_states(self._options.starts)
        self._expand_all_states(self._options.samples)
        mdp = self._build_mdp(self._transition_counts, attributes)
        if self._state_function:
            check_optimal_return(mdp, self._env, self._state_reader, self._actions)
        return mdp

    @staticmethod
    @override
    def _copy_generator(generator: Any) -> Any:
        return copy.deepcopy(generator)

    def _expand_all_states(self, sample_count: int) -> None:
        expansion_count = 0
        while self._queue:
            state = self._queue.popleft()
            self._expand_state(state, sample_count)
            self._expansion_counts[state] += 1
            if self._expansion_counts[state] < sample_count:
                self._queue.append(state)
            if state in self._start_counts and not self._options.starts:
                self._sample_start_state(None)
            expansion_count += 1
            if self._is_progress_due(expansion_count):
                state_count = len(self._snapshot_by_state)
                self._report_progress(expansion_count, state_count * sample_count, f"samples of {state_count:,} states")

    def _expand_state(self, state: int, sample_count: int) -> None:
        """Take every action from the snapshot of `state`, and record visits to next states that need more samples."""
        snapshot = self._snapshot_by_state[state]
        self._recent_visit_counts[state] = 0
        for action in range(len(self._actions)):
            env = self._snapshots.restore_snapshot(snapshot)
            next_state, _, terminated = self._repeat_action(env, state, action)
            if not terminated and next_state != state and self._expansion_counts[next_state] < sample_count:
                self._record_visit(env, next_state)

    def _repeat_action(self, env: Any, state: int, action: int) -> StepOutcome:
        """Repeat `action` while the observation changes within the bin `state`, as a stationary policy would.

        Every step is counted as a transition. Return the last outcome.
        """
        max_steps = MAX_ACTION_REPEATS if self._state_function else 1
        previous_observation = object()
        for _ in range(max_steps):
            outcome, observation, _ = self._take_step(env, action)
            self._transition_counts[state, action, outcome] += 1
            if outcome.terminated or outcome.next_state != state:
                break
            observation = make_hashable(observation)
            if observation == previous_observation:
                break
            previous_observation = observation
        return outcome

    @override
    def _record_visit(self, env: Any, state: int) -> None:
        """Choose the snapshot of `state` uniformly among its visits since its last expansion (reservoir sampling)."""
        self._recent_visit_counts[state] += 1
        if state not in self._snapshot_by_state:
            super()._record_visit(env, state)
        elif self._rng.random() * self._recent_visit_counts[state] < 1:
            self._snapshot_by_state[state] = self._snapshots.take_snapshot(env)
