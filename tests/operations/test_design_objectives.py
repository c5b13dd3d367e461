"""`design` with one target action per state: its optima on random tasks, compared with the oracle's dense LP."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.assertions import assert_minimal_discount, assert_proven
from tests.support.oracle import Oracle
from tests.support.random_tasks import FEATURE_DOMAINS, draw_task, get_seeds, is_teachable, requires_lookahead


@pytest.mark.parametrize("seed", get_seeds(25))
@pytest.mark.parametrize("domain", FEATURE_DOMAINS)
def test_min_discount_is_proven_and_minimal(domain, seed):
    request, oracle = draw_task(seed, is_teachable, on=domain)
    design = rd.design(**request)
    if design.subjective_discount < 2e-4:  # trivially minimal, so also check a task that needs a positive discount
        assert design.minimal
        assert_minimal_discount(design, oracle)
        request, oracle = draw_task(seed, requires_lookahead, on=domain, state_limit=6)
        design = rd.design(**request)
    assert design.subjective_discount >= 2e-4
    assert design.minimal
    assert_minimal_discount(design, oracle)


@pytest.mark.parametrize("seed", get_seeds(40))
def test_gap_at_fixed_discount_is_maximal(seed):
    fraction = (seed % 7 + 1) / 7
    request, oracle = draw_task(
        seed, lambda oracle: is_teachable(oracle) and oracle.can_reach_gap(1e-3, fraction * oracle.discount)
    )
    low = fraction * oracle.discount
    design = rd.design(**request, subjective_discount=low, min_gap=1e-4)
    assert_proven(design, oracle)
    expected_gap, _ = oracle.maximize_gap(oracle.build_discount_grid(low, 200))
    assert design.action_gap == pytest.approx(expected_gap, abs=2e-5)


@pytest.mark.parametrize("discount", [0.999, 0.9999])
@pytest.mark.parametrize("seed", range(3))
def test_optima_on_continuing_maze(discount, seed):
    request = families.build_maze(8, seed, discount=discount, restart=True)
    oracle = Oracle(request)
    design = rd.design(**request)
    assert_proven(design, oracle)
    assert oracle.maximize_gap(oracle.build_discount_grid(design.subjective_discount - 2e-4, 40))[0] < 0.01
    max_gap_design = rd.design(**request, subjective_discount=discount)
    assert max_gap_design.action_gap == pytest.approx(oracle.maximize_gap([discount])[0], abs=2e-6)


def permute_and_relabel(request, rng):
    """Return an equivalent request with text labels, and with its states and transitions in a random order."""
    mdp = request["mdp"]
    state_labels = {state: f"state {index}" for state, index in enumerate(rng.permutation(len(mdp["states"])))}

    def relabel_action(action):
        return f"a{-action}"

    def relabel_key(key):
        relabelers = [state_labels.get, relabel_action, state_labels.get]
        return [relabel(label) for relabel, label in zip(relabelers, key, strict=False)]

    rows = [[*relabel_key(row[:3]), *row[3:]] for row in mdp["transitions"]]
    features = dict(request["features"])
    if "entries" in features:
        features["entries"] = [[*relabel_key(key), name, value] for *key, name, value in features["entries"]]
    return {
        "mdp": {
            "discount": mdp["discount"],
            "states": sorted(state_labels.values()),
            "transitions": [rows[index] for index in rng.permutation(len(rows))],
            "terminal": [state_labels[state] for state in mdp["terminal"]],
            "start": [state_labels[state] for state in mdp.get("start", state_labels)],
        },
        "policy": {state_labels[state]: relabel_action(action) for state, action in enumerate(request["policy"])},
        "features": features,
    }


@pytest.mark.parametrize("seed", get_seeds(30))
def test_design_is_deterministic_and_invariant_to_labels_and_order(seed):
    request, _ = draw_task(seed, is_teachable, flags=False)
    expected = rd.design(**request)
    actual = rd.design(**permute_and_relabel(request, np.random.default_rng(seed)))
    assert actual.subjective_discount == expected.subjective_discount
    assert actual.action_gap == pytest.approx(expected.action_gap, abs=1e-6)
    assert rd.design(**request).reward == expected.reward
