"""`design`: reference values, options and the fields of its reply."""

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from benchmarks.families import load_case
from tests.support.assertions import assert_proven
from tests.support.oracle import Oracle
from tests.support.small_models import build_episodic_mdp

# Published or independently computed.
MIN_DISCOUNTS = {
    "chain_two_features": 0.92376,
    "chain_subgoals": 0.82314,
    "chain_dense": 0.21278,
    "russell_norvig": 0.90879,
    "russell_norvig_dense": 0.08474,
    "frozenlake_8x8": 0.32371,
}


@pytest.fixture(params=["library", pytest.param("server", marks=pytest.mark.service)])
def run_design(request):
    """Return a function from a JSON request to its `Design`, through the library or a server."""
    if request.param == "library":
        return lambda body: rd.design(**body)
    server = request.getfixturevalue("server")
    return lambda body: rd.Design.model_validate_json(server.post("design", body).raise_for_status().content)


@pytest.mark.parametrize("case", MIN_DISCOUNTS)
def test_reference_min_discounts(run_design, case):
    design = run_design(load_case(case))
    assert design.subjective_discount == pytest.approx(MIN_DISCOUNTS[case], abs=2e-4)
    assert design.minimal
    oracle = Oracle(load_case(case))
    gaps = oracle.compute_gaps(design.reward, oracle.build_discount_grid(design.subjective_discount, 40))
    assert gaps.min() >= design.action_gap >= 0.01


def test_reference_weights(run_design):
    assert run_design(load_case("chain_two_features")).weights == pytest.approx({"goal": 1, "step": -1})
    assert run_design(load_case("russell_norvig")).reward == pytest.approx([-0.0223, 0.6119, -1], abs=1e-4)
    assert (np.diff(run_design(load_case("chain_subgoals")).reward[2:]) > 0).all()


@pytest.mark.parametrize(
    ("case", "gap"), [("chain_dense", 0.03680), ("russell_norvig_dense", 0.07974), ("frozenlake_8x8", 0.01934)]
)
def test_reference_gaps_at_fixed_discount(run_design, case, gap):
    assert run_design(load_case(case) | {"subjective_discount": 0.5}).action_gap == pytest.approx(gap, abs=1e-5)


def test_lp_solve_count_on_40x40_maze(server):
    reply = server.post("design", families.build_maze(40)).raise_for_status().json()
    assert reply["minimal"]
    assert reply["action_gap"] >= 0.01
    assert reply["stats"]["lp_solves"] <= 10


@pytest.mark.parametrize("options", [{"min_gap": 1e-8}, {"bounds": [-1e6, 1e6]}])
def test_lp_solve_count_with_min_gap_far_below_bounds(options):
    design = rd.design(**load_case("chain_dense"), **options)
    assert (design.subjective_discount, design.minimal) == (0.0001, True)
    assert design.stats.lp_solves < 15


def test_feature_expectations_match_oracle():
    request = load_case("russell_norvig")
    design = rd.design(**request, include=["feature_expectations"])
    oracle = Oracle(request)
    actual = design.feature_expectations
    assert actual.states == oracle.states
    expected_subjective = oracle.compute_feature_expectations(design.subjective_discount)
    np.testing.assert_allclose(actual.subjective, expected_subjective, atol=1e-12)
    np.testing.assert_allclose(actual.objective, oracle.compute_feature_expectations(0.95), atol=1e-12)


def test_feature_expectations_size_limit():
    with pytest.raises(rd.TooLarge):
        rd.design(**families.build_chain(1100), include=["feature_expectations"])


def test_payouts_keep_gap_on_interval():
    request = families.build_gymnasium_request("FrozenLake8x8-v1")
    design = rd.design(**request, include=["payouts"])
    oracle = Oracle(request)
    discounts = oracle.build_discount_grid(design.subjective_discount, 30)
    assert oracle.compute_payout_gaps(design.payouts, discounts).min() >= design.action_gap
    assert all(reward == design.reward[next_state] for _, _, next_state, reward in design.payouts)


