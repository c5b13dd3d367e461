"""Parsing of the request headers Accept, Prefer and Idempotency-Key."""

import re

from starlette.requests import Request


def is_html_preferred(request: Request) -> bool:
    """Return whether Accept ranks HTML above JSON. At equal quality, the first that it lists is preferred.

    A client that accepts */* gets JSON unless it is a browser, because Java's default also starts with text/html.
    """
    qualities = {}
    for media_range in request.headers.get("accept", "").lower().split(","):
        media_type = media_range.partition(";")[0].strip()
        match = re.search(r";\s*q\s*=\s*(\d*\.?\d+)", media_range)
        qualities[media_type] = float(match[1]) if match else 1.0
    is_browser = "application/xhtml+xml" in qualities
    if qualities.get("*/*") and not is_browser:
        return False
    accepted_types = [name for name in qualities if name in ("text/html", "application/json") and qualities[name]]
    return max(accepted_types, key=qualities.__getitem__, default=None) == "text/html"


def is_async_preferred(request: Request) -> bool:
    """Return whether Prefer contains respond-async, which requests a job."""
    return "respond-async" in ",".join(request.headers.getlist("prefer")).lower()


def get_idempotency_key(request: Request) -> str | None:
    """Return Idempotency-Key without its quotes, which the standard requires but many clients omit."""
    return request.headers.get("idempotency-key", "").strip().removeprefix('"').removesuffix('"') or None
