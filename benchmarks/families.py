"""Seeded families of tasks, as JSON requests, for the benchmarks and the tests."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

type Request = dict[str, Any]
MOVES = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}


def build_chain(size: int = 60, discount: float = 0.95) -> Request:
    """Build the paper's chain of `size` states. The target moves right, to the goal."""
    transitions = [
        [state, action, max(state + step, 0), 1.0, float(state + step == size - 1)]
        for state in range(size - 1)
        for action, step in (("left", -1), ("right", 1))
    ]
    mdp = {"discount": discount, "transitions": transitions, "terminal": [size - 1], "start": [0]}
    return {"mdp": mdp, "policy": ["right"] * (size - 1) + [None]}


def build_grid(is_free: np.ndarray, slip: float, discount: float, restart: bool = False, ties: bool = False) -> Request:
    """Build a grid world with a reward of 1 at the goal (0, 0). The target minimizes the expected steps to it.

    Args:
        is_free: The mask of cells that are not walls. Those that are not connected to the goal are dropped.
        slip: The probability of moving in each of the two perpendicular directions.
        discount: The objective discount.
        restart: Whether the goal leads back to the start state instead of terminating.
        ties: Whether the target allows all optimal actions, or only the first.
    """
    successors, cells = _compute_successors(is_free)
    is_connected = np.zeros_like(is_free)
    is_connected[is_free] = np.isfinite(_compute_goal_distances(successors))
    successors, cells = _compute_successors(is_connected)
    distances = _compute_goal_distances(successors)
    rotations = [(0, 1 - 2 * slip), (1, slip), (3, slip)] if slip else [(0, 1.0)]  # quarter turns, and probability
    outcomes = [[(successors[(action + turns) % 4], p) for turns, p in rotations] for action in range(4)]

    expected_steps = distances
    while True:  # value iteration
        costs = 1 + np.array([sum(p * expected_steps[next_states] for next_states, p in row) for row in outcomes])
        previous_steps = expected_steps
        expected_steps = np.where(distances > 0, costs.min(axis=0), 0)
        if np.abs(expected_steps - previous_steps).max() < 1e-10:
            break
    is_optimal = (costs <= costs.min(axis=0) + 1e-7).T.tolist()
    optimal_actions = [[action for action, flag in zip(MOVES, flags, strict=True) if flag] for flags in is_optimal]

    start = int(distances.argmax())
    transitions = [
        [state, action, int(next_states[state]), probability, float(next_states[state] == 0)]
        for state in range(1, len(cells))
        for action, row in zip(MOVES, outcomes, strict=True)
        for next_states, probability in row
    ]
    if restart:
        transitions.append([0, "up", start, 1.0, 0.0])
    mdp = {
        "discount": discount,
        "transitions": transitions,
        "terminal": [] if restart else [0],
        "start": [start],
        "coordinates": cells.tolist(),
    }
    return {"mdp": mdp, "policy": [None] + [actions if ties else actions[0] for actions in optimal_actions[1:]]}


def build_maze(side: int, seed: int = 0, slip: float = 0.1, discount: float = 0.95, **grid_options: bool) -> Request:
    """Build a square grid world in which 15% of the cells are random walls."""
    is_free = np.random.default_rng(seed).random((side, side)) >= 0.15
    is_free[:3, :3] = True
    return build_grid(is_free, slip, discount, **grid_options)


def build_four_rooms() -> Request:
    """Build four rooms in a 7 by 7 grid world, with 40 states."""
    door_positions = [1, 5]
    is_free = np.ones((7, 7), dtype=bool)
    is_free[3, :] = is_free[:, 3] = False
    is_free[3, door_positions] = is_free[door_positions, 3] = True
    return build_grid(is_free, 0.1, 0.95)


def build_distance_maze(side: int, seed: int = 0, knot_count: int = 16) -> Request:
    """Build a deterministic maze whose features are a piecewise linear basis in the distance to the goal."""
    request = build_maze(side, seed, slip=0, ties=True)
    edges = np.array([[row[0], row[2]] for row in request["mdp"]["transitions"]])
    state_count = len(request["policy"])
    graph = sparse.csr_array((np.ones(len(edges)), edges.T), shape=(state_count, state_count))
    distances = csgraph.dijkstra(graph, directed=False, indices=0, unweighted=True)
    knots, fractions = np.divmod(distances / distances.max() * (knot_count - 1), 1)
    entries = [
        [state, f"knot {int(knot) + offset}", value]
        for state, (knot, fraction) in enumerate(zip(knots.tolist(), fractions.tolist(), strict=True))
        for offset, value in enumerate([1 - fraction, fraction])
        if value
    ]
    return request | {"features": {"names": [f"knot {knot}" for knot in range(knot_count)], "entries": entries}}


