"""Provider-neutral messages: the only shapes that code outside `wire` sees.

These Structs are also what the store and a suite's recordings hold, as JSON. A field may be added if it has
a default; a field or tag may not be renamed.

`raw`, wherever it appears, is what the neutral fields leave out (item ids, citations, cache markers), spelled
as `api` spells it. It is sent back to that API and to no other. Plain text and plain tool traffic have none.
"""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject

# Each is the name of a package under `wire/` that describes the API.
Api: TypeAlias = Literal["chat", "responses", "anthropic", "embeddings"]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
# A provider's own JSON, carried along unread so that it can be sent back intact.
Verbatim: TypeAlias = dict[str, Any]


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    """Words that were said."""

    text: str
    api: Api | None = None
    raw: Verbatim | None = None


class Refusal(Struct, frozen=True, omit_defaults=True, tag="refusal"):
    """A model's refusal, in an API that marks one apart from text."""

    text: str
    api: Api | None = None
    raw: Verbatim | None = None


class Reasoning(Struct, frozen=True, omit_defaults=True, tag="reasoning"):
    """A model's thinking. `raw` is its signed or encrypted form, which only `api` understands."""

    text: str
    api: Api
    raw: Verbatim | None = None


class Media(Struct, frozen=True, omit_defaults=True, tag="media"):
    """An image, sound or file. `source` is a URL, a `data:` URL or a provider's file id."""

    kind: Literal["image", "audio", "file"]
    source: str
    name: str | None = None
    api: Api | None = None
    raw: Verbatim | None = None


class ToolCall(Struct, frozen=True, omit_defaults=True, tag="tool_call"):
    """A model's request to run a tool.

    `arguments` is the text that the model wrote, which may be empty or broken JSON.
    """

    id: str
    name: str
    arguments: str
    provider_run: bool = False
    raw: Verbatim | None = None
    api: Api | None = None

    def parsed(self) -> JsonObject | None:
        """The arguments as an object. Empty text reads as `{}`; anything else that is no object, as None."""
        if not self.arguments.strip():
            return {}
        value = jsontext.parse_or_text(self.arguments)
        return value if isinstance(value, dict) else None


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="tool_result"):
    """What a tool returned.

    `is_error` is set only where the API has such a flag; most backends say so in `content`.
    """

    call_id: str
    content: str
    name: str | None = None
    is_error: bool = False
    provider_run: bool = False
    api: Api | None = None
    raw: Verbatim | None = None


class Opaque(Struct, frozen=True, tag="opaque"):
    """A part of a kind that has no neutral form."""

    api: Api
    raw: Verbatim


Part: TypeAlias = Text | Refusal | Reasoning | Media | ToolCall | ToolResult | Opaque


class Message(Struct, frozen=True, omit_defaults=True):
    """Whatever the API, one model reply is one `assistant` message and one result is one `tool` message.

    A tool that the provider ran has both its call and its result inside the reply. Images and files
    that came with a result follow it in its `tool` message.
    """

    role: Role
    parts: tuple[Part, ...]
    name: str | None = None
    api: Api | None = None
    raw: Verbatim | None = None

    @classmethod
    def of(cls, role: Role, text: str) -> "Message":
        return cls(role, (Text(text),))

    @property
    def text(self) -> str:
        """What was said, without reasoning or tool traffic."""
        return "".join(part.text for part in self.parts if isinstance(part, (Text, Refusal)))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the agent has to answer."""
        return [part for part in self.parts if isinstance(part, ToolCall) and not part.provider_run]


class ToolSpec(Struct, frozen=True, omit_defaults=True):
    """A tool offered to the model. `parameters` is a JSON Schema; `raw` defines any other kind of tool."""

    name: str
    description: str = ""
    parameters: Verbatim | None = None
    strict: bool | None = None
    provider_run: bool = False
    raw: Verbatim | None = None
    api: Api | None = None


class Usage(Struct, frozen=True, omit_defaults=True):
    """What a call is billed for. A count of None is unknown, never 0.

    `input_tokens` includes the cached ones, `output_tokens` the reasoning, and `cache_write_tokens` those
    kept for an hour. `tier` is None for the standard one. `extras` counts what has a fee on top of the
    tokens, such as `web_search`. `reported_cost` is the provider's own figure, in US dollars.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    tier: str | None = None
    extras: dict[str, int] | None = None
    reported_cost: float | None = None


class Request(Struct, frozen=True):
    """What a call asked. `parameters` holds the remaining settings, spelled as its API spells them."""

    api: Api
    model: str | None
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    parameters: Verbatim = {}
    stream: bool = False
    # History that the provider holds, in the Responses API.
    previous_response_id: str | None = None
    provider_conversation: str | None = None


class Reply(Struct, frozen=True):
    """What a call answered. `choices` has one message per `n`, and none after an error or for embeddings.

    `complete` is false when a stream stopped before its final event.
    """

    choices: tuple[Message, ...] = ()
    id: str | None = None
    model: str | None = None
    finish_reasons: tuple[str, ...] = ()
    usage: Usage = Usage()
    error: str | None = None
    complete: bool = True
    api: Api | None = None
    raw: Verbatim | None = None

    @property
    def message(self) -> Message | None:
        return self.choices[0] if self.choices else None
