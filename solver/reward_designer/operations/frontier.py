"""`frontier`: the largest gap, and its reward, at each of several subjective discounts."""

from itertools import pairwise
from typing import Any

import numpy as np

from reward_designer.budget import Budget, check_limit
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.bounds import read_bounds
from reward_designer.io.inputs.task import read_task
from reward_designer.learning.simulator import Simulator
from reward_designer.learning.statistics import build_curve
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.operations.refusals import build_refusal
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.tabular.context import TabularContext
from reward_designer.optimize.tabular.design import maximize_gap_over_references
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.schema.replies import Frontier, Point, Stats, Subject
from reward_designer.schema.requests import MAX_DISCOUNT_COUNT, FrontierRequest


def frontier(request: FrontierRequest, budget: Budget) -> Frontier:
    """Return a point for each of the request's discounts."""
    task = read_task(request, budget)
    mdp = task.mdp
    discounts = _read_discounts(request.discounts, mdp)
    options = DesignOptions(
        read_bounds(request, task.features), mdp.discount, max(mdp.discount, request.safe_up_to or 0)
    )
    problem = DesignProblem.from_task(task)
    simulator = request.learner and Simulator(problem, request.learner, budget)
    if simulator:
        simulator.check_size(len(discounts))
    certificates = _maximize_gaps(problem, options, discounts, budget) if problem.has_constraints else {}

    def build_point(low: float) -> Point:
        gap = 0.0 if problem.has_constraints else None
        weights = None if problem.has_constraints else np.clip(0, *options.bounds)
        if certificate := certificates.get(low):
            gap = certificate.gap.bound
            weights = certificate.weights
        curve = None
        if simulator and weights is not None:
            budget.report_progress("simulate", f"Learning at the subjective discount {low:g}")
            curve = build_curve(simulator.run_learner(task.features.compute_payouts(weights)), mdp)
        return Point(
            subjective_discount=low,
            action_gap=gap,
            reaches_min_gap=gap is None or gap >= task.min_gap,
            reward=None if weights is None else weights.tolist(),
            mistakes=curve.mistakes.last if curve else None,
            regret=curve.regret if curve else None,
        )

    return Frontier(
        points=[build_point(low) for low in discounts],
        features=task.features.names,
        on=task.features.on,
        discount=mdp.discount,
        stats=Stats.from_budget(budget),
        subject=Subject(task),
    )


def _maximize_gaps(
    problem: DesignProblem, options: DesignOptions, discounts: list[float], budget: Budget
) -> dict[float, TabularCertificate]:
    """Return the certificate for each discount that has a gap, or raise a refusal if no discount could have one.

    The discounts are solved in descending order, so that each starts from the cuts and the reference of the last.
    """
    context = TabularContext.from_problem(problem, options.bounds, options.high, budget)
    if len(problem.infeasible_states):
        raise build_refusal(problem, options, None, budget)
    certificates = {}
    descending = sorted(set(discounts), reverse=True)
    relaxation = Relaxation(context, TabularMargins.from_problem(problem))
    for i, low in enumerate(descending):
        budget.report_progress("frontier", f"Point {i + 1} of {len(descending)}", i / len(descending))
        result = maximize_gap_over_references(context, relaxation, low)
        relaxation = result.relaxation
        if not context.options.has_cheap_cuts:  # inactive cuts would accumulate
            relaxation = Relaxation.from_active_cuts(context, relaxation.source, result.solution)
        if result.certificate:
            certificates[low] = result.certificate
        elif result.is_exhaustive:
            break  # lower discounts have no gap either
    if not certificates:
        result = maximize_gap_over_references(context, relaxation, options.low)
        if not result.certificate:
            raise build_refusal(problem, options, result, budget)

    # The reference search is a heuristic, so weights from a lower discount may also be the best for a higher one.
    for lower, low in pairwise(descending[::-1]):
        below = certificates.get(lower)
        if below and (low not in certificates or below.gap.bound > certificates[low].gap.bound):
            verifier = context.build_verifier(below.source, below.weights, low)
            certificates[low] = verifier.certify(below.gap.bound / 2) or below
    return certificates


def _read_discounts(value: Any, mdp: Mdp) -> list[float]:
    """Return the listed discounts or, for a count, that many evenly spaced ones up to the objective discount."""
    if values.is_list(value) and len(value):
        check_limit(MAX_DISCOUNT_COUNT, len(value), "discounts")
        discounts: list[float] = values.read_numbers(value, values.build_item_locator("discounts")).tolist()
        for i, discount in enumerate(discounts):
            if not 0 <= discount <= mdp.discount:
                raise build_input_error(f"discounts[{i}]", f"{discount:g} is not between 0 and the objective discount")
        return discounts
    count = None if isinstance(value, str) else values.to_label(value)
    if not isinstance(count, int) or count < 1:
        raise build_input_error("discounts", f"expected a list of discounts or a count, not {quote_value(value)}")
    check_limit(MAX_DISCOUNT_COUNT, count, "discounts")
    return [*(round(mdp.discount * i / count, 12) for i in range(1, count)), mdp.discount]
