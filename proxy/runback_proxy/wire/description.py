"""What Runback has to know about a model API.

To add an API, make a package under `wire/` whose `API` is a `ModelApi`, and add the package's name to
`messages.Api`. The gateway, the recorder, tracing and replay all ask the description.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from runback_proxy.messages import Reply, Request, ToolSpec, Verbatim
from runback_proxy.wire.fields import without

T = TypeVar("T")

_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def unchanged(value: T) -> T:
    return value


@dataclass(frozen=True, kw_only=True)
class Provider:
    """The maker of an API, and how its SDKs address and sign a call. Header names are in lower case."""

    # As OpenTelemetry's `gen_ai.provider.name` has it.
    name: str
    domain: str
    # The variables from which the SDKs take the key and the base URL.
    key_variable: str
    url_variable: str
    # In `authorization`, the key is sent as a bearer token.
    key_header: str = "authorization"
    fixed_headers: Mapping[str, str] = field(default_factory=dict)
    # Headers that switch features on. The sandbox passes them on.
    feature_headers: tuple[str, ...] = ()
    # A host whose base URL has no `/v1`, because the SDKs add that themselves.
    unversioned_host: str | None = None


@dataclass(frozen=True)
class Setting:
    """Where an API keeps a generation setting, as keys joined by dots, and how it spells the value.

    `read` gives the neutral value and `write` takes it. Either gives None for a value that cannot cross.
    """

    place: str
    read: Callable[[Any], Any] = unchanged
    write: Callable[[Any], Any] = unchanged


@dataclass(frozen=True, kw_only=True)
class Streaming:
    """An API's replies as server-sent events."""

    decode: Callable[[bytes], Reply]
    encode: Callable[[Reply], list[bytes]]
    encode_error: Callable[[str], bytes]
    # At most 40 bytes of the last event. Include a quote or a line end, so that it cannot occur in a string.
    final_event: re.Pattern[bytes]
    # Whether a stream that is asked for with these parameters says how many tokens it used.
    reports_usage: Callable[[Verbatim], bool] = lambda _: True


@dataclass(frozen=True, kw_only=True)
class CacheMarkers:
    """How a request marks the end of what the provider is to cache."""

    keys: tuple[str, ...] = ()
    text_type: str = "text"
    # The field of a tool's result whose text holds the marker. None if the result holds it itself.
    result_field: str | None = None


@dataclass(frozen=True, kw_only=True)
class ModelApi:
    """One model API. Its decoders raise `ValueError`, and nothing else, for a body that they cannot read."""

    title: str
    provider: Provider
    # Below the base URL. With one of `not_under` two segments earlier, it is another route of the same name.
    path: str
    not_under: tuple[str, ...] = ()
    # Where Azure's dated API wants the name of the deployment.
    azure_deployment: Literal["path", "model"] | None = None

    decode_request: Callable[[Verbatim], Request]
    encode_request: Callable[[Request], Verbatim]
    decode_reply: Callable[[Verbatim], Reply]
    encode_reply: Callable[[Reply], Verbatim]
    encode_error: Callable[[str], Verbatim]
    streaming: Streaming | None = None
    # Headers that hold a list and are recorded, each with the parameter that it is kept as.
    recorded_headers: Mapping[str, str] = field(default_factory=dict)

    # False if a reply has no message, so that a call is no part of a dialogue.
    converses: bool = True
    # The provider stores each call unless told not to, and a later one may name it in place of a history.
    keeps_history: bool = False
    # The system prompt is one of the messages, and has no field of its own.
    system_in_messages: bool = False
    # The request's list of messages, if each means the same whatever is around it. They are then cached.
    message_list: str | None = None

    # By the names that `chat` gives them. A setting crosses between two APIs that both have it. The neutral
    # `tool_choice` is a `ToolChoice`, `format` is what `read_format` gives, and `stop` is a list.
    settings: Mapping[str, Setting] = field(default_factory=dict)
    older_names: Mapping[str, str] = field(default_factory=dict)
    # Values for the parameters that a request must have.
    required: Verbatim = field(default_factory=dict)
    # Mends parameters that were translated one by one.
    after_translation: Callable[[Verbatim], Verbatim] = unchanged
    # The `tool_choice` that lets the model answer in words, with the other limits of the given one.
    free_choice: Callable[[Any], object] = lambda _: "auto"
    cache_markers: CacheMarkers = CacheMarkers()

    # Makes another API's tool mean the same in this one.
    adopt_tool: Callable[[ToolSpec], ToolSpec] = unchanged
    # Takes out of a replayed history what the provider would refuse.
    sendable: Callable[[Request], Request] = unchanged
    # Of the tools that the agent runs, the types that a world can answer. None is all of them.
    answerable_tools: tuple[str, ...] | None = None
    # The parameter that names a prompt, with its tools, that is kept at the provider.
    stored_prompt: str | None = None


class ToolChoice(NamedTuple):
    """A `tool_choice` in no API's spelling.

    `mode` is `auto`, `none` or `required`, and `names` are the tools that the choice is limited to.
    """

    mode: str | None
    names: list[str]

    @property
    def forced(self) -> str | None:
        """The one tool that the model has to call."""
        return self.names[0] if self.mode == "required" and len(self.names) == 1 else None


def read_choice(choice: object) -> ToolChoice:
    """Reads OpenAI's and Anthropic's spellings alike, since gateways take either."""
    if not isinstance(choice, dict):
        return ToolChoice(_MODES.get(str(choice)), [])
    kind = str(choice.get("type"))
    if kind == "allowed_tools":
        allowed = choice.get(kind) if isinstance(choice.get(kind), dict) else choice
        tools = value_at(allowed, "tools")
        names = [name for tool in tools if (name := _named(tool))] if isinstance(tools, list) else []
        return ToolChoice(_MODES.get(str(value_at(allowed, "mode"))), names)
    name = _named(choice)
    return ToolChoice(_MODES.get(kind, "required"), [name] if name else [])


def read_format(given: object) -> Verbatim | None:
    """An output format with `type`, and for `json_schema` with `name` and `schema` beside it."""
    if not isinstance(given, dict) or given.get("type") not in ("json_schema", "json_object"):
        return None
    if given["type"] == "json_object":
        return given
    nested = given.get("json_schema")
    described = nested if isinstance(nested, dict) else given
    return {"type": "json_schema", "name": "response"} | without(described, {"type"})


def read_stop(given: object) -> object:
    return [given] if isinstance(given, str) else given


def value_at(parameters: Any, place: str) -> Any:
    for key in place.split("."):
        parameters = parameters.get(key) if isinstance(parameters, dict) else None
    return parameters


def _named(tool: object) -> str | None:
    name = value_at(tool, "name") or value_at(tool, "function.name") or value_at(tool, "custom.name")
    return name if isinstance(name, str) else None
