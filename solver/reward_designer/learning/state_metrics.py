"""State metrics relative to the reference policy and the goal, from which initial rewards are built."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from reward_designer.analysis.shaping import find_goal_states
from reward_designer.arrays import Floats, Ints, Mask, argmax_by_group
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.mdp.linear_systems import MarkovChain
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.tolerances import HIGH_DISCOUNT, UNDERFLOW_LIMIT

MIN_RELATIVE_OCCUPANCY = 1e-3  # a state with a lower occupancy, relative to the maximum, counts as unvisited
PENALTY_REGULARIZATION = 1e-3  # the L2 coefficient of `fit_state_penalties`, per mistake and state


@dataclass(frozen=True, eq=False)
class StateMetrics:
    """Metrics of each state under a reference policy. All arrays have shape (S,).

    Attributes:
        problem: The reduced problem.
        reference_pairs: The reference policy's MDP pair, or -1 in a terminal state.
        is_goal: Whether the state is a goal.
    """

    problem: DesignProblem
    reference_pairs: Ints
    is_goal: Mask

    @classmethod
    def from_margins(cls, margins: TabularMargins, payouts: Floats) -> Self:
        """Build the metrics of the reference policy of `margins`, with the goal states of `payouts` (T,).

        Outside the reduced problem, the policy takes the target's most preferred action.
        """
        problem = margins.problem
        mdp = problem.mdp
        preference = problem.task.target.preference.copy()
        preference[margins.mdp_pairs] = np.inf
        groups = mdp.nonterminal_index[mdp.pair_state]
        pair = np.full(len(mdp.states), -1)
        pair[~mdp.terminal] = argmax_by_group(preference, groups, np.unique(mdp.pair_indptr))
        return cls(problem, pair, find_goal_states(mdp, payouts))

    @property
    def mdp(self) -> Mdp:
        """The unreduced model."""
        return self.problem.mdp

    @cached_property
    def is_failure(self) -> Mask:
        """Whether the state is a failure state: not a goal, and entered only on termination."""
        return (self.mdp.termination_matrix.sum(axis=0) > 0) & ~self.mdp.reachable & ~self.is_goal

    @cached_property
    def relative_occupancy(self) -> Floats:
        """The reference policy's state occupancy relative to its maximum, from `MIN_RELATIVE_OCCUPANCY` to 1."""
        # At this discount, the steps of an episode have nearly equal weights.
        resolvent = self._build_chain(self._reference_probabilities).get_solver(HIGH_DISCOUNT)
        occupancy = resolvent.solve_transposed(self.mdp.start_distribution) * ~self.mdp.terminal
        return np.maximum(occupancy / occupancy.max(), MIN_RELATIVE_OCCUPANCY)

    @cached_property
    def off_policy_score(self) -> Floats:
        """The normalized negative log occupancy: 0 at a goal or at the maximum occupancy, and 1 if unvisited."""
        return np.log(self.relative_occupancy) / np.log(MIN_RELATIVE_OCCUPANCY) * ~self.is_goal

    @cached_property
    def goal_distance(self) -> Floats:
        """The normalized distance to the goal under the reference policy: 0 at a goal, and 1 at the farthest state."""
        log_probabilities = self._compute_log_goal_probability(self._reference_probabilities)
        distances = log_probabilities.max() - log_probabilities - np.log(self.mdp.discount)
        return distances / distances.max() * ~self.is_goal

    @cached_property
    def log_goal_probability(self) -> Floats:
        """The log of the discounted probability that the uniformly random policy reaches a goal."""
        uniform_probabilities = 1 / np.diff(self.mdp.pair_indptr)[self.mdp.pair_state]
        log_probabilities = self._compute_log_goal_probability(uniform_probabilities)
        return np.where(self.is_goal, np.maximum(log_probabilities, 0), log_probabilities)

    def fit_state_penalties(self, margin: float) -> Floats:
        """Fit small state penalties in [0, 1] that separate each mistake from the reference action; shape (S,).

        A mistake's expected next-state penalty should exceed that of the reference action by `margin`. The fit
        minimizes a squared hinge loss with L2 regularization. Goal states have no penalty.
        """
        from scipy.optimize import minimize  # slow to import, and only tuning needs it

        mdp = self.mdp
        transition_matrix = mdp.continuation_matrix + mdp.termination_matrix
        mistakes = np.flatnonzero(self.problem.is_mistake & mdp.reachable[mdp.pair_state])
        differences = transition_matrix[mistakes] - transition_matrix[self.reference_pairs[mdp.pair_state[mistakes]]]
        transposed_differences = differences.T.tocsr()
        regularization = PENALTY_REGULARIZATION * len(mistakes) / len(mdp.states)

        def compute_loss_and_gradient(penalties: Floats) -> tuple[float, Floats]:
            violations = np.maximum(margin - differences @ penalties, 0)
            loss = violations @ violations + regularization * penalties @ penalties
            gradient = 2 * (regularization * penalties - transposed_differences @ violations)
            return loss, gradient

        bounds = np.column_stack([np.zeros(len(self.is_goal)), ~self.is_goal])
        initial_penalties = 0.3 * ~self.is_goal
        options = {"maxiter": 100}
        return minimize(
            compute_loss_and_gradient, initial_penalties, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    @cached_property
    def _reference_probabilities(self) -> Floats:
        """The reference policy's probability of each pair, 0 or 1; shape (L,)."""
        return (self.reference_pairs[self.mdp.pair_state] == np.arange(len(self.mdp.pair_state))).astype(float)

    def _build_chain(self, action_probabilities: Floats) -> MarkovChain:
        """Return the Markov chain (S, S) of the stochastic policy `action_probabilities` (L,)."""
        pairs = np.arange(len(action_probabilities))
        policy_matrix = sparse.csr_array((action_probabilities, pairs, self.mdp.pair_indptr))
        transition_matrix = policy_matrix @ self.mdp.continuation_matrix
        transition_matrix.eliminate_zeros()
        return MarkovChain(transition_matrix)

    def _compute_log_goal_probability(self, action_probabilities: Floats) -> Floats:
        """Return the log of the discounted probability that the policy `action_probabilities` (L,) reaches a goal.

        The probability is clipped to its positive range over the reachable states. If there is none, the log is -1.
        """
        mdp = self.mdp
        pair_probabilities = mdp.compute_expectation(self.is_goal[mdp.next_state].astype(float))
        one_step_probabilities = np.bincount(mdp.pair_state, action_probabilities * pair_probabilities, len(mdp.states))
        resolvent = self._build_chain(action_probabilities).get_solver(mdp.discount)
        probabilities = resolvent.solve(one_step_probabilities.astype(float))
        positive_probabilities = probabilities[(probabilities > UNDERFLOW_LIMIT) & mdp.reachable]
        if not len(positive_probabilities):
            return np.full(len(probabilities), -1.0)
        return np.log(probabilities.clip(positive_probabilities.min(), positive_probabilities.max()))
