"""The reply of `design`."""

# Pydantic copies mutable defaults.
# ruff: noqa: RUF012

from collections.abc import Sequence
from typing import Annotated, Any, override

import numpy as np
from pydantic import Field, SkipValidation

from reward_designer.arrays import Floats
from reward_designer.errors import build_input_error
from reward_designer.mdp.features import FeatureDomain
from reward_designer.mdp.labels import State
from reward_designer.schema.replies.base import OmittedIfNone, Part, Reward, UnvalidatedOptional
from reward_designer.schema.replies.findings import Excused, Outlook, Tightest
from reward_designer.schema.requests import Payouts


class Change(Part):
    """A weight that differs from `closest_to`."""

    feature: str
    """The feature's name."""
    before: float
    """The weight in `closest_to`."""
    after: float
    """The weight in the reply."""


class FeatureExpectations(Part):
    """The discounted feature expectations (the paper's D), with shape (states, features), at two discounts."""

    states: list[State]
    """The states, in row order."""
    subjective: SkipValidation[list[list[float]]]
    """The matrix at the subjective discount."""
    objective: SkipValidation[list[list[float]]]
    """The matrix at the objective discount."""


class Design(Reward):
    """A reward that is proven to teach the target, on the request's model, at every discount of an interval."""

    reward: SkipValidation[list[float]]
    """The weights."""
    features: SkipValidation[list[str]]
    """The feature names, in the order of `reward`."""
    on: FeatureDomain
    """When a feature is rewarded. `state`: on acting from a state, and
    once in a terminal state, one step after arriving; an environment returns it on arriving, as in `payouts`, which
    has the same optimal policy. `next_state`: on arriving. `state_action`, `transition`: on that pair or transition."""
    indicators: bool = False
    """True if there is an indicator feature for each state, state-action pair or transition, named after it."""
    subjective_discount: float
    """The lower endpoint of the discount interval over which `action_gap` is proven."""
    discount: float
    """The objective discount."""
    safe_up_to: float | None = None
    """The upper endpoint of the discount interval over which `action_gap` is proven."""
    holds_up_to: float | None = None
    """The discount up to which the action gap is proven to remain positive."""
    action_gap: float | None
    """A proven lower bound on the gap over the interval, tight to 1e-6. Null if no action is forbidden."""
    tightest: Tightest | None
    """Where the gap is smallest. Null if no action is forbidden."""
    minimal: bool
    """True if it is proven that no reward has a subjective discount lower by more than `tolerance`."""
    lower_bound: float | None = None
    """From the discount search: a lower bound on the subjective discount of any reward. Null if none is proven."""
    return_lost: UnvalidatedOptional[float] = None
    """With `max_return_lost`: the own return that this reward's worst optimal policy loses, at the objective
    discount."""
    estimate: OmittedIfNone[Outlook] = None
    """For an estimated model: the posterior evaluation. The proof applies only to the point estimate."""
    endless_state_count: int = 0
    """The total number of non-terminating states."""
    endless_states: list[State] = []
    """In an episodic task: the states from which this reward's optimal policy never terminates; truncated."""
    excused: Excused
    """The actions and states that add no constraint."""
    fingerprint: str | None = None
    """A hash of the transitions to which the proof applies. `DesignedReward` checks its environment against it. Null
    for an estimated model, or for several models."""
    changes: Annotated[OmittedIfNone[list[Change]], Field(repr=False)] = None
    """With `closest_to`: the weights that changed, the largest change first."""
    payouts: UnvalidatedOptional[Payouts] = None
    """Rows [state, action, next_state, reward]: the reward of each transition. With `models`, a fifth column has the
    model's index."""
    feature_expectations: Annotated[OmittedIfNone[FeatureExpectations], Field(repr=False)] = None
    """The feature expectations, if `include` lists them."""

    @property
    def weights(self) -> dict[str, float]:
        """The weights by feature name."""
        return dict(zip(self.features, self.reward, strict=True))

    @override
    def to_table(self, payouts: bool = False) -> tuple[list[str], Sequence[Any]]:
        if payouts:
            return super().to_table(payouts)
        return ["feature", "weight"], list(zip(self.features, self.reward, strict=True))

    def to_numpy(self, by_action: bool = False) -> Floats:
        """Return the weights, with shape (features,), or with `by_action` the expected reward of each pair.

        The latter has shape (states, actions), as `from_arrays` takes it. It is -inf for an unavailable action, and 0
        in a terminal state.
        """
        weights = np.array(self.reward)
        if not by_action:
            return weights
        if not self.subject:
            raise build_input_error("by_action", "this reply does not contain its model; use to_frame(payouts=True)")
        mdp = self.subject.task.mdp
        transition_rewards = self.subject.task.features.compute_payouts(weights)
        rewards = np.where(mdp.terminal[:, None], 0, np.full(len(mdp.actions), -np.inf))
        rewards[mdp.pair_state, mdp.pair_action] = mdp.compute_expectation(transition_rewards)
        return rewards
