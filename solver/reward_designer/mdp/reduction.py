"""Presolve: the reduction of a task to the states and actions that its constraints depend on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask, Matrix
from reward_designer.mdp.duplicates import DuplicateActions
from reward_designer.mdp.dynamics import ReducedDynamics
from reward_designer.mdp.labels import Label
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.task import Task


@dataclass(frozen=True, eq=False)
class DesignProblem:
    """A task without duplicate actions, restricted to the states with a forbidden action and their successors.

    Margins are measured against a reference policy, which selects one eligible pair in each reduced state.
    """

    task: Task
    dynamics: ReducedDynamics
    duplicates: DuplicateActions

    @classmethod
    def from_task(cls, task: Task) -> Self:
        """Reduce `task`."""
        mdp = task.mdp
        duplicates = DuplicateActions.from_task(task)
        is_constrained = mdp.find_states_with(duplicates.is_distinct & ~task.allowed) & mdp.reachable
        is_relevant = mdp.find_successor_closure(is_constrained)
        dynamics = ReducedDynamics.from_pairs(mdp, duplicates.is_distinct & is_relevant[mdp.pair_state])
        return cls(task, dynamics, duplicates)

    @property
    def mdp(self) -> Mdp:
        """The unreduced model."""
        return self.task.mdp

    @cached_property
    def feature_matrix(self) -> Matrix:
        """Φ; shape (m, K)."""
        return self.dynamics.build_feature_matrix(self.task.features)

    @cached_property
    def absolute_feature_matrix(self) -> Matrix:
        """The expected absolute features, to which the rounding error of Φ is proportional; shape (m, K)."""
        return self.dynamics.build_feature_matrix(self.task.features.absolute)

    @cached_property
    def preference(self) -> Floats:
        """The target's preference for each reduced pair; shape (m,)."""
        return self.dynamics.reduce_pair_values(self.task.target.preference, terminal_value=1)

    @cached_property
    def allowed(self) -> Mask:
        """Whether each reduced pair is allowed; shape (m,)."""
        return self.preference > 0

    @cached_property
    def is_mistake(self) -> Mask:
        """Whether each MDP pair is forbidden and not an excused duplicate; shape (L,)."""
        return ~self.task.allowed & ~self.duplicates.is_excused

    @cached_property
    def _is_conflict_free(self) -> Mask:
        """Whether each MDP pair is an allowed representative without a conflicting duplicate; shape (L,)."""
        is_conflict_free = self.task.allowed & self.duplicates.is_distinct
        is_conflict_free[self.duplicates.representative[self.duplicates.is_conflicting]] = False
        return is_conflict_free

    @cached_property
    def infeasible_states(self) -> Ints:
        """The MDP states in which every allowed action has a conflicting duplicate, so that no gap is positive."""
        has_conflict = self.mdp.find_states_with(self.duplicates.is_conflicting)
        return np.flatnonzero(has_conflict & ~self.mdp.find_states_with(self._is_conflict_free))

    @cached_property
    def eligible(self) -> Mask:
        """Whether a reference policy may select each reduced pair; shape (m,)."""
        is_in_infeasible_state = np.isin(self.mdp.pair_state, self.infeasible_states)
        is_eligible = self._is_conflict_free | (self.task.allowed & is_in_infeasible_state)
        return self.dynamics.reduce_pair_values(is_eligible.astype(float), terminal_value=1) > 0

    @cached_property
    def choice_counts(self) -> Ints:
        """The number of eligible pairs in each reduced state; shape (n,)."""
        return np.bincount(self.dynamics.pair_state[self.eligible], minlength=self.dynamics.state_count)

    @cached_property
    def reference_count(self) -> float:
        """The number of possible reference policies. It may overflow to inf."""
        return math.prod(self.choice_counts[self.choice_counts > 1].astype(float).tolist())

    @property
    def has_choice(self) -> bool:
        """Whether there is more than one possible reference policy."""
        return self.reference_count > 1

    @property
    def has_constraints(self) -> bool:
        """Whether any reduced pair is forbidden."""
        return not self.allowed.all()

    def get_pair_labels(self, reduced_pair: int) -> tuple[Label, Label]:
        """Return the labels of a non-terminal reduced pair's state and action."""
        return self.mdp.get_pair_labels(self.dynamics.mdp_pairs[reduced_pair])
