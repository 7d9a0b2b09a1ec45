"""Noticing the event that ends a stream.

An SDK returns as soon as it has that event, whatever follows on the socket, so the call must be in the spool
before the event is relayed.
"""

import re
import sys
import zlib
from collections.abc import Callable
from functools import partial

import brotli

from runback_proxy.messages import Api
from runback_proxy.wire.codec import APIS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LONGEST_MARKER = 40
_NEVER = re.compile(rb"\A(?!)")
_BLANK_LINE = re.compile(rb"\n\n|\r\r|\n\r")
# What one chunk may grow to. Past it, the call is appended before the end of the body instead.
_MAX_INFLATED = 4 << 20


class FinalEventWatch:
    """Follows one stream, compressed or not, as its chunks pass."""

    def __init__(self, api: Api, encoding: str) -> None:
        streaming = APIS[api].streaming
        self._marker = streaming.final_event if streaming else _NEVER
        self._inflate = _inflater(encoding)
        self._inside = False
        self._tail = b""

    def ends_with(self, chunk: bytes) -> bool:
        """Whether this chunk completes the final event."""
        if self._inflate:
            try:
                chunk = self._inflate(chunk)
                followed = len(chunk) < _MAX_INFLATED
            except (zlib.error, brotli.error, zstd.ZstdError, EOFError):
                followed = False
            if not followed:
                self._inflate = lambda _: b""
                return False
        text = self._tail + chunk
        if not self._inside:
            marker = self._marker.search(text)
            if marker is None:
                self._tail = text[-_LONGEST_MARKER:]
                return False
            self._inside, text = True, text[marker.end() :]
        self._tail = text[-1:]
        return bool(_BLANK_LINE.search(text))


def _inflater(encoding: str) -> Callable[[bytes], bytes] | None:
    match encoding.strip().lower():
        case "gzip" | "x-gzip" | "deflate":
            return partial(zlib.decompressobj(32 + zlib.MAX_WBITS).decompress, max_length=_MAX_INFLATED)
        case "br":
            return partial(brotli.Decompressor().process, output_buffer_limit=_MAX_INFLATED)
        case "zstd":
            return partial(zstd.ZstdDecompressor().decompress, max_length=_MAX_INFLATED)
    return None
