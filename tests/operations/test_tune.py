"""`tune`: the regret of its reward, its proof, and the options that constrain it."""

from statistics import mean

import gymnasium
import numpy as np
import pytest

import reward_designer as rd
from benchmarks import families
from benchmarks.plain_learner import measure_mean_return, run_q_learning
from examples import door_key
from reward_designer.learning.tuner import Tuner
from tests.support.assertions import assert_proven
from tests.support.doc_samples import read_code_blocks
from tests.support.oracle import ROOT, Oracle, load_example
from tests.support.random_tasks import draw_task, get_seeds, is_teachable
from tests.support.small_models import build_chain_mdp

SHORT_SEARCH = {"candidates": 12, "learner": {"runs": 4}}


def simulate_held_out(request, learner, **rewards):
    """Return the curve of each reward, on seeds that `tune` has not used."""
    return rd.simulate(request["mdp"], request["policy"], rewards=rewards, learner=learner | {"seed": 99}).curves


@pytest.fixture(scope="module")
def readme_env():
    """Run the README's first Python sample, and return its wrapped environment."""
    namespace = {}
    exec(read_code_blocks(ROOT / "README.md", "python")[0], namespace)
    return namespace["env"]


@pytest.mark.docs
@pytest.mark.parametrize("discount", [0.95, 0.99])
def test_readme_reward_outperforms_original_reward(readme_env, discount):
    original_env = gymnasium.make("FrozenLake8x8-v1")

    def measure_success_rate(training_env):
        rates = []
        for seed in range(3):
            _, q_table = run_q_learning(training_env, None, 50_000, seed, discount)
            rates.append(measure_mean_return(original_env, q_table, 100, seed))
        return mean(rates)

    assert measure_success_rate(readme_env) > max(measure_success_rate(original_env) + 0.2, 0.75)


@pytest.mark.parametrize(
    "task",
    [families.build_chain(), families.build_four_rooms(), families.build_gymnasium_request("FrozenLake8x8-v1")],
    ids=["chain", "four_rooms", "frozen_lake"],
)
def test_default_features_give_near_zero_regret(task):
    tuned = rd.tune(**task)
    assert tuned.on == "state_action"
    assert (tuned.subjective_discount, tuned.safe_up_to, tuned.holds_up_to) == (0, 0.999, 0.9999)
    assert_proven(tuned, Oracle(task | {"features": {"on": tuned.on}}))
    assert simulate_held_out(task, {}, tuned=tuned)["tuned"].regret.mean < 0.03
    assert tuned.comparison.as_good_or_better == []
    assert tuned.comparison.candidates < 10


def test_state_weights_have_lower_regret_than_original_reward_and_design():
    request = families.build_gymnasium_request("FrozenLake-v1") | {"features": {"on": "state"}}
    learner = {"steps": 20_000}
    tuned = rd.tune(**request, learner=learner, candidates=40)
    assert tuned.on == "state"
    assert_proven(tuned, Oracle(request))
    assert tuned.reward == rd.tune(**request, learner=learner, candidates=40).reward
    curves = simulate_held_out(request, learner, tuned=tuned, original="own", design=rd.design(**request))
    assert 8 * curves["tuned"].regret.mean < min(curves["original"].regret.mean, curves["design"].regret.mean)


def test_sparse_reward_has_lower_regret_than_original_reward():
    request = families.build_key_line()
    learner = {"alpha": 0.5, "episode_limit": 50, "steps": 100_000}
    options = {"features": {"on": "state_action"}, "bounds": [-10, 10], "max_nonzero": 18}
    tuned = rd.tune(**request, **options, learner=learner, candidates=60)
    assert np.count_nonzero(tuned.reward) <= 18
    assert Oracle(request | options).compute_gaps(tuned.reward, [0.95, 0.99]).min() >= 0.01
    curves = simulate_held_out(request, learner, tuned=tuned, original="own")
    assert curves["tuned"].regret.mean <= curves["original"].regret.mean / 3


