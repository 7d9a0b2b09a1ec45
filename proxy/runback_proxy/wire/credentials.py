"""Credentials that travel in a request's body, for servers that the provider calls on the agent's behalf."""

from typing import Any

from msgspec.structs import replace

from runback_proxy.messages import Request

_SECRET_KEYS = frozenset(
    {"api_key", "authorization", "authorization_token", "authentication", "headers", "extra_headers"}
)
# Schemas, in which such a key names a property and holds no secret.
_SCHEMA_KEYS = frozenset({"properties", "$defs"})


def without_credentials(request: Request) -> Request:
    """The request as it may be stored: no token of an MCP server, no key for a router or a data source."""
    tools = tuple(
        replace(tool, raw=_cleaned(tool.raw)) if tool.provider_run else tool for tool in request.tools
    )
    return replace(request, tools=tools, parameters=_cleaned(request.parameters))


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item if key in _SCHEMA_KEYS else _cleaned(item)
            for key, item in value.items()
            if key not in _SECRET_KEYS
        }
    return value
