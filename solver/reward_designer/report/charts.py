"""Line charts: the reward by state, the action gap by discount, the frontier, and learning curves."""

from collections.abc import Mapping, Sequence

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.report.data import GapCurve
from reward_designer.report.formatting import format_value
from reward_designer.report.highlights import GROUP_COLORS, Highlights
from reward_designer.report.plots import (
    BLUE,
    DASH_PATTERNS,
    GREEN,
    PALETTE,
    RED,
    WHITE,
    Axis,
    Figure,
    LegendEntry,
    Mark,
    Plot,
)
from reward_designer.report.reward_breakdown import REWARD_FIGURE_TITLE
from reward_designer.schema.replies import Band, Curve, Frontier

MAX_CONNECTED_STATE_COUNT = 2000
SERIES_DOT_STYLES = (BLUE, 7), (RED, 4.5)  # color and diameter; the second is smaller, so that both show if equal
GROUP_RING_DIAMETERS = 14, 19, 24, 29
CURVE_TITLES = {"greedy_return": "own return of the greedy policy", "mistakes": "mistakes so far"}  # by `Curve` field


def draw_state_rewards(series: Mapping[str, Floats], highlights: Highlights, connect_points: bool) -> Figure:
    """Plot each of `series`, with shape (states,), against the state index, for a model without coordinates."""
    state_count = len(highlights.state_labels)
    state_indices = np.arange(state_count)
    labels_are_indices = all(str(label) == str(index) for index, label in enumerate(highlights.state_labels))
    x_title = "state" if labels_are_indices else "state, by “at” in the tables"
    x_axis = Axis.from_data([[0, state_count - 1]], x_title, 0.03)
    y_axis = Axis.from_data([*series.values(), [0]], "reward", 0.1)
    plot = Plot(x_axis, y_axis, has_states=True)
    plot.add_tick_labels(integer_x=True)
    plot.add_horizontal_line(0, width=0.6)

    legend = []
    for (title, values), (color, diameter) in zip(series.items(), SERIES_DOT_STYLES, strict=False):
        if connect_points and state_count <= MAX_CONNECTED_STATE_COUNT:
            plot.marks.append(Mark(plot.build_line_path(state_indices, values), color, 1.2))
        dots = Mark(plot.build_dot_path(state_indices, values), color, diameter if state_count <= 100 else 3)
        plot.marks.append(dots)
        if len(series) > 1:
            legend.append(LegendEntry(title, dots._replace(width=7, cap="dot")))

    max_values = np.nan_to_num(np.fmax.reduce(list(series.values())))
    for states, color, diameter in zip(highlights.groups.values(), GROUP_COLORS, GROUP_RING_DIAMETERS, strict=False):
        path = plot.build_dot_path(states, max_values[states])
        # A ring is a white dot on a colored one, drawn behind the data and the smaller rings.
        plot.marks[1:1] = [Mark(path, color, diameter), Mark(path, WHITE, diameter - 4)]
    highlights.add_pins(plot, {state: (state, max_values[state]) for state in highlights.pins})
    return Figure(REWARD_FIGURE_TITLE, [plot], legend + highlights.build_legend())


def draw_gap_curve(curve: GapCurve) -> Figure:
    """Plot the action gap against the discount, with `min_gap` and the verified interval."""
    axis_values = curve.gaps
    if curve.verified_interval:  # limit the negative range, so that the positive gaps remain legible
        axis_values = curve.gaps.clip(-2 * max(curve.gaps.max(), curve.min_gap))
    y_axis = Axis.from_data([axis_values, [0, curve.min_gap]], "action gap")
    plot = Plot(Axis(0, 1, "discount"), y_axis)
    plot.add_tick_labels(max_intervals=5)
    legend = []
    if curve.verified_interval:
        corner_heights = [y_axis.low, y_axis.high, y_axis.high, y_axis.low]
        outline = plot.build_line_path(np.repeat(curve.verified_interval, 2), corner_heights)
        area = Mark(outline, GREEN)
        plot.marks += [area, Mark(outline, GREEN + "66", 1)]
        legend.append(LegendEntry("the proven interval", area))
    plot.add_horizontal_line(0, width=0.6)
    legend.append(_add_min_gap_line(plot, curve.min_gap))
    plot.marks.append(Mark(plot.build_line_path(curve.discounts, curve.gaps), BLUE, 2))
    caption = "A learner whose discount has a gap above 0 learns the target."
    return Figure("The action gap at each discount", [plot], legend, caption)


