"""Loading of model files: each format gives the expected model in every interface, or an error with the cause."""

import datetime
import io
import json
import zipfile

import numpy as np
import pytest
from scipy import sparse

import reward_designer as rd
from tests.support.file_builders import (
    build_cell_array,
    build_mat,
    build_npz,
    build_workbook,
    convert_file,
    encode_content,
)
from tests.support.oracle import ROOT

CASES = ROOT / "tests/cases"
CSV_HEADER = "state,action,next_state,probability,reward\n"
SOIL = {("dry", "water", "moist"): 1, ("dry", "skip", "dry"): 1, ("moist", "skip", "dry"): 1}
WIDE = {
    ("dry", "water", "dry"): 0.25,
    ("dry", "water", "moist"): 0.75,
    ("dry", "skip", "dry"): 1,
    ("moist", "skip", "dry"): 0.25,
    ("moist", "skip", "moist"): 0.75,
}


def build_xlsx(**sheets):
    return build_workbook(sheets)


def build_compressed_mat(**arrays):
    return build_mat(compress=True, **arrays)


def index_transitions(request):
    """Return the probability, or (probability, reward) if there is a reward, by (state, action, next_state)."""
    return {tuple(row[:3]): row[3] if len(row) == 4 else tuple(row[3:]) for row in request["mdp"]["transitions"]}


def build_soil_transitions(*rewards):
    """Return the transitions of `SOIL` with `rewards`, in the form of `index_transitions`."""
    return {key: (1, reward) for key, reward in zip(SOIL, rewards, strict=True)}


MODEL_FILES = {
    "headings": (CASES / "headings.tsv", build_soil_transitions(0, 0, 3), []),
    "costs": (
        "s,a,sp,p,cost\ndry,water,moist,1,2\ndry,skip,dry,1,0\nmoist,skip,dry,1,-3",
        build_soil_transitions(-2, 0, 3),
        [],
    ),
    "a terminal row": (
        CASES / "terminal_row.csv",
        {("ramp", "climb", "roof"): (0.7, 1), ("ramp", "climb", "ramp"): (0.3, 0), ("ramp", "rest", "ramp"): (1, 0)},
        ["roof"],
    ),
    "wide": (CASES / "wide.csv", WIDE, []),
    "a sheet per action": (CASES / "sheet_per_action.xlsx", WIDE | {("moist", "water", "moist"): 1}, []),
    "MATLAB": (
        CASES / "ssa.mat",
        {(s, a, min(s + 1, 2) * a): (1, s == 2) for s in range(3) for a in range(2)},
        [],
    ),
    "successors": (
        CASES / "successors.npz",
        {(0, 0, 0): (1, 0), (0, 1, 1): (1, 0), (1, 0, 0): (1, 0), (1, 1, "end"): (1, 1)},
        ["end"],
    ),
    "nested": (CASES / "nested.json", SOIL, []),
    "thirds, money and totals": (
        CSV_HEADER
        + 'a,go,a,0.333,(200)\na,go,b,0.333,"$1,200.50"\na,go,c,0.333, $-  \nb,,,,\nc,,,,\nTotal,,,0.999,1000.5',
        {("a", "go", t): (pytest.approx(1 / 3), r) for t, r in zip("abc", (-200, 1200.5, 0), strict=True)},
        ["b", "c"],
    ),
}


@pytest.mark.parametrize("name", MODEL_FILES)
def test_model_file_converts_identically_in_every_interface(name, command, server, tmp_path):
    content, transitions, terminal = MODEL_FILES[name]
    request = convert_file(content)
    assert index_transitions(request) == transitions
    assert request["mdp"]["terminal"] == terminal
    (tmp_path / "model").write_bytes(encode_content(content))
    assert json.loads(command("convert", tmp_path / "model", "--discount", 0.9).stdout) == request
    assert server.post("convert?discount=0.9", encode_content(content)).json() == request


@pytest.mark.parametrize(("name", "policy"), [("ssa.mat", [1, 1, 1]), ("successors.npz", [1, 1])])
def test_optimal_policy_of_array_files(name, policy):
    assert rd.audit(CASES / name, policy, discount=0.9).correct


