"""Binary search for the lowest discount from which some weights reach `min_gap`.

The constraints hold on the whole interval from that discount up, so feasibility is monotone in it. Newton steps
inside the bracket speed the search up.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.errors import SolverFailed
from reward_designer.optimize.bracket import DISCOUNT_DECIMALS, Bracket
from reward_designer.optimize.cutting_planes import Iterate
from reward_designer.optimize.gap import maximize_gap
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.newton import estimate_discount
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import OptimizeResult, Status

MAX_NEWTON_STEPS = 25  # after these, every trial is the midpoint
ROUGH_SOLVE_MIN_STEP = 0.02  # a trial that is this far from the last is not yet the solution
ROUGH_SOLVE_TOLERANCE = 5e-4  # as a fraction of `min_gap`
MAX_CUT_DISTANCE = 0.25  # expensive cuts are added only within this relative distance of the estimated solution
MIN_DECIDABLE_SURPLUS = 4  # times the solver accuracy; a gap that is nearer to `min_gap` takes many cuts to verify

type Strategy[S: ConstraintSource] = Callable[[Relaxation[S], Bracket[S]], Iterator[OptimizeResult[S]]]
"""Yields the result of each trial discount, and finds the bracket updated when it resumes."""


def minimize_discount[S: ConstraintSource](
    relaxation: Relaxation[S],
    incumbent: GapCertificate[S] | None = None,
    *,
    limit: float,
    tolerance: float,
    initial_discount: float | None = None,
    strategies: Sequence[Strategy[S]] = (),
    history: SearchHistory[S] | None = None,
) -> OptimizeResult[S]:
    """Find the lowest feasible discount, to within `tolerance`.

    Args:
        relaxation: Of the constraints. It keeps the cuts that are added.
        incumbent: If given, only discounts at least `tolerance` under its own are tried.
        limit: The highest discount to try.
        tolerance: The final width of the bracket.
        initial_discount: An estimate of the solution. Without one, the first trial is the highest.
        strategies: Cheaper ways to narrow the bracket, which run in order before cutting planes.
        history: Receives each certificate.
    """
    if incumbent:
        limit = max(round(incumbent.low - tolerance, DISCOUNT_DECIMALS), 0.0)
    may_be_zero = _can_be_feasible_at_zero(relaxation)
    leave_room = not relaxation.context.options.has_cheap_cuts
    bracket = Bracket(-tolerance if may_be_zero else 0.0, limit, tolerance, leave_room, history, trial_discount=limit)
    if initial_discount is not None:
        bracket.trial_discount = bracket.choose_trial(0.0 if may_be_zero else initial_discount)

    for strategy in *strategies, _step_with_cutting_planes:
        for result in strategy(relaxation, bracket):
            bracket.update(result)
        if bracket.last_solution and bracket.is_closed:
            break

    below = bracket.infeasible_result or result
    is_at_lower_end = below.infeasibility is not None and below.infeasibility.low == bracket.lower
    return OptimizeResult(
        relaxation, below.solution, bracket.certificate, below.infeasibility if is_at_lower_end else None
    )


def _step_with_cutting_planes[S: ConstraintSource](
    relaxation: Relaxation[S], bracket: Bracket[S]
) -> Iterator[OptimizeResult[S]]:
    """Close the bracket with one cutting-plane iteration per trial, then maximize the gap at its upper end."""
    context = relaxation.context
    options = context.options
    is_gap_maximal = False
    for trial_count in count(1):
        low = bracket.trial_discount
        is_far = not bracket.last_solution or abs(low - bracket.last_solution.low) > ROUGH_SOLVE_MIN_STEP
        is_rough = is_far and options.use_blocks and not options.has_cheap_cuts
        iterate = Iterate(relaxation, relaxation.solve(low, tolerance=ROUGH_SOLVE_TOLERANCE if is_rough else 0.0))
        result = iterate.evaluate(context.min_gap)
        yield result

        estimate = estimate_discount(iterate.solution, context) if trial_count < MAX_NEWTON_STEPS else None
        is_near = estimate is not None and (options.has_cheap_cuts or abs(estimate - low) < MAX_CUT_DISTANCE * low)
        if result.certificate:
            is_gap_maximal = result.certificate.gap.bound >= iterate.sufficient_gap
            if is_near and not is_gap_maximal:
                iterate.add_cuts()
        elif result.status is Status.INFEASIBLE:
            if is_near and not bracket.is_closed:
                iterate.add_cuts()
            if estimate is None and not bracket.certificate:
                estimate = bracket.limit  # find out whether any discount is feasible
        elif is_near or estimate is None or not bracket.is_near(estimate):
            can_retry = _refine_undecided(iterate, bracket, is_rough, trial_count)
            if can_retry and not is_near:
                continue  # with no estimate to follow, stay until this trial is decided
        if bracket.is_closed:
            break
        bracket.trial_discount = bracket.choose_trial(estimate)

    if bracket.certificate and not is_gap_maximal:
        with suppress(SolverFailed):  # the certificate in hand is valid, if slightly short of the largest gap
            wider = maximize_gap(relaxation, low=bracket.upper, history=bracket.history).certificate
            if wider and wider.gap.bound >= bracket.certificate.gap.bound:
                yield replace(result, certificate=wider)


def _refine_undecided[S: ConstraintSource](
    iterate: Iterate[S], bracket: Bracket[S], is_rough: bool, trial_count: int
) -> bool:
    """Tighten the relaxation after an undecided trial, and return whether the same discount is worth another one."""
    relaxation = iterate.relaxation
    context = relaxation.context
    has_changed = iterate.add_cuts() or is_rough
    min_surplus = MIN_DECIDABLE_SURPLUS * context.scaling.accuracy * context.scaling.unit
    if iterate.solution.duals.gap_bound < context.min_gap + min_surplus and bracket.shift_grid(iterate.solution.low):
        return False
    if trial_count <= context.options.max_trial_count and (has_changed or relaxation.advance_solver()):
        return True
    bracket.lower = iterate.solution.low  # without a certificate, so the result is not proven minimal
    return False


def _can_be_feasible_at_zero[S: ConstraintSource](relaxation: Relaxation[S]) -> bool:
    """Return False if some strict constraint's row is 0 at the discount 0, as a random projection shows."""
    weights = 1 + np.random.default_rng(0).random(len(relaxation.context.scaling.bounds[0]))
    return bool(relaxation.source.compute_margins(weights, 0.0)[relaxation.source.is_strict].all())
