"""Large models: the search beside an earlier commit's, or beside one computation of the feature expectations."""

from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

import reward_designer as rd
from benchmarks import families as f
from benchmarks.measuring import (
    build_margins,
    format_duration,
    format_ratio,
    measure_command,
    print_header,
    print_row,
    time_calls,
)
from benchmarks.release import RELEASE, TimedDesign, export_release, start_library
from benchmarks.search import format_speedup
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.constraints.verification import GapCertificate
from reward_designer.optimize.history import SearchHistory


def run(seed: int) -> None:
    """Print the four tables of large models."""
    with export_release() as directory, start_library(directory) as time_release:
        time_release(f.build_chain())  # a warm-up, so that imports are not timed
        rd.design(**f.build_chain())
        baseline_seconds = _print_state_weights(seed, time_release)
    _print_largest_models(seed, baseline_seconds)
    _print_growth(seed)
    _print_few_features(seed)


def build_state_weight_tasks(seed: int) -> dict[str, tuple[f.Request, float | None]]:
    """Build the requests with a weight per state, each with a second `tolerance` to time or None."""
    return {
        **{f"maze 40, seed {seed + i}": (f.build_maze(40, seed + i), 1e-4) for i in range(5)},
        "maze 60, sets": (f.build_maze(60, seed, ties=True), None),
        "maze 60, no slip, sets": (f.build_maze(60, seed, slip=0, ties=True), None),
        "maze 60, `next_state`": (f.build_maze(60, seed) | {"features": {"on": "next_state"}}, None),
        "maze 60, γ 0.999": (f.build_maze(60, seed, discount=0.999), None),
        "random graph 1,000": (f.build_random_graph(1000, seed), 0.01),
        "dense rows, 700 states": (f.build_random_graph(700, seed, actions=3, successors=42), 0.01),
        "maze 80": (f.build_maze(80, seed), 1e-4),
        "maze 109": (f.build_maze(109, seed), None),
    }


def _print_state_weights(seed: int, time_release: TimedDesign) -> float:
    """Print the tasks beside `RELEASE`, and return its seconds for the last one."""
    print_header(
        "a weight per state", "states", RELEASE, "its result", "bracket", "library", "first reward", "other tolerance"
    )
    for name, (request, tolerance) in build_state_weight_tasks(seed).items():
        release_seconds, release_discount = time_release(request)
        seconds, design = time_calls(partial(rd.design, **request))
        first_seconds = _time_first_certificate(request)
        tolerance_cell = ""
        if tolerance:
            tolerance_seconds, _ = time_calls(partial(rd.design, **request, tolerance=tolerance))
            tolerance_cell = f"{tolerance:g}: {format_speedup(tolerance_seconds, release_seconds)}"
        print_row(
            name,
            len(design.reward),
            format_duration(release_seconds),
            release_discount,
            _format_bracket(design),
            format_speedup(seconds, release_seconds),
            f"{format_duration(first_seconds)}, {first_seconds / release_seconds:.2f}",
            tolerance_cell,
        )
    return release_seconds


def _print_largest_models(seed: int, baseline_seconds: float) -> None:
    print_header("a weight per state", "states", "bracket", "library", "ratio to that time", "first reward", "peak MB")
    requests = {"maze 245": f.build_maze(245, seed), "random graph 50,000": f.build_random_graph(50_000, seed)}
    for name, request in requests.items():
        seconds, design = time_calls(partial(rd.design, **request))
        print_row(
            name,
            len(design.reward),
            _format_bracket(design),
            format_duration(seconds),
            f"{seconds / baseline_seconds:.2f}",
            format_duration(_time_first_certificate(request)),
            round(measure_command("design", request)[1]),
        )


def _print_few_features(seed: int) -> None:
    print_header("few features", "states", "lowest discount", "LP solves", "library", "expectations once", "peak MB")
    requests = {
        "maze 109, 16 features": f.build_distance_maze(109, seed),
        "maze 344, 16 features": f.build_distance_maze(344, seed),
        "random graph 50,000, 8 features": f.build_random_graph(50_000, seed, features=8),
    }
    for name, request in requests.items():
        seconds, design = time_calls(partial(rd.design, **request), time_limit=5)
        margins = build_margins(request)
        baseline_cell = "not run: the factors fill in"
        if margins.chain.method != "iteration":
            baseline_seconds, _ = time_calls(partial(_compute_feature_expectations, margins))
            baseline_cell = f"{format_duration(baseline_seconds)}, {format_ratio(seconds / baseline_seconds)}"
        print_row(
            name,
            margins.chain.state_count,
            design.subjective_discount,
            design.stats.lp_solves,
            format_duration(seconds),
            baseline_cell,
            round(measure_command("design", request)[1]),
        )


def _print_growth(seed: int) -> None:
    print_header("ten times the transitions", "design", "audit", "repair")
    pairs = {
        "hub, 400 and 4,000": [f.build_hub(size, seed) for size in (400, 4000)],
        "gambler, 100 and 316": [f.build_gambler(goal) for goal in (100, 316)],
        "chain, 2,000 and 20,000, γ 0.999": [
            f.build_chain(size, 0.999) | {"policy": "optimal"} for size in (2000, 20_000)
        ],
        "river swim, 2,000 and 20,000": [f.build_river_swim(size) for size in (2000, 20_000)],
    }
    repair_keys = {"closest_to": "own", "min_gap": 0.01}
    for name, (small, large) in pairs.items():
        print_row(
            name,
            _measure_growth("design", small, large),
            _measure_growth("audit", small, large),
            _measure_growth("design", small | repair_keys, large | repair_keys),
        )


def _measure_growth(operation: str, small: f.Request, large: f.Request) -> str:
    """Format the time and the peak memory of `operation` on both requests."""

    def perform_request(request: f.Request) -> None:
        with suppress(rd.GapTooSmall, rd.NoRewardExists):
            rd.perform(operation, request, rd.Budget())

    small_seconds, _ = time_calls(partial(perform_request, small))
    large_seconds, _ = time_calls(partial(perform_request, large))
    _, small_megabytes = measure_command(operation, small)
    _, large_megabytes = measure_command(operation, large)
    durations = f"{format_duration(small_seconds)} to {format_duration(large_seconds)}"
    ratio = format_ratio(large_seconds / small_seconds)
    return f"{durations}, {ratio}; {small_megabytes:.0f} to {large_megabytes:.0f} MB"


def _format_bracket(design: rd.Design) -> str:
    return f"{design.lower_bound or '?'} to {design.subjective_discount}"


def _time_first_certificate(request: f.Request) -> float:
    """Return the shortest deadline, in seconds, at which `DeadlineExceeded` has a `best` reward."""
    budget = rd.Budget(seconds=3600)
    record_feasible = SearchHistory.record_feasible

    def record_and_expire(history: SearchHistory, certificate: GapCertificate | None) -> None:
        record_feasible(history, certificate)
        if history.best:
            budget.seconds = min(budget.seconds, budget.elapsed)

    with patch.object(SearchHistory, "record_feasible", record_and_expire), suppress(rd.DeadlineExceeded):
        rd.perform("design", request, budget)
    return budget.seconds


def _compute_feature_expectations(margins: TabularMargins) -> np.ndarray:
    """Compute the paper's D and D_a at the objective discount, by one sparse factorization."""
    problem = margins.problem
    discount = problem.mdp.discount
    factors = linalg.splu((sparse.eye_array(margins.chain.state_count) - discount * margins.chain.matrix).tocsc())
    expectations = factors.solve(margins.reference_features.toarray())
    return problem.feature_matrix + discount * (problem.dynamics.transition_matrix @ expectations)
