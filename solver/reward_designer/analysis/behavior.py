"""The trajectory and the expected episode length of a reward's optimal policy."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.mdp.linear_systems import UNDISCOUNTED, MarkovChain
from reward_designer.mdp.model import Mdp


def trace_policy(mdp: Mdp, optimal: Mask) -> tuple[Ints, float | None]:
    """Follow the first of each state's pairs in the mask `optimal` (L,) from the start states.

    Returns:
        The pairs taken, in breadth-first order from the most probable start state; and the expected number of steps
        in an episode, or None if an episode may never terminate.
    """
    state_count = len(mdp.states)
    candidates = np.flatnonzero(optimal)
    states, first_indices = np.unique(mdp.pair_state[candidates], return_index=True)
    pairs = candidates[first_indices]
    policy = sparse.csr_array((np.ones(len(pairs)), (states, pairs)), shape=(state_count, len(optimal)))
    transitions = policy @ mdp.continuation_matrix
    order = csgraph.breadth_first_order(transitions, mdp.start_distribution.argmax(), return_predecessors=False)
    visited_pairs = pairs[np.searchsorted(states, order)]

    is_policy_transition = np.isin(mdp.pair, pairs)
    steps_to_termination = mdp.compute_steps_to_termination(is_policy_transition)
    if np.isinf(steps_to_termination[mdp.find_visited(is_policy_transition)]).any():
        return visited_pairs, None
    step_counts: Floats = MarkovChain(transitions).get_solver(UNDISCOUNTED).solve(np.ones(state_count))
    return visited_pairs, float(f"{mdp.start_distribution @ step_counts:.6g}")
