"""Errors as RFC 9457 problem details, for the service and for the command's `--json`."""

from http import HTTPStatus
from typing import Any, Literal, Self

from reward_designer import Design, RewardDesignerError
from reward_designer.schema import Demand, Part, State, UnvalidatedOptional

MEDIA_TYPE = "application/problem+json"
STATUS_BY_CODE = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "too_large": 413,
    "unsupported_media_type": 415,
    "invalid_input": 422,
    "gap_too_small": 422,
    "no_reward_exists": 422,
    "solver_failed": 500,
    "busy": 503,
    "deadline_exceeded": 504,
}


class Unauthorized(RewardDesignerError):
    """The API key is missing or invalid."""

    code = "unauthorized"


class Forbidden(RewardDesignerError):
    """The request's Origin or Host is not allowed."""

    code = "forbidden"


class RequestTimeout(RewardDesignerError):
    """The request body stalled, or arrived too slowly."""

    code = "request_timeout"


class UnsupportedMediaType(RewardDesignerError):
    """The request's Content-Encoding is not supported."""

    code = "unsupported_media_type"


class NotFound(RewardDesignerError):
    """The path or the job does not exist."""

    code = "not_found"


class MethodNotAllowed(RewardDesignerError):
    """The path does not support the HTTP method."""

    code = "method_not_allowed"


class Busy(RewardDesignerError):
    """A queue or the disk is full, or the job store is unavailable. The request can be retried."""

    code = "busy"


class ProblemDetails(Part):
    """An error response, in the format of RFC 9457."""

    type: Literal["about:blank"] = "about:blank"
    """Constant; `code` identifies the kind of error."""
    title: str
    """The reason phrase of the HTTP status."""
    status: int
    """The HTTP status."""
    code: str
    """One of invalid_input, gap_too_small, no_reward_exists, too_large, unauthorized, forbidden, not_found,
    method_not_allowed, request_timeout, unsupported_media_type, busy, deadline_exceeded and solver_failed."""
    detail: str
    """The error's location in the user's labels, the value, and the remedy."""
    where: UnvalidatedOptional[str] = None
    """invalid_input: the location of the invalid value."""
    limit: UnvalidatedOptional[int] = None
    """too_large and busy: the limit that was exceeded."""
    best_gap: UnvalidatedOptional[float] = None
    """gap_too_small: the maximum feasible action gap."""
    conflict: UnvalidatedOptional[list[Demand]] = None
    """no_reward_exists: constraints that are jointly infeasible; the list may be truncated."""
    conflict_size: UnvalidatedOptional[int] = None
    """no_reward_exists: the number of constraints in `conflict` before truncation."""
    proven: UnvalidatedOptional[bool] = None
    """no_reward_exists: false if the result depends on a heuristic choice, so that a reward may still exist."""
    mend: UnvalidatedOptional[list[State]] = None
    """no_reward_exists: a small set of states; with null for them in `policy`, the target is verified feasible."""
    remedy: UnvalidatedOptional[dict[str, Any]] = None
    """gap_too_small and no_reward_exists: request keys and values that make the request feasible."""
    best: UnvalidatedOptional[Design] = None
    """deadline_exceeded: the best proven design so far, if there is one."""

    @classmethod
    def from_error(cls, error: RewardDesignerError) -> Self:
        """Create the problem details of `error`, including those of its attributes that are fields of this class."""
        status = HTTPStatus(STATUS_BY_CODE[error.code])
        fields = {name: value for name, value in vars(error).items() if name in cls.model_fields}
        return cls(title=status.phrase, status=status.value, code=error.code, **fields)