@pytest.mark.parametrize("seed", get_seeds(16))
def test_tuned_reward_is_proven_and_not_significantly_worse_than_design(seed):
    request, oracle = draw_task(seed, is_teachable, sets=seed % 2, state_limit=7)
    objective = "mistakes" if seed % 4 == 3 else "regret"
    tuned = rd.tune(**request, **SHORT_SEARCH, objective=objective)
    assert tuned.action_gap >= 0.01
    assert_proven(tuned, oracle)
    if tuned.safe_up_to < 0.999:  # allowed only if no reward has min_gap up to 0.999
        discounts = oracle.build_discount_grid(oracle.discount, 60, 0.999)
        assert max(oracle.maximize_gap(discounts, reference)[0] for reference in oracle.references) < 0.0101

    assert "least_discount" not in tuned.comparison.better
    design = rd.design(**request, safe_up_to=tuned.safe_up_to)
    curves = simulate_held_out(request, {"runs": 30}, tuned=tuned, design=design)
    scores = {name: curve.regret if objective == "regret" else curve.mistakes.last for name, curve in curves.items()}
    assert scores["tuned"].low <= scores["design"].high  # the 95% confidence intervals overlap, or tuned is lower


def test_faulty_search_result_does_not_replace_better_baseline(monkeypatch):
    monkeypatch.setattr(Tuner, "best", property(lambda tuner: tuner._pool[-1] if tuner._pool else None))
    mdp = build_chain_mdp(12, lambda state, action, next_state: 0.0 if action == "right" else -2.0)
    request = families.build_chain(12) | {"mdp": mdp}
    tuned = rd.tune(**request, features={"on": "state_action"}, max_nonzero=21, candidates=8)
    assert tuned.comparison.regret["tuned"].mean <= tuned.comparison.regret["own"].mean
    assert "is better" not in tuned.comparison.verdict


def test_search_stops_without_improvement():
    tuned = rd.tune(**load_example("grid"), candidates=10**6)
    assert 20 < tuned.comparison.candidates < 1000


@pytest.mark.parametrize(
    ("options", "is_satisfied"),
    [
        ({}, lambda tuned: tuned.subjective_discount >= 0.9088 and tuned.safe_up_to == 0.999),
        ({"subjective_discount": 0.94}, lambda tuned: tuned.subjective_discount == 0.94),
        ({"bounds": {"goal": [0, 0.8]}}, lambda tuned: 0 <= tuned.weights["goal"] <= 0.8),
        ({"safe_up_to": 0.96}, lambda tuned: tuned.holds_up_to >= tuned.safe_up_to == 0.96),
        ({"closest_to": [0, 1, -1], "bounds": [-1, 1]}, lambda tuned: tuned.changes),
    ],
    ids=["defaults", "subjective_discount", "bounds", "safe_up_to", "closest_to"],
)
def test_tuned_reward_satisfies_design_options(options, is_satisfied):
    request = load_example("grid") | options
    tuned = rd.tune(**request, candidates=30)
    assert (tuned.features, tuned.on) == (["step", "goal", "lava"], "state")
    assert is_satisfied(tuned)
    assert_proven(tuned, Oracle(request))


def test_only_default_safe_up_to_falls_back_to_objective_discount():
    request = families.build_chain(5) | {"features": {"names": ["goal"], "entries": [[4, "goal", 1]]}}
    assert rd.tune(**request, **SHORT_SEARCH).safe_up_to == 0.95
    with pytest.raises(rd.GapTooSmall, match="lower safe_up_to"):
        rd.tune(**request, **SHORT_SEARCH, safe_up_to=0.999)


def test_target_without_constraints():
    assert rd.tune(families.build_chain(4)["mdp"], [None] * 4).action_gap is None


def test_infeasible_target_is_refused_with_correction_set():
    request = load_example("grid")
    request["policy"]["c3"] = "left"
    with pytest.raises(rd.NoRewardExists) as refusal:
        rd.tune(**request)
    assert refusal.value.mend == ["c3"]


def test_named_features_reward_progress_and_penalize_cycles():
    """PPO needs a negative reward for an event plus its inverse, and a step cost below the event's reward."""
    models = door_key.explore_layouts("MiniGrid-DoorKey-5x5-v0", door_key.get_state, range(3))

    def compute_features(*transition):
        return door_key.compute_features(*transition) | {"never": 0}

    tuned = rd.tune(models, "optimal", features=compute_features, max_return_lost=0.02, learner={"runs": 3})
    weights = tuned.weights
    for event, inverse_event in ("take key", "drop key"), ("open door", "close door"), ("closer", "farther"):
        assert weights[event] + weights[inverse_event] + 2 * weights["step"] < 0
        assert weights[event] > -weights["step"] > 0
    assert (weights["never"], weights["nothing"]) == pytest.approx((0, 0), abs=0.01)
    assert tuned.comparison.regret["tuned"].mean < 0.1 * tuned.comparison.regret["own"].mean
