"""Computation of a report's data. This is the only step of a report that runs the verifier and policy iteration."""

from dataclasses import dataclass

import numpy as np

from reward_designer.analysis.action_gaps import compute_gap_curve, find_max_discount
from reward_designer.arrays import Floats
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.errors import RewardDesignerError
from reward_designer.mdp.task import Task
from reward_designer.schema.errors import DeadlineExceeded
from reward_designer.schema.replies import Audit, Design, Reply, Shaped
from reward_designer.tolerances import HIGH_DISCOUNT

ANALYSIS_TIMEOUT_SECONDS = 20  # per analysis; the report omits one that times out

type Outcome = Reply | RewardDesignerError


@dataclass(frozen=True, eq=False)
class GapCurve:
    """A reward's action gap as a function of the discount."""

    discounts: Floats  # shape (points,), ascending
    gaps: Floats  # shape (points,)
    min_gap: float
    verified_interval: tuple[float, float] | None  # the discounts over which the gap is proven


@dataclass(frozen=True, eq=False)
class ReportData:
    """The input of `render_report`."""

    outcome: Outcome  # for a design, with `holds_up_to` computed
    gap_curve: GapCurve | None


def compute_report_data(outcome: Outcome) -> ReportData:
    """Run the analyses that the report on `outcome` shows, and that the outcome does not contain."""
    completed_outcome = _add_max_discount(outcome) if type(outcome) is Design else outcome
    plotted_outcome = get_plotted_outcome(outcome)
    reply = plotted_outcome.audit if isinstance(plotted_outcome, Shaped) else plotted_outcome
    subject = getattr(plotted_outcome, "subject", None)
    gap_curve = None
    if isinstance(reply, Design | Audit) and reply.tightest and subject and subject.weights is not None:
        gap_curve = _sample_gap_curve(reply, subject.task, subject.weights)
    return ReportData(completed_outcome, gap_curve)


def get_plotted_outcome(outcome: Outcome) -> Outcome:
    """Return the best design of a timeout that has one, and otherwise `outcome`."""
    if isinstance(outcome, DeadlineExceeded) and outcome.best:
        return outcome.best
    return outcome


def _add_max_discount(design: Design) -> Design:
    """Return `design` with `holds_up_to` maximized, which the operation does only on request."""
    subject = design.subject
    if not design.tightest or not subject or subject.weights is None:
        return design
    verified_discount = design.holds_up_to or design.discount
    try:
        max_discount = find_max_discount(
            subject.task, subject.weights, verified_discount, Budget(ANALYSIS_TIMEOUT_SECONDS)
        )
    except BudgetExpired:
        return design
    return design.model_copy(update={"holds_up_to": max_discount})


def _sample_gap_curve(reply: Design | Audit, task: Task, weights: Floats) -> GapCurve | None:
    """Compute the action gap of `weights` on a grid of discounts, or return None on a timeout."""
    lower = reply.subjective_discount
    upper = reply.discount
    if isinstance(reply, Design) and reply.safe_up_to:
        upper = reply.safe_up_to
    max_discount = max(upper, HIGH_DISCOUNT) if reply.holds_up_to else upper
    point_count = int(np.clip(1e6 / len(task.mdp.pair), 8, 80))  # fewer points for models with many transitions
    grid = 1 - np.linspace(1, np.sqrt(1 - max_discount), point_count) ** 2  # denser near 1
    reported_discounts = [lower or 0, reply.discount, upper]
    if reply.tightest:
        reported_discounts.append(reply.tightest.discount)
    discounts = np.union1d(grid, reported_discounts).clip(0, max_discount)
    try:
        gaps = compute_gap_curve(task, weights, discounts, Budget(ANALYSIS_TIMEOUT_SECONDS))
    except BudgetExpired:
        return None
    return GapCurve(discounts, gaps, task.min_gap, None if lower is None else (lower, upper))
