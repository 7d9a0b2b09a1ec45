"""Finding email addresses, phone numbers and card numbers in plain text.

Every repeat in these expressions is bounded, so the time is linear in the text.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["email", "phone", "card", "value"]


class Span(NamedTuple):
    """Where in a text a personal value is, and its kind."""

    start: int
    end: int
    kind: Kind


# Scripts that put no spaces between words.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Korean and Thai also run straight on after an address.
_LETTER = f"[^\\W{UNSPACED}\u0e00-\u0e7f\uac00-\ud7af]"
_LABELS = rf"(?:(?:{_LETTER}|-){{1,63}}\.){{1,8}}(?!(?:png|jpe?g|gif|svg|webp)\b)"
# An ending in one case is tried first, so that a sentence that follows the dot is not taken for it.
_DOMAIN = re.compile(
    rf"(?:@|%40)(?:{_LABELS}(?:[a-z]{{2,24}}|[A-Z]{{2,24}})(?![a-zA-Z])|{_LABELS}(?:(?![\d_]){_LETTER}){{2,24}})"
)
# Read backwards from the @. An apostrophe or a dash at the start is the text's own punctuation.
_LOCAL_PART = re.compile(rf"(?:{_LETTER}|[+%.'-])*(?!_){_LETTER}")

_SPACE = " \u00a0\u202f"
_GAP = f"[{_SPACE}.\u2010-\u2013-]"
_END = r"(?!\w|[.-]\d)"
_SEVEN_DIGITS = re.compile(r"[0-9](?:[^\w\n,:]{0,3}[0-9]){6}")
# In a lookahead, so that a number before the card cannot hide it.
_CARD = re.compile(
    rf"(?<!\w)(?<!\d[.-])(?=(\d{{13,19}}|\d{{4}}({_GAP})(?:\d{{4}}\2\d{{4}}\2\d{{4}}|\d{{6}}\2\d{{4,5}})){_END})",
    re.ASCII,
)
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6\d)\d{14,17}"
)
_PHONE_START = r"(?<![\w#$€£+])(?<!\w-)(?<!\d\.)"
_PHONE = re.compile(
    rf"""{_PHONE_START}(?:
        (?:\+?1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?\d{{3}}{_GAP}?|\d{{3}}{_GAP}\d{{3}}{_GAP})\d{{4}}
      | \+1(?:{_GAP}?\d){{10}}
      | \(?\+[2-9](?:\)?{_GAP}?\(?\d){{7,14}}
      | (?P<national>\(?0[1-9]\d{{0,3}}\)?(?:{_GAP}\d{{2,8}}){{1,4}})
    ){_END}""",
    re.ASCII | re.VERBOSE,
)
_ANY_NUMBER = re.compile(rf"{_PHONE_START}\(?\d(?:\)?{_GAP}?\(?\d){{6,14}}{_END}", re.ASCII)
_BARE_NUMBER = re.compile(rf"{_PHONE_START}\d{{7,15}}{_END}", re.ASCII)
_DATE_OR_AMOUNT = re.compile(r"\d{4}[.-]\d\d[.-]\d\d(?!\d)|\d\d[.-]\d\d[.-]\d{4}(?!\d)|\+?\d+\.\d+$")
_CUE = re.compile(
    r"\b(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp|sms|my number|(?:call|text|reach|ring) (?:me|us))"
    r"(?:[\W_]{1,4}(?:number|no|is|s|was|at|on|to|back)){0,4}\W{1,4}$",
    re.IGNORECASE,
)
_PHONE_KEY = re.compile(
    r"(?<!head)(?<!smart)(?<!ear)(?:phone|mobile|fax|msisdn)(?:number|no|s)?$|^(?:tel|cell)$"
)
_NOT_DIGITS = re.compile(r"[^0-9]")


def digits_of(text: str) -> str:
    return _NOT_DIGITS.sub("", text)


def passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def emails(text: str) -> Iterator[Span]:
    if "@" not in text and "%40" not in text:
        return
    done = 0
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        if local := _LOCAL_PART.match(text[max(done, at - 128) : at][::-1]):
            done = domain.end()
            yield Span(at - local.end(), done, "email")


def has_long_number(text: str) -> bool:
    """A quick test that spares most texts the search for cards and phones."""
    return _SEVEN_DIGITS.search(text) is not None


def cards(text: str) -> Iterator[Span]:
    """One in ten long ids passes Luhn's check, so the prefix and length must be an issuer's too."""
    for match in _CARD.finditer(text):
        digits = digits_of(match[1])
        if _ISSUED.fullmatch(digits) and passes_luhn(digits):
            yield Span(*match.span(1), "card")


def phones(text: str, key: str) -> Iterator[Span]:
    """Digits with no telltale layout could be an id. They count after a cue, or under a phone's `key`."""
    found = set()
    for match in _PHONE.finditer(text):
        too_short = match["national"] and not 10 <= len(digits_of(match[0])) <= 12
        if not too_short and not _DATE_OR_AMOUNT.match(match[0]):
            found.add(match.start())
            yield Span(*match.span(), "phone")
    keyed = _PHONE_KEY.search(key)
    for match in _ANY_NUMBER.finditer(text):
        start = match.start()
        if start in found or _DATE_OR_AMOUNT.match(match[0]):
            continue
        if keyed or _CUE.search(text, max(0, start - 48), start):
            yield Span(*match.span(), "phone")


def bare_numbers(text: str) -> Iterator[Span]:
    """Runs of digits that would be phone numbers if they were seen elsewhere as such."""
    return (Span(*match.span(), "phone") for match in _BARE_NUMBER.finditer(text))
