"""A model's original reward ("own" in the API), when it is given separately from its transitions."""

from typing import Any

from reward_designer.budget import Budget
from reward_designer.errors import build_input_error
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.policy import is_optimal_keyword
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.rewards import read_transition_rewards
from reward_designer.io.inputs.task import read_unchecked_task
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import RewardRequest


def attach_original_reward(mdp: Mdp, own_reward: Any) -> Mdp:
    """Return `mdp` with `own_reward`, in any form that `mdp.rewards` accepts, as its original reward."""
    if mdp.reward is not None:
        raise build_input_error("own_reward", "the model has rewards already; remove those, or omit own_reward")
    return mdp.replace_reward(RewardTable.read(own_reward, "own_reward").compute_payouts(mdp))


def use_reward_as_original[R: RewardRequest](request: R, budget: Budget) -> R:
    """Return `request` with its `reward` as the original reward, if the policy is "optimal" and the model has none."""
    has_explicit_reward = request.reward is not None and not isinstance(request.reward, str)
    if not is_optimal_keyword(request.policy) or request.mdp is None or not has_explicit_reward:
        return request
    mdp = read_mdp(request.mdp, budget.limits)
    if mdp.reward is not None:
        return request.model_copy(update={"mdp": mdp})
    # The optimal policy is not defined yet, so the features are read with a target that allows every action.
    unconstrained_request = request.model_copy(update={"mdp": mdp, "policy": [None] * len(mdp.states)})
    task = read_unchecked_task(unconstrained_request, budget)
    mdp = mdp.replace_reward(read_transition_rewards(request.reward, task, "reward"))
    return request.model_copy(update={"mdp": mdp, "reward": "own"})
