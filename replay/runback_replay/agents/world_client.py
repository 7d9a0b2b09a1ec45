"""A decorated tool's call, made in the trial's world. It runs in the agent's process, whichever that is."""

import inspect
import json
import typing
import urllib.error
import urllib.request
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from runback_replay.sandbox.addresses import Address

_PLAIN = (str, int, float, bool, list, tuple, dict, BaseModel, type(None))
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def exchange(method: str, url: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"}, method=method)
    try:
        with _direct.open(request) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        with error:
            raise RuntimeError(json.load(error)["error"]["message"]) from None


def call_in_world(
    address: Address, name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    url = f"{address.world_url}/tools/{quote(name, safe='')}"
    signature = inspect.signature(function)
    given: dict[str, Any] = {}
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    for key, value in bound.arguments.items():
        kind = signature.parameters[key].kind
        if kind is not inspect.Parameter.VAR_POSITIONAL:
            given |= value if kind is inspect.Parameter.VAR_KEYWORD else {key: value}
    schema = exchange("GET", url)["parameters"] or {}
    arguments = _arguments(given, schema.get("properties"))
    defaults = [
        key
        for key, parameter in signature.parameters.items()
        if key in arguments and parameter.default == given[key]
    ]
    call = {"tool": name, "arguments": arguments, "defaults": defaults}
    return _typed(exchange("POST", f"{address.world_url}/call", call)["result"], function)


def _arguments(given: Mapping[str, Any], properties: Collection[str] | None) -> dict[str, Any]:
    """What the model could have written, without `self`, a framework's context or a connection."""
    if properties is None:
        chosen = {key: value for key, value in given.items() if isinstance(value, _PLAIN) and key != "self"}
    else:
        chosen = {key: value for key, value in given.items() if key in properties}
        # Some frameworks spread the fields of a lone model over the tool's parameters.
        for value in () if chosen else given.values():
            if isinstance(value, BaseModel):
                chosen |= value.model_dump(include=set(properties), exclude_unset=True)
    return {
        key: to_jsonable_python(
            value.model_dump(exclude_unset=True, by_alias=True) if isinstance(value, BaseModel) else value
        )
        for key, value in chosen.items()
    }


def _typed(content: str, function: Callable[..., Any]) -> Any:
    """The world has the text that the model was sent. The return annotation says what it was made from."""
    promised = inspect.signature(function).return_annotation
    if promised in (inspect.Signature.empty, str, "str"):
        return content
    try:
        value = json.loads(content)
    except ValueError:
        return content
    try:
        return TypeAdapter(typing.get_type_hints(function)["return"]).validate_python(value)
    except (NameError, ValidationError, PydanticUserError):
        return value
