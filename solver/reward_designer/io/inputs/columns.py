"""Parsing of named columns: a row per transition with its probability or count, or a log with a row per step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from reward_designer.arrays import Mask
from reward_designer.errors import build_input_error, quote_value, suggest_spelling
from reward_designer.io.inputs import values
from reward_designer.io.inputs.headings import (
    COLUMN_HEADINGS,
    KEY_HEADINGS,
    LOG_HEADINGS,
    TRANSITION_HEADINGS,
    is_comment_heading,
)
from reward_designer.io.inputs.logs import Episodes
from reward_designer.io.inputs.transitions import TransitionTable
from reward_designer.io.inputs.values import Column, Locator

REWARD_AND_COST_MESSAGE = "there is both a reward and a cost; give one, such as the reward minus the cost"
FLAG_COLUMNS = "terminated", "done", "truncated"


def read_column_table(columns: Mapping[str, Column], where: str, locator: Locator) -> TransitionTable:
    """Return the transitions in `columns`. Without a probability or a count column, each row is one step of a log.

    Args:
        columns: The columns, by their standard names in `COLUMN_HEADINGS`.
        where: The location of the table.
        locator: Maps a row index to its location.
    """
    missing_keys = [key for key in KEY_HEADINGS if key not in columns]
    if missing_keys:
        raise build_input_error(where, f"there is no column for {' or '.join(missing_keys)}")
    frequency_key = _find_frequency_key(columns, where)
    flags = {key: values.read_flags(columns[key], locator) for key in FLAG_COLUMNS if key in columns}
    terminated = flags.get("terminated")
    done = flags.get("done")
    truncated = flags.get("truncated")
    if terminated is None and done is not None:
        terminated = done if truncated is None else done & ~truncated

    row_count = len(columns["state"])
    table = TransitionTable(
        where,
        locator,
        state=columns["state"],
        action=columns["action"],
        next_state=columns["next_state"],
        probability=columns[frequency_key] if frequency_key else np.ones(row_count),
        reward=read_reward_column(columns, where, locator),
        terminated=terminated,
        has_counts=frequency_key != "probability",
    )
    if frequency_key or not row_count:
        return table
    return _add_episodes(replace(table, truncated=truncated), done, columns.get("episode"))


def _find_frequency_key(columns: Mapping[str, Column], where: str) -> str | None:
    """Return "probability" or "count" if there is such a column, or None for a log. Reject conflicting columns."""
    frequency_keys = [key for key in ("probability", "count") if key in columns]
    if not frequency_keys:
        return None
    if {"terminated", "done"} <= columns.keys():  # they differ only in a log
        raise build_input_error(where, "two columns mean 'terminated'; remove one")
    frequency_key, *other_keys = frequency_keys
    for key in (*other_keys, *LOG_HEADINGS):
        if key in columns:
            raise build_input_error(
                where, f"the column {quote_value(key)} cannot be combined with {frequency_key}; remove one"
            )
    return frequency_key


def read_reward_column(columns: Mapping[str, Column], where: str, locator: Locator) -> Column | None:
    """Return the reward column, the negated cost column, or None if there is neither."""
    if "cost" not in columns:
        return columns.get("reward")
    if "reward" in columns:
        raise build_input_error(where, REWARD_AND_COST_MESSAGE)
    return 0 - values.read_numbers(columns["cost"], locator)  # unary minus would give -0.0


def read_record_table(records: Sequence[Any], where: str) -> TransitionTable:
    """Return the transitions in a list with a dict per row. An omitted reward, cost or flag is 0."""
    locator = values.build_item_locator(where)
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            raise build_input_error(locator(index), f"expected an object like the first, not {quote_value(record)}")
    columns: dict[str, Column] = {}
    for heading in dict.fromkeys(chain.from_iterable(records)):
        key = TRANSITION_HEADINGS.resolve_heading(heading)
        if key in columns:
            raise build_input_error(where, f"two keys mean {quote_value(key)}; remove one")
        if key:
            default = 0 if key in ("reward", "cost", *FLAG_COLUMNS) else None
            columns[key] = [record.get(heading, default) for record in records]
        elif not (is_comment_heading(heading) or heading in ("id", "index")):
            suggestion = suggest_spelling(heading, COLUMN_HEADINGS)
            raise build_input_error(where, f"the key {quote_value(heading)} is not recognized{suggestion}")
    return read_column_table(columns, where, locator)


def _add_episodes(log: TransitionTable, done: Mask | None, episode_column: Column | None) -> TransitionTable:
    """Return `log` with its episodes, and with the frequencies of their first states as the start distribution."""
    labels, codes = log.factorize_states()
    state = codes[::2]
    next_state = codes[1::2]
    if episode_column is None:
        episode_codes = np.zeros_like(state)
    else:
        _, episode_codes = values.read_labels(episode_column, log.locator)
    is_last = np.zeros(len(state), dtype=bool)
    for flags in log.terminated, log.truncated, done:
        if flags is not None:
            is_last |= flags
    episodes = Episodes.from_columns(state, next_state, is_last, episode_codes)
    start_counts = np.bincount(state[episodes.rows[episodes.is_first]])
    frequencies = start_counts / start_counts.sum()
    start = {labels[code]: frequencies[code] for code in np.flatnonzero(start_counts)}
    return replace(log, episodes=episodes, start=start)
