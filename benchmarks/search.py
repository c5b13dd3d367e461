"""`design` beside the textbook search, through every interface."""

from functools import partial

import reward_designer as rd
from benchmarks import families as f
from benchmarks.measuring import (
    build_margins,
    format_duration,
    format_ratio,
    measure_command,
    measure_process,
    print_header,
    print_row,
    start_server,
    time_calls,
    time_http,
)
from benchmarks.textbook import BISECTION_STEPS, Timing, time_textbook_search


def build_tasks(seed: int) -> dict[str, f.Request]:
    """Build the design requests by name."""
    return {
        "chain 60": f.load_case("chain_dense"),
        "chain 60, 2 features": f.load_case("chain_two_features"),
        "chain 60, 21 features": f.load_case("chain_subgoals"),
        "4 × 3 grid": f.load_case("russell_norvig_dense"),
        "4 × 3 grid, 3 features": f.load_case("russell_norvig"),
        "FrozenLake 8x8": f.load_case("frozenlake_8x8"),
        "FrozenLake 8x8, sets": f.build_gymnasium_request("FrozenLake8x8-v1"),
        "CliffWalking, sets": f.build_gymnasium_request("CliffWalking-v1"),
        "Taxi, sets": f.build_gymnasium_request("Taxi-v4"),
        "rainy Taxi": f.build_gymnasium_request("Taxi-v4", is_rainy=True),
        "chain 300, γ 0.999": f.build_chain(300, 0.999),
        "maze 20": f.build_maze(20, seed),
        "maze 20, no slip, sets, γ 0.9": f.build_maze(20, seed, slip=0, ties=True, discount=0.9),
        "maze 15, continuing, γ 0.999": f.build_maze(15, seed, discount=0.999, restart=True),
        "maze 30": f.build_maze(30, seed),
        "maze 60, no slip, sets, 16 features": f.build_distance_maze(60, seed),
        "random graph 200, γ 0.99": f.build_random_graph(200, seed, discount=0.99),
        "random graph 2,000, 8 features": f.build_random_graph(2000, seed, features=8),
        "dense rows, 100 states, 20 actions": f.build_random_graph(100, seed, actions=20, successors=100),
    }


def run(seed: int) -> None:
    """Print each task's time through each interface, and its speedup over the textbook search."""
    import_seconds = min(measure_process("-c", "import cvxpy")[0] for _ in range(3))
    print(f"\nThe command's baseline includes {format_duration(import_seconds)} for importing cvxpy.")
    print_header("task", "states", "textbook", "library", "HTTP", "command", "LP solves", "peak MB")
    with start_server() as server:
        for name, request in build_tasks(seed).items():
            textbook = _time_baseline(request)
            library_seconds, design = time_calls(partial(rd.design, **request))
            http_seconds = time_http(server, "design", request)
            command_seconds, megabytes = measure_command("design", request)
            prefix = "about " if textbook.solve_count < BISECTION_STEPS else ""
            print_row(
                name,
                len(build_margins(request).problem.mdp.states),
                prefix + format_duration(textbook.seconds),
                format_speedup(library_seconds, textbook.seconds),
                format_speedup(http_seconds, textbook.seconds),
                format_speedup(command_seconds, textbook.seconds + import_seconds),
                design.stats.lp_solves,
                round(megabytes),
            )


def format_speedup(seconds: float, baseline_seconds: float) -> str:
    """Format a duration and its speedup over the baseline."""
    return f"{format_duration(seconds)}, {format_ratio(baseline_seconds / seconds)}"


def _time_baseline(request: f.Request) -> Timing:
    """Return the median timing of the textbook search."""
    margins = build_margins(request)
    timings: list[Timing] = []
    time_calls(lambda: timings.append(time_textbook_search(margins, 0.01, time_limit=20)))
    timings.sort(key=lambda timing: timing.seconds)
    return timings[(len(timings) - 1) // 2]
