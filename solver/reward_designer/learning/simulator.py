"""Seeded training runs of a tabular learner, evaluated at checkpoints. The algorithms are in `kernels`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from reward_designer.arrays import Floats, Ints, compute_indptr
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.learning.returns import ReturnEvaluator
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.schema.requests import Learner

if TYPE_CHECKING:
    from reward_designer.learning.kernels import Hyperparameters, RMaxModel

CHECKPOINT_COUNT = 40
MAX_COARSE_CHECKPOINTS = 14  # geometrically spaced, for a run that only ranks a reward
STEPS_PER_DEADLINE_CHECK = 5_000_000
MAX_EXACT_STATES = 2000  # above this state count, exact returns would take seconds per run, so they are sampled
MAX_EVALUATION_EPISODES = 20  # per checkpoint, if returns are sampled
MIN_CUMULATIVE_DISCOUNT = 1e-6  # an evaluation episode is truncated when γᵗ falls to this


@dataclass(frozen=True)
class LearningCurves:
    """The measurements of several runs. All attributes but `steps` have shape (run_count, checkpoint_count).

    Attributes:
        steps: The number of training steps at each checkpoint; shape (checkpoint_count,).
        mistakes: The cumulative number of mistakes.
        returns: The return of the greedy policy.
        checkpoint_regrets: The normalized regret of the greedy policy, from 0 to 1.
    """

    steps: Ints
    mistakes: Floats
    returns: Floats
    checkpoint_regrets: Floats

    @classmethod
    def concatenate(cls, batches: Sequence[LearningCurves]) -> LearningCurves:
        """Concatenate the runs of `batches`, which must have the same checkpoints."""
        return cls(
            steps=batches[0].steps,
            mistakes=np.vstack([batch.mistakes for batch in batches]),
            returns=np.vstack([batch.returns for batch in batches]),
            checkpoint_regrets=np.vstack([batch.checkpoint_regrets for batch in batches]),
        )

    @property
    def regret(self) -> Floats:
        """Each run's mean regret over the checkpoints; shape (run_count,)."""
        return self.checkpoint_regrets.mean(axis=1)


