"""The routes of the web page."""

import json
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from reward_designer import OPERATIONS, REPORT_POLICY
from reward_designer.schema import MAX_SHORT_BODY_BYTES

STATIC_DIRECTORY = Path(__file__).parent.parent / "static"
# The report's iframe inherits this policy, so it must allow all that the report's policy does.
CONTENT_SECURITY_POLICY = REPORT_POLICY.replace("'none'", "").replace("-src", "-src 'self'")


def add_page_routes(app: FastAPI) -> None:
    """Serve the page at /, and its files under /static."""

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY}
        return FileResponse(STATIC_DIRECTORY / "index.html", headers=headers)

    @app.get("/static/scheduling.js", include_in_schema=False)
    async def get_scheduling_constants() -> Response:
        """Return the scheduler's criteria for a short call, as a JavaScript module."""
        long_running_names = [name for name, operation in OPERATIONS.items() if operation.is_long_running]
        source = (
            f"export const MAX_SHORT_BODY_BYTES = {MAX_SHORT_BODY_BYTES};\n"
            f"export const LONG_RUNNING_OPERATIONS = {json.dumps(long_running_names)};\n"
        )
        return Response(source, media_type="text/javascript")

    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY, follow_symlink=True))
