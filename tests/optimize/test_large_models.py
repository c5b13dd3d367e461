"""Models that are large enough for the first-order methods."""

import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.optimizer import record_solver_calls
from tests.support.oracle import Oracle


@pytest.fixture(scope="module")
def maze():
    return families.build_maze(36, 5)


def design_until_lp(request, lp_number):
    """Return the `best` of a design whose deadline passes when that LP starts."""

    def expire_budget(progress):
        if progress.message.startswith(f"LP {lp_number}"):
            budget.seconds = 0

    budget = rd.Budget(seconds=600, on_progress=expire_budget)
    with pytest.raises(rd.DeadlineExceeded) as raised:
        rd.perform("design", request, budget)
    return raised.value.best


def test_wide_bracket_closes_without_cuts(monkeypatch, maze):
    calls = record_solver_calls(monkeypatch)
    design = rd.design(**maze)
    single_discount_rows, endpoint_rows, condensed_rows = (program.inequalities.shape[0] for _, program in calls)
    assert condensed_rows < single_discount_rows == endpoint_rows / 2
    assert (design.minimal, design.subjective_discount - design.lower_bound) == (True, pytest.approx(0.01))
    assert design.lower_bound < rd.design(**maze, tolerance=1e-4).subjective_discount <= design.subjective_discount
    assert rd.audit(**maze, reward=design).subjective_discount <= design.subjective_discount


def test_deadline_at_a_fixed_discount_leaves_a_certified_reward(maze):
    best = design_until_lp(maze | {"subjective_discount": 0.6}, 2)
    assert rd.audit(**maze, reward=best).subjective_discount <= best.subjective_discount == 0.6


@pytest.mark.parametrize("tolerance", [0.01, 1e-4])
def test_deadline_after_two_lps_leaves_a_certified_reward(maze, tolerance):
    best = design_until_lp(maze | {"tolerance": tolerance}, 3)
    assert best.lower_bound < best.subjective_discount < best.lower_bound + 0.2
    assert rd.audit(**maze, reward=best).subjective_discount <= best.subjective_discount


def test_tune_projects_by_restoration(monkeypatch, maze):
    calls = record_solver_calls(monkeypatch)
    tuned = rd.tune(**maze, features={"on": "state"}, candidates=3, learner={"steps": 2000, "runs": 2})
    assert rd.audit(**maze, reward=tuned).holds_up_to >= 0.999
    assert len(calls) < 12


def test_repair_accuracy_with_rare_transitions():
    request = families.build_hub(1500, 100)
    repaired = rd.design(**request, closest_to="own", min_gap=0.01)
    assert rd.audit(**request).action_gap < 0.01 <= rd.audit(**request, reward=repaired).action_gap < 0.0101


def test_dual_ascent_closes_a_wide_bracket_without_an_lp(monkeypatch):
    request = families.build_random_graph(620, 3)
    calls = record_solver_calls(monkeypatch)
    design = rd.design(**request, tolerance=0.01)
    assert (design.minimal, calls) == (True, [])
    oracle = Oracle(request)
    gaps = oracle.compute_gaps(design.reward, oracle.build_discount_grid(design.subjective_discount, 9))
    assert gaps.min() >= design.action_gap >= 0.01
    assert rd.frontier(**request, discounts=[design.lower_bound]).points[0].action_gap < 0.01
