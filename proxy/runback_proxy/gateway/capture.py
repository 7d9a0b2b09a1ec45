"""The copy of one call that goes to the spool.

An SDK returns as soon as it has a stream's final event, whatever follows on the socket, so the call must be
in the spool before that event is relayed.
"""

import random
import re
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from typing import Literal

import brotli

from runback_proxy.exchange import Exchange
from runback_proxy.gateway import credentials
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.routing import Headers, RejectedRequest, Route
from runback_proxy.messages import Api
from runback_proxy.wire.codec import APIS

_BLOCK_BYTES = 4096
# A longer response is relayed, and its call is recorded without it.
MAX_RESPONSE_BYTES = 64 << 20
# Streams that last longer are the ones that pile up.
_SLOW_SECONDS = 1.0

_LIST_HEADERS = frozenset(name for api in APIS.values() for name in api.recorded_headers)
_REQUEST_HEADERS = _LIST_HEADERS | {
    "content-type",
    "content-encoding",
    "traceparent",
    "tracestate",
    "x-stainless-retry-count",
}
_RESPONSE_HEADERS = frozenset((b"content-type", b"content-encoding"))
_STREAM_OPENINGS = (b"data:", b"event:", b":")

# Seeded by the system, once. An id is no secret, and needs no system call of its own.
_chance = random.Random()

Ending = Literal["complete", "client_left", "upstream_failed"]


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


class HeldBody:
    """Events repeat their envelope for every token, so a long stream compresses well while it waits."""

    def __init__(self) -> None:
        self.size = 0
        self._blocks: list[bytes] = []
        self._recent = bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._recent += chunk

    def shrink(self) -> None:
        # More than a few blocks at once is a burst, such as an image, which would only hold up other calls.
        if _BLOCK_BYTES <= len(self._recent) <= 64 * _BLOCK_BYTES:
            self._blocks.append(zlib.compress(self._recent, 1))
            self._recent = bytearray()

    def whole(self) -> bytes:
        return b"".join([*map(zlib.decompress, self._blocks), self._recent])


class Capture:
    """Is shown a response before the client is, and appends the call once. It never raises."""

    def __init__(self, handover: Handover, api: Api, route: Route, request_body: bytes) -> None:
        self._handover = handover
        self._api = api
        self._route = route
        self._request_body = request_body
        self._started = time.time()
        self._clock = time.perf_counter()
        self._first_chunk: float | None = None
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._body = HeldBody()
        self._too_long = False
        self._watch: FinalEventWatch | None = None
        self._appended = False

    def start(self, status: int, headers: Headers) -> None:
        self._status = status
        self._headers = {n.decode(): v.decode("latin-1") for n, v in headers if n in _RESPONSE_HEADERS}

    def add(self, chunk: bytes) -> None:
        if self._appended or self._too_long or not chunk:
            return
        elapsed = time.perf_counter() - self._clock
        if self._first_chunk is None:
            self._first_chunk = elapsed
            # Some servers label a stream as JSON or plain text.
            if "event-stream" in self._headers.get("content-type", "") or chunk.startswith(_STREAM_OPENINGS):
                self._watch = FinalEventWatch(self._api, self._headers.get("content-encoding", ""))
        self._body.add(chunk)
        if self._body.size > MAX_RESPONSE_BYTES:
            self._body, self._too_long = HeldBody(), True
        elif self._watch and self._watch.ends_with(chunk):
            self.finish("complete")
        elif self._watch and elapsed > _SLOW_SECONDS:
            self._body.shrink()

    def fail(self, refusal: RejectedRequest) -> None:
        """There was no response, and the client gets this error instead."""
        self._status, self._headers = refusal.status, {"content-type": "application/json"}
        self._body.add(refusal.body)
        self.finish("upstream_failed")

    def finish(self, ending: Ending) -> None:
        if self._appended:
            return
        self._appended = True
        try:
            self._handover.add_call(self._exchange(ending))
        except Exception as error:
            self._handover.drop_call(f"A call could not be copied ({type(error).__name__})")

    def _exchange(self, ending: Ending) -> Exchange:
        route, labels = self._route, self._route.labels
        keys = credentials.keys_of(route)
        request_headers: dict[str, str] = {}
        for name, value in route.headers:
            if name in _REQUEST_HEADERS:
                is_list = name in _LIST_HEADERS and name in request_headers
                request_headers[name] = f"{request_headers[name]},{value}" if is_list else value
        if self._status is not None and self._status >= 300:
            body = credentials.clean_error(self._body.whole(), self._headers, route)
        else:
            body = credentials.clean(self._body.whole(), self._headers, keys)
        tags = labels.get("tags")
        return Exchange(
            id=_new_id(self._started),
            started=self._started,
            duration=time.perf_counter() - self._clock,
            first_chunk=self._first_chunk,
            upstream=route.upstream.url,
            path=route.path,
            request_headers=request_headers,
            request_body=credentials.clean(self._request_body, request_headers, keys),
            status=self._status,
            response_headers=self._headers,
            response_body=body,
            ending=ending,
            conversation=labels.get("conversation"),
            agent=labels.get("agent"),
            task=labels.get("task"),
            tags=tuple(filter(None, map(str.strip, tags.split(",")))) if tags else (),
        )


def _new_id(started: float) -> str:
    """Ids that grow with time keep the store's index compact."""
    return f"{int(started * 1000):011x}{_chance.getrandbits(64):016x}"
