"""One attempt to hand a request to a collector, over HTTP or gRPC.

OpenTelemetry's exporters say only that an export failed, and we must know whether to wait or to move on.
"""

import gzip
import os
import ssl
from pathlib import Path
from typing import Literal, Protocol, TypeAlias
from urllib.parse import urlsplit

from runback_proxy.errors import RunbackError
from runback_proxy.telemetry.settings import Destination

Blame: TypeAlias = Literal[
    "outage",  # Nothing is wrong with the request. A bad key counts, since somebody will mend it.
    "address",  # The collector does not take this signal here.
    "request",  # It will never take this request.
    "unclear",  # It broke down, perhaps over this request.
]
_HTTP_BLAME: dict[int, Blame] = {
    **dict.fromkeys((400, 413, 422), "request"),
    **dict.fromkeys((404, 405, 415, 501), "address"),
    500: "unclear",
}
_GRPC_BLAME: dict[str, Blame] = {
    "INVALID_ARGUMENT": "request",
    "UNIMPLEMENTED": "address",
    "INTERNAL": "unclear",
    "UNKNOWN": "unclear",
}
_GRPC_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}


class NotAccepted(RunbackError):
    """The message has none of the collector's own words, which may repeat a key or a customer's."""

    def __init__(self, destination: Destination, blame: Blame, cause: str) -> None:
        super().__init__(f"The collector at {destination.name} {cause}.")
        self.blame = blame


class Transport(Protocol):
    """A connection to a collector."""

    def send(self, request: bytes) -> bytes:
        """Gives the response, or raises `NotAccepted`."""
        ...

    def close(self) -> None: ...


def connect(destination: Destination) -> Transport:
    try:
        return _Grpc(destination) if destination.grpc else _Http(destination)
    except OSError:
        raise RunbackError("Cannot load the certificates that the OTEL_* variables name.") from None


class _Http:
    """OTLP over HTTP."""

    def __init__(self, destination: Destination) -> None:
        import httpx

        self._destination = destination
        authority, certificate, key = destination.files
        tls = ssl.create_default_context(cafile=authority) if authority else httpx.create_ssl_context()
        if certificate:
            tls.load_cert_chain(certificate, key)
        headers = {"user-agent": "runback", **destination.headers, "content-type": "application/x-protobuf"}
        headers |= {"content-encoding": "gzip"} if destination.gzip else {}
        self._client = httpx.Client(headers=headers, timeout=destination.timeout, verify=tls)

    def send(self, request: bytes) -> bytes:
        import httpx

        destination = self._destination
        body = gzip.compress(request, 1) if destination.gzip else request
        try:
            response = self._client.post(destination.url, content=body)
        except httpx.TimeoutException:
            raise NotAccepted(destination, "outage", f"did not answer in {destination.timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise NotAccepted(destination, "outage", _unreachable(str(error))) from None
        status = response.status_code
        if not response.is_success:
            cause = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
            raise NotAccepted(destination, _HTTP_BLAME.get(status, "outage"), cause)
        if response.content and "html" in response.headers.get("content-type", ""):
            raise NotAccepted(
                destination, "address", "answered with a web page, so it is not an OTLP address"
            )
        return response.content

    def close(self) -> None:
        self._client.close()


class _Grpc:
    """OTLP over gRPC."""

    def __init__(self, destination: Destination) -> None:
        # Its core would log every failed handshake.
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
        import grpc

        self._destination = destination
        url = urlsplit(destination.url)
        compression = grpc.Compression.Gzip if destination.gzip else grpc.Compression.NoCompression
        # By default a channel may wait two minutes before it sees that the collector is back.
        options = [("grpc.max_reconnect_backoff_ms", 2000)]
        if url.scheme == "http":
            self._channel = grpc.insecure_channel(url.netloc, options, compression)
        else:
            authority, certificate, key = (
                Path(path).read_bytes() if path else None for path in destination.files
            )
            credentials = grpc.ssl_channel_credentials(authority, key, certificate)
            self._channel = grpc.secure_channel(url.netloc, credentials, options, compression)
        method = _GRPC_METHODS[destination.signal]
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(method)

    def send(self, request: bytes) -> bytes:
        import grpc

        destination = self._destination
        try:
            response: bytes = self._export(request, destination.timeout, tuple(destination.headers.items()))
        except grpc.RpcError as error:
            code = error.code().name
            too_large = code == "RESOURCE_EXHAUSTED" and "larger than max" in (error.details() or "")
            blame = "request" if too_large else _GRPC_BLAME.get(code, "outage")
            cause = (
                _unreachable(error.details() or "") if code == "UNAVAILABLE" else f"gave the status {code}"
            )
            raise NotAccepted(destination, blame, cause) from None
        return response

    def close(self) -> None:
        self._channel.close()


def _unreachable(error: str) -> str:
    return "has a certificate that is not trusted" if "CERTIFICATE_VERIFY" in error else "is out of reach"
