"""The parts that several replies share, in the user's labels."""

from typing import TypedDict

import numpy as np

from reward_designer.analysis.posterior import PosteriorEvaluation
from reward_designer.arrays import Floats, Mask
from reward_designer.budget import Budget
from reward_designer.constraints.source import Gap
from reward_designer.mdp.labels import State
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.schema.replies import MAX_LIST_LENGTH, Excused, Outlook, Quantiles, Tightest, Twin


class EndlessStates(TypedDict):
    """The keys of a reply that list the states from which an episode never terminates."""

    endless_state_count: int
    endless_states: list[State]


def build_tightest(problem: DesignProblem, gap: Gap) -> Tightest:
    """Return the state, forbidden action and discount at which `gap` is attained."""
    state, action = problem.get_pair_labels(gap.constraint_id)
    return Tightest(state=state, action=action, discount=gap.discount)


def build_excused(problem: DesignProblem) -> Excused:
    """Return the duplicate actions and the states that put no constraint on the reward."""
    mdp = problem.mdp
    duplicate_pairs = np.flatnonzero(problem.duplicates.is_excused)
    duplicates = []
    for pair in duplicate_pairs[:MAX_LIST_LENGTH]:
        state, action = mdp.get_pair_labels(pair)
        _, allowed_action = mdp.get_pair_labels(problem.duplicates.exact_representative[pair])
        duplicates.append(Twin(state=state, action=action, same_as=allowed_action))
    unreachable = np.flatnonzero(~mdp.reachable & ~mdp.terminal)
    return Excused(
        twin_count=len(duplicate_pairs),
        twins=duplicates,
        unreachable_count=len(unreachable),
        unreachable=mdp.states.select(unreachable[:MAX_LIST_LENGTH]),
        free_count=int(problem.task.target.is_unconstrained.sum()),
    )


def find_endless_states(mdp: Mdp, pairs: Mask) -> EndlessStates:
    """Return the reachable states from which `pairs` never terminate; none if no episode of `mdp` can terminate."""
    never_terminates = np.isinf(mdp.compute_steps_to_termination(pairs[mdp.pair]))
    states = np.flatnonzero(mdp.reachable & never_terminates & mdp.termination_probability.any())
    return {"endless_state_count": len(states), "endless_states": mdp.states.select(states[:MAX_LIST_LENGTH])}


def compute_environment_fingerprint(mdp: Mdp) -> str | None:
    """Return the fingerprint of a single exact model, the only kind that can be an environment's."""
    return None if mdp.is_estimated or mdp.is_union else mdp.compute_fingerprint()


def build_estimate(problem: DesignProblem, weights: Floats, max_loss: float | None, budget: Budget) -> Outlook | None:
    """Return how `weights` perform on posterior samples of an estimated model; None for an exact one."""
    mdp = problem.mdp
    if not mdp.counts:
        return None
    posterior = PosteriorEvaluation.from_weights(problem.task, weights, ~problem.is_mistake, max_loss, budget)
    losses = posterior.return_losses
    quantiles = None
    if losses is not None:
        quantiles = Quantiles(median=np.median(losses), high=np.quantile(losses, 0.95, method="higher"))
    return Outlook(
        share_correct=posterior.is_correct.mean(),
        return_lost=quantiles,
        draws=len(posterior.is_correct),
        untried_state_count=int(mdp.counts.is_untried.sum()),
        untried_pair_count=int((~mdp.terminal).sum()) * len(mdp.actions) - len(mdp.pair_state),
    )
