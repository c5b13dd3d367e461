"""PPO's steps to a return threshold on unseen MiniGrid layouts, with a tuned and the original reward. Needs PyTorch."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

import reward_designer as rd
from benchmarks.measuring import format_ratio, print_header, print_row
from examples import door_key
from examples.door_key import Cell

SEED_COUNT = 5


class GridState(NamedTuple):
    """A state of any family except DoorKey. These states and features are first attempts, as a user might write."""

    agent: Cell
    facing: int
    subgoal: Cell
    object_states: tuple[Any, ...]  # everything else that can change
    counters: tuple[tuple[str, int], ...]  # each increase and decrease is a feature


def build_state(env: Any, subgoal: Any, object_states: tuple[Any, ...], **counters: int) -> GridState:
    world = env.unwrapped
    agent = tuple(map(int, world.agent_pos))
    return GridState(agent, int(world.agent_dir), tuple(map(int, subgoal)), object_states, tuple(counters.items()))


def compute_features(before: GridState, action: int, after: GridState) -> dict[str, float]:
    subgoal_x, subgoal_y = before.subgoal
    old_distance, new_distance = (abs(x - subgoal_x) + abs(y - subgoal_y) for x, y in (before.agent, after.agent))
    features = {
        "step": 1,
        "nothing": before == after,
        "closer": new_distance < old_distance,
        "farther": new_distance > old_distance,
    }
    for (name, old_count), (_, new_count) in zip(before.counters, after.counters, strict=True):
        features |= {f"{name} +": new_count > old_count, f"{name} -": new_count < old_count}
    return features


def list_objects(world: Any) -> list[tuple[Cell, Any]]:
    """Return the cell and the object of each occupied cell."""
    return [((index % world.width, index // world.width), item) for index, item in enumerate(world.grid.grid) if item]


def get_unlock_state(env: Any, observation: Any) -> GridState:
    world = env.unwrapped
    cells = {item.type: cell for cell, item in list_objects(world)}
    door = world.grid.get(*cells["door"])
    carried_type = world.carrying and world.carrying.type
    subgoal_type = "box" if door.is_open else "key" if door.is_locked else "door"
    counters = {
        "box": carried_type == "box",
        "key": carried_type == "key" or not door.is_locked,
        "door": door.is_open,
        "hands free": not (carried_type or door.is_locked),
    }
    object_states = cells.get("key"), cells.get("box"), door.is_locked
    return build_state(env, cells.get(subgoal_type, cells["door"]), object_states, **counters)


def get_key_corridor_state(env: Any, observation: Any) -> GridState:
    world = env.unwrapped
    objects = list_objects(world)
    cells = {item.type: cell for cell, item in objects}
    doors = {cell: (item.is_open, item.is_locked) for cell, item in objects if item.type == "door"}
    locked_door = next((cell for cell, (_, is_locked) in doors.items() if is_locked), None)
    carried_type = world.carrying and world.carrying.type
    subgoal = cells.get("key", locked_door) if locked_door else cells.get("ball", world.agent_pos)
    counters = {
        "door": sum(is_open for is_open, _ in doors.values()),
        "ball": carried_type == "ball",
        "key": carried_type == "key" or not locked_door,
        "unlocked": not locked_door,
        "hands free": not (carried_type or locked_door),
    }
    return build_state(env, subgoal, (cells.get("key"), *doors.values()), **counters)


def get_multi_room_state(env: Any, observation: Any) -> GridState:
    world = env.unwrapped
    x, y = world.agent_pos
    room_index = max(
        index
        for index, room in enumerate(world.rooms)
        if 0 <= x - room.top[0] < room.size[0] and 0 <= y - room.top[1] < room.size[1]
    )
    door_cells = [room.entryDoorPos for room in world.rooms[1:]]
    is_open = tuple(world.grid.get(*cell).is_open for cell in door_cells)
    subgoal = [*door_cells, world.goal_pos][room_index]
    return build_state(env, subgoal, is_open, room=room_index, door=sum(is_open), goal=(x, y) == tuple(world.goal_pos))


def get_crossing_state(env: Any, observation: Any) -> GridState:
    world = env.unwrapped
    tile = getattr(world.grid.get(*world.agent_pos), "type", None)
    return build_state(env, (world.width - 2, world.height - 2), (), goal=tile == "goal", lava=tile == "lava")


class Family(NamedTuple):
    tuned_on: str
    trained_on: str
    state: Callable[[Any, Any], Any]
    features: Callable[[Any, Any, Any], Any]
    return_threshold: float  # slightly below the optimal return
    max_steps: int = 400_000
    layout_count: int = 8


FAMILIES = [
    Family("DoorKey-6x6-v0", "DoorKey-8x8-v0", door_key.get_state, door_key.compute_features, 0.9),
    Family("DoorKey-6x6-v0", "DoorKey-16x16-v0", door_key.get_state, door_key.compute_features, 0.9, max_steps=500_000),
    Family("UnlockPickup-v0", "UnlockPickup-v0", get_unlock_state, compute_features, 0.85, layout_count=2),
    Family("MultiRoom-N2-S4-v0", "MultiRoom-N4-S5-v1", get_multi_room_state, compute_features, 0.6),
    Family("LavaCrossingS9N1-v0", "LavaCrossingS9N1-v0", get_crossing_state, compute_features, 0.85),
    Family("Unlock-v0", "Unlock-v0", get_unlock_state, compute_features, 0.85),
    Family("KeyCorridorS3R1-v0", "KeyCorridorS3R2-v0", get_key_corridor_state, compute_features, 0.85),
]


def run(seed: int) -> None:
    print_header("tuned on", "trained on", "return", "thousands of steps: tuned", "own", "gain at the median")
    for family in FAMILIES:
        reward = tune_reward(family.tuned_on, family.state, family.features, family.layout_count)
        wrap_env = partial(rd.DesignedReward, reward=reward, state=family.state, features=family.features)
        tuned_steps = measure_steps_to_threshold(family, wrap_env)
        original_steps = measure_steps_to_threshold(family, lambda env: env)
        speedup = format_speedup(tuned_steps[SEED_COUNT // 2], original_steps[SEED_COUNT // 2], family.max_steps)
        step_cells = format_steps(tuned_steps), format_steps(original_steps)
        print_row(family.tuned_on, family.trained_on, family.return_threshold, *step_cells, speedup)


def format_steps(step_counts: list[float]) -> str:
    return ", ".join("–" if math.isinf(count) else f"{count / 1000:.0f}" for count in step_counts)


def format_speedup(tuned_steps: float, original_steps: float, max_steps: int) -> str:
    if math.isinf(tuned_steps):
        return "none"
    if math.isinf(original_steps):
        return f"over {format_ratio(max_steps / tuned_steps)}"
    return format_ratio(original_steps / tuned_steps)


@cache
def tune_reward(name: str, state: Any, features: Any, layout_count: int) -> rd.Tuned:
    models = door_key.explore_layouts(f"MiniGrid-{name}", state, range(layout_count))
    return rd.tune(models, "optimal", features=features, max_return_lost=0.02)


def measure_steps_to_threshold(family: Family, wrap_env: Callable[[Any], Any]) -> list[float]:
    """Return the sorted step counts of the seeds; inf for a run that exceeds `max_steps`.

    Once a majority has exceeded it, the other seeds cannot change the median, and are skipped.
    """
    step_counts: list[float] = []
    while len(step_counts) < SEED_COUNT and step_counts.count(math.inf) <= SEED_COUNT // 2:
        updates = door_key.train_ppo(f"MiniGrid-{family.trained_on}", wrap_env, seed=len(step_counts))
        curve = takewhile(lambda update: update[0] <= family.max_steps, updates)
        successes = (steps for steps, mean_return in curve if mean_return >= family.return_threshold)
        step_counts.append(next(successes, math.inf))
    return sorted(step_counts)
