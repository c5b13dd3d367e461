"""Policy iteration with rounding error bounds.

Each iteration has three steps. P has shape (m, n), r and Q have shape (m,), and π and V have shape (n,).

    1. Evaluate π exactly:        V = (I - γ P_π)⁻¹ r_π,  Q = r + γ P V
    2. Apply k Bellman backups:   Q ← r + γ P max_a Q
    3. Improve:                   π(s) ← argmax_a Q(s, a)

With k = 0 this is Howard's policy iteration. Like modified policy iteration, it combines evaluation with cheap
backups, but here the evaluation is exact and the backups maximize. Policy evaluation propagates values only through
the current policy's actions; the backups, through all actions. k grows from 0 to `MAX_SWEEPS`. The iteration stops
when no advantage exceeds the rounding error, or when a policy repeats.

References:
    M. L. Puterman, Markov Decision Processes, Wiley, 1994, sections 6.4 (policy iteration) and 6.5 (modified policy
    iteration).
"""

from dataclasses import dataclass

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.budget import Budget
from reward_designer.mdp.dynamics import ReducedDynamics
from reward_designer.mdp.linear_systems import MarkovChain, Resolvent
from reward_designer.mdp.model import Mdp
from reward_designer.tolerances import ARITHMETIC_ERROR, INPUT_ERROR, SIGNIFICANCE_FACTOR, UNDERFLOW_LIMIT

MAX_SWEEPS = 100  # Bellman backups per iteration; one policy evaluation costs about as much


@dataclass(frozen=True, eq=False)
class PolicyEvaluation:
    """The values and Q-values of a deterministic policy.

    Attributes:
        dynamics: The model.
        discount: γ.
        policy: The reduced pair of each reduced state; shape (n,).
        values: V; shape (n,).
        q_values: Q; shape (m,).
        resolvent: The solver for I - γ P_π.
    """

    dynamics: ReducedDynamics
    discount: float
    policy: Ints
    values: Floats
    q_values: Floats
    resolvent: Resolvent

    @classmethod
    def from_policy(cls, dynamics: ReducedDynamics, policy: Ints, reward: Floats, discount: float) -> PolicyEvaluation:
        """Solve the Bellman equation of `policy` (n,) for `reward` (m,)."""
        resolvent = MarkovChain(dynamics.transition_matrix[policy]).get_solver(discount)
        values = resolvent.solve(reward[policy])
        q_values = reward + discount * (dynamics.transition_matrix @ values)
        return cls(dynamics, discount, policy, values, q_values, resolvent)

    def bound_errors(self, reward_magnitudes: Floats, include_suboptimality: bool = True) -> Floats:
        """Return a bound on the error of each Q-value; shape (m,).

        The bound is componentwise: a large reward affects only the Q-values that depend on it.

        Args:
            reward_magnitudes: The sum of the absolute values of each reward's terms; shape (m,).
            include_suboptimality: Whether to use the residual of the Bellman optimality equation, instead of that of
                the policy's Bellman equation.
        """
        matrix = self.dynamics.transition_matrix
        input_errors = INPUT_ERROR * reward_magnitudes
        local_errors = input_errors + ARITHMETIC_ERROR * (matrix @ np.abs(self.values)) + UNDERFLOW_LIMIT
        backups = self.dynamics.max_by_state(self.q_values) if include_suboptimality else self.q_values[self.policy]
        value_errors = self.resolvent.solve(local_errors[self.policy] + np.abs(backups - self.values))
        return local_errors + self.discount * (matrix @ np.abs(value_errors))

    def compute_margins(self, reference_pairs: Ints, alternative_pairs: Ints, errors: Floats) -> Floats:
        """Return Q[reference_pairs] - Q[alternative_pairs], or 0 where that is within the bounds `errors` (m,)."""
        margins = self.q_values[reference_pairs] - self.q_values[alternative_pairs]
        return np.where(np.abs(margins) <= errors[reference_pairs] + errors[alternative_pairs], 0, margins)


