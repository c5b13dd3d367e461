"""HTTP responses for outcomes, errors, reports and jobs."""

from fastapi import Response

from reward_designer import REPORT_POLICY, RewardDesignerError
from reward_designer_service import problems
from reward_designer_service.server.calls import Outcome
from reward_designer_service.server.jobs import Job

HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    415: {"Accept-Encoding": "gzip"},
    503: {"Retry-After": "1"},
}


def create_json_response(outcome: Outcome) -> Response:
    """Return the reply or the problem details of `outcome`."""
    media_type = "application/json" if outcome.status == 200 else problems.MEDIA_TYPE
    return Response(outcome.json, outcome.status, HEADERS_BY_STATUS.get(outcome.status), media_type)


def create_error_response(error: RewardDesignerError) -> Response:
    """Return the problem details of `error`."""
    return create_json_response(Outcome.from_error(error))


def create_report_response(html: bytes, status: int) -> Response:
    """Return an HTML report with its Content-Security-Policy."""
    return Response(html, status, {"Content-Security-Policy": REPORT_POLICY, "Cache-Control": "no-store"}, "text/html")


def create_job_response(job: Job, outcome: Outcome | None) -> Response:
    """Return `job` as JSON, with `outcome` as its `result` or `error`."""
    content = job.model_dump_json().encode()
    if outcome:  # concatenated, because a large reply is slow to parse
        key = b"result" if outcome.status == 200 else b"error"
        content = b'%s,"%s":%s}' % (content.removesuffix(b"}"), key, outcome.json)
    return Response(content, media_type="application/json", headers={"Cache-Control": "no-store"})
