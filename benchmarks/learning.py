"""The regret of tuned rewards and of the original reward, and the simulator's speed against plain Python."""

from functools import partial
from statistics import geometric_mean, mean

import gymnasium

import reward_designer as rd
from benchmarks import families
from benchmarks.measuring import format_duration, format_ratio, print_header, print_row, time_calls
from benchmarks.plain_learner import measure_mean_return, run_q_learning

# Both have seeds that `tune` does not use.
LEARNERS = {"default learner": {"seed": 1}, "α 0.3, ε 0.2": {"alpha": 0.3, "epsilon": 0.2, "seed": 2}}
MIN_REGRET = 0.01  # smaller regrets are clipped to this in ratios
STATE_FEATURE_OPTIONS = {"features": {"on": "state"}, "time_limit": 10}
REWARD_NAMES = ["own", "design", "tune", "per state", "per state, min_gap 1e-4"]


def build_tasks(seed: int) -> dict[str, tuple[families.Request, int]]:
    """Return each task's request and step count. The last five were held out while the tuner was developed."""
    return {
        "chain 60": (families.build_chain(), 50_000),
        "CliffWalking": (families.build_gymnasium_request("CliffWalking-v1"), 20_000),
        "FrozenLake 8x8": (families.build_gymnasium_request("FrozenLake8x8-v1"), 100_000),
        "Taxi": (families.build_gymnasium_request("Taxi-v4"), 200_000),
        "maze 20": (families.build_maze(20), 200_000),
        "four rooms": (families.build_four_rooms(), 20_000),
        "FrozenLake 4x4": (families.build_gymnasium_request("FrozenLake-v1"), 20_000),
        "rainy Taxi": (families.build_gymnasium_request("Taxi-v4", is_rainy=True), 200_000),
        "maze 12, no slip, sets": (families.build_maze(12, seed, slip=0, ties=True), 40_000),
        "random graph 100": (families.build_random_graph(100, seed), 40_000),
        "windy grid": (families.build_windy_grid(), 20_000),
        "river swim": (families.build_river_swim(), 20_000),
        "lake 6x6": (families.build_lake(6, seed), 50_000),
        "key and door": (families.build_key_and_door(), 40_000),
        "maze 16": (families.build_maze(16, seed), 100_000),
    }


def run(seed: int) -> None:
    _measure_simulator_speed(seed)
    _measure_regrets(seed)
    _measure_success_rates()
    tuned = rd.tune(
        **families.build_key_line(),
        features={"on": "state_action"},
        bounds=[-10, 10],
        max_nonzero=18,
        learner={"alpha": 0.5, "episode_limit": 50, "steps": 100_000},
    )
    print(f"\nKey and line, 18 weights. {tuned.comparison.verdict}")


def _measure_simulator_speed(seed: int) -> None:
    print_header("steps a second", "plain Python", "simulate", "ratio")
    step_count = 100_000
    learner = {"steps": step_count, "runs": 30}
    for environment_id in "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4":
        env = gymnasium.make(environment_id, max_episode_steps=1000)
        all_actions = [range(env.action_space.n)] * env.observation_space.n
        plain_rate = step_count / time_calls(partial(run_q_learning, env, all_actions, step_count, seed))[0]
        simulate = partial(rd.simulate, env, "optimal", discount=0.95, rewards={"own": "own"}, learner=learner)
        simulate()  # loads the kernels
        simulator_rate = learner["runs"] * step_count / time_calls(simulate)[0]
        speedup = format_ratio(simulator_rate / plain_rate)
        print_row(environment_id, int(round(plain_rate, -3)), int(round(simulator_rate, -5)), speedup)


def _measure_regrets(seed: int) -> None:
    task_regrets: dict[str, list[dict[str, float]]] = {learner_name: [] for learner_name in LEARNERS}
    last_titles = "tune takes", "per state holds up to", "own, tune, per state at α 0.3, ε 0.2"
    print_header("regret", "steps", *REWARD_NAMES, *last_titles)
    for name, (request, step_count) in build_tasks(seed).items():
        tune = partial(rd.tune, **request, learner={"steps": step_count})
        tuned = [tune(), tune(**STATE_FEATURE_OPTIONS), tune(**STATE_FEATURE_OPTIONS, min_gap=1e-4)]
        rewards = dict(zip(REWARD_NAMES, ["own", rd.design(**request), *tuned], strict=True))
        if "own" not in tuned[0].comparison.regret:
            del rewards["own"]
        cells_by_learner = []
        for learner_name, learner in LEARNERS.items():
            curves = rd.simulate(**request, rewards=rewards, learner=learner | {"steps": step_count}).curves
            regrets = {key: curve.regret.mean for key, curve in curves.items()}
            cells_by_learner.append({key: f"{regrets[key]:.3f}" if key in regrets else "none" for key in REWARD_NAMES})
            if "own" in regrets:
                task_regrets[learner_name].append({key: max(regret, MIN_REGRET) for key, regret in regrets.items()})
        default_cells, other_cells = cells_by_learner
        other_text = ", ".join(other_cells[key] for key in ("own", "tune", "per state"))
        print_row(
            name,
            step_count,
            *default_cells.values(),
            format_duration(tuned[0].stats.seconds),
            tuned[1].holds_up_to,
            other_text,
        )

    print_header("times less regret than own, geometric mean", *REWARD_NAMES[1:])
    for learner_name, all_tasks in task_regrets.items():
        for subset_name, tasks in ("all", all_tasks), ("the last five", all_tasks[-5:]):
            ratios = [geometric_mean(regrets["own"] / regrets[key] for regrets in tasks) for key in REWARD_NAMES[1:]]
            print_row(f"{learner_name}, {subset_name}", *map(format_ratio, ratios))


def _measure_success_rates() -> None:
    env = gymnasium.make("FrozenLake8x8-v1")
    training_envs = {"own": env, "tuned": rd.DesignedReward(env, rd.tune(env, "optimal", discount=0.99))}
    print_header("FrozenLake8x8-v1: goals reached", "learner's discount", "after 20,000 steps", "100,000", "500,000")
    for name, training_env in training_envs.items():
        for discount in 0.95, 0.99:
            cells = []
            for step_count in 20_000, 100_000, 500_000:
                q_tables = [run_q_learning(training_env, None, step_count, seed, discount)[1] for seed in range(5)]
                rate = mean(measure_mean_return(env, q_table, 200, seed) for seed, q_table in enumerate(q_tables))
                cells.append(f"{rate:.0%}")
            print_row(name, discount, *cells)
