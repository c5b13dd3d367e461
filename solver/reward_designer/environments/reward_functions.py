"""Reward functions r(state, action, next_state) that evaluate a saved reward on the steps of an environment."""

from collections.abc import Hashable, Mapping
from typing import Any

from reward_designer.environments.states import FeatureFunction
from reward_designer.errors import build_input_error, quote_value, quote_values, suggest_spelling
from reward_designer.io.inputs.saved_reward import (
    KEY_SLICES,
    SavedReward,
    WeightTable,
    collect_weights,
    format_transition_indicator_name,
)
from reward_designer.mdp.features import LABEL_SEPARATOR
from reward_designer.mdp.labels import Label, make_label, normalize_label

INITIAL_STEP_COUNT = 100  # if all of these are unknown, the environment or the state function is not the model's
WINDOW_STEP_COUNT = 1000  # per environment
MAX_UNKNOWN_FRACTION = 0.9  # of a window; a learner that explores around a small log stays below it
STATE_REMEDY = "pass the state function that it was explored with, and its features if it has any"


class FeatureReward:
    """A reward that is linear in the output of a feature function, and so is defined on any layout.

    Attributes:
        spec_argument: The reward in JSON form, which the wrapper records in its `EnvSpec` and its pickle.
    """

    def __init__(self, saved_reward: SavedReward, features: FeatureFunction) -> None:
        if saved_reward.has_indicators or not saved_reward.weights:
            raise build_input_error(
                "features",
                "the reward has no weights for named features; design it with this function, or omit features",
            )
        self._features = features
        self._weights: dict[Any, float] = dict(saved_reward.weights)
        self.spec_argument: Any = {
            "reward": list(saved_reward.weights.values()),
            "features": list(saved_reward.weights),
            "on": saved_reward.on,
        }

    def compute_reward(self, state: Any, action: Any, next_state: Any, terminated: bool = False) -> float:
        """Return the weighted sum of the transition's features. Each nonzero feature must have a weight."""
        feature_values = self._features(state, action, next_state)
        if type(feature_values) is not dict and not isinstance(feature_values, Mapping):
            raise build_input_error(
                "features", f"expected a dict of numbers by name, not {quote_value(feature_values)}"
            )
        weights = self._weights
        reward = 0.0
        for name, value in feature_values.items():
            if value:
                weight = weights[name] if name in weights else self._find_weight(name)
                reward += weight * float(value)
        return reward

    def _find_weight(self, name: Hashable) -> float:
        """Look up a feature name that is not a string by its label, and cache the weight under `name`."""
        label = str(make_label(name))
        if label not in self._weights:
            remedy = suggest_spelling(name, self._weights) or "; design it on a model in which that feature occurs"
            raise build_input_error("reward", f"has no weight for the feature {quote_value(name)}{remedy}")
        return self._weights.setdefault(name, self._weights[label])


