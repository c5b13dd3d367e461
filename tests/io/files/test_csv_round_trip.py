"""CSV dialects, CSV policies and features, and the round trip of an exported reward."""

import csv
import io

import pytest

import reward_designer as rd
from benchmarks.families import load_case
from tests.support.input_sources import format_csv, write_text_file
from tests.support.oracle import ROOT

MACHINE_CSV = (ROOT / "examples/machine.csv").read_text()


@pytest.mark.parametrize(
    "content",
    [
        MACHINE_CSV.replace(",", ";").replace(".", ","),
        MACHINE_CSV.replace(",", "\t"),
        MACHINE_CSV.replace(",", " , "),
        "\ufeffA machine\r\n\r\n" + MACHINE_CSV.replace("\n", "\r\n,,,,\r\n"),
        MACHINE_CSV.replace("state,action,next_state,probability", '"STATE",Action,Next State,Probability'),
        MACHINE_CSV.replace("0.5", "50%").replace("0.7", "7/10").replace("-", "−"),
        "\n".join(f"{index or ''},{line}" for index, line in enumerate(MACHINE_CSV.splitlines())),
    ],
    ids=["semicolons", "tabs", "padding", "title and empty rows", "headings", "numbers", "row numbers"],
)
def test_csv_dialects_give_identical_requests(content, tmp_path):
    expected = rd.convert(ROOT / "examples/machine.csv", discount=0.9)
    assert rd.convert(write_text_file(tmp_path, content), discount=0.9) == expected


@pytest.mark.parametrize("cells", ["1,0;12.345", "1.0;12,345", "1,00;12 345,0", "100%;12345"])
def test_thousands_separator_is_inferred_from_decimal_mark(cells, tmp_path):
    assert rd.load(write_text_file(tmp_path, f"s;a;next;p;r\n0;0;0;{cells}"), discount=0.9).reward.tolist() == [12345]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (MACHINE_CSV.replace("reward", "penalty"), "column 'penalty' is not recognized"),
        (MACHINE_CSV.replace("probability", "likelihood"), "no column for probability"),
        (MACHINE_CSV.replace("reward", "state"), "two columns"),
        ("s,a,next,p,terminated,done\n0,0,0,1,0,1", "two columns mean 'terminated'"),
        (MACHINE_CSV.replace("0.7", "most"), "line 2: the probability 'most' is not a number"),
        (MACHINE_CSV.replace("0.7", "0,7"), "line 2: has 6 cells"),
        ("s;a;next;p;r\n0;0;0;1;1.000", "could be a decimal or thousands"),
        ("s;a;next;p;r\n0;0;0;1,0;1.5", "line 2: the reward '1.5' is not a number like"),
        (MACHINE_CSV.replace("worn,run,worn", ",run,worn"), "line 5: the state is missing"),
        (MACHINE_CSV.partition("\n")[2], "no header row"),
        ("", "no header row"),
    ],
)
def test_invalid_csv_error_message(content, expected_message, tmp_path):
    with pytest.raises(rd.InvalidInput, match=expected_message):
        rd.load(write_text_file(tmp_path, content), discount=0.9)


@pytest.mark.parametrize("is_long_format", [True, False])
def test_policy_and_features_from_csv(is_long_format, tmp_path):
    request = load_case("russell_norvig")
    names = request["features"]["names"]
    entries = request["features"]["entries"]
    if is_long_format:
        features_csv = format_csv("state,feature,value", entries)
    else:
        rows = [[state, *(value if name == column else "" for column in names)] for state, name, value in entries]
        features_csv = format_csv("State,step,goal,lava", rows)
    features_path = tmp_path / "features.csv"
    features_path.write_text(features_csv)
    policy_path = tmp_path / "policy.csv"
    policy_path.write_text(format_csv("state,action", request["policy"].items()))

    design = rd.design(request["mdp"], policy_path, features=features_path)
    assert design.weights == pytest.approx(rd.design(**request).weights)


@pytest.mark.parametrize("as_payouts", [True, False])
def test_exported_reward_escapes_formulas_and_round_trips(as_payouts, tmp_path):
    mdp = {"discount": 0.9, "transitions": [["=1+1", "@go", -1, 1], ["=1+1", "-x", "=1+1", 1]], "terminal": [-1]}
    design = rd.design(mdp, ["@go", None])
    content = rd.to_csv(design, as_payouts)
    _, *rows = csv.reader(io.StringIO(content))
    labels = {cell for row in rows for cell in row[:-1]}
    assert labels <= {"'=1+1", "'@go", "'-x", "-1"}

    path = tmp_path / "reward.csv"
    path.write_text(content)
    audit = rd.audit(mdp, ["@go", None], reward=path)
    assert audit.action_gap == pytest.approx(1.1 if as_payouts else 0.9 * 1.1)  # payouts are one step earlier
