"""Parsing of a request's `policy` into a `Target`: the allowed actions of each state."""

from numbers import Real
from typing import Any

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.budget import Budget
from reward_designer.errors import build_input_error, quote_value, quote_values
from reward_designer.io.inputs import values
from reward_designer.io.inputs.arrays import END_LABEL
from reward_designer.io.inputs.values import Locator
from reward_designer.mdp.labels import make_label
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.mdp.target import Target
from reward_designer.mdp.task import Task

NO_ORIGINAL_REWARD_MESSAGE = (
    "this needs the model's own reward, but its transitions have none; give it as mdp.rewards, or from a separate "
    "file as own_reward (--own-reward)"
)


def is_optimal_keyword(policy: object) -> bool:
    """Return whether `policy` is "optimal". An array is not compared elementwise."""
    return isinstance(policy, str) and policy == "optimal"


def read_policy(policy: Any, mdp: Mdp, budget: Budget) -> Target:
    """Return the target that `policy` defines on `mdp`.

    Args:
        policy: "optimal"; "observed"; or an entry per state, as a list, a mapping or a function of the state. An entry
            is an action, a collection of allowed actions in order of preference, or None to allow every action.
        mdp: The model.
        budget: The deadline for policy iteration, if `policy` is "optimal".
    """
    if isinstance(policy, str):
        if policy == "observed":
            return _build_observed_target(mdp)
        if policy == "optimal":
            return _build_optimal_target(mdp, budget)
        raise build_input_error(
            "policy", f'expected a list, an object, "optimal" or "observed", not {quote_value(policy)}'
        )
    if callable(policy):
        states = zip(mdp.states.originals, mdp.reachable, strict=True)
        policy = [policy(state) if is_reachable else None for state, is_reachable in states]
    if values.is_list(policy) and 0 < len(policy) < len(mdp.states) and mdp.states[len(policy) :] == (END_LABEL,):
        policy = [*policy, None]  # a successor table has no row for its terminal state
    return _read_explicit_target(policy, mdp)


def _build_optimal_target(mdp: Mdp, budget: Budget) -> Target:
    """Return the target that allows every action that is optimal under the original reward."""
    if mdp.objective_reward is None:
        raise build_input_error("policy", NO_ORIGINAL_REWARD_MESSAGE)
    solution = OptimalSolution.from_payouts(mdp, mdp.objective_reward, mdp.discount, budget)
    return Target(mdp, solution.find_optimal_pairs().astype(float))


def _build_observed_target(mdp: Mdp) -> Target:
    """Return the target that allows each state's most frequent actions."""
    if not mdp.is_estimated:
        raise build_input_error("policy", '"observed" needs counts, or a log with a row per step')
    max_counts = np.zeros(len(mdp.states))
    np.maximum.at(max_counts, mdp.pair_state, mdp.pair_counts)
    return Target(mdp, (mdp.pair_counts == max_counts[mdp.pair_state]).astype(float))


def _read_explicit_target(policy: Any, mdp: Mdp) -> Target:
    """Return the target of a list or a mapping with an entry per state. Entries of terminal states are ignored."""
    entry_states, entries, locator = values.read_keyed_values(policy, mdp.states, "state", "policy")
    _check_state_coverage(mdp, entry_states)
    action_lists = [_list_entry_actions(entry, mdp) for entry in entries]
    action_counts = np.fromiter(map(len, action_lists), np.intp, len(action_lists))
    is_nonterminal = ~mdp.terminal[entry_states]
    for index in np.flatnonzero((action_counts == 0) & is_nonterminal).tolist():
        if entries[index] is not None:
            raise build_input_error(locator(index), "an empty list allows no action; use null to allow any")
    if action_counts.max(initial=0) > 1:
        constrained_indices = np.flatnonzero((action_counts > 0) & is_nonterminal).tolist()
        _reject_probability_matrix(mdp, [action_lists[index] for index in constrained_indices])

    allowed_pairs = _find_allowed_pairs(mdp, entry_states, action_lists, action_counts, locator)
    is_unconstrained = np.bincount(mdp.pair_state[allowed_pairs], minlength=len(mdp.states)) == 0
    preference = is_unconstrained[mdp.pair_state].astype(float)
    np.maximum.at(preference, allowed_pairs, np.arange(len(allowed_pairs), 0, -1.0))  # earlier actions rank higher
    return Target(mdp, preference)


