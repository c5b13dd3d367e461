"""`design`: the reward with the largest action gap, at a given subjective discount or the lowest one."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from reward_designer.analysis.posterior import PosteriorEvaluation
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.errors import SolverFailed
from reward_designer.io.inputs.bounds import refers_to_weights
from reward_designer.io.inputs.rewards import build_payout_task
from reward_designer.io.inputs.task import specifies_features
from reward_designer.learning.candidates import generate_candidate_weights
from reward_designer.learning.initial_rewards import penalize_forbidden_actions
from reward_designer.mdp.duplicates import DuplicateActions
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.mdp.target import Target
from reward_designer.operations.design_input import read_design, replace_features
from reward_designer.operations.design_reply import build_design_reply
from reward_designer.operations.refusals import require_certificate
from reward_designer.optimize.history import SearchHistory
from reward_designer.optimize.tabular.design import TabularHistory, solve_design
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.optimize.tabular.pruning import find_dependent_states
from reward_designer.optimize.tabular.targets import certify_derived_target, certify_weights
from reward_designer.schema.errors import DeadlineExceeded
from reward_designer.schema.replies import Design
from reward_designer.schema.requests import DesignRequest
from reward_designer.tolerances import UNDERFLOW_LIMIT


def design(request: DesignRequest, budget: Budget) -> Design:
    """Return the best certified reward, or raise the refusal that explains why there is none."""
    problem, options = read_design(request, budget)
    build_reply = partial(build_design_reply, request, options, budget=budget)
    if not problem.has_constraints:
        return build_reply(problem)
    history = SearchHistory[TabularMargins](options.nonzero_limit)
    try:
        certificate = _certify_original(request, problem, options, budget)
        certificate = certificate or _design_robustly(request, problem, options, budget, history)
        if not certificate:
            candidates = generate_candidate_weights(problem, options, budget)
            result = solve_design(problem, options, budget, history, candidates)
            certificate = require_certificate(request, problem, options, result, budget)
        lower_bound = _find_lower_bound(problem, options, history)
        return build_reply(certificate, lower_bound=lower_bound, find_max_discount="holds_up_to" in request.include)
    except BudgetExpired as error:
        best = history.best and build_reply(history.best, lower_bound=_find_lower_bound(problem, options, history))
        raise DeadlineExceeded(str(error), best=best) from None


def _find_lower_bound(problem: DesignProblem, options: DesignOptions, history: TabularHistory) -> float | None:
    """Return the highest discount that is proven infeasible for every reward that the request admits.

    Nothing is proven if the search chose the support or the target, or if the model is only an estimate.
    """
    is_heuristic = options.return_constraint or math.isfinite(options.nonzero_limit) or problem.mdp.is_estimated
    certificate = history.infeasibility
    return None if is_heuristic or not certificate or len(find_dependent_states(certificate)) else certificate.low


def _certify_original(
    request: DesignRequest, problem: DesignProblem, options: DesignOptions, budget: Budget
) -> TabularCertificate | None:
    """Return the weights of `closest_to` unchanged, if they pass an audit and satisfy the request."""
    original = options.original
    if original is None or np.count_nonzero(original) > options.nonzero_limit:
        return None
    if not np.array_equal(original, np.clip(original, *options.bounds)):
        return None
    task = problem.task
    min_gap = request.min_gap or UNDERFLOW_LIMIT
    if options.return_constraint:
        return certify_derived_target(task, options, original, min_gap, budget)
    if task.features.on == "transition" and not specifies_features(request):
        # An audit of payouts excuses duplicate actions with equal rewards, which a weight per transition tells apart.
        is_excused = DuplicateActions.from_task(build_payout_task(task, original)[0]).is_excused
        if is_excused.any():
            target = Target(task.mdp, task.target.preference + is_excused / 2)
            problem = DesignProblem.from_task(replace(task, target=target))
    return certify_weights(problem, options, original, min_gap, budget)


def _design_robustly(
    request: DesignRequest, problem: DesignProblem, options: DesignOptions, budget: Budget, history: TabularHistory
) -> TabularCertificate | None:
    """Return the reward that loses least on posterior samples, if the model is estimated and the features are open.

    The candidates are the largest gap with a weight per state, and a penalty on each forbidden pair, which teaches the
    target under any transition probabilities.
    """
    if not problem.mdp.is_estimated or specifies_features(request) or refers_to_weights(request):
        return None
    if request.max_nonzero or request.tolerance:
        return None
    pair_problem, pair_options = replace_features(request, problem, options, "state_action", budget)
    weights = penalize_forbidden_actions(pair_problem).fit_within(pair_problem.task.features, pair_options.bounds)
    by_pair = certify_weights(pair_problem, pair_options, weights, problem.task.min_gap, budget)
    if not by_pair:
        return None
    history.record_feasible(by_pair)

    def estimate_loss(certificate: TabularCertificate) -> float:
        certified = certificate.source.problem
        weights = certificate.weights
        return PosteriorEvaluation.from_weights(certified.task, weights, ~certified.is_mistake, None, budget).mean_loss

    with suppress(SolverFailed):
        result = solve_design(problem, options, budget, candidates=generate_candidate_weights(problem, options, budget))
        if result and result.feasible_certificate:
            return min(result.feasible_certificate, by_pair, key=estimate_loss)
    return by_pair
