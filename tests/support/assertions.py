"""Assertions that compare a reply's claims with the oracle, for min_gap=0.01 and weights in [-1, 1]."""

import numpy as np
import pytest

import reward_designer as rd

REFUSALS = rd.GapTooSmall, rd.NoRewardExists


def try_design(request, **options):
    """Return the design, or the exception if it is one of `REFUSALS`."""
    try:
        return rd.design(**request, **options)
    except REFUSALS as refusal:
        return refusal


def repair_within_unit_bounds(request, original, **options):
    """Return the repair of the weights `original`, or its refusal, under the bounds and gap that `Oracle` assumes."""
    return try_design(request, closest_to=original, bounds=[-1, 1], min_gap=0.01, **options)


def assert_proven(design, oracle):
    """Assert that the weights and the payouts have `action_gap` on the interval, and attain it at `tightest`."""
    discounts = oracle.build_discount_grid(design.subjective_discount, 15, design.safe_up_to)
    assert oracle.compute_gaps(design.reward, discounts).min() >= design.action_gap - 1e-9
    assert oracle.compute_gaps(design.reward, [design.tightest.discount])[0] <= design.action_gap + 1e-6
    assert np.abs(design.reward).max() <= 1
    if design.subject:
        assert oracle.compute_payout_gaps(rd.payouts_of(design), discounts).min() >= design.action_gap - 1e-9


def assert_minimal_discount(design, oracle):
    """Assert that the design is proven, that no reward has a lower discount, and that `minimal` fits `lower_bound`."""
    assert design.action_gap >= 0.01
    assert_proven(design, oracle)
    lower_discount = design.subjective_discount - 2e-4
    if lower_discount >= 0:
        assert not oracle.can_reach_gap(0.01, lower_discount)
    is_bracket_closed = design.lower_bound is not None and design.lower_bound >= lower_discount + 0.999e-4
    assert design.minimal == is_bracket_closed


def assert_nearest(design, oracle, original):
    """Assert that the design is proven, and that no valid reward is 0.2% closer to the weights `original`."""
    assert design.action_gap >= 0.01
    assert_proven(design, oracle)
    assert len(design.changes) == np.count_nonzero(design.reward != original)
    distance = oracle.compute_change_costs(original) @ np.abs(design.reward - original)
    assert not oracle.has_repair_within(0.998 * distance - 1e-4, original, design.subjective_discount)


def assert_repair_outcome(outcome, oracle, original, low=None):
    """Assert that `outcome` is the nearest repair, or a refusal where none keeps the signs and the gap."""
    if isinstance(outcome, REFUSALS):
        assert not oracle.has_repair_within(1e12, original, oracle.discount if low is None else low, gap=0.01001)
    else:
        assert_nearest(outcome, oracle, original)


def assert_true_refusal(refusal, oracle):
    """Assert that no reward has min_gap at any discount, and that the refusal reports the maximum gap."""
    assert getattr(refusal, "best_gap", 0) == pytest.approx(oracle.best_gap, abs=2e-6)
    assert oracle.best_gap < 0.01 + 1e-6