def test_state_weights_applied_as_schema_describes_keep_gap():
    assert "once in a terminal state, one step after arriving" in rd.Design.model_fields["on"].description
    request = families.build_gymnasium_request("FrozenLake-v1")
    oracle = Oracle(request)
    design = rd.design(**request)
    terminal_rewards = np.where(oracle.terminal, design.reward, 0)
    payouts = [
        [state, action, next_state, design.reward[state] + 0.95 * terminal_rewards[next_state]]
        for state, action, next_state, *_ in request["mdp"]["transitions"]
    ]
    assert oracle.compute_payout_gaps(payouts, [0.95])[0] >= design.action_gap - 1e-9


@pytest.mark.parametrize("scale", [1e-7, 1e6])
@pytest.mark.parametrize("case", ["russell_norvig", "chain_subgoals"])
def test_design_is_invariant_to_feature_scale(case, scale):
    request = load_case(case)
    expected = rd.design(**request)
    request["features"]["entries"] = [[*key, value * scale] for *key, value in request["features"]["entries"]]
    scaled = rd.design(**request, bounds=[-1 / scale, 1 / scale])
    assert scaled.subjective_discount == expected.subjective_discount
    assert scaled.action_gap == pytest.approx(expected.action_gap, abs=1e-7)
    assert np.multiply(scaled.reward, scale) == pytest.approx(expected.reward, abs=1e-6)


def test_bounds_by_feature_name():
    design = rd.design(**load_case("chain_two_features"), bounds={"goal": [0, 0]})
    assert design.reward == [0, -1]
    assert design.subjective_discount == pytest.approx(0.92492, abs=2e-4)


def test_state_action_features_reach_zero_discount():
    design = rd.design(**load_case("chain_dense"), features={"on": "state_action"})
    assert design.subjective_discount == 0
    assert design.features[:3] == ["0/left", "0/right", "1/left"]


def test_duplicate_actions_and_unreachable_states_are_excused():
    mdp = build_episodic_mdp([["s", "a", "end", 1], ["s", "b", "end", 1], ["s", "c", "s", 1], ["far", "a", "s", 1]])
    excused = rd.design(mdp | {"start": ["s"]}, {"s": "a"}).excused
    assert [(duplicate.state, duplicate.action, duplicate.same_as) for duplicate in excused.twins] == [("s", "b", "a")]
    assert excused.unreachable == ["far"]


def test_target_without_constraints():
    design = rd.design(build_episodic_mdp([["s", "a", "end", 1]]), {"s": "a"})
    assert (design.action_gap, design.tightest, design.subjective_discount, design.minimal) == (None, None, 0, True)


def test_nonterminating_target_is_reported():
    design = rd.design(families.build_chain(4)["mdp"], ["left", "left", "right", None])
    assert (design.endless_state_count, design.endless_states) == (2, [0, 1])
    assert "never ends" in rd.to_html(design)


def test_deadline_error_carries_incumbent(monkeypatch):
    request = families.build_chain()
    events = []
    elapsed = property(lambda budget: 10.0 if budget.lp_solves > 2 else 0.0)
    monkeypatch.setattr("reward_designer.budget.Budget.elapsed", elapsed)
    with pytest.raises(rd.DeadlineExceeded) as error:
        rd.design(**request, time_limit=5, progress=events.append)
    incumbent = error.value.best
    assert not incumbent.minimal
    assert (incumbent.lower_bound or 0) < 0.2128 <= incumbent.subjective_discount
    assert_proven(incumbent, Oracle(request))
    assert [event.stage for event in events[:2]] == ["read", "solve"]


@pytest.mark.parametrize("max_nonzero", [5, 8, 12])
def test_max_nonzero_design_is_sparse_and_proven(max_nonzero):
    request = families.build_four_rooms()
    design = rd.design(**request, max_nonzero=max_nonzero, min_gap=0.001)
    assert 0 < np.count_nonzero(design.reward) <= max_nonzero
    assert design.action_gap >= 0.001
    assert not design.minimal
    assert_proven(design, Oracle(request))


def test_max_nonzero_applies_without_constraints():
    assert sorted(rd.design(**load_case("max_nonzero")).reward) == [0, 0, 0.5]
