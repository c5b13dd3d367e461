"""The baseline: a direct implementation of the paper's bisection.

Its input is the margin matrices, so its time excludes reading the request. It constrains only the two ends of the
discount interval, so its result is not verified.
"""

import math
import time
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from reward_designer.constraints.tabular import TabularMargins

BISECTION_STEPS = 14  # for a tolerance of 1e-4


@dataclass(frozen=True)
class Timing:
    """The duration of a whole bisection; extrapolated if `solve_count` is below `BISECTION_STEPS`."""

    seconds: float
    solve_count: int


def time_textbook_search(margins: TabularMargins, min_gap: float, time_limit: float) -> Timing:
    """Time the bisection with the faster of HiGHS and Clarabel, extrapolating the steps after `time_limit` seconds."""
    clarabel = _time_bisection(margins, min_gap, "CLARABEL", time_limit, solve_timeout=math.inf)
    highs = _time_bisection(margins, min_gap, "HIGHS", time_limit, solve_timeout=clarabel.seconds / 4 + 1)
    return min(clarabel, highs, key=lambda timing: timing.seconds)


def _time_bisection(
    margins: TabularMargins, min_gap: float, solver: str, time_limit: float, solve_timeout: float
) -> Timing:
    """Bisect with dense feature expectations and a new two-discount LP at each step."""
    transitions = margins.chain.matrix.toarray()
    features = margins.reference_features.toarray()
    feature_differences = margins.feature_differences.toarray()
    transition_differences = margins.transition_differences.toarray()
    started = time.perf_counter()

    def compute_rows(discount: float) -> np.ndarray:
        expectations = np.linalg.solve(np.eye(len(transitions)) - discount * transitions, features)
        return feature_differences + discount * transition_differences @ expectations

    low = 0.0
    high = margins.problem.mdp.discount
    objective_rows = compute_rows(high)
    for solve_count in range(1, BISECTION_STEPS + 1):
        middle = (low + high) / 2
        weights = cp.Variable(features.shape[1], bounds=[-1, 1])
        gap = cp.Variable()
        constraints = [rows @ weights >= gap * margins.is_strict for rows in (objective_rows, compute_rows(middle))]
        program = cp.Problem(cp.Maximize(gap), constraints)
        try:
            with warnings.catch_warnings(action="ignore"):
                program.solve(solver=solver, time_limit=solve_timeout)
        except cp.SolverError, ValueError:
            pass  # a failed solve counts as infeasible
        if program.status == cp.USER_LIMIT:
            return Timing(math.inf, solve_count)
        if gap.value is not None and gap.value >= min_gap:
            high = middle
        else:
            low = middle
        if time.perf_counter() - started > time_limit:
            break
    return Timing((time.perf_counter() - started) * BISECTION_STEPS / solve_count, solve_count)
