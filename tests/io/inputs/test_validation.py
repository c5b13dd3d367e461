"""Invalid input raises a short error with its location, which is the same in the library and the service."""

import copy
import json

import pytest

import reward_designer as rd

VALID_REQUEST = {
    "mdp": {
        "discount": 0.95,
        "transitions": [["hall", "go", "door", 0.9], ["hall", "go", "hall", 0.1], ["hall", "wait", "hall", 1.0]],
        "terminal": ["door"],
    },
    "policy": {"hall": "go"},
}
NAN = float("nan")
INF = float("inf")
# (path of the replaced value, new value, expected location, expected part of the message)
INVALID_CASES = [
    ("mdp.transitions.1.3", 0.2, "mdp.transitions[0]", "state 'hall', action 'go' sum to 1.1"),
    ("mdp.transitions.1.3", -0.1, "mdp.transitions[1]", "negative"),
    ("mdp.transitions.1.3", NAN, "mdp.transitions[1]", "nan"),
    ("mdp.transitions.1.3", "0.1", "mdp.transitions[1]", "number"),
    ("mdp.transitions.1.3", 10**400, "mdp.transitions[1]", "finite"),
    ("mdp.transitions.2", ["hall", "wait", "hall", 1, INF], "mdp.transitions[2]", "inf"),
    ("mdp.transitions.2", ["door", "wait", "door", NAN], "mdp.transitions[2]", "nan"),
    ("mdp.transitions.2", ["hall", "wait"], "mdp.transitions[2]", "expected a row"),
    ("mdp.transitions.2.0", INF, "mdp.transitions[2]", "not a valid label"),
    ("mdp.transitions.2.1", True, "mdp.transitions[2]", "true is not a valid label"),
    ("mdp.transitions.2.2", 1.5, "mdp.transitions[2]", "1.5 is not a valid label"),
    ("mdp.transitions", [], "mdp.transitions", "no transitions"),
    ("mdp.discount", NAN, "mdp.discount", "finite"),
    ("mdp.discount", 1, "mdp.discount", "0.9999"),
    ("mdp.terminal", ["dor"], "mdp.terminal[0]", "did you mean 'door'"),
    ("mdp.terminal", [], "mdp.terminal", "state 'door'"),
    ("mdp.start", {"hall": 0.5}, "mdp.start", "sum to 0.5"),
    ("mdp.states", ["hall", "door", "hall"], "mdp.states[2]", "twice"),
    ("mdp.coordinates", {"hall": [0, INF]}, "mdp.coordinates['hall']", "finite"),
    ("mdp.dense", {"layout": "SAS", "probabilities": []}, "mdp", "exactly one"),
    ("mdp.termnal", [], "mdp.termnal", "did you mean 'terminal'"),
    ("policy", ["go"], "policy", "expected 2 entries"),
    ("policy", {}, "policy", "'hall' has no entry"),
    ("policy", "optimal", "policy", "own reward"),
    ("policy.hall", True, "policy['hall']", "true is not a valid label"),
    ("policy.hall", "run", "policy['hall']", "it has 'go', 'wait'"),
    ("policy.hall", [], "policy['hall']", "null"),
    ("policy.door", NAN, "policy['door']", "not a valid label"),
    ("policy.attic", "go", "policy['attic']", "unknown state"),
    ("policy.hall", "x" * 100_000, "policy['hall']", "no action"),
    ("min_gapp", 0.1, "min_gapp", "did you mean 'min_gap'"),
    ("min_gap", 0, "min_gap", "greater than 0"),
    ("min_gap", INF, "min_gap", "finite"),
    ("bounds", [1, -1], "bounds", "above the upper"),
    ("bounds", {"hall": [0, INF]}, "bounds['hall'][1]", "finite"),
    ("bounds", [-1, 1e30], "bounds", "floating point"),
    ("subjective_discount", 0.96, "subjective_discount", "above the objective"),
    ("features", {"names": ["f"], "matrix": [[1], [NAN]]}, "features.matrix[1][0]", "nan"),
    ("features", {"names": ["f"], "entries": [["hall", "g", 1]]}, "features.entries[0]", "unknown feature"),
    ("features", {"on": "edge"}, "features.on", "'next_state'"),
    ("closest_to", [1], "closest_to", "expected 2 entries"),
]


def build_modified_request(path, value):
    """Return a copy of `VALID_REQUEST` with `value` at `path`, a dotted sequence of keys and indices."""
    request = copy.deepcopy(VALID_REQUEST)
    *parent_keys, last_key = (int(key) if key.isdigit() else key for key in path.split("."))
    container = request
    for key in parent_keys:
        container = container[key]
    container[last_key] = value
    return request


@pytest.mark.parametrize(
    ("path", "value", "where", "expected_message"),
    INVALID_CASES,
    ids=[f"{path}: {message}" for path, _, _, message in INVALID_CASES],
)
def test_invalid_value_error_location_and_message(server, path, value, where, expected_message):
    request = build_modified_request(path, value)
    with pytest.raises(rd.InvalidInput) as error:
        rd.design(**request)
    assert error.value.where == where
    assert expected_message in error.value.detail

    response = server.post("design", json.dumps(request).replace("Infinity", "1e999"))
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert (response.json()["code"], response.json()["detail"]) == ("invalid_input", error.value.detail)
    assert len(response.content) < 400


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"", "empty"),
        (json.dumps(VALID_REQUEST)[:50], "truncated"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"mdp":' * 5000, "nested too deeply"),
        (b"[1, 2]", "expected an object"),
        (b'{"\xff": 1}', "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_request_body_is_rejected(server, body, expected_message):
    problem = server.post("design", body).json()
    assert problem["code"] == "invalid_input"
    assert expected_message in problem["detail"]


def test_probability_sum_near_one_is_normalized():
    rows = [[0, "go", next_state, 0.3333333] for next_state in range(3)] + [[0, "stay", 0, 1]]
    mdp = rd.load({"discount": 0.9, "transitions": rows, "terminal": [1, 2]})
    assert mdp.probability.sum() == pytest.approx(2, abs=1e-15)


def test_label_canonicalization_and_order():
    rows = [["10", 1.0, 2, 1], [2.0, "1", "10", 1], ["2", 0, 2, 1]]
    design = rd.design({"discount": 0.9, "transitions": rows}, {"2": "1", 10: 1})
    assert design.features == ["2", "10"]
    assert (design.tightest.state, design.tightest.action) == (2, 0)
    mixed_label_mdp = rd.load({"discount": 0.9, "transitions": [["03", "a", 3, 1], [3, "a", "03", 1]]})
    assert mixed_label_mdp.states == ("03", 3)
