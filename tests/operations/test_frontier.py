"""`frontier`: the maximum gap as a function of the subjective discount."""

import re

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_chain, build_maze, load_case
from tests.support.oracle import Oracle, load_example


def test_gaps_match_dense_lp():
    request = load_case("russell_norvig_dense")
    oracle = Oracle(request)
    frontier = rd.frontier(**request, discounts=[0.5, 0, 0.95, 0.05], learner={"runs": 3})
    assert [point.reaches_min_gap for point in frontier.points] == [True, False, True, False]
    for point in frontier.points:
        discounts = oracle.build_discount_grid(point.subjective_discount, 300)
        assert point.action_gap == pytest.approx(oracle.maximize_gap(discounts)[0], abs=1e-5)
        if point.action_gap:
            assert oracle.compute_gaps(point.reward, discounts[::10]).min() >= point.action_gap
            assert 0 < point.regret.mean < 1 < point.mistakes.mean
        else:
            assert point.reward is None


def test_gaps_with_safe_up_to_match_dense_lp():
    request = load_case("russell_norvig_dense")
    oracle = Oracle(request)
    points = rd.frontier(**request, discounts=[0.5, 0.95], safe_up_to=0.999).points
    assert len(points) == 2
    for point in points:
        discounts = oracle.build_discount_grid(point.subjective_discount, 100, 0.999)
        assert point.action_gap == pytest.approx(oracle.maximize_gap(discounts)[0], abs=1e-4)


def test_gap_increases_with_discount():
    gaps = [point.action_gap for point in rd.frontier(**build_maze(6, slip=0, ties=True), discounts=8).points]
    assert len(gaps) == 8
    assert (np.diff(gaps) > -1e-6).all()
    assert gaps[-1] > gaps[0]


@pytest.mark.parametrize("options", [{}, {"min_gap": 0.5}, {"learner": {"runs": 2}, "discounts": [0.6, 0.8, 0.95]}])
def test_suggested_options_give_design(options):
    request = load_example("grid")
    next_step = rd.summarise(rd.frontier(**request, **options)).next_step
    suggested_options = {name: float(value) for name, value in re.findall(r"(\w+)=([\d.e-]*\d)", next_step)}
    design = rd.design(**request | {"min_gap": options.get("min_gap")} | suggested_options)
    assert design.subjective_discount == suggested_options["subjective_discount"]


def test_summary_reports_insignificant_difference_and_skipped_point():
    summary = rd.summarise(rd.frontier(**build_chain(8), discounts=[0.5, 0.501, 0], learner={"runs": 5}))
    assert "within the noise" in summary.verdict
    assert summary.tables[0].rows[2][3] == "not run"
