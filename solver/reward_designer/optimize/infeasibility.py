"""An irreducible infeasible subset of the constraints, by a deletion filter on the dual support.

See Chinneck, "Feasibility and Infeasibility in Optimization", Springer, 2008, chapter 6.
"""

from contextlib import suppress

import numpy as np

from reward_designer.arrays import Ints, argsort_smallest
from reward_designer.constraints.source import ConstraintSource
from reward_designer.errors import SolverFailed
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.duality import DualSolution, certify_infeasibility
from reward_designer.optimize.relaxation import Relaxation

SUBSET_SIZES = 32, 128, 512, 2048  # of the constraints with the largest dual values, tried in turn
MAX_FILTERED_SIZE = 64  # the deletion filter takes an LP per constraint


def find_infeasible_subset[S: ConstraintSource](context: SolveContext[S], duals: DualSolution[S], gap: float) -> Ints:
    """Return constraints that rule out `gap`, as `duals` do, by descending dual value.

    The subset is irreducible, unless it has more than `MAX_FILTERED_SIZE` constraints.
    """
    source = duals.source
    context = context.with_options(use_blocks=False, truncate_cuts=False, solvers=("simplex", "precise_interior"))

    def find_support(constraints: Ints) -> Ints | None:
        """Return those of `constraints` with a positive dual value, if they rule out `gap`."""
        with suppress(SolverFailed):
            if source.is_strict[constraints].any():
                subset_duals = Relaxation(context, source, np.sort(constraints)).solve(duals.low).duals
                if certify_infeasibility(subset_duals, gap):
                    return constraints[subset_duals.dual_values[constraints] > 0]
        return None

    ranked = argsort_smallest(-duals.dual_values, int(np.count_nonzero(duals.dual_values)))
    if duals.low == context.high:
        leading = ranked[: SUBSET_SIZES[0]]
        rows = source.compute_rows(leading, duals.low)
        max_margins = (rows[:, None] * context.scaling.bounds).max(axis=1).sum(axis=1)
        infeasible_alone = leading[source.is_strict[leading] & (max_margins < gap)]
        if len(infeasible_alone):
            return infeasible_alone[:1]

    sizes = sorted({min(size, len(ranked)) for size in SUBSET_SIZES})
    supports = (find_support(ranked[:size]) for size in sizes)
    subset = next((support for support in supports if support is not None), ranked)
    if len(subset) <= MAX_FILTERED_SIZE:
        for constraint in subset[::-1]:
            smaller = find_support(subset[subset != constraint]) if constraint in subset else None
            if smaller is not None:
                subset = smaller
    return subset
