"""Decompression and scanning of request bodies."""

import gzip
import json
from contextlib import closing

from reward_designer_service.server.bodies import RequestBody
from tests.support.service import GRID


def test_multi_member_gzip_is_accepted_and_invalid_gzip_is_rejected(server):
    body = json.dumps(GRID).encode()
    members = gzip.compress(body[:100]) + gzip.compress(body[100:])
    assert server.post("design", members, content_encoding="gzip").json()["subjective_discount"] == 0.9088
    for invalid_body in body, members[:-20]:
        assert server.post("design", invalid_body, content_encoding="gzip").json()["code"] == "invalid_input"


def test_unsupported_content_encoding_returns_415(server):
    response = server.post("design", GRID, content_encoding="br")
    assert (response.status_code, response.headers["accept-encoding"]) == (415, "gzip")


def test_time_limit_is_detected_across_chunk_boundaries():
    text = b'{"time_limit": 12.5, "policy": "optimal"}'
    for offset in range(len(text)):
        with closing(RequestBody()) as body:
            body.append(text[:offset])
            body.append(text[offset:])
            assert body.time_limit == 12.5
