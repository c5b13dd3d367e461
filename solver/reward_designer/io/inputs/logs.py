"""The episodes of a log, and a test of whether the model estimated from the log predicts them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.budget import Budget
from reward_designer.errors import build_input_error
from reward_designer.mdp.linear_systems import MarkovChain
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.tolerances import GAP_RESOLUTION

RESIDUAL_LAGS = 1, 2, 4, 8, 16
MAX_Z_SCORE = 4.5  # a Markov log exceeds it at one of those lags with a probability of about 1/30,000


@dataclass(frozen=True, eq=False)
class Episodes:
    """The partition of a log's rows into episodes.

    Attributes:
        rows: The row indices, sorted by episode and then by time.
        is_first: For each element of `rows`, whether it starts an episode.
    """

    rows: Ints
    is_first: Mask

    @classmethod
    def from_columns(cls, state: Ints, next_state: Ints, is_last: Mask, episode: Ints) -> Self:
        """Split the rows after each `is_last`, and where `episode` changes or `state` is not the last `next_state`."""
        rows = np.argsort(episode, kind="stable")  # the rows of parallel episodes may be interleaved
        previous = rows[:-1]
        current = rows[1:]
        is_discontinuous = state[current] != next_state[previous]
        is_boundary = is_last[previous] | is_discontinuous | (episode[current] != episode[previous])
        return cls(rows, np.append(True, is_boundary))

    def select_rows(self, row_mask: Mask) -> Episodes:
        """Return the episodes of the rows in `row_mask`, renumbered. An episode is split at each removed row."""
        is_selected = row_mask[self.rows]
        is_first = self.is_first | np.append(True, ~is_selected[:-1])
        new_indices = np.cumsum(row_mask) - 1
        return Episodes(new_indices[self.rows[is_selected]], is_first[is_selected])


def check_predictions(
    mdp: Mdp, episodes: Episodes, transition: Ints, reward: Floats, terminated: Mask, where: str
) -> None:
    """Raise `InvalidInput` if the log violates the Markov property, and the model's returns are far from the log's.

    Binned states are never exactly Markov, so a violation alone is accepted. The mean return alone would not detect
    one: a model fitted to a log nearly reproduces its mean return, even if there is hidden state.

    Args:
        mdp: The model that was estimated from the log.
        episodes: The log's episodes.
        transition: The index in `mdp` of each row's transition.
        reward: Each row's reward.
        terminated: Whether the model's episode terminates after each row.
        where: The location of the log.
    """
    transition = transition[episodes.rows]
    reward = reward[episodes.rows]
    terminated = terminated[episodes.rows]
    state_values = _evaluate_behavior_policy(mdp)
    next_values = mdp.discount * state_values[mdp.next_state[transition]] * ~terminated
    td_targets = reward + next_values
    if _compute_autocorrelation_z_score(mdp.pair[transition], td_targets, episodes.is_first) <= MAX_Z_SCORE:
        return

    first_steps = np.flatnonzero(episodes.is_first)
    is_last = np.append(episodes.is_first[1:], True)
    episode_indices = np.cumsum(episodes.is_first) - 1
    time_steps = np.arange(len(reward)) - first_steps[episode_indices]
    bootstrapped_rewards = reward + next_values * is_last  # a truncated episode is bootstrapped at its last step
    returns = np.add.reduceat(mdp.discount**time_steps * bootstrapped_rewards, first_steps)
    mean_return = returns.mean()
    max_return = returns.max()

    assert mdp.objective_reward is not None
    start_states = mdp.source_state[transition[first_steps]]
    optimal_solution = OptimalSolution.from_payouts(mdp, mdp.objective_reward, mdp.discount, Budget())
    optimal_return = optimal_solution.values[start_states].mean()
    predicted_return = state_values[start_states].mean()
    overestimates_optimum = optimal_return - max_return > abs(max_return)
    mispredicts_mean = abs(predicted_return - mean_return) > np.abs(returns).mean() / 2
    if overestimates_optimum or mispredicts_mean:
        raise build_input_error(
            where,
            "the model estimated from this log does not predict it: a step's outcome depends on earlier steps, not "
            f"only on its state and action. The model returns {predicted_return:.4g} under the logged actions and "
            f"{optimal_return:.4g} at best, but the episodes return {mean_return:.4g} on average and "
            f"{max_return:.4g} at best. Use states that determine the reward and the next state, such as finer bins "
            "or more of the observation",
        )


def _evaluate_behavior_policy(mdp: Mdp) -> Floats:
    """Return the state values of the policy whose action probabilities are the log's frequencies."""
    assert mdp.reward is not None
    pair_counts = mdp.pair_counts
    visit_counts = np.bincount(mdp.pair_state, pair_counts)
    action_probabilities = pair_counts / visit_counts[mdp.pair_state]
    policy = sparse.csr_array((action_probabilities, np.arange(len(pair_counts)), mdp.pair_indptr))  # (states, pairs)
    solver = MarkovChain(policy @ mdp.continuation_matrix).get_solver(mdp.discount)
    return solver.solve(policy @ mdp.compute_expectation(mdp.reward))


def _compute_autocorrelation_z_score(pair: Ints, td_targets: Floats, is_first: Mask) -> float:
    """Return the largest absolute z-score, over `RESIDUAL_LAGS`, of the autocorrelation of the TD errors.

    In an MDP, the deviations of `td_targets` from their pair's mean are martingale differences under any policy.
    Steps of the same pair are not compared, because subtracting their mean correlates them.
    """
    pair_means = np.bincount(pair, td_targets) / np.bincount(pair)
    td_errors = td_targets - pair_means[pair]
    td_errors[np.abs(td_errors) <= GAP_RESOLUTION * np.abs(td_targets).max()] = 0
    episode = np.cumsum(is_first)
    z_scores = [0.0]
    for lag in RESIDUAL_LAGS:
        is_compared = (episode[lag:] == episode[:-lag]) & (pair[lag:] != pair[:-lag])
        products = td_errors[lag:] * np.sign(td_errors[:-lag]) * is_compared
        if products.any():
            z_scores.append(float(abs(products.sum()) / np.linalg.norm(products)))
    return max(z_scores)
