"""One weight vector for several models, compared with each model's oracle."""

import json

import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.assertions import REFUSALS, try_design
from tests.support.oracle import Oracle, list_outcomes, load_example
from tests.support.random_tasks import FEATURE_DOMAINS, draw_task, get_seeds, has_constraints

GRID = load_example("grid")


def relabel_actions(rows):
    return [[state, f"a{action}", *rest] for state, action, *rest in rows]


def draw_models(seed):
    """Return three requests with one feature domain and different action orders, and their oracles."""
    domain = FEATURE_DOMAINS[seed % 4]
    models = []
    oracles = []
    for index in range(3):
        request, _ = draw_task(3 * seed + index, on=domain, flags=False, state_limit=7)
        transitions = relabel_actions(request["mdp"]["transitions"])
        if index % 2 == 0:
            transitions.reverse()
        features = request["features"]
        if "entries" in features and domain in ("state_action", "transition"):
            features = features | {"entries": relabel_actions(features["entries"])}
        mdp = request["mdp"] | {"discount": 0.9, "transitions": transitions}
        models.append({"mdp": mdp, "policy": "optimal", "features": features})
        oracles.append(Oracle(models[-1]))
        if not has_constraints(oracles[-1]):
            return draw_models(seed + 10_000)
    return models, oracles


def select_weights(weights, oracle):
    """Return the entries of the dict `weights` for one model's features, in the oracle's order."""
    return [weights[name] for name in oracle.feature_names]


@pytest.fixture(scope="module")
def lakes():
    return [families.build_lake_model(seed) for seed in range(20)]


@pytest.mark.parametrize("seed", get_seeds(40))
def test_joint_audit_matches_separate_audits(seed):
    models, oracles = draw_models(seed)
    rng = np.random.default_rng(seed)
    weights = {name: rng.uniform(-1, 1) for oracle in oracles for name in oracle.feature_names}
    audit = rd.audit(models=models, reward=weights)

    gaps = [oracle.compute_gaps(select_weights(weights, oracle), [0.9])[0] for oracle in oracles]
    assert audit.action_gap == pytest.approx(min(gaps), abs=1e-8)
    assert [verdict.correct for verdict in audit.models] == [gap > 0 for gap in gaps]
    assert gaps[audit.tightest.model] == pytest.approx(min(gaps), abs=1e-8)

    separate_audits = [
        rd.audit(**model, reward={name: weights[name] for name in oracle.feature_names})
        for model, oracle in zip(models, oracles, strict=True)
    ]
    losses = [verdict.return_lost for verdict in audit.models]
    assert losses == pytest.approx([separate.return_lost for separate in separate_audits], abs=1e-9)
    assert audit.return_lost == max(losses)
    expected_wrong_states = {
        (index, wrong.state) for index, separate in enumerate(separate_audits) for wrong in separate.wrong_states
    }
    assert {(wrong.model, wrong.state) for wrong in audit.wrong_states} == expected_wrong_states


@pytest.mark.parametrize("seed", get_seeds(40))
def test_joint_design_is_proven_on_each_model(seed):
    for attempt in range(seed * 50, seed * 50 + 50):
        models, oracles = draw_models(attempt)
        design = try_design({"models": models}, min_gap=1e-3)
        if not isinstance(design, REFUSALS):
            break
    payouts = rd.payouts_of(design)
    for index, oracle in enumerate(oracles):
        discounts = oracle.build_discount_grid(design.subjective_discount, 6, 0.9)
        assert oracle.compute_gaps(select_weights(design.weights, oracle), discounts).min() >= design.action_gap - 1e-9
        model_payouts = [row[:4] for row in payouts if row[4] == index]
        assert oracle.compute_payout_gaps(model_payouts, discounts).min() >= design.action_gap - 1e-9
    assert rd.audit(models=models, reward=payouts).correct


def test_copies_of_model_give_same_design():
    single = rd.design(**GRID)
    joint = rd.design(models=[GRID] * 3)
    assert joint.features == single.features
    assert joint.subjective_discount == pytest.approx(single.subjective_discount, abs=1e-4)


def test_design_generalizes_to_held_out_lakes(lakes):
    held_out_lakes = [families.build_lake_model(seed) for seed in range(20, 70)]
    design = rd.design(models=lakes, min_gap=1e-5)
    audit = rd.audit(models=held_out_lakes, reward=design, max_return_lost=0.001)
    assert sum(verdict.correct for verdict in audit.models) >= 45
    for lake, verdict in zip(held_out_lakes, audit.models, strict=True):
        oracle = Oracle(lake)
        optimal_value = oracle.compute_q_values(oracle.original_rewards, 0.95).max(axis=1)[0]
        reward = oracle.compute_features(0.95) @ select_weights(design.weights, oracle)
        value = oracle.evaluate_policy(oracle.compute_optimal_policy(reward, 0.95), oracle.original_rewards, 0.95)[0]
        assert optimal_value - value <= verdict.return_lost + 1e-9


def test_max_return_lost_bounds_each_model(lakes):
    design = rd.design(models=lakes[:8], max_return_lost=0.01, min_gap=1e-4)
    losses = [rd.audit(**lake, reward=design).return_lost for lake in lakes[:8]]
    assert max(losses) == pytest.approx(design.return_lost)
    assert max(losses) <= 0.01


