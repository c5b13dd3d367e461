"""The request of each operation. The docstrings are the descriptions in the OpenAPI document.

Pydantic validates the keys and the scalar values. Bulk values are declared with `SkipValidation`, for the JSON
schema only; `io.inputs` validates them column by column, which is faster.
"""

# Pydantic copies mutable defaults.
# ruff: noqa: RUF012

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, SkipValidation

from reward_designer.mdp.features import FeatureDomain
from reward_designer.mdp.labels import Label, State
from reward_designer.schema.validation import Schema as Schema
from reward_designer.tolerances import MAX_DISCOUNT

MAX_DISCOUNT_COUNT = 200
MAX_MODEL_COUNT = 10_000
DEFAULT_MIN_GAP = 0.01


def _normalize_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to a Python scalar and an integral float to an int, for strict validation."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


NormalizeScalar = BeforeValidator(_normalize_scalar)
Discount = Annotated[float, Field(ge=0, le=MAX_DISCOUNT), NormalizeScalar]
PositiveDiscount = Annotated[float, Field(gt=0, le=MAX_DISCOUNT), NormalizeScalar]
PositiveFloat = Annotated[float, Field(gt=0, le=1e50), NormalizeScalar]
ReturnLoss = Annotated[float, Field(ge=0, le=1e50), NormalizeScalar]
Count = Annotated[int, Field(ge=1, le=10**15), NormalizeScalar]

Weights = list[float] | dict[str, float]
Range = tuple[float, float]
Payouts = list[tuple[Label, Label, Label, float] | tuple[Label, Label, Label, float, int]]
Transitions = list[tuple[Label, Label, Label, float] | tuple[Label, Label, Label, float, float]]
Counts = list[
    tuple[Label, Label, Label, int]
    | tuple[Label, Label, Label, int, float]
    | tuple[Label, Label, Label, int, float | None, bool]
]
Outcomes = list[tuple[float, Label, float, bool]]
NestedTransitions = dict[str, dict[str, dict[str, float | tuple[float, float]] | Label]]
RewardRows = list[tuple[Label, float]] | list[tuple[Label, Label, float]] | Payouts
Layout = Literal["SAS", "ASS", "SSA"]
AllowedActions = Label | list[Label] | None
Policy = list[AllowedActions] | dict[str, AllowedActions] | Literal["optimal", "observed"]
StateValues = list[float] | dict[str, float]
Reward = Weights | RewardRows | Literal["own"] | dict[str, Any]  # the dict is a reply or a saved reward
FeatureEntry = tuple[Label, Label, float] | tuple[Label, Label, Label, float] | tuple[Label, Label, Label, Label, float]


class Dense(Schema):
    """An MDP as arrays. States and actions are numbered from 0."""

    layout: Layout
    """The axis order. A is the action, the first S the state, and the second S the next state."""
    probabilities: SkipValidation[list[list[list[float]]]]
    """The transition probabilities. A row of zeros marks an action that is unavailable in its state."""
    rewards: SkipValidation[list[float] | list[list[float]] | list[list[list[float]]] | None] = None
    """The model's own reward, with shape (states,), (states, actions), or that of `probabilities`."""


class MdpAttributes(Schema):
    """The properties of an MDP other than its transitions and rewards."""

    discount: PositiveDiscount
    """The objective discount."""
    states: SkipValidation[list[Label] | None] = None
    """The state order. By default ascending if all are integers, else that of first appearance."""
    actions: SkipValidation[list[Label] | None] = None
    """The action order, with the same default as `states`."""
    terminal: SkipValidation[list[Label]] = []
    """The terminal states. Their transitions and their entries in `policy` are ignored."""
    start: SkipValidation[list[Label] | dict[str, float] | None] = None
    """The start states, or their probabilities. States that are unreachable from them add no constraint."""
    coordinates: SkipValidation[dict[str, tuple[float, float]] | list[tuple[float, float]] | None] = None
    """State → [x, y], for the maps in reports."""


