"""Finding email addresses and card numbers in plain text.

Every repeat in these expressions is bounded, so the time is linear in the text.
"""

import re
from collections.abc import Iterator

from runback_proxy.redaction.spans import Span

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

SPACE = " \u00a0\u202f"
GAP = f"[{SPACE}.\u2010-\u2013-]"
END = r"(?!\w|[.-]\d)"
_SEVEN_DIGITS = re.compile(r"\d(?:(?:[^\w,:]{0,5}|ー)\d){6}")
_THIRTEEN_DIGITS = re.compile(r"\d(?:[^\w,:]{0,5}\d){12}")
_CARD_START = r"(?<!\w)(?<!\d[.-])"
# In a lookahead, so that a number before the card cannot hide it.
_PLAIN_CARD = re.compile(
    rf"{_CARD_START}(?=(\d{{13,19}}|\d{{4}}({GAP})(?:\d{{4}}\2\d{{4}}\2\d{{4}}|\d{{6}}\2\d{{4,5}})){END})",
    re.ASCII,
)
_WIDE_GAP = rf"(?:\s{{0,2}}[./\u2010-\u2014-]\s{{0,2}}|[\s{SPACE}]{{1,3}})"
_CARD_LAYOUTS = [
    re.compile(rf"{_CARD_START}(?=({layout}){END})", re.ASCII)
    for layout in (
        rf"\d{{4}}(?:{_WIDE_GAP}\d{{4}}){{3}}",
        rf"\d{{4}}(?:{_WIDE_GAP}\d{{4}}){{2}}{_WIDE_GAP}(?:\d{{4}}{_WIDE_GAP}\d{{3}}|\d{{1,3}})",
        rf"\d{{4}}{_WIDE_GAP}\d{{6}}{_WIDE_GAP}\d{{4,5}}|\d{{8}}{_WIDE_GAP}\d{{8}}|\d{{13,19}}",
        # As a transcript of speech has them.
        r"(?<!\d )(?:\d(?: \d){12,18}|\d\d(?: \d\d){7})(?! \d)",
    )
]
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6\d)\d{14,17}"
)
# No issuer has this prefix, so a card's pseudonym is never taken for a card.
CARD_PSEUDONYM = "99"
_NOT_DIGITS = re.compile(r"[^0-9]")
_WIDE = re.compile(r"(?![0-9])\d|[（）＋－．／\u3000\u2212\u2002-\u200b]|(?<=\d)ー")
_MARKS = dict(zip("（）＋－．／\u3000\u2212ー", "()+-./ --", strict=True))
_MARKS |= dict.fromkeys(map(chr, range(0x2002, 0x200C)), " ")


def narrowed(text: str) -> str:
    """With ASCII for the digits of any script and for the marks among them, each in its place."""
    return text if text.isascii() else _WIDE.sub(lambda wide: _MARKS.get(wide[0]) or str(int(wide[0])), text)


def digits_of(text: str) -> str:
    return _NOT_DIGITS.sub("", text)


def passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def emails(text: str) -> Iterator[Span]:
    if "＠" in text:
        text = text.replace("＠", "@").replace("．", ".")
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
    return len(text) >= 7 and _SEVEN_DIGITS.search(text) is not None


def plain_cards(text: str) -> Iterator[Span]:
    """Those that every scheme of pseudonyms takes for cards first."""
    return (Span(*m.span(1), "card") for m in _PLAIN_CARD.finditer(text) if is_card(digits_of(m[1])))


def card_shapes(text: str) -> Iterator[tuple[Span, str]]:
    """What is laid out as a card may be and passes Luhn's check, with its digits."""
    for layout in _CARD_LAYOUTS if _THIRTEEN_DIGITS.search(text) else ():
        for match in layout.finditer(text):
            if passes_luhn(digits := digits_of(match[1])):
                yield Span(*match.span(1), "card"), digits


def is_card(digits: str) -> bool:
    """One in ten long ids passes Luhn's check, so the prefix and length must be an issuer's too."""
    return bool(_ISSUED.fullmatch(digits)) and passes_luhn(digits)
