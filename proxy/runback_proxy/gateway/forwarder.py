"""The raw ASGI handler that forwards a request and relays its response, on a bare aiohttp client."""

import functools
import logging
import os
import socket
from collections.abc import Mapping

import aiohttp
from starlette.types import Receive, Scope, Send
from yarl import URL

from runback_proxy.gateway.access import Access
from runback_proxy.gateway.capture import Capture
from runback_proxy.gateway.client import DisconnectWatch
from runback_proxy.gateway.handover import Handover, other_api_of
from runback_proxy.gateway.routes import refusal_response
from runback_proxy.gateway.routing import REPLAY, RejectedRequest, Route, find_route, relayed_headers
from runback_proxy.gateway.upstreams import Upstream
from runback_proxy.wire.codec import api_of

# aiohttp fills these in when they are missing. Telling it not to is slow, so that is done only then.
_FILLED_IN = frozenset(("user-agent", "content-type"))
_log = logging.getLogger(__name__)
_api_of = functools.lru_cache(maxsize=256)(api_of)


class _Request(aiohttp.ClientRequest):
    """An aiohttp request to which no header is added."""

    DEFAULT_HEADERS = {}


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """NAT gateways forget a connection that is silent for minutes, as it is while a model thinks."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # macOS has another name for the time before the first probe.
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE"):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 60)
    return connection


def open_session() -> aiohttp.ClientSession:
    """A client that adds nothing, remembers nothing, and waits as long as the agent does."""
    session = aiohttp.ClientSession(
        # Many servers close an idle connection after five seconds. A call sent at that moment fails, and
        # cannot be sent again, since it may have arrived. So the gateway closes first.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, socket_factory=_probing_socket),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        request_class=_Request,
        auto_decompress=False,
        read_bufsize=1 << 16,
        max_line_size=1 << 16,
        max_field_size=1 << 16,
    )
    # aiohttp would send a GET, PUT or DELETE again after a lost connection, and has no public switch.
    session._retry_connection = False
    return session


async def send_request(
    session: aiohttp.ClientSession, method: str, route: Route, body: bytes
) -> aiohttp.ClientResponse:
    """Returns when the response's headers have arrived. Raises `RejectedRequest`, a 502, when they do not."""
    upstream = route.upstream
    url = f"{upstream.origin}{route.path}?{route.query}" if route.query else upstream.origin + route.path
    try:
        return await session.request(
            method,
            URL(url, encoded=True),
            headers=route.headers,
            skip_auto_headers=_FILLED_IN.difference(dict(route.headers)) or None,
            data=body or None,
            allow_redirects=False,
            proxy=upstream.via,
        )
    except (aiohttp.ClientError, OSError) as error:
        message = f"no response from {upstream.url}: {_cause(error)}."
        raise RejectedRequest(502, "upstream_unreachable", message) from None


def _cause(error: Exception) -> str:
    """In our own words, since aiohttp's quote the URL with its query."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, TimeoutError):
        return "connecting timed out"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the HTTP proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientResponseError):
        return "its answer was not valid HTTP"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "it closed the connection"


class Forwarder:
    """The ASGI app that forwards each request, and copies the model calls to the spool."""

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
                await self._forward(scope["method"], route, body, DisconnectWatch.of(scope), send)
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

    async def _forward(
        self, method: str, route: Route, body: bytes, watch: DisconnectWatch, send: Send
    ) -> None:
        capture = None
        if method == "POST" and REPLAY not in route.labels:
            if api := _api_of(route.path):
                capture = Capture(self._handover, api, route, body)
            elif other := other_api_of(route.path):
                self._handover.pass_call(other, route.upstream.url)
        try:
            with watch:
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
