"""Recorded parameters in the spelling of Chat Completions, for agents rebuilt from other APIs."""

from runback_proxy.messages import Api, Verbatim
from runback_proxy.wire.fields import present, without

_SHARED = ("temperature", "top_p", "parallel_tool_calls")
_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def chat_parameters(api: Api, parameters: Verbatim) -> Verbatim:
    """Settings that chat has no counterpart for are left out, as a server would refuse them."""
    if api == "chat":
        return parameters
    choice, text = parameters.get("tool_choice"), _table(parameters, "text")
    serial = _table(parameters, "tool_choice").get("disable_parallel_tool_use")
    return {key: parameters[key] for key in _SHARED if parameters.get(key) is not None} | present(
        max_completion_tokens=parameters.get("max_output_tokens") or parameters.get("max_tokens"),
        stop=parameters.get("stop_sequences"),
        tool_choice=_tool_choice(choice),
        parallel_tool_calls=False if serial else None,
        reasoning_effort=_table(parameters, "reasoning").get("effort"),
        verbosity=text.get("verbosity"),
        response_format=_response_format(_table(text or _table(parameters, "output_config"), "format")),
    )


def _table(holder: Verbatim, key: str) -> Verbatim:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def _tool_choice(choice: object) -> str | Verbatim | None:
    if not isinstance(choice, dict):
        return _CHOICES.get(str(choice))
    if choice.get("type") in ("function", "tool"):
        return {"type": "function", "function": {"name": choice.get("name")}}
    return _CHOICES.get(str(choice.get("mode") or choice.get("type")))


def _response_format(given: Verbatim) -> Verbatim | None:
    if given.get("type") == "json_schema":
        return {"type": "json_schema", "json_schema": {"name": "response"} | without(given, {"type"})}
    return given if given.get("type") == "json_object" else None
