"""Rewards in npz and MATLAB files."""

import json

import numpy as np
import pytest
from scipy import sparse

import reward_designer as rd
from tests.support.file_builders import build_cell_array, build_mat, build_npz, convert_file

STAY_OR_SWAP = np.dstack([np.eye(2), np.eye(2)[::-1]])
PAIR_REWARD_ROWS = [[0, 0, 1], [0, 1, 2], [1, 0, 3], [1, 1, 0]]


def read_reward(content):
    return convert_file(content, part="reward")["reward"]


@pytest.mark.parametrize("build_file", [build_mat, build_npz])
@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"R": [0, 5]}, [[0, 0], [1, 5]]),
        ({"costs": [1, 5]}, [[0, -1], [1, -5]]),
        ({"rewards": [[1, 2], [3, 0]]}, PAIR_REWARD_ROWS),
        ({"rewards": [[1, 2], [3, -np.inf]]}, PAIR_REWARD_ROWS[:3]),
        ({"state": ["dry", "moist"], "reward": [1, 2]}, [["dry", 1], ["moist", 2]]),
        ({"state": [1, 1], "action": [1, 2], "reward": [1, 2]}, [[1, 1, 1], [1, 2, 2]]),
        ({"state": [0, 1], "action": [1, 1], "next_state": [1, 0], "reward": [1, 2]}, [[0, 1, 1, 1], [1, 1, 0, 2]]),
        (
            {"states": ["a", "b"], "actions": ["x", "y"], "R": [[1, 2], [3, 4]]},
            [["a", "x", 1], ["a", "y", 2], ["b", "x", 3], ["b", "y", 4]],
        ),
        (
            {"s_indices": [1, 1, 2], "a_indices": [1, 2, 1], "R": [1, 2, 3], "index_base": 1},
            [["0", "0", 1], ["0", "1", 2], ["1", "0", 3]],
        ),
        ({"feature": ["goal", "lava"], "weight": [1, -2]}, {"goal": 1, "lava": -2}),
        ({"goal": 1, "step": -0.5, "cost": 2}, {"goal": 1, "step": -0.5, "cost": 2}),
        ({"weights": [1, -2]}, [1, -2]),
        ({"P": STAY_OR_SWAP, "layout": "SSA", "R": [0, 5]}, [[0, 0], [1, 5]]),
        ({"successors": [[0, -1]], "R": [[1, 2]]}, [[0, 0, 0, 1], [0, 1, "end", 2]]),
    ],
)
def test_reward_forms(build_file, arrays, expected):
    assert read_reward(build_file(**arrays)) == expected


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"R": [[0], [5]]}, [[0, 0], [1, 5]]),
        ({"R": sparse.csc_array([[1.0, 2], [3, 0]])}, PAIR_REWARD_ROWS),
        ({"R": build_cell_array([[1], [3]], [[2], [0]])}, PAIR_REWARD_ROWS),
        ({"reward": {"state": build_cell_array("dry", "moist"), "value": [1, 2]}}, [["dry", 1], ["moist", 2]]),
    ],
)
def test_matlab_reward_forms(arrays, expected):
    assert read_reward(build_mat(**arrays)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_npz(), "expected one array named rewards"),
        (build_npz(R=[1, 2], bonus=[1, 2]), "'bonus' is not recognized"),
        (build_npz(R=[1, 2], costs=[1, 2]), "both a reward and a cost"),
        (build_npz(R=[1, np.nan]), r"reward\[1\]: expected a finite number"),
        (build_npz(R=np.ones((2, 2, 2))), "not the shape"),
        (build_npz(state=[0], R=[1, 2]), "columns of one length"),
        (build_npz(successors=[[0]]), "holds a model, but no array named 'rewards'"),
        (build_mat(s_indices=[1, 2], a_indices=[1, 1], R=[1, 2]), "could count the states from 1 or from 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_reward_arrays_are_rejected(content, message):
    with pytest.raises(rd.InvalidInput, match=message):
        read_reward(content)


def test_audit_with_matlab_reward_in_every_interface(command, server, tmp_path):
    """State 1 has the reward 1 per step, so V = (9, 10), and the margin is 0.9 in both states."""
    model = tmp_path / "model.mat"
    model.write_bytes(build_mat(P=STAY_OR_SWAP, layout="SSA", discount=0.9))
    reward = tmp_path / "reward.mat"
    reward.write_bytes(build_mat(R=[0, 1]))
    policy = tmp_path / "policy.json"
    policy.write_text("[1, 0]")
    expected = pytest.approx(0.9)
    assert rd.audit(model, policy, reward=reward).action_gap == expected
    process = command("audit", model, "--policy", policy, "--reward", reward, "--json")
    assert json.loads(process.stdout)["action_gap"] == expected
    request = server.post("convert", model.read_bytes()).json() | {"policy": [1, 0]}
    request |= server.post("convert?part=reward", reward.read_bytes()).json()
    assert server.post("audit", request).json()["action_gap"] == expected
