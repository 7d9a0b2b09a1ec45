"""A recording's generation parameters, made fit for the call that replays it."""

from runback_proxy.messages import Api, Verbatim
from runback_proxy.wire.fields import present
from runback_proxy.wire.parameters import chat_parameters

# These shape the transport or tie a call to a live account, a customer or stored history.
_NOT_REPLAYED = (
    *("stream", "stream_options", "n", "background"),
    *("user", "metadata", "safety_identifier", "prompt_cache_key"),
    *("previous_response_id", "conversation", "container"),
)
_ANTHROPIC_MAX_TOKENS = 4096


def replay_parameters(recorded: Verbatim, source: Api, target: Api) -> Verbatim:
    """Within one API nearly all are kept. Between two, those with a counterpart are, and the rest dropped."""
    parameters = {name: value for name, value in recorded.items() if name not in _NOT_REPLAYED}
    # A team that tells its provider not to keep its calls means its replays too.
    private = parameters.pop("store", None) is False
    if source != target:
        parameters = _from_chat(chat_parameters(source, parameters), target)
    elif private:
        parameters["store"] = False
    # Anthropic's API has no default for it.
    return {"max_tokens": _ANTHROPIC_MAX_TOKENS} | parameters if target == "anthropic" else parameters


def _from_chat(chat: Verbatim, target: Api) -> Verbatim:
    if target == "chat":
        return chat
    shared = present(temperature=chat.get("temperature"), top_p=chat.get("top_p"))
    limit = chat.get("max_completion_tokens") or chat.get("max_tokens")
    if target == "anthropic":
        stop = chat.get("stop")
        return shared | present(max_tokens=limit, stop_sequences=[stop] if isinstance(stop, str) else stop)
    effort = chat.get("reasoning_effort")
    return shared | present(
        max_output_tokens=limit,
        parallel_tool_calls=chat.get("parallel_tool_calls"),
        reasoning={"effort": effort} if effort else None,
    )
