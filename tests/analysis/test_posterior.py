"""Designs on models that are estimated from transition counts, and the posterior evaluation in their `estimate`."""

import numpy as np
import pytest
from scipy import stats

import reward_designer as rd
from benchmarks.logs import load_log, sample_log
from tests.support.oracle import Oracle
from tests.support.small_models import CASES, convert_to_json

COUNTS_PATH = CASES / "counts.csv"
LOG_PATH = CASES / "step_log.csv"
PAIR_FEATURES = {"on": "state_action"}


def test_design_from_counts_matches_maximum_likelihood_model():
    transitions = [
        ["dry", "water", "moist", 0.75],
        ["dry", "water", "dry", 0.25],
        ["dry", "skip", "dry", 1],
        ["moist", "skip", "dry", 0.25],
        ["moist", "skip", "moist", 0.75],
    ]
    exact_request = {"mdp": {"discount": 0.9, "transitions": transitions}, "policy": {"dry": "water", "moist": "skip"}}
    design = rd.design(COUNTS_PATH, "observed", discount=0.9, features={"on": "state"})
    assert (design.subjective_discount, design.minimal, design.fingerprint) == (0.9, False, None)
    assert design.action_gap == pytest.approx(Oracle(exact_request).best_gap, abs=1e-6)
    assert (design.estimate.return_lost, design.estimate.untried_pair_count) == (None, 1)

    exact_design = rd.design(**exact_request)
    min_discount_design = rd.design(COUNTS_PATH, "observed", discount=0.9, tolerance=1e-4)
    assert min_discount_design.subjective_discount == pytest.approx(exact_design.subjective_discount, abs=1e-4)
    assert (min_discount_design.minimal, min_discount_design.lower_bound) == (False, None)
    assert "estimate" not in exact_design.model_dump()


def test_untried_states_and_pairs_are_counted():
    counts = [
        ["a", "go", "b", 5],
        ["a", "stay", "a", 5],
        ["a", "jump", "c", 0],
        ["b", "go", "c", 1],
        ["b", "stay", "b", 3],
    ]
    mdp = {"discount": 0.9, "counts": counts}
    design = rd.design(mdp, "observed", include=["payouts"])
    assert (design.estimate.untried_state_count, design.estimate.untried_pair_count) == (1, 2)
    assert [row[:2] for row in design.payouts] == [("a", "go"), ("a", "stay"), ("b", "go"), ("b", "stay")]
    assert (design.excused.free_count, design.tightest.state) == (1, "b")  # the actions of "a" are tied
    assert rd.design(convert_to_json(mdp)["mdp"], "observed").estimate.untried_state_count == 1
    assert rd.design(mdp | {"terminal": ["c"]}, "observed").estimate.untried_state_count == 0


@pytest.mark.parametrize(("wins", "losses"), [(60, 40), (520, 480), (300, 200)])
def test_estimate_matches_beta_posterior(wins, losses):
    """The action "bet" is optimal if its probability of the reward 1 exceeds the certain reward 0.5."""
    counts = [["s", "bet", "end", wins, 1], ["s", "bet", "end", losses, 0], ["s", "keep", "end", 10**7, 0.5]]
    mdp = {"discount": 0.9, "counts": counts, "terminal": ["end"]}
    estimate = rd.design(mdp, "optimal", features=PAIR_FEATURES).estimate
    posterior = stats.beta(wins, losses)
    assert estimate.share_correct == pytest.approx(posterior.sf(0.5), abs=0.05)
    assert estimate.return_lost.high == pytest.approx(max(0.5 - posterior.ppf(0.05), 0), abs=0.005)


def test_single_observation_leaves_uncertainty():
    counts = [["s", "leap", "goal", 1, 1], ["s", "walk", "goal", 90, 1], ["s", "walk", "pit", 10, -1]]
    mdp = {"discount": 0.9, "counts": counts, "terminal": ["goal", "pit"]}
    assert rd.design(mdp, "optimal", features=PAIR_FEATURES).estimate.return_lost.high > 0.2


@pytest.mark.parametrize("optimal_fraction", [0, 0.5])
def test_upper_bound_covers_true_return_loss(optimal_fraction):
    true_mdp = rd.load("FrozenLake-v1", discount=0.99)
    covered_count = 0
    upper_bounds = []
    for seed in range(20):
        estimated_mdp = load_log(sample_log(true_mdp, 8000, seed, optimal_fraction), 0.99)
        design = rd.design(estimated_mdp, "optimal", max_return_lost=0.02)
        assert design.return_lost <= 0.02
        upper_bounds.append(design.estimate.return_lost.high)
        covered_count += rd.audit(true_mdp, "optimal", reward=design).return_lost <= upper_bounds[-1]
    assert covered_count >= 18
    assert np.median(upper_bounds) < 0.54  # the optimal return


def test_claims_are_limited_to_estimated_model():
    mdp = rd.load(LOG_PATH, discount=0.9)
    design = rd.design(mdp, "optimal", features=PAIR_FEATURES)
    for reply in design, rd.audit(mdp, "optimal", reward=design), rd.tune(mdp, "optimal", candidates=3):
        summary = rd.summarise(reply)
        sentences = f"{summary.verdict} {summary.remark}".split(". ")
        claims = [sentence for sentence in sentences if "proven" in sentence or "teaches" in sentence]
        assert claims
        assert all(claim.startswith("On the estimated model") for claim in claims)
        assert "models drawn from the counts" in rd.to_html(reply)
    with pytest.raises(rd.NoRewardExists, match="No reward was found") as refusal:
        rd.design(mdp, "optimal", features={"names": ["any"], "matrix": [[1], [1]]})
    assert not refusal.value.proven


def test_exact_and_estimated_models_in_one_request():
    transitions = [[1, 1, 2, 1, 0], [1, 2, 1, 1, 0], [2, 1, 1, 1, 4], [2, 2, 2, 1, 0]]
    exact_mdp = {"discount": 0.9, "transitions": transitions}
    large_sample_mdp = {"discount": 0.9, "counts": [[*row[:3], 10**6, row[4]] for row in transitions]}
    assert rd.design([exact_mdp, large_sample_mdp], "optimal", features=PAIR_FEATURES).estimate.share_correct == 1
    assert rd.design([exact_mdp, LOG_PATH], "optimal", discount=0.9, features=PAIR_FEATURES).estimate.share_correct < 1


def test_tune_penalizes_posterior_return_loss():
    """State rewards can make a policy stall on the true model, which no run on the estimated model reveals."""
    true_mdp = rd.load("FrozenLake8x8-v1", discount=0.99)
    estimated_mdp = load_log(sample_log(true_mdp, 100_000, 1, optimal_fraction=0.5), 0.99)
    options = {"discount": 0.99, "max_return_lost": 0.02, "features": {"on": "state"}}
    max_gap_design = rd.design(estimated_mdp, "optimal", **options)
    tuned = rd.tune(estimated_mdp, "optimal", candidates=12, learner={"runs": 2}, **options)
    assert rd.audit(true_mdp, "optimal", reward=tuned).return_lost < 0.05
    assert 2 * tuned.estimate.return_lost.high < max_gap_design.estimate.return_lost.high
