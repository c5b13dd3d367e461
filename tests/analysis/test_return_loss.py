"""`return_lost` and the guarantee of `max_return_lost`, compared with an enumeration of the optimal policies."""

from functools import cache

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.assertions import REFUSALS, try_design
from tests.support.oracle import Oracle, list_outcomes, load_example
from tests.support.random_tasks import draw_task, get_seeds
from tests.support.small_models import build_episodic_mdp


@cache
def draw_base_task(seed):
    """Return a small task with a non-constant original reward. The result is shared, and must not be modified."""
    return draw_task(
        seed,
        lambda oracle: oracle.discount < 0.999 and np.ptp(oracle.original_rewards[oracle.available]) > 1e-9,
        flags=False,
        state_limit=7,
    )


def draw_task_with_self_loops(seed, rng):
    """Return a request and its oracle, in which some states have a self-loop with a reward of 0 or -0.01."""
    request, oracle = draw_base_task(seed)
    states = np.flatnonzero(~oracle.terminal).tolist()
    self_loops = [[state, 9, state, 1.0, float(rng.choice([0, -0.01]))] for state in states]
    mdp = request["mdp"] | {"transitions": request["mdp"]["transitions"] + self_loops[:: 1 + seed % 2]}
    request = {"mdp": mdp, "policy": "optimal", "features": request["features"]}
    return request, Oracle(request)


def sample_tied_payouts(request, rng):
    """Return payouts that are mostly 0, so that many policies are optimal."""
    transitions = dict.fromkeys(tuple(row[:3]) for row in list_outcomes(request["mdp"]))
    return [[*transition, float(rng.choice([0, 0, 0, 1, -1]))] for transition in transitions]


def assert_return_loss_bounded(design, oracle, max_return_lost):
    """Assert that the bound holds on the design's discount interval, and that its `return_lost` is exact."""
    payouts = rd.payouts_of(design)
    discounts = oracle.build_discount_grid(max(design.subjective_discount, 1e-3), 6, design.safe_up_to)
    assert max(oracle.compute_return_lost(payouts, discount) for discount in discounts) <= max_return_lost + 1e-9
    assert design.return_lost == pytest.approx(oracle.compute_return_lost(payouts, oracle.discount), abs=1e-8)


@pytest.mark.parametrize("seed", get_seeds(60))
def test_return_lost_matches_worst_optimal_policy(seed):
    rng = np.random.default_rng(seed)
    request, oracle = draw_task_with_self_loops(seed, rng)
    payouts = sample_tied_payouts(request, rng)
    expected = oracle.compute_return_lost(payouts, oracle.discount)
    assert rd.audit(**request, reward=payouts).return_lost == pytest.approx(expected, abs=1e-8)
    assert rd.audit(**request).return_lost == 0
    assert rd.audit(**request, reward=payouts, max_return_lost=expected + 1e-6).correct
    strict_audit = rd.audit(**request, reward=payouts, max_return_lost=max(expected, 0) / 2)
    assert strict_audit.correct == (expected < 1e-9) == (not strict_audit.wrong_states)


@pytest.mark.parametrize("seed", get_seeds(60))
def test_design_satisfies_max_return_lost_on_interval(seed):
    request, oracle = draw_task_with_self_loops(seed, np.random.default_rng(seed))
    max_return_lost = (0, 0.02, 0.3, 2)[seed % 4]
    outcome = try_design(request, max_return_lost=max_return_lost)
    if isinstance(outcome, REFUSALS):
        assert not getattr(outcome, "proven", False)
        assert isinstance(try_design(request), REFUSALS)  # the relaxation must not lose a feasible reward
    else:
        assert_return_loss_bounded(outcome, oracle, max_return_lost)
        assert outcome.minimal == (outcome.subjective_discount <= 1e-4)


@pytest.mark.parametrize("seed", get_seeds(12))
def test_tuned_reward_satisfies_max_return_lost(seed):
    request, oracle = draw_task_with_self_loops(seed, np.random.default_rng(seed))
    request["features"] = {"on": ("next_state", "state_action")[seed % 2]}
    if isinstance(try_design(request, max_return_lost=0.1), REFUSALS):
        request["features"] = {"on": "transition"}
    tuned = rd.tune(**request, max_return_lost=0.1, candidates=25, learner={"runs": 3})
    assert_return_loss_bounded(tuned, oracle, 0.1)


def test_near_optimal_self_loop_loses_entire_return():
    mdp = build_episodic_mdp([["s", "go", "end", 1, 1], ["s", "wait", "s", 1, 0]], discount=0.99)
    assert rd.audit(mdp, "optimal", reward=[0, 0]).return_lost == pytest.approx(1)
    assert rd.design(mdp, "optimal", max_return_lost=0.05).action_gap >= 0.01
    assert rd.design(mdp, "optimal", max_return_lost=1.01).action_gap is None


def test_wrong_action_off_optimal_path_loses_no_return():
    request = families.build_gymnasium_request("CliffWalking-v1")
    payouts = [[*row[:3], row[4] + 0.5 if row[:2] == [0, 3] else row[4]] for row in list_outcomes(request["mdp"])]
    audit = rd.audit(**request, reward=payouts)
    assert (audit.correct, audit.return_lost) == (False, 0)
    assert "loses none" in rd.summarise(audit).verdict
    assert rd.audit(**request, reward=payouts, max_return_lost=0).correct
    assert rd.audit(**request, reward=[1] * 47 + [0]).return_lost > 10


def test_return_lost_is_none_without_original_reward():
    assert rd.audit(**families.build_random_graph(5), reward=[0] * 5).return_lost is None


def test_max_return_lost_makes_infeasible_target_feasible():
    request = families.build_lake(6, seed=1)
    terminal_tiles = {
        next_state: "goal" if reward else "hole"
        for _, _, next_state, _, reward, _ in list_outcomes(request["mdp"])
        if next_state in request["mdp"]["terminal"]
    }
    entries = [[state, terminal_tiles.get(state, "ice"), 1] for state in range(36)]
    request["features"] = {"names": ["goal", "hole", "ice"], "entries": entries}
    assert isinstance(try_design(request), REFUSALS)
    assert_return_loss_bounded(rd.design(**request, max_return_lost=0.02), Oracle(request), 0.02)


def test_max_return_lost_requires_optimal_policy():
    with pytest.raises(rd.InvalidInput, match=r"max_return_lost: .*optimal"):
        rd.design(**load_example("grid"), max_return_lost=0.1)
