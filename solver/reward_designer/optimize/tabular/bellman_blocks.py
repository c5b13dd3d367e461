"""All the margins at a discount as sparse LP rows, with the state values as auxiliary variables."""

import numpy as np

from reward_designer.arrays import Ints, Matrix
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.optimize.program import Triplets, assemble_matrix
from reward_designer.optimize.scaling import VariableScaling

MAX_ABSOLUTE_VALUE_DISCOUNT = 0.96  # above it, values are so large that solvers stop early unless they are relative


class BellmanBlock:
    """A `MarginBlock`: for each discount x, (I - x P_π) v = Φ_π w and the margins (Φ_π - Φ) w + x (P_π - P) v."""

    def __init__(self, source: TabularMargins, scaling: VariableScaling, constraints: Ints) -> None:
        self._constraint_count = len(constraints)
        self._state_count = source.chain.state_count
        self._first_value_column = scaling.variable_count + 1
        self._features = Triplets.from_sparse(scaling.scale_matrix(source.reference_features))
        self._transitions = Triplets.from_sparse(source.chain.matrix)
        self._feature_differences = Triplets.from_sparse(scaling.scale_matrix(source.feature_differences[constraints]))
        self._transition_differences = Triplets.from_sparse(source.transition_differences[constraints])
        states = np.arange(self._state_count)
        self._identity = Triplets(states, states, np.ones(self._state_count))
        self._has_successors = np.diff(source.chain.matrix.indptr) > 0

    def build_rows(self, discounts: list[float]) -> tuple[Matrix, list[Triplets]]:
        equalities = []
        margins = []
        for i, discount in enumerate(discounts):
            row = i * self._state_count
            column = self._first_value_column + row
            value_parts = [self._identity, self._transitions, self._transition_differences]
            if discount > MAX_ABSOLUTE_VALUE_DISCOUNT:
                # Substitute V = U + k / (1 - x) with U[0] = 0, and let k take U[0]'s column. No margin depends on k.
                value_parts = [part.remove_first_column() for part in value_parts]
                offset_coefficients = np.where(self._has_successors, 1, 1 / (1 - discount))
                equalities.append(Triplets.from_dense(offset_coefficients[:, None]).shift(row, column))
            identity, transitions, transition_differences = value_parts
            equalities.append(identity.shift(row, column))
            equalities.append(transitions.shift(row, column, -discount))
            equalities.append(self._features.shift(row, 0, -1))
            margins.append(self._feature_differences.shift(i * self._constraint_count, 0))
            margins.append(transition_differences.shift(i * self._constraint_count, column, discount))
        value_count = len(discounts) * self._state_count
        return assemble_matrix(equalities, (value_count, self._first_value_column + value_count)), margins
