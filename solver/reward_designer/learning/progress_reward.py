"""Progress rewards: weights of a few features, fitted to a potential difference.

The potential is the log probability that the random policy reaches the goal. It jumps at bottlenecks, such as a locked
door, so the fitted weights transfer to other layouts. But the features only approximate a potential difference, and
the non-potential component of the reward creates positive cycles. A step cost removes those, but masks the signal
that a deep learner needs. So the fit also penalizes that component, until a small step cost is enough.

With the transition features F of shape (T, K), the Gram matrix G = Fᵀ diag(p) F, the Gram matrix G_Φ of the features'
projections onto the potential differences, and the least-squares weights w₀, the penalized weights solve

    (G + λ (G - G_Φ)) w = G w₀.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from reward_designer.arrays import Floats
from reward_designer.learning.initial_rewards import InitialReward, scale_to_bounds
from reward_designer.learning.state_metrics import StateMetrics
from reward_designer.mdp.features import Features
from reward_designer.tolerances import UNDERFLOW_LIMIT

STEP_COSTS = 0.05, 0.15, 0.4  # the mean cost per step, as a fraction of the largest absolute reward
CYCLE_PENALTIES = 0, *np.geomspace(10, 3000, 10)  # the values of λ
MAX_PROJECTED_FEATURES = 100  # each feature's projection takes one conjugate gradient solve
MAX_CG_ITERATIONS = 2000
CG_TOLERANCE = 1e-6  # the error of G_Φ is quadratic in this


def fit_progress_rewards(metrics: StateMetrics, bounds: Floats) -> Iterator[list[Floats]]:
    """Yield a list of weight vectors (K,) for each of `STEP_COSTS`, in ascending order of the cycle penalty.

    All weights are scaled to `bounds`. Above `MAX_PROJECTED_FEATURES`, each list has only the unpenalized fit.
    """
    mdp = metrics.mdp
    features = metrics.problem.task.features
    potential = metrics.log_goal_probability
    potential_differences = potential[mdp.next_state] - potential[mdp.source_state]
    unpenalized_weights, gram_matrix = InitialReward(potential_differences).fit(features)
    unit_cost_weights, _ = InitialReward(-np.ones(len(mdp.pair))).fit(features)
    fits = [unpenalized_weights]
    if len(unpenalized_weights) <= MAX_PROJECTED_FEATURES:
        fits = _fit_penalized_weights(features, gram_matrix.toarray(), unpenalized_weights)
    continuation = mdp.probability * (1 - mdp.termination_probability) + UNDERFLOW_LIMIT

    def add_step_cost(weights: Floats, step_cost: float) -> Floats:
        payouts = features.compute_payouts(weights)
        offset = np.average(payouts, weights=continuation) + step_cost * np.abs(payouts).max()
        return scale_to_bounds(weights + offset * unit_cost_weights, bounds)

    for step_cost in STEP_COSTS:
        yield [add_step_cost(weights, step_cost) for weights in fits]


def _fit_penalized_weights(features: Features, gram_matrix: Floats, unpenalized_weights: Floats) -> list[Floats]:
    """Solve the penalized normal equations, with Jacobi scaling, for each of `CYCLE_PENALTIES`."""
    norms = np.sqrt(gram_matrix.diagonal())
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    cycle_gram_matrix = gram_matrix - _compute_potential_gram_matrix(features)
    rhs = scale * (gram_matrix @ unpenalized_weights)
    fits = []
    for penalty in CYCLE_PENALTIES:
        system = scale * (gram_matrix + penalty * cycle_gram_matrix) * scale[:, None]
        fits.append(scale * np.linalg.lstsq(system, rhs)[0])
    return fits


def _compute_potential_gram_matrix(features: Features) -> Floats:
    """Return G_Φ, the Gram matrix of the features' projections onto the potential differences; shape (K, K)."""
    mdp = features.mdp
    identity = sparse.eye_array(len(mdp.states), format="csr")
    incidence = identity[mdp.next_state] - identity[mdp.source_state]  # shape (T, S)
    weighted_incidence = incidence.T @ sparse.diags_array(mdp.probability)
    laplacian = (weighted_incidence @ incidence).tocsr()
    divergences = (weighted_incidence @ features.by_transition).toarray()  # shape (S, K)
    preconditioner = sparse.diags_array(1 / np.maximum(laplacian.diagonal(), UNDERFLOW_LIMIT))
    solutions = [
        linalg.cg(laplacian, divergence, rtol=CG_TOLERANCE, maxiter=MAX_CG_ITERATIONS, M=preconditioner)[0]
        for divergence in divergences.T
    ]
    potentials = np.column_stack(solutions)
    # The second term cancels the first-order error of the inexact solves.
    return divergences.T @ potentials + potentials.T @ (divergences - laplacian @ potentials)
