"""Logging in JSON Lines. No entry holds data from a user's model."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """A formatter that writes a record as one JSON object, with the keys of `extra={"fields": ...}` added."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # The later lines of a database error quote its statement, which may contain a job's body.
            "message": record.getMessage().partition("\n")[0][:300],
            "request_id": current_request_id.get(),
            "exception": record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None,
            **getattr(record, "fields", {}),
        }
        return json.dumps({key: value for key, value in entry.items() if value is not None})


def configure_logging() -> None:
    """Send all log records, including those of DBOS, to standard error as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    dbos_logger = logging.getLogger("dbos")
    dbos_logger.handlers = [handler]
    dbos_logger.propagate = False
    dbos_logger.setLevel(logging.WARNING)  # at INFO it logs the connection parameters
    # Task cancellation is the normal way to stop a job.
    dbos_logger.addFilter(lambda record: not record.getMessage().startswith("Asyncio task cancelled"))