def test_convert_preserves_other_request_keys():
    assert convert_file(CASES / "nested.json")["policy"] == {"dry": "water", "moist": "skip"}


def test_state_reward_file_in_every_interface(command, server, tmp_path):
    policy = tmp_path / "policy.csv"
    policy.write_text("State,Best action\ndry,water\nmoist,skip")
    soil = CASES / "soil.csv"
    rewards = CASES / "soil_rewards.csv"
    expected_gap = pytest.approx(0.9 / 1.9)
    assert rd.audit(soil, policy, reward=str(rewards), discount=0.9).action_gap == expected_gap
    process = command("audit", soil, "--reward", rewards, "--policy", policy, "--discount", 0.9, "--json")
    assert json.loads(process.stdout)["action_gap"] == expected_gap
    request = {}
    for query, path in ("discount=0.9", soil), ("part=policy", policy), ("part=reward", rewards):
        request |= server.post(f"convert?{query}", path.read_bytes()).json()
    assert server.post("audit", request).json()["action_gap"] == expected_gap


WATER = [["", "dry", "moist"], ["dry", 0, 1]]
SKIP = [["", "dry", "moist"], ["dry", 1], ["moist", 1, 0]]
ROWS = [CSV_HEADER.strip().split(","), *([*key, *values] for key, values in build_soil_transitions(0, 0, 3).items())]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            build_xlsx(Sheet1=[["Soil"], [], *(["", *row] for row in ROWS), [], ["", "Sum", "", "", 3, 3]], Sheet2=[]),
            build_soil_transitions(0, 0, 3),
        ),
        (
            build_xlsx(Sheet1=[list(map(str, row)) for row in ROWS], Scratch=[[1, 2], [3, 4]]),
            build_soil_transitions(0, 0, 3),
        ),
        (build_xlsx(Notes=[["by", "me"]], water=[["Action:", "water"], [], *WATER], skip=SKIP), SOIL),
        (
            build_xlsx(water=[["from \\ to", "dry", "moist", "Total"], ["dry", "-", "100%", 1], ["moist"]], skip=SKIP),
            SOIL,
        ),
        (
            build_xlsx(water=WATER, skip=SKIP, Costs=[["", "water", "skip"], ["dry", 2], ["moist", "", -3]]),
            build_soil_transitions(-2, 0, 3),
        ),
        (
            build_xlsx(water=WATER, skip=SKIP, Reward=[["state", "value"], ["moist", 3]]),
            build_soil_transitions(0, 0, 3),
        ),
        (
            build_xlsx(
                water=[["from", "to", "p"], ["dry", "moist", 1]],
                skip=[["from", "to", "p"], ["dry", "dry", 1], ["moist", "dry", 1]],
            ),
            SOIL,
        ),
        (
            "State;Action;dry;moist;R\ndry;water;;1;0\ndry;skip;1,0;;0\nmoist;water;;;\nmoist;skip;1;;3",
            build_soil_transitions(0, 0, 3),
        ),
        ("state,action,A,s2,done\nA,go,0,1,0\ns2,go,0,0,1\ndone,,,,", {("A", "go", "s2"): 1, ("s2", "go", "done"): 1}),
        (
            build_xlsx(x=[["state", "a", "b"], ["a", 0, 1], ["b", 0, 1]], y=[["state", "a", "b"], ["a", 1, 0]]),
            {("a", "x", "b"): 1, ("b", "x", "b"): 1, ("a", "y", "a"): 1},
        ),
        (
            json.dumps(
                {
                    "name": "Soil",
                    "gamma": 0.5,
                    "T": {"dry": {"water": "moist", "skip": "dry"}, "moist": {"skip": "dry"}},
                    "R": {"moist": {"skip": 3}},
                }
            ),
            build_soil_transitions(0, 0, 3),
        ),
        (
            json.dumps(
                {
                    "transitions": [
                        dict(zip(["From", "Action", "To", "Prob", "Reward"], row, strict=True)) for row in ROWS[1:]
                    ]
                }
            ),
            build_soil_transitions(0, 0, 3),
        ),
        (json.dumps(ROWS[1:]), build_soil_transitions(0, 0, 3)),
        ("STATE,ACTION,DRY,MOIST\ndry,water,0,1\ndry,skip,1,0\nmoist,skip,1,0", SOIL),
        (build_xlsx(water=[["", "Dry", "Moist"], *WATER[1:], ["moist"]], skip=[["", "Dry", "Moist"], *SKIP[1:]]), SOIL),
        (
            build_compressed_mat(successors=[[1, 2], [1, 0]]),
            {(0, 0, 0): 1, (0, 1, 1): 1, (1, 0, 0): 1, (1, 1, "end"): 1},
        ),
        (
            build_compressed_mat(P=[[[1, 0], [0, 1]], [[1, 0], [0, 1]]], layout="SAS", terminal=[False, True]),
            {(0, 0, 0): 1, (0, 1, 1): 1},
        ),
        (build_npz(P=[[[1, 1], [0, 0]], [[1, 0], [0, 1]]]), {(0, 0, 0): 1, (0, 1, 0): 1, (1, 0, 0): 1, (1, 1, 1): 1}),
    ],
    ids=lambda value: "",
)
def test_layout_variants_give_expected_transitions(content, expected):
    assert index_transitions(convert_file(content)) == expected


