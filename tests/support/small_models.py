"""Small JSON models and requests that the tests of several operations share."""

import json

import reward_designer as rd
from benchmarks.families import build_chain
from tests.support.oracle import ROOT

CASES = ROOT / "tests/cases"


def build_episodic_mdp(transitions, discount=0.9):
    """Return a JSON model whose only terminal state is "end"."""
    return {"discount": discount, "transitions": transitions, "terminal": ["end"]}


def build_chain_mdp(state_count, reward_function, discount=0.95):
    """Return the chain's JSON model, with the original reward `reward_function(state, action, next_state)`."""
    mdp = build_chain(state_count, discount)["mdp"]
    return mdp | {"transitions": [[*row[:4], reward_function(*row[:3])] for row in mdp["transitions"]]}


def convert_to_json(source, **options):
    """Return the JSON request that `rd.convert` makes of `source`."""
    return json.loads(rd.convert(source, **options).model_dump_json())
