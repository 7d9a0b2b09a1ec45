"""Text that a customer dictated: finding it in what they said, and telling whether a write holds it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from runback_replay.basics.values import UNSPACED

# A backslash and an n is how models often spell a new line. Without spaces, each character counts as a word.
_WORD = re.compile(rf"\\n|(?P<word>(?P<unspaced>[{UNSPACED}])|[^\W_{UNSPACED}]+)")
_QUOTED = re.compile(
    r"\"([^\"]{1,2000})\"|“([^“”]{1,2000})”|„([^„“”]{1,2000})[“”]|«([^«»]{1,2000})»|「([^「」]{1,2000})」"
    r"|(?<!\w)['‘]((?:[^'‘’]|(?<=\w)['’](?=\w)){1,2000})['’](?!\w)"
)
_OPENING = re.compile(r":\s|(?<!\w)['‘\"“„«](?=\w)|\b(?:(?:en)?titled|called|named)\s", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]|<[^<>]*>")
_BREAK = re.compile(r"[.,;:!?\n。、，！？—]|\\n")
_NEW_LINE = re.compile(r"\n|\\n")
_LONGEST_GREETING = 5
_LONGEST_SIGN_OFF = 8
_LEAD = 8


@dataclass(frozen=True, slots=True)
class Quotation:
    """A customer's words that a text repeats, and the few words with which the customer led up to them.

    `text` is as the text has them, with any placeholder filled in. `whole`: the text says nothing else.
    """

    text: str
    lead: Sequence[str]
    whole: bool
    in_quotes: bool


def _spans(text: str) -> list[re.Match[str]]:
    return [match for match in _WORD.finditer(text) if match[1]]


def _length(spans: Sequence[re.Match[str]]) -> float:
    return sum(1 / 3 if span["unspaced"] else 1 for span in spans)


def words_in(text: str) -> list[str]:
    """The words of a text, without its letter case, spacing and punctuation."""
    return [word.casefold() for word, _ in _WORD.findall(text) if word]


def _find(words: Sequence[str], wanted: Sequence[str], start: int = 0) -> int | None:
    whole = f" {' '.join(words[start:])} "
    position = whole.find(f" {' '.join(wanted)} ") if wanted else -1
    return None if position < 0 else start + whole.count(" ", 0, position)


def has_words(text: str, wanted: str) -> bool:
    words = words_in(wanted)
    return _find(words_in(text), words) is not None if words else wanted.strip() in text


def says(text: str, dictated: str) -> bool:
    """Whether the text quotes the dictated one, or is it, with at most a greeting and a sign-off."""
    wanted = words_in(dictated)
    if not wanted:
        return dictated.strip() in text
    if len(wanted) > 2 and any(words_in(match[0]) == wanted for match in _QUOTED.finditer(text)):
        return True
    start = _find(words_in(text), wanted)
    return start is not None and _is_all_of(text, start, start + len(wanted))


def _is_all_of(text: str, start: int, end: int) -> bool:
    """Whether the words from `start` to `end` leave only a greeting and a sign-off."""
    spans = _spans(text)
    if start and not (
        _length(spans[:start]) <= _LONGEST_GREETING
        and _BREAK.search(text, spans[start - 1].end(), spans[start].start())
    ):
        return False
    if end == len(spans):
        return True
    last, rest = spans[end - 1].end(), _length(spans[end:])
    on_own_line = _NEW_LINE.search(text, last, spans[-1].start()) is not None
    # "Best regards, Sam" may follow on the same line, and another sentence may not.
    most = _LONGEST_SIGN_OFF if on_own_line else 4 if "," in text[spans[end].end() :] else 2
    return rest <= most and _BREAK.search(text, last, spans[end].start()) is not None


def first_words(message: str) -> set[str]:
    """A text that has none of these has no quotation from the message."""
    quoted = (
        _PLACEHOLDER.sub(" ", next(filter(None, match.groups()))) for match in _QUOTED.finditer(message)
    )
    opened = (message[match.end() : match.end() + 2000] for match in _OPENING.finditer(message))
    return {word for passage in chain(quoted, opened) for word in words_in(passage)[:1]}


def quotations(text: str, said: Sequence[str]) -> Iterator[Quotation]:
    """What the text repeats of the passages that the customer put in quotes, or after a colon or "titled"."""
    words, spans = words_in(text), _spans(text)

    def found(start: int, end: int, before: str, in_quotes: bool) -> Quotation:
        repeated = text[spans[start].start() : spans[end - 1].end()]
        return Quotation(repeated, words_in(before[-200:])[-_LEAD:], _is_all_of(text, start, end), in_quotes)

    for message in said if words else ():
        for match in _QUOTED.finditer(message):
            if extent := _filled(next(filter(None, match.groups())), words):
                yield found(*extent, message[: match.start()], True)
        for match in _OPENING.finditer(message):
            if extent := _continued(message[match.end() : match.end() + 2000], words):
                yield found(*extent, message[: match.end()], match[0][0] != ":" and len(match[0]) == 1)


def _filled(passage: str, words: Sequence[str]) -> tuple[int, int] | None:
    """Where the words are the passage, in which a placeholder such as {name} stands for anything."""
    pieces = [words_in(piece) for piece in _PLACEHOLDER.split(passage)]
    starts, end = [], 0
    for piece in filter(None, pieces):
        if (start := _find(words, piece, end)) is None:
            return None
        starts.append(start)
        end = start + len(piece)
    if not starts:
        return None
    return starts[0] if pieces[0] else 0, end if pieces[-1] else len(words)


def _continued(passage: str, words: Sequence[str]) -> tuple[int, int] | None:
    """Where the words repeat a passage whose end is not marked. They must stop where a clause of it does."""
    spans, wanted = _spans(passage), words_in(passage)
    for start in range(min(_LONGEST_GREETING + 1, len(words))):
        pairs = enumerate(zip(wanted, words[start:], strict=False))
        count = next((n for n, (one, other) in pairs if one != other), min(len(wanted), len(words) - start))
        if count and (
            count == len(wanted) or _BREAK.search(passage, spans[count - 1].end(), spans[count].start())
        ):
            return start, start + count
    return None


def was_dictated(text: str, said: Sequence[str]) -> bool:
    return any(has_words(message, text) for message in said) or any(q.whole for q in quotations(text, said))
