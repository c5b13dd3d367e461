"""Bounds on a reward's action gap at every discount of an interval, with no grid and no solver.

This is the only module that constructs a `GapCertificate`.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.budget import Budget
from reward_designer.constraints import bernstein
from reward_designer.constraints.source import ConstraintSource, Gap, MarginPolynomials
from reward_designer.tolerances import MIN_INTERVAL_WIDTH, UNDERFLOW_LIMIT, compute_verification_precision


@dataclass(frozen=True, eq=False)
class GapCertificate[S: ConstraintSource]:
    """Weights, and a proven lower bound on their gap at every discount from `low` to `high`."""

    source: S
    weights: Floats
    low: float
    high: float
    gap: Gap


@dataclass(frozen=True)
class Violations:
    """Violated constraints: their indices, the largest violation of each, and the discount at which it occurs."""

    constraints: Ints
    depths: Floats
    discounts: Floats


class Segment(NamedTuple):
    """A subinterval on which a gap is proven either everywhere or nowhere."""

    low: float
    high: float
    is_proven: bool


def partition_interval(low: float, high: float) -> list[tuple[float, float]]:
    """Split [low, high], from the top down, so that on each part the terms of a Taylor series at least halve."""
    edges = [high]
    while (edge := 1 - 3 * (1 - edges[-1])) > low:
        edges.append(edge)
    return list(zip([*edges[1:], low], edges, strict=True))


@dataclass(frozen=True, eq=False)
class IntervalVerifier[S: ConstraintSource]:
    """The margins of `weights` on [low, high]. `min_gap` is the gap of interest, which sets the precision."""

    source: S
    weights: Floats
    low: float
    high: float
    min_gap: float
    budget: Budget

    def certify(self, required_gap: float) -> GapCertificate[S] | None:
        """Return a certificate if the gap is at least `required_gap`, which is above 0, on the whole interval."""
        gap = self._bound_gap(required_gap)
        if gap.bound < required_gap:
            return None
        return GapCertificate(self.source, self.weights, self.low, self.high, gap)

    def find_violations(self, gap: float) -> Violations:
        """Return the strict constraints whose margin falls under `gap`, and the others whose margin falls under 0."""
        levels = gap * self.source.is_strict
        parts = []
        for piece in self._pieces:
            suspects = np.flatnonzero(piece.coefficients.min(axis=1) < levels - self._precision)
            slacks = piece.coefficients[suspects] - levels[suspects, None]
            _, values, points = bernstein.bound_minima(slacks, self._precision, relative_tolerance=0.03)
            is_violated = values < -self._precision
            parts.append((suspects[is_violated], -values[is_violated], piece.interpolate_discount(points[is_violated])))
        constraints, depths, discounts = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(-depths, kind="stable")
        deepest = order[np.unique(constraints[order], return_index=True)[1]]
        return Violations(constraints[deepest], depths[deepest], discounts[deepest])

    def find_subjective_discount(self) -> float | None:
        """Return the lowest discount from which `min_gap` holds up to `high`; None if it fails at `high`."""
        discount = None
        for segment in self._iterate_segments(self.min_gap, ascending=False):
            if not segment.is_proven:
                break
            discount = segment.low
        return discount

    def find_first_sufficient_discount(self) -> float | None:
        """Return the lowest discount at which `min_gap` holds, if there is one."""
        segments = self._iterate_segments(self.min_gap, ascending=True)
        return next((segment.low for segment in segments if segment.is_proven), None)

    def find_first_failure(self) -> float | None:
        """Return the lowest discount at which no positive gap is proven, if there is one."""
        segments = self._iterate_segments(UNDERFLOW_LIMIT, ascending=True)
        return next((segment.low for segment in segments if not segment.is_proven), None)

    @cached_property
    def _precision(self) -> float:
        return compute_verification_precision(self.min_gap, self.source.compute_reward_scale(self.weights))

    @cached_property
    def _pieces(self) -> list[MarginPolynomials]:
        return [self._expand(low, high) for low, high in partition_interval(self.low, self.high)]

    def _expand(self, low: float, high: float) -> MarginPolynomials:
        self.budget.check_deadline()
        return self.source.expand_margins(self.weights, low, high, self._precision)

    def _bisect(self, piece: MarginPolynomials) -> list[MarginPolynomials]:
        self.budget.check_deadline()
        middle = (piece.low + piece.high) / 2
        halves = (piece.low, middle), (middle, piece.high)
        return [piece.refine(low, high, self._precision, self.budget) for low, high in halves]

    def _bound_gap(self, required_gap: float) -> Gap:
        """Bound the gap from below by best-first branch and bound. It stops early once it is under `required_gap`."""
        queue: list[tuple[float, int, MarginPolynomials, bool]] = []
        sequence_numbers = count()
        smallest = Gap(math.inf, -1, math.nan)
        pieces = self._pieces
        are_refined = bool(self.source.is_strict.all())
        while True:
            for piece in pieces:
                bound, witness = self._bound_piece(piece)
                smallest = min(smallest, witness, key=lambda gap: gap.bound)
                heapq.heappush(queue, (bound, next(sequence_numbers), piece, are_refined))
            bound, _, piece, is_refined = heapq.heappop(queue)
            is_tight = smallest.bound - bound <= 8 * self._precision + 4 * piece.error
            is_indivisible = is_refined and piece.high - piece.low < MIN_INTERVAL_WIDTH
            if is_tight or is_indivisible or smallest.bound < required_gap:
                return Gap(bound, smallest.constraint_id, smallest.discount)
            pieces = self._bisect(piece)
            are_refined = True

    def _bound_piece(self, piece: MarginPolynomials) -> tuple[float, Gap]:
        """Return a lower bound on the gap over `piece`, and the gap at the point that comes closest to it."""
        coefficients = piece.bound_gaps()
        level = min(coefficients[:, 0].min(), coefficients[:, -1].min())
        candidates = np.flatnonzero(coefficients.min(axis=1) <= level)
        minima = bernstein.bound_minima(coefficients[candidates] - level, self._precision, only_smallest=True)
        index = int(minima.values.argmin())
        discount = float(piece.interpolate_discount(minima.points[index]))
        if piece.looseness > self._precision:
            witness = piece.compute_gap(discount, self.budget)
        else:
            constraint_id = piece.source.constraint_ids[piece.source.is_strict][candidates[index]]
            witness = Gap(level + minima.values[index], int(constraint_id), discount)
        return float(level + minima.bounds.min() - piece.error), witness

    def _iterate_segments(self, gap: float, ascending: bool) -> Iterator[Segment]:
        """Yield segments that cover the interval in order, each with whether `gap` is proven on it."""
        direction = 1 if ascending else -1
        for low, high in partition_interval(self.low, self.high)[::-direction]:
            yield from self._classify_piece(self._expand(low, high), gap, direction)

    def _classify_piece(self, piece: MarginPolynomials, gap: float, direction: int) -> Iterator[Segment]:
        coefficients = piece.bound_gaps()
        level = gap + piece.error
        if piece.looseness <= self._precision + piece.error or piece.high - piece.low < MIN_INTERVAL_WIDTH:
            yield from _classify_cell(coefficients, level, piece.low, piece.high, direction)
        elif coefficients.min() >= level:
            yield Segment(piece.low, piece.high, True)
        elif piece.is_gap_below(level):
            yield Segment(piece.low, piece.high, False)
        else:
            for half in self._bisect(piece)[::direction]:
                yield from self._classify_piece(half, gap, direction)


def _classify_cell(coefficients: Floats, level: float, low: float, high: float, direction: int) -> Iterator[Segment]:
    """Subdivide [low, high] until all the polynomials reach `level` on a cell, or one of them stays under it."""
    suspects = coefficients[coefficients.min(axis=1) < level]
    if not len(suspects) or suspects.max(axis=1).min() < level or high - low < MIN_INTERVAL_WIDTH:
        yield Segment(low, high, not len(suspects))
        return
    cells = bernstein.subdivide(suspects)
    edges = np.linspace(low, high, bernstein.CELL_COUNT + 1).tolist()
    for i in range(bernstein.CELL_COUNT)[::direction]:
        yield from _classify_cell(cells[:, i], level, edges[i], edges[i + 1], direction)
