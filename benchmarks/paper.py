"""Reproduce and plot the experiments of Sowerby, Zhou and Littman: python -m benchmarks.paper [OUTPUT_PATH]."""

import os
import sys

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import reward_designer as rd
from benchmarks.families import Request, load_case
from benchmarks.measuring import build_margins, print_header, print_row
from benchmarks.pictures import STYLE, draw_band
from reward_designer.report.formatting import format_value
from reward_designer.report.plots import BLUE, GRAY, GREEN, PALETTE, RED
from reward_designer.schema.replies import Band, Curve

RUN_COUNT = int(os.environ.get("RUNS", 100))
CHAIN_LEARNER = {"steps": 10_000, "runs": 2 * RUN_COUNT}
GRID_LEARNER = {"steps": 100_000, "runs": RUN_COUNT}


def simulate_reward(request: Request, weights: list[float], learner: dict) -> Curve:
    return rd.simulate(**request, rewards={"reward": weights}, learner=learner).curves["reward"]


def report_reward(name: str, request: Request, weights: list[float], learner: dict) -> tuple[rd.Audit, Curve]:
    """Audit and simulate `weights`, and print the table row."""
    audit = rd.audit(**request, reward=weights)
    curve = simulate_reward(request, weights, learner)
    print_row(name, *map(format_value, [audit.action_gap, audit.subjective_discount, curve.correct_actions.last]))
    return audit, curve


def plot_chain_experiments(panels: list[Axes]) -> None:
    two_features = load_case("chain_two_features")
    subgoals = load_case("chain_subgoals")
    dense = load_case("chain_dense")
    experiments = {
        "Chain: goal and step": {
            "goal reward": (two_features, [1, 0]),
            "step penalty": (two_features, [0, -1]),
            "both": (two_features, [1, -1]),
        },
        "Chain: subgoals": {
            "constant subgoals": (subgoals, [1, -1] + [-0.7] * 19),
            "designed subgoals": (subgoals, rd.design(**subgoals).reward),
        },
        "Chain: a weight per state": {
            "designed dense": (dense, rd.design(**dense).reward),
            "dense, almost no gap": (dense, rd.design(**dense, min_gap=1e-4).reward),
        },
    }
    print_header("chain", "gap at γ", "subjective discount", "correct actions in 10,000 steps")
    for axes, (title, rewards) in zip(panels, experiments.items(), strict=True):
        for color, (name, (request, weights)) in zip(PALETTE, rewards.items(), strict=False):
            _, curve = report_reward(name, request, weights, CHAIN_LEARNER)
            random_baseline = np.divide(curve.steps, 2)
            excess = {key: (np.array(values) - random_baseline).tolist() for key, values in curve.correct_actions}
            draw_band(axes, curve.steps, Band(**excess), color, label=name, ls="--" if name == "both" else "-")
        axes.set(title=title, xlabel="steps", ylabel="correct actions beyond chance", ylim=(-50, 1350))
        axes.legend()


def sample_correct_rewards(request: Request, count: int) -> list[list[float]]:
    """Return uniformly random weights with a gap of 0.01. They are rare, so many are screened in one batch."""
    samples = np.random.default_rng(0).uniform(-1, 1, (300_000, 3))
    is_correct = (build_margins(request).compute_margins(samples.T, 0.95) > 0.0101).all(axis=0)
    return samples[is_correct][:count].tolist()


def plot_grid_experiment(axes: Axes) -> None:
    request = load_case("russell_norvig")
    design = rd.design(**request)
    print_header("grid", "gap at γ", "subjective discount", "correct actions in 100,000 steps")
    for name, weights, color in ("least discount", design.reward, GREEN), ("textbook's", [-0.04, 1, -1], RED):
        audit, curve = report_reward(name, request, weights, GRID_LEARNER)
        axes.plot(
            audit.subjective_discount, curve.correct_actions.last.mean, "*", color=color, ms=12, label=name, zorder=3
        )

    random_rewards = sample_correct_rewards(request, 60)
    random_discounts = [rd.audit(**request, reward=weights).subjective_discount for weights in random_rewards]
    random_curves = [simulate_reward(request, weights, GRID_LEARNER) for weights in random_rewards]
    random_scores = [curve.correct_actions.last.mean for curve in random_curves]
    axes.plot(random_discounts, random_scores, ".", color=GRAY, label="random correct")
    discount_range = f"{min(random_discounts):.3f} to {max(random_discounts):.3f}"
    score_range = f"{min(random_scores):,.0f} to {max(random_scores):,.0f}"
    print_row(f"{len(random_rewards)} random correct", "", discount_range, score_range)

    discounts = np.linspace(design.subjective_discount, 0.95, 8).round(4).tolist()
    points = rd.frontier(**request, discounts=discounts, learner=GRID_LEARNER).points
    designed_scores = [GRID_LEARNER["steps"] - point.mistakes.mean for point in points]
    for point, score in zip(points, designed_scores, strict=True):
        half_width = point.mistakes.high - point.mistakes.mean
        print_row(f"designed at {point.subjective_discount}", "", "", f"{score:,.0f} ± {half_width:,.0f}")
    axes.plot(discounts, designed_scores, "o-", color=BLUE, ms=4, label="designed")
    axes.set(title="Grid: three features", xlabel="subjective discount", ylabel="correct actions")
    axes.legend(ncols=2, loc="lower left")
    axes.set_ylim(bottom=min(random_scores) - 0.3 * np.ptp(random_scores))
    correlation = np.corrcoef(random_discounts, random_scores)[0, 1]
    print(f"\nRandom rewards: correct actions correlate with the discount at {correlation:.2f}.")


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        figure = Figure((9.5, 6.8))
        *chain_panels, grid_panel = figure.subplots(2, 2).ravel()
        plot_chain_experiments(chain_panels)
        plot_grid_experiment(grid_panel)
        figure.savefig(sys.argv[1] if sys.argv[1:] else "paper.png", dpi=110)
