"""The set of certified weights for one kind of features: membership, projection, and starting points in it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Mask, Matrix
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularCertificate, compute_certified_payouts
from reward_designer.errors import SolverFailed
from reward_designer.learning import initial_rewards
from reward_designer.learning.candidates import build_best_reference, generate_candidate_weights
from reward_designer.learning.progress_reward import fit_progress_rewards
from reward_designer.learning.state_metrics import StateMetrics
from reward_designer.mdp.features import Features
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize import sparsity
from reward_designer.optimize.cutting_planes import iterate_cutting_planes
from reward_designer.optimize.objectives import MinValueNorm, Projection
from reward_designer.optimize.relaxation import Relaxation
from reward_designer.optimize.tabular.context import TabularContext, TabularRelaxation
from reward_designer.optimize.tabular.design import find_feasible_weights
from reward_designer.optimize.tabular.options import DesignOptions
from reward_designer.optimize.tabular.targets import certify_derived_target, iterate_problems

RESTORATION_ROOM = 0.2  # the fraction by which restoration may assume that the largest gap exceeds `min_gap`
LOW_DISCOUNT = 0.5  # a gap that holds from this discount up shows before the learner's values converge


def find_feasible_set(problem: DesignProblem, options: DesignOptions, budget: Budget) -> FeasibleSet | None:
    """Return the feasible set of the first target for which a quick search finds any weights."""
    candidates = generate_candidate_weights(problem, options, budget)
    for alternative in iterate_problems(problem, options, candidates, budget):
        source = build_best_reference(alternative, budget)
        features = alternative.task.features
        anchor = None
        if features.depend_on_action and math.isinf(options.nonzero_limit):  # this needs no LP
            weights = initial_rewards.penalize_forbidden_actions(alternative).fit_within(features, options.bounds)
            anchor = source.build_verifier(weights, options.low, options.high, budget).certify(problem.task.min_gap)
        if anchor := anchor or find_feasible_weights(source, options, budget):
            return FeasibleSet(anchor, options, budget)
    return None


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """The weights that keep `min_gap` from `options.low` up, within the bounds and the limit on non-zero weights."""

    anchor: TabularCertificate  # a member, whose target and reference policy the projections use
    options: DesignOptions
    budget: Budget

    @property
    def problem(self) -> DesignProblem:
        """The reduced problem of the anchor's target."""
        return self.anchor.source.problem

    @property
    def features(self) -> Features:
        """The features that are weighted."""
        return self.problem.task.features

    @property
    def is_sparse(self) -> bool:
        """Whether the number of non-zero weights is limited."""
        return math.isfinite(self.options.nonzero_limit)

    @property
    def can_encode_policy(self) -> bool:
        """Whether the weights can penalize each forbidden action on its own, which leaves nothing to tune."""
        lower, upper = self.options.bounds
        can_penalize = bool(((lower < -self.problem.task.min_gap) & (upper >= 0)).all())
        return self.features.are_one_hot and self.features.depend_on_action and can_penalize and not self.is_sparse

    @cached_property
    def metrics(self) -> StateMetrics:
        """The states' metrics under the anchor's reference policy."""
        original = self.problem.mdp.reward
        return StateMetrics.from_margins(
            self.anchor.source, compute_certified_payouts(self.anchor) if original is None else original
        )

    @cached_property
    def weight_resolutions(self) -> Floats:
        """For each feature, the magnitude of a weight that is small but still affects the gap."""
        scaling = self._context.scaling
        factors = np.ones(scaling.bounds.shape[1])
        factors[scaling.features] = scaling.factors
        return initial_rewards.compute_min_step_cost(self._context) * scaling.unit * factors

    @cached_property
    def feature_frequencies(self) -> Floats:
        """For each feature, how often it is non-zero in the states that the target visits."""
        mdp = self.problem.mdp
        return (self.metrics.relative_occupancy[mdp.source_state] * mdp.probability) @ (
            self.features.by_transition != 0
        )

    def generate_starting_points(self, optimal_values: Floats | None) -> Iterator[TabularCertificate | None]:
        """Yield the projection of each heuristic reward; None where there is none.

        `optimal_values` are the state values of the original reward, if there is one.
        """
        bounds = self.options.bounds
        if not self.features.are_one_hot:
            for fits in fit_progress_rewards(self.metrics, bounds):
                yield next(filter(None, map(self.certify, fits)), None) or self.project(fits[0])
        rewards = list(initial_rewards.generate_initial_rewards(self.metrics, self._context, optimal_values))
        if self.is_sparse:
            rewards += initial_rewards.generate_sparse_rewards(self.metrics)
        for reward in rewards:
            weights, gram = reward.fit(self.features)
            weights = initial_rewards.scale_to_bounds(weights, bounds)
            yield self.certify(weights) if self.can_encode_policy else self.project(weights, gram)
        if not self.can_encode_policy and not self.is_sparse:
            yield from self._generate_minimum_norm_points()

    def certify(self, weights: Floats) -> TabularCertificate | None:
        """Return the certificate of `weights`, clipped to the bounds, if they are feasible."""
        options = self.options
        problem = self.problem
        min_gap = problem.task.min_gap
        weights = np.clip(weights, *options.bounds) + 0.0
        if np.count_nonzero(weights) > options.nonzero_limit:
            return None
        source = self.anchor.source.adapt_reference(weights, problem.mdp.discount, self.budget)
        # Checking the discounts at which the reference is known to be optimal saves most verifications.
        discounts = [problem.mdp.discount] if problem.has_choice else [options.low, options.high]
        certificate = None
        if all(source.compute_margins(weights, discount)[source.is_strict].min() >= min_gap for discount in discounts):
            certificate = self._context.build_verifier(source, weights, options.low).certify(min_gap)
        return certificate or certify_derived_target(problem.task, options, weights, min_gap, self.budget)

    def project(self, weights: Floats, metric: Matrix | None = None) -> TabularCertificate | None:
        """Return the feasible weights nearest to `weights` in `metric`, which by default measures relative change."""
        relaxation = self._relaxation
        if self.is_sparse:
            support = self._choose_support(weights)
            weights = weights * support
            relaxation = self._build_relaxation(self.options.bounds * support + 0.0)
        if certificate := self.certify(weights):
            return certificate
        if metric is None:
            metric = sparse.diags_array((np.abs(weights) + 2 * self.weight_resolutions) ** -2.0, format="csr")
        scaling = relaxation.context.scaling
        metric = scaling.scale_matrix(scaling.scale_matrix(metric).T.tocsr())
        diagonal = metric.diagonal()
        if diagonal.any():
            metric /= np.exp(np.log(diagonal[diagonal > 0]).mean())
        return _minimize(
            relaxation, Projection(scaling.to_variables(weights), metric, scaling.min_gap), self.options.low
        )

    def _generate_minimum_norm_points(self) -> Iterator[TabularCertificate | None]:
        """Yield the feasible weights with the smallest values or norm, which are near a learner's initial estimates."""
        features = self.features
        mdp = self.problem.mdp
        dynamics = self.problem.dynamics
        source = self.anchor.source
        bounds = self.options.bounds.copy()
        if mdp.termination_probability.any():
            # Positive step rewards make Q-learning repeat the first action that it tried.
            precedes_termination = (1 - mdp.termination_probability) @ features.absolute.by_transition > 0
            is_step_bonus = precedes_termination & (features.matrix.min(axis=0).toarray() >= 0)
            bounds[1] = np.where(is_step_bonus, np.clip(0, *bounds), bounds[1])
        relaxation = self._build_relaxation(bounds)
        scaling = relaxation.context.scaling

        visits = self.metrics.relative_occupancy
        importance = np.sqrt(
            np.append(visits[dynamics.mdp_states], np.full(len(dynamics.terminal_states), visits.min()))
        )
        bellman_matrix = sparse.eye_array(dynamics.state_count, format="csr") - mdp.discount * source.chain.matrix
        reward_matrix = features.expected_payout_matrix[source.mdp_pairs]  # as the learner receives them
        reward_matrix.resize((dynamics.state_count, reward_matrix.shape[1]))
        objectives: list[Projection | MinValueNorm] = [
            MinValueNorm(bellman_matrix, scaling.scale_matrix(reward_matrix), importance, scaling.min_gap)
        ]
        if not features.are_indicators:
            identity = sparse.eye_array(scaling.variable_count, format="csr")
            objectives.append(Projection(np.zeros(scaling.variable_count), identity, scaling.min_gap))
        discounts = dict.fromkeys([self.options.low, min(LOW_DISCOUNT, self.options.low)])
        for objective, low in product(objectives, discounts):
            certificate = _minimize(relaxation, objective, low)
            yield certificate and self.certify(certificate.weights)

    def _choose_support(self, weights: Floats) -> Mask:
        """Select the features that feasibility requires, then those that affect the target's return most."""
        effects = np.abs(weights) / self.weight_resolutions * self.feature_frequencies
        priorities = np.where(self._minimal_support, np.inf, effects)
        return sparsity.select_largest(priorities, self.options.bounds, int(self.options.nonzero_limit))

    def _build_relaxation(self, bounds: Floats) -> TabularRelaxation:
        context = TabularContext.from_problem(self.problem, bounds, self.options.high, self.budget)
        return Relaxation(context.with_options(solvers=("interior",)), self.anchor.source)

    @cached_property
    def _context(self) -> TabularContext:
        return TabularContext.from_problem(self.problem, self.options.bounds, self.options.high, self.budget)

    @cached_property
    def _relaxation(self) -> TabularRelaxation:
        return self._build_relaxation(self.options.bounds)

    @cached_property
    def _minimal_support(self) -> Mask:
        max_count = int(self.options.nonzero_limit)
        support = sparsity.find_minimal_support(self._context, self.anchor.source, max_count, self.options.low)
        return support if support.any() else self.anchor.weights != 0


def _minimize(
    relaxation: TabularRelaxation, objective: Projection | MinValueNorm, low: float
) -> TabularCertificate | None:
    """Return feasible weights that minimize `objective`, or on a large model nearly do; None if none are found."""
    with suppress(SolverFailed):  # it is one candidate of many
        for iterate in iterate_cutting_planes(relaxation, low, objective):
            certificate = iterate.certificate
            weights = iterate.solution.weights
            if not certificate and weights is not None:
                certificate = relaxation.context.restore_feasibility(relaxation.source, weights, low, RESTORATION_ROOM)
            if certificate:
                return certificate
    return None
