"""Paths into a state, such as `orders.A1.items[0].price`. In a pattern, `*` is any key or position."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from runback_proxy.jsontext import Json
from runback_replay.basics.values import Place

_PLAIN = r'[^.\[\]"]+'
_PART = re.compile(rf'(?:^|\.)({_PLAIN})|\[(-?\d+)\]|\[("(?:[^"\\]|\\.)*")\]|\[(\*)\]')


@lru_cache(maxsize=4096)
def parse(path: str) -> Place:
    parts: list[str | int] = []
    position = 0
    while position < len(path) or not parts:
        match = _PART.match(path, position)
        if match is None:
            raise ValueError(f'{path!r} is not a path, such as orders.A1.items[0] or users["a.b"].name')
        key, index, quoted, star = match.groups()
        parts.append(int(index) if index else json.loads(quoted) if quoted else key or star)
        position = match.end()
    return tuple(parts)


def spell(place: Place) -> str:
    text = ""
    for part in place:
        if isinstance(part, str) and re.fullmatch(_PLAIN, part) and part.isprintable():
            text += f".{part}" if text else part
        else:
            text += f"[{json.dumps(part)}]"
    return text


def covers(pattern: Place, place: Place) -> bool:
    """Whether the pattern names the place or something that holds it."""
    return len(pattern) <= len(place) and all(
        part == "*" or str(part) == str(other) for part, other in zip(pattern, place, strict=False)
    )


def select(value: Json, pattern: Place, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    """Everything in `value` that the pattern names."""
    if not pattern:
        yield place, value
        return
    part = pattern[0]
    if isinstance(value, dict):
        for key in value if part == "*" else [str(part)]:
            if key in value:
                yield from select(value[key], pattern[1:], (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if part == "*" or str(part) in (str(index), str(index - len(value))):
                yield from select(item, pattern[1:], (*place, index))


def counted_from_start(value: Json, pattern: Place) -> list[Place]:
    """The pattern, with each position that counts from the end of a list, such as -1, found in `value`."""
    length = max((n for n, part in enumerate(pattern, 1) if str(part).startswith("-")), default=0)
    return [(*place, *pattern[length:]) for place, _ in select(value, pattern[:length])]


def get(value: Json, place: Place, default: Json = None) -> Json:
    for part in place:
        if isinstance(value, dict) and str(part) in value:
            value = value[str(part)]
        elif isinstance(value, list) and isinstance(part, int) and -len(value) <= part < len(value):
            value = value[part]
        else:
            return default
    return value


def put(value: Json, place: Place, new: Json, *, remove: bool = False) -> Json:
    """A copy of `value` with `new` at the place. What is not on the way there is shared, not copied."""
    if not place:
        return new
    part, rest = place[0], place[1:]
    if isinstance(value, list) and re.fullmatch(r"-?\d+", str(part)):
        items = list(value)
        index = int(part) if -len(items) <= int(part) < len(items) else len(items)
        if index == len(items):
            items.append(None)
        if remove and not rest:
            del items[index]
        else:
            items[index] = put(items[index], rest, new, remove=remove)
        return items
    if remove and not (isinstance(value, dict) and str(part) in value):
        return value
    if isinstance(part, int) and not isinstance(value, dict):
        return put([], place, new)
    fields = dict(value) if isinstance(value, dict) else {}
    if remove and not rest:
        del fields[str(part)]
    else:
        fields[str(part)] = put(fields.get(str(part)), rest, new, remove=remove)
    return fields
