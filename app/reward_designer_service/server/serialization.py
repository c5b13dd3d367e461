"""The job store's text encoding of request bodies and outcomes: zlib, then base64."""

import base64
import zlib
from typing import Any

from reward_designer_service.server.calls import Outcome


def encode_bytes(content: bytes) -> str:
    """Compress `content` and encode it as base64."""
    return base64.b64encode(zlib.compress(content, level=1)).decode()


def decode_bytes(text: str) -> bytes:
    """Invert `encode_bytes`."""
    return zlib.decompress(base64.b64decode(text))


def encode_outcome(outcome: Outcome) -> dict[str, Any]:
    """Convert `outcome` to a JSON-serializable dict."""
    return vars(outcome) | {"json": encode_bytes(outcome.json), "report": encode_bytes(outcome.report)}


def decode_outcome(fields: dict[str, Any]) -> Outcome:
    """Invert `encode_outcome`."""
    return Outcome(fields["status"], fields["code"], decode_bytes(fields["json"]), decode_bytes(fields["report"]))
