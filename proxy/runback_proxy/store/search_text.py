"""The text that a search looks through, and the place in it where a phrase was found.

Letter case and Unicode's normal forms make no difference. A text is searched as it is written, and again with
its JSON escapes undone, as often as they are nested. A change here needs a migration that empties the index.
"""

import json
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runback_proxy.messages import Message, ToolCall, ToolResult

# A run is decoded whole, since an emoji takes two escapes.
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_DEEPEST = 6
_BEFORE, _AFTER = 30, 90


class Match(NamedTuple):
    """A phrase as it was found, with the words around it. `place` says who wrote them."""

    place: str
    before: str
    found: str
    after: str


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def texts_of(message: Message) -> Iterator[tuple[str, str]]:
    """Each text of a message with its place, the plainest spelling first."""
    texts = [({"user": "Customer", "assistant": "Agent"}.get(message.role, "Result"), message.text)]
    for part in message.parts:
        if isinstance(part, ToolCall):
            texts += (("Action", part.name), ("Action", part.arguments))
        elif isinstance(part, ToolResult):
            texts.append(("Result", part.content))
    for place, text in texts:
        spellings = [text]
        while len(spellings) <= _DEEPEST and (plainer := _unescaped(spellings[-1])) != spellings[-1]:
            spellings.append(plainer)
        for spelling in reversed(spellings):
            yield place, spelling


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text) if "\\" in text else text


def first_match(messages: Iterable[Message], phrase: str) -> Match | None:
    phrase = fold(phrase)
    for message in messages:
        for place, text in texts_of(message) if message.role != "system" else ():
            if (at := fold(text).find(phrase)) >= 0:
                return _match(place, text, at, at + len(phrase))
    return None


def _match(place: str, text: str, start: int, end: int) -> Match:
    """`start` and `end` count in the folded text, where "ß" is two letters."""

    def folded_length(length: int) -> int:
        return len(fold(text[:length]))

    lengths = range(len(text) + 1)
    start = bisect_right(lengths, start, key=folded_length) - 1
    end = max(bisect_left(lengths, end, key=folded_length), bisect_right(lengths, end, key=folded_length) - 1)
    before = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
    after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
    return Match(place, before, text[start:end], after)
