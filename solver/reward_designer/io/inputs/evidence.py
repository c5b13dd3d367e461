"""Rejection of tasks whose data cannot distinguish a correct reward from an incorrect one."""

import numpy as np

from reward_designer.errors import build_input_error, quote_values
from reward_designer.io.inputs.policy import get_original_reward
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.task import Task

MIN_SINGLETON_COUNT = 20  # fewer states with a single visit do not indicate a continuous state space


def check_evidence(task: Task, policy_keywords: set[str]) -> None:
    """Raise `InvalidInput` if the data leaves the reward unconstrained.

    Args:
        task: The task as read from the request.
        policy_keywords: Those of "optimal" and "observed" that its target was derived from. An explicit target may
            allow every action.
    """
    mdp = task.mdp
    if mdp.is_estimated:
        _check_singleton_fraction(mdp)
    has_forbidden_action = (~task.allowed & mdp.reachable[mdp.pair_state]).any()
    if has_forbidden_action:
        return
    action_counts = np.diff(mdp.pair_indptr)
    has_alternatives = (action_counts[mdp.reachable] > 1).any()
    if mdp.is_estimated and not has_alternatives:
        raise build_input_error(
            "mdp",
            "only one action was observed in each state, so no action can be forbidden and every reward would pass; "
            "log some other actions too",
        )
    if "observed" in policy_keywords:
        raise build_input_error(
            "policy",
            '"observed" forbids nothing, because the actions of each state were taken equally often; list the policy',
        )
    if "optimal" not in policy_keywords or not has_alternatives:
        return
    # In an exact model with a non-constant reward, ties are a property of the task, not a lack of data.
    if mdp.is_estimated or np.ptp(get_original_reward(mdp, "policy")) == 0:
        raise build_input_error("policy", f'"optimal" forbids nothing, because {_explain_ties(mdp)}')


def _check_singleton_fraction(mdp: Mdp) -> None:
    """Reject counts for which the Good-Turing estimate of the probability of an unseen state exceeds 1/2."""
    visit_counts = np.bincount(mdp.pair_state, mdp.pair_counts)
    singleton_count = int((visit_counts == 1).sum())
    step_count = int(visit_counts.sum())
    if singleton_count >= MIN_SINGLETON_COUNT and 2 * singleton_count > step_count:
        raise build_input_error(
            "mdp",
            f"{singleton_count:,} of the {step_count:,} steps are from a state that occurs only once, so they do not "
            "estimate a model; put continuous states into bins, use coarser bins, or log more steps",
        )


def _explain_ties(mdp: Mdp) -> str:
    """Return why all actions are optimal under the original reward, and the remedy."""
    assert mdp.reward is not None
    is_untried = mdp.counts.is_untried if mdp.counts else np.zeros_like(mdp.terminal)
    cause = "all the actions of each state have the same value"
    if np.ptp(mdp.reward) == 0:
        cause = f"every step has the same reward, {mdp.reward[0]:g}"
        if not mdp.termination_probability[~is_untried[mdp.next_state]].any():
            cause = f"no episode terminated and {cause}"
    if not mdp.is_estimated:
        return f"{cause}; check the model's own reward"
    remedy = "collect steps that reach the goal, with finer bins or a better policy"
    if is_untried.any():
        untried_states = mdp.states.select(np.flatnonzero(is_untried)[:4])
        remedy += f"; or list state {quote_values(untried_states, 3)} as terminal, if it is"
    return f"{cause}; {remedy}"
