"""Parsing of an existing reward for a task: weights, payout rows, a saved reply, or the original reward."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import linalg

from reward_designer.arrays import Floats, Mask
from reward_designer.errors import InvalidInput, build_input_error, quote_value, quote_values
from reward_designer.io.inputs import values
from reward_designer.io.inputs.features import read_weights
from reward_designer.io.inputs.policy import get_original_reward
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.saved_reward import PAYOUT_TOLERANCE, SavedReward, WeightTable, is_reply
from reward_designer.mdp.features import Features
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.task import Task

# Both are relative to the largest absolute payout.
FIT_RESIDUAL_TOLERANCE = 1e-9
FIT_ZERO_TOLERANCE = 1e-12


def read_reward(reward: Any, task: Task, where: str) -> tuple[Task, Floats]:
    """Parse a reward in any form. None means "own", the original reward.

    Returns:
        `task` with the reward's features, and a weight for each of them. Payout rows and the original reward become a
        single feature of weight 1.
    """
    if isinstance(reward, str) and reward != "own":
        raise build_input_error(where, f'expected weights, payouts or "own", not {quote_value(reward)}')
    if reward is None or isinstance(reward, str):
        return build_payout_task(task, get_original_reward(task.mdp, where))
    if is_reply(reward):
        return _read_saved_reward(SavedReward.read(reward, where), task)
    if values.is_list(reward) and len(reward) and values.is_list(reward[0]):
        table = RewardTable.read(reward, where, task.mdp.is_union)
        weights = table.compute_weights(task.mdp)
        if table.on == "transition":
            return build_payout_task(task, weights)
        return replace(task, features=Features.from_indicators(task.mdp, table.on)), weights
    return task, read_weights(reward, task.features, where)


def read_transition_rewards(reward: Any, task: Task, where: str) -> Floats:
    """Parse a reward in any form, and return its payout on each transition."""
    task, weights = read_reward(reward, task, where)
    return task.features.compute_payouts(weights)


def build_payout_task(task: Task, *terms: Floats) -> tuple[Task, Floats]:
    """Return `task` with a feature for each of `terms`, which are payouts by transition, and weights of 1.

    The terms are not summed into one feature, because the rounding tolerance depends on the magnitude of each.
    """
    return replace(task, features=Features.from_payouts(task.mdp, *terms)), np.ones(len(terms))


def _read_saved_reward(saved: SavedReward, task: Task) -> tuple[Task, Floats]:
    """Use the weights if their features are available, because weights transfer between models; else the payouts."""
    if saved.has_indicators:
        indicators = Features.from_indicators(task.mdp, saved.on)
        return replace(task, features=indicators), _select_weights(saved, indicators)
    features = task.features
    if features.are_indicators or saved.weights.keys().isdisjoint(features.names):
        return build_payout_task(task, _read_complete_payouts(saved, task.mdp))
    if features.on != saved.on:
        raise build_input_error(saved.where, f'it has on="{saved.on}", but features.on is "{features.on}"')
    feature_names = set(features.names)
    missing_names = [name for name, weight in saved.weights.items() if weight and name not in feature_names]
    if missing_names:
        raise build_input_error(
            saved.where,
            f"has a nonzero weight for {quote_values(missing_names)}, which features does not name; "
            "add each to features, with the value 0 where it does not occur",
        )
    weights = _select_weights(saved, features)
    if _has_payouts_for_model(saved, task.mdp):
        check_payouts(saved, task.mdp, features.compute_payouts(weights))
    return task, weights


def _select_weights(saved: SavedReward, features: Features) -> Floats:
    """Return the saved weight of each feature.

    A feature without one gets 0 if it is 0 on every reachable transition. Otherwise that is an error, except that a
    reward designed on an estimated model gives its minimum weight to unseen indicators.
    """
    get_weight = WeightTable(saved.weights, saved.where).get_weight if saved.has_indicators else saved.weights.get
    weights = np.array([get_weight(name) for name in features.names], dtype=float)  # None becomes NaN
    is_missing = np.isnan(weights)
    mdp = features.mdp
    is_active = mdp.reachable[mdp.source_state] @ features.absolute.by_transition > 0
    missing_indices = np.flatnonzero(is_missing & is_active)
    can_use_minimum = saved.has_indicators and saved.is_estimated and len(missing_indices) < is_active.sum()
    if len(missing_indices) and not can_use_minimum:
        names = quote_values(features.names[index] for index in missing_indices)
        raise build_input_error(saved.where, f"has no weight for {names}; design it on models that have these features")
    return np.where(is_missing, is_active * min(saved.weights.values()), weights)


def _read_complete_payouts(saved: SavedReward, mdp: Mdp) -> Floats:
    """Return a reply's payouts by transition. Unlike plain rows, they must cover every reachable transition."""
    features_remedy = "give the features of its weights"
    if saved.weights and not saved.has_payouts:
        remedy = f'{features_remedy}, or request its payouts with include: ["payouts"]'
    else:
        is_listed = find_listed_transitions(saved.payouts, mdp, saved.where)
        if is_listed[mdp.reachable[mdp.source_state]].all():
            return _compute_saved_payouts(saved, mdp)
        remedy = features_remedy if saved.weights else "shape the reward on this model"
    raise build_input_error(saved.where, f"this reply has no payouts for these transitions; {remedy}")


