"""The states that a summary refers to, and their pins and legend entries in the plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.report.formatting import format_value
from reward_designer.report.layout import StateLayout
from reward_designer.report.plots import BLACK, GREEN, ORANGE, PURPLE, LegendEntry, Mark, Plot

GROUP_COLORS = PURPLE, ORANGE, GREEN, BLACK
FIRST_GROUP_PIN_COUNT = 3  # every other group gets one pin
MAX_INLINE_LABEL_LENGTH = 6  # characters of a state label that fit in a pin or a map cell
PIN_OFFSETS = {  # CSS classes → the pin's offset from its state, as fractions of the plot's width and height
    "north west": (-0.05, 0.03),
    "north east": (0.05, 0.03),
    "south west": (-0.05, -0.03),
    "south east": (0.05, -0.03),
}


@dataclass(frozen=True, eq=False)
class Highlights:
    """Groups of states to outline. The first states of each group also get a pin, a small text label."""

    groups: Mapping[str, Ints]  # state indices, by category
    state_labels: Sequence[object]
    layout: StateLayout

    @cached_property
    def pins(self) -> dict[int, str]:
        """The text of each pin, by state index: the state's label, or a letter if any pinned label is too long."""
        labels = {}
        for group_index, group in enumerate(self.groups.values()):
            pin_count = FIRST_GROUP_PIN_COUNT if group_index == 0 else 1
            for state in group[:pin_count].tolist():
                labels[state] = format_value(self.state_labels[state])
        if all(len(label) <= MAX_INLINE_LABEL_LENGTH for label in labels.values()):
            return labels
        return dict(zip(labels, ascii_uppercase, strict=False))

    def add_pins(self, plot: Plot, position_by_state: Mapping[int, Sequence[float]]) -> None:
        """Add each state's pin to `plot`, in the direction that is farthest from the other pinned states and pins."""
        anchors = {
            state: np.array([plot.x_axis.normalize(x), plot.y_axis.normalize(y)])
            for state, (x, y) in position_by_state.items()
        }
        obstacles = list(anchors.values())
        for state, anchor in anchors.items():
            direction = _choose_pin_direction(anchor, obstacles)
            obstacles.append(anchor + PIN_OFFSETS[direction])
            x, y = position_by_state[state]
            plot.add_label(f"pin {direction}", x, y, self.pins[state])

    def build_legend(self) -> list[LegendEntry]:
        """Return a legend entry for each group, then one for each pin."""
        entries = [
            LegendEntry(category, Mark("", color, 2, cap="ring"))
            for category, color in zip(self.groups, GROUP_COLORS, strict=False)
        ]
        for state, pin in self.pins.items():
            category = next(category for category, group in self.groups.items() if state in group)
            label = format_value(self.state_labels[state])
            position = self.layout.format_position(state)
            description = label if position == label else f"{label}, at {position}"
            entries.append(LegendEntry(f"state {description}: {category}", pin=pin))
        return entries


def _choose_pin_direction(anchor: Floats, obstacles: list[Floats]) -> str:
    """Return the key of `PIN_OFFSETS` that minimizes the sum of inverse squared distances to `obstacles`."""

    def compute_crowding(direction: str) -> float:
        position = anchor + PIN_OFFSETS[direction]
        crowding = sum(1 / (1e-4 + np.sum((position - obstacle) ** 2)) for obstacle in obstacles)
        return round(crowding, 3)  # so that rounding error does not break ties

    return min(PIN_OFFSETS, key=compute_crowding)
