"""The model APIs that the gateway forwards to."""

import base64
import ipaddress
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote, unquote_plus, urlsplit
from urllib.request import getproxies, proxy_bypass

from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_proxy.wire.codec import APIS, PROVIDERS

DEFAULT = "default"
SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|sig|pass|credential|^code$", re.IGNORECASE)
_VERSION = re.compile(r"/v\d[^/]*$")


class UpstreamTable(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[upstreams.NAME]` table."""

    url: str
    key_env: str | None = None
    key_header: str | None = None


class Upstream(Struct, frozen=True):
    """A server that the gateway forwards to.

    `origin` and `path` hold no credentials, and are all that is shown or recorded.

    `query` is added to every request. `key` is a header that replaces the client's credentials, and `via` the
    HTTP proxy that the environment names. `unversioned` is a base URL to which its SDK adds `/v1`.
    """

    origin: str
    path: str
    query: str = ""
    key: tuple[str, str] | None = None
    via: str | None = None
    unversioned: bool = False

    @property
    def url(self) -> str:
        return self.origin + self.path

    @property
    def holds_key(self) -> bool:
        return bool(self.key or (self.query and any(query_secrets(self.query))))

    def path_for(self, path: str) -> str:
        """`/v1/REST` goes below the base URL, and any other path, such as Azure's, beside its version."""
        if self.unversioned:
            # An agent whose base URL for the proxy ends in /v1 sends the version twice.
            return path[3:] if path.startswith("/v1/v1/") else path
        if path.startswith("/v1/") or path == "/v1":
            return self.path + path[3:] or "/"
        root = _VERSION.sub("", self.path)
        return path if path.startswith(root + "/") else root + path


def make_upstream(table: UpstreamTable, place: str) -> Upstream:
    """`place` says where the user wrote it. No message repeats the URL, which may hold a key."""
    try:
        parts = urlsplit(table.url.strip())
        host, _ = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise RunbackError(f"{place}: the URL's host or port is not valid.") from None
    if parts.scheme not in ("http", "https") or not host or " " in host:
        raise RunbackError(
            f"{place}: expected the agent's old base URL, starting with http:// or https://, "
            "such as https://api.openai.com/v1."
        )
    path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
    if any(api.converses and path.endswith(f"/{api.path}") for api in APIS.values()):
        raise RunbackError(f"{place}: give the base URL, such as https://api.openai.com/v1, not an endpoint.")
    authority = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
    key = None
    if table.key_env:
        key = _held_key(table.key_env, table.key_header or _key_header_of(host), place)
    elif parts.username or parts.password:
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        key = ("authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    via = None if is_loopback(host) or proxy_bypass(authority) else getproxies().get(parts.scheme)
    if via and "://" not in via:
        via = f"http://{via}"
    unversioned = not path and any(host.removesuffix(".") == each.unversioned_host for each in PROVIDERS)
    return Upstream(f"{parts.scheme}://{authority}", path, parts.query, key, via, unversioned)


def query_secrets(query: str) -> Iterator[str]:
    """The values in a query that may be credentials, as written and decoded."""
    for field in query.split("&"):
        name, _, value = field.partition("=")
        if SECRET_NAME.search(name):
            yield from {value, unquote_plus(value)}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _key_header_of(host: str) -> str:
    if host.endswith(".azure.com"):
        return "api-key"
    return next((each.key_header for each in PROVIDERS if host.endswith(f".{each.domain}")), "authorization")


def _held_key(variable: str, header: str, place: str) -> tuple[str, str]:
    key = os.environ.get(variable, "").strip()
    if not key:
        # People paste the key itself here, and it must not reach a log.
        named = variable if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable) else "that key_env names"
        raise RunbackError(f"{place}: the environment variable {named} is not set.")
    if not (key.isascii() and key.isprintable()):
        raise RunbackError(f"{place}: the key has characters that a header cannot hold.")
    if not re.fullmatch(r"[\w-]+", header, re.ASCII):
        raise RunbackError(f"{place}: key_header is not the name of a header.")
    header = header.lower()
    return header, f"Bearer {key}" if header == "authorization" else key