def _find_allowed_pairs(
    mdp: Mdp, entry_states: Ints, action_lists: list[Any], action_counts: Ints, locator: Locator
) -> Ints:
    """Return the pair index of each listed action of a nonterminal state, in input order.

    Args:
        mdp: The model.
        entry_states: The state index of each policy entry.
        action_lists: The action labels of each entry.
        action_counts: The length of each of `action_lists`.
        locator: Maps an entry index to its location.
    """
    entry_indices = np.repeat(np.arange(len(action_lists)), action_counts)
    action_column = [action for actions in action_lists for action in actions]
    labels, codes = values.read_labels(action_column, lambda index: locator(entry_indices[index]))
    is_nonterminal = ~mdp.terminal[entry_states[entry_indices]]
    entry_indices = entry_indices[is_nonterminal]
    codes = codes[is_nonterminal]
    state = entry_states[entry_indices]
    action = mdp.actions.find_indices(labels)[codes]
    pair = np.where(action < 0, -1, mdp.find_pairs(state, action))
    if (pair < 0).any():
        index = int(np.argmin(pair))
        available_actions = mdp.actions.select(mdp.pair_action[mdp.pair_state == state[index]])
        raise build_input_error(
            locator(entry_indices[index]),
            f"state {quote_value(mdp.states[state[index]])} has no action {quote_value(labels[codes[index]])}; "
            f"it has {quote_values(available_actions)}",
        )
    return pair


def _list_entry_actions(entry: Any, mdp: Mdp) -> Any:
    """Return the sequence of actions in a policy entry, which is empty for None."""
    if isinstance(entry, tuple) and make_label(entry) in mdp.actions.index_by_label:  # the action itself is a tuple
        return (entry,)
    if isinstance(entry, set | frozenset):
        return sorted(entry, key=str)
    if entry is None:
        return ()
    return entry if values.is_list(entry) else (entry,)


def _check_state_coverage(mdp: Mdp, entry_states: Ints) -> None:
    """Raise `InvalidInput` if a state in which the agent may have to act is not among `entry_states`."""
    is_missing = np.bincount(entry_states, minlength=len(mdp.states)) == 0
    if mdp.start is None:  # a state that only terminating transitions enter needs no entry
        has_continuing_arrival = mdp.continuation_matrix.sum(axis=0) > 0
        has_terminating_arrival = mdp.termination_matrix.sum(axis=0) != 0
        is_missing &= has_continuing_arrival | ~has_terminating_arrival
    missing_states = np.flatnonzero(is_missing & mdp.reachable)
    if len(missing_states):
        labels = quote_values(mdp.states.select(missing_states[:7]))
        raise build_input_error("policy", f"state {labels} has no entry; give an action, or null for any")


def _reject_probability_matrix(mdp: Mdp, rows: list[Any]) -> None:
    """Reject rows of action probabilities or masks, which would otherwise be read as sets of the labels 0 and 1."""
    widths = set(map(len, rows))
    if len(widths) != 1:
        return
    width = widths.pop()
    if not (width > 2 or width == len(mdp.actions) == 2):
        return
    if all(isinstance(cell, Real | np.bool_) and 0 <= float(cell) <= 1 for row in rows for cell in row):
        raise build_input_error(
            "policy",
            f"{quote_value(rows[0])} looks like a probability for each action, but an entry lists the allowed actions "
            "themselves. Give each state's action, as matrix.argmax(axis=1) does, or null for any",
        )


def check_max_return_lost(max_return_lost: float | None, task: Task) -> None:
    """Raise `InvalidInput` if `max_return_lost` is set and the policy is not "optimal"."""
    if max_return_lost is not None and not task.is_target_optimal:
        raise build_input_error("max_return_lost", 'this requires the policy "optimal", which it relaxes')


def get_original_reward(mdp: Mdp, where: str) -> Floats:
    """Return the original reward by transition, or raise `InvalidInput` at `where`, the key that requires it."""
    if mdp.reward is None:
        raise build_input_error(where, NO_ORIGINAL_REWARD_MESSAGE)
    return mdp.reward