def draw_frontier(frontier: Frontier, min_gap: float | None) -> Figure:
    """Plot the largest action gap, and the regret if a learner ran, against the subjective discount."""
    points = sorted(frontier.points, key=lambda point: point.subjective_discount)
    discounts = [point.subjective_discount for point in points]
    gaps = [point.action_gap or 0 for point in points]
    x_axis = Axis.from_data([discounts], "subjective discount")
    gap_plot = Plot(x_axis, Axis.from_data([gaps, [0, min_gap or 0]], "largest action gap"))
    gap_plot.add_tick_labels()
    legend = []
    if min_gap:
        legend.append(_add_min_gap_line(gap_plot, min_gap))
    gap_plot.marks.append(Mark(gap_plot.build_line_path(discounts, gaps), BLUE, 2))
    gap_plot.marks.append(Mark(gap_plot.build_dot_path(discounts, gaps), BLUE, 7))
    plots = [gap_plot]

    regrets = [point.regret for point in points if point.regret]
    if regrets:
        simulated_discounts = [point.subjective_discount for point in points if point.regret]
        band = Band(
            mean=[regret.mean for regret in regrets],
            low=[regret.low for regret in regrets],
            high=[regret.high for regret in regrets],
        )
        regret_plot = Plot(x_axis, Axis.from_data([band.low, band.high], "regret"))
        regret_plot.add_tick_labels()
        _add_confidence_band(regret_plot, simulated_discounts, band, RED)
        regret_plot.marks.append(Mark(regret_plot.build_dot_path(simulated_discounts, band.mean), RED, 7))
        plots.append(regret_plot)
    return Figure("The best reward at each subjective discount", plots, legend)


def draw_learning_curves(curves: Mapping[str, Curve]) -> Figure:
    """Plot return and mistakes against steps. If there are more curves than styles, omit those with most regret."""
    styles = [(color, dash) for dash in DASH_PATTERNS for color in PALETTE]
    selected_names = set(sorted(curves, key=lambda name: curves[name].regret.mean)[: len(styles)])
    style_by_name = dict(zip((name for name in curves if name in selected_names), styles, strict=False))
    x_axis = Axis(0, max(curve.steps[-1] for curve in curves.values()), "steps")
    plots = []
    for measure, title in CURVE_TITLES.items():
        bands = {name: getattr(curves[name], measure) for name in style_by_name if getattr(curves[name], measure)}
        if not bands:
            continue
        y_axis = Axis.from_data([limits for band in bands.values() for limits in (band.low, band.high)], title)
        plot = Plot(x_axis, y_axis)
        plot.add_tick_labels(integer_x=True, max_intervals=5)
        for name, band in bands.items():
            _add_confidence_band(plot, curves[name].steps, band, *style_by_name[name])
        plots.append(plot)
    legend = [
        LegendEntry(format_value(name), Mark("", color, 2, dash)) for name, (color, dash) in style_by_name.items()
    ]
    caption = "The mean over the runs, and its 95% confidence interval."
    if len(style_by_name) < len(curves):
        caption += f" These are the {len(style_by_name)} with the least regret."
    return Figure("Learning curves", plots, legend, caption)


def _add_min_gap_line(plot: Plot, min_gap: float) -> LegendEntry:
    """Add a dashed line at `min_gap`, and return its legend entry."""
    return LegendEntry("the least acceptable gap", plot.add_horizontal_line(min_gap, dash="5 4"))


def _add_confidence_band(plot: Plot, x: Sequence[float], band: Band, color: str, dash: str = "") -> None:
    """Add the mean of `band` as a line, and its confidence interval as an area behind all other marks."""
    plot.marks.insert(0, Mark(plot.build_line_path([*x, *x[::-1]], band.low + band.high[::-1]), color))
    plot.marks.append(Mark(plot.build_line_path(x, band.mean), color, 2, dash))
