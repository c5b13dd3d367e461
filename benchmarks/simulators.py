"""The cost of `explore`, the wrapper, several models and logs; and how designs generalize to held-out models."""

import copy
import pickle
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

import reward_designer as rd
from benchmarks import families
from benchmarks.logs import sample_log
from benchmarks.measuring import (
    format_duration,
    format_ratio,
    measure_command,
    print_header,
    print_row,
    start_server,
    time_calls,
    time_http,
)
from benchmarks.plain_learner import get_observation, measure_mean_return, run_q_learning
from examples import door_key


def run(seed: int) -> None:
    _measure_exploration(seed)
    _measure_wrapper_overhead(seed)
    _measure_multiple_models(seed)
    _measure_generalization(seed)
    _measure_log_reading(seed)
    _measure_sampled_model_returns(seed)


def _measure_exploration(seed: int) -> None:
    print_header("explore", "pairs", "takes", "beside pickling and stepping", "beside deepcopy and stepping")
    for environment_id, state_function, options in (
        ("MiniGrid-DoorKey-6x6-v0", door_key.get_state, {}),
        ("MiniGrid-DoorKey-8x8-v0", door_key.get_state, {}),
        ("FrozenLake8x8-v1", None, {"is_slippery": False}),
        ("Taxi-v4", None, {}),
    ):
        base_env = gymnasium.make(environment_id, **options)
        env = door_key.fix_goal_reward(base_env) if state_function else base_env
        seconds, mdp = time_calls(partial(rd.explore, env, state_function, discount=0.99, seed=seed))
        pair_count = len(mdp.pair_state)
        ratios = [seconds / (pair_count * baseline) for baseline in _time_snapshot_baselines(base_env, seed)]
        print_row(environment_id, pair_count, format_duration(seconds), *(f"{ratio:.2f}×" for ratio in ratios))


def _time_snapshot_baselines(env: Any, seed: int) -> tuple[float, float]:
    """Return the seconds per state-action pair to copy and step `env`, with pickle and with deepcopy."""
    env.reset(seed=seed)
    env.step(0)
    snapshot = pickle.dumps(env)
    action_count = env.action_space.n
    load_seconds = _time_per_call(lambda index: pickle.loads(snapshot).step(index % action_count))
    dump_seconds = _time_per_call(lambda index: pickle.dumps(env))
    deepcopy_seconds = _time_per_call(lambda index: copy.deepcopy(env).step(index % action_count))
    return load_seconds + dump_seconds / action_count, deepcopy_seconds


def _time_per_call(function: Callable[[int], Any], call_count: int = 168) -> float:
    def call_repeatedly() -> None:
        for index in range(call_count):
            function(index)

    return time_calls(call_repeatedly)[0] / call_count


def _measure_wrapper_overhead(seed: int) -> None:
    """Time the same steps in alternation: unwrapped, unwrapped with the user's two functions, and wrapped."""
    actions = np.random.default_rng(seed).integers(7, size=600).tolist()
    base_env = gymnasium.make("MiniGrid-DoorKey-8x8-v0")
    start_state = door_key.get_state(base_env, base_env.reset()[0])
    weights = dict.fromkeys(door_key.compute_features(start_state, 0, start_state), 0.1)
    wrapped_env = rd.DesignedReward(base_env, weights, state=door_key.get_state, features=door_key.compute_features)

    def time_step(env: Any, calls_user_functions: bool) -> float:
        state = door_key.get_state(base_env, env.reset(seed=seed)[0])
        start_time = time.perf_counter()
        for action in actions:
            observation = env.step(action)[0]
            if calls_user_functions:
                next_state = door_key.get_state(env, observation)
                door_key.compute_features(state, action, next_state)
                state = next_state
        return (time.perf_counter() - start_time) / len(actions)

    samples = [
        (time_step(base_env, False), time_step(base_env, True), time_step(wrapped_env, False)) for _ in range(31)
    ]
    step_us, functions_us, wrapper_us = 1e6 * np.median(np.diff(samples, prepend=0), axis=0)
    print(f"\nA MiniGrid step takes {step_us:.0f} µs, and the user's functions {functions_us:.0f} µs.", end=" ")
    print(f"The wrapper adds {wrapper_us:.1f} µs, or {wrapper_us / step_us:.1%}.")


