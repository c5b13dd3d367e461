"""Feature expectations D = (I - γ P_π)⁻¹ Φ_π: the expected discounted sum of each feature, so that V = D w."""

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.mdp.dynamics import ReducedDynamics
from reward_designer.mdp.linear_systems import MarkovChain
from reward_designer.mdp.task import Task


def compute_feature_expectations(task: Task, policy_pairs: Ints, discount: float) -> Floats:
    """Return D for every state of the MDP; shape (S, K).

    The policy takes the MDP pairs `policy_pairs`, and the target's most preferred action in all other states.
    """
    dynamics = ReducedDynamics.from_mdp(task.mdp)
    preference = dynamics.reduce_pair_values(task.target.preference)
    preference[policy_pairs] = np.inf
    policy = dynamics.argmax_by_state(preference)
    resolvent = MarkovChain(dynamics.transition_matrix[policy]).get_solver(discount)
    reduced_expectations = resolvent.solve(dynamics.build_feature_matrix(task.features)[policy].toarray())
    expectations = task.features.by_terminal_state.toarray()
    expectations[dynamics.mdp_states] = reduced_expectations[: len(dynamics.mdp_states)]
    return expectations
