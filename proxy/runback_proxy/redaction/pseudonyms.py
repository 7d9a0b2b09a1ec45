"""Keyed stand-ins with the shape of the value. Case, accents and punctuation do not change them.

There are two schemes. The first draws most stand-ins from a hash, so two values may get the same one. Stores
and suites that hold its pseudonyms go on with it, so nothing that it gives may ever change.
"""

import hashlib
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import count
from string import ascii_lowercase
from urllib.parse import unquote

from runback_proxy.redaction.detectors import (
    CARD_PSEUDONYM,
    UNSPACED,
    digits_of,
    emails,
    narrowed,
    passes_luhn,
)
from runback_proxy.redaction.spans import Kind

EMAIL_DOMAIN = "redacted.example"
NEWEST_SCHEME = 2
_CARD_PREFIX = CARD_PSEUDONYM * 2
# The digits that a number has in both its national and its international form.
PHONE_DIGITS = 9
_MIN_LOCAL_PART = 8
_MAX_PERMUTED_DIGITS = 12
_ROUNDS = 6
# From these lengths on, sayable letters hold 64 and 44 bits of a hash.
_DISTINCT_LOCAL_PART = 20
_DISTINCT_WORD = 14
_MAX_PERMUTED_WORD = 24
# Hiragana, katakana and ideographs, of which each is a word to us.
_SCRIPTS = (range(0x3041, 0x3097), range(0x30A1, 0x30FB), range(0x3400, 0x4DC0), range(0x4E00, 0xA000))
_SOUNDS = ("bcdfghjklmnprstvz", "aeiou")
_DATE_OR_WORD = re.compile(
    rf"(?P<date>(?:19|20)\d\d-\d\d-\d\d)(?!\d)|[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f])+"
)


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def is_pseudonym(kind: Kind, value: str) -> bool:
    """Needs no key, and so may guide a warning, no more.

    Of phone numbers it knows only the first scheme's, and one real number in a hundred passes too.
    """
    if kind == "email":
        return value.lower().endswith(("@" + EMAIL_DOMAIN, "%40" + EMAIL_DOMAIN))
    tail = digits_of(value)[-PHONE_DIGITS:]
    return kind == "phone" and tail[-2:] == _check_digits(tail[:-2])


def shows_first_scheme(text: str) -> bool:
    """Whether it holds an email's pseudonym that is too short to be the second scheme's."""
    found = (text[start:end] for start, end, _ in emails(text)) if EMAIL_DOMAIN in text else ()
    local_parts = (each.partition("@")[0] for each in found if each.endswith("@" + EMAIL_DOMAIN))
    return any(sum(map(str.isalnum, each)) < _DISTINCT_LOCAL_PART for each in local_parts)


def _check_digits(digits: str) -> str:
    return f"{zlib.crc32(digits.encode()) % 100:02}"


class Pseudonyms:
    """Makes the stand-in for a value from one key, by the first scheme."""

    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()

    def digest(self, data: bytes) -> bytes:
        return hashlib.blake2b(data, key=self._key, digest_size=16).digest()

    def of(self, kind: Kind, value: str) -> str:
        if kind == "email":
            return self._email(value)
        if kind == "phone":
            return self._phone(value)
        if kind == "card":
            return self._card(value)
        # Word by word, so that a first name matches the full name that holds it.
        return _DATE_OR_WORD.sub(self._date_or_word, value)

    def _draw(self, length: int, *seed: object) -> bytes:
        return hashlib.shake_256(self._key + ascii(seed).encode()).digest(length)

    def _number(self, below: int, *seed: object) -> int:
        return int.from_bytes(self._draw(16, *seed)) % below

    def _of_length(self, length: int, *seed: object) -> str:
        low = 10 ** (length - 1)
        return str(low + self._number(9 * low, *seed))

    def _email(self, value: str) -> str:
        value = unicodedata.normalize("NFKC", value) if "＠" in value else value
        if is_pseudonym("email", value):
            return value
        address = value.lower() if "@" in value else unquote(value).lower()
        local = self._scramble(self._padded(address.rpartition("@")[0]), address)
        return local + ("@" if "@" in value else "%40") + EMAIL_DOMAIN

    def _padded(self, local_part: str) -> str:
        return local_part.ljust(_MIN_LOCAL_PART, "x")

    def _phone(self, value: str) -> str:
        tail = digits_of(narrowed(value))[-PHONE_DIGITS:]
        # The first digit is not 0, as the value may be a JSON number.
        drawn = self._of_length(len(tail) - 2, "phone", tail)
        return _with_last_digits(value, drawn + _check_digits(drawn))

    def _card(self, value: str) -> str:
        """The last four digits stay, since that is how agents and customers name a card."""
        digits = digits_of(narrowed(value))
        # With a leading 0, the later groups would read as a phone number.
        drawn = self._of_length(len(digits) - len(_CARD_PREFIX) - 5, "card", digits)
        return _as_card(value, _CARD_PREFIX + drawn, digits[-4:])

    def _date_or_word(self, match: re.Match[str]) -> str:
        if not match["date"]:
            return self._word(match[0])
        try:
            day = date.fromisoformat(match[0])
        except ValueError:
            return "-".join(map(self._word, match[0].split("-")))
        return self._date(day).isoformat()

    def _date(self, day: date) -> date:
        return day - timedelta(1 + self._number(1000, "date", day.isoformat()))

    def _word(self, word: str) -> str:
        folded = fold(word)
        if folded.isascii() and folded.isdigit() and len(folded) <= _MAX_PERMUTED_DIGITS:
            return self._digits(folded)
        if not any(map(str.isalnum, folded)):
            return word
        drawn = self._letters(folded)
        if word.isupper():
            return drawn.upper()
        return "".join(c.upper() if word[i : i + 1].isupper() else c for i, c in enumerate(drawn))

    def _letters(self, folded: str) -> str:
        return next(new for turn in count() if (new := self._scramble(folded, folded, turn)) != folded)

    def _scramble(self, text: str, *seed: object) -> str:
        """Digits for digits and sayable letters for letters. Anything else stays."""
        drawn = []
        for place, (character, byte) in enumerate(zip(text, self._draw(len(text), *seed), strict=True)):
            if character.isnumeric():
                drawn.append(str(byte % 10 if place else 1 + byte % 9))
            elif character.isalpha():
                sounds = _SOUNDS[place % 2]
                drawn.append(sounds[byte % len(sounds)])
            else:
                drawn.append(character)
        return "".join(drawn)

    def _digits(self, digits: str) -> str:
        """Short numbers are often ids, and two must not become one. So they are shuffled, not hashed.

        Each keeps or lacks a leading 0.
        """
        width = len(digits)
        low, high = 10 ** (width - 1), 10**width
        if width == 1 or digits[0] == "0":
            low, high = 0, max(low, 10)
        return f"{low + self._next(int(digits) - low, high - low, 'digits'):0{width}}"

    def _next(self, number: int, size: int, order: str) -> int:
        """Its successor in a keyed order of `range(size)`. That is never itself, and no other number's."""
        place = self._shuffle(number, size, order, range(_ROUNDS), 1)
        return self._shuffle((place + 1) % size, size, order, range(_ROUNDS)[::-1], -1)

    def _shuffle(self, number: int, size: int, order: str, rounds: Iterable[int], sign: int) -> int:
        """A Feistel permutation of `range(size)`; with the rounds reversed and `sign` -1, its inverse."""
        side = math.isqrt(size - 1) + 1
        while True:
            halves = list(divmod(number, side))
            for turn in rounds:
                step = self._number(side, order, size, turn, halves[1 - turn % 2])
                halves[turn % 2] = (halves[turn % 2] + sign * step) % side
            number = halves[0] * side + halves[1]
            if number < size:
                return number


