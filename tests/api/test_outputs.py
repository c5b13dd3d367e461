"""A reply as an array, a DataFrame and a summary."""

import re
import subprocess
import sys

import gymnasium
import pytest

import reward_designer as rd
from tests.support.oracle import ROOT, load_example

LAKE = rd.load("FrozenLake-v1", discount=0.95)


@pytest.mark.service
def test_pandas_is_optional():
    code = "import sys; sys.modules['pandas'] = None; import reward_designer as rd; rd.design(sys.argv[1], 'optimal')"
    assert subprocess.run([sys.executable, "-c", code, ROOT / "examples/grid.json"]).returncode == 0


def test_design_to_numpy_and_frame():
    design = rd.design(LAKE, "optimal")
    assert design.to_numpy().tolist() == design.to_frame()["weight"].tolist() == design.reward
    assert list(design.to_frame(payouts=True).itertuples(index=False)) == rd.payouts_of(design)
    outcomes = gymnasium.make("FrozenLake-v1").unwrapped.P[14][2]
    expected = sum(probability * design.reward[next_state] for probability, next_state, *_ in outcomes)
    assert design.to_numpy(by_action=True)[14, 2] == pytest.approx(expected)


def test_audit_to_frame():
    audit = rd.audit(LAKE, "optimal", reward={14: 1})
    assert audit.to_frame()["by"].tolist() == [wrong.by for wrong in audit.wrong_states] != []


def test_simulation_to_frame():
    rewards = {"designed": rd.design(LAKE, "optimal")}
    simulation = rd.simulate(LAKE, "optimal", rewards=rewards, learner=rd.Learner(steps=100, runs=2))
    mistakes = simulation.to_frame().query("measure == 'mistakes'")
    assert mistakes["mean"].tolist() == simulation.curves["designed"].mistakes.mean


def test_frontier_to_frame():
    assert rd.frontier(LAKE, "optimal", discounts=[0, 0.9]).to_frame()["reaches_min_gap"].tolist() == [False, True]


def test_summaries_without_learner_do_not_mention_learning_speed():
    request = load_example("chain")
    for reply in rd.shape(**request, potential="distance"), rd.audit(**request), rd.design(**request):
        summary = rd.summarise(reply)
        assert not re.search("slow|sooner|fast", f"{summary.verdict} {summary.remark} {summary.next_step}")


def test_glossary_defines_subjective_discount_by_min_gap():
    html = rd.to_html(rd.design(**load_example("grid")))
    assert re.search("Subjective discount</dt><dd>The lowest [^<]*min_gap", html)
