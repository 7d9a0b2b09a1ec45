"""Whole requests and replies of Anthropic's Messages API."""

from msgspec.structs import replace

from runback_proxy.messages import Message, Reply, Request, ToolSpec, Usage, Verbatim
from runback_proxy.wire.anthropic import blocks
from runback_proxy.wire.envelope import (
    decode_each,
    decoded_reply,
    decoded_request,
    encoded_request,
    finish_reason,
    function_spec,
    new_id,
    unread_fields,
)
from runback_proxy.wire.fields import count, error_text, native, present, string, without
from runback_proxy.wire.usage import reported_cost, tier_of

_REQUEST_KEYS = frozenset({"system", "messages", "tools"})
_FUNCTION_KEYS = frozenset({"name", "description", "input_schema", "strict"})
# Tools that Anthropic defines and the agent runs. Their types end in a date.
_AGENT_TOOLS = ("bash_", "text_editor_", "computer_", "browser_", "memory_")
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "tool_calls": "tool_use"}


def decode_request(body: Verbatim) -> Request:
    if body.get("messages") is None:
        raise ValueError("the request has no `messages`")
    system = body.get("system")
    messages = [Message("system", blocks.decode_content(system))] if system else []
    for decoded in decode_each(blocks.decode_message, body["messages"], "messages"):
        messages += decoded
    tools = decode_each(_decode_tool, body.get("tools"), "tools")
    return decoded_request("anthropic", body, messages, tools, _REQUEST_KEYS)


def _decode_tool(tool: Verbatim) -> ToolSpec:
    kind = string(tool.get("type"), "the `type` of a tool") or "custom"
    if kind != "custom":
        name = string(tool.get("name") or tool.get("mcp_server_name"), "the `name` of a tool") or kind
        return ToolSpec(name, provider_run=not kind.startswith(_AGENT_TOOLS), raw=tool, api="anthropic")
    spec = function_spec(tool, "input_schema")
    rest = unread_fields(tool, _FUNCTION_KEYS)
    return replace(spec, api="anthropic", raw=rest) if rest else spec


def encode_request(request: Request) -> Verbatim:
    messages, system = request.messages, None
    if messages and messages[0].role == "system" and not native(messages[0], "anthropic"):
        messages, system = messages[1:], blocks.encode_content(messages[0])
    tools = [_encode_tool(tool) for tool in request.tools if tool.api == "anthropic" or not tool.provider_run]
    return encoded_request(request) | present(
        system=system, messages=blocks.encode_messages(messages), tools=tools or None
    )


def _encode_tool(tool: ToolSpec) -> Verbatim:
    raw = native(tool, "anthropic")
    if (raw.get("type") or "custom") != "custom":
        return raw
    schema = tool.parameters or {"type": "object"}
    return raw | present(
        name=tool.name, description=tool.description or None, input_schema=schema, strict=tool.strict
    )


def decode_reply(body: Verbatim) -> Reply:
    content, error = body.get("content"), body.get("error")
    if content is None and not error:
        raise ValueError("the reply has no `content`")
    answered = bool(content) or not error
    return decoded_reply(
        "anthropic",
        without(body, {"type", "role", "content", "stop_reason"}),
        [Message("assistant", blocks.decode_content(content))] if answered else [],
        [string(body.get("stop_reason"), "`stop_reason`")],
        _decode_usage(body.get("usage"), content),
        error_text(error) if error else None,
    )


def _decode_usage(usage: object, content: object) -> Usage:
    if not isinstance(usage, dict):
        return Usage()
    counts = _token_counts(usage)
    extras: dict[str, int] = {}
    steps = usage.get("iterations")
    for step in steps if isinstance(steps, list) else ():
        # The totals leave out a compaction, and what another model did, which has other rates.
        kind = step.get("type") if isinstance(step, dict) else None
        if kind == "compaction":
            counts = [
                count(a + b) if a is not None and b else a
                for a, b in zip(counts, _token_counts(step), strict=True)
            ]
        elif isinstance(kind, str) and kind != "message":
            extras[kind[:40]] = extras.get(kind[:40], 0) + 1
    if searches := count(usage.get("server_tool_use"), "web_search_requests"):
        extras["web_search"] = searches
    elif isinstance(content, list) and not count(usage.get("server_tool_use"), "web_fetch_requests"):
        # Running code is billed by the container's time, unless it serves a web search or fetch.
        names = [b.get("name") for b in content if isinstance(b, dict) and b.get("type") == "server_tool_use"]
        if names and (runs := sum(str(name).endswith("code_execution") for name in names)):
            extras["code_execution"] = runs
    fresh, made, read, written, for_an_hour = counts
    # Anthropic's input count leaves out what was read from the cache or written to it.
    whole = None if fresh is None else count(fresh + (read or 0) + (written or 0))
    thinking = count(usage.get("output_tokens_details"), "thinking_tokens")
    tier = tier_of(usage.get("service_tier"))
    if usage.get("speed") == "fast":
        tier = f"{tier}+fast" if tier else "fast"
    if usage.get("inference_geo") == "us":
        tier = f"{tier}+us" if tier else "us"
    cost = reported_cost(usage)
    return Usage(whole, made, read, written, thinking, for_an_hour or None, tier, extras or None, cost)


def _token_counts(usage: Verbatim) -> list[int | None]:
    return [
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        count(usage.get("cache_read_input_tokens")),
        count(usage.get("cache_creation_input_tokens")),
        count(usage.get("cache_creation"), "ephemeral_1h_input_tokens") or 0,
    ]


def encode_reply(reply: Reply) -> Verbatim:
    own = reply.finish_reasons[0] if reply.api == "anthropic" and reply.finish_reasons else "end_turn"
    return {
        "stop_sequence": None,
        **native(reply, "anthropic"),
        "id": reply.id or new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": reply.model or "",
        "content": blocks.encode_blocks(reply.message.parts if reply.message else ()),
        "stop_reason": (own not in ("end_turn", "tool_use") and own)
        or _STOP_REASONS.get(finish_reason(reply), "end_turn"),
        "usage": _encode_usage(reply.usage),
    }


def _encode_usage(usage: Usage) -> Verbatim:
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    by_lifetime = None
    if for_an_hour := usage.cache_write_1h_tokens:
        briefly = max(0, (usage.cache_write_tokens or 0) - for_an_hour)
        by_lifetime = {"ephemeral_5m_input_tokens": briefly, "ephemeral_1h_input_tokens": for_an_hour}
    # The SDKs need both counts, known or not.
    return present(
        input_tokens=max(0, (usage.input_tokens or 0) - cached),
        output_tokens=usage.output_tokens or 0,
        cache_read_input_tokens=usage.cache_read_tokens,
        cache_creation_input_tokens=usage.cache_write_tokens,
        cache_creation=by_lifetime,
        output_tokens_details=present(thinking_tokens=usage.reasoning_tokens) or None,
    )
