"""The positive-reward cycles that an audit reports as `loops`."""

import pytest

import reward_designer as rd
from benchmarks.families import load_case
from tests.support.oracle import load_example
from tests.support.small_models import build_episodic_mdp


def test_cycle_with_lower_value_than_terminating():
    audit = rd.audit(**load_case("corridor_naive_shaping"), reward=[[38, "right", 39, 100], [3, "right", 4, 0.02]])
    assert audit.correct
    (loop,) = audit.loops
    assert (loop.states, loop.reward_per_step, loop.beats_finishing) == ([3, 4], 0.01, False)


def test_stochastic_cycle_reports_average_reward():
    cycle = [["a", "spin", "a", 0.75, 1], ["a", "spin", "b", 0.25, 1], ["b", "spin", "a", 1, -1]]
    mdp = build_episodic_mdp([*cycle, ["a", "leave", "end", 1, 1]], discount=0.95)
    (loop,) = rd.audit(mdp, {"a": "leave", "b": "spin"}).loops
    assert (loop.states, loop.reward_per_step) == (["a", "b"], pytest.approx(0.8 - 0.2))

    nonterminating = rd.audit(mdp, {"a": "spin", "b": "spin"})
    assert (nonterminating.correct, nonterminating.loops, nonterminating.endless_states) == (True, [], ["a", "b"])


def test_cycle_that_terminates_only_in_hole_is_reported():
    audit = rd.audit(**load_example("frozen_lake"), reward={"63": 1, "9": 0.3, "10": 0.2})
    assert audit.loops[0].beats_finishing
    assert {9, 10} <= set(audit.loops[0].states)
    assert "would farm a loop" in rd.summarise(audit).verdict


def test_cycle_is_not_masked_by_target_cycle():
    (loop,) = rd.audit(**load_case("paid_loop")).loops
    assert (loop.states, loop.reward_per_step) == ([0, 1], pytest.approx(0.246, abs=1e-3))
