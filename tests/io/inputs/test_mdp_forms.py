"""Every input form of one model gives the same design."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import reward_designer as rd
from benchmarks.families import load_case
from tests.support.file_builders import build_cell_array
from tests.support.input_sources import convert_to_json, format_csv, write_npz_file, write_text_file
from tests.support.oracle import Oracle

REQUEST = load_case("frozenlake_8x8")
ORACLE = Oracle(REQUEST)
ROWS = REQUEST["mdp"]["transitions"]
MDP_KEYS = {key: REQUEST["mdp"][key] for key in ("discount", "terminal", "start")}
STATE_COUNT = 64
ACTION_COUNT = 4
PROBABILITIES = ORACLE.probabilities  # (states, actions, states)
REWARDS = ORACLE.original_rewards  # (states, actions)
ACTION_MATRICES = [PROBABILITIES[:, action] for action in range(ACTION_COUNT)]
PAIR_STATES, PAIR_ACTIONS = np.nonzero(ORACLE.available)
PAIR_PROBABILITIES = PROBABILITIES[PAIR_STATES, PAIR_ACTIONS]
PAIR_REWARDS = REWARDS[PAIR_STATES, PAIR_ACTIONS]

LONG_FRAME = pd.DataFrame(ROWS, columns=["s", "a", "s′", "P(s'|s,a)", "Reward ($)"])
WIDE_FRAME = pd.DataFrame(
    PAIR_PROBABILITIES, pd.MultiIndex.from_arrays([PAIR_STATES, PAIR_ACTIONS], names=["state", "action"])
)
FRAME_BY_ACTION = {action: pd.DataFrame(matrix) for action, matrix in enumerate(ACTION_MATRICES)}


def build_gymnasium_table():
    """Return the model as `env.unwrapped.P`, with one extra outcome of probability 0."""
    table = {state: {action: [] for action in range(ACTION_COUNT)} for state in range(STATE_COUNT)}
    for state in MDP_KEYS["terminal"]:
        for outcomes in table[state].values():
            outcomes.append((1.0, state, 0, True))
    for state, action, next_state, probability, reward in ROWS:
        terminated = next_state in MDP_KEYS["terminal"]
        table[state][action].append((probability, np.int64(next_state), reward, terminated))
    table[0][0].append((0.0, 63, 5.0, True))
    return table


def build_nested_transitions():
    """Return [probability, reward] by state, action and next state."""
    transitions = {}
    for state, action, next_state, probability, reward in ROWS:
        outcomes = transitions.setdefault(state, {}).setdefault(action, {})
        previous_probability = outcomes[next_state][0] if next_state in outcomes else 0
        outcomes[next_state] = [previous_probability + probability, reward]
    return transitions


def build_csr_arrays():
    matrix = sparse.csr_array(PAIR_PROBABILITIES)
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": matrix.shape}


def build_column_arrays():
    """Return the columns of `ROWS` by name, without the reward."""
    return dict(zip(["state", "action", "next_state", "probability"], np.transpose(ROWS)[:4], strict=True))


def format_action_first_csv():
    rows = [[action, state, next_state, probability] for state, action, next_state, probability, _ in ROWS]
    return format_csv("Action,Start.State,End.State,Probability", rows)


def round_trip_json(value):
    return json.loads(json.dumps(value, default=int))


def load_text(directory, content):
    return rd.load(write_text_file(directory, content), **MDP_KEYS)


def load_workbook(directory, frame_by_title):
    path = directory / "model.xlsx"
    with pd.ExcelWriter(path) as writer:
        for title, frame in frame_by_title.items():
            frame.to_excel(writer, sheet_name=str(title))
    return rd.load(path, **MDP_KEYS)


def load_mat(directory, **arrays):
    path = directory / "model.mat"
    savemat(path, arrays, do_compression=True)
    return rd.load(path, **MDP_KEYS)


# Each builder takes a temporary directory, and returns a value for the `mdp` argument.
BUILDERS_WITH_REWARD = {
    "DataFrame": lambda _: rd.load(LONG_FRAME, **MDP_KEYS),
    "DataFrame, a column per next state": lambda _: rd.load(WIDE_FRAME.assign(reward=PAIR_REWARDS), **MDP_KEYS),
    "xlsx": lambda directory: load_workbook(directory, {"Notes": pd.DataFrame({"by": ["me"]}), "Sheet1": LONG_FRAME}),
    "xlsx, a sheet per action": lambda directory: load_workbook(
        directory, FRAME_BY_ACTION | {"Rewards": pd.DataFrame(REWARDS)}
    ),
    "mat": lambda directory: load_mat(
        directory, P=PROBABILITIES.swapaxes(1, 2), R=REWARDS, S=STATE_COUNT, A=ACTION_COUNT
    ),
    "nested": lambda _: round_trip_json(MDP_KEYS | {"transitions": build_nested_transitions()}),
    "records": lambda directory: load_text(directory, LONG_FRAME.to_json(orient="records")),
    "JSON arrays": lambda directory: load_text(
        directory, json.dumps({"T": PROBABILITIES.tolist(), "R": REWARDS.tolist()})
    ),
    "gymnasium": lambda _: {"discount": 0.95, "gymnasium": build_gymnasium_table()},
    "gymnasium through JSON": lambda _: round_trip_json({"discount": 0.95, "gymnasium": build_gymnasium_table()}),
    "dense SAS": lambda _: (
        MDP_KEYS | {"dense": {"layout": "SAS", "probabilities": PROBABILITIES.tolist(), "rewards": REWARDS.tolist()}}
    ),
    "dense ASS": lambda _: rd.from_arrays(PROBABILITIES.swapaxes(0, 1), REWARDS, layout="ASS", **MDP_KEYS),
    "dense SSA": lambda _: rd.from_arrays(PROBABILITIES.swapaxes(1, 2), REWARDS, layout="SSA", **MDP_KEYS),
    "a sparse matrix per action": lambda _: rd.from_arrays(
        [sparse.csr_matrix(matrix) for matrix in ACTION_MATRICES], REWARDS, **MDP_KEYS
    ),
    "pairs": lambda _: rd.from_pairs(
        PAIR_STATES, PAIR_ACTIONS, sparse.csr_array(PAIR_PROBABILITIES), PAIR_REWARDS, **MDP_KEYS
    ),
    "npz, dense": lambda directory: write_npz_file(directory, P=PROBABILITIES, R=REWARDS, **MDP_KEYS),
    "csv": lambda directory: load_text(
        directory, format_csv("idstatefrom,idaction,idstateto,probability,reward", ROWS)
    ),
    "converted": lambda _: convert_to_json(REQUEST["mdp"])["mdp"],
}
BUILDERS_WITHOUT_REWARD = {
    "a DataFrame per action": lambda _: rd.load(FRAME_BY_ACTION, **MDP_KEYS),
    "csv, a column per next state": lambda directory: load_text(directory, WIDE_FRAME.replace(0, None).to_csv()),
    "csv, reordered": lambda directory: load_text(directory, format_action_first_csv()),
    "xlsx, with merged cells": lambda directory: load_workbook(directory, {"Sheet1": WIDE_FRAME}),
    "mat, a struct of cells": lambda directory: load_mat(
        directory, mdp={"P": build_cell_array(*map(sparse.csc_array, ACTION_MATRICES))}
    ),
    "npz, pairs": lambda directory: write_npz_file(
        directory, s_indices=PAIR_STATES, a_indices=PAIR_ACTIONS, **build_csr_arrays(), **MDP_KEYS
    ),
    "npz, columns": lambda directory: write_npz_file(directory, **build_column_arrays(), **MDP_KEYS),
}
BUILDERS = BUILDERS_WITH_REWARD | BUILDERS_WITHOUT_REWARD


@pytest.fixture(scope="module")
def expected_design():
    return rd.design(**REQUEST)


@pytest.mark.parametrize("form", BUILDERS)
def test_input_forms_give_identical_designs(form, expected_design, tmp_path):
    design = rd.design(BUILDERS[form](tmp_path), REQUEST["policy"])
    assert design.subjective_discount == expected_design.subjective_discount
    assert design.action_gap == pytest.approx(expected_design.action_gap, abs=1e-6)
    mdp = design.subject.task.mdp
    assert (mdp.reward is not None) == (form in BUILDERS_WITH_REWARD)
    if form in BUILDERS_WITH_REWARD:
        original_gap = rd.audit(mdp, REQUEST["policy"]).action_gap
        assert original_gap == pytest.approx(rd.audit(**REQUEST).action_gap, abs=1e-9)


def test_one_based_labels(tmp_path):
    rows = [[state + 1, action + 1, next_state + 1, probability] for state, action, next_state, probability, _ in ROWS]
    path = write_text_file(tmp_path, format_csv("s,a,next state,p", rows))
    policy = {int(state) + 1: action + 1 for state, action in REQUEST["policy"].items()}
    design = rd.design(path, policy, discount=0.95, terminal=[state + 1 for state in MDP_KEYS["terminal"]])
    assert design.subjective_discount == 0.3238
    assert design.features[0] == "1"


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"P": np.array([{"a": 1}])}, "plain arrays"),
        ({"P": np.full((2, 2, 2), 0.5)}, "layout"),
        ({"P": PROBABILITIES, "penalties": REWARDS}, "'penalties' is not recognized"),
    ],
)
def test_invalid_npz_error_message(arrays, expected_message, tmp_path):
    with pytest.raises(rd.InvalidInput, match=expected_message):
        rd.load(write_npz_file(tmp_path, **arrays), discount=0.9)
