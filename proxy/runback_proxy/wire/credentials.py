"""Credentials that travel in a request's body, for servers that the provider calls on the agent's behalf."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from runback_proxy.messages import Message, Opaque, Request, ToolSpec
from runback_proxy.traffic import Conversation

T = TypeVar("T", Request, Conversation)

_SECRET_KEYS = frozenset(
    {"api_key", "authorization", "authorization_token", "authentication", "headers", "extra_headers"}
    | {"domain_secrets", "connection_string"}
)
# Schemas, in which such a key names a property and holds no secret.
_SCHEMA_KEYS = frozenset({"properties", "$defs"})
# Some MCP hosts put the key in the path, so only a segment that is a plain word or a version is kept.
_PLAIN_SEGMENT = re.compile(r"([a-z]{0,12}[-_.]?){1,2}|v\d{1,2}")
REMOVED = "REMOVED"


def without_credentials(sent: T) -> T:
    """A request or conversation as it may be stored: no token of an MCP server, no key for a data source."""
    tools = tuple(replace(tool, raw=_cleaned(tool.raw)) if _is_hosted(tool) else tool for tool in sent.tools)
    return replace(sent, tools=tools, parameters=_cleaned(sent.parameters), messages=_messages(sent.messages))


def _is_hosted(tool: ToolSpec) -> bool:
    return tool.provider_run and tool.raw is not None


def _messages(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """In the Responses API, an item of the input can define tools too."""
    if not any(_defines_tools(part) for message in messages for part in message.parts):
        return messages
    return tuple(replace(message, parts=tuple(_parts(message))) for message in messages)


def _parts(message: Message) -> Iterable[Any]:
    return (replace(p, raw=_cleaned(p.raw)) if _defines_tools(p) else p for p in message.parts)


def _defines_tools(part: object) -> bool:
    return type(part) is Opaque and "tools" in part.raw


def _cleaned(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, dict):
        return {
            name: item if name in _SCHEMA_KEYS else _cleaned(item, name)
            for name, item in value.items()
            if name not in _SECRET_KEYS
        }
    return _plain_url(value) if isinstance(value, str) and key.endswith(("url", "endpoint")) else value


def _plain_url(url: str) -> str:
    """The URL with no login, no query, and nothing in its path that could be a key."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return REMOVED
    if not parts.netloc:
        return url
    path = "/".join(each if _PLAIN_SEGMENT.fullmatch(each) else REMOVED for each in parts.path.split("/"))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
