"""The computation of a report's data, which is separate from its rendering."""

import sys
from pathlib import Path

import numpy as np

import reward_designer as rd
from reward_designer.report import data
from reward_designer.report.rendering import render_report
from tests.support.oracle import load_example

GAP_FIGURE_TITLE = "The action gap at each discount"


def record_called_modules(function, *arguments):
    """Call `function`, and return its result and the library modules whose functions ran, as `package/module`."""
    library_directory = Path(rd.__file__).parent
    file_names = set()
    sys.setprofile(lambda frame, event, argument: file_names.add(frame.f_code.co_filename))
    try:
        result = function(*arguments)
    finally:
        sys.setprofile(None)
    paths = [path for path in map(Path, file_names) if path.is_relative_to(library_directory)]
    return result, {path.relative_to(library_directory).with_suffix("").as_posix() for path in paths}


def test_only_data_step_runs_verifier_and_policy_iteration():
    solver_modules = {"constraints/verification", "mdp/policy_iteration"}
    report_data, data_modules = record_called_modules(data.compute_report_data, rd.design(**load_example("grid")))
    html, rendering_modules = record_called_modules(render_report, report_data)
    assert solver_modules <= data_modules
    assert not solver_modules & rendering_modules
    assert GAP_FIGURE_TITLE in html


def test_design_data_has_max_discount_and_gap_curve():
    design = rd.design(**load_example("grid"))
    report_data = data.compute_report_data(design)
    assert report_data.outcome.holds_up_to > (design.holds_up_to or design.discount)
    curve = report_data.gap_curve
    assert curve.verified_interval == (design.subjective_discount, design.discount)
    is_verified = (curve.discounts >= design.subjective_discount) & (curve.discounts <= design.discount)
    assert np.all(curve.gaps[is_verified] >= design.action_gap - 1e-9)


def test_timed_out_analyses_are_omitted(monkeypatch):
    design = rd.design(**load_example("grid"))
    monkeypatch.setattr(data, "ANALYSIS_TIMEOUT_SECONDS", 0)
    report_data = data.compute_report_data(design)
    assert report_data.outcome is design
    assert report_data.gap_curve is None
    assert GAP_FIGURE_TITLE not in render_report(report_data)