def build_random_graph(
    size: int, seed: int = 0, actions: int = 4, successors: int = 3, discount: float = 0.95, features: int = 0
) -> Request:
    """Build a random MDP whose target is optimal for a hidden state reward, so that a design exists.

    Args:
        size: The number of states.
        seed: Of the transitions and the hidden reward.
        actions: The number of actions per state.
        successors: The number of random next states per action.
        discount: The objective discount.
        features: The number of dense features, in which the hidden reward is linear; 0 for indicators.
    """
    rng = np.random.default_rng(seed)
    pair_count = size * actions
    next_states = rng.integers(size, size=(pair_count, successors))
    probabilities = rng.dirichlet(np.ones(successors), pair_count)
    feature_matrix = rng.random((size, features))
    hidden_reward = feature_matrix @ rng.uniform(-1, 1, features) if features else rng.uniform(-1, 1, size)
    values = np.zeros(size)
    for _ in range(300):  # relative value iteration
        next_values = (probabilities * values[next_states]).sum(axis=1).reshape(size, actions)
        q_values = hidden_reward[:, None] + discount * next_values
        values = q_values.max(axis=1) - q_values.max()

    pairs = np.arange(pair_count)
    if features:  # drop nearly optimal actions, which would leave no gap
        margins = (q_values.max(axis=1, keepdims=True) - q_values).ravel()
        pairs = pairs[(margins == 0) | (margins > 0.1)]
    transitions = [
        [*divmod(pair, actions), next_state, probability]
        for pair in pairs.tolist()
        for next_state, probability in zip(next_states[pair].tolist(), probabilities[pair].tolist(), strict=True)
    ]
    request = {"mdp": {"discount": discount, "transitions": transitions}, "policy": q_values.argmax(axis=1).tolist()}
    if features:
        request["features"] = {"names": [f"f{index}" for index in range(features)], "matrix": feature_matrix.tolist()}
    return request


def build_key_line(length: int = 12) -> Request:
    """Build a line with a key near its left end and an exit at its right. Another action runs with probability 0.1."""
    transitions = []
    for has_key, x in product((0, 1), range(length)):
        next_states = {
            "left": f"{max(x - 1, 0)},{has_key}",
            "right": "out" if x == length - 1 else f"{x + 1},{has_key}",
            "take": f"{x},{int(has_key or x == 1)}",
        }
        for action, executed_action in product(next_states, repeat=2):
            probability = 0.9 if executed_action == action else 0.05
            reward = 10.0 if has_key and x == length - 1 and action == "right" else 0.0
            transitions.append([f"{x},{has_key}", action, next_states[executed_action], probability, reward])
    mdp = {"discount": 0.95, "transitions": transitions, "terminal": ["out"], "start": [f"{length // 2},0"]}
    return {"mdp": mdp, "policy": "optimal"}


def build_key_and_door(side: int = 6) -> Request:
    """Build a room with a key in one corner, and in another a door that needs the key and gives a reward of 1."""
    transitions = []
    for x, y, has_key, (action, (dx, dy)) in product(range(side), range(side), (0, 1), MOVES.items()):
        cell = min(max(x + dx, 0), side - 1), min(max(y + dy, 0), side - 1)
        is_exit = has_key and cell == (side - 1, 0)
        next_state = "out" if is_exit else f"{cell[0]},{cell[1]},{int(has_key or cell == (0, side - 1))}"
        transitions.append([f"{x},{y},{has_key}", action, next_state, 1.0, float(is_exit)])
    mdp = {"discount": 0.95, "transitions": transitions, "terminal": ["out"], "start": ["0,0,0"]}
    return {"mdp": mdp, "policy": "optimal"}


def build_windy_grid() -> Request:
    """Build Example 6.5 of Sutton and Barto: a reward of -1 per step, and an upward wind in the middle columns."""
    wind = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
    transitions = [
        [f"{x},{y}", action, f"{min(max(x + dx, 0), 9)},{min(max(y + dy + wind[x], 0), 6)}", 1.0, -1.0]
        for x, y, (action, (dx, dy)) in product(range(10), range(7), MOVES.items())
    ]
    mdp = {"discount": 0.95, "transitions": transitions, "terminal": ["7,3"], "start": ["0,3"]}
    return {"mdp": mdp, "policy": "optimal"}


def build_river_swim(size: int = 6) -> Request:
    """Build RiverSwim, a continuing task with a small reward downstream and a large one upstream."""
    transitions = []
    for state in range(size):
        transitions.append([state, "down", max(state - 1, 0), 1.0, 0.005 if state == 0 else 0.0])
        for next_state, probability in (min(state + 1, size - 1), 0.3), (state, 0.6), (max(state - 1, 0), 0.1):
            transitions.append([state, "up", next_state, probability, float(state == next_state == size - 1)])
    return {"mdp": {"discount": 0.95, "transitions": transitions, "start": [0]}, "policy": "optimal"}


