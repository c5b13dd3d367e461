"""Errors for requests that are valid, but are infeasible or time out."""

from reward_designer.errors import RewardDesignerError
from reward_designer.mdp.labels import State
from reward_designer.schema.replies import Demand, Design, Subject


class GapTooSmall(RewardDesignerError):
    """A reward makes the target optimal, but the largest action gap, `best_gap`, is below `min_gap`."""

    code = "gap_too_small"
    best_gap: float


class NoRewardExists(RewardDesignerError):
    """No reward with the request's features and bounds makes the target optimal.

    Attributes:
        conflict: An infeasible subset of the constraints, truncated.
        conflict_size: The number of constraints in that subset before truncation.
        proven: True if infeasibility is proven; false if the result depends on a heuristic.
        mend: A correction set: the request was verified to be feasible if the policy is null in these states.
        subject: The task, for the report.
    """

    code = "no_reward_exists"
    conflict: list[Demand]
    conflict_size: int
    proven: bool
    mend: list[State] | None = None
    subject: Subject | None = None


class DeadlineExceeded(RewardDesignerError, TimeoutError):
    """The time limit expired. `best` is the best verified design so far, if there is one."""

    code = "deadline_exceeded"
    best: Design | None = None
