"""Validation of a saved reward against the transition table of the wrapped environment."""

from typing import Any

import numpy as np

from reward_designer.budget import Limits
from reward_designer.environments.reward_functions import FeatureReward
from reward_designer.errors import InvalidInput, build_input_error
from reward_designer.io.inputs.gymnasium import describe_environment
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.rewards import check_payouts, find_listed_transitions
from reward_designer.io.inputs.saved_reward import SavedReward
from reward_designer.io.inputs.wrappers import get_start_probabilities
from reward_designer.mdp.labels import make_label
from reward_designer.mdp.model import Mdp
from reward_designer.tolerances import MAX_DISCOUNT

DYNAMICS_REMEDY = "Design it for this environment, or pass other_dynamics=True if the difference is intended"


def check_dynamics(env: Any, saved_reward: SavedReward) -> None:
    """Raise `InvalidInput` if the transition table of `env` differs from the one that `saved_reward` was designed for.

    Plain rows have no fingerprint. Each must be possible in `env`, and rows that cover every reachable state-action
    pair must also cover every reachable transition.
    """
    mdp = read_mdp(describe_environment(env, check_rewards=False) | {"discount": MAX_DISCOUNT}, Limits())
    is_listed = np.zeros(len(mdp.pair), dtype=bool)
    try:
        if saved_reward.has_payouts and len(saved_reward.payouts[0]) == 4:
            is_listed = find_listed_transitions(saved_reward.payouts, mdp, "reward")
        elif saved_reward.rows:
            RewardTable.read(saved_reward.rows, "reward").compute_weights(mdp)
    except InvalidInput as error:
        raise build_input_error("reward", f"is not for this environment ({error}). {DYNAMICS_REMEDY}") from None
    is_reachable = mdp.reachable[mdp.source_state]
    lists_every_pair = np.isin(mdp.pair[is_reachable], mdp.pair[is_listed]).all()
    lacks_outcomes = lists_every_pair and not is_listed[is_reachable].all()
    has_fingerprint = bool(saved_reward.keys.get("fingerprint"))
    if lacks_outcomes or (has_fingerprint and not _matches_fingerprint(saved_reward, mdp)):
        raise build_input_error(
            "reward",
            f"was designed for other transitions than this environment's, so its guarantee does not apply. "
            f"{DYNAMICS_REMEDY}",
        )


def check_feature_function(env: Any, saved_reward: SavedReward, reward_function: FeatureReward) -> None:
    """Raise `InvalidInput` if `reward_function` disagrees with the payouts of `saved_reward`.

    The check applies only if `env` has the transition table that the reward was designed for.
    """
    if not (saved_reward.has_payouts and saved_reward.keys.get("fingerprint")):
        return
    table = {"gymnasium": env.unwrapped.P, "start": get_start_probabilities(env.unwrapped), "discount": MAX_DISCOUNT}
    mdp = read_mdp(table, Limits())
    if not _matches_fingerprint(saved_reward, mdp):
        return
    states = mdp.states.originals
    weighted_sums = np.zeros(len(mdp.pair))
    for index in np.flatnonzero(mdp.reachable[mdp.source_state]):
        action = mdp.actions.originals[mdp.pair_action[mdp.pair[index]]]
        transition = states[mdp.source_state[index]], action, states[mdp.next_state[index]]
        weighted_sums[index] = reward_function.compute_reward(*transition)
    check_payouts(saved_reward, mdp, weighted_sums)


def _matches_fingerprint(saved_reward: SavedReward, mdp: Mdp) -> bool:
    """Return whether the reward's fingerprint is that of `mdp`, with or without its unreachable states.

    An explored model lacks the unreachable states of the environment's table.
    """
    payout_states = {make_label(row[0]) for row in saved_reward.payouts} if saved_reward.has_payouts else set()
    is_covered = mdp.reachable | np.array([state in payout_states for state in mdp.states])
    fingerprints = mdp.compute_fingerprint(is_covered), mdp.compute_fingerprint()
    return saved_reward.keys["fingerprint"] in fingerprints
