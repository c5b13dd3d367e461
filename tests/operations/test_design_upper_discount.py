"""The upper end of a design's discount interval: `safe_up_to` and `holds_up_to`."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.assertions import assert_proven
from tests.support.oracle import Oracle
from tests.support.random_tasks import draw_task, get_seeds, is_teachable, requires_lookahead
from tests.support.small_models import build_episodic_mdp

SAFE_UP_TO = 0.999


def is_teachable_up_to_safe_discount(oracle):
    if oracle.discount >= 0.99 or not is_teachable(oracle):
        return False
    return oracle.maximize_gap(oracle.build_discount_grid(oracle.discount, 40, SAFE_UP_TO))[0] > 0.011


def design_and_verify_safe_reward(request, oracle):
    design = rd.design(**request, safe_up_to=SAFE_UP_TO)
    assert design.safe_up_to == design.holds_up_to == SAFE_UP_TO
    assert design.discount == oracle.discount
    assert design.minimal
    assert_proven(design, oracle)
    return design


@pytest.mark.parametrize("seed", get_seeds(20))
def test_safe_design_has_min_discount(seed):
    request, oracle = draw_task(seed, is_teachable_up_to_safe_discount, state_limit=10)
    design = design_and_verify_safe_reward(request, oracle)
    if design.subjective_discount < 2e-4:  # trivially minimal, so also check a task that needs a positive discount
        request, oracle = draw_task(
            seed,
            lambda oracle: requires_lookahead(oracle) and is_teachable_up_to_safe_discount(oracle),
            on="state",
            state_limit=6,
        )
        design = design_and_verify_safe_reward(request, oracle)
    lower_discount = design.subjective_discount - 2e-4
    assert lower_discount >= 0
    assert oracle.maximize_gap(oracle.build_discount_grid(lower_discount, 200, SAFE_UP_TO))[0] < 0.01


@pytest.mark.parametrize("seed", get_seeds(30))
def test_holds_up_to_is_first_zero_of_gap(seed):
    request, oracle = draw_task(
        seed, lambda oracle: oracle.discount < 0.999 and is_teachable(oracle), sets=seed % 2, state_limit=8
    )
    design = rd.design(**request, include=["holds_up_to"])
    discounts = oracle.build_discount_grid(oracle.discount, 30, design.holds_up_to)
    assert oracle.compute_gaps(design.reward, discounts).min() > 0
    assert design.holds_up_to == 0.9999 or oracle.compute_gaps(design.reward, [design.holds_up_to + 2e-6])[0] < 1e-6
    assert rd.audit(**request, reward=design.reward).holds_up_to == pytest.approx(design.holds_up_to, abs=2e-6)


def has_max_gap_reward_that_fails_near_one(oracle):
    if oracle.discount >= 0.999 or not is_teachable(oracle):
        return False
    _, weights = oracle.maximize_gap([oracle.discount])
    return oracle.compute_gaps(weights, [0.9999])[0] < -1e-3


@pytest.mark.parametrize("seed", get_seeds(20))
def test_holds_up_to_of_reward_that_fails_near_one(seed):
    request, oracle = draw_task(seed, has_max_gap_reward_that_fails_near_one, state_limit=8)
    _, weights = oracle.maximize_gap([oracle.discount])
    holds_up_to = rd.audit(**request, reward=weights).holds_up_to
    assert holds_up_to < 0.9999
    assert oracle.compute_gaps(weights, oracle.build_discount_grid(oracle.discount, 30, holds_up_to)).min() > 0
    assert oracle.compute_gaps(weights, [holds_up_to + 2e-6])[0] < 1e-6


def test_summary_and_report_state_holds_up_to():
    request = families.build_gymnasium_request("CliffWalking-v1")
    design = rd.design(**request)
    searched_design = rd.design(**request, include=["holds_up_to"])
    assert design.holds_up_to == 0.95 < searched_design.holds_up_to < 0.99
    assert "only up to the discount 0.95. " in rd.summarise(design).remark
    assert f"only up to the discount {searched_design.holds_up_to}" in rd.to_html(design)
    assert Oracle(request).compute_gaps(design.reward, [0.99])[0] < 0


def test_infeasible_safe_up_to_is_refused():
    entries = [["s", "now", "reward", 20], ["t", "on", "reward", 1]]
    request = {
        "mdp": build_episodic_mdp([["s", "now", "end", 1], ["s", "later", "t", 1], ["t", "on", "t", 1]]),
        "policy": {"s": "now", "t": "on"},
        "features": {"on": "state_action", "names": ["reward"], "entries": entries},
    }
    assert rd.design(**request, include=["holds_up_to"]).holds_up_to == pytest.approx(20 / 21, abs=2e-6)
    with pytest.raises(rd.GapTooSmall, match=r"held up to 0.99,.*(L|l)ower safe_up_to") as refusal:
        rd.design(**request, safe_up_to=0.99)
    assert refusal.value.best_gap == 0
    assert np.array_equal(rd.design(**request, safe_up_to=0.5).reward, rd.design(**request).reward)
