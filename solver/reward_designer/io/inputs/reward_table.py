"""Reward tables: rewards by state, by state-action pair or by transition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.errors import InvalidInput, build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.domains import KEY_COLUMNS, count_domain_rows, find_domain_rows, get_domain
from reward_designer.io.inputs.values import Column, Locator
from reward_designer.mdp.features import FeatureDomain
from reward_designer.mdp.model import Mdp


@dataclass(frozen=True)
class RewardTable:
    """Rewards as columns, whose labels and numbers are validated when the table is applied to a model.

    Attributes:
        keys: The label columns (state), (state, action) or (state, action, next_state).
        numbers: The reward of each row.
        locator: Maps a row index to its location.
    """

    keys: list[Column]
    rewards: Column
    locator: Locator

    @classmethod
    def read(cls, rewards: Any, where: str, has_model_column: bool = False) -> Self:
        """Parse rows [*key, reward], or nested mappings by state, action and next state.

        Args:
            rewards: The rows or the mappings.
            where: The location of `rewards`.
            has_model_column: Whether the rows are [state, action, next_state, reward, model], for a union of models.
        """
        if isinstance(rewards, Mapping):
            rows = _flatten_mapping(rewards)
            return cls._from_rows(rows, lambda index: values.format_key_path(where, rows[index][:-1]))
        rows = list(values.read_list(rewards, where))
        locator = values.build_item_locator(where)
        if not has_model_column:
            return cls._from_rows(rows, locator)
        state, action, next_state, numbers, model = values.read_columns(
            rows, locator, (5,), "[state, action, next_state, reward, model]"
        )
        return cls([_qualify_states(state, model), action, _qualify_states(next_state, model)], numbers, locator)

    @classmethod
    def _from_rows(cls, rows: list[Any], locator: Locator) -> Self:
        key_columns = KEY_COLUMNS[infer_row_domain(rows)]
        row_format = f"[{', '.join(key_columns)}, reward]"
        *keys, numbers = values.read_columns(rows, locator, (len(key_columns) + 1,), row_format)
        return cls(keys, numbers, locator)

    @property
    def on(self) -> FeatureDomain:
        """The domain that the rows are keyed by."""
        return get_domain(len(self.keys))

    def compute_weights(self, mdp: Mdp) -> Floats:
        """Return the reward of each state, pair or transition of `mdp`, according to `on`. Omitted rows get 0."""
        indices = find_domain_rows(self.keys, mdp, self.locator)
        numbers = values.read_numbers(self.rewards, self.locator)
        weights = np.zeros(count_domain_rows(mdp, self.on) + 1)  # ignored rows have index -1: the extra element
        weights[indices] = numbers
        is_overwritten = (weights[indices] != numbers) & (indices >= 0)
        if is_overwritten.any():
            row = int(np.argmax(is_overwritten))
            raise build_duplicate_row_error([column[row] for column in self.keys], self.locator(row))
        return weights[:-1]

    def compute_payouts(self, mdp: Mdp) -> Floats:
        """Return the reward of each transition of `mdp`.

        A state's reward is received on acting from it. A terminal state's is received one step after arrival, so it
        is discounted once.
        """
        weights = self.compute_weights(mdp)
        if self.on == "state":
            return weights[mdp.source_state] + mdp.discount * (weights * mdp.terminal)[mdp.next_state]
        return weights[mdp.pair] if self.on == "state_action" else weights


def infer_row_domain(rows: Any) -> FeatureDomain:
    """Return the domain of rows [*key, reward] by the length of the first. The default is "transition"."""
    if rows and values.is_list(rows[0]) and len(rows[0]) in (2, 3):
        return get_domain(len(rows[0]) - 1)
    return "transition"


def build_duplicate_row_error(labels: list[Any], where: str) -> InvalidInput:
    """Return the error for two rows that have the same `labels` and different rewards."""
    return build_input_error(where, f"{quote_value(labels)} is given twice, with different rewards")


def _qualify_states(states: Column, models: Column) -> Column:
    """Return each state with its model index, in the JSON form of a `ModelState`."""
    return [{"model": model, "state": state} for model, state in zip(models, states, strict=True)]


def _flatten_mapping(rewards: Mapping[Any, Any]) -> list[Any]:
    """Return mappings that are nested up to three levels deep as rows (*keys, value)."""
    rows: list[Any] = list(rewards.items())
    for _ in range(2):
        if not any(isinstance(row[-1], Mapping) for row in rows):
            break
        expanded_rows: list[Any] = []
        for *keys, value in rows:
            if isinstance(value, Mapping):
                expanded_rows += [(*keys, *item) for item in value.items()]
            else:
                expanded_rows.append((*keys, value))
        rows = expanded_rows
    return rows
