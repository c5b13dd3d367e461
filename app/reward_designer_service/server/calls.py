"""The input and the output of a worker. Jobs store both, so their field names are part of the job store's format."""

from dataclasses import dataclass, field
from typing import Any, Self

from reward_designer import RewardDesignerError
from reward_designer_service.problems import ProblemDetails


@dataclass(frozen=True)
class Call:
    """An operation to run on a request body, with its resource limits.

    Attributes:
        operation: A key of `OPERATIONS`, or "convert".
        default_seconds: The time limit if the request has no `time_limit`.
        most_seconds: The maximum `time_limit`.
        limits: Keyword arguments for `Limits`, except `seconds`.
        memory_mb: The worker's memory limit.
        wants_report: Whether to render the HTML report too.
        options: Keyword arguments for `convert`.
        is_trial: Whether this is a dry run, which stops after input validation.
    """

    operation: str
    default_seconds: float
    most_seconds: float
    limits: dict[str, float]
    memory_mb: int
    wants_report: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    is_trial: bool = False


@dataclass(frozen=True)
class Outcome:
    """The serialized result of a call.

    Attributes:
        status: The HTTP status.
        code: "ok", or the error code.
        json: The reply, or the problem details.
        report: The HTML report, if the call requested one.
    """

    status: int
    code: str
    json: bytes
    report: bytes = b""

    @classmethod
    def from_error(cls, error: RewardDesignerError) -> Self:
        """Create the outcome of a call that raised `error`."""
        problem = ProblemDetails.from_error(error)
        return cls(problem.status, problem.code, problem.model_dump_json().encode())
