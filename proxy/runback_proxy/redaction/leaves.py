"""Rewriting the values inside a text, be it prose, JSON, broken JSON, or JSON within prose or within JSON.

A parser would refuse the broken and reformat the rest. This scanner changes only what the visitor changes,
and also reads the single quotes of a Python tool that returned `str(result)`.
"""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from runback_proxy.redaction.phones import key_within, names_a_phone


class Place(NamedTuple):
    """Where a value stands: under which key, whether within a named field, and whether it is a key itself."""

    key: str = ""
    named: bool = False
    is_key: bool = False


Visitor: TypeAlias = Callable[[str, Place], str]
Path: TypeAlias = tuple[str, ...]

PROSE = Place()
_KEY = Place(is_key=True)
# Counts only in the rarer layouts, so that the first scheme's pseudonyms stay as they are.
_ABOUT_A_PHONE = "phonevalue"
# JSON in a string in JSON, and so on.
_MAX_NESTED_TEXTS = 8
_OPENING = re.compile(r"""\A\s*+"|[\[{]\s{0,80}+["'\[{]|(["'])[\w -]{1,64}+\1\s{0,8}+:""")
_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<string>"(?:[^"\\]++|\\.)*+(?P<closed>")?|'(?:[^'\\\n]++|\\.)*+')(?P<colon>\s*+:)?
      | (?P<number>-?[0-9]++(?:\.[0-9]++)?+)(?:[eE][+-]?[0-9]++)?+(?=\s*+(?:[,\]}]|\Z))
      | (?P<open>[\[{]) | (?P<close>[\]}]) | , | (?:true|false|null|True|False|None|NaN)\b
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """So that `first_name`, `firstName` and `First Name` are one key."""
    return "".join(filter(str.isalnum, key.casefold()))


class Leaves:
    """A scanner that rewrites the values in a text and keeps its layout."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = {tuple(map(plain_key, field.split("."))) for field in fields}
        self._lengths = sorted({len(field) for field in self._fields})

    def rewrite(self, text: str, visit: Visitor, place: Place = PROSE, depth: int = 0) -> str:
        if depth > _MAX_NESTED_TEXTS or not (opening := _OPENING.search(text)):
            return visit(text, place)
        pieces: list[str] = []
        done = 0
        while opening:
            start = opening.start()
            structure, end = self._rewrite_structure(text, start, visit, place, depth)
            if end > start:
                pieces += (visit(text[done:start], place), structure)
                done = end
            opening = _OPENING.search(text, max(end, start + 1))
        return "".join(pieces) + visit(text[done:], place)

    def _rewrite_structure(
        self, text: str, position: int, visit: Visitor, outer: Place, depth: int
    ) -> tuple[str, int]:
        """Goes on while the text reads as JSON. Gives the new text, and where it stopped."""
        pieces: list[str] = []
        done = position
        # For each open bracket: the last keys that led to it, and the place of the values directly within.
        levels: list[tuple[Path, Place]] = [((), outer)]
        path, place = levels[0]
        while token := _TOKEN.match(text, position):
            position = token.end()
            kind = "string" if token["string"] else token.lastgroup
            if kind == "open":
                levels.append((path, place))
                continue
            if kind == "close" and len(levels) > 1:
                levels.pop()
            if kind in ("string", "number"):
                old = token[kind]
                if kind == "number":
                    new = _as_number(old, visit(old, place))
                else:
                    new = self._rewrite_string(token, visit, _KEY if token["colon"] else place, depth)
                    if len(levels) > 1 and names_a_phone(place.key, old[1:-1]):
                        levels[-1] = (levels[-1][0], levels[-1][1]._replace(key=_ABOUT_A_PHONE))
                if new != old:
                    pieces += (text[done : token.start(kind)], new)
                    done = token.end(kind)
            path, place = self._under(*levels[-1], token["string"]) if token["colon"] else levels[-1]
        return "".join(pieces) + text[done:position], position

    def _under(self, path: Path, place: Place, quoted_key: str) -> tuple[Path, Place]:
        key = plain_key(_unescape(quoted_key[1:-1][:200]))
        counts_as = key_within(place.key, key)
        if place.named or not self._fields:
            return path, Place(counts_as, place.named)
        path = (*path, key)[-self._lengths[-1] :]
        return path, Place(counts_as, any(path[-length:] in self._fields for length in self._lengths))

    def _rewrite_string(self, token: re.Match[str], visit: Visitor, place: Place, depth: int) -> str:
        quoted = token["string"]
        quote = quoted[0]
        closing = quote if quote == "'" or token["closed"] else ""
        spelled = quoted[1 : len(quoted) - len(closing)]
        old = _unescape(spelled)
        new = self.rewrite(old, visit, place, depth + 1)
        if new == old:
            return quoted
        if old != spelled:
            new = json.dumps(new, ensure_ascii=spelled.isascii())[1:-1]
            if quote == "'":
                new = new.replace('\\"', '"').replace("'", "\\'")
        return quote + new + closing


def _as_number(old: str, new: str) -> str:
    """A pattern may match the middle of a number. JSON allows no leading 0."""
    return new if new == old else re.sub(r"^(-?)0(?=\d)", r"\g<1>1", new)


def _unescape(spelled: str) -> str:
    if "\\" not in spelled:
        return spelled
    try:
        return str(json.loads(f'"{spelled}"', strict=False))
    except ValueError:
        return _ESCAPE.sub(_escaped_character, spelled)


def _escaped_character(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    return chr(int(code, 16)) if code else _ESCAPED.get(match[3], match[3])
