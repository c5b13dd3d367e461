"""Exhaustive exploration of a deterministic simulator, which gives an exact model."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, override

from reward_designer.environments import randomness
from reward_designer.environments.explorer import Explorer, StepOutcome
from reward_designer.errors import build_input_error, quote_value
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import MdpAttributes

MIN_VALIDATION_STEPS = 500  # in total, over the episodes that are compared with the model
VALIDATION_RESET_COUNT = 50  # of those episodes, the number that start from a new reset, unless a seed selects a layout
MIN_VALIDATION_EPISODE_LIMIT = 50  # steps
VALIDATION_SIZE_DIVISOR = 20  # a large model gets one step per this many pairs, and per episode per this many states


class ExhaustiveExplorer(Explorer):
    """An explorer that expands each state once, and checks that the simulator is deterministic and Markov.

    No step may depend on a random generator. Some state-action pairs are repeated after a different history, and
    must have the same outcome.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outcome_by_pair: dict[tuple[int, int], StepOutcome] = {}
        self._greedy_actions: dict[int, int] = {}  # by expanded state: an action with the highest immediate reward
        self._revisits: set[tuple[int, bool]] = set()  # (state, whether it had been expanded)

    @override
    def explore(self, attributes: MdpAttributes) -> Mdp:
        with randomness.intercept_global_generators():
            default_reset_count = None if self._options.seed is None else 1
            self._sample_start_states(self._options.starts or default_reset_count)
            start_snapshots = dict(self._snapshot_by_state)
            self._expand_all_states()
            self._validate_with_episodes(start_snapshots)
        transition_counts = {(state, action, outcome): 1 for (state, action), outcome in self._outcome_by_pair.items()}
        return self._build_mdp(transition_counts, attributes)

    @staticmethod
    @override
    def _copy_generator(generator: Any) -> Any:
        return randomness.copy_checked_generator(generator)

    def _expand_all_states(self) -> None:
        definitions = [self._state_function, *(original for original, _ in self._snapshots.shared.values())]
        external_generators = randomness.find_external_generators(definitions)
        while self._queue:
            state = self._queue.popleft()
            with self._reject_randomness(state, randomness.check_generators_unused(external_generators)):
                self._expand_state(state)
            self._greedy_actions[state] = self._choose_greedy_action(state)
            expansion_count = len(self._greedy_actions)
            if self._is_progress_due(expansion_count):
                self._report_progress(expansion_count, expansion_count + len(self._queue), "states")

    def _expand_state(self, state: int) -> None:
        """Take every action from the snapshot of `state`, and enqueue the new next states."""
        snapshot = self._snapshot_by_state.pop(state)
        for action in range(len(self._actions)):
            env = self._snapshots.restore_snapshot(snapshot)
            outcome, _ = self._take_checked_step(env, state, action)
            next_state = outcome.next_state
            if outcome.terminated or next_state == state:
                continue
            if next_state in self._snapshot_by_state or next_state in self._greedy_actions:
                self._check_revisit(env, next_state)
            else:
                self._record_visit(env, next_state)

    def _check_revisit(self, env: Any, state: int) -> None:
        """Take one more step in `env`, which has reached the known `state` by a different history.

        This needs no restore, and is done at most once before and once after the state's expansion. The greedy
        action is preferred, since it exposes a reward that depends on time.
        """
        revisit = state, state in self._greedy_actions
        if revisit in self._revisits:
            return
        self._revisits.add(revisit)
        random_action = self._rng.randrange(len(self._actions))
        self._take_checked_step(env, state, self._greedy_actions.get(state, random_action))

    def _choose_greedy_action(self, state: int) -> int:
        """Return an action with the highest immediate reward in `state`. Ties are broken at random."""
        return max(self._sample_action_order(), key=lambda action: self._outcome_by_pair[state, action].reward)

    def _sample_action_order(self) -> list[int]:
        return self._rng.sample(range(len(self._actions)), len(self._actions))

    def _validate_with_episodes(self, start_snapshots: dict[int, bytes]) -> None:
        """Run episodes that must agree with the model. New resets expose a layout that the state omits."""
        is_one_layout = self._options.seed is not None and self._start_counts.total() == 1
        reset_count = 0 if is_one_layout else VALIDATION_RESET_COUNT
        visit_counts = Counter[int]()
        step_count = 0
        for _ in range(reset_count):
            observation, _ = self._env.reset()
            state = self._index_by_state.get(self._state_reader.read_state(self._env, observation), -1)
            if (state, 0) in self._outcome_by_pair:
                step_count += self._run_validation_episode(
                    self._snapshots.take_snapshot(self._env), state, visit_counts
                )
        while step_count < max(MIN_VALIDATION_STEPS, len(self._outcome_by_pair) // VALIDATION_SIZE_DIVISOR):
            state = self._rng.choice(list(start_snapshots))
            step_count += self._run_validation_episode(start_snapshots[state], state, visit_counts)

    def _run_validation_episode(self, snapshot: bytes, state: int, visit_counts: Counter[int]) -> int:
        """Run one episode from the `snapshot` of `state`, update `visit_counts`, and return the step count.

        Each action is, with equal probability, uniformly random or the one whose next state has the fewest visits.
        """
        env = self._snapshots.restore_snapshot(snapshot)
        step_limit = max(MIN_VALIDATION_EPISODE_LIMIT, len(self._index_by_state) // VALIDATION_SIZE_DIVISOR)
        for step_count in range(1, step_limit + 1):
            actions = self._sample_action_order()
            if self._rng.random() < 0.5:
                counts = {action: visit_counts[self._outcome_by_pair[state, action].next_state] for action in actions}
                actions.sort(key=counts.__getitem__)
            outcome, truncated = self._take_checked_step(env, state, actions[0])
            state = outcome.next_state
            visit_counts[state] += 1
            if outcome.terminated or truncated:
                return step_count
        return step_limit

    def _take_checked_step(self, env: Any, state: int, action: int) -> tuple[StepOutcome, bool]:
        """Step `env` from `state`, and return the outcome and whether the episode was truncated.

        Raises:
            InvalidInput: The step is random, or its outcome differs from an earlier one of this state-action pair.
        """
        with self._reject_randomness(state, randomness.check_determinism()):
            outcome, _, truncated = self._take_step(env, action)
        expected_outcome = self._outcome_by_pair.setdefault((state, action), outcome)
        if outcome != expected_outcome:
            self._check_outcomes_close(state, action, expected_outcome, outcome)
        return outcome, truncated

    @contextmanager
    def _reject_randomness(self, state: int, check: AbstractContextManager[None]) -> Iterator[None]:
        """Run the body under `check`, and convert its `RandomStepError` to an `InvalidInput` that names `state`."""
        try:
            with check:
                yield
        except randomness.RandomStepError:
            raise build_input_error(
                "samples",
                f"a step from the state {self._format_state(state)} uses a random number. The simulator is random, so "
                "its model is not exact; pass samples, such as samples=100, for an estimated model",
            ) from None

    def _check_outcomes_close(self, state: int, action: int, first: StepOutcome, second: StepOutcome) -> None:
        """Raise `InvalidInput` unless two outcomes of a state-action pair differ only by rounding of the reward."""
        is_same_transition = first.next_state == second.next_state and first.terminated == second.terminated
        if is_same_transition and math.isclose(first.reward, second.reward, rel_tol=1e-9):
            return
        if math.isnan(second.reward):
            raise build_input_error("env", "step returned the reward NaN")
        remedy = "Pass a state function that distinguishes them"
        if first.next_state != second.next_state:
            first_label = self._format_state(first.next_state)
            second_label = self._format_state(second.next_state)
            if second_label == first_label:  # long labels are abbreviated
                second_label = "a different state"
            difference = f"led to {first_label}, and another time to {second_label}"
        elif first.terminated != second.terminated:
            difference = "terminated the episode once, and another time did not"
        else:
            difference = f"returned the reward {first.reward:.6g}, and another time {second.reward:.6g}"
            remedy += "; if the reward only decays with time, make it constant with gymnasium.wrappers.TransformReward"
        raise build_input_error(
            "state",
            f"in {self._format_state(state)}, the action {quote_value(self._actions[action])} {difference}. Either the "
            f"simulator is random, or state merges different states. {remedy}; or pass samples, such as samples=100, "
            "for an estimated model",
        )
