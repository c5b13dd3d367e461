"""The time and memory of each operation through each interface, on a small and a large input."""

import tempfile
from functools import partial
from pathlib import Path

import reward_designer as rd
from benchmarks import families
from benchmarks.measuring import (
    format_duration,
    measure_command,
    measure_process,
    print_header,
    print_row,
    start_server,
    time_calls,
    time_http,
)


def run(seed: int) -> None:
    small = families.build_maze(6, seed)
    medium = families.build_maze(30, seed)
    large = families.build_maze(344, seed)
    original_reward = {"rewards": {"own": "own"}}
    tasks = [
        ("design", "maze 6", small),
        ("design", "100,000 states, 16 features", families.build_distance_maze(344, seed)),
        ("design", "repair, maze 6", small | {"closest_to": "own", "min_gap": 0.01}),
        ("design", "repair, maze 80", families.build_maze(80, seed) | {"closest_to": "own", "min_gap": 0.01}),
        ("design", "5 weights, four rooms", families.build_four_rooms() | {"max_nonzero": 5, "min_gap": 0.001}),
        ("design", "200 weights, maze 30", medium | {"max_nonzero": 200, "min_gap": 0.001}),
        ("audit", "maze 6", small),
        ("audit", "maze of 100,000 states", large),
        ("shape", "maze 6", small | {"potential": "distance"}),
        ("shape", "maze of 100,000 states", large | {"potential": "distance"}),
        ("frontier", "10 points, maze 6", small),
        ("frontier", "10 points, maze 30", medium),
        ("simulate", "maze 6", small | original_reward),
        ("simulate", "maze of 100,000 states", large | original_reward),
        ("design", "max_return_lost, maze 6", small | {"policy": "optimal", "max_return_lost": 0.01}),
        ("design", "max_return_lost, maze 30", medium | {"policy": "optimal", "max_return_lost": 0.001}),
        ("tune", "maze 6", small),
        ("tune", "maze 30", medium),
        ("tune", "a weight per state, maze 6", small | {"features": {"on": "state"}}),
    ]
    print_header("operation", "input", "library", "HTTP", "HTTP, as a report", "command", "peak MB")
    with start_server() as server, tempfile.TemporaryDirectory() as directory:
        for operation, name, request in tasks:
            library_seconds, _ = time_calls(partial(getattr(rd, operation), **request))
            json_seconds = time_http(server, operation, request, accept="application/json")
            html_seconds = time_http(server, operation, request, accept="text/html")
            command_seconds, megabytes = measure_command(operation, request)
            durations = map(format_duration, [library_seconds, json_seconds, html_seconds, command_seconds])
            print_row(operation, name, *durations, round(megabytes))

        path = Path(directory, "model.csv")
        for name, request in ("CSV, maze 6", small), ("CSV, maze of 100,000 states", large):
            lines = [["state", "action", "next_state", "probability", "reward"], *request["mdp"]["transitions"]]
            path.write_text("\n".join(",".join(map(str, cells)) for cells in lines))
            library_seconds, _ = time_calls(partial(rd.convert, path, discount=0.95, terminal=[0]))
            http_seconds = time_http(server, "convert?discount=0.95&terminal=0", path.read_bytes())
            arguments = "convert", path, "--discount", 0.95, "--terminal", 0
            command_seconds, megabytes = measure_process("-m", "reward_designer_service", *arguments)
            durations = (
                format_duration(library_seconds),
                format_duration(http_seconds),
                "",
                format_duration(command_seconds),
            )
            print_row("convert", name, *durations, round(megabytes))
