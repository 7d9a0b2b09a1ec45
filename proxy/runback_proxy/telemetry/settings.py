"""Where telemetry goes, from `--otlp` and the standard `OTEL_*` variables. This imports no OpenTelemetry.

A URL or a header may hold a key, so no message here repeats one.
"""

import base64
import math
import os
import re
from pathlib import Path
from typing import Literal, TypeAlias
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct

from runback_proxy.errors import RunbackError

Signal: TypeAlias = Literal["traces", "metrics"]
CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# How long a proxy that is stopping goes on sending spans.
DRAIN_SECONDS = 30.0
_GRPC_PORT = 4317
_HEADER = re.compile(r"([\w.!#$%&'*+^`|~-]+)[ \t]*=[ \t]*([\t -~]*)", re.ASCII)
_FILES = ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")


class Destination(Struct, frozen=True, kw_only=True):
    """A collector's endpoint for one signal.

    `name` is safe to print. `files` are the paths of the CA's certificate, the client's, and its key.
    """

    signal: Signal
    url: str
    name: str
    grpc: bool
    headers: dict[str, str]
    timeout: float
    gzip: bool
    files: tuple[str | None, str | None, str | None]


class Telemetry(Struct, frozen=True):
    """Where spans and metrics go. `content` says whether spans carry what was said."""

    traces: Destination | None
    metrics: Destination | None
    content: bool
    metric_interval: float


def load_telemetry(otlp: str | None) -> Telemetry | None:
    """None when nothing is to be sent. `otlp` is a collector's base URL, and wins over the variables."""
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return None
    traces, metrics = _destination("traces", otlp), _destination("metrics", otlp)
    if traces is None and metrics is None:
        return None
    content = _variable(CONTENT_VARIABLE).lower() in ("true", "1", "span_only", "span_and_event")
    interval = _positive("OTEL_METRIC_EXPORT_INTERVAL", 60_000) / 1000
    return Telemetry(traces, metrics, content, interval)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _name_of(signal: Signal, setting: str) -> str:
    """The signal's own variable if that is set, and otherwise the general one."""
    own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}"
    return own if _variable(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def _destination(signal: Signal, otlp: str | None) -> Destination | None:
    exporters = _variable(f"OTEL_{signal.upper()}_EXPORTER").lower() or "otlp"
    place = "--otlp" if otlp else _name_of(signal, "ENDPOINT")
    given = (otlp or _variable(place)).strip()
    if not given or "otlp" not in map(str.strip, exporters.split(",")):
        return None
    # A collector that takes JSON takes protobuf at the same address.
    protocol = _choice(_name_of(signal, "PROTOCOL"), "http/protobuf", "http/json", "grpc")
    if protocol == "grpc" and "://" not in given:
        plain = _variable(_name_of(signal, "INSECURE")).lower() == "true"
        given = f"{'http' if plain else 'https'}://{given}"
    url = _parse(given, place)
    grpc = protocol == "grpc" or (not protocol and url.port == _GRPC_PORT)
    if signal.upper() not in place:
        base = url.path.rstrip("/").removesuffix("/v1/traces")
        url = url._replace(path=f"{base}/v1/{signal}")
    headers = _basic_authorization(url) | _headers(_name_of(signal, "HEADERS"))
    url = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="")
    timeout = _positive(_name_of(signal, "TIMEOUT"), 10_000)
    authority, certificate, key = (_file(_name_of(signal, setting)) for setting in _FILES)
    return Destination(
        signal=signal,
        url=url.geturl(),
        name=f"{url.scheme}://{url.netloc}{' (gRPC)' if grpc else url.path}",
        grpc=grpc,
        headers=headers,
        # The standard says milliseconds, and OpenTelemetry's Python exporters have taught people seconds.
        timeout=timeout if timeout < 100 else timeout / 1000,
        gzip=_choice(_name_of(signal, "COMPRESSION"), "gzip", "none") == "gzip",
        files=(authority, certificate, key),
    )


def _parse(given: str, place: str) -> SplitResult:
    try:
        url = urlsplit(given)
        # An @ after the host is what is left of a password that held a slash.
        well_formed = url.hostname and url.port != 0 and "@" not in url.path and given.isprintable()
        if well_formed and url.scheme in ("http", "https") and " " not in given:
            return url
    except ValueError:
        pass
    raise RunbackError(f"{place}: expected the collector's URL, such as http://127.0.0.1:4318.")


def _basic_authorization(url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _headers(name: str) -> dict[str, str]:
    headers = {}
    for number, entry in enumerate(_variable(name).split(","), 1):
        if entry.strip():
            match = _HEADER.fullmatch(unquote(entry).strip())
            if match is None:
                raise RunbackError(f"{name}: entry {number} is not NAME=VALUE in ASCII.")
            headers[match[1].lower()] = match[2]
    return headers


def _choice(name: str, *choices: str) -> str:
    value = _variable(name).lower()
    if value and value not in choices:
        raise RunbackError(f"{name}: expected one of {', '.join(choices)}.")
    return value


def _positive(name: str, default: float) -> float:
    try:
        value = float(_variable(name) or default)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise RunbackError(f"{name}: expected a number of milliseconds above 0.")
    return value


def _file(name: str) -> str | None:
    path = _variable(name)
    if path and not (os.access(path, os.R_OK) and Path(path).is_file()):
        raise RunbackError(f"{name}: expected the path of a file that can be read.")
    return path or None
