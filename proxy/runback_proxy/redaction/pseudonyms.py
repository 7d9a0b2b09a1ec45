"""Keyed stand-ins with the shape of the value. Case, accents and punctuation do not change them."""

import hashlib
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import count
from urllib.parse import unquote

from runback_proxy.redaction.detectors import UNSPACED, Kind, digits_of, passes_luhn

EMAIL_DOMAIN = "redacted.example"
# No issuer has this prefix, so a card's pseudonym is never taken for a card.
_CARD_PREFIX = "9999"
# The digits that a number has in both its national and its international form.
PHONE_DIGITS = 9
_MIN_LOCAL_PART = 8
_MAX_PERMUTED_DIGITS = 12
_ROUNDS = 6
_SOUNDS = ("bcdfghjklmnprstvz", "aeiou")
_DATE_OR_WORD = re.compile(
    rf"(?P<date>(?:19|20)\d\d-\d\d-\d\d)(?!\d)|[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f])+"
)


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def is_pseudonym(kind: Kind, value: str) -> bool:
    """Needs no key. One real phone number in a hundred passes too, so this may guide a warning, no more."""
    if kind == "email":
        return value.lower().endswith(("@" + EMAIL_DOMAIN, "%40" + EMAIL_DOMAIN))
    tail = digits_of(value)[-PHONE_DIGITS:]
    return kind == "phone" and tail[-2:] == _check_digits(tail[:-2])


def _check_digits(digits: str) -> str:
    return f"{zlib.crc32(digits.encode()) % 100:02}"


class Pseudonyms:
    """Makes the stand-in for a value from one key."""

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
        if is_pseudonym("email", value):
            return value
        address = value.lower() if "@" in value else unquote(value).lower()
        local = self._scramble(address.rpartition("@")[0].ljust(_MIN_LOCAL_PART, "x"), address)
        return local + ("@" if "@" in value else "%40") + EMAIL_DOMAIN

    def _phone(self, value: str) -> str:
        tail = digits_of(value)[-PHONE_DIGITS:]
        # The first digit is not 0, as the value may be a JSON number.
        drawn = self._of_length(len(tail) - 2, "phone", tail)
        return _with_last_digits(value, drawn + _check_digits(drawn))

    def _card(self, value: str) -> str:
        """The last four digits stay, since that is how agents and customers name a card."""
        digits = digits_of(value)
        # With a leading 0, the later groups would read as a phone number.
        drawn = self._of_length(len(digits) - len(_CARD_PREFIX) - 5, "card", digits)
        candidates = (f"{_CARD_PREFIX}{drawn}{check}{digits[-4:]}" for check in range(10))
        return _with_last_digits(value, next(filter(passes_luhn, candidates)))

    def _date_or_word(self, match: re.Match[str]) -> str:
        if not match["date"]:
            return self._word(match[0])
        try:
            day = date.fromisoformat(match[0])
        except ValueError:
            return "-".join(map(self._word, match[0].split("-")))
        return (day - timedelta(1 + self._number(1000, "date", match[0]))).isoformat()

    def _word(self, word: str) -> str:
        folded = fold(word)
        if folded.isascii() and folded.isdigit() and len(folded) <= _MAX_PERMUTED_DIGITS:
            return self._digits(folded)
        if not any(map(str.isalnum, folded)):
            return word
        drawn = next(new for turn in count() if (new := self._scramble(folded, folded, turn)) != folded)
        if word.isupper():
            return drawn.upper()
        return "".join(c.upper() if word[i : i + 1].isupper() else c for i, c in enumerate(drawn))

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

        Each goes to its successor in a keyed order, which is never itself, and keeps or lacks a leading 0.
        """
        width = len(digits)
        low, high = 10 ** (width - 1), 10**width
        if width == 1 or digits[0] == "0":
            low, high = 0, max(low, 10)
        size = high - low
        place = self._shuffle(int(digits) - low, size, range(_ROUNDS), 1)
        return f"{low + self._shuffle((place + 1) % size, size, range(_ROUNDS)[::-1], -1):0{width}}"

    def _shuffle(self, number: int, size: int, rounds: Iterable[int], sign: int) -> int:
        """A Feistel permutation of `range(size)`; with the rounds reversed and `sign` -1, its inverse."""
        side = math.isqrt(size - 1) + 1
        while True:
            halves = list(divmod(number, side))
            for turn in rounds:
                step = self._number(side, "digits", size, turn, halves[1 - turn % 2])
                halves[turn % 2] = (halves[turn % 2] + sign * step) % side
            number = halves[0] * side + halves[1]
            if number < size:
                return number


def _with_last_digits(value: str, digits: str) -> str:
    new = list(digits)
    return "".join(new.pop() if new and c in "0123456789" else c for c in reversed(value))[::-1]
