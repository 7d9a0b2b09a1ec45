"""A client's connection: which of uvicorn's parsers reads it, and how a call learns that it has closed."""

import asyncio
import re

from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_OFFERS_HTTP2 = re.compile(rb"\nupgrade: *h2c", re.IGNORECASE)
_WATCH = "runback.watch"


class DisconnectWatch:
    """A block that is cut short, without an exception, when the client disconnects.

    ASGI tells of that only to a task that waits for it, which would be a second task for every call. So the
    connection has one watch, which its protocol tells. HTTP/1.1 answers one request at a time.
    """

    def __init__(self, protocol: HttpToolsProtocol | H11Protocol) -> None:
        self._flow = protocol.flow
        self._task: asyncio.Task[object] | None = None
        self._left = False
        protocol.app_state = protocol.app_state | {_WATCH: self}

    @staticmethod
    def of(scope: Scope) -> "DisconnectWatch":
        watch: DisconnectWatch = scope["state"][_WATCH]
        return watch

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        if self._left:
            self.client_left()
        else:
            # A large body pauses reading, and a socket that is not read is never found closed.
            self._flow.resume_reading()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        task, self._task = self._task, None
        assert task is not None
        return self._left and kind is asyncio.CancelledError and task.uncancel() == 0

    def client_left(self) -> None:
        self._left = True
        if self._task:
            self._task.cancel()


class ClientProtocol(HttpToolsProtocol):
    """httptools, except for a client that offers to upgrade to HTTP/2, as Java's does on an http:// URL.

    httptools drops the body of such a request, so the connection is handed to the slower h11.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = DisconnectWatch(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._watch.client_left()

    def data_received(self, data: bytes) -> None:
        if self.cycle is not None or not _OFFERS_HTTP2.search(data.partition(b"\r\n\r\n")[0]):
            super().data_received(data)
            return
        self.connections.discard(self)
        self._unset_keepalive_if_required()
        successor = _SlowerProtocol(self.config, self.server_state, self.app_state)
        successor.connection_made(self.transport)
        self.transport.set_protocol(successor)
        successor.data_received(data)


class _SlowerProtocol(H11Protocol):
    """h11, with the same watch."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = DisconnectWatch(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._watch.client_left()
