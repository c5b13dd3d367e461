"""`design` with `closest_to`: minimum distance, default bounds, signs, and invariance to feature units."""

import copy

import numpy as np
import pytest

import reward_designer as rd
from benchmarks.families import build_chain, load_case
from tests.support.assertions import (
    REFUSALS,
    assert_nearest,
    assert_repair_outcome,
    repair_within_unit_bounds,
    try_design,
)
from tests.support.oracle import Oracle, load_example
from tests.support.random_tasks import (
    FEATURE_DOMAINS,
    draw_task,
    get_seeds,
    is_teachable,
    is_teachable_with_reference_choice,
)

GAIT = load_case("gait")
CORRECT_WEIGHTS = {"track_speed": 10, "gait": 1, "joint_acc": -2.5e-7, "fall": -200}
FAULTY_WEIGHTS = CORRECT_WEIGHTS | {"track_speed": 1.5, "gait": 2}


def get_weights(reply):
    return dict(zip(reply["features"], reply["reward"], strict=True))


@pytest.mark.parametrize("seed", get_seeds(30))
def test_repair_distance_is_minimal(seed):
    request, oracle = draw_task(seed, is_teachable)
    original = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count)
    assert_repair_outcome(repair_within_unit_bounds(request, original), oracle, original)


@pytest.mark.parametrize("seed", get_seeds(30))
def test_repair_distance_is_minimal_over_all_references(seed):
    request, oracle = draw_task(seed, is_teachable_with_reference_choice, sets=True, state_limit=10)
    original = np.random.default_rng(seed).uniform(-1, 1, oracle.feature_count)
    low = oracle.discount * (1, 0.9, 0.5)[seed % 3]
    assert_repair_outcome(repair_within_unit_bounds(request, original, subjective_discount=low), oracle, original, low)


def test_nearest_repair_requires_another_reference():
    request = load_case("sets_not_nearest")
    repair = rd.design(**request)
    assert sum(abs(change.after - change.before) for change in repair.changes) == pytest.approx(0.492, abs=1e-3)
    assert_nearest(repair, Oracle(request), np.array(request["closest_to"]))


def test_repair_of_naive_corridor_bonus_is_correct():
    request = load_case("corridor_naive_shaping")
    repair = rd.design(**request, closest_to="own", include=["payouts"])
    oracle = Oracle(request)
    assert oracle.compute_payout_gaps(repair.payouts, [oracle.discount])[0] >= 0.01
    assert repair.changes
    assert rd.audit(**request, reward=repair).correct


def test_repair_does_not_claim_min_discount():
    repair = rd.design(**load_example("corridor"), closest_to="own")
    assert (repair.minimal, repair.lower_bound) == (False, None)
    assert rd.summarise(repair).facts["Subjective discount"] == "at most 0.99"


def test_original_reward_is_expressed_in_requested_features():
    request = load_case("frozenlake_8x8") | {"closest_to": "own", "min_gap": 1e-6}
    assert rd.design(**request, features={"on": "next_state"}).reward == pytest.approx([0] * 63 + [1], abs=1e-4)
    with pytest.raises(rd.InvalidInput, match="cannot express"):
        rd.design(**request, features={"names": ["first"], "entries": [[0, "first", 1]]})


def test_sparse_repair_keeps_largest_weights():
    repair = rd.design(**build_chain(6), closest_to=[-0.3, -0.001, 0, 0, 0, 1], max_nonzero=2)
    assert repair.reward == [-0.3, 0, 0, 0, 0, 1]


def test_textbook_grid_reward_is_unchanged():
    repair = rd.design(**load_case("russell_norvig"), closest_to={"step": -0.04, "goal": 1, "lava": -1})
    assert (repair.reward, repair.changes, repair.subjective_discount) == ([-0.04, 1, -1], [], 0.95)


def test_correct_weights_are_unchanged(call_interface):
    reply = call_interface("design", GAIT | {"closest_to": CORRECT_WEIGHTS})
    assert get_weights(reply) == CORRECT_WEIGHTS
    assert reply["changes"] == []


def test_only_faulty_weight_changes(call_interface):
    weights = get_weights(call_interface("design", GAIT | {"closest_to": FAULTY_WEIGHTS, "bounds": [-1000, 1000]}))
    assert 0 < weights["gait"] < 2
    assert weights | {"gait": 2} == FAULTY_WEIGHTS
    assert Oracle(GAIT).compute_gaps(list(weights.values()), [0.99])[0] == pytest.approx(0.01, rel=0.01)


