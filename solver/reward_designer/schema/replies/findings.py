"""Objects that designs, audits and errors have in common."""

from typing import Any

from pydantic import model_validator

from reward_designer.mdp.labels import Label, ModelState, State
from reward_designer.schema.replies.base import OmittedIfNone, Part


class StateAction(Part):
    """A state-action pair."""

    state: Label
    """The state's label."""
    action: Label
    """The action's label."""
    model: OmittedIfNone[int] = None
    """With `models`: the index of the state's model."""

    @model_validator(mode="before")
    @classmethod
    def _unpack_model_state(cls, fields: Any) -> Any:
        """Split a `ModelState` in `state` into the fields `state` and `model`."""
        state = fields.get("state") if isinstance(fields, dict) else None
        if isinstance(state, ModelState):
            return fields | {"state": state.state, "model": state.model}
        return fields

    @property
    def qualified_state(self) -> State:
        """The state's label, or with `models` its `ModelState`."""
        return self.state if self.model is None else ModelState(self.model, self.state)


class Tightest(StateAction):
    """The state, the forbidden action and the discount at which the action gap is smallest."""

    discount: float
    """The discount at which the gap is smallest."""


class Twin(StateAction):
    """A forbidden action that duplicates an allowed one."""

    same_as: Label
    """The allowed action that has the same transitions and features."""


class Excused(Part):
    """The actions and states that add no constraint. The lists are truncated; the counts are exact."""

    twin_count: int
    """The total number of duplicate actions."""
    twins: list[Twin]
    """Forbidden actions that duplicate an allowed one."""
    unreachable_count: int
    """The total number of unreachable states."""
    unreachable: list[State]
    """States that no policy reaches from a start state."""
    free_count: int = 0
    """The number of states in which the target allows every action."""


class Demand(StateAction):
    """A constraint: in `state`, `action` must have a higher Q-value than `over`."""

    over: Label
    """An alternative action in that state."""
    strict: bool
    """False if `over` is also allowed, and the constraint only follows from the choice of the reference policy."""


class Quantiles(Part):
    """Quantiles of a quantity over the posterior samples."""

    median: float
    """The 50% quantile."""
    high: float
    """The 95% quantile."""


class Outlook(Part):
    """A reward's performance on models sampled from the posterior of the transition counts. It is not a proof."""

    share_correct: float
    """The fraction of the sampled models on which the reward passes an audit."""
    return_lost: Quantiles | None
    """The own return lost on the sampled models. Null if the model has no own reward."""
    draws: int
    """The number of posterior samples."""
    untried_state_count: int
    """The number of states without an observed action that are not known to be terminal. They get the lowest
    possible value."""
    untried_pair_count: int
    """The number of unobserved state-action pairs whose action was observed in another state. They count as
    unavailable."""
