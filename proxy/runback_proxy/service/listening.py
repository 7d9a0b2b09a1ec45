"""Opening the socket that a server listens on."""

import errno
import os
import socket

from runback_proxy.errors import RunbackError


def listen(host: str, port: int, *, reuse_port: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096, reuse_port=reuse_port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise RunbackError(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from None
        reason = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "unknown host"
        raise RunbackError(f"Cannot listen on {host}, port {port}: {reason}.") from None
