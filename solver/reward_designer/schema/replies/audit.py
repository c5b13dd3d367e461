"""The replies of `audit` and of `shape`, which contains an audit."""

# Pydantic copies mutable defaults.
# ruff: noqa: RUF012

from typing import Annotated, Any

from pydantic import Field, SkipValidation

from reward_designer.mdp.labels import Label, ModelState, State
from reward_designer.schema.exports import build_data_frame
from reward_designer.schema.replies.base import OmittedIfNone, Part, Reply, Reward
from reward_designer.schema.replies.findings import Excused, Outlook, StateAction, Tightest
from reward_designer.schema.requests import Payouts


class WrongState(StateAction):
    """A state in which the Q-value of the forbidden `action` is at least that of the best allowed action."""

    instead_of: Label
    """The best allowed action."""
    by: float
    """The Q-value of `action` minus that of `instead_of`."""


class Loop(Part):
    """A recurrent set of states that includes a forbidden action."""

    states: list[Label]
    """The states, in the order of a walk through the loop; truncated."""
    actions: list[Label]
    """The action taken in each of those states."""
    model: OmittedIfNone[int] = None
    """With `models`: the model's index."""
    size: int
    """The total number of states in the loop."""
    reward_per_step: float
    """The average reward per step in the loop."""
    beats_finishing: bool | None
    """Whether the reward's optimal policy stays in the loop instead of terminating. Null if it cannot terminate."""

    def qualify_state(self, state: Label) -> State:
        """Return `state`, or with `models` its `ModelState` in this loop's model."""
        return state if self.model is None else ModelState(self.model, state)


class ModelAudit(Part):
    """The audit's result for one of several models."""

    correct: bool
    """The audit's `correct`, for this model."""
    return_lost: float | None
    """The audit's `return_lost`, for this model."""


class Behavior(Part):
    """The reward's optimal policy."""

    actions: list[StateAction]
    """The action in each visited state, in breadth-first order from the most probable start state; truncated."""
    mean_episode_length: float | None
    """The expected number of steps in an episode. Null if an episode may never terminate."""


class Audit(Reply):
    """A comparison of a reward's optimal policies with the target policy."""

    correct: bool
    """Whether the gap at the objective discount is positive; with `max_return_lost`, whether `return_lost` is within
    it. If the request has `min_gap`, the gap must also reach that. False if the audit is `circular`."""
    circular: bool = False
    """True if the model's own reward was audited against its own optimal policy, which every reward would pass."""
    behavior: OmittedIfNone[Behavior] = None
    """If the audit is `circular`: that optimal policy, to compare with the intended one."""
    return_lost: float | None = None
    """The optimal own return from the start states, minus that of this reward's worst optimal policy. With `models`,
    the maximum over the models."""
    models: OmittedIfNone[list[ModelAudit]] = None
    """With `models`: the result for each, in the request's order."""
    estimate: OmittedIfNone[Outlook] = None
    """For an estimated model: the posterior evaluation. The other keys apply only to the point estimate."""
    holds_up_to: float | None = None
    """If `correct`: the highest discount, at most 0.9999, up to which the action gap is proven to remain positive."""
    action_gap: float | None = None
    """The action gap at the objective discount. Null if no action is forbidden."""
    discount: float
    """The objective discount."""
    subjective_discount: float | None
    """The lowest discount from which the gap is proven to be at least `min_gap`. Null if `action_gap` is below it."""
    discount_needed: float | None = None
    """If `action_gap` is below `min_gap`: the lowest higher discount at which the gap reaches it, if there is one."""
    interval_gap: float | None = None
    """If the request has a `subjective_discount`: the minimum gap from there to the objective discount, or null if
    that is not positive."""
    tightest: Tightest | None = None
    """Where the gap is smallest at the objective discount."""
    wrong_state_count: int = 0
    """The total number of states in which a forbidden action is optimal."""
    wrong_states: list[WrongState] = []
    """Those states, the largest violation first; truncated."""
    loop_count: int = 0
    """The total number of loops detected."""
    loops: list[Loop] = []
    """The loops, the highest reward per step first; truncated."""
    endless_state_count: int
    """The total number of non-terminating states."""
    endless_states: list[State]
    """In an episodic task: the states from which the target policy never terminates; truncated."""
    excused: Excused
    """The actions and states that add no constraint."""

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of `wrong_states`."""
        columns = ["state", "action", "instead_of", "by"]
        if self.models:
            columns.append("model")
        rows = ([getattr(wrong_state, column) for column in columns] for wrong_state in self.wrong_states)
        return build_data_frame(columns, rows)


class Witness(Part):
    """A walk that proves that a bonus is not potential-based."""

    steps: Payouts
    """The walk's transitions, each with its bonus; truncated."""
    is_loop: bool
    """True for a cycle. False if the walk's sum is inconsistent with that of another path from its first state."""
    pays: float
    """The discounted sum of the bonus along the walk."""
    should_pay: float
    """The same sum under the unique potential that fits the bonus on the shortest path from each state."""


class Shaped(Reward):
    """A reward with shaping or a bonus added, and its audit."""

    payouts: Annotated[SkipValidation[Payouts], Field(repr=False)]
    """Rows [state, action, next_state, reward] of the reward with the shaping or bonus added."""
    potential_based: bool
    """Whether the added term is potential-based, and so changes no optimal policy."""
    potential: Annotated[SkipValidation[dict[str, float] | list[dict[str, float]] | None], Field(repr=False)]
    """The potential that was applied, or recovered from the bonus: by state, in a list for several models."""
    zeroed_terminals: list[State]
    """The terminal states whose nonzero potential was set to 0."""
    note: str
    """A description of the result."""
    witness: Witness | None
    """The counterexample, for a bonus that is not potential-based."""
    fingerprint: str | None = None
    """A hash of the transitions to which the audit applies."""
    audit: Audit
    """The audit of the shaped reward."""
