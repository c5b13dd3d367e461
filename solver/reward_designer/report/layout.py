"""The position of each state in the plots: its coordinates on a map, or otherwise its index on a line."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.mdp.model import Mdp

SUBGRID_FRACTION = 0.88  # of a cell's width, for the subgrid of the states that have equal coordinates


@dataclass(frozen=True, eq=False)
class StateLayout:
    """A distinct position for each state of a model, in the units of the model's coordinates."""

    positions: Floats  # shape (states, 2) on a map, or (states, 1) on a line
    cell_size: float = 1.0  # the distance between adjacent cells
    state_size: float = 1.0  # the width of one state; below `cell_size` if cells are subdivided
    is_grid: bool = True  # whether the coordinates lie on a regular, reasonably dense grid

    @classmethod
    def from_mdp(cls, mdp: Mdp) -> Self:
        """Lay out the states of `mdp`.

        States with equal coordinates are arranged in a subgrid of their cell. States without coordinates are
        arranged in rows below the map.
        """
        if mdp.coordinates is None or np.isnan(mdp.coordinates[:, 0]).all():
            return cls(np.arange(len(mdp.states), dtype=float)[:, None])
        is_missing = np.isnan(mdp.coordinates[:, 0])
        distinct_points = np.unique(mdp.coordinates[~is_missing], axis=0)
        cell_size, is_grid = _infer_cell_size(distinct_points)

        positions = mdp.coordinates.copy()
        column_count = max(int(np.ptp(distinct_points[:, 0]) / cell_size) + 1, 4)
        rows, columns = np.divmod(_compute_group_ranks(mdp.model_index[is_missing]), column_count)
        positions[is_missing] = distinct_points.min(axis=0) + cell_size * np.column_stack([columns, -2 - rows])

        _, cell_indices = np.unique(np.column_stack([mdp.model_index, positions]), axis=0, return_inverse=True)
        ranks = _compute_group_ranks(cell_indices)
        if not ranks.any():
            return cls(positions, cell_size, cell_size, is_grid)
        subgrid_width = math.ceil(math.sqrt(ranks.max() + 1))
        state_size = SUBGRID_FRACTION * cell_size / subgrid_width
        rows, columns = np.divmod(ranks, subgrid_width)
        offsets = np.column_stack([columns - (subgrid_width - 1) / 2, rows.max() / 2 - rows])
        return cls(positions + state_size * offsets, cell_size, state_size, is_grid)

    @property
    def is_map(self) -> bool:
        """Whether the positions are two-dimensional."""
        return self.positions.shape[1] == 2

    def format_position(self, state: int) -> str:
        """Format the position of the state with index `state`, with enough digits to distinguish adjacent states."""
        digits = max(1 - math.floor(math.log10(self.state_size)), 0)
        return ", ".join(f"{round(value, digits) + 0.0:.12g}" for value in self.positions[state].tolist())


def find_terminal_states(mdp: Mdp) -> Mask:
    """Return a mask, with shape (states,), of the states that are terminal or only entered on termination."""
    return mdp.terminal | (~mdp.reachable & (mdp.termination_matrix.sum(axis=0) > 0))


def _infer_cell_size(points: Floats) -> tuple[float, bool]:
    """Return the cell size for the distinct `points`, with shape (points, 2), and whether they form a grid."""
    extent = np.ptp(points, axis=0)
    spacings = np.concatenate([np.diff(np.unique(values)) for values in points.T])
    min_spacing = spacings.min() if len(spacings) else 1.0
    cell_size = float(max(min_spacing, 1e-9 * np.abs(points).max()))
    cell_coordinates = (points - points.min(axis=0)) / cell_size
    is_aligned = np.allclose(cell_coordinates, cell_coordinates.round(), atol=0.01)
    if is_aligned and (extent / cell_size + 1).prod() <= 20 * len(points) + 100:
        return cell_size, True
    return float(extent.max()) / math.sqrt(len(points)) / 1.5, False


def _compute_group_ranks(groups: Ints) -> Ints:
    """Return, for each element of `groups`, the number of equal elements that precede it."""
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    ranks = np.zeros(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks
