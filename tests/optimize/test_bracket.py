"""The bracket of the bisection, on a feasibility threshold that is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from reward_designer.optimize.bracket import Bracket
from reward_designer.optimize.result import Status


def build_result(discount, is_feasible):
    certificate = SimpleNamespace(low=discount)
    if is_feasible:
        return SimpleNamespace(status=Status.FEASIBLE, solution=None, certificate=certificate, infeasibility=None)
    return SimpleNamespace(status=Status.INFEASIBLE, solution=None, certificate=None, infeasibility=certificate)


def close_bracket(bracket, threshold, estimate_threshold):
    """Bisect for the lowest discount that is at least `threshold`, and return the trials."""
    trials = []
    while not bracket.is_closed:
        trials.append(bracket.choose_trial(estimate_threshold()))
        assert bracket.lower < trials[-1] < bracket.upper
        assert trials[-1] <= bracket.limit
        bracket.update(build_result(trials[-1], trials[-1] >= threshold))
    return trials


@pytest.mark.parametrize("leave_room", [False, True])
@pytest.mark.parametrize("threshold", [0.00003, 0.12345, 0.5, 0.94999])
def test_midpoints_close_in_logarithmic_steps(threshold, leave_room):
    bracket = Bracket(0.0, 0.95, 1e-4, leave_room)
    assert len(close_bracket(bracket, threshold, lambda: None)) <= 16
    assert bracket.lower < threshold <= bracket.upper <= bracket.lower + 1.00001e-4


@pytest.mark.parametrize("leave_room", [False, True])
def test_exact_estimate_closes_in_two_trials(leave_room):
    assert len(close_bracket(Bracket(0.0, 0.95, 1e-4, leave_room), 0.43217, lambda: 0.43217)) == 2


@pytest.mark.parametrize("seed", range(5))
def test_result_does_not_depend_on_the_estimates(seed):
    bracket = Bracket(0.0, 0.95, 1e-3)
    close_bracket(bracket, 0.43217, np.random.default_rng(seed).random)
    assert (bracket.lower, bracket.upper) == (0.432, 0.433)


def test_zero_is_tried_if_the_lower_end_is_negative():
    assert close_bracket(Bracket(-1e-4, 0.95, 1e-4), 0.0, lambda: 0.0) == [0.0]


def test_infeasible_limit_closes_without_a_certificate():
    bracket = Bracket(0.0, 0.95, 1e-4)
    assert close_bracket(bracket, 2.0, lambda: 1.0) == [0.95]
    assert bracket.certificate is None


def test_weaker_certificates_do_not_widen_the_bracket():
    bracket = Bracket(0.0, 0.95, 1e-4)
    for discount in 0.4, 0.6, 0.3, 0.7:
        bracket.update(build_result(discount, discount > 0.5))
    assert (bracket.lower, bracket.upper) == (0.4, 0.6)


def test_grid_shifts_once_by_half_a_step():
    bracket = Bracket(0.0, 0.95, 0.01)
    assert [bracket.shift_grid(0.95), bracket.shift_grid(0.5), bracket.shift_grid(0.5)] == [False, True, False]
    assert bracket.choose_trial(0.5) == 0.495
