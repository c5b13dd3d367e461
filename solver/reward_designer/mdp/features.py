"""Reward features, and their conversion between states, state-action pairs and transitions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Matrix
from reward_designer.mdp.model import Mdp
from reward_designer.tolerances import INPUT_ERROR

FeatureDomain = Literal["state", "next_state", "state_action", "transition"]
LABEL_SEPARATOR = "/"  # between the labels in an indicator's name


@dataclass(frozen=True, eq=False)
class Features:
    """The K named features of a linear reward. Its payouts are the rewards that an environment emits, by transition.

    Attributes:
        mdp: The model that the features are defined on.
        on: The domain: the arguments of the feature function.
        names: The name of each feature.
        matrix: The feature values; shape (S, K), (L, K) or (T, K), depending on the domain.
        are_indicators: Whether the features are the indicators of the domain's elements.
        are_payouts: Whether the features are the additive terms of a fixed reward, each with weight 1.
    """

    mdp: Mdp
    on: FeatureDomain
    names: list[str]
    matrix: Matrix
    are_indicators: bool = False
    are_payouts: bool = False

    @classmethod
    def from_indicators(cls, mdp: Mdp, on: FeatureDomain) -> Features:
        """Build one indicator per state, pair or transition. In a union, indicators with equal names are merged."""
        if on == "transition":
            transitions = zip(*mdp.get_transition_labels(), strict=True)
            names = [LABEL_SEPARATOR.join(map(str, labels)) for labels in transitions]
        elif on == "state_action":
            pairs = zip(mdp.local_labels.select(mdp.pair_state), mdp.actions.select(mdp.pair_action), strict=True)
            names = [f"{state}{LABEL_SEPARATOR}{action}" for state, action in pairs]
        else:
            names = list(map(str, mdp.local_labels))
        features = cls(mdp, on, names, sparse.eye_array(len(names), format="csr"), are_indicators=True)
        return features.merge_by_name() if mdp.is_union else features

    @classmethod
    def from_payouts(cls, mdp: Mdp, *terms: Floats) -> Features:
        """Build one transition feature from each reward term, of shape (T,)."""
        matrix = sparse.csr_array(np.column_stack(terms))
        return cls(mdp, "transition", ["reward"] * len(terms), matrix, are_payouts=True)

    def merge_by_name(self) -> Features:
        """Return a copy in which features with equal names are one column."""
        column_by_name: dict[str, int] = {}
        columns = np.array([column_by_name.setdefault(name, len(column_by_name)) for name in self.names])
        shape = (self.matrix.shape[0], len(column_by_name))
        matrix = sparse.csr_array((self.matrix.data, columns[self.matrix.indices], self.matrix.indptr), shape)
        return replace(self, names=list(column_by_name), matrix=matrix)

    @property
    def are_one_hot(self) -> bool:
        """Whether each state, pair or transition has a separate weight."""
        return self.are_indicators and len(self.names) == self.matrix.shape[0]

    @property
    def depend_on_action(self) -> bool:
        """Whether the action is an argument of the feature function."""
        return self.on in ("state_action", "transition")

    @cached_property
    def magnitudes(self) -> Floats:
        """The largest absolute value of each feature, or 1 if the feature is 0 everywhere; shape (K,)."""
        maxima = np.zeros(len(self.names))
        np.maximum.at(maxima, self.matrix.indices, np.abs(self.matrix.data))
        return np.where(maxima > 0, maxima, 1.0)

    def compute_term_sizes(self, weights: Floats) -> tuple[Floats, float]:
        """Return the largest absolute reward of each weighted feature, and the median of the non-zero ones.

        Neither depends on a feature's unit. The median is 1 if every weight is 0.
        """
        sizes = np.abs(weights) * self.magnitudes
        median = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
        return sizes, median

    @cached_property
    def absolute(self) -> Features:
        """The elementwise absolute value of the features, for rounding error bounds."""
        return self if self.are_indicators else replace(self, matrix=abs(self.matrix))

    @cached_property
    def by_pair(self) -> Matrix:
        """The expected features φ(s, a) of each pair; shape (L, K)."""
        if self.on == "state":
            return self.matrix[self.mdp.pair_state]
        return self.matrix if self.on == "state_action" else self.expected_payout_matrix

    @property
    def by_terminal_state(self) -> Matrix:
        """The features received one step after terminating in each state, 0 unless `on` is "state"; shape (S, K)."""
        shape = (len(self.mdp.states), len(self.names))
        return self.matrix if self.on == "state" else sparse.csr_array(shape)

    @cached_property
    def by_transition(self) -> Matrix:
        """The linear map from weights to payouts; shape (T, K).

        A state's reward is emitted on entering it, because an environment has no step after termination. This moves
        every reward one step earlier, so at the discount γ it divides every margin by γ.
        """
        if self.on == "transition":
            return self.matrix
        return self.matrix[self.mdp.pair if self.on == "state_action" else self.mdp.next_state]

    @property
    def expected_payout_matrix(self) -> Matrix:
        """The expectation of `by_transition` over each pair's next states; shape (L, K)."""
        mdp = self.mdp
        probabilities = sparse.csr_array((mdp.probability, np.arange(len(mdp.pair)), mdp.transition_indptr))
        return probabilities @ self.by_transition

    def compute_payout_gap(self, gap: float, discount: float) -> float:
        """Convert the action gap of the weights to that of their payouts; see `by_transition`."""
        return gap / discount if self.on == "state" and discount else gap

    def compute_payouts(self, weights: Floats) -> Floats:
        """Return the reward of each transition, with cancellation error set to 0; shape (T,)."""
        payouts = self.by_transition @ weights
        if self.are_indicators:
            return payouts
        error_bounds = INPUT_ERROR * (self.absolute.by_transition @ np.abs(weights))
        return np.where(np.abs(payouts) <= error_bounds, 0, payouts)
