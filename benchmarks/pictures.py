"""Plot the README's learning curves: uv run python -m benchmarks.pictures docs/learning.png."""

import sys
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import reward_designer as rd
from reward_designer.report.plots import BLUE, GRAY, ORANGE
from reward_designer.schema.replies import Band

STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
    "legend.frameon": False,
}
STEP_COUNTS = {"FrozenLake8x8-v1": 100_000, "CliffWalking-v1": 20_000, "Taxi-v4": 200_000}


def draw_band(axes: Axes, x: Sequence[float], band: Band, color: str, **style: object) -> None:
    """Plot the mean of `band` over `x`, with its confidence interval shaded."""
    axes.plot(x, band.mean, color=color, lw=1.6, **style)
    axes.fill_between(x, band.low, band.high, color=color, alpha=0.18, lw=0)


def draw_learning_curves(path: str) -> None:
    figure = Figure((9, 2.7))
    for axes, (environment_id, step_count) in zip(
        figure.subplots(1, len(STEP_COUNTS)), STEP_COUNTS.items(), strict=True
    ):
        curves = rd.tune(environment_id, "optimal", discount=0.99, learner={"steps": step_count}).comparison.curves
        for key, label, color in ("tuned", "the tuned reward", BLUE), ("own", "the environment's own", ORANGE):
            draw_band(axes, curves[key].steps, curves[key].greedy_return, color, label=label)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(title=environment_id, xlabel="steps of Q-learning")
    figure.axes[0].set_ylabel("return, in the own reward")
    figure.axes[-1].legend(title="trained on", loc="lower right")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        draw_learning_curves(sys.argv[1])
