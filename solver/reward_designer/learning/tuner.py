"""The search for the certified reward on which a simulated learner does best.

Heuristic rewards are compared by racing: the best so far get more runs. An evolution strategy with mirrored sampling
then mutates the winner, for as long as that improves it. Every candidate is projected onto the feasible set.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from reward_designer.analysis.posterior import PosteriorEvaluation
from reward_designer.arrays import Floats
from reward_designer.constraints.tabular import TabularCertificate, compute_certified_payouts
from reward_designer.learning.feasible_set import FeasibleSet
from reward_designer.learning.mutation import Mutator
from reward_designer.learning.simulator import Simulator

STEPS_PER_BATCH = 400_000  # take about as long as a projection
MIN_BATCH_RUNS = 2
MAX_BATCH_RUNS = 24
POOL_SIZE = 20
MISTAKE_WEIGHT = 0.01  # breaks ties in regret, which is 1 for every reward on which nothing is learned
SUFFICIENT_SCORE = 0.005
MIRRORED_PAIR_COUNT = 5  # per generation
INITIAL_STEP_SIZE = 1.0  # a mutation multiplies a weight by about e to this power
MAX_STALL_GENERATIONS = 8  # that each improve the score by less than `MIN_IMPROVEMENT`
MIN_IMPROVEMENT = 0.03
FIRST_CANDIDATE_PREFERENCE = 0.25  # the improvement that another needs, since named features may serve other layouts
POSTERIOR_SAMPLE_COUNT = 40  # per candidate, on an estimated model


@dataclass(eq=False)
class Candidate:
    """A certified reward and its scores, of which lower is better."""

    feasible_set: FeasibleSet
    certificate: TabularCertificate
    payouts: Floats
    is_handicapped: bool  # by `FIRST_CANDIDATE_PREFERENCE`
    posterior_regret: float  # the mean regret of its optimal policy on posterior samples; 0 on an exact model
    scores: list[float] = field(default_factory=list)  # one per run

    @property
    def mean_score(self) -> float:
        """The mean over the runs, plus `posterior_regret`."""
        return float(np.mean(self.scores)) + self.posterior_regret

    @property
    def pessimistic_score(self) -> float:
        """An upper confidence bound on the score, so that a candidate needs many runs to rank first."""
        bound = self.mean_score + (float(np.std(self.scores)) + 0.2 * self.mean_score) / math.sqrt(len(self.scores))
        return (bound + SUFFICIENT_SCORE) / (1 - FIRST_CANDIDATE_PREFERENCE) if self.is_handicapped else bound


class Tuner:
    """Keeps the best candidates for `objective`, which is "regret" or "mistakes"."""

    def __init__(self, simulator: Simulator, objective: str) -> None:
        self.candidate_count = 0
        self._simulator = simulator
        self._objective = objective
        self._rng = np.random.default_rng(simulator.learner.seed)
        self._batch_size = int(np.clip(STEPS_PER_BATCH // simulator.steps, MIN_BATCH_RUNS, MAX_BATCH_RUNS))
        # The run indices under `learner.runs` are reserved for the final comparison.
        self._batch_starts = count(simulator.learner.runs, self._batch_size)
        self._pool: list[Candidate] = []

    @property
    def best(self) -> Candidate | None:
        """The candidate with the lowest pessimistic score."""
        return self._pool[0] if self._pool else None

    @property
    def is_done(self) -> bool:
        """Whether the best score leaves nothing worth improving."""
        return bool(self.best and self.best.mean_score <= SUFFICIENT_SCORE)

    def add_candidate(self, feasible_set: FeasibleSet, certificate: TabularCertificate | None) -> Candidate | None:
        """Count and score a reward. None stands for a projection that failed."""
        self.candidate_count += 1
        return self.add_baseline(feasible_set, certificate)

    def add_baseline(self, feasible_set: FeasibleSet, certificate: TabularCertificate | None) -> Candidate | None:
        """Score a reward without counting it, and score it again if it ranks first, which is mostly by luck."""
        if not certificate or any(candidate.certificate is certificate for candidate in self._pool):
            return None
        is_handicapped = bool(self._pool) and not feasible_set.features.are_indicators
        payouts = compute_certified_payouts(certificate)
        candidate = Candidate(feasible_set, certificate, payouts, is_handicapped, self._estimate_regret(certificate))
        self._run_batch(candidate)
        if candidate is self.best:
            self._run_batch(candidate)
        return candidate

    def run_race(self, round_sizes: tuple[int, ...] = (4, 3, 2, 2)) -> None:
        """Run one more batch for that many of the best candidates, in each round."""
        for size in round_sizes:
            for candidate in sorted(self._pool, key=lambda each: each.mean_score)[:size]:
                self._run_batch(candidate)

    def evolve_best(self) -> Iterator[None]:
        """Run the evolution strategy from the best candidate, and yield after each mutation."""
        assert self.best
        feasible_set = self.best.feasible_set
        mutator = Mutator(feasible_set, self._rng)
        center = mutator.encode(self.best.certificate.weights)
        step_size = INITIAL_STEP_SIZE
        best_score = self.best.mean_score
        stall_count = 0
        while stall_count < MAX_STALL_GENERATIONS and not self.is_done:
            offspring = []
            for direction in mutator.sample_directions(MIRRORED_PAIR_COUNT):
                for step in step_size * direction, -step_size * direction:
                    weights = mutator.decode(center + step)
                    if feasible_set.is_sparse:
                        weights *= center != 0
                        if self._rng.random() < 0.5:
                            weights = mutator.mutate_support(weights)
                    if candidate := self._add_projection(feasible_set, weights):
                        offspring.append((candidate.mean_score, mutator.encode(weights)))
                    yield
            offspring.sort(key=lambda each: each[0])
            if offspring and not feasible_set.is_sparse:
                elite = [coordinates for _, coordinates in offspring[:3]]
                center = np.average(elite, axis=0, weights=[3, 2, 1][: len(elite)])
                self._add_projection(feasible_set, mutator.decode(center))
            self.run_race((2,))

            if self.best.mean_score < (1 - MIN_IMPROVEMENT) * best_score:
                best_score = self.best.mean_score
                stall_count = 0
            else:
                stall_count += 1
                step_size *= 0.9
            has_drifted = offspring and offspring[0][0] > 1.2 * self.best.mean_score
            if feasible_set.is_sparse or has_drifted:
                center = np.arcsinh(self.best.certificate.weights / self.best.feasible_set.weight_resolutions)

    def _add_projection(self, feasible_set: FeasibleSet, weights: Floats) -> Candidate | None:
        return self.add_candidate(feasible_set, feasible_set.project(np.clip(weights, *feasible_set.options.bounds)))

    def _estimate_regret(self, certificate: TabularCertificate) -> float:
        """Return the mean regret of the reward's optimal policy on posterior samples of an estimated model."""
        simulator = self._simulator
        problem = certificate.source.problem
        if not problem.mdp.is_estimated:
            return 0.0
        posterior = PosteriorEvaluation.from_weights(
            problem.task, certificate.weights, ~problem.is_mistake, None, simulator.budget, POSTERIOR_SAMPLE_COUNT
        )
        if posterior.return_losses is None or simulator.evaluator is not simulator.original_evaluator:
            return float((~posterior.is_correct).mean())
        return float(
            simulator.evaluator.compute_regret(simulator.evaluator.optimal_return - posterior.return_losses).mean()
        )

    def _run_batch(self, candidate: Candidate) -> None:
        start = next(self._batch_starts)
        runs = self._simulator.run_learner(candidate.payouts, range(start, start + self._batch_size), True)
        mistake_rates = runs.mistakes[:, -1] / self._simulator.steps
        scores = runs.regret + MISTAKE_WEIGHT * mistake_rates if self._objective == "regret" else mistake_rates
        candidate.scores += scores.tolist()
        pool = dict.fromkeys([*self._pool, candidate])
        self._pool = sorted(pool, key=lambda each: each.pessimistic_score)[:POOL_SIZE]
