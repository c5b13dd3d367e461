"""The maps' diverging colormap: red for negative rewards, white for 0 and blue for positive rewards."""

import numpy as np

from reward_designer.arrays import Floats, Ints

MAX_LEVEL = 12  # the number of color levels on each side of 0
MISSING_LEVEL = MAX_LEVEL + 1
MISSING_COLOR = "#d9dce1"
COLOR_STOPS = np.array([[140, 13, 37], [229, 131, 104], [247, 247, 247], [106, 172, 208], [20, 78, 138]])  # RGB


def compute_color_levels(values: Floats, max_magnitude: float) -> Ints:
    """Quantize `values` to levels in [-MAX_LEVEL, MAX_LEVEL], and NaN to `MISSING_LEVEL`.

    The scale is the signed square root, so that small values are distinguishable from 0.
    """
    levels = np.sign(values) * np.sqrt(np.abs(values) / max_magnitude) * MAX_LEVEL
    return np.rint(np.nan_to_num(levels, nan=MISSING_LEVEL)).astype(int)


def interpolate_color(level: int) -> str:
    """Return the color of `level`, as #rrggbb."""
    if level > MAX_LEVEL:
        return MISSING_COLOR
    stop_levels = np.linspace(-MAX_LEVEL, MAX_LEVEL, len(COLOR_STOPS))
    return "#" + "".join(f"{round(np.interp(level, stop_levels, channel)):02x}" for channel in COLOR_STOPS.T)


def is_dark(level: int) -> bool:
    """Return whether text and arrows on the color of `level` must be white to be legible."""
    return bool(0.65 * MAX_LEVEL < abs(level) <= MAX_LEVEL)


def build_color_bar(max_magnitude: float) -> list[tuple[str, str]]:
    """Return the color and the formatted value at five evenly spaced levels."""
    return [
        (interpolate_color(round(fraction * MAX_LEVEL)), f"{fraction * abs(fraction) * max_magnitude + 0.0:.2g}")
        for fraction in (-1, -0.5, 0, 0.5, 1)
    ]
