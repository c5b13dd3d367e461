"""Heuristic choices that the optimizer is given: a reference policy, and rewards whose targets to try."""

from collections.abc import Iterator

from reward_designer.arrays import Floats
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.learning.initial_rewards import generate_initial_rewards
from reward_designer.learning.progress_reward import fit_progress_rewards
from reward_designer.learning.state_metrics import StateMetrics
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.tabular.context import TabularContext
from reward_designer.optimize.tabular.options import DesignOptions


def build_best_reference(problem: DesignProblem, budget: Budget) -> TabularMargins:
    """Return the margins of the allowed policy with the highest original return, if there is an original reward."""
    source = TabularMargins.from_problem(problem)
    mdp = problem.mdp
    if mdp.objective_reward is None or not problem.has_choice:
        return source
    rewards = problem.dynamics.reduce_pair_values(mdp.compute_expectation(mdp.objective_reward))
    return source.optimize_policy(problem.eligible, rewards, mdp.discount, budget)[0]


def generate_candidate_weights(problem: DesignProblem, options: DesignOptions, budget: Budget) -> Iterator[Floats]:
    """Yield heuristic weights whose near-optimal actions may satisfy `options.return_constraint`."""
    if not options.return_constraint or problem.mdp.reward is None:
        return
    metrics = StateMetrics.from_margins(build_best_reference(problem, budget), problem.mdp.reward)
    context = TabularContext.from_problem(problem, options.bounds, options.high, budget)
    features = problem.task.features
    for reward in generate_initial_rewards(
        metrics, context, options.return_constraint.evaluator.optimal_solution.values
    ):
        yield reward.fit_within(features, options.bounds)
    if not features.are_one_hot:
        for fits in fit_progress_rewards(metrics, options.bounds):
            yield from fits
