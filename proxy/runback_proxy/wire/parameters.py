"""Generation parameters, translated from one API's spelling to another's."""

from collections.abc import Callable
from typing import Any

from runback_proxy.messages import Api, Verbatim
from runback_proxy.wire.fields import present, without

# Where each API keeps a setting. An API that is left out has no such setting.
_PLACES: dict[str, dict[Api, str]] = {
    "temperature": dict.fromkeys(("chat", "responses", "anthropic"), "temperature"),
    "top_p": dict.fromkeys(("chat", "responses", "anthropic"), "top_p"),
    "limit": {"chat": "max_completion_tokens", "responses": "max_output_tokens", "anthropic": "max_tokens"},
    "stop": {"chat": "stop", "anthropic": "stop_sequences"},
    "effort": {"chat": "reasoning_effort", "responses": "reasoning.effort"},
    "verbosity": {"chat": "verbosity", "responses": "text.verbosity"},
    "format": {"chat": "response_format", "responses": "text.format", "anthropic": "output_config.format"},
    "tool_choice": dict.fromkeys(("chat", "responses", "anthropic"), "tool_choice"),
    "parallel": {
        "chat": "parallel_tool_calls",
        "responses": "parallel_tool_calls",
        "anthropic": "tool_choice.disable_parallel_tool_use",
    },
    "store": {"chat": "store", "responses": "store"},
}
_OLDER_NAMES: dict[Api, dict[str, str]] = {"chat": {"max_tokens": "max_completion_tokens"}}
_CHAT_ONLY = frozenset({"frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "seed", "n"})
_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def translate(parameters: Verbatim, source: Api, target: Api) -> Verbatim:
    """The settings that both APIs have, as `target` spells them. A server would refuse the others."""
    if source == target:
        return parameters
    older = _OLDER_NAMES.get(source, {})
    parameters = {older.get(name, name): value for name, value in parameters.items() if value is not None}
    translated: Verbatim = {}
    for setting, places in _PLACES.items():
        if source in places and target in places and (value := _get(parameters, places[source])) is not None:
            if setting == "parallel" and "anthropic" in (source, target):
                value = not value
            value = _CONVERTERS[setting](value, target) if setting in _CONVERTERS else value
            if value is not None:
                translated = _put(translated, places[target], value)
    if target == "anthropic" and (choice := translated.get("tool_choice")):
        translated["tool_choice"] = (
            {"type": "none"} if choice.get("type") == "none" else {"type": "auto"} | choice
        )
    return translated


def overlaid(parameters: Verbatim, api: Api, changes: Verbatim, spelled: Api) -> Verbatim:
    """`parameters` of `api` with `changes` laid over them. A null removes a parameter.

    A change that is one of the settings of the API `spelled` is translated. Any other is taken as it is.
    """
    for name, value in changes.items():
        place = _counterpart(name, spelled, api)
        if place is None or (place == name and name != "tool_choice"):
            # Servers refuse a setting that is given under both of its names.
            names = [pair for pair in _OLDER_NAMES.get(api, {}).items() if name in pair and value is not None]
            parameters = without(parameters, {each for pair in names for each in pair}) | {name: value}
        else:
            translated = translate({name: value}, spelled, api)
            parameters = _put(parameters, place, _get(translated, place))
            if api == "anthropic" and parameters.get("tool_choice"):
                parameters["tool_choice"] = {"type": "auto"} | parameters["tool_choice"]
    return {name: value for name, value in parameters.items() if value is not None}


def lacks(api: Api, name: str) -> bool:
    """Whether `name` is a parameter of Chat Completions for which `api` has nothing."""
    if api == "chat":
        return False
    return name in _CHAT_ONLY or any(
        places.get("chat") == name and api not in places for places in _PLACES.values()
    )


def is_forced(choice: object) -> bool:
    """Whether this `tool_choice`, in any API's spelling, makes the model call a tool."""
    return choice is not None and _read_choice(choice)[0] == "required"


def freed(choice: object, api: Api) -> object:
    """The `tool_choice` that leaves the model free to answer in words, with its other limits kept."""
    if not isinstance(choice, dict):
        return "auto"
    if api == "anthropic":
        return without(choice, {"name"}) | {"type": "auto"}
    if choice.get("type") != "allowed_tools":
        return "auto"
    nested = choice.get("allowed_tools")
    return choice | (
        {"allowed_tools": nested | {"mode": "auto"}} if isinstance(nested, dict) else {"mode": "auto"}
    )


def _counterpart(name: str, source: Api, target: Api) -> str | None:
    name = _OLDER_NAMES.get(source, {}).get(name, name)
    found = (places.get(target) for places in _PLACES.values() if places.get(source) == name)
    return None if source == target else next(found, None)


def _get(parameters: Any, place: str) -> Any:
    for key in place.split("."):
        parameters = parameters.get(key) if isinstance(parameters, dict) else None
    return parameters


def _put(parameters: Verbatim, place: str, value: object) -> Verbatim:
    """A null removes the value, and a table that is then empty."""
    key, _, rest = place.partition(".")
    if rest:
        inner = parameters.get(key)
        value = _put(inner if isinstance(inner, dict) else {}, rest, value) or None
    return without(parameters, {key}) if value is None else parameters | {key: value}


def _read_choice(choice: object) -> tuple[str | None, list[str]]:
    """The mode (`auto`, `none` or `required`), and the tools that the choice is limited to."""
    if not isinstance(choice, dict):
        return _MODES.get(str(choice)), []
    kind = str(choice.get("type"))
    if kind == "allowed_tools":
        allowed = choice.get(kind) if isinstance(choice.get(kind), dict) else choice
        tools = _get(allowed, "tools")
        names = [name for tool in tools if (name := _named(tool))] if isinstance(tools, list) else []
        return _MODES.get(str(_get(allowed, "mode"))), names
    name = _named(choice)
    return _MODES.get(kind, "required"), [name] if name else []


def _named(tool: object) -> str | None:
    name = _get(tool, "name") or _get(tool, "function.name") or _get(tool, "custom.name")
    return name if isinstance(name, str) else None


def _choice(choice: object, api: Api) -> object:
    mode, names = _read_choice(choice)
    one = names[0] if mode == "required" and len(names) == 1 else None
    if api == "anthropic":
        return mode and present(type="tool" if one else "any" if mode == "required" else mode, name=one)
    tools = [
        {"type": "function", **({"function": {"name": name}} if api == "chat" else {"name": name})}
        for name in names
    ]
    if one or not tools:
        return tools[0] if one else mode
    allowed = {"mode": mode, "tools": tools}
    return {"type": "allowed_tools", **({"allowed_tools": allowed} if api == "chat" else allowed)}


def _format(given: object, api: Api) -> object:
    kind = _get(given, "type")
    if not isinstance(given, dict) or kind != "json_schema":
        return given if kind == "json_object" and api != "anthropic" else None
    nested = given.get("json_schema")
    described = {"name": "response"} | (nested if isinstance(nested, dict) else without(given, {"type"}))
    if api == "anthropic":
        return {"type": kind, "schema": described.get("schema")}
    return {"type": kind, **({"json_schema": described} if api == "chat" else described)}


def _stop(given: object, api: Api) -> object:
    return [given] if isinstance(given, str) else given


_CONVERTERS: dict[str, Callable[[object, Api], object]] = {
    "tool_choice": _choice,
    "format": _format,
    "stop": _stop,
}
