"""A request that Runback wrote, made fit for the API that it is sent to."""

from msgspec.structs import replace

from runback_proxy.messages import Api, Message, Request, ToolCall, ToolResult, Verbatim
from runback_proxy.wire.chat.messages import LEGACY
from runback_proxy.wire.codec import APIS
from runback_proxy.wire.fields import native, without
from runback_proxy.wire.parameters import translate, with_setting

# These shape the transport, or tie a call to a live account, a customer or stored history.
_NOT_REPLAYED = frozenset(
    {"stream", "stream_options", "n", "background"}
    | {"user", "metadata", "safety_identifier", "prompt_cache_key"}
    | {"previous_response_id", "conversation", "container"}
)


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
        tools = tuple(APIS[api].adopt_tool(tool) for tool in tools if not tool.provider_run)
    parameters = translate(request.parameters, request.api, api)
    if not tools:
        for setting in ("parallel", "tool_choice"):
            parameters = with_setting(parameters, api, setting, None)
    return replace(request, api=api, tools=tools, parameters=APIS[api].required | parameters)


def result_message(call: ToolCall, result: ToolResult) -> Message:
    """The result of `call` as a model is sent it. Some servers refuse a result that has a `name`."""
    if is_legacy(call):
        return Message("tool", (replace(result, name=call.name, api="chat", raw={"role": "function"}),))
    return Message("tool", (replace(result, name=None),))


def is_legacy(call: ToolCall) -> bool:
    return bool(native(call, "chat").get("type") == LEGACY)