@pytest.mark.parametrize("name", ["wide.csv", "terminal_row.csv"])
def test_footnote_row_is_ignored(name):
    assert convert_file((CASES / name).read_text() + "\nSource: a survey") == convert_file(CASES / name)


def test_start_state_may_differ_from_another_only_in_case():
    assert convert_file(CSV_HEADER + "S,go,s,1,0\ns,go,s,1,1")["mdp"]["states"] == ["S", "s"]


def test_header_far_wider_than_its_rows_is_rejected(monkeypatch):
    monkeypatch.setattr("reward_designer.io.files.grids.MAX_EMPTY_CELLS", 1000)
    with pytest.raises(rd.InvalidInput, match="the header has 505 cells, but its rows are far shorter"):
        convert_file(CSV_HEADER.strip() + "," * 500 + "\na,go,a,1,0" * 3)


def test_policy_sheet_is_read_with_the_model(tmp_path):
    path = tmp_path / "soil.xlsx"
    path.write_bytes(build_xlsx(Model=ROWS, Policy=[["state", "action"], ["dry", "skip"], ["moist"]]))
    assert convert_file(path)["policy"] == {"dry": ["skip"], "moist": None}
    assert not rd.audit(path, path, discount=0.9).correct


def test_convert_preserves_action_order():
    mdp = {
        "discount": 0.9,
        "states": ["a", "b"],
        "transitions": [["b", "x", "a", 1], ["a", "y", "b", 1], ["b", "y", "b", 1]],
    }
    assert rd.load(rd.convert(mdp).mdp).actions == rd.load(mdp).actions == ("x", "y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV_HEADER + "a,run,a,0.7,0\na,RUN,b,0.3,0\nb,run,a,1,0", "'run' is also spelled 'RUN'"),
        ("state,action,dry\ndry,go,1\nDRY,stay,1", "line 3: the state 'DRY' is nearly the same as 'dry'"),
        (CSV_HEADER + "DRY,water,dry,1,0\ndry,skip,dry,1,0", "line 2: the state 'DRY' is nearly the same as 'dry'"),
        (CSV_HEADER + "dry,go,Dry,1,0", "'Dry' is also spelled 'dry'"),
        (CSV_HEADER + "a,go,a,0.33,0\na,go,a,0.33,0\na,go,a,0.33,0", "sum to 0.99; .* give more decimals"),
        (CSV_HEADER + "a,go,a,0.5,0\na,go,a,0.499,0", "sum to 0.999"),
        ("state,action,a,b\na,go,30,70\nb,go,0,100", "If they are percentages"),
        (CSV_HEADER + "a,go,b,1,0\nb,,,,10", "line 3: a terminal state has no action, so it cannot have a reward"),
        (CSV_HEADER + "a,go,a,1,0\na,,a,1,0", "line 3: the action is missing"),
        ("s,a,sp,p,reward,cost\n0,0,0,1,1,1", "both a reward and a cost"),
        ("state,action,whither,p\na,go,a,1", "no column for next_state, nor one for each"),
        (build_xlsx(Old=ROWS, New=ROWS), "the sheets 'Old', 'New' each hold a model"),
        (build_xlsx(water=WATER, skip=[[1, 0], [1, 0]]), "sheet 'skip': expected .* the states down the first column"),
        (
            build_xlsx(S=[ROWS[0], [datetime.date(2027, 1, 2), "go", "a", 1, 0]]),
            "sheet 'S', row 2: the state .* is a date",
        ),
        (build_xlsx(S=[ROWS[0], ["a", "go", "a", 1, True]]), "row 2: the reward 'True' is not a number"),
        (build_xlsx(S=ROWS, Rewards=[["state", "reward"], ["dry", 1]]), "its rewards must be in its rows"),
        (build_xlsx(S=[]), "every sheet is empty"),
        (build_xlsx(S=ROWS)[:-100], "cannot be read as an xlsx or npz file"),
        (
            build_compressed_mat(P=np.eye(3)[:, :, None].repeat(2, axis=2), terminal=2),
            "could count the states from 1 or from 0",
        ),
        (build_compressed_mat(P=np.full((2, 2, 2), 0.5)), "say whether the axes are"),
        (build_compressed_mat(P=np.eye(9))[:-20], "cannot be read as a MATLAB file"),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "save the file with -v7"),
        (build_npz(transitions=[[0, 0, 0, 1], [0, 1, 1, 1], [1, 0, 0, 1]]), "name it successors"),
        (build_npz(successors=[[0, 5]]), r"successors\[0\]\[1\]: expected a state from 0 to 0"),
        (
            json.dumps({"transitions": {"a": {"go": [["a", 1]]}}}),
            r"\['a'\]\['go'\]: expected a row .probability, next_state",
        ),
        (b"PAR1\x15\x04\xff\xfe", "Supported formats: CSV in UTF-8, JSON, xlsx"),
        ("mdp:\n  discount: 0.9\n", "Supported formats"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_invalid_file_error_message(content, message):
    with pytest.raises(rd.InvalidInput, match=message):
        convert_file(content)


def test_discount_of_one_error_suggests_the_maximum(command, server):
    path = CASES / "discount_one.json"
    message = "use 0.9999. That discounts a reward by 1% after 100 steps"
    with pytest.raises(rd.InvalidInput, match=message):
        rd.load(path)
    assert message in command("design", path).stderr
    assert message in server.post("convert", path.read_bytes()).json()["detail"]
    assert rd.audit(path, {"ramp": "climb"}, discount=0.9999).correct


def test_sparse_matrix_with_out_of_range_index_is_rejected():
    matrix = sparse.eye_array(2, format="csc")
    matrix.indices[1] = 10**8
    cells = build_cell_array(matrix, matrix)
    with pytest.raises(rd.InvalidInput, match="cannot be read as a MATLAB file"):
        convert_file(build_compressed_mat(P=cells))


def build_oversized_workbook(understated=False):
    """Return a small workbook that decompresses to 200 MB. `understated` falsifies the declared size."""
    content = io.BytesIO(build_xlsx(S=ROWS))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/padding.xml", bytes(200 << 20))
        if understated:
            archive.infolist()[-1].file_size = 100
    return content.getvalue()


@pytest.mark.parametrize(
    ("build_content", "status", "message"),
    [
        (build_oversized_workbook, 413, "unpacked bytes"),
        (lambda: build_oversized_workbook(understated=True), 422, "is damaged"),
        (lambda: build_compressed_mat(P=np.zeros((3000, 3000, 2))), 413, "unpacked bytes"),
        (lambda: build_xlsx(S=[*ROWS, *[[]] * 20_000, [*[""] * 999, "stray"]]), 413, "cells"),
    ],
)
def test_file_over_the_decompressed_size_limit_is_rejected(build_content, status, message, server):
    response = server.post("convert?discount=0.9", build_content())
    assert response.status_code == status, response.text
    assert message in response.json()["detail"]
