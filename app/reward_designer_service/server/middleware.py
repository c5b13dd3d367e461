"""The ASGI middleware for request IDs, the access log and request metrics."""

import logging
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reward_designer_service.server import metrics
from reward_designer_service.server.logs import current_request_id

_REQUEST_ID_PATTERN = re.compile(rb"[\w.-]{1,64}")
logger = logging.getLogger(__name__)


class MonitoringMiddleware:
    """Middleware that assigns each request an ID, logs the request and records its metrics."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        header_value = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = header_value.decode() if _REQUEST_ID_PATTERN.fullmatch(header_value) else secrets.token_hex(8)
        start_time = time.perf_counter()
        status = 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                extra_headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message["headers"], *extra_headers]
            await send(message)

        with current_request_id.set(request_id):
            try:
                await self._app(scope, receive, send_with_headers)
            finally:
                _record_request(scope, status, time.perf_counter() - start_time)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    """Update the metrics, and log the request unless it is a successful health check."""
    route = getattr(scope.get("route"), "path", "other")
    metrics.REQUESTS.labels(route, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)
    if route not in ("/healthz", "/readyz") or status != 200:
        fields = {"method": scope["method"], "route": route, "status": status, "seconds": round(seconds, 4)}
        logger.info("request", extra={"fields": fields})
