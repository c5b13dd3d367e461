"""Saved rewards, independent of any model: a reply or its JSON, reward rows, or weights by name."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self, get_args

import numpy as np

from reward_designer.errors import InvalidInput, build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.domains import KEY_COLUMNS
from reward_designer.io.inputs.reward_table import RewardTable, build_duplicate_row_error, infer_row_domain
from reward_designer.mdp.features import LABEL_SEPARATOR, FeatureDomain
from reward_designer.mdp.labels import make_label, normalize_label
from reward_designer.schema.replies import NO_PAYOUTS_MESSAGE, REWARD_FORMAT, Reply, Subject, get_payout_rows
from reward_designer.schema.requests import Payouts

PAYOUT_TOLERANCE = 1e-9  # relative; another program may write a reply's numbers with fewer digits


def _compute_key_slice(domain: FeatureDomain) -> slice:
    """Return the slice of (state, action, next_state) that determines a payout in `domain`."""
    key_columns = KEY_COLUMNS["next_state" if domain == "state" else domain]  # a state's payout is on arrival
    start = KEY_COLUMNS["transition"].index(key_columns[0])
    return slice(start, start + len(key_columns))


KEY_SLICES = {domain: _compute_key_slice(domain) for domain in KEY_COLUMNS}


def format_indicator_name(labels: Iterable[Any]) -> str:
    """Return the name of the indicator feature of a state, a state-action pair or a transition, from its labels."""
    return LABEL_SEPARATOR.join([str(make_label(label)) for label in labels])


def format_transition_indicator_name(transition: Sequence[Any], on: FeatureDomain) -> str:
    """Return the name of the indicator feature that determines the payout of (state, action, next_state)."""
    return format_indicator_name(transition[KEY_SLICES[on]])


def _normalize_indicator_name(name: str) -> str:
    return LABEL_SEPARATOR.join(map(normalize_label, name.split(LABEL_SEPARATOR)))


class WeightTable:
    """Weights by indicator name, with a fallback lookup by normalized labels.

    The fallback lets a model labeled with raw observations, such as `(0.1, True)`, match their casts to the
    observation space.
    """

    def __init__(self, weights: Mapping[str, float], where: str) -> None:
        self._weights = weights
        self._where = where

    def get_weight(self, name: str) -> float | None:
        """Return the weight of the indicator `name`, or None if it has none. An ambiguous fallback is an error."""
        weight = self._weights.get(name)
        if weight is not None:
            return weight
        matches = self._names_by_normalized_name.get(_normalize_indicator_name(name), [])
        if len({self._weights[match] for match in matches}) > 1:
            raise build_input_error(
                self._where,
                f"has different weights for {quote_value(matches)}, which are equal in float32; "
                "explore the environment and design the reward again",
            )
        return self._weights[matches[0]] if matches else None

    @cached_property
    def _names_by_normalized_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._weights:
            names.setdefault(_normalize_indicator_name(name), []).append(name)
        return names


def collect_weights(rows: Sequence[Any], rewards: Iterable[float], where: str) -> dict[str, float]:
    """Return `rewards` by the indicator name of each of `rows`, which are [*labels, reward]."""
    weights: dict[str, float] = {}
    for index, (row, reward) in enumerate(zip(rows, rewards, strict=True)):
        labels = row[:-1]
        if weights.setdefault(format_indicator_name(labels), reward) != reward:
            raise build_duplicate_row_error(list(labels), f"{where}[{index}]")
    return weights


def _convert_rows_to_keys(rows: Sequence[Any], where: str) -> dict[str, Any]:
    """Return the reply keys for `rows`. Rows by state or by state-action pair become the weights of indicators."""
    if infer_row_domain(rows) == "transition":
        return {"payouts": rows}
    table = RewardTable.read(rows, where)
    rewards = values.read_numbers(table.rewards, table.locator).tolist()
    weights = collect_weights(rows, rewards, where)
    return {"reward": list(weights.values()), "features": list(weights), "on": table.on, "indicators": True}


def is_reply(value: Any) -> bool:
    """Return whether `value` is a `Reply`, or the JSON of one, which has a string `version`."""
    return isinstance(value, Reply) or (isinstance(value, Mapping) and isinstance(value.get("version"), str))


@dataclass(frozen=True, eq=False)
class SavedReward:
    """A reward as weights by feature name, as payout rows, or as both.

    Attributes:
        keys: The reward as the keys of a reply.
        where: The location of the reward.
        weights: The weights by feature name. Empty if there are none, or if two features have the same name.
        on: The domain of the features.
        rows: The input, if it was a list of rows. An omitted row then means a reward of 0.
    """

    keys: Mapping[str, Any]
    where: str
    weights: dict[str, float]
    on: FeatureDomain
    rows: Sequence[Any] | None = None

    @classmethod
    def read(cls, reward: Reply | Mapping[str, Any] | list[Any], where: str = "reward") -> Self:
        """Parse a reward, and reject one whose weights and payouts disagree."""
        if values.is_list(reward):
            rows = values.read_list(reward, where)
            keys = _convert_rows_to_keys(rows, where)
            return replace(cls._parse_keys(keys, where), rows=rows)
        if not isinstance(reward, Reply | Mapping):
            raise build_input_error(
                where, f"expected a reply, its JSON, payout rows or weights by name, not {quote_value(reward)}"
            )
        saved = cls._parse_keys(dict(reward), where)._migrate_state_payouts()
        saved._check_consistency()
        return saved

    @classmethod
    def _parse_keys(cls, keys: dict[str, Any], where: str) -> Self:
        """Parse the keys of a reply, or a mapping of weights by name."""
        if is_reply(keys) and keys.get("format", REWARD_FORMAT) != REWARD_FORMAT:
            raise build_input_error(
                where,
                f"has format {quote_value(keys['format'])}, from version {quote_value(keys['version'])}; "
                f"this version reads format {REWARD_FORMAT}. Upgrade Reward Designer",
            )
        if keys and all(isinstance(value, Real) for value in keys.values()):
            keys = {
                "reward": list(keys.values()),
                "features": [str(make_label(key)) for key in keys],
                "on": "transition",
            }
        if keys.get("reward") is None:
            return cls(keys, where, {}, "transition")
        weight_list = values.read_list(keys["reward"], f"{where}.reward")
        numbers = values.read_numbers(weight_list, values.build_item_locator(f"{where}.reward"))
        names = values.read_list(keys.get("features"), f"{where}.features")
        has_valid_names = len(names) == len(numbers) and set(map(type, names)) <= {str}
        if not has_valid_names or keys.get("on") not in get_args(FeatureDomain):
            raise build_input_error(
                where,
                f"features must have a string for each weight in reward, and on must be {' or '.join(KEY_COLUMNS)}",
            )
        weights = dict(zip(names, numbers.tolist(), strict=True))
        has_duplicate_names = len(weights) < len(names)
        return cls(keys, where, {} if has_duplicate_names else weights, keys["on"])

    def _migrate_state_payouts(self) -> Self:
        """Rebuild the `state` payouts of a reply from the first release, which has no `safe_up_to`.

        Those payouts were w(state) + discount * P(termination) * w(next_state), whose optimal policy can differ from
        that of the weights. The values of named features are not in the reply, so their payouts are removed instead.
        """
        is_outdated = is_reply(self.keys) and self.on == "state" and self.keys.get("safe_up_to") is None
        if not is_outdated or self.has_indicators or not self.weights or not self.has_payouts:
            return self
        payouts = []
        for state, action, next_state, payout, *_ in self.payouts:
            weight = self.weights.get(format_indicator_name([state]))
            next_weight = self.weights.get(format_indicator_name([next_state]))
            if weight is None or next_weight is None or not _matches_old_state_payout(payout, weight, next_weight):
                return replace(self, keys={**self.keys, "payouts": None})
            payouts.append((state, action, next_state, next_weight))
        return replace(self, keys={**self.keys, "payouts": payouts, "indicators": True})

    def _check_consistency(self) -> None:
        """Compare the weights with the payouts, if that is possible without the feature values."""
        if self.subject and self.subject.weights is not None:
            reply_weights = self.keys.get("reward")
            if reply_weights is not None and not np.array_equal(reply_weights, self.subject.weights):
                raise build_input_error(
                    self.where, "its weights were changed after the design; pass reply.weights instead"
                )
        elif self.has_indicators and self.has_payouts:
            for row in self.payouts:
                weight = self.weights.get(format_transition_indicator_name(row, self.on), math.nan)
                if not math.isclose(row[3], weight, rel_tol=PAYOUT_TOLERANCE):
                    raise self.build_mismatch_error(row[:3], row[3], weight)

    def build_mismatch_error(self, transition: Sequence[Any], payout: float, weighted_sum: float) -> InvalidInput:
        """Return the error for a `transition` whose `payout` differs from the `weighted_sum` of its features."""
        return build_input_error(
            self.where,
            f"its payouts and its weights disagree: {quote_value(list(transition))} has the payout {payout:.10g}, "
            f"but its weighted features sum to {weighted_sum:.10g}. Pass only the weights or only the payout rows",
        )

    @property
    def has_indicators(self) -> bool:
        """Whether there is a weight per state, state-action pair or transition."""
        return bool(self.weights and self.keys.get("indicators"))

    @property
    def is_estimated(self) -> bool:
        """Whether the reward was designed on an estimated model."""
        return bool(self.keys.get("estimate"))

    @property
    def subject(self) -> Subject | None:
        """The task and the weights behind a reply that was computed in this process, or None."""
        subject = self.keys.get("subject")
        return subject if isinstance(subject, Subject) else None

    @property
    def has_payouts(self) -> bool:
        """Whether payout rows are stored, or can be computed from `subject`."""
        return bool(self.keys.get("payouts") or (self.subject and self.subject.weights is not None))

    @cached_property
    def payouts(self) -> Payouts:
        """The rows [state, action, next_state, reward], with the model index appended for a union of models."""
        if not self.has_payouts:
            raise build_input_error(self.where, NO_PAYOUTS_MESSAGE)
        rows = list(values.read_list(get_payout_rows(self.keys), f"{self.where}.payouts"))
        if not self.subject:  # the rows are user input, so validate them
            locator = values.build_item_locator(self.where)
            columns = values.read_columns(rows, locator, (4, 5), "[state, action, next_state, reward]")
            for label_column in columns[:3]:
                values.read_labels(label_column, locator)
            values.read_numbers(columns[3], locator)
        return rows


def _matches_old_state_payout(payout: float, weight: float, next_weight: float) -> bool:
    """Return whether `payout` equals `weight + c * next_weight` for some c in [0, 1], up to rounding."""
    tolerance = PAYOUT_TOLERANCE * (abs(weight) + abs(next_weight))
    return min(next_weight, 0) - tolerance <= payout - weight <= max(next_weight, 0) + tolerance
