"""Results in YAML.

PyYAML writes them, since most backends' YAML is its work. ruamel.yaml, which reads a suite's files, breaks
long lines in other places, so an answer would differ from the recorded one that it repeats.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from runback_proxy.jsontext import Json
from runback_replay.basics.values import DEEPEST, is_number

_CONSTANTS: dict[str, Json] = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(\.\d{1,30}(e[-+]\d\d)?)?", re.ASCII)
_DECIMALS = re.compile(r"\.\d\d?f")
_STYLES = {"plain": "", "single": "'", "double": '"', "block": "|", "folded": ">"}
_NAMES = {style: name for name, style in _STYLES.items()}
_LONGEST_ALIASED = 300
_RESOLVER = yaml.resolver.Resolver()
# A field's name, and how one of its values was spelled.
Spelling = tuple[str, str]


def read(text: str, spellings: list[Spelling]) -> Json:
    """The value, in which dates and keys stay text. How its fields were spelled is added to `spellings`.

    It is built from the parser's events, so a tag or too deep a nesting ends the work at once.
    """
    events = yaml.parse(text, yaml.CSafeLoader)
    try:
        opening = [next(events) for _ in range(3)]
        value = _Builder(events, spellings).value(opening[-1], ".", DEEPEST)
        if not isinstance([next(events) for _ in range(2)][-1], yaml.StreamEndEvent):
            raise ValueError("more than one document")
    except (yaml.YAMLError, StopIteration):
        raise ValueError("not YAML") from None
    return value


class _Builder:
    """A library gives an alias to any date or list that rows share. Only a small one is followed."""

    def __init__(self, events: Iterator[Any], spellings: list[Spelling]) -> None:
        self._events, self._spellings = events, spellings
        self._anchored: dict[str, Json] = {}

    def value(self, event: Any, name: str, levels: int) -> Json:
        if isinstance(event, yaml.AliasEvent) and event.anchor in self._anchored:
            return self._anchored[event.anchor]
        if not isinstance(event, (yaml.ScalarEvent, yaml.CollectionStartEvent)) or event.tag or not levels:
            raise ValueError("no value, a large alias, a tag or too deep a nesting")
        if isinstance(event, yaml.ScalarEvent):
            found = _scalar(event.value, event.style or "", name, self._spellings)
        else:
            found = self._collection(event, name, levels)
        if event.anchor and len(str(found)) <= _LONGEST_ALIASED:
            self._anchored[event.anchor] = found
        return found

    def _collection(self, event: Any, name: str, levels: int) -> Json:
        found: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
        while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
            if isinstance(found, list):
                found.append(self.value(inner, name, levels - 1))
            elif isinstance(inner, yaml.ScalarEvent) and inner.value not in found:
                found[inner.value] = self.value(next(self._events), inner.value, levels - 1)
            else:
                raise ValueError("a key is repeated, or is no text")
        if found and event.flow_style:
            self._spellings.append((name, "flow"))
        value: Json = found
        return value


def _scalar(text: str, style: str, name: str, spellings: list[Spelling]) -> Json:
    if not style and text in _CONSTANTS:
        return _CONSTANTS[text]
    number = None if style else _NUMBER.fullmatch(text)
    if number is None:
        spellings.append((name, _NAMES[style]))
        return text
    if number[1] and not number[2]:
        spellings.append((name, f".{len(number[1]) - 1}f"))
    return float(text) if number[1] else int(text)


def is_spelling(how: str) -> bool:
    return how in (*_STYLES, "flow") or _DECIMALS.fullmatch(how) is not None


class _Indenting(yaml.emitter.Emitter):
    """Indents a list under its key, as JavaScript's and Go's libraries do."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def write(value: Json, spelled: Mapping[str, str], *, indent: int, width: int, escaped: bool) -> str:
    """With `indent`, lists are indented too. A `width` of 0 breaks no lines."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(value, ".", spelled)]
    emitter: Any = _Indenting if indent else yaml.emitter.Emitter
    text: str = yaml.emit(
        [*events, yaml.DocumentEndEvent(), yaml.StreamEndEvent()],
        Dumper=emitter,
        indent=indent or 2,
        width=width or 2**30,
        allow_unicode=not escaped,
    )
    return text


def _events(value: Json, name: str, spelled: Mapping[str, str]) -> Iterator[Any]:
    how = spelled.get(name, "")
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=how == "flow")
        for key, item in value.items():
            yield _text(key, "")
            yield from _events(item, key, spelled)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=how == "flow")
        for item in value:
            yield from _events(item, name, spelled)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        yield _text(value, how)
    else:
        yield yaml.ScalarEvent(None, None, (True, False), _constant(value, how))


def _constant(value: Any, how: str) -> str:
    if value is None or isinstance(value, bool) or not math.isfinite(value):
        return "true" if value is True else "false" if value is False else "null"
    if is_number(value) and _DECIMALS.fullmatch(how):
        return format(value, how)
    # Without a point, YAML 1.1 takes a number with an exponent for text.
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")


def _text(text: str, how: str) -> Any:
    """Text goes without quotes only where it would be read back as text."""
    if how == "plain":
        bare = text not in _CONSTANTS and not _NUMBER.fullmatch(text)
    else:
        bare = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
        bare = bare and not _NUMBER.fullmatch(text)
    style = "" if how == "block" and "\n" not in text else _STYLES.get(how)
    return yaml.ScalarEvent(None, None, (bare, True), text, style=style or None)
