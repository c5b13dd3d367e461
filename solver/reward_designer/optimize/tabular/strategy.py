"""The choice of formulation and algorithms by the size and structure of a reduced problem.

These thresholds affect only speed: every choice passes the same verification.
"""

from dataclasses import dataclass

from reward_designer.mdp.linear_systems import MAX_SPARSE_SEPARATOR_RATIO
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.context import MAX_ITERATIONS, Solver, SolverOptions

# The formulation
MAX_CUTS_ONLY_VARIABLES = 24  # up to here cuts alone beat blocks, even on the sparsest model
MAX_SIMPLEX_STATES = 1000  # on larger blocks the simplex method is too slow,
MAX_SIMPLEX_ENTRIES = 10**7  # and so it is with more constraints times variables
MAX_CHEAP_CUT_SIZE = 150  # states or variables
MIN_FILL_IN_STATES = 100  # smaller models have no factors that are dense enough to matter
PARTIAL_FILL_IN_RATIO = 2.5  # the separator ratio of a grid in three dimensions,
PARTIAL_FILL_IN_STATES = 2000  # whose factors are partly dense above this size

# The first-order methods
MIN_RESTORATION_STATES = 1000  # smaller models are solved by cuts before a deadline could matter,
MIN_DUAL_ASCENT_STATES = 500  # unless they have large separators

# The reference search
SMALL_STATE_COUNT = 24  # up to here even hundreds of LPs take about a second
FEW_VARIABLES = 8  # with so few weights the choice of reference matters most,
FEW_VARIABLES_MAX_STATES = 300  # and is searched thoroughly up to this size
MAX_ENUMERATED_REFERENCES = 1024  # on a small model; infeasibility certificates prune most of them
MAX_CHEAP_REFERENCES = 32  # are enumerated on any model whose cuts are cheap
MIN_REFERENCE_SOLVES = 16
MAX_REFERENCE_SOLVES = 400
REFERENCE_SEARCH_CONSTRAINTS = 100_000  # the number of LPs times their constraints, within those two limits
THOROUGH_STALL_SOLVES = 80  # LPs without an improvement, after which a thorough search ends
MAX_STALL_SOLVES = 24  # the same for any other search,
MAX_STALL_CONSTRAINTS = 40_000  # which also ends after LPs with this many constraints in total


@dataclass(frozen=True)
class TabularStrategy:
    """Which of the tabular algorithms to use."""

    use_restoration: bool
    """Whether to remove violations by a first-order method, wherever the bracket leaves room for that."""
    use_dual_ascent: bool
    """Whether a first-order method also replaces the first LPs, whose factors would be dense."""
    enumerate_references: bool
    """Whether every reference policy is tried or pruned."""
    is_thorough: bool
    """Whether to search other references even if the allowed actions do not seem to limit the result."""
    max_reference_solves: int
    """The most LPs of a reference search that does not enumerate."""
    max_stall_solves: int
    """Once weights are feasible, the LPs without an improvement after which that search ends."""


def choose_strategy(problem: DesignProblem, variable_count: int) -> tuple[SolverOptions, TabularStrategy]:
    """Return the options and the strategy for `problem`, whose LP has `variable_count` weights."""
    dynamics = problem.dynamics
    state_count = dynamics.state_count
    constraint_count = len(dynamics.pair_state) - state_count
    block_row_length = min(2 * dynamics.transition_matrix.nnz / len(dynamics.mdp_pairs), state_count)
    use_blocks = variable_count > max(MAX_CUTS_ONLY_VARIABLES, 3 * block_row_length)  # a cut has every variable

    solvers: tuple[Solver, ...] = ("interior", "precise_interior")
    if not use_blocks:
        solvers = ("simplex", *solvers)
    elif state_count <= MAX_SIMPLEX_STATES and constraint_count * variable_count <= MAX_SIMPLEX_ENTRIES:
        solvers = (*solvers, "simplex")

    separator_ratio = dynamics.compute_separator_ratio() if use_blocks and state_count > MIN_FILL_IN_STATES else 0
    has_large_separators = separator_ratio > MAX_SPARSE_SEPARATOR_RATIO
    has_dense_factors = (
        has_large_separators
        or (separator_ratio > PARTIAL_FILL_IN_RATIO and state_count > PARTIAL_FILL_IN_STATES)
        or (variable_count > MAX_CUTS_ONLY_VARIABLES and not use_blocks)
    )
    options = SolverOptions(
        solvers=solvers,
        use_blocks=use_blocks,
        has_dense_factors=has_dense_factors,
        has_cheap_cuts=state_count <= MAX_CHEAP_CUT_SIZE,
        truncate_cuts=use_blocks and variable_count > MAX_CHEAP_CUT_SIZE,
        use_log_odds=2 * variable_count > state_count and not has_large_separators,
        # One reference of many proves no minimality, so an undecided trial is worth less effort.
        max_trial_count=MAX_ITERATIONS // 5 if problem.has_choice else MAX_ITERATIONS,
    )

    features = problem.task.features
    has_state_weights = features.are_one_hot and not features.depend_on_action
    min_restoration_states = MIN_DUAL_ASCENT_STATES if has_large_separators else MIN_RESTORATION_STATES
    is_small = state_count <= (FEW_VARIABLES_MAX_STATES if variable_count <= FEW_VARIABLES else SMALL_STATE_COUNT)
    max_references = MAX_ENUMERATED_REFERENCES if is_small else MAX_CHEAP_REFERENCES if options.has_cheap_cuts else 1
    affordable_solves = REFERENCE_SEARCH_CONSTRAINTS // constraint_count
    stall_solves = min(MAX_STALL_CONSTRAINTS // constraint_count, MAX_STALL_SOLVES)
    return options, TabularStrategy(
        use_restoration=use_blocks and has_state_weights and state_count > min_restoration_states,
        use_dual_ascent=has_large_separators,
        enumerate_references=problem.reference_count <= max_references,
        is_thorough=is_small,
        max_reference_solves=min(max(affordable_solves, MIN_REFERENCE_SOLVES), MAX_REFERENCE_SOLVES),
        max_stall_solves=THOROUGH_STALL_SOLVES if is_small else stall_solves,
    )
