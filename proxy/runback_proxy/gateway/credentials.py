"""Keeping a request's credentials out of its recording.

Headers and the query are recorded only by a list of harmless names. What is left is the bodies: an upstream
may quote a key in its error, and an agent's tool may print one.
"""

import base64
import contextlib
import re
from collections.abc import Iterator
from urllib.parse import quote

from runback_proxy.gateway.routing import KEY_HEADERS, Route
from runback_proxy.gateway.upstreams import SECRET_NAME, query_secrets
from runback_proxy.wire.compression import decompress

_REMOVED = b"[credential]"
_KEY_HEADERS = {name.decode() for name in KEY_HEADERS}
# Local servers take keys such as "none" or "ollama", which must not be cut out of what people said.
_SHORTEST_IN_CONTENT = 16
_SHORTEST_IN_ERROR = 6
# Decompressing more than this would hold up other calls.
_MAX_INFLATED = 4 << 20
# OpenAI quotes both ends of a wrong key around a row of stars.
_KEY_SHAPE = re.compile(rb"\bsk-[\w*-]{8,}")


def keys_of(route: Route) -> list[bytes]:
    """The credentials to remove from a request, and from a response that succeeded."""
    held = route.upstream.key
    values = [v for name, v in route.headers if name in _KEY_HEADERS or (held and name == held[0])]
    keys = [value.rpartition(" ")[2] for value in values]
    if route.query:
        keys += query_secrets(route.query)
    return [key.encode() for key in keys if len(key) >= _SHORTEST_IN_CONTENT]


def clean(body: bytes, headers: dict[str, str], keys: list[bytes]) -> bytes:
    """The body without the keys. If it had to be decompressed for that, `headers` loses the encoding."""
    if keys and "content-encoding" in headers:
        plain = _plain(body, headers["content-encoding"]) if len(body) <= _MAX_INFLATED // 16 else None
        if plain is None or not any(key in plain for key in keys):
            return body
        body = plain
        del headers["content-encoding"]
    return _remove(body, keys)


def clean_error(body: bytes, headers: dict[str, str], route: Route) -> bytes:
    """An error may echo the whole request, so anything that could be a credential goes, in any spelling.

    The result is never compressed, and is empty if the body could not be read.
    """
    body = _plain(body, headers.pop("content-encoding", "")) or b""
    secrets = set(query_secrets(route.query))
    for header in route.headers:
        if SECRET_NAME.search(header[0]) or header == route.upstream.key:
            secrets.update(_header_secrets(header[1]))
    spellings = {
        spelling.encode()
        for secret in secrets
        if len(secret) >= _SHORTEST_IN_ERROR
        for spelling in (secret, quote(secret, safe=""), secret.replace("/", "\\/"))
    }
    return _KEY_SHAPE.sub(_REMOVED, _remove(body, sorted(spellings, key=len, reverse=True)))


def _remove(body: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        body = body.replace(secret, _REMOVED)
    return body


def _plain(body: bytes, encoding: str) -> bytes | None:
    try:
        return decompress(body, encoding, _MAX_INFLATED)
    except ValueError:
        return None


def _header_secrets(value: str) -> Iterator[str]:
    scheme, _, last = value.rpartition(" ")
    yield last
    yield from (cookie.partition("=")[2] for cookie in value.split(";"))
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield from base64.b64decode(last).decode().split(":", 1)