def build_hub(size: int, seed: int = 0) -> Request:
    """Build a ring of `size` states that can each return to a hub, whose two actions lead to all of them."""
    rng = np.random.default_rng(seed)
    rewards = rng.uniform(-1, 1, size).tolist()
    transitions = [[state, "on", state % size + 1, 1.0, reward] for state, reward in enumerate(rewards, 1)]
    transitions += [[state, "back", 0, 1.0, 0.0] for state in range(1, size + 1)]
    for action in "on", "back":
        probabilities = rng.dirichlet(np.ones(size)).tolist()
        transitions += [[0, action, state, probability, 0.0] for state, probability in enumerate(probabilities, 1)]
    return {"mdp": {"discount": 0.99, "transitions": transitions}, "policy": "optimal"}


def build_gambler(goal: int) -> Request:
    """Build Example 4.3 of Sutton and Barto: reach the capital `goal` by stakes that win with probability 0.4."""
    transitions = [
        [capital, stake, next_capital, probability, float(next_capital == goal)]
        for capital in range(1, goal)
        for stake in range(1, min(capital, goal - capital) + 1)
        for next_capital, probability in ((capital + stake, 0.4), (capital - stake, 0.6))
    ]
    return {"mdp": {"discount": 0.99, "transitions": transitions, "terminal": [0, goal]}, "policy": "optimal"}


def build_cube(side: int) -> Request:
    """Build a three-dimensional grid with a goal in a corner. A move is random with probability 0.1."""
    cells = np.indices([side] * 3).reshape(3, -1).T
    moves = [*np.eye(3, dtype=int), *-np.eye(3, dtype=int)]
    successors = [np.clip(cells + move, 0, side - 1) @ [side**2, side, 1] for move in moves]
    transitions = [
        [state, action, next_state, 0.9 * (executed_action == action) + 0.1 / 6, float(next_state == 0)]
        for action, executed_action in product(range(6), repeat=2)
        for state, next_state in enumerate(successors[executed_action].tolist())
        if state != 0
    ]
    mdp = {"discount": 0.95, "transitions": transitions, "terminal": [0]}
    return {"mdp": mdp, "policy": (3 + cells.argmax(axis=1)).tolist()}


def build_lake(side: int, seed: int = 0) -> Request:
    """Build a random slippery FrozenLake."""
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    return build_gymnasium_request("FrozenLake-v1", desc=generate_random_map(side, p=0.9, seed=seed))


def build_lake_model(seed: int, side: int = 6) -> Request:
    """Build a random slippery FrozenLake with five features that have the same meaning on every layout."""
    import gymnasium
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    import reward_designer as rd

    env = gymnasium.make("FrozenLake-v1", desc=generate_random_map(side, seed=seed))
    tiles = env.unwrapped.desc.ravel()

    def compute_features(state: int, action: int, next_state: int) -> dict[str, Any]:
        progress = sum(divmod(next_state, side)) - sum(divmod(state, side))
        tile = tiles[next_state]
        return {"step": 1, "closer": progress > 0, "farther": progress < 0, "goal": tile == b"G", "hole": tile == b"H"}

    return json.loads(rd.convert(env, discount=0.95, features=compute_features).model_dump_json())


def build_gymnasium_request(environment_id: str, discount: float = 0.95, **options: Any) -> Request:
    """Convert one of Gymnasium's toy-text environments. The target allows all optimal actions."""
    import gymnasium

    import reward_designer as rd

    return json.loads(rd.convert(gymnasium.make(environment_id, **options), discount=discount).model_dump_json())


def load_case(name: str) -> Request:
    """Return the request in tests/cases/`name`.json."""
    return json.loads((Path(__file__).parent.parent / "tests/cases" / f"{name}.json").read_text())


def format_csv(columns: dict[str, np.ndarray]) -> bytes:
    """Return the columns as CSV with a header row."""
    rows = [columns, *zip(*(column.tolist() for column in columns.values()), strict=True)]
    return "\n".join(",".join(map(str, row)) for row in rows).encode()


def _compute_successors(is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the next state of each move, (4, states), and the coordinates of each state, (states, 2)."""
    cells = np.argwhere(is_free)
    state_index = np.full(np.add(is_free.shape, 1), -1)  # the extra row and column are the wall on every side
    state_index[tuple(cells.T)] = np.arange(len(cells))
    successors = np.array([state_index[tuple((cells + move).T)] for move in MOVES.values()])
    return np.where(successors < 0, np.arange(len(cells)), successors), cells


def _compute_goal_distances(successors: np.ndarray) -> np.ndarray:
    """Return the number of moves between each state and state 0; inf if they are not connected."""
    state_count = successors.shape[1]
    edges = np.tile(np.arange(state_count), 4), successors.ravel()
    graph = sparse.csr_array((np.ones(successors.size), edges), (state_count, state_count))
    return csgraph.dijkstra(graph, indices=0, unweighted=True)
