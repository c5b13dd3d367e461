"""Every formulation and solver, forced on small models, and the choice among them."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from reward_designer.optimize.tabular import bellman_blocks, strategy
from tests.support.assertions import (
    assert_minimal_discount,
    assert_nearest,
    assert_proven,
    assert_true_refusal,
    try_design,
)
from tests.support.optimizer import force_strategy, is_unteachable, needs_positive_discount, record_solver_calls
from tests.support.oracle import Oracle
from tests.support.random_tasks import draw_task, get_seeds, has_reference_choice, is_teachable

LARGE = {
    "use_blocks": True,
    "has_cheap_cuts": False,
    "truncate_cuts": True,
    "solvers": ("interior", "precise_interior"),
}
STRATEGIES = {
    **{
        f"{'blocks' if use_blocks else 'cuts'}, {solver}": {
            "use_blocks": use_blocks,
            "solvers": (solver, "precise_interior", "simplex"),
        }
        for use_blocks in (True, False)
        for solver in ("simplex", "interior", "precise_interior")
    },
    "large": LARGE,
    "large, restoration": LARGE | {"use_restoration": True},
    "large, dense factors": LARGE | {"has_dense_factors": True},
    "large, few features": {"use_blocks": False, "has_cheap_cuts": False, "use_log_odds": False},
    "relative values": {"use_blocks": True, "use_log_odds": True},
}


@pytest.fixture(params=STRATEGIES)
def overrides(request, monkeypatch):
    force_strategy(monkeypatch, **STRATEGIES[request.param])
    if request.param == "relative values":
        monkeypatch.setattr(bellman_blocks, "MAX_ABSOLUTE_VALUE_DISCOUNT", 0.0)
    return STRATEGIES[request.param]


@pytest.mark.parametrize("seed", get_seeds(4))
def test_every_strategy_minimizes_the_discount(monkeypatch, overrides, seed):
    request, oracle = draw_task(seed, needs_positive_discount, on=("state", "next_state")[seed % 2], state_limit=16)
    calls = record_solver_calls(monkeypatch)
    design = rd.design(**request)
    assert_minimal_discount(design, oracle)
    assert design.minimal

    solver, program = calls[0]
    assert (program.equalities is not None) == overrides["use_blocks"]
    assert solver == overrides.get("solvers", [solver])[0]
    assert program.has_dense_factors == overrides.get("has_dense_factors", False)


@pytest.mark.usefixtures("overrides")
@pytest.mark.parametrize("seed", get_seeds(2))
def test_every_strategy_repairs_and_refuses(seed):
    request, oracle = draw_task(
        seed, lambda oracle: has_reference_choice(oracle) and is_teachable(oracle), sets=True, state_limit=7
    )
    original = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count)
    assert_nearest(rd.design(**request, closest_to=original), oracle, original)
    assert_minimal_discount(rd.design(**request), oracle)
    request, oracle = draw_task(seed, is_unteachable, state_limit=7)
    assert_true_refusal(try_design(request), oracle)


@pytest.mark.parametrize("seed", get_seeds(15))
@pytest.mark.parametrize("use_dual_ascent", [False, True])
def test_restoration_brackets_the_lowest_discount(monkeypatch, use_dual_ascent, seed):
    has_sets = seed % 3 == 0

    def is_suitable(oracle):
        has_state_weights = oracle.feature_count == len(oracle.states)
        return is_teachable(oracle) and has_state_weights and (not has_sets or has_reference_choice(oracle))

    request, oracle = draw_task(seed, is_suitable, on=("state", "next_state")[seed % 2], sets=has_sets, state_limit=9)
    force_strategy(monkeypatch, **LARGE, use_restoration=True, use_dual_ascent=use_dual_ascent)
    design = rd.design(**request, tolerance=0.01)
    assert design.action_gap >= 0.01
    assert_proven(design, oracle)
    assert design.subjective_discount < 0.0102 or not oracle.can_reach_gap(0.01, design.subjective_discount - 0.0102)
    assert design.minimal or has_sets


@pytest.mark.parametrize(
    ("body", "use_blocks", "first_solver"),
    [
        (families.build_maze(14), True, "interior"),
        (families.build_maze(14, slip=0, ties=True), True, "interior"),
        (families.build_distance_maze(30), False, "simplex"),
        (families.build_random_graph(700, features=6), False, "simplex"),
        (families.build_random_graph(30, actions=8, successors=30), False, "simplex"),
    ],
    ids=["sparse factors", "ties", "endpoint cuts", "iterative linear solver", "dense rows"],
)
def test_strategy_choice_by_model_structure(monkeypatch, body, use_blocks, first_solver):
    calls = record_solver_calls(monkeypatch)
    design = rd.design(**body)
    solver, program = calls[0]
    assert (program.equalities is not None, solver) == (use_blocks, first_solver)
    oracle = Oracle(body)
    discounts = [*oracle.build_discount_grid(design.subjective_discount, 3), design.tightest.discount]
    assert oracle.compute_gaps(design.reward, discounts).min() == pytest.approx(design.action_gap, abs=1e-6)


def test_lowest_discount_with_expensive_cuts():
    request = families.build_maze(14)
    design = rd.design(**request)
    oracle = Oracle(request)
    assert len(oracle.states) > strategy.MAX_CHEAP_CUT_SIZE
    assert design.minimal
    assert oracle.maximize_gap(oracle.build_discount_grid(design.subjective_discount - 3e-4, 6))[0] < 0.01