class MdpSpec(MdpAttributes):
    """A tabular MDP. Give exactly one of `transitions`, `counts`, `gymnasium` and `dense`."""

    transitions: SkipValidation[Transitions | NestedTransitions | list[dict[str, Any]] | None] = None
    """Rows [state, action, next_state, probability], with the model's own reward as an optional fifth column. Or an
    object for each row; or state → action → next state → probability."""
    rewards: SkipValidation[RewardRows | dict[str, Any] | None] = None
    """The model's own reward, if `transitions` has none: by state, by state and action, or by transition, as rows or
    as nested objects. Omitted entries are 0."""
    counts: SkipValidation[Counts | None] = None
    """Rows [state, action, next_state, count], with the mean reward as an optional fifth column, and as a sixth
    whether the episode terminated. The model is estimated from these transition counts."""
    gymnasium: SkipValidation[dict[str, dict[str, Outcomes] | list[Outcomes]] | list[list[Outcomes]] | None] = None
    """`env.unwrapped.P`: state → action → [probability, next_state, reward, terminated]."""
    dense: Dense | None = None
    """Arrays of probabilities and rewards."""


class FeatureSpec(Schema):
    """The features in which a reward is linear. With `on` alone: an indicator per state, pair or transition."""

    on: FeatureDomain = "state"
    """When a feature is rewarded. `state`: on acting from a state, and once in a terminal state, one step after
    arriving. `next_state`: on arriving. `state_action`, `transition`: on that state-action pair or transition."""
    names: SkipValidation[list[Label] | None] = None
    """The names of the features in `matrix` or `entries`."""
    matrix: SkipValidation[list[list[float]] | None] = None
    """The feature values, with shape (states, names)."""
    entries: SkipValidation[list[FeatureEntry] | None] = None
    """Rows [state, name, value], [state, action, name, value] or [state, action, next_state, name, value]."""


class Learner(Schema):
    """A tabular learning algorithm, its hyperparameters, and the number and length of its runs."""

    algorithm: Literal["q_learning", "r_max"] = "q_learning"
    """Tabular Q-learning, or R-max."""
    steps: Count | None = None
    """Steps per run. The default is 100 per state-action pair, between 2,000 and 1,000,000."""
    runs: Annotated[int, Field(ge=2, le=10_000), NormalizeScalar] = 30
    """The number of independent runs, over which the curves are averaged."""
    seed: Annotated[int, Field(ge=0, lt=2**63), NormalizeScalar] = 0
    """The random seed. Equal seeds give equal runs."""
    alpha: Annotated[float, Field(gt=0, le=1), NormalizeScalar] = 0.1
    """Q-learning's step size."""
    epsilon: Annotated[float, Field(ge=0, le=1), NormalizeScalar] = 0.1
    """Q-learning's probability of a random action (ε-greedy exploration)."""
    initial_q: Annotated[float, Field(ge=-1e50, le=1e50), NormalizeScalar] = 0.0
    """Q-learning's initial Q-value for every state-action pair."""
    known_after: Annotated[int, Field(ge=1, le=10**6), NormalizeScalar] = 5
    """R-max's number of visits after which a state-action pair is known."""
    episode_limit: Count = 1000
    """The number of steps after which an episode is truncated. The learner still bootstraps from the last state."""

    @property
    def description(self) -> str:
        """The algorithm's display name, for summaries."""
        return {"q_learning": "tabular Q-learning", "r_max": "tabular R-max"}[self.algorithm]


class Model(Schema):
    """An MDP, its target policy, and the features of the reward."""

    mdp: SkipValidation[MdpSpec | None] = None
    """The states, actions and transitions."""
    policy: SkipValidation[Policy | None] = None
    """The target policy. By state: an action, a list of allowed actions, or null for any. Or "optimal", the optimal
    actions under the model's own reward; or "observed", the most frequent actions in its transition counts."""
    features: SkipValidation[FeatureSpec | None] = None
    """The features in which the reward is linear. The default is an indicator per state."""


class Request(Model):
    """The keys that every operation takes."""

    models: SkipValidation[list[Model] | None] = None
    """Instead of `mdp`: several models that use one weight vector, matched by feature name. The request's `policy` and
    `features` are the defaults for each model."""
    min_gap: PositiveFloat | None = None
    """The minimum acceptable action gap. The default is 0.01, except that without it any positive gap passes an audit
    and leaves `closest_to` unchanged."""
    time_limit: PositiveFloat | None = None
    """The time limit in seconds. The service's default is 60, or 3,600 for a job."""


class BoundedRequest(Request):
    """The keys of the operations that optimize weights."""

    bounds: SkipValidation[Range | dict[str, Range] | None] = None
    """[lower, upper] for every weight, or by feature name. The default is [-1, 1]; with `closest_to`, bounds that
    contain its weights."""
    signs: SkipValidation[dict[str, Literal[1, -1]] | None] = None
    """Feature name → 1 or -1: the weight is at least, or at most, 0."""
    safe_up_to: PositiveDiscount | None = None
    """Require the action gap up to this discount, for a learner whose discount is higher than the model's. The default
    is the objective discount; for `tune` it is 0.999, if that is feasible."""