class DistinctPseudonyms(Pseudonyms):
    """The second scheme. It permutes the values of one shape, or else takes enough of a hash."""

    def _padded(self, local_part: str) -> str:
        """The domain goes, so the part before it has to tell all addresses apart."""
        return local_part + "x" * (_DISTINCT_LOCAL_PART - sum(map(str.isalnum, local_part)))

    def _phone(self, value: str) -> str:
        return _with_last_digits(value, self._digits(digits_of(narrowed(value))[-PHONE_DIGITS:]))

    def _card(self, value: str) -> str:
        """Luhn's check fixes the digit before the last four, so that one tells no two cards apart."""
        digits = digits_of(narrowed(value))
        middle = digits[len(CARD_PSEUDONYM) : -5]
        drawn = self._next(int(middle), 10 ** len(middle), f"card {digits[:2]} {digits[-4:]}")
        return _as_card(value, f"{CARD_PSEUDONYM}{drawn:0{len(middle)}}", digits[-4:])

    def _date(self, day: date) -> date:
        """Days are shuffled within spans of 500, and moved to the span before."""
        span, place = divmod(day.toordinal(), 500)
        return date.fromordinal((span - 1) * 500 + self._next(place, 500, f"date {span}"))

    def _word(self, word: str) -> str:
        for script in _SCRIPTS if len(word) == 1 else ():
            if ord(word) in script:
                return chr(script[self._next(script.index(ord(word)), len(script), "script")])
        return word if re.fullmatch(f"[{UNSPACED}]", word) else super()._word(word)

    def _letters(self, folded: str) -> str:
        if not (folded.isascii() and folded.isalnum()) or len(folded) > _MAX_PERMUTED_WORD:
            return self._scramble(folded.ljust(_DISTINCT_WORD, "0" if folded.isdigit() else "x"), folded)
        if folded.isdigit():
            return self._digits(folded)
        alphabets = ["0123456789" if character.isdigit() else ascii_lowercase for character in folded]
        number = 0
        for character, alphabet in zip(folded, alphabets, strict=True):
            number = number * len(alphabet) + alphabet.index(character)
        number = self._next(number, math.prod(map(len, alphabets)), "word")
        drawn = ""
        for alphabet in reversed(alphabets):
            number, place = divmod(number, len(alphabet))
            drawn = alphabet[place] + drawn
        return drawn


def _as_card(value: str, first: str, last: str) -> str:
    candidates = (f"{first}{check}{last}" for check in range(10))
    return _with_last_digits(value, next(filter(passes_luhn, candidates)))


def _with_last_digits(value: str, digits: str) -> str:
    """Each new digit is in the script of the one that it replaces."""
    new = list(map(int, digits))
    changed = (chr(ord(c) - int(c) + new.pop()) if new and c.isdecimal() else c for c in reversed(value))
    return "".join(changed)[::-1]
