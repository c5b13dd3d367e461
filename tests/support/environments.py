"""Small environments for the tests of `explore` and the wrapper."""

import json
import random

import gymnasium
import numpy as np
from gymnasium import spaces

import reward_designer as rd

CELL_COUNT = 5
GOAL = CELL_COUNT - 1
FLOAT_BOX = spaces.Box(0, 1, (1,), np.float32)
CELLS = spaces.Discrete(CELL_COUNT)

# By name: an observation space, and the observation of a cell. Many do not have the space's dtype or key order.
OBSERVATIONS = {
    "discrete": (CELLS, int),
    "discrete_offset": (spaces.Discrete(CELL_COUNT, start=-2), lambda cell: np.int32(cell - 2)),
    "box": (FLOAT_BOX, lambda cell: np.array([cell / 10], np.float32)),
    "box_float64_values": (FLOAT_BOX, lambda cell: np.array([cell / 10])),
    "box_list": (FLOAT_BOX, lambda cell: [cell / 7]),
    "box_float64": (spaces.Box(0, 1, (1,), np.float64), lambda cell: np.array([cell / 10])),
    "box_scalar": (spaces.Box(0, 1, ()), lambda cell: cell / 10),
    "image": (spaces.Box(0, 255, (2, 2), np.uint8), lambda cell: np.full((2, 2), cell, np.uint8)),
    "multi_binary": (spaces.MultiBinary(CELL_COUNT), lambda cell: np.arange(CELL_COUNT) == cell),
    "multi_discrete": (spaces.MultiDiscrete([3, 2]), lambda cell: divmod(cell, 2)),
    "tuple_with_bool": (spaces.Tuple([CELLS, spaces.Discrete(2)]), lambda cell: (cell, cell > 1)),
    "dict_unsorted": (spaces.Dict({"a": CELLS, "b": CELLS}), lambda cell: {"b": cell, "a": cell % 2}),
    "dict_ordered_space": (spaces.Dict([("b", CELLS), ("a", CELLS)]), lambda cell: {"a": cell, "b": cell % 2}),
    "nested": (
        spaces.Dict({"a": spaces.Tuple([FLOAT_BOX, spaces.Discrete(2)]), "b": CELLS}),
        lambda cell: {"b": 0, "a": [np.array([cell / 10]), cell > 1]},
    ),
    "text": (spaces.Text(8), lambda cell: f"cell{cell}"),
    "sequence": (spaces.Sequence(CELLS), lambda cell: tuple(range(cell))),
    "one_of": (
        spaces.OneOf([CELLS, FLOAT_BOX]),
        lambda cell: (1, np.array([cell / 10])) if cell % 2 else (0, cell),
    ),
    "graph": (
        spaces.Graph(CELLS, None),
        lambda cell: spaces.GraphInstance(np.array([cell]), None, None),
    ),
}


class Line(gymnasium.Env):
    """A chain of cells. Action 1 moves toward the goal, and action 0 away. `info["cell"]` is the true state.

    Args:
        observation_name: A key of `OBSERVATIONS`.
        failure_event: A predicate on the environment. If it is true, the step into the goal has the reward -1,000.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, observation_name="discrete", failure_event=None):
        self.observation_space, self.encode_observation = OBSERVATIONS[observation_name]
        self.failure_event = failure_event

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.encode_observation(0), {"cell": 0}

    def step(self, action):
        self.cell = compute_next_cell(self.cell, action)
        reward = float(self.cell == GOAL)
        if reward and self.failure_event and self.failure_event(self):
            reward = -1000.0
        return self.encode_observation(self.cell), reward, self.cell == GOAL, False, {"cell": self.cell}


class Corridor(gymnasium.Env):
    """A chain without a transition table. Action 2 moves right toward the goal at 4, and action 1 moves left.

    Args:
        failure_probability: The probability that action 2 moves left.
        generator: The random generator of that event, which is separate from `np_random`.
    """

    action_space = spaces.Discrete(2, start=1)
    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, failure_probability=0.0, generator=None):
        self.failure_probability = failure_probability
        self.generator = generator or random.Random(0)
        self.x = None

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return np.array([self.x], np.float32), {}

    def step(self, action):
        moves_right = action == 2 and self.generator.random() >= self.failure_probability
        self.x = self.x + 1 if moves_right else max(self.x - 1, 0)
        terminated = self.x == 4
        return np.array([self.x], np.float32), float(terminated), terminated, False, {}


def convert_to_request(mdp, **options):
    """Return the JSON request that `rd.convert` makes of `mdp`."""
    return json.loads(rd.convert(mdp, **options).model_dump_json())


def compute_next_cell(cell, action):
    return cell + 1 if action == 1 else max(cell - 1, 0)


def make_vector(factories, kind="sync", autoreset_mode="NextStep", **options):
    """Return a vector environment. Async workers are forked, since importing the tests in each takes seconds."""
    if kind == "sync":
        return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=autoreset_mode)
    return gymnasium.vector.AsyncVectorEnv(factories, autoreset_mode=autoreset_mode, context="fork", **options)
