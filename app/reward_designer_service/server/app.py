"""Assembly, startup and shutdown of the FastAPI application."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from reward_designer import RewardDesignerError, SolverFailed, __version__
from reward_designer_service import problems
from reward_designer_service.server import openapi
from reward_designer_service.server.jobs import JobManager
from reward_designer_service.server.logs import configure_logging
from reward_designer_service.server.machine import StartupError, get_temporary_directory
from reward_designer_service.server.middleware import MonitoringMiddleware
from reward_designer_service.server.page import add_page_routes
from reward_designer_service.server.responses import create_error_response
from reward_designer_service.server.routes import Routes
from reward_designer_service.server.runner import JobRunner
from reward_designer_service.server.scheduler import Scheduler
from reward_designer_service.server.settings import Settings
from reward_designer_service.server.store import JobStore

SHUTDOWN_TIMEOUT_SECONDS = 8  # for requests in flight; Docker allows 10
logger = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Run the server until a signal stops it. Raise `StartupError` if startup fails."""
    configure_logging()
    get_temporary_directory()  # fail now, not at the first large upload
    app = create_app(settings, JobStore(settings))
    config = uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        root_path=settings.root_path,
        workers=1,  # overrides WEB_CONCURRENCY, because `WorkerPool` provides the parallelism
        http="h11",  # httptools drops the body of a request with `Upgrade: h2c`, which Java sends
        ws="none",
        loop="asyncio",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    try:
        uvicorn.Server(config).run()
    finally:
        if app.state.startup_error:
            raise app.state.startup_error


def create_app(settings: Settings, store: JobStore) -> FastAPI:
    """Create the application. Its lifespan starts and stops the worker pool and the job runner."""
    scheduler = Scheduler(settings)
    jobs = JobManager(settings, store)
    runner = JobRunner(settings, store, scheduler)

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(scheduler.pool.stop)
            try:
                await scheduler.pool.start()
                runner.start()
            except StartupError as error:
                app.state.startup_error = error  # uvicorn only logs it
                raise
            stack.push_async_callback(runner.stop)
            for background_loop in runner.monitor_heartbeats, jobs.delete_expired_periodically:
                task = asyncio.create_task(_restart_on_error(background_loop))
                stack.callback(task.cancel)
            yield

    app: FastAPI = FastAPIOffline(
        title="Reward Designer",
        summary="Rewards that provably teach a policy.",
        description=openapi.API_DESCRIPTION,
        version=__version__,
        lifespan=manage_lifespan,
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.startup_error = None
    app.include_router(Routes(settings, scheduler, jobs).create_router())
    _add_monitoring_routes(app, store)
    add_page_routes(app)
    app.add_middleware(MonitoringMiddleware)
    for error_class in RewardDesignerError, HTTPException, ClientDisconnect, OSError, Exception:
        app.add_exception_handler(error_class, _handle_exception)
    openapi.complete_document(app.openapi())
    return app


def _add_monitoring_routes(app: FastAPI, store: JobStore) -> None:
    # `name` is the summary of the route in the OpenAPI document.
    @app.get("/healthz", name="health", operation_id="healthz")
    async def get_health() -> dict[str, str]:
        """Return 200 once the workers have started, regardless of their load."""
        return {"status": "ok", "version": __version__}

    @app.get("/readyz", name="readiness", operation_id="readyz", responses={503: openapi.describe_error(503)})
    async def get_readiness() -> dict[str, str]:
        """Return 503 while the job store is unreachable or full."""
        await store.check_writable()
        return {"status": "ready"}

    @app.get("/metrics", name="metrics", operation_id="metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """Return the metrics in Prometheus's text format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


async def _restart_on_error(background_loop: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await background_loop()
        except Exception:
            logger.exception("background task failed; restarting it")


async def _handle_exception(request: Request, error: Exception) -> Response:
    """Convert an exception to a problem details response."""
    match error:
        case RewardDesignerError():
            return create_error_response(error)
        case ClientDisconnect():
            return Response(status_code=499)  # only the log and the metrics record it
        case HTTPException(status_code=405):
            response = create_error_response(problems.MethodNotAllowed("This path does not support that method."))
            is_job_path = "/v1/jobs/" in request.url.path
            response.headers["Allow"] = "GET, DELETE" if is_job_path else (error.headers or {}).get("Allow", "GET")
            return response
        case HTTPException():
            return create_error_response(problems.NotFound("There is no such path. See /docs."))
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return create_error_response(problems.Busy("The server's disk is full. Retry later."))
    return create_error_response(SolverFailed("The server failed unexpectedly."))