class TableReward:
    """A lookup table of rewards by state, state-action pair or transition.

    A reward that was designed on an estimated model returns its minimum for a step that is not in the table.

    Args:
        saved_reward: A reward with indicator weights, or else with payouts.
        allows_other_actions: Whether an action that the model lacks is treated as an unknown step, not an error.
        omits_zeros: Whether the rows were checked against the environment's table, so that a missing one means 0.
        environment_count: The number of environments that use this function.

    Attributes:
        spec_argument: The reward in JSON form, which the wrapper records in its `EnvSpec` and its pickle.
    """

    def __init__(
        self, saved_reward: SavedReward, allows_other_actions: bool, omits_zeros: bool, environment_count: int
    ) -> None:
        if saved_reward.weights and not (saved_reward.has_indicators or saved_reward.has_payouts):
            raise build_input_error(
                "reward", 'has no payouts; pass the features of its weights, or design with include: ["payouts"]'
            )
        rows = saved_reward.payouts if saved_reward.has_payouts or not saved_reward.has_indicators else []
        self._feature_domain = saved_reward.on if saved_reward.weights else "transition"
        weights = saved_reward.weights if saved_reward.has_indicators else self._collect_payouts(rows)
        self._table = WeightTable(weights, "reward")
        self._omits_zeros = omits_zeros
        self._min_reward = min(weights.values()) if saved_reward.is_estimated else None
        self._actions = None if allows_other_actions or omits_zeros else _list_actions(saved_reward, rows)
        self._unknown_step_monitor = UnknownStepMonitor(WINDOW_STEP_COUNT * environment_count)
        self._label_by_state: dict[Hashable, Label] = {}
        if saved_reward.subject:
            for states in saved_reward.subject.task.mdp.states_by_model:
                self._label_by_state.update(zip(states.originals, states, strict=True))
        reply_fields = {
            key: saved_reward.keys.get(key) for key in ("reward", "features", "on", "indicators", "fingerprint")
        }
        reply_fields |= {"payouts": rows, "estimate": saved_reward.is_estimated}
        self.spec_argument: Any = saved_reward.rows or reply_fields

    def compute_reward(self, state: Hashable, action: Hashable, next_state: Hashable, terminated: bool) -> float:
        """Return the table's reward for the transition. Raise `InvalidInput` if it has none and no default applies."""
        transition = self._label_by_state.get(state, state), action, self._label_by_state.get(next_state, next_state)
        if self._actions is not None and normalize_label(str(make_label(action))) not in self._actions:
            raise build_input_error(
                "action",
                f"{quote_value(action)} is not an action of the reward's model, which has "
                f"{quote_values(self._actions.values())}. Map the learner's actions to these with a wrapper outside "
                "DesignedReward, or design the reward with features as a function",
            )
        weight = self._table.get_weight(format_transition_indicator_name(transition, self._feature_domain))
        if self._min_reward is not None:
            self._unknown_step_monitor.record_step(transition, is_unknown=weight is None)
            return self._min_reward if weight is None else weight
        if weight is not None:
            return weight
        if self._omits_zeros or (terminated and state == next_state):  # the latter is a step after termination
            return 0.0
        raise build_input_error(
            "reward",
            f"has no payout for {_format_transition(transition)}; design it for this environment, or {STATE_REMEDY}",
        )

    def _collect_payouts(self, rows: list[Any]) -> dict[str, float]:
        """Return the payouts by the name of the state, pair or transition that determines them."""
        if any(len(row) > 4 for row in rows):
            raise build_input_error(
                "reward", "has different payouts for each of its models; pass features, or one model's payout rows"
            )
        keyed_rows = [(*row[KEY_SLICES[self._feature_domain]], row[3]) for row in rows]
        return collect_weights(keyed_rows, (float(row[3]) for row in rows), "reward.payouts")


def _list_actions(saved_reward: SavedReward, rows: list[Any]) -> dict[str, Label] | None:
    """Return the model's actions by normalized label, or None if the reward does not record them."""
    actions = dict.fromkeys(row[1] for row in rows)
    if not rows:
        split_names = [name.split(LABEL_SEPARATOR) for name in saved_reward.weights]
        part_count = {"state_action": 2, "transition": 3}.get(saved_reward.on)
        if any(len(parts) != part_count for parts in split_names):
            return None
        actions = dict.fromkeys(parts[1] for parts in split_names)
    return {normalize_label(str(label)): label for label in map(make_label, actions)}


def _format_transition(transition: tuple[Hashable, ...]) -> str:
    return quote_value(tuple(map(make_label, transition)))


class UnknownStepMonitor:
    """A detector of an estimated reward that lacks so many steps that it is nearly constant.

    Args:
        window_size: The number of steps in each of the consecutive windows in which unknown steps are counted.
    """

    def __init__(self, window_size: int) -> None:
        self._window_size = window_size
        self._step_count = 0
        self._unknown_count = 0  # in the current window

    def record_step(self, transition: tuple[Hashable, ...], is_unknown: bool) -> None:
        """Count one step, and raise `InvalidInput` if too many are unknown."""
        if self._step_count % self._window_size == 0:
            self._unknown_count = 0
        self._step_count += 1
        if not is_unknown:
            return
        self._unknown_count += 1
        is_never_known = self._unknown_count == self._step_count >= INITIAL_STEP_COUNT
        if is_never_known or self._unknown_count > MAX_UNKNOWN_FRACTION * self._window_size:
            recent_count = (self._step_count - 1) % self._window_size + 1
            raise build_input_error(
                "reward",
                f"has no payout for {self._unknown_count:,} of the last {recent_count:,} steps, such as "
                f"{_format_transition(transition)}; estimate the model from more data, or {STATE_REMEDY}",
            )