def run_policy_iteration(
    dynamics: ReducedDynamics, reward: Floats, discount: float, budget: Budget, initial_policy: Ints | None = None
) -> PolicyEvaluation:
    """Find an optimal policy, and return its evaluation.

    Args:
        dynamics: The model.
        reward: The expected rewards; shape (m,). A pair with a reward of -inf is never selected.
        discount: γ.
        budget: Its deadline is checked in every iteration.
        initial_policy: Shape (n,); by default, greedy for `reward`. Ties usually resolve to its pairs.
    """
    policy = dynamics.argmax_by_state(reward) if initial_policy is None else initial_policy
    sweep_count = 0
    policy_hashes = set()
    while True:
        budget.check_deadline()
        evaluation = PolicyEvaluation.from_policy(dynamics, policy, reward, discount)
        advantages = dynamics.max_by_state(evaluation.q_values) - evaluation.q_values[policy]
        tolerance = _compute_advantage_tolerance(evaluation, reward, advantages)
        policy_hash = hash(policy.tobytes())
        if (advantages <= tolerance).all() or policy_hash in policy_hashes:
            return evaluation
        policy_hashes.add(policy_hash)

        next_policy = _improve_policy(evaluation, reward, tolerance, sweep_count)
        if hash(next_policy.tobytes()) in policy_hashes:  # avoid cycling: take the standard greedy step
            next_policy = np.where(advantages > tolerance, dynamics.argmax_by_state(evaluation.q_values), policy)
        policy = next_policy
        sweep_count = min(2 * sweep_count + 4, MAX_SWEEPS)


def _compute_advantage_tolerance(evaluation: PolicyEvaluation, reward: Floats, advantages: Floats) -> Floats | float:
    """Return the advantage that rounding error can explain: a scalar, or one value per reduced state."""
    residuals = evaluation.q_values[evaluation.policy] - evaluation.values
    tolerance = INPUT_ERROR * np.abs(evaluation.values).max() + 2 * np.abs(residuals).max()
    if 0 < advantages.max() <= tolerance:  # far from any reward, the values and their errors are much smaller
        errors = evaluation.bound_errors(np.abs(reward), include_suboptimality=False)
        return np.minimum(tolerance, errors[evaluation.policy])
    return tolerance


def _improve_policy(evaluation: PolicyEvaluation, reward: Floats, tolerance: Floats | float, sweep_count: int) -> Ints:
    """Return the greedy policy (n,) after `sweep_count` Bellman backups, ignoring differences within `tolerance`."""
    dynamics = evaluation.dynamics
    q_values = evaluation.q_values
    for _ in range(sweep_count):
        q_values = reward + evaluation.discount * (dynamics.transition_matrix @ dynamics.max_by_state(q_values))
    greedy_policy = dynamics.argmax_by_state(q_values)
    greedy_values = q_values[greedy_policy]

    # Where the value has increased, an advantage below the tolerance is real, and the increase must propagate.
    has_increased = greedy_values > evaluation.values + tolerance
    thresholds = np.where(has_increased, INPUT_ERROR * np.abs(greedy_values), tolerance / 2)
    is_improved = greedy_values > q_values[evaluation.policy] + thresholds
    policy = np.where(is_improved, greedy_policy, evaluation.policy)
    if sweep_count < MAX_SWEEPS:
        return policy

    # Convergence is slow. Break ties toward the improved states, so that one evaluation propagates their values.
    tie_tolerances = np.broadcast_to(tolerance / 2, len(policy))[dynamics.pair_state]
    is_tied = np.abs(q_values - q_values[policy][dynamics.pair_state]) <= tie_tolerances
    is_approaching = dynamics.find_approaching_pairs(is_improved, is_tied)
    approaching_policy = dynamics.argmax_by_state(is_approaching.astype(float))
    return np.where(is_improved | is_approaching[policy], policy, approaching_policy)


