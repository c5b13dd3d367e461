"""The finite set of constraints in the LP: all of them at both endpoints of the interval, and cuts between."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask, argsort_smallest, find_sorted
from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import Violations
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.cut_padding import CutPadding
from reward_designer.optimize.cuts import Cuts
from reward_designer.optimize.duality import DUAL_ZERO_TOLERANCE, DualSolution
from reward_designer.optimize.program import LinearProgram, MarginBlock, Triplets, assemble_matrix
from reward_designer.tolerances import EQUALITY_TOLERANCE, GAP_RESOLUTION

MAX_NEW_CUTS = 200  # per iteration; more would mostly be inactive in the next solution
MAX_PADDING = 2e4  # times the solver accuracy, which is a tenth of `min_gap`
DEEP_VIOLATION = 20  # times its padding; such a violation reappears beside its cut, so it gets flanking cuts
MAX_SPARSE_CUTS = 280  # more dense rows than these fill in the factors of any model
MAX_DENSE_ASPECT_RATIO = 20  # with more rows per column, the rows cost more than the factorization
CONDENSED_FRACTION = 0.5  # of the constraints at the lower endpoint, in a condensed LP
UNAGGREGATED_COUNT = 10  # constraints at the upper endpoint, in a condensed LP


@dataclass(frozen=True, eq=False)
class ConstraintSet[S: ConstraintSource]:
    """An immutable set of LP rows. Without a `block`, the endpoint rows are cuts too, added when they are violated."""

    context: SolveContext[S]
    source: S
    enforced: Ints  # the constraints that count; at least one is strict
    block: MarginBlock | None
    low: float
    cuts: Cuts
    padding: CutPadding
    last_variables: Floats  # the last solution, at which the truncated entries of cuts are fixed
    aggregate: Floats | None = None  # if set, the one combination of constraints that replaces the upper block

    @classmethod
    def from_source(cls, context: SolveContext[S], source: S, enforced: Ints) -> Self:
        """Start with no cuts, and an interval that is the upper endpoint alone."""
        count = context.scaling.variable_count
        block = context.build_block(source, enforced) if context.options.use_blocks else None
        padding = CutPadding.create_zero(len(source.is_strict))
        return cls(context, source, enforced, block, context.high, Cuts.create_empty(count), padding, np.zeros(count))

    @classmethod
    def condense(cls, context: SolveContext[S], duals: DualSolution[S]) -> Self:
        """Keep only what `duals`, from a nearby discount, rely on. One block remains, which factorizes far faster."""
        low_multipliers = duals.collect_multipliers(duals.low)
        enforced = argsort_smallest(-low_multipliers, math.ceil(CONDENSED_FRACTION * len(low_multipliers)))
        high_multipliers = duals.block_multipliers[context.high].copy()
        unaggregated = argsort_smallest(-high_multipliers, UNAGGREGATED_COUNT)
        high_multipliers[unaggregated] = 0
        condensed = cls.from_source(context, duals.source, np.sort(enforced)).copy_active_cuts(duals)
        cuts = condensed.cuts + condensed._build_cuts(unaggregated, context.high)
        return replace(condensed, cuts=cuts, aggregate=high_multipliers / (high_multipliers.sum() or 1))

    @property
    def endpoints(self) -> list[float]:
        """The discounts at which every enforced constraint holds."""
        return sorted({self.low, self.context.high}) if self.aggregate is None else [self.low]

    @cached_property
    def cut_padding(self) -> Floats:
        """The padding of each cut. Cuts at the endpoints have none."""
        return self.padding.widths[self.cuts.constraints] * self._is_interior(self.cuts.discounts)

    def move_lower_endpoint(self, low: float) -> Self:
        """Return the set for the interval from `low` up. Cuts at the old endpoint move, and those under `low` go."""
        cuts = self.cuts
        high = self.context.high
        if low != self.low:
            moved = cuts.constraints[(cuts.discounts == self.low) & (low < high)]
            is_retained = (cuts.discounts == high) | (cuts.discounts > low) & (cuts.discounts != self.low)
            cuts = cuts[is_retained] + self._build_cuts(moved, low)
        if not self.block and not len(cuts):  # start from a sample, with a strict constraint so that δ is bounded
            sample = self.enforced[:: math.ceil(len(self.enforced) / MAX_NEW_CUTS)]
            sample = np.union1d(sample, self.enforced[self.source.is_strict[self.enforced].argmax()])
            for endpoint in sorted({low, high}):
                cuts += self._build_cuts(sample, endpoint)
        return replace(self, low=low, cuts=cuts)

    def copy_active_cuts(self, duals: DualSolution[S]) -> Self:
        """Add the interior cuts that are active in `duals`, of another source: the same ones tend to be violated."""
        moved = self.move_lower_endpoint(duals.low)
        constraints = find_sorted(self.source.constraint_ids, duals.source.constraint_ids[duals.cuts.constraints])
        is_active = duals.cut_multipliers > DUAL_ZERO_TOLERANCE * duals.strict_total
        is_copied = is_active & (constraints >= 0) & moved._is_interior(duals.cuts.discounts)
        copies = self._build_cuts(constraints[is_copied], duals.cuts.discounts[is_copied])
        return replace(moved, cuts=moved.cuts + copies)

    def add_endpoint_cuts(self, variables: Floats, gap: float) -> Self | None:
        """Add cuts for the endpoint constraints that a scaled solution violates most. Return None if there are none."""
        if self.block:
            return None
        scaling = self.context.scaling
        cuts = self.cuts
        for endpoint in self.endpoints:
            margins = self.source.compute_margins(scaling.to_weights(variables), endpoint)
            slacks = margins / scaling.unit - gap * self.source.is_strict
            slacks[cuts.constraints[cuts.discounts == endpoint]] = 0
            violated = self.enforced[slacks[self.enforced] < -min(scaling.accuracy, GAP_RESOLUTION)]
            if len(violated):  # equal slacks mostly come from duplicate rows, of which one is enough
                _, distinct = np.unique((slacks[violated] / EQUALITY_TOLERANCE).round(), return_index=True)
                count = max(MAX_NEW_CUTS, 2 * scaling.variable_count)
                cuts += self._build_cuts(violated[distinct[:count]], endpoint)
        return replace(self, cuts=cuts) if len(cuts) > len(self.cuts) else None

    def add_interior_cuts(self, violations: Violations, gap_allowance: float) -> Self | None:
        """Add cuts for the most violated constraints.

        Args:
            violations: Of the last solution, in reward units.
            gap_allowance: How much the padding of the cuts may lower δ, in reward units.

        Returns:
            The new set, or None if neither the cuts nor the padding would change the solution.
        """
        scaling = self.context.scaling
        max_width = MAX_PADDING * scaling.accuracy
        padding = self.padding.allocate(gap_allowance / scaling.unit, max_width, self.source.is_strict)
        depths = violations.depths / scaling.unit
        significant = np.flatnonzero(self._is_interior(violations.discounts) & (depths > scaling.accuracy))
        constraints: list[int] = []
        discounts: list[float] = []
        for i in significant[argsort_smallest(-depths[significant], MAX_NEW_CUTS)]:
            constraint = violations.constraints[i]
            flank = self.context.options.has_cheap_cuts or depths[i] > DEEP_VIOLATION * padding.widths[constraint]
            chosen = self.cuts.choose_discounts(constraint, violations.discounts[i], self.low, self.context.high, flank)
            constraints += [constraint] * len(chosen)
            discounts += chosen
        if constraints:
            cuts = self.cuts + self._build_cuts(np.array(constraints), np.array(discounts))
            return replace(self, cuts=cuts, padding=padding)
        if (padding.widths < self.padding.widths / 2).any():
            return replace(self, padding=padding.limit_widths(self.padding.widths))
        return None

    def record_solution(self, variables: Floats, duals: DualSolution[S]) -> Self:
        """Return the set with the solution at which to truncate cuts, and with updated padding sensitivities."""
        interior_multipliers = duals.sum_cut_multipliers(self._is_interior(self.cuts.discounts))
        padding = self.padding.update_sensitivities(interior_multipliers / (duals.strict_total or np.inf))
        return replace(self, last_variables=variables, padding=padding)

    def build_program(self, tolerance: float) -> LinearProgram:
        """Return the LP, to be solved to `tolerance` times `min_gap`. Its rows are the blocks, then the dense rows."""
        scaling = self.context.scaling
        options = self.context.options
        dense_rows, right_sides, gap_coefficients = self._build_dense_rows()
        equalities = None
        parts: list[Triplets] = []
        column_count = scaling.variable_count + 1
        if self.block:
            equalities, parts = self.block.build_rows(self.endpoints)
            column_count = equalities.shape[1]
            block_coefficients = np.tile(self.source.is_strict[self.enforced], len(self.endpoints))
            gap_coefficients = np.concatenate([block_coefficients, gap_coefficients])
        row_count = len(gap_coefficients)
        block_row_count = row_count - len(dense_rows)
        parts.append(Triplets.from_dense(dense_rows).shift(block_row_count, 0))
        parts.append(Triplets.from_dense(gap_coefficients[:, None]).shift(0, scaling.variable_count, -1))

        fills_in = options.has_dense_factors or (len(dense_rows) > MAX_SPARSE_CUTS and not options.has_cheap_cuts)
        return LinearProgram(
            bounds=scaling.variable_bounds,
            equalities=equalities,
            inequalities=assemble_matrix(parts, (row_count, column_count)),
            right_sides=np.append(np.zeros(block_row_count), right_sides),
            has_dense_factors=fills_in and row_count < MAX_DENSE_ASPECT_RATIO * column_count,
            accuracy=max(scaling.accuracy, tolerance * scaling.min_gap / scaling.unit),
        )

    def build_duals(self, multipliers: Floats) -> DualSolution[S]:
        """Return the dual solution for one multiplier per inequality of `build_program`."""
        multipliers = np.maximum(multipliers, 0)
        blocks: dict[float, Floats] = {}
        if self.aggregate is not None:
            blocks[self.context.high] = multipliers[-1] * self.aggregate
            multipliers = multipliers[:-1]
        block_multipliers, cut_multipliers = np.split(multipliers, [len(multipliers) - len(self.cuts)])
        if self.block:
            for endpoint, part in zip(self.endpoints, block_multipliers.reshape(len(self.endpoints), -1), strict=True):
                by_constraint = np.bincount(self.enforced, part, len(self.source.is_strict))
                blocks[endpoint] = by_constraint + blocks.get(endpoint, 0.0)
        return DualSolution(self.source, self.context.scaling, self.low, blocks, self.cuts, cut_multipliers)

    def _build_dense_rows(self) -> tuple[Floats, Floats, Floats]:
        """Return the rows of the cuts and of the aggregate, their right-hand sides, and their coefficients of δ."""
        scaling = self.context.scaling
        rows = self.cuts.rows
        right_sides = self.cut_padding
        gap_coefficients = self.source.is_strict[self.cuts.constraints].astype(float)
        if self.context.options.truncate_cuts:
            max_norms = (right_sides + scaling.accuracy / 4) / np.abs(scaling.variable_bounds).max()
            rows = self.cuts.truncate_rows(max_norms)
            right_sides = right_sides - (self.cuts.rows - rows) @ self.last_variables
        if self.aggregate is not None:
            rows = np.vstack([rows, scaling.scale_rows(self.source.combine_rows(self.aggregate, self.context.high))])
            right_sides = np.append(right_sides, 0)
            gap_coefficients = np.append(gap_coefficients, self.aggregate @ self.source.is_strict)
        return rows, right_sides, gap_coefficients

    def _is_interior(self, discounts: Floats) -> Mask:
        return (discounts > self.low + EQUALITY_TOLERANCE) & (discounts < self.context.high - EQUALITY_TOLERANCE)

    def _build_cuts(self, constraints: Ints, discounts: Floats | float) -> Cuts:
        discounts = discounts + np.zeros(len(constraints))
        return Cuts.from_source(self.source, self.context.scaling, constraints, discounts, self.context.budget)
