"""A request that Runback wrote, made fit for the API that it is sent to."""

from msgspec.structs import replace

from runback_proxy.messages import Api, Message, Reasoning, Request, ToolCall, ToolResult, ToolSpec, Verbatim
from runback_proxy.wire.chat_messages import LEGACY
from runback_proxy.wire.fields import native, without
from runback_proxy.wire.parameters import translate

# These shape the transport, or tie a call to a live account, a customer or stored history.
_NOT_REPLAYED = frozenset(
    {"stream", "stream_options", "n", "background"}
    | {"user", "metadata", "safety_identifier", "prompt_cache_key"}
    | {"previous_response_id", "conversation", "container"}
)
_NEED_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})
_ANTHROPIC_MAX_TOKENS = 4096


def replayed(recorded: Verbatim) -> Verbatim:
    """The recorded parameters that a replay sends.

    A team that tells its provider not to keep its calls means its replays too. One that has them kept does
    not want simulated customers among them.
    """
    dropped = _NOT_REPLAYED if recorded.get("store") is False else _NOT_REPLAYED | {"store"}
    return without(recorded, dropped)


def in_api(request: Request, api: Api) -> Request:
    """The request for `api`. Tools and parameters that exist only in the request's own API are left out."""
    tools = request.tools
    if api != request.api:
        tools = tuple(_portable(tool, api) for tool in tools if not tool.provider_run)
    parameters = translate(request.parameters, request.api, api)
    if not tools:
        parameters = without(parameters, _NEED_TOOLS)
    if api == "anthropic":
        # This API has no default for it.
        parameters = {"max_tokens": _ANTHROPIC_MAX_TOKENS} | parameters
    return replace(request, api=api, tools=tools, parameters=parameters)


def sendable(request: Request) -> Request:
    """The request with a history that providers accept, once its API and parameters are settled."""
    unstored = request.api == "responses" and request.parameters.get("store") is False
    messages = [
        _without_loose_reasoning(message, unstored=unstored) if request.api == "responses" else message
        for message in request.messages
    ]
    return replace(request, messages=tuple(messages))


def result_message(call: ToolCall, result: ToolResult) -> Message:
    """The result of `call` as a model is sent it. Some servers refuse a result that has a `name`."""
    if is_legacy(call):
        return Message("tool", (replace(result, name=call.name, api="chat", raw={"role": "function"}),))
    return Message("tool", (replace(result, name=None),))


def is_legacy(call: ToolCall) -> bool:
    return bool(native(call, "chat").get("type") == LEGACY)


def _portable(tool: ToolSpec, api: Api) -> ToolSpec:
    if api != "responses":
        return tool
    # Unless told otherwise, this API alone makes a tool strict, and with that every argument required.
    schema = tool.parameters or {"type": "object", "properties": {}}
    return replace(tool, strict=bool(tool.strict), parameters=schema)


def _without_loose_reasoning(message: Message, *, unstored: bool) -> Message:
    """The Responses API refuses reasoning that nothing follows, or that it did not store."""
    parts = list(message.parts)
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    if unstored:
        parts = [p for p in parts if not isinstance(p, Reasoning) or _holds_its_thought(p)]
    return message if len(parts) == len(message.parts) else replace(message, parts=tuple(parts))


def _holds_its_thought(part: Reasoning) -> bool:
    raw = native(part, "responses")
    return bool(raw.get("encrypted_content") or raw.get("content") or "id" not in raw)
