"""Heat maps of the reward by state, with arrows for the target policy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.mdp.task import Task
from reward_designer.report import colormap
from reward_designer.report.directions import compute_action_directions
from reward_designer.report.formatting import format_value
from reward_designer.report.highlights import GROUP_COLORS, MAX_INLINE_LABEL_LENGTH, Highlights
from reward_designer.report.layout import StateLayout, find_terminal_states
from reward_designer.report.plots import BLACK, GRAY, PURPLE, WHITE, Axis, Figure, LegendEntry, Mark, Plot
from reward_designer.report.reward_breakdown import REWARD_FIGURE_TITLE

STATE_VIEW_SIZE = 20  # the width of one state in view coordinates
MAX_ARROW_COUNT = 1600  # with more states, the arrows are subsampled
SUBSAMPLED_ARROW_COUNT = 400
MAX_CELL_COUNT = 20_000  # with more states, adjacent states are merged into blocks
MAX_MODEL_COUNT = 60
MAX_LABELED_COLUMN_COUNT = 8  # a grid up to this wide, and twice as high, shows each state's label and value


def draw_maps(task: Task, series: Mapping[str, Floats], highlights: Highlights, wrong_pairs: Ints) -> Figure:
    """Draw a map for each model and each series.

    Args:
        task: A task whose MDP has coordinates.
        series: The values to color by, by title, each with shape (states,). If it is empty, the maps are uncolored.
        highlights: The states to outline, and the layout. Models that contain such states are drawn first.
        wrong_pairs: The indices of the forbidden state-action pairs that the reward's optimal policy takes.
    """
    mdp = task.mdp
    layout = highlights.layout
    max_magnitude = max((float(np.nanmax(np.abs(values))) for values in series.values()), default=0) or 1.0
    highlighted_models = [model for states in highlights.groups.values() for model in mdp.model_index[states].tolist()]
    models = list(dict.fromkeys([*highlighted_models, *range(mdp.model_count)]))[:MAX_MODEL_COUNT]
    directions = compute_action_directions(mdp, layout.cell_size)
    panels = list(series.items()) or [("", np.zeros(len(mdp.states)))]
    # The first panel shows the target's arrows and the last the wrong actions. In a single panel, the latter win.
    excluded_states = mdp.pair_state[wrong_pairs if len(panels) == 1 else wrong_pairs[:0]]
    plots = []
    for model in models:
        for panel_index, (title, values) in enumerate(panels):
            state_map = _StateMap.create(task, layout, model, title, values, max_magnitude)
            state_map.draw_cells()
            state_map.draw_terminal_crosses()
            if state_map.has_cell_labels:
                state_map.add_cell_labels(show_values=bool(series))
            if panel_index == 0:
                state_map.draw_target_arrows(directions, excluded_states)
            if panel_index == len(panels) - 1:
                state_map.draw_wrong_arrows(directions, wrong_pairs)
            state_map.draw_highlights(highlights)
            plots.append(state_map.plot)

    legend = highlights.build_legend()
    if len(wrong_pairs):
        legend.insert(0, LegendEntry("the action that an agent takes instead", Mark("", PURPLE, 2)))
    caption = "Arrows show the target, and crosses the ends."
    if layout.state_size < layout.cell_size:
        caption += " States that share a place are in rows inside it."
    if len(mdp.states) > MAX_CELL_COUNT:
        caption += " Where states are too many to draw, the largest value shows."
    if len(models) < mdp.model_count:
        caption += f" These are {len(models)} of the {mdp.model_count:,} models."
    if not series:
        return Figure("Where the demands conflict", plots, legend, caption)
    return Figure(REWARD_FIGURE_TITLE, plots, legend, caption, colormap.build_color_bar(max_magnitude))


@dataclass(frozen=True, eq=False)
class _StateMap:
    """The map of one series on one model. Its drawing methods append to `plot`."""

    task: Task
    layout: StateLayout
    plot: Plot
    states: Ints  # the indices of the model's states
    values: Floats  # shape (states of all models,)
    color_levels: Ints  # shape (states of all models,)

    @classmethod
    def create(
        cls, task: Task, layout: StateLayout, model: int, title: str, values: Floats, max_magnitude: float
    ) -> Self:
        """Return an empty map whose axes enclose the states of the model with index `model`."""
        states = np.flatnonzero(task.mdp.model_index == model)
        low = layout.positions[states].min(axis=0) - layout.state_size / 2
        high = layout.positions[states].max(axis=0) + layout.state_size / 2
        column_count, row_count = (high - low) / layout.state_size
        plot = Plot(
            Axis(low[0], high[0]),
            Axis(low[1], high[1]),
            view_size=(round(column_count * STATE_VIEW_SIZE), round(row_count * STATE_VIEW_SIZE)),
            title=title,
            # At most 72 pixels per state, and at most 620 pixels high unless that is under 90 pixels wide.
            max_width=int(min(column_count * 72, max(620 * column_count / row_count, 90))),
            has_walls=layout.is_grid,
            has_states=True,
        )
        if task.mdp.is_union:
            plot.model = model
            plot.title = f"model {model}: {title}" if title else f"model {model}"
        is_integer_grid = layout.is_grid and layout.cell_size == round(layout.cell_size)
        plot.add_tick_labels(integer_x=is_integer_grid, integer_y=is_integer_grid)
        return cls(task, layout, plot, states, values, colormap.compute_color_levels(values, max_magnitude))

    @property
    def has_cell_labels(self) -> bool:
        """Whether the map is a grid that is small enough for text in each cell."""
        width, height = self.plot.view_size
        return self.layout.is_grid and max(width, height / 2) <= MAX_LABELED_COLUMN_COUNT * STATE_VIEW_SIZE

    def draw_cells(self) -> None:
        """Draw each state in its color, with one path per color: squares on a grid, and otherwise outlined dots."""
        states = self.states
        points = self._get_view_positions(states)
        block_width = int(np.ceil(np.sqrt(len(states) * self.task.mdp.model_count / MAX_CELL_COUNT)))  # in states
        block_size = STATE_VIEW_SIZE * block_width
        if block_width > 1:  # represent each block by its state with the largest absolute value
            order = np.argsort(-np.nan_to_num(np.abs(self.values[states])), kind="stable")
            block_centers = points[order] // block_size * block_size + block_size // 2
            points, first_indices = np.unique(block_centers, axis=0, return_index=True)
            states = states[order][first_indices]
        levels = self.color_levels[states]
        for level in np.unique(levels).tolist():
            color = colormap.interpolate_color(level)
            path = "".join(_encode_runs(points[levels == level], block_size if self.layout.is_grid else 0))
            if self.layout.is_grid:
                self.plot.marks.append(Mark(path, color, block_size + 1, cap="square", scales_stroke=True))
            else:
                self.plot.marks.append(Mark(path, GRAY, block_size * 0.9, scales_stroke=True))
                self.plot.marks.append(Mark(path, color, block_size * 0.8, scales_stroke=True))

    def draw_terminal_crosses(self) -> None:
        """Draw a cross on each terminal state."""
        states = self.states[find_terminal_states(self.task.mdp)[self.states]][:MAX_ARROW_COUNT]
        paths = [f"M{x - 2} {y - 2}l4 4m0 -4l-4 4" for x, y in self._get_view_positions(states).tolist()]
        self._draw_symbols(states, paths)

    def add_cell_labels(self, show_values: bool) -> None:
        """Add each state's label at the top of its cell, if it fits, and with `show_values` its value at the bottom."""
        offset = 0.33 * self.layout.state_size
        for state in self.states.tolist():
            x, y = self.layout.positions[state]
            value = self.values[state]
            label = format_value(self.task.mdp.local_labels[state])
            contrast_class = " light" if colormap.is_dark(self.color_levels[state]) else ""
            if len(label) <= MAX_INLINE_LABEL_LENGTH:
                self.plot.add_label(f"cell name{contrast_class}", x, y + offset, label)
            if show_values and not np.isnan(value):
                self.plot.add_label(f"cell{contrast_class}", x, y - offset, f"{value + 0.0:.2g}")

    def draw_target_arrows(self, directions: Floats, excluded_states: Ints) -> None:
        """Draw the allowed actions of the constrained states. A large map gets larger arrows on a coarser grid."""
        mdp = self.task.mdp
        is_constrained = mdp.find_states_with(~self.task.allowed) & mdp.reachable
        states = np.setdiff1d(self.states[is_constrained[self.states]], excluded_states)
        figure_state_count = len(self.states) * min(mdp.model_count, MAX_MODEL_COUNT)
        stride = 1
        if figure_state_count > MAX_ARROW_COUNT and not self.has_cell_labels:
            stride = int(np.ceil(np.sqrt(figure_state_count / SUBSAMPLED_ARROW_COUNT)))
        cells = self._get_view_positions(states) // STATE_VIEW_SIZE
        states = states[(cells % stride == stride // 2).all(axis=1)]
        pairs = np.flatnonzero(self.task.allowed & np.isin(mdp.pair_state, states))
        self._draw_symbols(mdp.pair_state[pairs], self._build_arrow_paths(pairs, directions, stride), np.sqrt(stride))

    def draw_wrong_arrows(self, directions: Floats, wrong_pairs: Ints) -> None:
        """Draw a purple arrow for each of `wrong_pairs` that belongs to this model."""
        pairs = wrong_pairs[np.isin(self.task.mdp.pair_state[wrong_pairs], self.states)]
        if paths := self._build_arrow_paths(pairs, directions, scale=1):
            self.plot.marks.append(Mark("".join(paths), PURPLE, 1 if self.has_cell_labels else 2, scales_stroke=True))

    def draw_highlights(self, highlights: Highlights) -> None:
        """Outline the highlighted states with a nested square per group, and add the pins that repeat no cell label."""
        for group_index, (states, color) in enumerate(zip(highlights.groups.values(), GROUP_COLORS, strict=False)):
            size = STATE_VIEW_SIZE - 1 - 2 * group_index
            corners = self._get_view_positions(states[np.isin(states, self.states)]) - size / 2
            if path := "".join(f"M{x:g} {y:g}h{size}v{size}h-{size}z" for x, y in corners.tolist()):
                self.plot.marks.append(Mark(path, color, 2.5 if self.has_cell_labels else 1.5))
        position_by_state = {}
        for state, pin in highlights.pins.items():
            is_redundant = self.has_cell_labels and pin == format_value(self.task.mdp.local_labels[state])
            if not is_redundant and state in self.states:
                position_by_state[state] = self.layout.positions[state].tolist()
        highlights.add_pins(self.plot, position_by_state)

    def _get_view_positions(self, states: Ints) -> Ints:
        return self.plot.to_view_coordinates(*self.layout.positions[states].T)

    def _build_arrow_paths(self, pairs: Ints, directions: Floats, scale: int) -> list[str]:
        """Return an SVG path for each of `pairs`: an arrow, or a square for an action that does not move.

        A state's only arrow is centered on the state. Several arrows start from its center.
        """
        states = self.task.mdp.pair_state[pairs]
        is_only_arrow = (np.bincount(states)[states] == 1)[:, None]
        shafts = directions[pairs] * [1, -1] * scale * np.where(is_only_arrow, 12, 8)
        if self.has_cell_labels:
            shafts /= 2
        centers = self._get_view_positions(states)
        tails = np.rint(np.where(is_only_arrow, centers - shafts / 2, centers)).astype(int)
        paths = []
        for (x, y), (dx, dy) in zip(tails.tolist(), np.rint(shafts).astype(int).tolist(), strict=True):
            if dx or dy:
                head_x = round((dx + dy) / 3)  # the shaft, rotated by 45° and shortened
                head_y = round((dy - dx) / 3)
                paths.append(f"M{x} {y}l{dx} {dy}m{-head_x} {-head_y}l{head_x} {head_y} {head_y} {-head_x}")
            else:
                paths.append(f"M{x - 1} {y - 1}h2v2h-2z")
        return paths

    def _draw_symbols(self, states: Ints, paths: list[str], width_scale: float = 1) -> None:
        """Draw each of `paths` in black or white, whichever contrasts with the color of its state in `states`."""
        paths_by_color: dict[str, list[str]] = {BLACK: [], WHITE: []}
        for level, path in zip(self.color_levels[states].tolist(), paths, strict=True):
            paths_by_color[WHITE if colormap.is_dark(level) else BLACK].append(path)
        width = 0.6 if self.has_cell_labels else round(1.6 * width_scale, 1)
        for color, color_paths in paths_by_color.items():
            if color_paths:
                self.plot.marks.append(Mark("".join(color_paths), color, width, scales_stroke=True))


def _encode_runs(points: Ints, spacing: int) -> Iterator[str]:
    """Yield one horizontal SVG segment for each run of `points`, with shape (points, 2), that are `spacing` apart."""
    x, y = points[np.lexsort(points.T)].T
    starts_run = np.append(True, (np.diff(x) != spacing) | (np.diff(y) != 0))
    first_indices = np.flatnonzero(starts_run)
    last_indices = np.append(first_indices[1:], len(x)) - 1
    for first, last in zip(first_indices.tolist(), last_indices.tolist(), strict=True):
        yield f"M{x[first]} {y[first]}h{x[last] - x[first]}"
