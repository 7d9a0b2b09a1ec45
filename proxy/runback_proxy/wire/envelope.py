"""What the APIs' codecs share: the fields around the messages, `data:` URLs, and results given as a list."""

import secrets
from collections.abc import Callable, Iterable, Sequence, Set
from typing import TypeVar

from runback_proxy.messages import Api, Message, Part, Reply, Request, Text, ToolSpec, Usage, Verbatim
from runback_proxy.wire.fields import identifier, mapping, present, string, without, wrong

T = TypeVar("T")

_REQUEST_KEYS = frozenset({"model", "stream"})
_REPLY_KEYS = frozenset({"id", "model", "usage", "error"})
_CUT_SHORT = {
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "content_filter",
    "refusal": "content_filter",
}
Layout = list[Verbatim | None]


def decode_each(decode: Callable[[Verbatim], T], items: object, field: str) -> list[T]:
    """Decodes a list, and says in an error which entry was at fault."""
    if items is None:
        return []
    if not isinstance(items, list):
        raise wrong(items, f"`{field}`", "a list")
    decoded: list[T] = []
    try:
        for item in items:
            if not isinstance(item, dict):
                raise wrong(item, "the entry", "an object")
            decoded.append(decode(item))
    except ValueError as error:
        raise ValueError(f"{field}[{len(decoded)}]: {error}") from None
    return decoded


def function_spec(function: Verbatim, schema_key: str = "parameters") -> ToolSpec:
    """The fields of a function, which all the APIs share."""
    name, schema, strict = function.get("name"), function.get(schema_key), function.get("strict")
    if not name or not isinstance(name, str):
        raise ValueError("a tool has no `name`")
    return ToolSpec(
        name,
        string(function.get("description"), "the `description` of a tool"),
        None if schema is None else mapping(schema, f"the `{schema_key}` of a tool"),
        strict if isinstance(strict, bool) else None,
    )


def unread_fields(function: Verbatim, read: Set[str]) -> Verbatim:
    """What `function_spec` does not keep: other fields, and those that were sent empty or null."""
    return {key: value for key, value in function.items() if key not in read or value in ("", None)}


def decoded_request(
    api: Api, body: Verbatim, messages: Iterable[Message], tools: Iterable[ToolSpec], read: Set[str]
) -> Request:
    """`read` names the fields that gave the messages and tools. The others become parameters."""
    model = string(body.get("model"), "`model`") or None
    parameters = without(body, _REQUEST_KEYS | read)
    return Request(api, model, tuple(messages), tuple(tools), parameters, bool(body.get("stream")))


def encoded_request(request: Request) -> Verbatim:
    # Servers refuse `stream_options` without `stream`.
    parameters = request.parameters if request.stream else without(request.parameters, {"stream_options"})
    return present(model=request.model, stream=request.stream or None) | parameters


def decoded_reply(
    api: Api,
    rest: Verbatim,
    choices: Iterable[Message],
    finish_reasons: Iterable[str],
    usage: Usage,
    error: str | None = None,
) -> Reply:
    """`rest` is the body without the fields that gave the choices."""
    reasons = tuple(finish_reasons)
    return Reply(
        tuple(choices),
        identifier(rest.get("id"), "`id`") or None,
        string(rest.get("model"), "`model`") or None,
        reasons if any(reasons) else (),
        usage,
        error,
        api=api,
        raw=without(rest, _REPLY_KEYS),
    )


def finish_reason(reply: Reply, index: int = 0) -> str:
    """Why a choice ended, in chat's words. Its content decides what it can, since it may have been edited."""
    given = reply.finish_reasons[index] if index < len(reply.finish_reasons) else ""
    if given in _CUT_SHORT:
        return _CUT_SHORT[given]
    if index < len(reply.choices) and reply.choices[index].tool_calls:
        return "function_call" if given == "function_call" else "tool_calls"
    return "stop"


def new_id(prefix: str) -> str:
    """Random, since SDKs take two items with one id for the same item."""
    return prefix + secrets.token_hex(12)


def total(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)


def data_url(media_type: str, data: str) -> str:
    return f"data:{media_type};base64,{data}"


def split_data_url(source: str) -> tuple[str, str] | None:
    """The media type and the base64 data, or None for any other source."""
    if not source.startswith("data:"):
        return None
    media_type, found, data = source[5:].partition(";base64,")
    return (media_type, data) if found else None


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://", "data:"))


def split_blocks(
    blocks: list[Verbatim], decode: Callable[[Verbatim], Part]
) -> tuple[str, list[Part], Layout]:
    """The text, the other parts, and a layout from which `join_blocks` makes the same list again."""
    parts = [decode(block) for block in blocks]
    texts = [part.text for part in parts if isinstance(part, Text)]
    # Nearly always there is one text, and then it is not kept twice.
    dropped = {"text"} if len(texts) == 1 else set()
    layout: Layout = [
        without(block, dropped) if isinstance(part, Text) else None
        for block, part in zip(blocks, parts, strict=True)
    ]
    return "\n".join(texts), [part for part in parts if not isinstance(part, Text)], layout


def join_blocks(
    text: str, others: Sequence[Verbatim], layout: Layout | None, text_type: str
) -> str | list[Verbatim]:
    if layout is not None:
        texts = [{"text": text} | block for block in layout if block is not None]
        # The result may have been edited since it was split.
        if "\n".join(block["text"] or "" for block in texts) == text and len(texts) + len(others) == len(
            layout
        ):
            next_text, next_other = iter(texts), iter(others)
            return [next(next_other if block is None else next_text) for block in layout]
    if not others:
        return text
    return [*([{"type": text_type, "text": text}] if text else []), *others]
