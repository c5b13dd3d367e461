"""The inner loops of Q-learning and R-max, compiled by numba and cached on disk. Q has shape (L,).

Q-learning acts ε-greedily. After a transition (s, a, r, s') it updates

    Q(s, a) ← Q(s, a) + α (r + γ max_a' Q(s', a') - Q(s, a)),

without the maximum if the episode terminated. Truncation at the episode limit still bootstraps.

R-max acts greedily. A pair's Q-value is an upper bound on the return until the pair has been visited `known_after`
times. The pair is then known: its empirical mean reward r̂ and transition probabilities p̂ are fixed, and

    Q(s, a) = r̂(s, a) + γ Σ_s' p̂(s' | s, a) max_a' Q(s', a')

is solved for all known pairs by asynchronous value iteration.

References:
    C. J. C. H. Watkins and P. Dayan, "Q-learning", Machine Learning 8, 1992.
    R. I. Brafman and M. Tennenholtz, "R-max: A General Polynomial Time Algorithm for Near-Optimal Reinforcement
    Learning", JMLR 3, 2002.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

from reward_designer.arrays import Floats, Ints, Mask

RngState = NDArray[np.uint64]  # the state of a SplitMix64 generator; shape (1,)


class OptionalCache(FunctionCache):  # type: ignore[misc]  # numba has no annotations
    """A cache that treats an I/O error, such as a full disk or another user's file, as a miss. numba raises it."""

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError)


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` with numba on its first call, and cache it on disk if possible. It must not allocate."""
    # Without allocations, `_nrt=False` can disable reference counting, which would take 90% of the run time.
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False, forceinline=True)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = OptionalCache(function)  # like `enable_caching`, which accepts no cache class
    return cast(Function, dispatcher)


class Environment(NamedTuple):
    """The arrays of an MDP and a target that the kernels read. Undocumented fields are those of `Mdp`."""

    pair_indptr: Ints
    transition_indptr: Ints
    transition_cdf: Floats  # the cumulative probability within each pair; shape (T,)
    next_state: Ints
    termination_probability: Floats
    is_mistake: Mask  # shape (L,)
    start_states: Ints  # the support of the initial distribution
    start_cdf: Floats  # the cumulative probability of each of `start_states`
    discount: float
    episode_limit: int  # the number of steps after which an episode is truncated


class RMaxModel(NamedTuple):
    """The empirical model of R-max, and the work queue of its value iteration."""

    visit_counts: Ints  # shape (L,)
    continuation_counts: Floats  # the non-terminating observations of each transition; shape (T,)
    reward_sums: Floats  # shape (L,)
    values: Floats  # shape (S,)
    predecessor_indptr: Ints  # from states into `predecessor_pairs`; shape (S + 1,)
    predecessor_pairs: Ints  # the pair of each transition, sorted by next state; shape (T,)
    pair_state: Ints  # shape (L,)
    queue: Ints  # a ring buffer of the states whose value may have changed; shape (S + 1,)
    is_queued: Mask  # shape (S,)


class Hyperparameters(NamedTuple):
    """The parameters of Q-learning if `known_after` is 0, and otherwise of R-max."""

    alpha: float  # the learning rate
    epsilon: float  # the exploration probability
    known_after: int  # the number of visits after which a pair is known
    tolerance: float  # the largest change of a value that value iteration does not propagate


@compile_kernel
def _sample_uniform(rng: RngState) -> float:
    """Sample from [0, 1) with SplitMix64."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@compile_kernel
def _sample_index(cdf: Floats, low: int, high: int, rng: RngState) -> int:
    """Sample an index in [low, high) by inverting `cdf`: a binary search, then a branchless linear scan."""
    high -= 1
    if low < high:
        uniform = _sample_uniform(rng)
        while high - low > 8:
            middle = (low + high) // 2
            if cdf[middle] <= uniform:
                low = middle + 1
            else:
                high = middle
        for index in range(low, high):
            low += cdf[index] <= uniform
    return low


@compile_kernel
def _sample_start_state(env: Environment, rng: RngState) -> int:
    return env.start_states[_sample_index(env.start_cdf, 0, len(env.start_states), rng)]


@compile_kernel
def _compute_state_value(env: Environment, q_values: Floats, state: int) -> float:
    """Return max_a Q(state, a)."""
    value = -np.inf
    for pair in range(env.pair_indptr[state], env.pair_indptr[state + 1]):
        value = max(value, q_values[pair])
    return value


@compile_kernel
def _select_greedy_pair(env: Environment, q_values: Floats, state: int, rng: RngState) -> int:
    """Return a pair of `state` with the highest Q-value, with ties broken uniformly at random."""
    value = _compute_state_value(env, q_values, state)
    last_greedy_pair = env.pair_indptr[state]
    tie_count = 0
    for pair in range(env.pair_indptr[state], env.pair_indptr[state + 1]):
        last_greedy_pair = pair if q_values[pair] == value else last_greedy_pair
        tie_count += q_values[pair] == value
    if tie_count > 1:
        skip_count = int(_sample_uniform(rng) * tie_count)
        for pair in range(env.pair_indptr[state], last_greedy_pair):
            skip_count -= q_values[pair] == value
            if skip_count < 0:
                return pair
    return last_greedy_pair


@compile_kernel
def _sample_transition(env: Environment, pair: int, rng: RngState) -> tuple[int, bool]:
    """Return a random transition of `pair`, and whether the episode terminates."""
    transition = _sample_index(env.transition_cdf, env.transition_indptr[pair], env.transition_indptr[pair + 1], rng)
    probability = env.termination_probability[transition]
    terminated = probability > 0 and (probability == 1 or _sample_uniform(rng) < probability)
    return transition, terminated


@compile_kernel
def _apply_backup(env: Environment, model: RMaxModel, q_values: Floats, pair: int) -> None:
    """Set the Q-value of `pair` to its Bellman backup in the empirical model."""
    next_value_sum = 0.0
    for transition in range(env.transition_indptr[pair], env.transition_indptr[pair + 1]):
        next_value_sum += model.continuation_counts[transition] * model.values[env.next_state[transition]]
    q_values[pair] = (model.reward_sums[pair] + env.discount * next_value_sum) / model.visit_counts[pair]


@compile_kernel
def _run_value_iteration(
    env: Environment, model: RMaxModel, parameters: Hyperparameters, q_values: Floats, known_pair: int
) -> None:
    """Back up the newly known `known_pair`, and propagate each changed value to the known predecessor pairs."""
    _apply_backup(env, model, q_values, known_pair)
    capacity = len(model.queue)
    head = 0
    tail = 1
    model.queue[0] = model.pair_state[known_pair]
    while head < tail:
        state = model.queue[head % capacity]
        model.is_queued[state] = False
        head += 1
        value = _compute_state_value(env, q_values, state)
        if abs(value - model.values[state]) <= parameters.tolerance:
            continue
        model.values[state] = value
        for index in range(model.predecessor_indptr[state], model.predecessor_indptr[state + 1]):
            pair = model.predecessor_pairs[index]
            if model.visit_counts[pair] == parameters.known_after:
                _apply_backup(env, model, q_values, pair)
                predecessor = model.pair_state[pair]
                if not model.is_queued[predecessor]:
                    model.is_queued[predecessor] = True
                    model.queue[tail % capacity] = predecessor
                    tail += 1


@compile_kernel
def train_learner(
    env: Environment,
    payouts: Floats,
    parameters: Hyperparameters,
    q_values: Floats,
    model: RMaxModel,
    episode_state: Ints,
    step_count: int,
    rng: RngState,
) -> int:
    """Train for `step_count` steps, and return the number of steps at which the greedy action was a mistake.

    Args:
        env: The environment.
        payouts: The training reward of each transition; shape (T,).
        parameters: The algorithm and its hyperparameters.
        q_values: Shape (L,); updated.
        model: Updated by R-max, and unused by Q-learning.
        episode_state: The current state and the number of steps in the current episode; shape (2,); updated.
        step_count: The number of environment steps.
        rng: The random generator; updated.
    """
    state = episode_state[0]
    episode_step = episode_state[1]
    mistake_count = 0
    for _ in range(step_count):
        if episode_step == 0:
            state = _sample_start_state(env, rng)
        pair = _select_greedy_pair(env, q_values, state, rng)
        mistake_count += env.is_mistake[pair]
        uniform = _sample_uniform(rng)
        if uniform < parameters.epsilon:  # then uniform / epsilon is uniform too, and selects the action
            first_pair = env.pair_indptr[state]
            pair = first_pair + int(uniform / parameters.epsilon * (env.pair_indptr[state + 1] - first_pair))
        transition, terminated = _sample_transition(env, pair, rng)
        state = env.next_state[transition]
        if not parameters.known_after:
            discounted_value = 0.0 if terminated else env.discount * _compute_state_value(env, q_values, state)
            q_values[pair] += parameters.alpha * (payouts[transition] + discounted_value - q_values[pair])
        elif model.visit_counts[pair] < parameters.known_after:
            model.visit_counts[pair] += 1
            model.reward_sums[pair] += payouts[transition]
            model.continuation_counts[transition] += not terminated
            if model.visit_counts[pair] == parameters.known_after:
                _run_value_iteration(env, model, parameters, q_values, pair)
        episode_step = 0 if terminated or episode_step + 1 == env.episode_limit else episode_step + 1
    episode_state[0] = state
    episode_state[1] = episode_step
    return mistake_count


@compile_kernel
def estimate_greedy_return(
    env: Environment, payouts: Floats, q_values: Floats, episode_count: int, horizon: int, rng: RngState
) -> float:
    """Return the mean discounted sum of `payouts` (T,) over greedy episodes of at most `horizon` steps."""
    total_return = 0.0
    for _ in range(episode_count):
        state = _sample_start_state(env, rng)
        cumulative_discount = 1.0
        for _ in range(horizon):
            pair = _select_greedy_pair(env, q_values, state, rng)
            transition, terminated = _sample_transition(env, pair, rng)
            total_return += cumulative_discount * payouts[transition]
            state = env.next_state[transition]
            cumulative_discount *= env.discount
            if terminated:
                break
    return total_return / episode_count
