"""`design` for targets that allow several actions, compared with an enumeration of the reference policies."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import load_case
from tests.support.assertions import REFUSALS, assert_minimal_discount, assert_proven, assert_true_refusal, try_design
from tests.support.oracle import Oracle
from tests.support.random_tasks import (
    draw_task,
    get_seeds,
    has_reference_choice,
    is_teachable,
    is_teachable_with_reference_choice,
)
from tests.support.small_models import build_episodic_mdp


@pytest.mark.parametrize("seed", get_seeds(60))
def test_min_discount_or_refusal_holds_for_all_references(seed):
    request, oracle = draw_task(seed, has_reference_choice, sets=True, state_limit=10)
    outcome = try_design(request)
    if isinstance(outcome, REFUSALS):
        assert_true_refusal(outcome, oracle)
        assert getattr(outcome, "proven", True)
    else:
        assert_minimal_discount(outcome, oracle)


@pytest.mark.parametrize("seed", get_seeds(20))
def test_gap_is_maximal_over_all_references(seed):
    request, oracle = draw_task(seed, is_teachable_with_reference_choice, sets=True, state_limit=10)
    design = rd.design(**request, subjective_discount=oracle.discount)
    assert_proven(design, oracle)
    assert design.action_gap == pytest.approx(oracle.best_gap, rel=2e-4, abs=2e-6)


def test_min_discount_requires_another_reference():
    request = load_case("sets_not_least")
    design = rd.design(**request)
    assert (design.subjective_discount, design.minimal, design.lower_bound) == (0, True, 0)
    assert design.action_gap >= 0.01
    assert rd.design(**request, subjective_discount=0).action_gap == pytest.approx(1.58, abs=0.01)


@pytest.mark.parametrize("seed", get_seeds(30))
def test_relaxed_target_stays_feasible(seed):
    request, oracle = draw_task(seed, is_teachable)
    rng = np.random.default_rng(seed)
    is_relaxed = oracle.reachable.copy()
    is_relaxed[oracle.forbidden.any(axis=1).argmax()] = False  # keep at least one constraint
    for state in np.flatnonzero(is_relaxed):
        extra_action = int(rng.choice(np.flatnonzero(oracle.available[state])))
        action = request["policy"][state]
        request["policy"][state] = [None, [extra_action, action], action, action][rng.integers(4)]
    design = rd.design(**request)
    assert design.action_gap >= 0.01
    assert_proven(design, Oracle(request))


@pytest.mark.parametrize("seed", get_seeds(30))
def test_unconstrained_states_never_raise_min_discount(seed):
    request = load_case("russell_norvig")
    rng = np.random.default_rng(seed)
    for state in request["policy"]:
        if state != "a3" and rng.random() < 0.5:
            request["policy"][state] = None
    design = rd.design(**request)
    assert_proven(design, Oracle(request))
    assert design.subjective_discount <= 0.9088
    assert design.excused.free_count == list(request["policy"].values()).count(None)


def test_reference_avoids_allowed_action_with_forbidden_duplicate():
    request = load_case("twin")
    design = rd.design(**request, subjective_discount=0.9)
    assert (design.weights["A"], design.weights["B"], design.action_gap) == pytest.approx((-1, 1, 1.8))
    assert_minimal_discount(rd.design(**request), Oracle(request))


def test_duplicate_of_any_allowed_action_is_excused():
    mdp = build_episodic_mdp([["s", "first", "end", 1, 1], ["s", "second", "end", 1, 0], ["s", "third", "end", 1, 0]])
    duplicates = rd.design(mdp, {"s": ["first", "second"]}).excused.twins
    assert [(duplicate.action, duplicate.same_as) for duplicate in duplicates] == [("third", "second")]
