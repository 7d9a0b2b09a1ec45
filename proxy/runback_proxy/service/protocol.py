"""The HTTP parser for a client's connection."""

import re

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_OFFERS_HTTP2 = re.compile(rb"\nupgrade: *h2c", re.IGNORECASE)


class ClientProtocol(HttpToolsProtocol):
    """httptools, except for a client that offers to upgrade to HTTP/2, as Java's does on an http:// URL.

    httptools drops the body of such a request, so the connection is handed to the slower h11.
    """

    def data_received(self, data: bytes) -> None:
        if self.cycle is not None or not _OFFERS_HTTP2.search(data.partition(b"\r\n\r\n")[0]):
            super().data_received(data)
            return
        self.connections.discard(self)
        self._unset_keepalive_if_required()
        successor = H11Protocol(self.config, self.server_state, self.app_state)
        successor.connection_made(self.transport)
        self.transport.set_protocol(successor)
        successor.data_received(data)