@dataclass(frozen=True, eq=False)
class OptimalSolution:
    """The optimal values and margins of a reward on a whole MDP.

    Attributes:
        mdp: The model.
        evaluation: The evaluation of an optimal policy, on the dynamics of all pairs.
        suboptimality: The margins V*(s) - Q*(s, a), 0 if within rounding error; shape (L,).
        relative_errors: The error bound of each value, over the median absolute non-zero reward; shape (n,).
    """

    mdp: Mdp
    evaluation: PolicyEvaluation
    suboptimality: Floats
    relative_errors: Floats

    @classmethod
    def from_payouts(
        cls, mdp: Mdp, payouts: Floats, discount: float, budget: Budget, initial_pairs: Mask | None = None
    ) -> OptimalSolution:
        """Solve `mdp` for the rewards `payouts` (T,). Policy iteration is warm-started from `initial_pairs` (L,)."""
        dynamics = ReducedDynamics.from_mdp(mdp)
        initial_policy = None
        if initial_pairs is not None:
            initial_policy = dynamics.argmax_by_state(dynamics.reduce_pair_values(initial_pairs.astype(float)))
        reward = dynamics.reduce_pair_values(mdp.compute_expectation(payouts))
        evaluation = run_policy_iteration(dynamics, reward, discount, budget, initial_policy)

        errors = evaluation.bound_errors(dynamics.reduce_pair_values(mdp.compute_expectation(np.abs(payouts))))
        greedy_pairs = dynamics.argmax_by_state(evaluation.q_values)[dynamics.pair_state]
        margins = evaluation.compute_margins(greedy_pairs, np.arange(len(errors)), errors)
        reward_scale = np.median(np.abs(payouts[payouts != 0])) if payouts.any() else np.inf
        return cls(mdp, evaluation, margins[: len(mdp.pair_state)], errors[evaluation.policy] / reward_scale)

    @property
    def values(self) -> Floats:
        """The optimal values V*; shape (S,)."""
        return self._expand_values(self.evaluation.values)

    def compute_optimal_values(self, reward: Floats, budget: Budget) -> Floats:
        """Return the optimal values (S,) of another `reward` (L,), on the same MDP and at the same discount."""
        dynamics = self.evaluation.dynamics
        reduced_reward = dynamics.reduce_pair_values(reward)
        evaluation = run_policy_iteration(dynamics, reduced_reward, self.evaluation.discount, budget)
        return self._expand_values(evaluation.values)

    def find_optimal_pairs(self) -> Mask:
        """Return the mask (L,) of the optimal pairs.

        Where termination is too distant to affect the values in floating point, ties are broken toward termination.
        """
        dynamics = self.evaluation.dynamics
        is_optimal = dynamics.reduce_pair_values(self.suboptimality) == 0
        has_ties = is_optimal.sum() > dynamics.state_count
        if len(dynamics.terminal_states) and has_ties:
            is_approaching = dynamics.find_approaching_pairs(dynamics.is_terminal, is_optimal)
            if (is_approaching != is_optimal).any():
                is_optimal &= is_approaching | self._is_delay_significant(is_approaching)[dynamics.pair_state]
        return is_optimal[: len(self.suboptimality)]

    def _is_delay_significant(self, is_approaching: Mask) -> Mask:
        """Return whether delaying termination by one step changes each value by far more than its error; shape (n,)."""
        dynamics = self.evaluation.dynamics
        discount = self.evaluation.discount
        policy = dynamics.argmax_by_state(is_approaching.astype(float))
        terminal_reward = dynamics.is_terminal[dynamics.pair_state].astype(float)
        discounted_probabilities = PolicyEvaluation.from_policy(dynamics, policy, terminal_reward, discount).values
        return (1 - discount) * discounted_probabilities >= SIGNIFICANCE_FACTOR * self.relative_errors

    def _expand_values(self, reduced_values: Floats) -> Floats:
        """Map `reduced_values` (n,) to the MDP's states, with 0 for terminal states; shape (S,)."""
        states = self.evaluation.dynamics.mdp_states
        values = np.zeros(len(self.mdp.states))
        values[states] = reduced_values[: len(states)]
        return values
