"""The target behavior: the actions that an optimal policy of the reward may take."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.mdp.model import Mdp


@dataclass(frozen=True, eq=False)
class Target:
    """The allowed actions of each state, in order of preference.

    Attributes:
        mdp: The model.
        preference: 0 for a forbidden pair, otherwise positive and higher for an action listed earlier; shape (L,).
    """

    mdp: Mdp
    preference: Floats

    @cached_property
    def allowed(self) -> Mask:
        """Whether each pair is allowed; shape (L,)."""
        return self.preference > 0

    @cached_property
    def is_unconstrained(self) -> Mask:
        """Whether each state is reachable and has no forbidden action; shape (S,)."""
        return self.mdp.reachable & ~self.mdp.find_states_with(~self.allowed)

    def allow_all_actions(self, states: Ints) -> Self:
        """Return a copy that allows every action in `states`, like a `null` entry in the request's policy."""
        return replace(self, preference=np.where(np.isin(self.mdp.pair_state, states), 1.0, self.preference))
