"""The routes under /v1."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from starlette.requests import ClientDisconnect

from reward_designer import OPERATIONS
from reward_designer.schema import MAX_SHORT_BODY_BYTES, ConvertOptions
from reward_designer_service.server import metrics, openapi
from reward_designer_service.server.auth import authenticate_request
from reward_designer_service.server.bodies import RequestBody
from reward_designer_service.server.calls import Call, Outcome
from reward_designer_service.server.headers import get_idempotency_key, is_async_preferred, is_html_preferred
from reward_designer_service.server.jobs import JobManager
from reward_designer_service.server.responses import create_job_response, create_json_response, create_report_response
from reward_designer_service.server.scheduler import Scheduler
from reward_designer_service.server.settings import Settings

DEFAULT_TIME_LIMIT_SECONDS = 60
DEFAULT_JOB_TIME_LIMIT_SECONDS = 3600
JOB_ID_PARAMETER = Path(description="The `id` in the response that accepted the job.")


@dataclass(frozen=True)
class Routes:
    """The request handlers, with their dependencies."""

    settings: Settings
    scheduler: Scheduler
    jobs: JobManager

    def create_router(self) -> APIRouter:
        """Return a router with a POST route for each operation, and the job routes."""
        router = APIRouter(prefix="/v1")
        for name in [*OPERATIONS, "convert"]:
            endpoint = self._create_endpoint(name)
            router.add_api_route(f"/{name}", endpoint, methods=["POST"], **openapi.describe_operation_route(name))
        for method, handler in ("GET", self.get_job), ("DELETE", self.cancel_job):
            documentation = openapi.describe_job_route(handler.__name__)
            router.add_api_route("/jobs/{id}", handler, methods=[method], **documentation)
        return router

    async def get_job(self, request: Request, id: Annotated[str, JOB_ID_PARAMETER]) -> Response:
        """Return a job's state and progress, and its result or error once it has finished.

        With `Accept: text/html`, return the report of a finished job that was also submitted with that header.
        """
        api_key = authenticate_request(request, self.settings)
        job, outcome = await self.jobs.get(id, api_key)
        if outcome and outcome.report and is_html_preferred(request):
            return create_report_response(outcome.report, 200)
        return create_job_response(job, outcome)

    async def cancel_job(self, request: Request, id: Annotated[str, JOB_ID_PARAMETER]) -> Response:
        """Cancel a job. A finished job is not changed."""
        api_key = authenticate_request(request, self.settings)
        await self.jobs.cancel(id, api_key)
        job, outcome = await self.jobs.get(id, api_key)
        return create_job_response(job, outcome)

    def _create_endpoint(self, operation_name: str) -> Callable[[Request], Awaitable[Response]]:
        async def run_operation(request: Request) -> Response:
            api_key = authenticate_request(request, self.settings)
            is_job = is_async_preferred(request)
            call = self._create_call(operation_name, request, is_job)
            # A small body costs no more than its connection, so stalled uploads must not block it.
            admission = nullcontext() if _has_small_body(request) else self.scheduler.admit_request("upload")
            with closing(RequestBody(self.settings.max_body_bytes)) as body:
                async with admission:
                    await body.receive(request, self.settings.upload_timeout)
                    if is_job:
                        return await self._submit_job(request, call, body, api_key)
                outcome = await _run_until_disconnect(request, self.scheduler.run_request(call, body))
            metrics.OUTCOMES.labels(operation_name, outcome.code).inc()
            if outcome.report:
                return create_report_response(outcome.report, outcome.status)
            return create_json_response(outcome)

        return run_operation

    def _create_call(self, operation_name: str, request: Request, is_job: bool) -> Call:
        is_convert = operation_name == "convert"
        return Call(
            operation_name,
            default_seconds=DEFAULT_JOB_TIME_LIMIT_SECONDS if is_job else DEFAULT_TIME_LIMIT_SECONDS,
            most_seconds=self.settings.max_job_time_limit if is_job else self.settings.max_time_limit,
            wants_report=not is_convert and is_html_preferred(request),
            options=_parse_convert_options(request) if is_convert else {},
            **self.settings.call_limits,
        )

    async def _submit_job(self, request: Request, call: Call, body: RequestBody, api_key: str) -> Response:
        if input_error := await self.scheduler.find_input_error(call, body):
            return create_json_response(input_error)
        job = await self.jobs.submit(call, body, api_key, get_idempotency_key(request))
        outcome = None
        if job.expires is not None:  # it has already finished
            job, outcome = await self.jobs.get(job.id, api_key)
        response = create_job_response(job, outcome)
        response.status_code = 202
        response.headers["Location"] = f"{self.settings.root_path}/v1/jobs/{job.id}"
        response.headers["Preference-Applied"] = "respond-async"
        return response


def _has_small_body(request: Request) -> bool:
    content_length = request.headers.get("content-length")
    return content_length is not None and int(content_length) <= MAX_SHORT_BODY_BYTES


def _parse_convert_options(request: Request) -> dict[str, Any]:
    """Validate the query parameters, and return them as keyword arguments for `convert`."""
    query = request.query_params
    options: dict[str, Any] = {key: query.getlist(key) if key in ("terminal", "start") else query[key] for key in query}
    with suppress(KeyError, ValueError):
        options["discount"] = float(options["discount"])
    return ConvertOptions.read(options).model_dump()


async def _run_until_disconnect(request: Request, coroutine: Coroutine[Any, Any, Outcome]) -> Outcome:
    """Await `coroutine`. If the client disconnects first, cancel it and raise `ClientDisconnect`."""
    call_task = asyncio.create_task(coroutine)
    # The body has been read, so the next ASGI message can only be a disconnect.
    disconnect_task = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([call_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not call_task.done():
            raise ClientDisconnect
        return call_task.result()
    finally:
        call_task.cancel()
        disconnect_task.cancel()
