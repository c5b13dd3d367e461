"""Step logs that are sampled from known models."""

import io
from bisect import bisect_right
from functools import cache

import numpy as np

import reward_designer as rd


def sample_log(
    mdp: rd.Mdp, step_count: int, seed: int, optimal_fraction: float = 0.0, episode_limit: int = 200
) -> dict[str, np.ndarray]:
    """Return the columns of a log in which `optimal_fraction` of the actions are optimal, and the rest random."""
    rng = np.random.default_rng(seed)
    optimal_pairs, _ = solve_mdp(mdp)
    pair_indptr = mdp.pair_indptr.tolist()
    transition_indptr = mdp.transition_indptr.tolist()
    cumulative_probabilities = mdp.probability.cumsum().tolist()  # pair i covers the range (i, i + 1]
    next_states = mdp.next_state.tolist()
    termination_probabilities = mdp.termination_probability.tolist()
    start_states = iter(rng.choice(len(mdp.states), step_count + 1, p=mdp.start_distribution).tolist())
    state = next(start_states)
    episode_length = 0
    rows = []
    for policy_sample, action_sample, outcome_sample in rng.random((step_count, 3)).tolist():
        if policy_sample < optimal_fraction:
            pair = optimal_pairs[state]
        else:
            pair = pair_indptr[state] + int(action_sample * (pair_indptr[state + 1] - pair_indptr[state]))
        transition = bisect_right(
            cumulative_probabilities, pair + outcome_sample, transition_indptr[pair], transition_indptr[pair + 1] - 1
        )
        episode_length += 1
        terminated = termination_probabilities[transition] > 0.5
        truncated = episode_length == episode_limit
        rows.append((transition, terminated, truncated))
        if terminated or truncated:
            state = next(start_states)
            episode_length = 0
        else:
            state = next_states[transition]
    transitions, terminated, truncated = np.array(rows).T
    state, action, next_state = map(np.array, mdp.get_transition_labels(transitions))
    columns = {"state": state, "action": action, "reward": mdp.reward[transitions], "next_state": next_state}
    return columns | {"terminated": terminated, "truncated": truncated}


def load_log(log: dict[str, np.ndarray], discount: float) -> rd.Mdp:
    """Return the model that is estimated from `log`."""
    archive = io.BytesIO()
    np.savez(archive, **log)
    return rd.load(archive.getvalue(), discount=discount)


@cache
def solve_mdp(mdp: rd.Mdp) -> tuple[dict[int, int], float]:
    """Return each non-terminal state's optimal pair, and the optimal return, by value iteration."""
    states = np.flatnonzero(~mdp.terminal)
    rewards = mdp.compute_expectation(mdp.reward)
    values = np.zeros(len(mdp.states))
    for _ in range(int(8 / (1 - mdp.discount))):
        q_values = rewards + mdp.discount * (mdp.continuation_matrix @ values)
        values[states] = np.maximum.reduceat(q_values, mdp.pair_indptr[states])
    order = np.argsort(q_values, kind="stable")  # so that each state's last entry is its optimal pair
    optimal_pairs = dict(zip(mdp.pair_state[order].tolist(), order.tolist(), strict=True))
    return optimal_pairs, float(values @ mdp.start_distribution)
