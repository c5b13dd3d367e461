"""Request bodies, decompressed and size-checked as they arrive, and spooled to disk. Only workers parse them."""

import asyncio
import math
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from starlette.requests import Request

from reward_designer import TooLarge
from reward_designer.schema import build_input_error
from reward_designer_service.problems import RequestTimeout, UnsupportedMediaType

CHUNK_BYTES = 1 << 20
MIN_UPLOAD_BYTES_PER_SECOND = 10_000  # on average
_GZIP_WBITS = 31  # makes zlib expect a gzip header and trailer
_TIME_LIMIT_PATTERN = re.compile(rb'"time_limit"\s*:\s*(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)')
_OVERLAP_BYTES = 200  # of the previous chunk are searched again, because a match may span two chunks


class RequestBody:
    """A decompressed request body, in memory up to `CHUNK_BYTES` and in a temporary file beyond that.

    Attributes:
        size: The number of bytes so far.
        time_limit: The last "time_limit" in the text, in seconds. It comes from a pattern match, not a parser, so it
            only bounds the wait for a worker.
    """

    def __init__(self, max_bytes: float = math.inf) -> None:
        self._file = SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115 (closed by `close`)
        self._max_bytes = max_bytes
        self._tail = b""
        self.size = 0
        self.time_limit: float | None = None

    def close(self) -> None:
        """Discard the content."""
        with suppress(OSError):  # flushing fails on a full disk, but the data is no longer needed
            self._file.close()

    async def receive(self, request: Request, timeout: float) -> None:
        """Read the body of `request`.

        Raises:
            RequestTimeout: No data arrives for `timeout` seconds, or the upload falls `timeout` seconds behind
                `MIN_UPLOAD_BYTES_PER_SECOND`.
        """
        encoding = request.headers.get("content-encoding", "identity").strip().lower()
        if encoding not in ("identity", "gzip"):
            raise UnsupportedMediaType(f"Content-Encoding: {encoding[:48]!r} is not supported; use gzip, or none")
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(timeout) as deadline:
                stream = _extend_deadline_per_chunk(request.stream(), deadline, timeout)
                if encoding == "gzip":
                    stream = self._decompress_stream(stream)
                async for chunk in stream:
                    self.append(chunk)
        except TimeoutError:
            raise RequestTimeout(f"The request body stalled for {timeout:g} s, or arrived too slowly.") from None

    def append(self, chunk: bytes) -> None:
        """Add `chunk` to the content, and update `size` and `time_limit`."""
        self.size += len(chunk)
        self._check_size(self.size)
        self._file.write(chunk)
        window = self._tail + chunk
        offset = window.rfind(b'"time_limit"')
        if offset >= 0 and (match := _TIME_LIMIT_PATTERN.match(window, offset)):
            self.time_limit = float(match[1])
        self._tail = window[-_OVERLAP_BYTES:]

    def read_chunks(self) -> Iterator[bytes]:
        """Iterate over the content from its start, `CHUNK_BYTES` at a time."""
        self._file.seek(0)
        return iter(lambda: self._file.read(CHUNK_BYTES), b"")

    async def _decompress_stream(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        decompressor = zlib.decompressobj(_GZIP_WBITS)
        compressed_size = 0
        try:
            async for pending in stream:
                compressed_size += len(pending)
                self._check_size(compressed_size)
                while pending:
                    if decompressor.eof:  # a gzip file may have several members
                        decompressor = zlib.decompressobj(_GZIP_WBITS)
                    yield decompressor.decompress(pending, CHUNK_BYTES)
                    pending = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
                    await asyncio.sleep(0)  # let other requests run
            yield decompressor.flush()
        except zlib.error:
            raise build_input_error("body", "is not valid gzip, but Content-Encoding is gzip") from None
        if not decompressor.eof:
            raise build_input_error("body", "the gzip data is truncated")

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            detail = f"The decompressed request body exceeds the limit of {self._max_bytes:,} bytes."
            raise TooLarge(detail, limit=self._max_bytes)


async def _extend_deadline_per_chunk(
    stream: AsyncIterator[bytes], deadline: asyncio.Timeout, timeout: float
) -> AsyncIterator[bytes]:
    """Yield each chunk, and extend `deadline` in proportion to its size, to at most `timeout` seconds from now."""
    async for chunk in stream:
        extended_deadline = (deadline.when() or 0) + len(chunk) / MIN_UPLOAD_BYTES_PER_SECOND
        deadline.reschedule(min(extended_deadline, asyncio.get_running_loop().time() + timeout))
        yield chunk
