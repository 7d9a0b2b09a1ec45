"""Tool schemas inferred from calls, for files that hold none."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.messages import ToolSpec, Verbatim
from runback_proxy.traffic import Action

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_MAX_DEPTH = 10


def infer_tools(actions: Iterable[Action]) -> tuple[ToolSpec, ...]:
    """A schema for each tool. An argument is required when every call passed it.

    A call that the tool refused may have had the wrong shape, so it counts only if there is no other.
    """
    accepted: dict[str, list[JsonObject]] = defaultdict(list)
    refused: dict[str, list[JsonObject]] = defaultdict(list)
    for action in actions:
        # A name that no API accepts is a model's invention, and would get every later request refused.
        if _VALID_NAME.fullmatch(action.call.name):
            arguments = action.call.parsed()
            failed = arguments is None or (action.result is not None and action.result.is_error)
            (refused if failed else accepted)[action.call.name].append(arguments or {})
    samples = refused | accepted
    return tuple(ToolSpec(name, parameters=_object_schema(samples[name], 0)) for name in sorted(samples))


def _schema(values: Sequence[Json], depth: int) -> Verbatim:
    if depth >= _MAX_DEPTH or all(value is None for value in values):
        return {}
    scalars = {_SCALARS[type(value)] for value in values if type(value) in _SCALARS}
    if "number" in scalars:
        scalars.discard("integer")
    choices: list[Verbatim] = []
    if objects := [value for value in values if isinstance(value, dict)]:
        choices.append(_object_schema(objects, depth))
    if arrays := [value for value in values if isinstance(value, list)]:
        # OpenAI refuses an array without `items`, even when nothing is known about them.
        choices.append({"type": "array", "items": _schema([x for array in arrays for x in array], depth + 1)})
    choices += [{"type": name} for name in _SCALARS.values() if name in scalars]
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _object_schema(objects: Sequence[JsonObject], depth: int) -> Verbatim:
    fields: dict[str, list[Json]] = defaultdict(list)
    for sample in objects:
        for name, value in sample.items():
            fields[name].append(value)
    return {
        "type": "object",
        "properties": {name: _schema(values, depth + 1) for name, values in fields.items()},
        "required": [name for name, values in fields.items() if len(values) == len(objects)],
    }
