"""The values of a Markov reward process as a Taylor series in the discount.

With M = (I - c P)⁻¹, V(c + h t) = Σ tⁿ (h M P)ⁿ M r for t in [-1, 1], so one factorization gives every term.
"""

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.mdp.linear_systems import MarkovChain

MAX_TERM_COUNT = 64


def expand_values(
    chain: MarkovChain, rewards: Floats, center: float, radius: float, tolerance: float
) -> tuple[Floats, float]:
    """Expand V around the discount `center`, until the truncation residual is under `tolerance`.

    Returns:
        The coefficients of tⁿ, with shape (states, terms); and a bound on |r - (I - x P) V| for |x - center| ≤ radius.
        The bound is computed from the terms as they are, so it also covers an inexact linear solve.
    """
    solve = chain.get_solver(center).solve
    right_side = rewards
    terms = []
    solve_residuals = np.zeros(chain.state_count)
    while True:
        terms.append(solve(right_side))
        next_values = chain.matrix @ terms[-1]
        solve_residuals += np.abs(right_side + center * next_values - terms[-1])
        right_side = radius * next_values
        truncation_residual = np.abs(right_side).max()
        if truncation_residual <= tolerance or len(terms) == MAX_TERM_COUNT:
            return np.array(terms).T, solve_residuals.max() + truncation_residual
