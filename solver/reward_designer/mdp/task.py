"""The validated input that all operations have in common."""

from dataclasses import dataclass

from reward_designer.arrays import Mask
from reward_designer.mdp.features import Features
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.target import Target


@dataclass(frozen=True, eq=False)
class Task:
    """An MDP with reward features, a target and a required action gap.

    Attributes:
        features: The reward features, which refer to the MDP.
        target: The allowed actions.
        min_gap: The margin that every forbidden action must have, in reward units.
        is_target_optimal: Whether the target is "optimal": derived from the original reward, whose return is the
            actual objective.
    """

    features: Features
    target: Target
    min_gap: float
    is_target_optimal: bool = False

    @property
    def mdp(self) -> Mdp:
        """The model."""
        return self.features.mdp

    @property
    def allowed(self) -> Mask:
        """Whether the target allows each pair; shape (L,)."""
        return self.target.allowed
