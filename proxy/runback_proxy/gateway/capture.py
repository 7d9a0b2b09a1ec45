"""The copy of one call that goes to the spool."""

import os
import time
from typing import Literal

from runback_proxy.exchange import Exchange
from runback_proxy.gateway import credentials
from runback_proxy.gateway.final_event import FinalEventWatch
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.held_body import HeldBody
from runback_proxy.gateway.refusals import RejectedRequest
from runback_proxy.gateway.routing import Headers, Route
from runback_proxy.messages import Api
from runback_proxy.wire.codec import APIS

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

Ending = Literal["complete", "client_left", "upstream_failed"]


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
    return f"{int(started * 1000):011x}{os.urandom(8).hex()}"
