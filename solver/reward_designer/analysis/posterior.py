"""The Dirichlet posterior of an estimated model, and the evaluation of a reward on its samples.

For a pair with outcome counts n_1, ..., n_k and their total N, the outcome probabilities are sampled as

    p ~ Dirichlet(c n_1, ..., c n_k, 1/B, ..., 1/B),    c = (N + N₀) / (N + 2 N₀),

by normalizing independent gamma variates. N₀ is `TEMPERING_COUNT`. The factor c in (1/2, 1) tempers small counts,
because the policy was selected on the same counts and so favors overestimated pairs. The prior covers unobserved
outcomes:

- Each pair has one pseudo-observation, divided among B = `PRIOR_OUTCOMES` outcomes that are resampled from those of
  all actions of its state.
- A state that may have an untried action has one more pair, with only such prior outcomes.
- An untried state has either the worst possible value or that of a random other state, with equal probability.

A sample has L' ≥ L pairs and T' transitions, one per observed or prior outcome.

References:
    M. Strens, "A Bayesian Framework for Reinforcement Learning", ICML 2000.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reward_designer.analysis.return_loss import ReturnLossEvaluator
from reward_designer.arrays import Floats, Ints, Mask, compute_indptr
from reward_designer.budget import Budget
from reward_designer.mdp.labels import Labels
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.mdp.task import Task
from reward_designer.mdp.union import EXACT_PAIR_COUNT

PRIOR_OUTCOMES = 3  # per pair
MAX_SAMPLES = 200
MAX_FULLY_SAMPLED_OUTCOMES = 20_000  # a larger model gets proportionally fewer samples, down to a tenth
MAX_BATCH_OUTCOMES = 100_000  # the samples of a small model are solved together, as one disjoint union
TEMPERING_COUNT = 25  # well below this count, an observation has half weight; calibrated by `benchmarks estimates`
EXPLORATION_PER_ACTION = 5  # after this many exploratory steps per action, under 1% of states have an untried action


@dataclass(frozen=True, eq=False)
class PosteriorEvaluation:
    """The performance of a reward on each posterior sample. Both attributes have shape (sample_count,).

    Attributes:
        is_correct: Whether the reward is correct on the sample.
        return_losses: The loss of original return, maximized over the task's models; None without an original reward.
    """

    is_correct: Mask
    return_losses: Floats | None

    @classmethod
    def from_weights(
        cls,
        task: Task,
        weights: Floats,
        acceptable_pairs: Mask,
        max_loss: float | None,
        budget: Budget,
        max_samples: int = MAX_SAMPLES,
    ) -> PosteriorEvaluation:
        """Solve each posterior sample for the reward, and assess its optimal policies.

        Args:
            task: A task with an estimated model.
            weights: The reward's weights; shape (K,).
            acceptable_pairs: The pairs that may be optimal for a correct reward; shape (L,). If the target is
                "optimal", each sample's optimal pairs under the original reward are used instead.
            max_loss: If set, a reward is instead correct if its return loss is at most this.
            budget: Sampling stops at its deadline. The first batch always completes, so that a timeout does not
                discard a reward that is already designed.
            max_samples: The number of samples for a small model.
        """
        posterior = Posterior(task.mdp)
        correct_batches = []
        loss_batches = []
        for batch_size, union, payouts in posterior.sample_batches(task, weights, max_samples):
            initial_pairs = np.tile(posterior.extend_pair_values(task.allowed), batch_size)
            solution = OptimalSolution.from_payouts(union, payouts, union.discount, Budget(), initial_pairs)
            is_optimal = solution.suboptimality == 0
            is_acceptable = np.tile(posterior.extend_pair_values(acceptable_pairs), batch_size)
            if union.reward is not None:
                evaluator = ReturnLossEvaluator(union, initial_pairs, Budget())
                loss_batches.append(evaluator.compute_policy_loss(is_optimal).reshape(batch_size, -1).max(axis=1))
                if task.is_target_optimal:
                    is_acceptable = evaluator.optimal_solution.suboptimality == 0
            if max_loss is None:
                is_mistake = is_optimal & ~is_acceptable & union.reachable[union.pair_state]
                correct_batches.append(~is_mistake.reshape(batch_size, -1).any(axis=1))
            else:
                correct_batches.append(loss_batches[-1] <= max_loss)
            if budget.remaining <= 0:
                break
        return cls(np.concatenate(correct_batches), np.concatenate(loss_batches) if loss_batches else None)

    @property
    def mean_loss(self) -> float:
        """The mean return loss or, without an original reward, the fraction of samples with an incorrect reward."""
        losses = ~self.is_correct if self.return_losses is None else self.return_losses
        return float(losses.mean())


class Posterior:
    """The posterior of an estimated model: the pairs of its samples, and the Dirichlet parameters of each pair."""

    def __init__(self, mdp: Mdp) -> None:
        assert mdp.counts is not None
        self._mdp = mdp
        self._counts = mdp.counts
        pair_state = np.concatenate([mdp.pair_state, _find_underexplored_states(mdp)])
        self._pair_order = np.argsort(pair_state, kind="stable")  # shape (L',); values from L on are untried actions
        self._pair_state = pair_state[self._pair_order]

        observed_pair = mdp.pair[self._counts.transition]
        prior_pair = np.arange(len(pair_state)).repeat(PRIOR_OUTCOMES)
        pair = np.concatenate([np.argsort(self._pair_order)[observed_pair], prior_pair])
        self._outcome_order = np.argsort(pair, kind="stable")  # shape (T',); values past the counts are prior outcomes
        self._pair = pair[self._outcome_order]
        self._outcome_indptr = compute_indptr(mdp.pair_state[observed_pair], len(mdp.states))

        pair_counts = mdp.pair_counts[observed_pair]
        tempered_counts = self._counts.count * (pair_counts + TEMPERING_COUNT) / (pair_counts + 2 * TEMPERING_COUNT)
        prior_counts = np.full(len(prior_pair), 1 / PRIOR_OUTCOMES)
        self._concentrations = np.concatenate([tempered_counts, prior_counts])[self._outcome_order]

    def extend_pair_values(self, pair_values: np.ndarray, fill_value: float = 0) -> np.ndarray:
        """Map `pair_values` (L,) to the pairs of a sample, with `fill_value` for untried actions; shape (L',)."""
        untried_count = len(self._pair_state) - len(pair_values)
        return np.pad(pair_values, (0, untried_count), constant_values=fill_value)[self._pair_order]

    def sample_batches(self, task: Task, weights: Floats, max_samples: int) -> Iterator[tuple[int, Mdp, Floats]]:
        """Yield each batch's size, the disjoint union of its samples, and their payouts (batch_size * T',)."""
        rng = np.random.default_rng(0)
        payouts = task.features.compute_payouts(weights)
        outcome_count = len(self._pair)
        sample_count = int(max_samples * np.clip(MAX_FULLY_SAMPLED_OUTCOMES / outcome_count, 0.1, 1))
        max_batch_size = max(MAX_BATCH_OUTCOMES // outcome_count, 1)
        pair_payouts = self.extend_pair_values(payouts[self._mdp.transition_indptr[:-1]], payouts.min())
        for first_sample in range(0, sample_count, max_batch_size):
            batch_size = min(max_batch_size, sample_count - first_sample)
            outcomes = self._sample_outcomes(batch_size, rng)
            if task.features.on == "state_action":
                batch_payouts = np.tile(pair_payouts[self._pair], batch_size)
            else:  # a prior outcome has the reward of the observed outcome that it copies
                batch_payouts = payouts[self._counts.transition[outcomes]].ravel()
            yield batch_size, self._sample_union(outcomes, rng), batch_payouts

    def _sample_outcomes(self, batch_size: int, rng: np.random.Generator) -> Ints:
        """Return the index in the transition counts of each transition of each sample; shape (batch_size, T')."""
        states = self._pair_state[self._pair]
        indptr = self._outcome_indptr
        prior_outcomes = rng.integers(indptr[states], indptr[states + 1], (batch_size, len(states)))
        is_observed = self._outcome_order < len(self._counts.count)
        return np.where(is_observed, self._outcome_order, prior_outcomes)

    def _sample_union(self, outcomes: Ints, rng: np.random.Generator) -> Mdp:
        """Sample the probabilities of `outcomes` (batch_size, T'), and return the disjoint union of the models."""
        mdp = self._mdp
        counts = self._counts
        batch_size = len(outcomes)
        state_count = len(mdp.states)
        sample_index = np.arange(batch_size)[:, None]
        pair = (self._pair + len(self._pair_state) * sample_index).ravel()
        gamma_variates = rng.standard_gamma(self._concentrations, outcomes.shape).ravel()

        next_state = mdp.next_state[counts.transition[outcomes]]
        substitutes = _sample_substitutes(mdp, batch_size, rng)[sample_index, next_state]
        termination = np.where(substitutes != next_state, mdp.terminal[substitutes], counts.terminated[outcomes])
        penalty = mdp.discount * mdp.worst_return * counts.is_untried[substitutes]
        return Mdp(
            discount=mdp.discount,
            states=Labels(range(batch_size * state_count)),
            actions=mdp.actions,
            pair_state=(self._pair_state + state_count * sample_index).ravel(),
            pair_action=np.tile(self.extend_pair_values(mdp.pair_action), batch_size),
            pair=pair,
            next_state=(substitutes + state_count * sample_index).ravel(),
            probability=gamma_variates / np.bincount(pair, gamma_variates)[pair],
            termination_probability=termination.ravel(),
            reward=None if counts.reward is None else (counts.reward[outcomes] + penalty).ravel(),
            start=np.tile(mdp.start_distribution / batch_size, batch_size),
            coordinates=None,
            zero_probability_keys=np.zeros(0, np.intp),
            model_states=mdp.states_by_model * batch_size,
        )


def _find_underexplored_states(mdp: Mdp) -> Ints:
    """Return the states with fewer actions than some other state, and too few steps to rule out an untried one."""
    action_counts = np.diff(mdp.pair_indptr)
    states = np.flatnonzero(action_counts)
    first_pairs = mdp.pair_indptr[states]
    visit_counts = np.add.reduceat(mdp.pair_counts, first_pairs)
    exploratory_counts = visit_counts - np.maximum.reduceat(mdp.pair_counts, first_pairs)
    max_actions = action_counts.max()
    is_exact = mdp.pair_counts[first_pairs] >= EXACT_PAIR_COUNT / 2
    has_fewer_actions = action_counts[states] < max_actions
    has_few_steps = exploratory_counts < EXPLORATION_PER_ACTION * max_actions
    return states[has_fewer_actions & has_few_steps & ~is_exact]


def _sample_substitutes(mdp: Mdp, batch_size: int, rng: np.random.Generator) -> Ints:
    """Return the state that replaces each state in each sample; shape (batch_size, S).

    With probability 1/2, an untried state is replaced by a random known state of the same model. All other states
    map to themselves.
    """
    assert mdp.counts is not None
    untried_states = np.flatnonzero(mdp.counts.is_untried)
    known_states = np.flatnonzero(~mdp.counts.is_untried)
    indptr = compute_indptr(mdp.model_index[known_states], mdp.model_count)
    models = mdp.model_index[untried_states]
    candidates = known_states[rng.integers(indptr[models], indptr[models + 1], (batch_size, len(untried_states)))]
    substitutes = np.tile(np.arange(len(mdp.states)), (batch_size, 1))
    substitutes[:, untried_states] = np.where(rng.random(candidates.shape) < 0.5, candidates, untried_states)
    return substitutes
