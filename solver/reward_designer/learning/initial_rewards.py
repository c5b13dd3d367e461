"""Heuristic rewards that the tuner starts from, defined per transition and then fitted to the features.

Q-learning with zero initial values tries every action that has not yet returned a negative reward. So it learns
fastest if the correct action costs almost nothing, a wrong one costs much more, and the goal reward outweighs the
costs on the way to it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from reward_designer.analysis.shaping import compute_distance_potential, compute_shaping_terms
from reward_designer.arrays import Floats, Matrix
from reward_designer.learning.state_metrics import StateMetrics
from reward_designer.mdp.features import Features
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.tabular.context import TabularContext
from reward_designer.tolerances import UNDERFLOW_LIMIT

MIN_STEP_COST = 1e-4  # in scaled units; solvers cannot resolve a smaller weight beside the largest
ALLOWED_ACTION_BONUS = 5e-4  # makes a correct action greedy at once, but is not worth stalling for at γ = 0.999


class CostProfile(NamedTuple):
    """A mix of state metrics that gives each state a level from 0 to 1, which sets the logarithm of its cost."""

    log_cost_ratio: float  # how much more a wrong action should cost than the correct one
    contrast_weight: float  # of the levels that are fitted to that ratio
    distance_weight: float  # of the distance to the goal
    off_policy_weight: float  # of how rarely the target visits the state


COST_PROFILES = (
    CostProfile(1.2, 1, 0, 0),
    CostProfile(0.5, 1, 0, 0),
    CostProfile(2.1, 0.5, 0, 0.9),
    CostProfile(0.4, 0.5, 0.7, 0.4),
    CostProfile(1.2, 0, 1.1, 0.3),
    CostProfile(2.4, 1, 0, 0),
)


@dataclass(frozen=True, eq=False)
class InitialReward:
    """A reward for each transition."""

    payouts: Floats
    error_scale: float = math.inf  # if finite, the fit's errors are relative to the payouts that are larger than this

    def fit(self, features: Features) -> tuple[Floats, Matrix]:
        """Return the weighted least-squares weights, and the Gram matrix of that fit."""
        importance = features.mdp.probability / (1 + np.abs(self.payouts) / (2 * self.error_scale)) ** 2
        weighted = features.by_transition.T @ sparse.diags_array(importance)
        gram = (weighted @ features.by_transition).tocsr()
        right_side = weighted @ self.payouts
        norms = np.sqrt(np.maximum(gram.diagonal(), UNDERFLOW_LIMIT))
        if features.are_indicators:  # the Gram matrix is diagonal
            return right_side / norms**2, gram
        normalized = sparse.diags_array(1 / norms) @ gram @ sparse.diags_array(1 / norms)
        return linalg.lsqr(normalized, right_side / norms, atol=1e-14, btol=1e-14)[0] / norms, gram

    def fit_within(self, features: Features, bounds: Floats) -> Floats:
        """Return the fitted weights, scaled to `bounds`."""
        return scale_to_bounds(self.fit(features)[0], bounds)


def scale_to_bounds(weights: Floats, bounds: Floats) -> Floats:
    """Scale `weights` until one reaches its bound, which maximizes the gap. Those of an excluded sign are clipped."""
    limits = np.where(weights > 0, bounds[1], -bounds[0])
    is_limiting = (limits > 0) & (weights != 0)
    factor = (limits[is_limiting] / np.abs(weights[is_limiting])).min() if is_limiting.any() else 1
    return np.clip(weights * factor, *bounds)


def compute_min_step_cost(context: TabularContext) -> float:
    """Return the lowest step cost, in scaled units, that with the delay of the goal reward adds up to `min_gap`."""
    gap = context.min_gap / context.scaling.unit
    return float(np.clip(max(gap - (1 - context.high), gap / 20), MIN_STEP_COST, 0.1))


def generate_initial_rewards(
    metrics: StateMetrics, context: TabularContext, optimal_values: Floats | None
) -> Iterator[InitialReward]:
    """Yield the rewards that suit the features, the most promising first.

    `optimal_values` are the state values of the original reward, if there is one.
    """
    features = metrics.problem.task.features
    mdp = metrics.mdp
    if features.depend_on_action:
        yield penalize_forbidden_actions(metrics.problem, ALLOWED_ACTION_BONUS)
        yield penalize_forbidden_actions(metrics.problem)
    if not (features.depend_on_action and features.are_one_hot):
        yield from _generate_state_costs(metrics, compute_min_step_cost(context))
    if mdp.reward is None:
        return
    yield InitialReward(mdp.reward)
    if optimal_values is not None and (features.depend_on_action or not features.are_one_hot):
        for potential in optimal_values, compute_distance_potential(mdp, metrics.is_goal, mdp.reward):
            yield InitialReward(mdp.reward + np.add(*compute_shaping_terms(mdp, potential)))


def generate_sparse_rewards(metrics: StateMetrics) -> Iterator[InitialReward]:
    """Yield rewards for `max_nonzero`: the goal reward, with small bonuses for allowed actions or small penalties."""
    mdp = metrics.mdp
    is_mistake = metrics.problem.is_mistake[mdp.pair]
    reaches_goal = metrics.is_goal[mdp.next_state] & ~is_mistake
    for bonus, penalty in (0.1, 0.0), (0.02, 0.0), (0.0, 0.1), (0.003, 0.0):
        yield InitialReward(np.where(reaches_goal, 1, np.where(is_mistake, -penalty, bonus)))


def penalize_forbidden_actions(problem: DesignProblem, bonus: float = 0.0) -> InitialReward:
    """Return the reward that is -1 for a forbidden action, and `bonus` for an allowed one.

    On an estimated model, only the optimal actions get the bonus, even where `max_return_lost` allows others: the true
    model may reach the states that the target leaves unconstrained.
    """
    is_penalized = problem.is_mistake
    if problem.mdp.is_estimated and problem.task.is_target_optimal:
        preference = problem.task.target.preference
        is_penalized = is_penalized | (preference < preference.max()) & ~problem.duplicates.is_excused
    return InitialReward(np.where(is_penalized[problem.mdp.pair], -1.0, bonus))


def _generate_state_costs(metrics: StateMetrics, min_cost: float) -> Iterator[InitialReward]:
    """Yield rewards that are 1 at the goal, and elsewhere a cost that grows geometrically with the state's level."""
    fit_levels = cache(metrics.fit_state_penalties)
    for profile in COST_PROFILES:
        levels = profile.contrast_weight * fit_levels(profile.log_cost_ratio / -math.log(min_cost))
        levels += profile.distance_weight * metrics.goal_distance**3
        levels += profile.off_policy_weight * metrics.off_policy_score + metrics.is_failure
        state_rewards = np.where(metrics.is_goal, 1, -(min_cost ** (1 - levels.clip(0, 1))))
        yield InitialReward(state_rewards[metrics.mdp.next_state], min_cost)
