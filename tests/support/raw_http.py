"""HTTP over bare sockets, so that a test sees and decides every byte."""

import contextlib
import http.client
import json
import socket
import socketserver
import threading
from dataclasses import dataclass


@dataclass
class Received:
    """A request as the upstream got it, and the socket on which to answer."""

    method: str
    target: str
    headers: list
    body: bytes
    socket: socket.socket

    def header(self, name):
        return dict(self.headers).get(name)

    def start(self, status=200, content_type="text/event-stream", headers=(), length=None):
        framing = ("transfer-encoding", "chunked") if length is None else ("content-length", length)
        typed = [("content-type", content_type)] if content_type else []
        lines = "".join(f"{name}: {value}\r\n" for name, value in [*typed, *headers, framing])
        self.socket.sendall(f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode("latin-1"))

    def chunk(self, data):
        """An empty one ends the body."""
        self.socket.sendall(b"%x\r\n%s\r\n" % (len(data), data))

    def answer(self, body, status=200, content_type="application/json", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.start(status, content_type, headers, len(body))
        self.socket.sendall(body)

    def stream(self, chunks, **start):
        self.start(**start)
        for chunk in [*chunks, b""]:
            self.chunk(chunk)

    def hang_up(self):
        self.socket.shutdown(socket.SHUT_RDWR)

    def peer_closes(self):
        self.socket.settimeout(30)
        return self.socket.recv(1) == b""


class Upstream(socketserver.ThreadingTCPServer):
    """A server on loopback. `handler` is called with each request, on its connection's thread."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.handler = handler
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            while line := self.rfile.readline():
                method, target, _ = line.decode("latin-1").split(" ")
                headers = []
                while field := self.rfile.readline().rstrip(b"\r\n"):
                    name, _, value = field.decode("latin-1").partition(":")
                    headers.append((name.lower(), value.strip(" ")))
                length = int(dict(headers).get("content-length", 0))
                body = self.rfile.read(length)
                if len(body) == length:
                    self.server.handler(Received(method, target, headers, body, self.connection))


def send(port, target="/v1/chat/completions", body=b"", headers=(), method="POST"):
    """Sends these headers and no others but the host and length. Returns the response, with its body unread.

    A list of bytes is sent piece by piece.
    """
    connection = send_only(port, target, body, headers, method)
    response = http.client.HTTPResponse(connection, method=method)
    with connection:  # The response keeps it open until it is closed itself.
        response.begin()
    return response


def send_only(port, target="/v1/chat/completions", body=b"", headers=(), method="POST"):
    """Returns the socket."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    pieces = body if isinstance(body, list) else [body]
    fields = [("host", "proxy"), *(headers.items() if isinstance(headers, dict) else headers)]
    if body and not {"content-length", "transfer-encoding"} & {name for name, _ in fields}:
        fields.append(("content-length", sum(map(len, pieces))))
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields)
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in [f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1"), *pieces]:
            connection.sendall(piece)
    except OSError:
        connection.close()
        raise
    return connection