class DesignRequest(BoundedRequest):
    """Find the reward with the largest action gap, at a fixed subjective discount or at the minimum one."""

    subjective_discount: Discount | None = None
    """Solve at this discount instead of searching for the minimum. For an estimated model the default is the
    objective discount, where the gap is largest, unless `tolerance` is set, which enables the search."""
    tolerance: Annotated[float, Field(ge=1e-9, le=1), NormalizeScalar] | None = None
    """The absolute tolerance of the minimum discount. The default is 1e-4 up to 1,000 states, and 0.01 above."""
    closest_to: SkipValidation[Reward | None] = None
    """Minimize the distance to this reward; "own" is the model's own reward. Named features keep their signs,
    and their changes are measured relative to their weights."""
    max_nonzero: Count | None = None
    """The maximum number of nonzero weights."""
    max_return_lost: ReturnLoss | None = None
    """With the policy "optimal": accept any policy that loses at most this much own return from the start states."""
    include: Annotated[
        list[Literal["payouts", "feature_expectations", "holds_up_to"]], Field(strict=False, fail_fast=True)
    ] = []
    """Optional keys to add to the reply."""


class RewardRequest(Request):
    """The keys of the operations that analyze an existing reward."""

    reward: SkipValidation[Reward | None] = None
    """Weights, rows [state, action, next_state, reward], or a design's reply. The default is the model's own reward."""
    subjective_discount: Discount | None = None
    """Also verify the minimum action gap from this discount to the objective discount, as `interval_gap`."""


class AuditRequest(RewardRequest):
    """Check whether a reward teaches the target policy."""

    max_return_lost: ReturnLoss | None = None
    """With the policy "optimal": the reward is correct if its `return_lost` is at most this."""


class ShapeRequest(RewardRequest):
    """Add potential-based shaping to a reward, or test whether a bonus is potential-based. Give one of the two."""

    potential: SkipValidation[StateValues | list[StateValues] | Literal["distance", "optimal"] | None] = None
    """Values by state, in a list for several models; "distance", which increases toward `goal`; or "optimal", the
    reward's optimal value function."""
    goal: SkipValidation[list[State] | None] = None
    """The goal states for "distance". The default is the terminal states with the highest reward on arrival."""
    scale: PositiveFloat = 1.0
    """The factor by which the potential or the bonus is multiplied."""
    bonus: SkipValidation[Reward | None] = None
    """Instead of `potential`: a bonus to add and to test, in any form that `reward` takes."""


class FrontierRequest(BoundedRequest):
    """Find the largest gap at each of several subjective discounts."""

    discounts: SkipValidation[list[Discount] | Annotated[int, Field(ge=1, le=MAX_DISCOUNT_COUNT)]] = 10
    """The subjective discounts, or a number of them to space evenly up to the objective discount."""
    learner: Learner | None = None
    """If set, the reward of each point is also evaluated with this learner."""


class SimulateRequest(Request):
    """Run a learner on several rewards."""

    rewards: SkipValidation[dict[str, Reward]]
    """By name: weights, rows [state, action, next_state, reward], or "own"."""
    learner: Learner = Field(default_factory=Learner)
    """The learner to simulate. The default is Q-learning."""


class TuneRequest(DesignRequest):
    """Find the verified reward on which a learner performs best. Use it for training."""

    learner: Learner = Field(default_factory=Learner)
    """The learner to tune for. The default is Q-learning."""
    objective: Literal["regret", "mistakes"] = "regret"
    """The metric to minimize: the return lost during learning, or the number of forbidden greedy actions."""
    candidates: Count | None = None
    """The maximum number of candidate rewards. The search stops earlier if it stalls."""


class ConvertOptions(Schema):
    """The properties of an MDP that its file or environment does not specify."""

    discount: PositiveDiscount | None = None
    terminal: SkipValidation[list[Label] | None] = None
    start: SkipValidation[list[Label] | None] = None
    layout: Layout | None = None
    """The axis order of an array whose shape is ambiguous."""
    part: Literal["policy", "features", "reward", "potential"] | None = None
    """For `convert`: the file contains this part of a request instead of a model."""

    @property
    def mdp_overrides(self) -> dict[str, Any]:
        """The options that are set and are also keys of `mdp`."""
        return {key: value for key, value in self if value is not None and key in MdpAttributes.model_fields}
