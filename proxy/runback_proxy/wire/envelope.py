"""What requests and replies have in common across the APIs, around their messages."""

import secrets
from collections.abc import Callable, Iterable, Set
from typing import TypeVar

from runback_proxy.messages import Api, Message, Reply, Request, ToolSpec, Usage, Verbatim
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
