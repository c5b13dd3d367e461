"""Parse HTTP responses, which come from the service or from a gateway in front of it."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, get_type_hints

import httpx
from pydantic import TypeAdapter

from reward_designer.errors import (
    InvalidInput,
    RewardDesignerError,
    ServiceError,
    SolverFailed,
    TooLarge,
    escape_control_characters,
)
from reward_designer.schema.errors import DeadlineExceeded, GapTooSmall, NoRewardExists

ERROR_CLASSES = {
    error_class.code: error_class
    for error_class in (InvalidInput, TooLarge, SolverFailed, GapTooSmall, NoRewardExists, DeadlineExceeded)
}
MAX_GATEWAY_MESSAGE_LENGTH = 200


def read_json(response: httpx.Response) -> dict[str, Any]:
    """Return the body if it is a JSON object, else an empty dict. Gateways rewrite Content-Type, so it is ignored."""
    with suppress(ValueError):
        body = response.json()
        if isinstance(body, dict):
            return body
    return {}


def read_problem(response: httpx.Response) -> dict[str, Any]:
    """Return the problem details of a failed call, which always have `code` and `detail`."""
    problem = read_json(response)
    if not all(isinstance(problem.get(key), str) for key in ("code", "detail")):
        is_rate_limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
        detail = f"The response, with status {response.status_code}, is not from the service."
        if message := problem.get("detail") or problem.get("title") or problem.get("message"):
            detail += f" Its message: {escape_control_characters(str(message)[:MAX_GATEWAY_MESSAGE_LENGTH])}"
        problem = {"code": "busy" if is_rate_limited else "unreachable", "detail": detail}
    if response.history and problem["code"] not in ERROR_CLASSES:
        # A 301 or 302 turns POST into GET, and a redirect to another origin drops the API key.
        location = response.url.copy_with(userinfo=b"", query=None, fragment=None)
        problem["detail"] += f" The request was redirected to {location}; pass the server's final URL as url."
    return problem


def is_retryable(response: httpx.Response, problem: dict[str, Any]) -> bool:
    """Return True for a rate limit, and for any 5xx status that is not the result of the operation itself."""
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        return True
    return response.is_server_error and problem["code"] not in ERROR_CLASSES


def read_retry_after(response: httpx.Response) -> float:
    """Return the Retry-After header, a delay or an HTTP date, in seconds from now; 0 if it is missing or invalid."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        return mktime_tz(date) - time.time() if date else float(header)
    return 0


def create_error(problem: dict[str, Any]) -> RewardDesignerError:
    """Return the library's exception for `problem["code"]`, or a `ServiceError` if it has none."""
    error_class = ERROR_CLASSES.get(problem["code"])
    if not error_class:
        return ServiceError(problem["detail"], code=problem["code"])
    attributes = {
        name: TypeAdapter(annotation).validate_python(problem[name])
        for name, annotation in get_type_hints(error_class).items()
        if name in problem and name != "code"
    }
    return error_class(problem["detail"], **attributes)
