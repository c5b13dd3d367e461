"""The replies of the operations that simulate a learner: `simulate`, `frontier` and `tune`."""

# Pydantic copies mutable defaults.
# ruff: noqa: RUF012

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, SkipValidation

from reward_designer.mdp.features import FeatureDomain
from reward_designer.schema.exports import build_data_frame
from reward_designer.schema.replies.base import Part, Reply
from reward_designer.schema.replies.design import Design
from reward_designer.schema.requests import Learner


class Estimate(Part):
    """A mean over the runs, and its 95% confidence interval."""

    mean: float
    """The mean over the runs."""
    low: float
    """The lower confidence limit."""
    high: float
    """The upper confidence limit."""

    def is_significantly_lower(self, other: Self) -> bool:
        """Return whether `other.mean - self.mean` exceeds the root sum of squares of the intervals' half-widths."""
        return other.mean - self.mean > math.hypot(self.high - self.mean, other.high - other.mean)


class Band(Part):
    """A mean over the runs and its 95% confidence interval, at each checkpoint."""

    mean: list[float]
    """The means over the runs."""
    low: list[float]
    """The lower confidence limits."""
    high: list[float]
    """The upper confidence limits."""

    @property
    def last(self) -> Estimate:
        """The estimate at the last checkpoint."""
        return Estimate(mean=self.mean[-1], low=self.low[-1], high=self.high[-1])


class Curve(Part):
    """The learning curves of a learner on one reward."""

    steps: list[int]
    """The step count at each checkpoint."""
    correct_actions: Band
    """The cumulative number of steps at which the greedy action was allowed."""
    mistakes: Band
    """The cumulative number of steps at which the greedy action was forbidden."""
    greedy_return: Band | None
    """The greedy policy's discounted return from the start, under the model's own reward if it has one."""
    regret: Estimate
    """The normalized regret of that return, averaged over the checkpoints: 0 for an optimal policy, 1 for a random
    policy or worse. If the target is not optimal for the own reward, or there is none, the return counts -1 for each
    forbidden action."""


def _build_curve_frame(curves: Mapping[str, Curve]) -> Any:
    """Return a pandas DataFrame in long format, with a row per reward, measure and checkpoint."""
    rows: list[tuple[Any, ...]] = []
    for reward_name, curve in curves.items():
        for measure, band in curve:
            if isinstance(band, Band):
                checkpoints = zip(curve.steps, band.mean, band.low, band.high, strict=True)
                rows.extend((reward_name, measure, *checkpoint) for checkpoint in checkpoints)
    return build_data_frame(["reward", "measure", "step", "mean", "low", "high"], rows)


class Simulation(Reply):
    """The learning curves of one learner on several rewards."""

    curves: dict[str, Curve]
    """The learning curves, by reward name."""
    learner: Learner
    """The learner, with its defaults resolved."""

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of the curves, with a row per reward, measure and checkpoint."""
        return _build_curve_frame(self.curves)


class Point(Part):
    """The reward with the largest action gap at one subjective discount."""

    subjective_discount: float
    """The lower endpoint of the discount interval."""
    action_gap: float | None
    """A proven lower bound, as in a design. 0 if no reward has a positive gap; null if no action is forbidden."""
    reaches_min_gap: bool
    """Whether the gap is at least `min_gap`."""
    reward: Annotated[SkipValidation[list[float] | None], Field(repr=False)]
    """The weights. Null if no reward has a positive gap."""
    mistakes: Estimate | None
    """The number of forbidden greedy actions, if the request has a `learner`."""
    regret: Estimate | None = None
    """The normalized regret, if the request has a `learner`."""


class Frontier(Reply):
    """The largest action gap as a function of the subjective discount."""

    points: list[Point]
    """A point per subjective discount, in the request's order."""
    features: SkipValidation[list[str]]
    """The feature names, in the order of each point's `reward`."""
    on: FeatureDomain
    """When a feature is rewarded, as in a design."""
    discount: float
    """The objective discount."""

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row per point; `regret` and `mistakes` are means."""
        rows = (
            (
                point.subjective_discount,
                point.action_gap,
                point.reaches_min_gap,
                point.regret.mean if point.regret else None,
                point.mistakes.mean if point.mistakes else None,
            )
            for point in self.points
        )
        return build_data_frame(["subjective_discount", "action_gap", "reaches_min_gap", "regret", "mistakes"], rows)


class Comparison(Part):
    """A comparison of the tuned reward with baseline rewards, on held-out seeds."""

    verdict: str
    """A description of the result."""
    regret: dict[str, Estimate]
    """The regret of `tuned`; of `least_discount`, unless its search timed out; and of `own`, if the model has one."""
    mistakes: dict[str, Estimate]
    """The number of forbidden greedy actions, for the same rewards as `regret`."""
    as_good_or_better: list[str]
    """The baselines that teach the target, and are not significantly worse than the tuned reward."""
    better: list[str] = []
    """The baselines in `as_good_or_better` that are significantly better than the tuned reward."""
    curves: Annotated[dict[str, Curve], Field(repr=False)]
    """The learning curves, for the same rewards as `regret`."""
    candidates: int
    """The number of candidate rewards evaluated."""
    learner: Learner
    """The learner, with its defaults resolved."""

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of the curves, in the format of `Simulation.to_frame`."""
        return _build_curve_frame(self.curves)


class Tuned(Design):
    """The verified reward on which the learner performed best."""

    comparison: Comparison
    """The comparison with the baseline rewards."""
