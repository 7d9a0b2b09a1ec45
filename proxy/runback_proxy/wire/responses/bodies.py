"""Whole requests and replies of the Responses API."""

from collections.abc import Iterable

from msgspec.structs import replace

from runback_proxy.messages import Message, Reply, Request, ToolCall, ToolSpec, Usage, Verbatim
from runback_proxy.wire.envelope import (
    decode_each,
    decoded_reply,
    decoded_request,
    encoded_request,
    finish_reason,
    function_spec,
    new_id,
    total,
    unread_fields,
)
from runback_proxy.wire.fields import count, error_text, json_text, mappings, native, present, string, without
from runback_proxy.wire.responses import items as responses_items
from runback_proxy.wire.usage import decode_openai

_REQUEST_KEYS = frozenset({"input", "instructions", "tools", "previous_response_id", "conversation"})
_FUNCTION_KEYS = frozenset({"type", "name", "description", "parameters", "strict"})
_AGENT_TOOLS = ("custom", "computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
_USAGE_KEYS = ("input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def decode_request(body: Verbatim) -> Request:
    instructions, given = string(body.get("instructions"), "`instructions`"), body.get("input")
    messages = [Message.of("system", instructions)] if instructions else []
    messages += [Message.of("user", given)] if isinstance(given, str) else responses_items.decode_input(given)
    tools = [tool for each in decode_each(_decode_tools, body.get("tools"), "tools") for tool in each]
    request = decoded_request("responses", body, messages, tools, _REQUEST_KEYS)
    held = body.get("conversation")
    return replace(
        request,
        previous_response_id=string(body.get("previous_response_id"), "`previous_response_id`") or None,
        provider_conversation=string(held.get("id") if isinstance(held, dict) else held, "`conversation`")
        or None,
    )


def _decode_tools(tool: Verbatim) -> list[ToolSpec]:
    """A namespace gives one tool for each of its members."""
    if tool.get("type") != "namespace":
        return [_decode_tool(without(tool, {"in_namespace"}) if "in_namespace" in tool else tool)]
    group = {"in_namespace": without(tool, {"tools"})}
    return [_decode_tool(member | group) for member in mappings(tool.get("tools"), "`tools`")]


def _decode_tool(tool: Verbatim) -> ToolSpec:
    kind = string(tool.get("type"), "the `type` of a tool") or "function"
    if kind == "function":
        spec = function_spec(tool)
        rest = unread_fields(tool, _FUNCTION_KEYS)
        return replace(spec, api="responses", raw=rest) if rest else spec
    hosted = "container" in json_text(tool.get("environment"))
    agent_run = tool.get("execution") == "client" or (kind in _AGENT_TOOLS and not hosted)
    spec = function_spec({"name": tool.get("server_label") or kind.removesuffix("_use_preview")} | tool)
    return replace(spec, provider_run=not agent_run, api="responses", raw=tool)


def encode_request(request: Request) -> Verbatim:
    messages, instructions = request.messages, None
    if messages and messages[0].role == "system" and not native(messages[0], "responses"):
        messages, instructions = messages[1:], messages[0].text
    return encoded_request(request) | present(
        instructions=instructions,
        input=responses_items.encode_input(messages),
        tools=_encode_tools(request.tools) or None,
        previous_response_id=request.previous_response_id,
        conversation=request.provider_conversation,
    )


def _encode_tools(tools: Iterable[ToolSpec]) -> list[Verbatim]:
    encoded: list[Verbatim] = []
    for tool in tools:
        raw = native(tool, "responses")
        if tool.provider_run and not raw:
            continue
        spelled = without(raw, {"in_namespace"})
        if "type" not in raw:
            spelled |= present(type="function", name=tool.name, description=tool.description or None)
            spelled |= present(parameters=tool.parameters, strict=tool.strict)
        if "in_namespace" not in raw:
            encoded.append(spelled)
        elif encoded and without(encoded[-1], {"tools"}) == raw["in_namespace"]:
            encoded[-1]["tools"].append(spelled)
        else:
            encoded.append(raw["in_namespace"] | {"tools": [spelled]})
    return encoded


def decode_reply(body: Verbatim) -> Reply:
    status, error = string(body.get("status"), "`status`"), body.get("error")
    if body.get("output") is None and not error and not status:
        raise ValueError("the reply has no `output`")
    message = responses_items.decode_output(body.get("output"))
    details = body.get("incomplete_details")
    reason = string(details.get("reason"), "`reason`") if isinstance(details, dict) else ""
    failed = bool(error) or status in ("failed", "cancelled")
    # A background response is only a receipt until it is fetched.
    answered = bool(message.parts) or not (failed or status in ("queued", "in_progress"))
    return decoded_reply(
        "responses",
        without(body, {"output", "output_text", "status", "incomplete_details"}),
        [message] if answered else [],
        [reason or status] if answered else [],
        _decode_usage(body, message),
        error_text(error or f"the response ended as {status}") if failed else None,
    )


def _decode_usage(body: Verbatim, message: Message) -> Usage:
    extras: dict[str, int] = {}
    for part in message.parts:
        if isinstance(part, ToolCall) and part.provider_run and (name := _fee_for(part.raw or {})):
            extras[name] = extras.get(name, 0) + 1
    if extras.get("web_search"):
        searches = count(body, "tool_usage", "web_search", "num_requests") or extras["web_search"]
        del extras["web_search"]
        # The preview tool has a higher fee on a model that does not reason.
        preview = '"web_search_preview' in json_text(body.get("tools"))
        reasoned = count(body, "usage", "output_tokens_details", "reasoning_tokens")
        extras["web_search_preview" if preview and not reasoned else "web_search"] = searches
    return decode_openai(body.get("usage"), _USAGE_KEYS, body.get("service_tier"), extras)


def _fee_for(item: Verbatim) -> str | None:
    """The name of the fee for a tool that the provider ran. None for one that costs only its tokens."""
    kind, action = str(item.get("type")).removesuffix("_call"), item.get("action")
    reads_a_page = isinstance(action, dict) and action.get("type") in ("open_page", "find_in_page", "find")
    return None if kind in ("mcp", "tool_search") or (kind == "web_search" and reads_a_page) else kind[:40]


def encode_reply(reply: Reply) -> Verbatim:
    items = responses_items.encode_output(reply.message) if reply.message else []
    reason = _INCOMPLETE.get(finish_reason(reply))
    return {
        "created_at": 0,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        **native(reply, "responses"),
        "id": reply.id or new_id("resp_"),
        "object": "response",
        "model": reply.model or "",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": [_as_output(item) for item in items],
        "usage": _encode_usage(reply.usage),
    }


def _as_output(item: Verbatim) -> Verbatim:
    """A reply's items need the ids and long forms that a request may leave out."""
    if item.get("type") in responses_items.CALL_PAYLOADS and "id" not in item:
        return {
            "id": new_id("fc_" if item["type"] == "function_call" else "ctc_"),
            "status": "completed",
            **item,
        }
    if item.get("role") != "assistant":
        return item
    if isinstance(text := item.get("content"), str):
        item = item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
    return item if "id" in item else {"type": "message", "id": new_id("msg_"), "status": "completed", **item}


def _encode_usage(usage: Usage) -> Verbatim | None:
    if usage == Usage():
        return None
    # The specification has no way to leave one count out.
    return {
        "input_tokens": usage.input_tokens or 0,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        "output_tokens": usage.output_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": total(usage),
        **present(cost=usage.reported_cost),
    }
