"""Plot primitives. Marks are SVG paths, which scale with the page; labels are HTML text, which keeps its size.

Data coordinates are in the units of the axes. View coordinates are those of the SVG's viewBox, with y pointing down.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from reward_designer.arrays import Floats, Ints

BLUE = "#2166ac"
ORANGE = "#e08214"
GREEN = "#1b7f5c"
RED = "#b2182b"
PURPLE = "#7b2cbf"
GRAY = "#6b7280"
BLACK = "#1c1f24"
WHITE = "#fff"
PALETTE = BLUE, ORANGE, GREEN, RED, PURPLE, "#56b4e9", "#8c510a", "#e7298a", BLACK
DASH_PATTERNS = "", "7 4", "1 4"
CHART_VIEW_SIZE = 1000, 1000

type Numbers = np.ndarray | Sequence[float]


class Mark(NamedTuple):
    """An SVG path, in view coordinates, and its style."""

    path: str
    color: str
    width: float = 0  # the stroke width in pixels; 0 fills the path instead
    dash: str = ""
    cap: str = "round"  # or "square"; in a legend, also "dot" and "ring"
    scales_stroke: bool = False  # whether `width` is in view coordinates instead of pixels


class Label(NamedTuple):
    """Text that is positioned over a plot."""

    css_class: str
    left: float  # in percent of the plot's width
    top: float  # in percent of the plot's height
    text: str


class LegendEntry(NamedTuple):
    """The explanation of a mark's style or of a pin."""

    text: str
    mark: Mark | None = None
    pin: str = ""


@dataclass(frozen=True)
class Axis:
    """A linear axis from `low` to `high`."""

    low: float
    high: float
    title: str = ""

    @classmethod
    def from_data(cls, arrays: Iterable[Numbers], title: str, padding_fraction: float = 0.05) -> Self:
        """Return an axis over the finite values of `arrays`, padded on each side by a fraction of their range."""
        values = np.concatenate(list(arrays))
        values = values[np.isfinite(values)]
        low = float(values.min())
        high = float(values.max())
        padding = (high - low) * padding_fraction if high > low else (abs(high) / 2 or 1.0)
        return cls(low - padding, high + padding, title)

    def normalize(self, values: Numbers | float) -> Floats:
        """Map `values` linearly, with `low` to 0 and `high` to 1."""
        return (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)

    def compute_ticks(self, max_intervals: int = 6, integers_only: bool = False) -> list[float]:
        """Return the multiples on the axis of a step that is 1, 2 or 5 times a power of ten."""
        min_step = (self.high - self.low) / max_intervals
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step * 0.999)
        if integers_only:
            step = max(step, 1.0)
        first_multiple = math.ceil(self.low / step - 1e-9)
        last_multiple = math.floor(self.high / step + 1e-9)
        return [multiple * step for multiple in range(first_multiple, last_multiple + 1)]


@dataclass
class Plot:
    """One panel of a figure. Its methods take data coordinates."""

    x_axis: Axis
    y_axis: Axis
    view_size: tuple[float, float] = CHART_VIEW_SIZE  # the width and height in view coordinates
    title: str = ""
    max_width: int = 0  # in pixels; nonzero for a map, which keeps its aspect ratio
    has_walls: bool = False  # whether the area without states is shaded
    has_states: bool = False  # whether the state positions in the tables refer to its axes
    model: int | None = None  # the index of its model, if there are several
    marks: list[Mark] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def to_view_coordinates(self, x: Numbers, y: Numbers) -> Ints:
        """Return the rounded view coordinates of the finite points, with shape (points, 2)."""
        points = np.column_stack([self.x_axis.normalize(x), 1 - self.y_axis.normalize(y)]) * self.view_size
        points = points[np.isfinite(points).all(axis=1)]
        return np.rint(points.clip(-1e6, 1e6)).astype(int)

    def build_line_path(self, x: Numbers, y: Numbers) -> str:
        """Return the SVG path of the polyline through the points."""
        return "M" + " ".join(map(str, self.to_view_coordinates(x, y).ravel().tolist()))

    def build_dot_path(self, x: Numbers, y: Numbers) -> str:
        """Return an SVG path with a zero-length segment at each distinct point, which a round cap draws as a dot."""
        points = np.unique(self.to_view_coordinates(x, y), axis=0)
        return "".join(f"M{view_x} {view_y}h0" for view_x, view_y in points.tolist())

    def add_label(self, css_class: str, x: float, y: float, text: str) -> None:
        """Add `text` at the point (x, y). `css_class` determines its alignment."""
        left = 100 * float(self.x_axis.normalize(x))
        top = 100 * (1 - float(self.y_axis.normalize(y)))
        self.labels.append(Label(css_class, round(left, 2), round(top, 2), text))

    def add_horizontal_line(self, y: float, width: float = 1, dash: str = "") -> Mark:
        """Add a gray line across the plot at `y`, and return its mark."""
        mark = Mark(self.build_line_path([self.x_axis.low, self.x_axis.high], [y, y]), GRAY, width, dash)
        self.marks.append(mark)
        return mark

    def add_tick_labels(self, integer_x: bool = False, integer_y: bool = False, max_intervals: int = 6) -> None:
        """Label the ticks of both axes."""
        for x in self.x_axis.compute_ticks(max_intervals, integer_x):
            self.add_label("x-tick", x, self.y_axis.low, _format_tick(x))
        for y in self.y_axis.compute_ticks(max_intervals, integer_y):
            self.add_label("y-tick", self.x_axis.low, y, _format_tick(y))


@dataclass(frozen=True)
class Figure:
    """Plots with a common title, legend and caption."""

    title: str
    plots: list[Plot]
    legend: list[LegendEntry]
    caption: str = ""
    color_bar: Sequence[tuple[str, str]] = ()  # (color, formatted value) at evenly spaced stops


def _format_tick(value: float) -> str:
    """Format a tick value, with the suffix k or M for large round numbers."""
    if 1e4 <= abs(value) < 1e9 and value % 100 == 0:
        return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value / 1e3:g}k"
    return f"{value + 0.0:g}"
