"""Requests to an upstream, with aiohttp's conveniences turned off."""

import os
import socket

import aiohttp
from yarl import URL

from runback_proxy.gateway.refusals import RejectedRequest
from runback_proxy.gateway.routing import Route

# aiohttp fills these in when they are missing. Telling it not to is slow, so that is done only then.
_FILLED_IN = frozenset(("user-agent", "content-type"))


class _Request(aiohttp.ClientRequest):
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
