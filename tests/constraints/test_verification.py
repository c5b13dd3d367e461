"""The interval verifier, on rewards whose gap has a known minimum."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_river_swim, load_case
from reward_designer.constraints.verification import IntervalVerifier
from tests.support.oracle import Oracle
from tests.support.random_tasks import build_narrow_violation_task


def test_reward_that_holds_only_at_the_endpoints_is_rejected():
    request = load_case("russell_norvig_dense")
    oracle = Oracle(request)
    gap, weights = oracle.maximize_gap([0.0778, 0.95])
    assert gap >= 0.01
    assert oracle.compute_gaps(weights, oracle.build_discount_grid(0.0778, 50)).min() < 0

    audit = rd.audit(**request, reward=weights, subjective_discount=0.0778)
    assert audit.interval_gap is None
    assert audit.subjective_discount > 0.5
    assert rd.design(**request, closest_to=weights, subjective_discount=0.3).changes


@pytest.mark.parametrize("center", [0.123456, 0.5500001, 0.7310585, 0.9487])
def test_narrow_violation_is_found(center):
    request = build_narrow_violation_task(center, 2.5e-7)  # under min_gap on an interval of only 0.001
    audit = rd.audit(**request, subjective_discount=0.0)
    assert audit.subjective_discount == pytest.approx(center + 5e-4, abs=5e-5)
    assert audit.interval_gap == pytest.approx(0.01 - 2.5e-7, abs=5e-8)
    assert audit.interval_gap <= 0.01 - 2.5e-7
    assert rd.audit(**build_narrow_violation_task(center, -2.5e-7)).subjective_discount == 0


def test_best_allowed_action_may_change_with_the_discount():
    rows = [["s", "now", "end", 1, 0.5], ["s", "later", "t", 1, 0], ["s", "never", "u", 1, 0.2]]
    rows += [["t", "now", "end", 1, 1], ["u", "now", "end", 1, 0.5]]
    request = {
        "mdp": {"discount": 0.9, "transitions": rows, "terminal": ["end"]},
        "policy": [["now", "later"], None, None, None],
    }
    audit = rd.audit(**request, subjective_discount=0.0)
    assert audit.subjective_discount == 0
    discounts = np.linspace(0, 0.9, 901)
    assert audit.interval_gap == pytest.approx((np.maximum(0.5, discounts) - 0.2 - discounts / 2).min(), abs=1e-6)


def test_regret_in_unconstrained_states_needs_no_bisection(monkeypatch):
    monkeypatch.setattr(IntervalVerifier, "find_first_failure", lambda _: None)  # that search does bisect
    monkeypatch.setattr(IntervalVerifier, "_bisect", None)
    audit = rd.audit(build_river_swim(400)["mdp"], ["down"] * 100 + [None] * 299 + ["up"], reward="own")
    assert audit.discount_needed is None
