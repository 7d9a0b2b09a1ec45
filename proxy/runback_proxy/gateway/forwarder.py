"""The raw ASGI handler that forwards a request and relays its response."""

import functools
import logging
from collections.abc import Mapping

import aiohttp
from starlette.types import Receive, Scope, Send

from runback_proxy.gateway.access import Access
from runback_proxy.gateway.capture import Capture
from runback_proxy.gateway.client import send_request
from runback_proxy.gateway.departure import DepartureWatch
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.refusals import RejectedRequest
from runback_proxy.gateway.routes import refusal_response
from runback_proxy.gateway.routing import REPLAY, Route, find_route, relayed_headers
from runback_proxy.gateway.unrecorded import other_api_of
from runback_proxy.gateway.upstreams import Upstream
from runback_proxy.wire.codec import api_of

_log = logging.getLogger(__name__)
_api_of = functools.lru_cache(maxsize=256)(api_of)


class Forwarder:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        upstreams: Mapping[str, Upstream],
        access: Access,
        handover: Handover,
        max_body: int,
    ) -> None:
        self._session = session
        self._upstreams = upstreams
        self._access = access
        self._handover = handover
        self._max_body = max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            path, query = scope["raw_path"].decode(), scope["query_string"].decode("latin-1")
            route = find_route(self._upstreams, path, query, scope["headers"])
            self._access.check_forwarding(route.upstream, scope["headers"])
            headers = dict(scope["headers"])
            if headers.get(b"upgrade", b"").lower() == b"websocket":
                raise RejectedRequest(
                    501, "no_websockets", "WebSockets are not relayed. Connect to the upstream."
                )
            body = await self._read_body(int(headers.get(b"content-length", 0)), receive)
            if body is not None:
                await self._forward(scope["method"], route, body, receive, send)
        except RejectedRequest as refusal:
            await refusal_response(refusal)(scope, receive, send)

    async def _read_body(self, declared: int, receive: Receive) -> bytes | None:
        """None when the client left first."""
        chunks, received = [], 0
        while max(declared, received) <= self._max_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            chunks.append(message["body"])
            received += len(message["body"])
            if not message["more_body"] and received <= self._max_body:
                return b"".join(chunks)
        raise RejectedRequest(
            413, "request_too_large", f"the body is over the limit of {self._max_body:,} bytes."
        )

    async def _forward(self, method: str, route: Route, body: bytes, receive: Receive, send: Send) -> None:
        capture = None
        if method == "POST" and REPLAY not in route.labels:
            if api := _api_of(route.path):
                capture = Capture(self._handover, api, route, body)
            elif other := other_api_of(route.path):
                self._handover.pass_call(other, route.upstream.url)
        try:
            with DepartureWatch(receive):
                response = await send_request(self._session, method, route, body)
                try:
                    await _relay(response, capture, send)
                finally:
                    # A finished response has given its connection back. Any other is cancelled by this.
                    response.close()
        except RejectedRequest as refusal:
            _log.warning("Answered %d: %s", refusal.status, refusal)
            if capture:
                capture.fail(refusal)
            raise
        finally:
            if capture:
                capture.finish("client_left")


async def _relay(response: aiohttp.ClientResponse, capture: Capture | None, send: Send) -> None:
    """Returning before the end makes the server drop the connection, as the upstream did."""
    headers, content = relayed_headers(response.raw_headers), response.content
    if capture:
        capture.start(response.status, headers)
        if content.at_eof():
            capture.finish("complete")  # With no body, the headers are the last bytes.
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    more, broken = True, False
    while more and not broken:
        try:
            chunk = await content.readany()
            more = not content.at_eof()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            # aiohttp reports a break ahead of the bytes that came before it, which the client is still owed.
            chunk, broken = content._read_nowait(-1), True
            _log.warning("The upstream broke off a response.")
        if capture:
            capture.add(chunk)
            if broken or not more:
                capture.finish("upstream_failed" if broken else "complete")
        await send({"type": "http.response.body", "body": chunk, "more_body": more})
