"""From a reduced problem and its options to the best weights, over targets, supports and reference policies."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reward_designer.arrays import Floats, Mask
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.mdp.features import Features
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize import sparsity
from reward_designer.optimize.bisection import minimize_discount
from reward_designer.optimize.cutting_planes import check_feasibility
from reward_designer.optimize.distance import minimize_distance
from reward_designer.optimize.gap import maximize_gap
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.newton import estimate_discount
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import Status
from reward_designer.optimize.tabular.context import TabularContext, TabularRelaxation, TabularResult
from reward_designer.optimize.tabular.large_models import list_strategies
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.optimize.tabular.pruning import find_dependent_states
from reward_designer.optimize.tabular.reference_search import Optimizer, search_references
from reward_designer.optimize.tabular.references import improve_reference
from reward_designer.optimize.tabular.targets import iterate_problems

INITIAL_IMPROVEMENT_STEPS = 2  # choose the first reference of a bisection, and replace its first trials
MIN_TERM_FRACTION = 1e-3  # of the median term: smaller terms cost as much to change, which keeps the LP well scaled
QUICK_REFERENCE_SOLVES = 6

type TabularHistory = SearchHistory[TabularMargins]


def solve_design(
    problem: DesignProblem,
    options: DesignOptions,
    budget: Budget,
    history: TabularHistory | None = None,
    candidates: Iterable[Floats] = (),
    is_quick: bool = False,
) -> TabularResult | None:
    """Find the best weights for a problem that has constraints.

    Args:
        problem: The reduced problem.
        options: The objective, and the constraints on the weights.
        budget: The deadline.
        history: Receives each certificate, so that a caller has the best one if time runs out.
        candidates: Weights whose targets to try, if `options` has a return constraint and `problem` is infeasible.
        is_quick: Whether to spend only a few LPs on other references.

    Returns:
        A feasible result; or else that of maximizing the gap; or None if duplicate actions rule out any gap.
    """
    failure = None
    for alternative in iterate_problems(problem, options, candidates, budget):
        build_context = partial(_build_context, alternative, options.high, budget, is_quick)
        source = TabularMargins.from_problem(alternative)
        if math.isinf(options.nonzero_limit):
            search = _prepare_search(build_context(options.bounds), source, options, history)
            result = _complete_search(search, search.solve_first(), options, history)
        else:
            result = _solve_sparse(build_context, source, options, history)
        if result.status is Status.FEASIBLE:
            return result
        failure = failure or result
    return failure


def maximize_gap_over_references(
    context: TabularContext, relaxation: TabularRelaxation, low: float, history: TabularHistory | None = None
) -> TabularResult:
    """Find the largest gap from `low` up, starting from the reference and the cuts of `relaxation`."""
    search = _prepare_gap_search(context, relaxation, low, history)
    return search_references(context, search.solve_first(), search.optimize)


def find_feasible_weights(source: TabularMargins, options: DesignOptions, budget: Budget) -> TabularCertificate | None:
    """Find any weights that satisfy `options`, with little effort, and if possible for the reference of `source`."""
    if math.isinf(options.nonzero_limit):
        context = TabularContext.from_problem(source.problem, options.bounds, options.high, budget)
        result = check_feasibility(Relaxation(context, source), options.low)
        if result.certificate or (result.infeasibility and not len(find_dependent_states(result.infeasibility))):
            return result.certificate
    searched = solve_design(source.problem, options.to_feasibility_problem(), budget)
    return searched.feasible_certificate if searched else None


def compute_change_costs(features: Features, original: Floats) -> Floats:
    """Return each weight's coefficient in a repair's L1 distance from `original`.

    Indicators share one unit, so their coefficients are 1. A named feature's change is relative to its weight, which
    does not depend on its unit; a weight of 0 is measured like the median term.
    """
    if features.are_indicators:
        return np.ones(len(original))
    sizes, median_size = features.compute_term_sizes(original)
    return features.magnitudes / np.where(sizes > 0, sizes, median_size).clip(min=MIN_TERM_FRACTION * median_size)


@dataclass(frozen=True)
class _Search:
    """One objective, ready to be optimized for the initial reference and then for others."""

    context: TabularContext
    solve_first: Callable[[], TabularResult]
    optimize: Optimizer
    gap_context: TabularContext | None = None  # for maximizing the gap instead, if the initial reference is infeasible


def _build_context(
    problem: DesignProblem, high: float, budget: Budget, is_quick: bool, bounds: Floats
) -> TabularContext:
    context = TabularContext.from_problem(problem, bounds, high, budget)
    if not is_quick:
        return context
    limits = {"enumerate_references": False, "is_thorough": False}
    return replace(context, strategy=replace(context.strategy, **limits, max_reference_solves=QUICK_REFERENCE_SOLVES))


def _prepare_search(
    context: TabularContext, source: TabularMargins, options: DesignOptions, history: TabularHistory | None
) -> _Search:
    """Choose the initial reference and the optimizer for the objective of `options`."""
    if options.search_discount:
        estimate = options.low / 2
        for _ in range(INITIAL_IMPROVEMENT_STEPS if source.problem.has_choice else 0):
            solution, source = improve_reference(context, source, estimate)
            newton_step = estimate_discount(solution, context)
            estimate = options.low if newton_step is None else min(newton_step, options.low)
        strategies = list_strategies(context)
        bisect = partial(
            minimize_discount, limit=options.low, tolerance=options.tolerance, strategies=strategies, history=history
        )
        return _Search(
            context, partial(bisect, Relaxation(context, source), initial_discount=estimate), bisect, context
        )
    if options.original is None:
        return _prepare_gap_search(context, Relaxation(context, source), options.low, history)

    center = np.clip(options.original, *context.scaling.bounds)
    source = source.adapt_reference(center, source.problem.mdp.discount, context.budget)
    costs = context.scaling.scale_rows(compute_change_costs(source.problem.task.features, options.original))
    repair = partial(minimize_distance, center=center, costs=costs / np.median(costs), low=options.low, history=history)
    simplex_context = context.prefer_simplex()
    return _Search(simplex_context, partial(repair, Relaxation(simplex_context, source)), repair, context)


def _prepare_gap_search(
    context: TabularContext, relaxation: TabularRelaxation, low: float, history: TabularHistory | None
) -> _Search:
    if relaxation.source.problem.has_choice:
        _, source = improve_reference(context, relaxation.source, low)
        if source is not relaxation.source:
            relaxation = Relaxation(context, source)
    optimize = partial(maximize_gap, low=low, history=history)
    return _Search(context, partial(optimize, relaxation), optimize)


def _complete_search(
    search: _Search, first: TabularResult, options: DesignOptions, history: TabularHistory | None
) -> TabularResult:
    """Improve on `first` with other references. If it is infeasible, start from the one with the largest gap."""
    if search.gap_context and not first.certificate:
        relaxation = Relaxation(search.gap_context, first.relaxation.source)
        fallback = maximize_gap_over_references(search.gap_context, relaxation, options.low, history)
        if not fallback.feasible_certificate:
            return fallback
        first = search.optimize(Relaxation(search.context, fallback.relaxation.source), None)
        if not first.certificate:  # the largest gap exceeds `min_gap` by too little to optimize anything else
            return fallback
    final_discount = options.tolerance if options.search_discount else -math.inf
    return search_references(search.context, first, search.optimize, final_discount)


def _solve_sparse(
    build_context: Callable[[Floats], TabularContext],
    source: TabularMargins,
    options: DesignOptions,
    history: TabularHistory | None,
) -> TabularResult:
    """Choose one or two supports of at most `options.nonzero_limit` weights, and return the best design on them."""

    def restrict(support: Mask) -> TabularContext:
        return build_context(options.bounds * support + 0.0)

    def compute_distance(result: TabularResult) -> float:
        if options.original is None or not result.feasible_certificate:
            return math.inf
        changes = np.abs(result.feasible_certificate.weights - options.original)
        return float(compute_change_costs(features, options.original) @ changes)

    context = build_context(options.bounds)
    unrestricted = maximize_gap_over_references(context, Relaxation(context, source), options.low, history)
    if not unrestricted.feasible_certificate:
        return unrestricted
    source = unrestricted.relaxation.source
    features = source.problem.task.features
    max_count = int(options.nonzero_limit)
    supports = [sparsity.find_minimal_support(context, source, max_count, options.low)]
    if options.original is not None:  # the largest original terms, with and without the minimal support
        term_sizes = np.clip(options.original, *options.bounds) * features.magnitudes
        priorities = np.where(supports[0], np.inf, term_sizes), term_sizes
        supports = [sparsity.select_largest(priority, options.bounds, max_count) for priority in priorities]

    results = []
    for support in supports:
        extended = sparsity.extend_support(restrict, source, options.bounds, support, max_count, options.low)
        search = _prepare_search(restrict(extended), source, options, history)
        results.append(_complete_search(search, search.solve_first(), options, history))
    return min(results, key=compute_distance)
