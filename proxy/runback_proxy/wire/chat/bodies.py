"""Whole requests and replies of Chat Completions."""

from collections.abc import Iterable

from msgspec.structs import replace

from runback_proxy.messages import Media, Message, Reply, Request, Usage, Verbatim
from runback_proxy.wire.chat import messages as chat_messages
from runback_proxy.wire.chat.messages import LEGACY
from runback_proxy.wire.envelope import (
    decode_each,
    decoded_reply,
    decoded_request,
    encoded_request,
    finish_reason,
    function_spec,
    new_id,
    total,
)
from runback_proxy.wire.fields import error_text, mapping, mappings, native, present, string, without
from runback_proxy.wire.usage import decode_openai

_REQUEST_KEYS = frozenset({"messages", "tools", "functions"})
_USAGE_KEYS = ("prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details")
# Servers write these in a reply and refuse them in a request.
_REPLY_ONLY = frozenset({"annotations", "executed_tools", "images"})


def decode_request(body: Verbatim) -> Request:
    if body.get("messages") is None:
        raise ValueError("the request has no `messages`")
    messages = decode_each(chat_messages.decode_message, body["messages"], "messages")
    tools = decode_each(chat_messages.decode_tool, body.get("tools"), "tools")
    for function in decode_each(function_spec, body.get("functions"), "functions"):
        tools.append(replace(function, api="chat", raw={"type": LEGACY}))
    return decoded_request("chat", body, messages, tools, _REQUEST_KEYS)


def encode_request(request: Request) -> Verbatim:
    body = encoded_request(request) | {"messages": _sendable(request.messages)}
    for tool in request.tools:
        if native(tool, "chat").get("type") == LEGACY:
            body.setdefault("functions", []).append(chat_messages.encode_tool(tool)["function"])
        elif tool.api == "chat" or not tool.provider_run:
            body.setdefault("tools", []).append(chat_messages.encode_tool(tool))
    return body


def _sendable(messages: Iterable[Message]) -> list[Verbatim]:
    sent: list[Verbatim] = []
    # Chat takes only text from a tool, so another API's media follows the results as the user's.
    attached: list[Media] = []

    def attach() -> None:
        if attached:
            sent.append(chat_messages.encode_message(Message("user", tuple(attached))))
            attached.clear()

    for message in messages:
        if message.role != "tool":
            attach()
        elif media := [part for part in message.parts if isinstance(part, Media) and part.api != "chat"]:
            attached += media
            message = replace(message, parts=tuple(part for part in message.parts if part not in media))
        raw = without(chat_messages.encode_message(message), _REPLY_ONLY)
        if isinstance(raw.get("audio"), dict):
            raw["audio"] = {"id": raw["audio"].get("id")}
        if raw.get("content") is None and not any(map(raw.get, ("tool_calls", "function_call", "audio"))):
            if message.role in ("system", "user"):
                continue
            raw["content"] = raw.get("refusal") or ""
        sent.append(raw)
    attach()
    return sent


def decode_reply(body: Verbatim) -> Reply:
    if body.get("choices") is None and not body.get("error"):
        raise ValueError("the reply has no `choices`")
    choices = mappings(body.get("choices"), "`choices`")
    error = body.get("error") or next((choice["error"] for choice in choices if choice.get("error")), None)
    return decoded_reply(
        "chat",
        without(body, {"choices"}),
        [_decode_choice(choice) for choice in choices],
        [string(choice.get("finish_reason"), "`finish_reason`") for choice in choices],
        _decode_usage(body, choices),
        error_text(error) if error else None,
    )


def _decode_choice(choice: Verbatim) -> Message:
    message = mapping(choice.get("message"), "the `message` of a choice")
    # Replies are padded with empty fields that say nothing, and that other servers refuse when sent back.
    said = {
        key: value for key, value in message.items() if value or (key == "reasoning_content" and value == "")
    }
    said |= {"role": "assistant", "content": message.get("content")}
    if isinstance(legacy := said.get("function_call"), dict) and not legacy.get("name"):
        del said["function_call"]
    if "tool_calls" in said:
        said["tool_calls"] = [
            without(call, {"index"}) for call in mappings(said["tool_calls"], "`tool_calls`")
        ]
    return chat_messages.decode_message(said)


def _decode_usage(body: Verbatim, choices: list[Verbatim]) -> Usage:
    extras = {}
    # OpenAI's search models have a fee for each call, which their usage does not show.
    if isinstance(model := body.get("model"), str) and ("-search-preview" in model or "-search-api" in model):
        extras["web_search"] = 1
    for choice in choices:
        # Groq lists the tools that it ran, and bills for them apart.
        if isinstance(ran := choice["message"].get("executed_tools"), list) and ran:
            extras["hosted_tool"] = extras.get("hosted_tool", 0) + len(ran)
    return decode_openai(body.get("usage"), _USAGE_KEYS, body.get("service_tier"), extras)


def encode_reply(reply: Reply) -> Verbatim:
    choices = [
        {
            "index": index,
            "message": {"content": None} | chat_messages.encode_message(message),
            "finish_reason": finish_reason(reply, index),
        }
        for index, message in enumerate(reply.choices)
    ]
    return {
        "created": 0,
        **native(reply, "chat"),
        "id": reply.id or new_id("chatcmpl-"),
        "object": "chat.completion",
        "model": reply.model or "",
        "choices": choices,
        **present(usage=_encode_usage(reply.usage)),
    }


def _encode_usage(usage: Usage) -> Verbatim | None:
    if usage == Usage():
        return None
    cached = present(cached_tokens=usage.cache_read_tokens, cache_write_tokens=usage.cache_write_tokens)
    return present(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=total(usage),
        prompt_tokens_details=cached or None,
        completion_tokens_details=present(reasoning_tokens=usage.reasoning_tokens) or None,
        cost=usage.reported_cost,
    )
