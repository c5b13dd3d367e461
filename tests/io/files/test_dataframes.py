"""Models, policies and rewards in pandas DataFrames."""

import pandas as pd
import pytest

import reward_designer as rd
from tests.support.oracle import ROOT

LOG_PATH = ROOT / "tests/cases/step_log.csv"


def test_terminal_row_in_wide_dataframe_with_integer_states():
    frame = pd.DataFrame({"state": [0, 1], "action": ["go", None], 0: [0, 0], 1: [1, 0]})
    assert rd.load(frame, discount=0.9).terminal.tolist() == [False, True]


def test_dataframe_preserves_labels_and_errors_name_the_row():
    frame = pd.DataFrame({"state": [(0, 0)] * 2, "action": ["go", "stay"], "next": [(0, 1), (0, 0)], "p": 1}, [7, 9])
    mdp = rd.load(frame.astype({"action": "category", "p": "Int64"}), discount=0.9, terminal=[(0, 1)])
    assert mdp.states.originals == [(0, 0), (0, 1)]
    policies = pd.Series({(0, 0): "go"}), pd.DataFrame({"state": [(0, 0)], "action": ["go"]})
    reward = pd.DataFrame({"state": [(0, 1)], "reward": [1.0]})
    assert [rd.audit(mdp, policy, reward=reward).action_gap for policy in policies] == pytest.approx([0.09] * 2)
    with pytest.raises(rd.InvalidInput, match="mdp, row 9: the probability is missing"):
        rd.load(frame.assign(p=[1, None]), discount=0.9)


def test_dataframe_log_matches_csv_log():
    log = pd.read_csv(LOG_PATH)
    assert rd.convert(log, discount=0.9) == rd.convert(LOG_PATH, discount=0.9)
