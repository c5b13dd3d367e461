"""Local search over reference policies, with restarts and pruning. Finding the best reference is NP-hard."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

from reward_designer.arrays import Ints
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.errors import SolverFailed
from reward_designer.optimize.objectives import MinDistance
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.result import Status
from reward_designer.optimize.tabular import references
from reward_designer.optimize.tabular.context import TabularContext, TabularRelaxation, TabularResult, TabularSolution
from reward_designer.optimize.tabular.pruning import OpenReferences
from reward_designer.optimize.tabular.strategy import MAX_STALL_SOLVES

MIN_ALLOWED_DUAL_FRACTION = 0.02  # with less of the dual values on allowed pairs, the reference is locally optimal
MIN_RELATIVE_IMPROVEMENT = 1e-3  # that dropping those constraints must bring, before a large model is searched

type Optimizer = Callable[[TabularRelaxation, TabularCertificate | None], TabularResult]
"""Optimizes one reference's relaxation. Its result has a certificate only if that improves on the given incumbent."""


def search_references(
    context: TabularContext, first: TabularResult, optimize: Optimizer, final_discount: float = -math.inf
) -> TabularResult:
    """Try to improve on `first` with other references, for as long as the strategy allows.

    Args:
        context: For the relaxations of the other references.
        first: The result of the initial reference.
        optimize: Solves the problem for one reference.
        final_discount: A certificate from this discount or a lower one ends the search.

    Returns:
        The best result, or else `first`. If it `is_exhaustive`, its infeasibility certificate covers every reference.
    """
    problem = first.relaxation.source.problem
    strategy = context.strategy
    budget = context.budget
    incumbent = first
    initial_solve_count = improved_solve_count = budget.lp_solves
    is_limited_by_reference = cache(partial(_is_limited_by_reference, context))

    def can_continue() -> bool:
        if incumbent.certificate and incumbent.certificate.low <= final_discount:
            return False
        if strategy.enumerate_references:
            return True
        if budget.lp_solves >= initial_solve_count + strategy.max_reference_solves:
            return False
        if incumbent.status is not Status.FEASIBLE:
            return True
        is_promising = strategy.is_thorough or (
            strategy.max_stall_solves > 0 and is_limited_by_reference(incumbent.solution)
        )
        return is_promising and budget.lp_solves < improved_solve_count + strategy.max_stall_solves

    def iterate_nearby() -> Iterator[Ints]:
        if problem.reference_count > references.MAX_IMPROVEMENT_STEPS:  # or enumerating them takes no more LPs
            yield from references.iterate_neighbors(context, incumbent.solution)

    def iterate_distant() -> Iterator[Ints]:
        restart_count = 0 if strategy.enumerate_references else strategy.max_reference_solves
        for restart in islice(references.iterate_restarts(context, first.relaxation.source), restart_count):
            if restart in open_references:
                yield restart
                if can_continue():
                    source = TabularMargins(problem, restart)
                    yield from references.iterate_improvements(context, source, incumbent.solution)
        yield from open_references.iterate()

    if not problem.has_choice:
        return first
    if first.certificate and not can_continue():
        return replace(first, is_exhaustive=False)
    open_references = OpenReferences(problem)
    open_references.prune(first.relaxation.source.reference, first.infeasibility)
    nearby = iterate_nearby()
    distant = iterate_distant()
    while not open_references.is_empty and can_continue():
        reference = next(chain(nearby, distant), None)
        if reference is None:
            break
        if reference not in open_references:
            continue
        try:
            relaxation = Relaxation.from_active_cuts(context, TabularMargins(problem, reference), incumbent.solution)
            result = optimize(relaxation, incumbent.certificate)
        except SolverFailed:  # without a certificate, the search will not be exhaustive
            open_references.prune(reference, None)
            continue
        open_references.prune(reference, result.infeasibility)
        if result.certificate:
            incumbent = result
            improved_solve_count = budget.lp_solves
            nearby = iterate_nearby()
    covering = open_references.covering_certificate
    return replace(incumbent, infeasibility=covering or incumbent.infeasibility, is_exhaustive=covering is not None)


def _is_limited_by_reference(context: TabularContext, solution: TabularSolution) -> bool:
    """Return whether constraints on allowed pairs are active. If none is, no nearby reference is better.

    Ties can make them active by chance. So on a large model, the LP without them must also be better.
    """
    duals = solution.duals
    source = duals.source
    allowed_total = duals.dual_values[source.problem.eligible[source.constraint_ids]].sum()
    if allowed_total <= MIN_ALLOWED_DUAL_FRACTION * duals.strict_total:
        return False
    if context.strategy.max_stall_solves == MAX_STALL_SOLVES:
        return True
    objective = solution.objective
    relaxed = Relaxation.from_strict_constraints(context, source).solve(solution.low, objective)
    if isinstance(objective, MinDistance) and relaxed.weights is not None and solution.weights is not None:
        relaxed_distance = objective.compute_terms(context.scaling.to_variables(relaxed.weights)).sum()
        distance = objective.compute_terms(context.scaling.to_variables(solution.weights)).sum()
        return bool(relaxed_distance < (1 - MIN_RELATIVE_IMPROVEMENT) * distance)
    return relaxed.gap > (1 + MIN_RELATIVE_IMPROVEMENT) * solution.gap