def _measure_multiple_models(seed: int) -> None:
    lakes = [families.build_lake_model(seed + index) for index in range(20)]
    layouts = door_key.explore_layouts("MiniGrid-DoorKey-6x6-v0", door_key.get_state, range(seed, seed + 20))
    rooms = [rd.convert(layout, features=door_key.compute_features).model_dump() for layout in layouts]
    print_header("operation", "models", "one, on average", "twenty", "ratio", "twenty over HTTP", "by the command")
    with start_server() as server:
        for operation, name, models, options in (
            ("design", "6x6 lakes", lakes, {"min_gap": 1e-5}),
            ("audit", "6x6 lakes", lakes, {"reward": {"goal": 1, "step": -0.01}}),
            ("design", "DoorKey 6x6", rooms, {"max_return_lost": 0.02}),
            ("audit", "DoorKey 6x6", rooms, {"reward": door_key.BONUS}),
            ("tune", "DoorKey 6x6", rooms, {"max_return_lost": 0.02}),
        ):
            run_operation = partial(getattr(rd, operation), **options)
            single_seconds = np.mean([time_calls(partial(run_operation, **model), 0.2)[0] for model in models[:5]])
            joint_seconds, _ = time_calls(partial(run_operation, models=models))
            request = {"models": models} | options
            http_seconds = time_http(server, operation, request)
            command_seconds, _ = measure_command(operation, request)
            library_cells = (
                format_duration(single_seconds),
                format_duration(joint_seconds),
                format_ratio(joint_seconds / single_seconds),
            )
            print_row(operation, name, *library_cells, format_duration(http_seconds), format_duration(command_seconds))


def _measure_generalization(seed: int) -> None:
    held_out_lakes = [families.build_lake_model(seed + 1000 + index) for index in range(50)]
    print_header("lakes designed on", "of 50 unseen: correct", "lose under 0.001", "under 0.01", "the most lost")
    for lake_count in 1, 5, 20:
        lakes = [families.build_lake_model(seed + index) for index in range(lake_count)]
        verdicts = rd.audit(models=held_out_lakes, reward=rd.design(models=lakes, min_gap=1e-5)).models
        losses = np.array([verdict.return_lost for verdict in verdicts])
        correct_count = sum(verdict.correct for verdict in verdicts)
        small_loss_counts = [int((losses < threshold).sum()) for threshold in (1e-3, 1e-2)]
        print_row(lake_count, correct_count, *small_loss_counts, f"{losses.max():.2g}")


def _measure_log_reading(seed: int) -> None:
    content = families.format_csv(sample_log(rd.load("FrozenLake8x8-v1", discount=0.99), 10**6, seed))
    seconds, _ = time_calls(partial(rd.load, content, discount=0.99))
    print(f"\nA CSV log of a million rows is read in {format_duration(seconds)}.")


def _discretize_mountain_car(env: Any, observation: Any) -> tuple[int, int]:
    return int(observation[0] // 0.1), int(observation[1] // 0.007)


def _measure_sampled_model_returns(seed: int) -> None:
    print_header("mean return after 20,000 steps, 3 runs", "exploring", "tuned", "own")
    for environment_id, state_function, sample_count, episode_count in (
        ("Blackjack-v1", None, 100, 30_000),
        ("MountainCar-v0", _discretize_mountain_car, 20, 50),
    ):
        env = gymnasium.make(environment_id)
        get_state = state_function or get_observation
        seconds, mdp = time_calls(partial(rd.explore, env, state_function, discount=0.99, samples=sample_count))
        cells = []
        for training_env in rd.DesignedReward(env, rd.tune(mdp, "optimal"), state=state_function), env:
            returns = []
            for run_index in range(3):
                _, q_table = run_q_learning(training_env, None, 20_000, seed + run_index, 0.99, get_state)
                returns.append(measure_mean_return(env, q_table, episode_count, run_index, get_state))
            cells.append(f"{np.mean(returns):.3g}")
        print_row(environment_id, format_duration(seconds), *cells)