def _compute_saved_payouts(saved: SavedReward, mdp: Mdp) -> Floats:
    """Return the payout of each transition of `mdp`, or 0 if `saved` has no row for it."""
    return RewardTable.read(saved.payouts, saved.where, mdp.is_union).compute_payouts(mdp)


def find_listed_transitions(rows: Any, mdp: Mdp, where: str) -> Mask:
    """Return, by transition, whether it has a payout row. A row for an impossible transition is an error."""
    table = RewardTable.read(rows, where, mdp.is_union)
    return replace(table, rewards=np.ones(len(rows))).compute_payouts(mdp) > 0


def _has_payouts_for_model(saved: SavedReward, mdp: Mdp) -> bool:
    """Return whether `saved` has payouts, and they are for the transitions of `mdp`."""
    if not saved.has_payouts:
        return False
    if saved.keys.get("fingerprint") == mdp.compute_fingerprint():
        return True
    if len(saved.payouts) != len(mdp.pair):
        return False
    try:
        return bool(find_listed_transitions(saved.payouts, mdp, saved.where).all())
    except InvalidInput:  # a row is for a transition of another model
        return False


def check_payouts(saved: SavedReward, mdp: Mdp, weighted_sums: Floats) -> None:
    """Reject a reward whose payouts differ from `weighted_sums`, its weighted features by transition of `mdp`."""
    payouts = _compute_saved_payouts(saved, mdp)
    is_mismatch = np.abs(payouts - weighted_sums) > PAYOUT_TOLERANCE * np.abs(weighted_sums).max()
    indices = np.flatnonzero(is_mismatch & mdp.reachable[mdp.source_state])
    if len(indices):
        row = mdp.build_rows(payouts, indices[:1])[0]
        raise saved.build_mismatch_error(row[:3], row[3], weighted_sums[indices[0]])


def read_reward_to_repair(reward: Any, task: Task, keep_features: bool, where: str) -> tuple[Task, Floats]:
    """Parse a reward to repair.

    Args:
        reward: The reward, in any form.
        task: The task as read from the request.
        keep_features: Whether to express the reward in the features of `task`. Otherwise the reward's features are
            used, or an indicator per transition if it has only payouts.
        where: The location of `reward`.

    Returns:
        `task` with the features to repair, and the reward's weight for each of them.
    """
    reward_task, weights = read_reward(reward, task, where)
    reward_features = reward_task.features
    has_task_features = reward_features.on == task.features.on and reward_features.names == task.features.names
    if not reward_features.are_payouts and (has_task_features or not keep_features):
        return reward_task, weights
    features = task.features if keep_features else Features.from_indicators(task.mdp, "transition")
    fitted_weights = _fit_weights(reward_features.compute_payouts(weights), features, where)
    return replace(task, features=features), fitted_weights


def _fit_weights(payouts: Floats, features: Features, where: str) -> Floats:
    """Return weights that reproduce `payouts` on each transition if possible, and otherwise in expectation per pair."""
    mdp = features.mdp
    if features.on == "transition" and features.are_one_hot:
        return payouts
    expected_payouts = mdp.compute_expectation(payouts)
    systems = []  # linear systems (matrix, right-hand side), in order of preference
    if features.on == "state":  # weights that give the same expected reward when received on acting from the state
        terminal_features = mdp.discount * mdp.termination_matrix @ features.by_terminal_state
        systems.append((features.by_pair + terminal_features, expected_payouts))
    systems.append((features.by_transition, payouts))
    systems.append((features.expected_payout_matrix, expected_payouts))

    scale = np.abs(payouts).max()
    for matrix, right_hand_side in systems:
        weights = linalg.lsqr(matrix, right_hand_side, atol=1e-15, btol=1e-15, conlim=1e15, iter_lim=2000)[0]
        if np.abs(matrix @ weights - right_hand_side).max() <= FIT_RESIDUAL_TOLERANCE * scale:
            rounded_weights = np.array([float(f"{weight:.12g}") for weight in weights])
            return np.where(np.abs(weights) > FIT_ZERO_TOLERANCE * scale, rounded_weights, 0.0)
    raise build_input_error(where, "these features cannot express this reward; omit features")
