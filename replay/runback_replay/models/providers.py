"""What model providers expect of a call: its URL, its headers, and whose key it carries."""

import re
import urllib.request
from functools import cache
from urllib.parse import quote, urlsplit

import httpx

from runback_proxy.errors import RunbackError
from runback_proxy.gateway.upstreams import is_loopback
from runback_proxy.messages import Api
from runback_proxy.wire.codec import APIS, COMMON_API, PROVIDERS
from runback_replay.basics.variables import own_variable

TITLES = {name: api.title for name, api in APIS.items()}
OPENAI_KEY, AZURE_KEY = APIS[COMMON_API].provider.key_variable, "AZURE_OPENAI_API_KEY"
# Each usual key, with its provider's domain and the variable in which a team names its own gateway for it.
_HOMES = {
    **{each.key_variable: (each.domain, each.url_variable) for each in PROVIDERS},
    AZURE_KEY: ("azure.com", "AZURE_OPENAI_ENDPOINT"),
}
_AZURE_HOST = re.compile(r"\.azure(\.(com|us|cn)|-api\.net)$")
_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)$")


def host_of(url: str) -> str:
    """The host with its port, which tells two servers on one machine apart."""
    return urlsplit(url).netloc.lower()


def is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def is_home(variable: str, url: str) -> bool:
    """Whether `url` is where the key in this usual variable belongs."""
    domain, _ = _HOMES[variable]
    return (urlsplit(url).hostname or "").endswith(f".{domain}") or host_of(url) == named_home(variable)


def named_home(variable: str) -> str:
    """The host that the environment gives for this usual variable's key. Empty when it gives none."""
    try:
        return host_of(own_variable(_HOMES[variable][1]).strip())
    except ValueError:
        return ""


def is_azure(url: str) -> bool:
    parts = urlsplit(url)
    return bool(
        _AZURE_HOST.search(parts.hostname or "") or "api-version=" in parts.query or deployment_in(url)
    )


def deployment_in(url: str) -> str | None:
    found = _DEPLOYMENT.match(urlsplit(url).path.rstrip("/"))
    return found[2] if found else None


@cache
def model_url(base_url: str, api: Api, model: str | None) -> httpx.URL:
    """Azure's dated API has chat under a deployment, named like the model, and Responses outside it."""
    parts = urlsplit(base_url)
    path = parts.path.rstrip("/")
    deployment = APIS[api].azure_deployment
    if deployment == "model":
        path = _DEPLOYMENT.sub(r"\1", path)
    elif deployment == "path" and model and path.endswith("/openai") and "api-version=" in parts.query:
        path += f"/deployments/{quote(model, safe='')}"
    return route_url(parts._replace(path=path).geturl(), APIS[api].path)


def route_url(base_url: str, target: str) -> httpx.URL:
    parts, (path, _, query) = urlsplit(base_url), target.partition("?")
    base = parts.path.rstrip("/") or "/v1" * any(
        parts.hostname == each.unversioned_host for each in PROVIDERS
    )
    query = "&".join(filter(None, (parts.query, query)))
    return httpx.URL(parts._replace(path=f"{base}/{path}", query=query).geturl())


def call_headers(base_url: str, api: Api, key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json", "user-agent": "runback", "x-runback-replay": "1"}
    provider = APIS[api].provider
    headers |= provider.fixed_headers
    if not key:
        return headers
    if provider.key_header != "authorization":
        return headers | {provider.key_header: key}
    # Azure takes a key in its own header, and an Entra token, which is a JWT, as a bearer alone.
    azure = {"api-key": key} if is_azure(base_url) and not key.startswith("eyJ") else {}
    return headers | {"authorization": f"Bearer {key}"} | azure


def proxy_for(base_url: str) -> httpx.Proxy | None:
    """The HTTP proxy that the environment names. Like curl, it takes a bare `host:port`."""
    parts = urlsplit(base_url)
    if is_local(base_url) or urllib.request.proxy_bypass(parts.hostname or ""):
        return None
    named = urllib.request.getproxies().get(parts.scheme, "").strip()
    if not named:
        return None
    try:
        proxy = httpx.Proxy(named if "://" in named else f"http://{named}")
    except (ValueError, httpx.InvalidURL):
        proxy = None
    if proxy is None or proxy.url.scheme not in ("http", "https"):
        raise RunbackError(f"{parts.scheme.upper()}_PROXY must be host:port, or an http:// or https:// URL.")
    return proxy
