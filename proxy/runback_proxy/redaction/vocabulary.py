"""Values learned from named fields and patterns, and finding them again in prose.

What is learned is kept as keyed digests, so that it can be stored beside the redacted conversation.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

from runback_proxy.redaction.detectors import UNSPACED, digits_of, narrowed
from runback_proxy.redaction.pseudonyms import PHONE_DIGITS, Pseudonyms, fold
from runback_proxy.redaction.spans import Span

Known: TypeAlias = frozenset[str]

_MAX_PHRASE_WORDS = 16
_MAX_NAME_WORDS = 5
_MAX_GAP = 4
# Shorter numbers are everywhere, as amounts, counts and years.
_MIN_LONE_DIGITS = 5
_MAX_WORD_LENGTH = 80
# Marks the digest of a word with which a learned phrase begins.
_OPENS = "+"
# An underscore is part of a word, so that a name inside an id leaves the id alone.
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:[\u0300-\u036f]+[^\W{UNSPACED}]*)*")
_LINES = re.compile(r"[,;\n]")
_AMOUNT_OR_DATE = re.compile(r"(?<=[$€£])\d|(?<=\d[.,])\d|\d+[.,]\d")
_MONTH_IN_DATE = re.compile(
    r"(?:(?<=\d )|(?<=\d(?:st|nd|rd|th) )|(?<=\d(?:st|nd|rd|th) of )|(?=\w+ \d))(?:april|may|june|august)\b",
    re.IGNORECASE,
)
# Names and abbreviations that are everyday words too. Alone, they count only as they were spelled.
_EVERYDAY_WORDS = """
    am an and as at be by co de do for go he hi id if in is it la me mr mrs ms my no of oh ok on or so the
    to us we art best bill black blue book brown call can case cash chase day early gift gold good gray
    green grey home hope king lane little long love man mark max may min miss new none north null page park
    pay price rich rose second silver small south street west white will wood young
"""
_EVERYDAY = frozenset(_EVERYDAY_WORDS.split())
_NEVER_ALONE = frozenset({"and", "for", "of", "the", "mr", "mrs", "ms", "none", "null"})


class Vocabulary:
    """Turns personal values into keyed digests, and finds them again in prose."""

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms = pseudonyms
        self._word_digests = lru_cache(maxsize=32768)(self._digests)

    def _digest(self, text: str) -> str:
        return self._pseudonyms.digest(text.encode(errors="surrogatepass"))[:8].hex()

    def _digests(self, word: str) -> tuple[str, str]:
        """The word as one that stands alone, and as the start of a phrase."""
        folded = fold(word)
        digest = self._digest(folded)
        return self._digest("=" + word) if folded in _EVERYDAY else digest, digest + _OPENS

    def _phrase(self, words: list[str]) -> str:
        return self._digest(" ".join(map(fold, words)))

    def phone(self, number: str) -> str:
        return self._digest("#" + digits_of(narrowed(number))[-PHONE_DIGITS:])

    def rare_phone(self, number: str) -> str:
        """One that was seen in a rarer layout only, and so may have to give way to a field's words."""
        return self._digest("~" + digits_of(narrowed(number))[-PHONE_DIGITS:])

    def whole(self, value: str) -> Iterator[str]:
        """The entries by which `value` is found again."""
        words = _WORD.findall(value)
        if len(words) == 1:
            yield from self._alone(words[0])
        elif words and len(words) <= _MAX_PHRASE_WORDS and not re.fullmatch(r"-?\d{1,4}\.\d{1,2}", value):
            yield self._digests(words[0])[1]
            yield self._phrase(words)

    def with_parts(self, value: str) -> Iterator[str]:
        """Also each line of an address, its postcode, and each word of a name."""
        yield from self.whole(value)
        for line in _LINES.split(value)[:_MAX_PHRASE_WORDS]:
            yield from self.whole(line)
            words = _WORD.findall(line)
            is_name = len(words) <= _MAX_NAME_WORDS and not digits_of(line)
            for word in words[:_MAX_PHRASE_WORDS]:
                if is_name or word.isdigit():
                    yield from self._alone(word)

    def _alone(self, word: str) -> Iterator[str]:
        if len(word) >= (_MIN_LONE_DIGITS if word.isdigit() else 2) and fold(word) not in _NEVER_ALONE:
            yield self._digests(word)[0]
            yield self._digests(word.upper())[0]
            if len(word) > 2:
                yield self._digests(word.capitalize())[0]

    def find(self, text: str, known: Known) -> Iterator[Span]:
        hits = {
            word: digests
            for word in set(_WORD.findall(text))
            if len(word) <= _MAX_WORD_LENGTH and not known.isdisjoint(digests := self._word_digests(word))
        }
        if not hits:
            return
        done = 0
        for match in _WORD.finditer(text):
            if match[0] not in hits or match.start() < done:
                continue
            alone, opening = hits[match[0]]
            end = self._phrase_end(text, match, known) if opening in known else None
            if end is None and alone in known and not _means_something_else(text, match.start()):
                end = match.end()
            if end is not None:
                done = end
                yield Span(match.start(), end, "value")

    def _phrase_end(self, text: str, first: re.Match[str], known: Known) -> int | None:
        words, reached, end = [first[0]], first.end(), None
        for match in _WORD.finditer(text, reached, reached + _MAX_PHRASE_WORDS * _MAX_WORD_LENGTH):
            if len(words) == _MAX_PHRASE_WORDS or len(text[reached : match.start()].strip()) > _MAX_GAP:
                break
            words.append(match[0])
            reached = match.end()
            if self._phrase(words) in known:
                end = reached
        return end


def _means_something_else(text: str, start: int) -> bool:
    return bool(_AMOUNT_OR_DATE.match(text, start) or _MONTH_IN_DATE.match(text, start))
