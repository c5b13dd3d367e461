"""Action gaps and optimal actions under extreme reward scales and rounding error."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_chain, load_case
from tests.support.random_tasks import get_seeds
from tests.support.small_models import build_chain_mdp, build_episodic_mdp

CHAINS = {
    "distant_goal": build_chain(600)["mdp"],
    "goal_value_underflows": build_chain(1200, 0.5)["mdp"],
    "step_cost": build_chain_mdp(900, lambda state, action, next_state: -1.0),
    "large_penalty": build_chain_mdp(
        6, lambda state, action, next_state: -1e10 if (state, action) == (2, "left") else float(next_state == 5)
    ),
    "unavoidable_large_penalty": build_chain_mdp(
        6, lambda state, action, next_state: -1e10 if state == 0 else float(next_state == 5)
    ),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_optimal_chain_policy_moves_right(chain):
    design = rd.design(CHAINS[chain], "optimal", features={"on": "state_action"})
    assert (np.diff(design.reward)[::2] >= 0.01).all()  # weight of "right" minus weight of "left", by state
    assert (design.excused.free_count, design.endless_state_count) == (0, 0)


def test_gap_of_distant_goal_keeps_relative_precision():
    assert rd.audit(**build_chain(600)).action_gap == pytest.approx(0.95**598 * 0.05, rel=1e-6, abs=0)


def test_small_gap_is_resolved_beside_large_penalty():
    mdp = build_episodic_mdp([["s", "a", "end", 1, 0.001], ["s", "b", "end", 1, 0.002], ["s", "c", "end", 1, -1e10]])
    audit = rd.audit(mdp, {"s": "a"})
    assert (audit.correct, audit.action_gap) == (False, pytest.approx(-0.001))


@pytest.mark.parametrize("seed", get_seeds(20))
def test_isomorphic_branches_tie_despite_rounding(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(4), 4)
    rewards = rng.integers(1, 10, 4)
    permutation = rng.permutation(4)
    order = np.argsort(permutation)
    transitions = [
        ["s", "a", "a0", 1, 0],
        *([f"a{i}", 0, f"a{j}", probabilities[i, j], rewards[i]] for i in range(4) for j in range(4)),
        *(
            [f"b{permutation[i]}", 0, f"b{permutation[j]}", probabilities[i, j], rewards[i]]
            for i in order
            for j in order
        ),
        ["s", "b", f"b{permutation[0]}", 1, 0],
    ]
    mdp = {"discount": 0.9999, "transitions": transitions}
    assert rd.design(mdp, "optimal").action_gap is None
    policy = {"s": "a"} | {f"{branch}{index}": 0 for branch in "ab" for index in range(4)}
    assert rd.audit(mdp, policy).action_gap == 0


def test_recorded_isomorphic_branches_tie():
    assert rd.design(load_case("mirror_tie")["mdp"], "optimal").action_gap is None
