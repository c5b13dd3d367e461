"""The solve context of a tabular problem."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.constraints.verification import GapCertificate
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.context import SolveContext
from reward_designer.optimize.relaxation import Relaxation, RelaxedSolution
from reward_designer.optimize.result import OptimizeResult
from reward_designer.optimize.scaling import VariableScaling
from reward_designer.optimize.tabular.bellman_blocks import BellmanBlock
from reward_designer.optimize.tabular.first_order.restoration import restore_feasibility
from reward_designer.optimize.tabular.strategy import TabularStrategy, choose_strategy

type TabularRelaxation = Relaxation[TabularMargins]
type TabularSolution = RelaxedSolution[TabularMargins]
type TabularResult = OptimizeResult[TabularMargins]


@dataclass(frozen=True, eq=False)
class TabularContext(SolveContext[TabularMargins]):
    """Adds Bellman blocks, and feasibility restoration on large models."""

    strategy: TabularStrategy

    @classmethod
    def from_problem(cls, problem: DesignProblem, bounds: Floats, high: float, budget: Budget) -> Self:
        """Scale `problem`, which has constraints, and choose how to solve it."""
        matrix = problem.feature_matrix
        magnitudes = np.zeros(matrix.shape[1])
        np.maximum.at(magnitudes, matrix.indices, np.abs(matrix.data))
        scaling = VariableScaling.from_bounds(bounds, magnitudes, problem.task.features.names, problem.task.min_gap)
        options, strategy = choose_strategy(problem, scaling.variable_count)
        return cls(scaling, high, options, budget, strategy)

    def build_block(self, source: TabularMargins, constraints: Ints) -> BellmanBlock:
        return BellmanBlock(source, self.scaling, constraints)

    def restore_feasibility(
        self, source: TabularMargins, weights: Floats, low: float, room: float
    ) -> TabularCertificate | None:
        if not self.strategy.use_restoration:
            return None
        outcome = restore_feasibility(self, source, weights, low, room, not self.strategy.use_dual_ascent)
        return outcome if isinstance(outcome, GapCertificate) else None
