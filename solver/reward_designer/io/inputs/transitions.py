"""The transition table that every input form is converted to, and the construction of an `Mdp` from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.budget import Limits
from reward_designer.errors import build_input_error, quote_value, quote_values
from reward_designer.io.inputs import values
from reward_designer.io.inputs.logs import Episodes, check_predictions
from reward_designer.io.inputs.probabilities import (
    SUM_TOLERANCE,
    find_invalid_sums,
    read_counts,
    read_probabilities,
    suggest_sum_remedy,
)
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.values import Column, Locator, build_item_locator
from reward_designer.mdp.labels import Labels
from reward_designer.mdp.model import Mdp, TransitionCounts
from reward_designer.schema.requests import MdpAttributes

# If counts mark no terminal state, a state with this many arrivals and no departure is inferred to be terminal. A
# single arrival may be the last step of the log.
MIN_TERMINAL_ARRIVALS = 2


@dataclass(frozen=True)
class TransitionTable:
    """Transitions as unvalidated columns, with one element per row.

    Attributes:
        where: The location of the table.
        locator: Maps a row index to its location in the user's input.
        state: The state labels.
        action: The action labels.
        next_state: The next state labels.
        probability: The probabilities, or the transition counts if `has_counts` is set.
        reward: The rewards, if the rows have any.
        terminated: Gymnasium's `terminated` flags, if the rows have any.
        has_counts: Whether the model is to be estimated from transition counts.
        states: The states that the input declares apart from its rows, in order.
        terminal: The states that the input declares terminal.
        start: The input's start distribution, by state.
        rewards: A separate reward table, as an alternative to `reward`.
        truncated: For a log, Gymnasium's `truncated` flags.
        episodes: For a log, the partition of its rows into episodes.
    """

    where: str
    locator: Locator
    state: Column
    action: Column
    next_state: Column
    probability: Column
    reward: Column | None = None
    terminated: Mask | None = None
    has_counts: bool = False
    states: Sequence[Any] = ()
    terminal: Sequence[Any] = ()
    start: Mapping[Any, float] | None = None
    reward_table: RewardTable | None = None
    truncated: Mask | None = None
    episodes: Episodes | None = None

    @classmethod
    def from_rows(cls, rows: Any, limits: Limits) -> Self:
        """Parse `mdp.transitions` as rows [state, action, next_state, probability, optional reward]."""
        where = "mdp.transitions"
        locator = build_item_locator(where)
        rows = values.read_list(rows, where)
        limits.check_size("transitions", len(rows))
        row_format = "[state, action, next_state, probability] with an optional reward"
        columns = values.read_columns(rows, locator, (4, 5), row_format)
        state, action, next_state, probability = columns[:4]
        reward = columns[4] if len(columns) > 4 else None
        return cls(where, locator, state, action, next_state, probability, reward)

    @classmethod
    def from_counts(cls, rows: Any, limits: Limits) -> Self:
        """Parse `mdp.counts` as rows [state, action, next_state, count, optional reward, optional terminated]."""
        where = "mdp.counts"
        locator = build_item_locator(where)
        rows = values.read_list(rows, where)
        limits.check_size("transitions", len(rows))
        row_format = "[state, action, next_state, count] with an optional reward, and after it an optional terminated"
        columns = values.read_columns(rows, locator, (4, 5, 6), row_format)
        state, action, next_state, count = columns[:4]
        has_rewards = len(columns) > 4 and any(reward is not None for reward in columns[4])
        reward = columns[4] if has_rewards else None
        terminated = values.read_flags(columns[5], locator) if len(columns) > 5 else None
        return cls(where, locator, state, action, next_state, count, reward, terminated, has_counts=True)

    def locate_state(self, index: int) -> str:
        """Return the location of an element of the interleaved `state` and `next_state` columns."""
        return self.locator(index // 2)

    def factorize_states(self) -> tuple[list[Any], Ints]:
        """Return the distinct state labels, and the codes of the interleaved `state` and `next_state` columns."""
        return values.read_labels(values.interleave_columns(self.state, self.next_state), self.locate_state)


@dataclass(frozen=True, eq=False)
class _IndexedRows:
    """The validated columns of a `TransitionTable`, with indices into `states` and `actions` instead of labels."""

    states: Labels
    actions: Labels
    state: Ints
    action: Ints
    next_state: Ints
    weight: Floats  # a probability or a count
    reward: Floats | None
    terminated: Mask
    is_possible: Mask  # weight > 0
    defines_pair: Mask  # a probability of 0 declares its state-action pair, but a count of 0 does not


@dataclass(frozen=True, eq=False)
class _Pairs:
    """The state-action pairs of the nonterminal states, sorted by state and action."""

    state: Ints
    action: Ints
    total_weight: Floats
    row_mask: Mask  # by row: whether it belongs to a pair
    index_by_row: Ints  # the pair of each row in `row_mask`


@dataclass(frozen=True, eq=False)
class _Transitions:
    """The distinct transitions of positive probability, sorted by pair and next state."""

    pair: Ints
    next_state: Ints
    total_weight: Floats
    row_mask: Mask  # by row: whether it belongs to a transition
    index_by_row: Ints  # the transition of each row in `row_mask`
    row_weight: Floats  # the weight of each row in `row_mask`
    zero_probability_keys: Ints  # pair * len(states) + next state, for each row of probability 0

    def average_rows(self, row_values: Floats | Mask) -> Floats:
        """Return each transition's weighted mean of `row_values`, which has an element per row in `row_mask`.

        The weights are normalized first, so that a transition with a single row gets exactly that row's value.
        """
        fractions = self.row_weight / self.total_weight[self.index_by_row]
        return np.bincount(self.index_by_row, row_values * fractions).astype(float)


def build_mdp(table: TransitionTable, attributes: MdpAttributes, limits: Limits) -> Mdp:
    """Validate `table` and return its model, with duplicate rows merged and each pair's probabilities normalized.

    Args:
        table: The transitions.
        attributes: The other keys of `mdp`. Its `start` overrides the table's; its `terminal` adds to it.
        limits: The maximum numbers of states and transitions.
    """
    rows = _index_rows(table, attributes, limits)
    is_terminal, is_untried = _find_terminal_states(table, rows, attributes.terminal)
    pairs = _group_pairs(rows, is_terminal)
    if not table.has_counts:
        _check_probability_sums(rows, pairs, table.locator)
    transitions = _merge_transitions(rows, pairs)

    # These have an element per row that belongs to a transition.
    terminated = (rows.terminated | is_terminal[rows.next_state])[transitions.row_mask]
    reward = None if rows.reward is None else rows.reward[transitions.row_mask]

    start = table.start if attributes.start is None else attributes.start
    mdp = Mdp(
        discount=attributes.discount,
        states=rows.states,
        actions=rows.actions,
        pair_state=pairs.state,
        pair_action=pairs.action,
        pair=transitions.pair,
        next_state=transitions.next_state,
        probability=transitions.total_weight / pairs.total_weight[transitions.pair],
        termination_probability=transitions.average_rows(terminated).round(14),
        reward=None if reward is None else transitions.average_rows(reward),
        start=None if start is None else _read_start(start, rows.states, is_terminal),
        coordinates=None if attributes.coordinates is None else _read_coordinates(attributes.coordinates, rows.states),
        zero_probability_keys=transitions.zero_probability_keys,
        counts=_aggregate_counts(transitions, terminated, reward, is_untried) if table.has_counts else None,
        ignored_states=_list_ignored_states(rows, is_terminal),
    )
    if table.episodes and reward is not None:
        episodes = table.episodes.select_rows(transitions.row_mask)
        check_predictions(mdp, episodes, transitions.index_by_row, reward, terminated, table.where)
    return _apply_reward_table(mdp, table)


def _index_rows(table: TransitionTable, attributes: MdpAttributes, limits: Limits) -> _IndexedRows:
    """Validate each column of `table`, and replace its labels by indices."""
    row_count = len(table.state)
    if not row_count:
        raise build_input_error(table.where, "there are no transitions")
    limits.check_size("transitions", row_count)
    states, state, next_state = _index_states(table, attributes, limits)
    actions, action = _index_actions(table, attributes)
    read_weights = read_counts if table.has_counts else read_probabilities
    weight = read_weights(table.probability, table.locator)
    is_possible = weight > 0
    return _IndexedRows(
        states=states,
        actions=actions,
        state=state,
        action=action,
        next_state=next_state,
        weight=weight,
        reward=None if table.reward is None else values.read_numbers(table.reward, table.locator),
        terminated=np.zeros(row_count, dtype=bool) if table.terminated is None else table.terminated,
        is_possible=is_possible,
        defines_pair=is_possible if table.has_counts else np.ones(row_count, dtype=bool),
    )


def _index_states(table: TransitionTable, attributes: MdpAttributes, limits: Limits) -> tuple[Labels, Ints, Ints]:
    """Return the model's states, and the index of each row's state and next state."""
    labels, codes = table.factorize_states()
    if attributes.states is not None:
        states = values.read_distinct_labels(attributes.states, "mdp.states")
    else:
        limits.check_size("states", len(table.states))
        declared_labels, _ = values.read_labels(table.states, lambda _: table.where)
        terminal_labels, _ = values.read_labels(table.terminal, lambda _: table.where)
        states = Labels.from_values([*declared_labels, *labels, *terminal_labels])
    limits.check_size("states", len(states))
    indices = values.map_codes_to_indices(labels, codes, states, "state", table.locate_state)
    return states, indices[::2], indices[1::2]


def _index_actions(table: TransitionTable, attributes: MdpAttributes) -> tuple[Labels, Ints]:
    """Return the model's actions, and the index of each row's action."""
    labels, codes = values.read_labels(table.action, table.locator)
    actions = Labels.from_values(labels)
    if attributes.actions is not None:
        actions = values.read_distinct_labels(attributes.actions, "mdp.actions")
    return actions, values.map_codes_to_indices(labels, codes, actions, "action", table.locator)


def _find_terminal_states(table: TransitionTable, rows: _IndexedRows, terminal: Any) -> tuple[Mask, Mask]:
    """Combine the request's `terminal` with the terminal states that `table` declares or implies.

    Returns:
        By state, whether it is terminal; and whether it is terminal only because no action was observed in it.
    """
    state_count = len(rows.states)
    is_terminal = _read_terminal(terminal, rows.states)
    is_terminal[values.find_label_indices(table.terminal, rows.states, "state", lambda _: table.where)] = True
    if table.terminated is not None:
        is_terminal |= _find_absorbing_states(rows)

    has_action = np.bincount(rows.state[rows.defines_pair], minlength=state_count) > 0
    is_untried = ~has_action & ~is_terminal
    if is_untried.any() and not table.has_counts:
        labels = rows.states.select(np.flatnonzero(is_untried)[:7])
        remedy = _describe_misspelling("state", labels[0], rows.states) or "add its transitions, or list it as terminal"
        raise build_input_error("mdp.terminal", f"no action is given for state {quote_values(labels)}; {remedy}")
    if table.has_counts and table.terminated is None and not is_terminal.any():
        untruncated_counts = rows.weight if table.truncated is None else rows.weight * ~table.truncated
        arrival_counts = np.bincount(rows.next_state, untruncated_counts, state_count)
        is_terminal = is_untried & (arrival_counts >= MIN_TERMINAL_ARRIVALS)
        is_untried &= ~is_terminal
    return is_terminal | is_untried, is_untried


def _find_absorbing_states(rows: _IndexedRows) -> Mask:
    """Return, by state, whether it is terminal in Gymnasium's convention.

    A terminating transition enters such a state, and its only transitions are terminating self-loops of reward 0.
    """
    state_count = len(rows.states)
    has_effect = ~rows.terminated | (rows.state != rows.next_state)
    if rows.reward is not None:
        has_effect |= rows.reward != 0
    is_absorbing = np.bincount(rows.state[rows.is_possible & has_effect], minlength=state_count) == 0
    has_terminating_arrival = np.bincount(rows.next_state[rows.terminated], minlength=state_count) > 0
    return is_absorbing & has_terminating_arrival


def _group_pairs(rows: _IndexedRows, is_terminal: Mask) -> _Pairs:
    """Group the rows of the nonterminal states by state-action pair."""
    row_mask = ~is_terminal[rows.state] & rows.defines_pair
    if not row_mask.any():
        raise build_input_error("mdp.terminal", "every state is terminal, so there is nothing to teach")
    action_count = len(rows.actions)
    row_keys = rows.state * action_count + rows.action
    keys, index_by_row = np.unique(row_keys[row_mask], return_inverse=True)
    state, action = np.divmod(keys, action_count)
    total_weight = np.bincount(index_by_row, rows.weight[row_mask]).astype(float)
    return _Pairs(state, action, total_weight, row_mask, index_by_row)


def _check_probability_sums(rows: _IndexedRows, pairs: _Pairs, locator: Locator) -> None:
    """Raise `InvalidInput` at the first row of the first pair whose probabilities do not sum to 1."""
    is_invalid = find_invalid_sums(pairs.total_weight, pairs.index_by_row, rows.weight[pairs.row_mask])
    if not is_invalid.any():
        return
    pair = int(np.argmax(is_invalid))
    first_row = int(np.flatnonzero(pairs.row_mask)[np.argmax(pairs.index_by_row == pair)])
    state = rows.states[pairs.state[pair]]
    action = rows.actions[pairs.action[pair]]
    total = pairs.total_weight[pair]
    remedy = (
        _describe_misspelling("action", action, rows.actions)
        or _describe_misspelling("state", state, rows.states)
        or suggest_sum_remedy(total)
    )
    raise build_input_error(
        locator(first_row),
        f"the probabilities of state {quote_value(state)}, action {quote_value(action)} sum to {total:.7g}; {remedy}",
    )


def _describe_misspelling(kind: str, label: Any, known_labels: Labels) -> str | None:
    """Return a message that names a spelling variant of `label` in `known_labels`, or None if there is none."""
    folded_label = values.fold_label(label)
    for other_label in known_labels:
        if other_label != label and values.fold_label(other_label) == folded_label:
            return f"the {kind} {quote_value(label)} is also spelled {quote_value(other_label)}, so use one spelling"
    return None


def _merge_transitions(rows: _IndexedRows, pairs: _Pairs) -> _Transitions:
    """Merge the rows of positive weight that have the same pair and next state."""
    state_count = len(rows.states)
    row_keys = pairs.index_by_row * state_count + rows.next_state[pairs.row_mask]
    is_possible = rows.is_possible[pairs.row_mask]
    keys, index_by_row = np.unique(row_keys[is_possible], return_inverse=True)
    pair, next_state = np.divmod(keys, state_count)
    row_mask = pairs.row_mask & rows.is_possible
    row_weight = rows.weight[row_mask]
    return _Transitions(
        pair=pair,
        next_state=next_state,
        total_weight=np.bincount(index_by_row, row_weight).astype(float, copy=False),
        row_mask=row_mask,
        index_by_row=index_by_row,
        row_weight=row_weight,
        zero_probability_keys=row_keys[~is_possible],
    )


def _aggregate_counts(
    transitions: _Transitions, terminated: Mask, reward: Floats | None, is_untried: Mask
) -> TransitionCounts:
    """Sum the counts of the rows that have the same transition, `terminated` flag and reward."""
    sort_keys: list[np.ndarray] = [2 * transitions.index_by_row + terminated]
    if reward is not None:
        sort_keys.insert(0, reward)  # lexsort's primary key is the last
    order = np.lexsort(sort_keys)
    differs_from_previous = np.any([np.diff(key[order]) != 0 for key in sort_keys], axis=0)
    group_starts = np.flatnonzero(np.append(True, differs_from_previous))
    first_rows = order[group_starts]
    return TransitionCounts(
        transition=transitions.index_by_row[first_rows],
        count=np.add.reduceat(transitions.row_weight[order], group_starts),
        terminated=terminated[first_rows].astype(float),
        reward=None if reward is None else reward[first_rows],
        is_untried=is_untried,
    )


def _list_ignored_states(rows: _IndexedRows, is_terminal: Mask) -> tuple[Any, ...]:
    """Return the labels of the terminal states whose transitions to other states are discarded."""
    is_discarded = is_terminal[rows.state] & rows.is_possible & (rows.state != rows.next_state)
    return tuple(rows.states.select(np.unique(rows.state[is_discarded])))


def _apply_reward_table(mdp: Mdp, table: TransitionTable) -> Mdp:
    """Return `mdp` with `table.rewards`, if there is one, as its original reward."""
    if table.reward_table is None:
        return mdp
    if mdp.reward is not None:
        raise build_input_error(table.where, "its rewards must be in its rows or in a separate table, not in both")
    return mdp.replace_reward(table.reward_table.compute_payouts(mdp))


def is_indexed_by_state(value: Any, state_count: int) -> bool:
    """Return whether `value` has a flag or a probability for each state, as opposed to being a list of states."""
    if not values.is_list(value) or len(value) != state_count:
        return False
    items = values.read_list(value, "")
    if not all(isinstance(item, int | float | np.number | np.bool_) and 0 <= item <= 1 for item in items):
        return False
    return state_count > 2 or not set(map(type, items)) <= {int, np.int64}  # [0, 1] lists two states


def _read_terminal(terminal: Any, states: Labels) -> Mask:
    """Return a mask by state, from a list of states or a flag per state."""
    where = "mdp.terminal"
    locator = build_item_locator(where)
    if is_indexed_by_state(terminal, len(states)):
        return values.read_flags(terminal, locator)
    indices = values.find_label_indices(values.read_list(terminal, where), states, "state", locator)
    return np.bincount(indices, minlength=len(states)) > 0


def _read_start(start: Any, states: Labels, is_terminal: Mask) -> Floats:
    """Return the start distribution, from probabilities by state. For a mask or a list of states, it is uniform."""
    where = "mdp.start"
    weights = np.zeros(len(states))
    has_entry_per_state = is_indexed_by_state(start, len(states))
    if has_entry_per_state and set(start) <= {0, 1}:
        weights = np.array(start, dtype=float)
    elif has_entry_per_state or isinstance(start, Mapping):
        indices, entries, locator = values.read_keyed_values(start, states, "state", where)
        weights[indices] = read_probabilities(entries, locator)
        if abs(weights.sum() - 1) > SUM_TOLERANCE:
            raise build_input_error(where, f"the probabilities sum to {weights.sum():.7g}; they must sum to 1")
    else:
        labels = values.read_list(start, where, "a list of states or an object of probabilities")
        weights[values.find_label_indices(labels, states, "state", build_item_locator(where))] = 1
    if not weights[~is_terminal].any():
        raise build_input_error(where, "name at least one state that is not terminal, or omit start")
    return weights / weights.sum()


def _read_coordinates(points_by_state: Any, states: Labels) -> Floats:
    """Return [x, y] by state, with shape (states, 2). Omitted states get NaN."""
    indices, points, locator = values.read_keyed_values(points_by_state, states, "state", "mdp.coordinates")
    for index, point in enumerate(points):
        if not values.is_list(point) or len(point) != 2:
            raise build_input_error(locator(index), f"expected [x, y], not {quote_value(point)}")
    flat_values = [number for point in points for number in point]
    numbers = values.read_numbers(flat_values, lambda index: locator(index // 2))
    coordinates = np.full((len(states), 2), np.nan)
    coordinates[indices] = numbers.reshape(-1, 2)
    return coordinates