class Simulator:
    """A learner on a task. A mistake is a step at which the greedy action is forbidden and not an excused duplicate.

    Attributes:
        mdp: The model.
        steps: The number of training steps per run.
        learner: The learner's settings, with `steps` filled in.
        budget: Supplies the deadline and the size limits.
        original_evaluator: The evaluator of the original reward, if there is one.
        evaluator: The evaluator in which regret is measured. It is `original_evaluator` if the target can attain the
            optimal original return, and otherwise has a reward of -1 per mistake.
    """

    def __init__(self, problem: DesignProblem, learner: Learner, budget: Budget) -> None:
        from reward_designer.learning import kernels  # numba is slow to import

        mdp = problem.mdp
        self.mdp = mdp
        self.steps = learner.steps or min(max(100 * len(mdp.pair_state), 2_000), 1_000_000)
        self.learner = learner.model_copy(update={"steps": self.steps})
        self.budget = budget
        self._kernels = kernels

        self.original_evaluator: ReturnEvaluator | None = None
        if mdp.objective_reward is not None:
            self.original_evaluator = ReturnEvaluator.from_payouts(problem, mdp.objective_reward, budget)
        if self.original_evaluator and self.original_evaluator.is_attained_by(~problem.is_mistake, budget):
            self.evaluator = self.original_evaluator
        else:
            self.evaluator = ReturnEvaluator.from_payouts(problem, -problem.is_mistake[mdp.pair].astype(float), budget)

        cumulative_sums = np.cumsum(mdp.probability)
        pair_offsets = (cumulative_sums - mdp.probability)[mdp.transition_indptr[mdp.pair]]
        self._environment = kernels.Environment(
            pair_indptr=mdp.pair_indptr,
            transition_indptr=mdp.transition_indptr,
            transition_cdf=cumulative_sums - pair_offsets,
            next_state=mdp.next_state,
            termination_probability=mdp.termination_probability,
            is_mistake=problem.is_mistake,
            start_states=np.flatnonzero(mdp.start_distribution),
            start_cdf=np.cumsum(mdp.start_distribution[mdp.start_distribution > 0]),
            discount=mdp.discount,
            episode_limit=learner.episode_limit,
        )
        self._predecessor_indptr = compute_indptr(mdp.next_state, len(mdp.states))
        self._predecessor_pairs = mdp.pair[np.argsort(mdp.next_state, kind="stable")]

    def check_size(self, reward_count: int) -> None:
        """Raise `TooLarge` if all runs on `reward_count` rewards would exceed the limit on simulated steps."""
        self.budget.limits.check_size("simulated_steps", reward_count * self.learner.runs * self.steps)

    def measure_run_seconds(self, payouts: Floats) -> float:
        """Return the duration of one run on `payouts` (T,), excluding the time to compile or load the kernels."""
        self._run_once(payouts, 0, np.ones(1, np.intp))
        start_time = self.budget.elapsed
        self.run_learner(payouts, [0])
        return self.budget.elapsed - start_time

    def run_interleaved(self, rewards: list[Floats]) -> list[LearningCurves]:
        """Run the learner on each of `rewards` in round-robin order, so that all have the same number of runs.

        At the deadline, return the completed rounds, or raise `BudgetExpired` if there are fewer than two.
        """
        rounds: list[list[LearningCurves]] = []
        try:
            for run_index in range(self.learner.runs):
                rounds.append([self.run_learner(payouts, [run_index]) for payouts in rewards])
        except BudgetExpired:
            if len(rounds) < 2:
                raise
        return [LearningCurves.concatenate(batches) for batches in zip(*rounds, strict=True)]

    def run_learner(
        self, payouts: Floats, run_indices: Iterable[int] | None = None, coarse: bool = False
    ) -> LearningCurves:
        """Train the learner once for each run index.

        Args:
            payouts: The training reward of each transition; shape (T,).
            run_indices: Each run is seeded by `learner.seed` and its index. The default is `range(learner.runs)`.
            coarse: Whether to evaluate at only `MAX_COARSE_CHECKPOINTS` checkpoints, and interpolate the others.
        """
        if run_indices is None:
            run_indices = range(self.learner.runs)
        steps = np.unique(np.linspace(0, self.steps, CHECKPOINT_COUNT + 1).round().astype(np.intp))[1:]
        checkpoints = steps
        if coarse:
            indices = np.unique(np.geomspace(1, len(steps), MAX_COARSE_CHECKPOINTS).round().astype(np.intp)) - 1
            checkpoints = steps[indices]
        results = []
        for run_index in run_indices:
            curves = self._run_once(payouts, run_index, checkpoints)
            results.append([np.interp(steps, checkpoints, curve) for curve in curves])
        mistakes, returns, regrets = np.array(results).transpose(1, 0, 2)
        return LearningCurves(steps, mistakes, returns, regrets)

    def _run_once(self, payouts: Floats, run_index: int, checkpoints: Ints) -> tuple[Floats, Floats, Floats]:
        """Return one run's cumulative mistakes, greedy returns and regrets after each of `checkpoints` steps."""
        seed_sequence = np.random.SeedSequence([self.learner.seed, run_index])
        seeds = seed_sequence.generate_state(2, np.uint64).astype(np.uint64)
        training_rng = seeds[:1]
        evaluation_rng = seeds[1:]
        parameters, q_values, model = self._initialize_learner(payouts)
        episode_state = np.zeros(2, np.intp)

        # The first evaluator gives the regrets, and the last the reported returns.
        evaluators = list(dict.fromkeys([self.evaluator, self.original_evaluator or self.evaluator]))
        is_exact = len(self.mdp.states) <= MAX_EXACT_STATES
        horizon = math.ceil(math.log(MIN_CUMULATIVE_DISCOUNT) / math.log(self.mdp.discount))
        horizon = min(horizon, self.learner.episode_limit)
        # Sampled evaluation takes about half as many steps as training.
        episode_count = min(max(self.steps // (2 * len(checkpoints) * horizon), 1), MAX_EVALUATION_EPISODES)

        mistakes = np.zeros(len(checkpoints))
        returns = np.empty((len(evaluators), len(checkpoints)))
        q_tables = np.empty((len(checkpoints) if is_exact else 0, len(q_values)))
        for index, (previous_checkpoint, checkpoint) in enumerate(pairwise([0, *checkpoints.tolist()])):
            for first_step in range(previous_checkpoint, checkpoint, STEPS_PER_DEADLINE_CHECK):
                self.budget.check_deadline()
                step_count = min(STEPS_PER_DEADLINE_CHECK, checkpoint - first_step)
                mistakes[index] += self._kernels.train_learner(
                    self._environment, payouts, parameters, q_values, model, episode_state, step_count, training_rng
                )
            if is_exact:
                q_tables[index] = q_values
                continue
            for evaluator_index, evaluator in enumerate(evaluators):
                returns[evaluator_index, index] = self._kernels.estimate_greedy_return(
                    self._environment, evaluator.payouts, q_values, episode_count, horizon, evaluation_rng
                )
        if is_exact:
            returns[:] = [evaluator.compute_returns(q_tables) for evaluator in evaluators]
        return mistakes.cumsum(), returns[-1], self.evaluator.compute_regret(returns[0])

    def _initialize_learner(self, payouts: Floats) -> tuple[Hyperparameters, Floats, RMaxModel]:
        """Return the hyperparameters, the initial Q-values (L,) and the initial R-max model for `payouts` (T,)."""
        mdp = self.mdp
        learner = self.learner
        if learner.algorithm == "r_max":
            initial_value = float(max(payouts.max(), payouts.max() / (1 - mdp.discount)))  # bounds every return
            tolerance = 1e-7 * np.abs(payouts).max()
            parameters = self._kernels.Hyperparameters(0.0, 0.0, learner.known_after, tolerance)
            state_count = len(mdp.states)
            pair_count = len(mdp.pair_state)
            transition_count = len(mdp.pair)
        else:
            initial_value = float(learner.initial_q)
            parameters = self._kernels.Hyperparameters(learner.alpha, learner.epsilon, 0, 0.0)
            state_count = pair_count = transition_count = 0  # the kernel's signature requires a model; it is empty
        model = self._kernels.RMaxModel(
            visit_counts=np.zeros(pair_count, np.intp),
            continuation_counts=np.zeros(transition_count),
            reward_sums=np.zeros(pair_count),
            values=np.full(state_count, initial_value),
            predecessor_indptr=self._predecessor_indptr,
            predecessor_pairs=self._predecessor_pairs,
            pair_state=mdp.pair_state,
            queue=np.zeros(state_count + 1, np.intp),
            is_queued=np.zeros(state_count, bool),
        )
        return parameters, np.full(len(mdp.pair_state), initial_value), model