def test_default_bounds_allow_raising_largest_term():
    request = GAIT | {"bounds": {"gait": [2, 2], "fall": [-1, -1]}, "closest_to": FAULTY_WEIGHTS | {"fall": -1}}
    assert rd.design(**request).weights["track_speed"] > 1.5


def test_refusal_names_required_sign_change(call_interface):
    request = GAIT | {"closest_to": {"track_speed": -1, "gait": 2, "joint_acc": -2.5e-7, "fall": -200}}
    refusal = call_interface("design", request)
    assert refusal["remedy"] == {"signs": {"gait": -1}}
    assert "changes the sign of 'gait'" in refusal["detail"]
    assert get_weights(call_interface("design", request | refusal["remedy"]))["gait"] < 0


def test_command_formats_sign_remedy_as_option(command, tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("feature,weight\ntrack_speed,-1\ngait,2\njoint_acc,-1e-7\nfall,-9\n")
    arguments = "design", "tests/cases/gait.json", "--closest-to", path
    assert "add --signs gait=-1." in command(*arguments).stderr
    assert command(*arguments, "--signs", "gait=-1").returncode == 0


@pytest.mark.parametrize(
    ("operation", "options"), [(rd.design, {}), (rd.tune, {"candidates": 3, "learner": {"runs": 2}})]
)
def test_signs_bound_weights(operation, options):
    weights = operation(**GAIT, signs={"joint_acc": -1, "fall": -1, "gait": 1}, **options).weights
    assert max(weights["joint_acc"], weights["fall"]) <= 0 <= weights["gait"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signs": [1, 1, 1, 1]}, "signs: expected an object"),
        ({"signs": {"gait": 2}}, "expected 1 or -1, not 2"),
        ({"signs": {"gate": 1}}, "unknown feature 'gate'"),
        ({"signs": {"gait": -1}, "bounds": [1, 2]}, "contradicts the bounds"),
    ],
)
def test_invalid_signs(options, message):
    with pytest.raises(rd.InvalidInput, match=message):
        rd.design(**GAIT, **options)


def test_small_gap_increases_only_with_explicit_min_gap():
    weights = {name: weight * 1e-6 for name, weight in CORRECT_WEIGHTS.items()}
    assert rd.design(**GAIT, closest_to=weights).weights == weights
    assert rd.design(**GAIT, closest_to=weights, min_gap=0.01).action_gap >= 0.01


def test_weights_within_max_return_lost_are_unchanged():
    request = build_chain(5) | {"policy": "optimal", "max_return_lost": 0.01}
    weights = [-30, -30, -30, -30, 0.5]
    assert rd.audit(**request, reward=weights).correct
    assert rd.design(**request, closest_to=weights).reward == weights


@pytest.mark.parametrize("seed", get_seeds(8))
@pytest.mark.parametrize("domain", FEATURE_DOMAINS)
def test_correct_reward_is_unchanged_in_every_form(domain, seed):
    request, oracle = draw_task(seed, is_teachable, on=domain, state_limit=8)
    scale = 10.0 ** (seed % 8 * 1.5 - 5)
    design = rd.design(**request, subjective_discount=oracle.discount, bounds=[-scale, scale], min_gap=0.005 * scale)
    assert oracle.compute_gaps(design.reward, [oracle.discount])[0] > 0
    for form in design.reward, design.weights, design, design.model_dump():
        assert rd.design(**request, closest_to=form).reward == design.reward
    payouts = rd.payouts_of(design)
    assert rd.payouts_of(rd.design(request["mdp"], request["policy"], closest_to=payouts)) == payouts


@pytest.mark.parametrize("seed", get_seeds(25))
def test_repair_is_invariant_to_feature_units(seed):
    request, oracle = draw_task(seed, lambda oracle: oracle.has_named_features and is_teachable(oracle), state_limit=6)
    rng = np.random.default_rng(seed)
    original = oracle.maximize_gap([oracle.discount])[1] * 10 ** rng.uniform(-2, 2, oracle.feature_count)
    original *= rng.choice([1, 0, -1], oracle.feature_count, p=[0.8, 0.1, 0.1])
    units = 10 ** rng.uniform(-6, 6, oracle.feature_count)
    rescaled_request = copy.deepcopy(request)
    for entry in rescaled_request["features"]["entries"]:
        entry[-1] *= units[oracle.feature_names.index(entry[-2])]

    expected = try_design(request, closest_to=original)
    actual = try_design(rescaled_request, closest_to=original / units)
    if isinstance(expected, REFUSALS):
        assert (type(actual), actual.remedy) == (type(expected), expected.remedy)
    else:
        assert actual.reward * units == pytest.approx(expected.reward, rel=1e-4, abs=1e-6)
        assert (np.array(expected.reward) * original >= 0).all()