def remove_stats(reply):
    return {key: remove_stats(value) if key == "audit" else value for key, value in reply.items() if key != "stats"}


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("design", {"min_gap": 1e-5, "include": ["payouts", "feature_expectations"]}),
        ("audit", {"reward": {"step": 1, "goal": 1}}),
        ("shape", {"potential": "distance", "goal": [{"model": index, "state": 35} for index in range(3)]}),
        ("shape", {"potential": [{"0": 1}, {"1": 2}, [0.5] * 36]}),
        ("shape", {"bonus": {"closer": 1}}),
        ("frontier", {"discounts": 2}),
        ("simulate", {"rewards": {"own": "own"}, "learner": {"steps": 2000, "runs": 2}}),
        ("tune", {"min_gap": 1e-5, "candidates": 5, "learner": {"steps": 2000, "runs": 2}}),
    ],
)
def test_http_reply_matches_library(server, lakes, operation, options):
    request = {"models": lakes[:3]} | options
    library_reply = getattr(rd, operation)(**request)
    http_reply = server.post(operation, request).json()
    assert remove_stats(json.loads(library_reply.model_dump_json())) == remove_stats(http_reply)
    round_trip = type(library_reply).model_validate(http_reply).model_dump_json(warnings=False)
    assert remove_stats(json.loads(round_trip)) == remove_stats(http_reply)
    assert "<svg" in rd.to_html(library_reply)


def test_state_references_include_model_index(server):
    transitions = [["a", "go", "end", 1, 1], ["a", "wait", "a", 1, 0], ["lost", "go", "end", 1, 0]]
    mdp = {"discount": 0.9, "transitions": transitions, "terminal": ["end"], "start": ["a"]}
    models = [{"mdp": mdp, "policy": {"a": "go"}}, {"mdp": mdp, "policy": {"a": "wait"}}]
    audit = server.post("audit", {"models": models, "reward": {"a": 1}}).json()
    assert [(wrong["model"], wrong["state"]) for wrong in audit["wrong_states"]] == [(0, "a")]
    assert [(loop["model"], loop["states"]) for loop in audit["loops"]] == [(0, ["a"])]
    assert audit["endless_states"] == [{"model": 1, "state": "a"}]
    assert audit["excused"]["unreachable"] == [{"model": index, "state": "lost"} for index in range(2)]
    refusal = server.post("design", {"models": models}).json()
    assert sorted((row["model"], row["action"]) for row in refusal["conflict"]) == [(0, "go"), (1, "wait")]
    assert refusal["mend"] in ([{"model": 0, "state": "a"}], [{"model": 1, "state": "a"}])
    assert "'a' (model 0)" in refusal["detail"]
    assert "model" not in server.post("audit", models[0] | {"reward": {"a": 1}}).json()["tightest"]


def test_command_accepts_several_files(command, lakes, tmp_path):
    for index, lake in enumerate(lakes[:4]):
        (tmp_path / f"{index}.json").write_text(json.dumps(lake))
    options = "--min-gap", 1e-5, "--json", "--payouts", "payouts.csv"
    design_json = command("design", "0.json", "1.json", *options, cwd=tmp_path).stdout
    (tmp_path / "reward.json").write_text(design_json)
    assert json.loads(design_json)["reward"] == rd.design(models=lakes[:2], min_gap=1e-5).reward
    assert command("audit", "0.json", "1.json", "--reward", "payouts.csv", cwd=tmp_path).returncode == 0
    held_out = command("audit", "2.json", "3.json", "--reward", "reward.json", "--max-return-lost", 0.1, cwd=tmp_path)
    assert "2 of 2 models" in held_out.stdout
    converted = json.loads(command("convert", "0.json", "1.json", cwd=tmp_path).stdout)
    expected_outcomes = [list_outcomes(lake["mdp"]) for lake in lakes[:2]]
    assert [list_outcomes(model["mdp"]) for model in converted["models"]] == expected_outcomes


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"models": []}, "models: give at least one"),
        ({"models": 3}, "models: expected a list"),
        ({"models": [3]}, r"models\[0\]: expected an object"),
        ({"models": [GRID], "mdp": GRID["mdp"]}, "models: give either mdp or models, not both"),
        ({"models": [GRID, {"mdp": GRID["mdp"]}]}, r"models\[1\].policy: this key is required"),
        ({"models": [GRID | {"polcy": 1}]}, r"models\[0\].polcy: unknown key; did you mean 'policy'"),
        ({"models": [GRID, GRID | {"mdp": GRID["mdp"] | {"discount": 0.5}}]}, r"models\[1\].mdp.discount: is 0.5"),
        ({"models": [GRID, GRID | {"features": {"on": "transition"}}]}, r"models\[1\].features.on: is transition"),
        ({"models": [GRID], "max_return_lost": 1}, "max_return_lost"),
        ({"policy": "optimal"}, "mdp: this key is required"),
    ],
)
def test_invalid_input_names_model(body, message):
    with pytest.raises(rd.InvalidInput, match=message):
        rd.perform("design", body)


def test_state_limit_applies_to_sum_over_models():
    with pytest.raises(rd.TooLarge, match="states"):
        rd.perform("design", {"models": [GRID] * 3}, rd.Budget(limits=rd.Limits(states=25)))


def test_audit_refuses_reward_with_mismatched_features(lakes):
    design = rd.design(models=lakes[:2], min_gap=1e-5)
    features = lakes[2]["features"]
    extended_features = features | {
        "names": [*features["names"], "thaw"],
        "entries": [*features["entries"], [0, 1, 1, "thaw", 1]],
    }
    with pytest.raises(rd.InvalidInput, match="no weight for 'thaw'"):
        rd.audit(**lakes[2] | {"features": extended_features}, reward=design)
    with pytest.raises(rd.InvalidInput, match="give the features of its weights"):
        rd.audit([lake["mdp"] for lake in lakes[2:4]], "optimal", reward=design)
