"""The constraints of a tabular MDP: a reference policy's margin over every other action.

States and pairs are those of the reduced problem. With the transition matrix P, the expected features Φ and a
reference policy π that takes one allowed pair in each state:

    V(x)       = (I - x P_π)⁻¹ Φ_π w
    m_sa(w, x) = V(s) - Q(s, a) = (Φ_π(s) - Φ_sa) w + x (P_π(s) - P_sa) V(x)

The margin over a forbidden pair is strict. If every margin over an allowed pair is at least 0, π is optimal and the
smallest strict margin is the action gap (Sowerby, Zhou and Littman, arXiv 2205.15400).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask, Matrix
from reward_designer.budget import Budget
from reward_designer.constraints import bernstein
from reward_designer.constraints.source import Gap, MarginPolynomials
from reward_designer.constraints.value_series import expand_values
from reward_designer.constraints.verification import GapCertificate, IntervalVerifier
from reward_designer.mdp.graphs import find_reachable
from reward_designer.mdp.linear_systems import MarkovChain
from reward_designer.mdp.policy_iteration import run_policy_iteration
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.tolerances import MAX_DISCOUNT

MAX_DENSE_ENTRIES = 1_000_000  # up to here, dense copies of the difference matrices are quicker to slice
REGRET_ITERATIONS = 30  # of value iteration; a geometric series bounds the remainder

type TabularCertificate = GapCertificate[TabularMargins]


class TabularMargins:
    """A `ConstraintSource` with one constraint for each pair that the reference policy does not take.

    Attributes:
        problem: The reduced problem.
        reference: The pair that π takes in each state.
        constraint_ids: The pair of each constraint.
        reference_pairs: The pair that π takes in each constraint's state.
        is_strict: Whether each constraint's pair is forbidden.
        chain: P_π.
        transition_differences: P_π(s) - P_sa, with shape (constraints, states).
    """

    def __init__(self, problem: DesignProblem, reference: Ints) -> None:
        pair_state = problem.dynamics.pair_state
        transitions = problem.dynamics.transition_matrix
        self.problem = problem
        self.reference = reference
        self.constraint_ids = np.flatnonzero(reference[pair_state] != np.arange(len(pair_state)))
        self.reference_pairs = reference[pair_state[self.constraint_ids]]
        self.is_strict = ~problem.allowed[self.constraint_ids]
        self.chain = MarkovChain(transitions[reference])
        self.transition_differences: Matrix = transitions[self.reference_pairs] - transitions[self.constraint_ids]

    @classmethod
    def from_problem(cls, problem: DesignProblem) -> Self:
        """Take the actions that the target lists first as the reference; among ties, those nearest to termination."""
        if not problem.has_choice:
            return cls(problem, np.flatnonzero(problem.eligible))
        preference = problem.preference * problem.eligible
        is_first = preference == problem.dynamics.max_by_state(preference)[problem.dynamics.pair_state]
        return cls(problem, find_quickest_policy(problem, is_first))

    @cached_property
    def feature_differences(self) -> Matrix:
        """Φ_π(s) - Φ_sa, with shape (constraints, features)."""
        return self.problem.feature_matrix[self.reference_pairs] - self.problem.feature_matrix[self.constraint_ids]

    @cached_property
    def reference_features(self) -> Matrix:
        """Φ_π, with shape (states, features)."""
        return self.problem.feature_matrix[self.reference]

    @property
    def mdp_pairs(self) -> Ints:
        """The pairs of the original MDP that π takes."""
        dynamics = self.problem.dynamics
        return dynamics.mdp_pairs[self.reference[: len(dynamics.mdp_states)]]

    @property
    def constraint_states(self) -> Ints:
        """The state of each constraint."""
        return self.problem.dynamics.pair_state[self.constraint_ids]

    def compute_margins(self, weights: Floats, discount: float) -> Floats:
        margins = self.feature_differences @ weights
        if discount:
            margins += discount * (self.transition_differences @ self._compute_values(weights, discount))
        return margins

    def compute_derivatives(self, weights: Floats, discount: float) -> Floats:
        values = self._compute_values(weights, discount)
        return self.transition_differences @ self.chain.get_solver(discount).solve(values)

    def compute_rows(self, constraints: Ints, discount: float) -> Floats:
        solver = self.chain.get_solver(discount)
        features, transitions = (matrix[constraints] for matrix in self._sliceable_differences)
        if len(constraints) >= self.reference_features.shape[1]:  # a solve per feature is fewer than per constraint
            future_features = transitions @ solver.solve(self.reference_features.toarray())
        else:
            occupancies = solver.solve_transposed(_to_dense(transitions).T)
            future_features = (self._transposes[2] @ occupancies).T
        return _to_dense(features) + discount * future_features

    def combine_rows(self, multipliers: Floats, discount: float) -> Floats:
        features, _, reference_features = self._transposes
        return features @ multipliers + discount * (reference_features @ self._propagate(multipliers, discount))

    def compute_reward_scale(self, weights: Floats) -> float:
        return float(np.abs(self.problem.feature_matrix @ weights).max())

    def expand_margins(self, weights: Floats, low: float, high: float, precision: float) -> TabularPolynomials:
        rewards = self.problem.feature_matrix @ weights
        center = (low + high) / 2
        radius = (high - low) / 2
        values, residual = expand_values(
            self.chain, rewards[self.reference], center, radius, precision * (1 - high) / 4
        )
        error = 2 * high * residual / (1 - high) + 8 * math.ulp(1.0) * np.abs(values[:, 0]).max()

        conversion = bernstein.build_conversion_matrix(values.shape[1])
        discounted_conversion = (
            center * conversion[:-1] + radius * conversion[1:]
        )  # multiplies by x = center + radius t
        coefficients = self.transition_differences @ (values @ discounted_conversion)
        coefficients += (rewards[self.reference_pairs] - rewards[self.constraint_ids])[:, None]
        return TabularPolynomials(self, weights, low, high, coefficients, error)

    def compute_occupancy(self, multipliers: Floats, discount: float) -> Floats:
        """Return the coefficient of π's reward in each state, in the sum of the margins weighted by `multipliers`."""
        immediate = np.bincount(self.constraint_states, multipliers, self.chain.state_count)
        return immediate + discount * self._propagate(multipliers, discount)

    def optimize_policy(
        self, usable: Mask, rewards: Floats, discount: float, budget: Budget
    ) -> tuple[TabularMargins, Floats]:
        """Return the margins and the values of the best policy of `usable` pairs; `self` if that is still π."""
        usable_rewards = np.where(usable, rewards, -np.inf)
        best = run_policy_iteration(self.problem.dynamics, usable_rewards, discount, budget, self.reference)
        if np.array_equal(best.policy, self.reference):
            return self, best.values
        return TabularMargins(self.problem, best.policy), best.values

    def adapt_reference(self, weights: Floats, discount: float, budget: Budget) -> TabularMargins:
        """Return the margins of the eligible policy that is best for `weights`; `self` if that is still π."""
        if not self.problem.has_choice:
            return self
        return self.optimize_policy(self.problem.eligible, self.problem.feature_matrix @ weights, discount, budget)[0]

    def build_verifier(
        self, weights: Floats, low: float, high: float, budget: Budget
    ) -> IntervalVerifier[TabularMargins]:
        """Return the verifier of `weights` on [low, high], for the task's `min_gap`."""
        return IntervalVerifier(self, weights, low, high, self.problem.task.min_gap, budget)

    def find_max_discount(self, weights: Floats, known_discount: float, budget: Budget) -> float:
        """Return how far above `known_discount`, to six decimals, `weights` keep a positive gap."""
        if known_discount >= MAX_DISCOUNT:
            return MAX_DISCOUNT
        failure = self.build_verifier(weights, known_discount, MAX_DISCOUNT, budget).find_first_failure()
        return MAX_DISCOUNT if failure is None else max(math.floor(failure * 1e6) / 1e6, known_discount)

    def _compute_values(self, weights: Floats, discount: float) -> Floats:
        return self.chain.get_solver(discount).solve(self.reference_features @ weights)

    def _propagate(self, multipliers: Floats, discount: float) -> Floats:
        """Return (I - x P_π)⁻ᵀ (P_π - P)ᵀ `multipliers`, with shape (states,)."""
        return self.chain.get_solver(discount).solve_transposed(self._transposes[1] @ multipliers)

    @cached_property
    def _transposes(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.feature_differences.T, self.transition_differences.T, self.reference_features.T

    @cached_property
    def _sliceable_differences(self) -> list[Matrix | Floats]:
        matrices = self.feature_differences, self.transition_differences
        return [matrix.toarray() if math.prod(matrix.shape) < MAX_DENSE_ENTRIES else matrix for matrix in matrices]


@dataclass(frozen=True, eq=False)
class TabularPolynomials(MarginPolynomials):
    """Margins of a reference policy, which may not be optimal on the whole interval if other actions are allowed.

    The action gap is defined by optimal values, so the bounds subtract what other allowed policies could gain.
    """

    source: TabularMargins

    @property
    def looseness(self) -> float:
        return float(self._regrets.max())

    def bound_gaps(self) -> Floats:
        coefficients = super().bound_gaps()
        if not self._regrets.any():
            return coefficients
        next_regrets = self.source.problem.dynamics.transition_matrix @ self._regrets
        return coefficients - self.high * next_regrets[self.source.constraint_ids[self.source.is_strict], None]

    def is_gap_below(self, level: float) -> bool:
        upper_bounds = self.coefficients.max(axis=1) + self._regrets[self.source.constraint_states]
        return bool(upper_bounds[self.source.is_strict].min() < level)

    def compute_gap(self, discount: float, budget: Budget) -> Gap:
        problem = self.source.problem
        rewards = problem.feature_matrix @ self.weights
        _, values = self.source.optimize_policy(problem.allowed, rewards, discount, budget)
        q_values = rewards + discount * (problem.dynamics.transition_matrix @ values)
        margins = np.where(problem.allowed, np.inf, values[problem.dynamics.pair_state] - q_values)
        return Gap(float(margins.min()), int(margins.argmin()), discount)

    def refine(self, low: float, high: float, precision: float, budget: Budget) -> TabularPolynomials:
        """Expand the margins of the allowed policy that is best at the center of [low, high]."""
        problem = self.source.problem
        rewards = problem.feature_matrix @ self.weights
        source, _ = self.source.optimize_policy(problem.allowed, rewards, (low + high) / 2, budget)
        return source.expand_margins(self.weights, low, high, precision)

    @cached_property
    def _regrets(self) -> Floats:
        """An upper bound on V* - V_π in each state, where V* is optimal among the allowed policies.

        It is the optimal value of the MDP that rewards each allowed pair with its largest advantage over π.
        """
        source = self.source
        dynamics = source.problem.dynamics
        regrets = np.zeros(dynamics.state_count)
        coefficients = self.coefficients[~source.is_strict]
        if coefficients.min(initial=0) >= 0:
            return regrets
        tolerance = self.error * (1 - self.high) + 1e-13 * np.abs(coefficients).max()
        minima = bernstein.bound_minima(coefficients, tolerance, relative_tolerance=0.1)
        advantages = np.full(len(dynamics.pair_state), -np.inf)
        advantages[source.reference] = 0
        advantages[source.constraint_ids[~source.is_strict]] = -minima.bounds
        for _ in range(REGRET_ITERATIONS):
            previous = regrets
            regrets = dynamics.max_by_state(advantages + self.high * (dynamics.transition_matrix @ previous))
            remainder = (regrets - previous).max() * self.high / (1 - self.high)
            if remainder <= self.error:
                return regrets + remainder
        pairs, next_states = dynamics.transition_matrix.nonzero()
        is_allowed = np.isfinite(advantages[pairs])
        can_gain = find_reachable(next_states[is_allowed], dynamics.pair_state[pairs[is_allowed]], regrets > 0)
        return regrets + remainder * can_gain


def find_quickest_policy(problem: DesignProblem, usable: Mask) -> Ints:
    """Return the `usable` pair of each state that makes the most progress toward termination."""
    dynamics = problem.dynamics
    return dynamics.argmax_by_state(dynamics.find_approaching_pairs(dynamics.is_terminal, usable).astype(float))


def compute_certified_payouts(certificate: TabularCertificate) -> Floats:
    """Return the certified reward of each transition of the original MDP."""
    return certificate.source.problem.task.features.compute_payouts(certificate.weights)


def _to_dense(matrix: Matrix | Floats) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
