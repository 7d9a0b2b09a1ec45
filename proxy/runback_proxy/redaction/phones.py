"""Finding phone numbers in plain text.

A number counts by a telltale layout, by the words or key before it, or because `phonenumbers` knows it to be
valid. The library alone would miss mistyped numbers, and take a third of all ten-digit ids for phones.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from runback_proxy.redaction.detectors import END, GAP, SPACE, digits_of
from runback_proxy.redaction.spans import Span

_FEWEST_DIGITS = 7
_START = r"(?<![\w#$€£+])(?<!\w-)(?<!\d\.)"
_TELLTALE = re.compile(
    rf"""{_START}(?:
        (?:\+?1{GAP}?)?(?:\(\d{{3}}\){GAP}?\d{{3}}{GAP}?|\d{{3}}{GAP}\d{{3}}{GAP})\d{{4}}
      | \+1(?:{GAP}?\d){{10}}
      | \(?\+[2-9](?:\)?{GAP}?\(?\d){{7,14}}
      | (?P<national>\(?0[1-9]\d{{0,3}}\)?(?:{GAP}\d{{2,8}}){{1,4}})
    ){END}""",
    re.ASCII | re.VERBOSE,
)
_PLAIN = re.compile(rf"{_START}\(?\d(?:\)?{GAP}?\(?\d){{6,14}}{END}", re.ASCII)
_BARE = re.compile(rf"{_START}\d{{7,15}}{END}", re.ASCII)
_LOOSE = re.compile(
    rf"{_START}(?<!\d[/:,])\(?(?:\+{GAP}?)?\d(?:\)?[{SPACE}]?(?:{GAP}|/)?[{SPACE}]?\(?\d){{6,16}}"
    rf"(?:{END}(?![/:]\d)|(?=(?i:x|ext)\.?\d))",
    re.ASCII,
)
_DATE_OR_AMOUNT = re.compile(r"\d{4}[.-]\d\d[.-]\d\d(?!\d)|\d\d[.-]\d\d[.-]\d{4}(?!\d)|\+?\d+\.\d+$")
_HOLDS_DATE = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:19|20)\d\d|\A\d\d?/\d\d?/\d\d)(?!\d)"
)
# A sum, a range, or thousands.
_AMOUNTS = re.compile(r"\A\(?\d+\.\d\d?\)?[ /(-]|[ /(-]\d+\.\d\d?\Z|\A\d+ \W \d+\Z|[ .]000\Z")
_CURRENCY = re.compile(r",\d\d(?!\d)|\s?(?:[$€£¥₽₹%]|(?:USD|EUR|GBP|RUB|kr|zł|руб)\b)")
_CUE = re.compile(
    r"\b(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp|sms|my number|(?:call|text|reach|ring) (?:me|us))"
    r"(?:[\W_]{1,4}(?:number|no|is|s|was|at|on|to|back)){0,4}\W{1,4}$",
    re.IGNORECASE,
)
# "Phone" in other languages, and then at most a word such as "is".
_FOREIGN_CUE = re.compile(
    r"(?:\b(?:t[eé]l[eé](?:f|ph)o+n\w{0,7}|t[eé]l|tlf|handy(?:nummer)?|rufnummer|mobil(?:nummer)?|m[oó]vil"
    r"|celular|cellulare|telem[oó]vel|portable|тел|телефон\w{0,2}|τηλέφωνο|هاتف\w?|טלפון|फ़?ोन|điện thoại)"
    r"(?:\W{1,4}(?:ist?|lautet|es|est|le|[éèe]|o|er|är|to|nr))*\W{1,4}"
    r"|(?:手机|手機|电话|電話|携帯|전화|휴대폰)(?:号码?|號碼?|番号|\s?번호)?[是为為は는은]?\W{0,4})$",
    re.IGNORECASE,
)
_PHONE_WORD = r"(?<!head)(?<!smart)(?<!ear)(?:phone|mobile|fax|msisdn)"
_KEY = re.compile(rf"{_PHONE_WORD}(?:number|no|s)?$|^(?:tel|cell)$")
# What may follow the word in a key, or stand under it. `phone_id` and `phone.imei` are no phone numbers.
_PART = (
    r"(?:numbers?|num|nr|no|value|digits|raw|formatted|display|full|e164|(?:inter)?national|local|subscriber"
    r"|home|work|office|business|cell|mobile|landline|primary|secondary|main|alt|other|day|evening|\d)"
)
_PARTS = re.compile(rf"{_PART}{{1,3}}")
_WIDER_KEY = re.compile(
    rf"(?:(?<!micro){_PHONE_WORD}s?|^tel|^cell|whatsapp|tel[eé]fon[eo]?|celular|handy)(?:nummer)?{_PART}{{0,3}}$"
    r"|^(?:e164|callerid|(?:contact|callback|caller)number)$"
)


def key_within(outer: str, key: str) -> str:
    """What the values under `key` count as. In `{"phone": {"number": …}}`, as a part of the phone."""
    is_part = outer and _PARTS.fullmatch(key) and _WIDER_KEY.search(outer) and not _KEY.search(key)
    return "phonevalue" if is_part else key


def names_a_phone(key: str, value: str) -> bool:
    """As in `{"type": "phone", "value": …}`."""
    return key in ("type", "kind", "system") and _KEY.fullmatch(value.lower()) is not None


def plain_phones(text: str, key: str) -> Iterator[Span]:
    """Those that every scheme of pseudonyms takes for phones first, valid or not."""
    found = set()
    for match in _TELLTALE.finditer(text):
        too_short = match["national"] and not 10 <= len(digits_of(match[0])) <= 12
        if not too_short and not _DATE_OR_AMOUNT.match(match[0]):
            found.add(match.start())
            yield Span(*match.span(), "phone")
    keyed = _KEY.search(key)
    for match in _PLAIN.finditer(text):
        start = match.start()
        if start in found or _DATE_OR_AMOUNT.match(match[0]):
            continue
        if keyed or _follows(_CUE, text, start):
            yield Span(*match.span(), "phone")


def other_phones(text: str, key: str, regions: Sequence[str]) -> Iterator[Span]:
    keyed = _WIDER_KEY.search(key)
    for span in numbers(text):
        start, end, _ = span
        if keyed or _follows(_CUE, text, start) or _follows(_FOREIGN_CUE, text, start):
            yield span
        # Bare digits could be an id, unless they begin as only a phone number does.
        elif (text[start] == "0" or not text[start:end].isdigit()) and (
            length := _valid_length(text[start:end], tuple(regions))
        ):
            yield Span(start, start + length, "phone")


def numbers(text: str) -> Iterator[Span]:
    """Digits that would be phone numbers if they were seen elsewhere as such."""
    for match in _LOOSE.finditer(text):
        number = match[0]
        is_price = number[0] not in "+0" and (_AMOUNTS.search(number) or _CURRENCY.match(text, match.end()))
        if not (is_price or _DATE_OR_AMOUNT.match(number) or _HOLDS_DATE.search(number)):
            yield Span(*match.span(), "phone")


def bare_numbers(text: str) -> Iterator[Span]:
    return (Span(*match.span(), "phone") for match in _BARE.finditer(text))


def could_be_phone(number: str, regions: Sequence[str]) -> bool:
    """Whether it is valid as it stands, or with a `+` before it."""
    return any(_is_valid(each, region) for each in (number, "+" + number) for region in regions or ["ZZ"])


def _follows(cue: re.Pattern[str], text: str, start: int) -> bool:
    return start > 0 and cue.search(text, max(0, start - 48), start) is not None


@lru_cache(maxsize=4096)
def _valid_length(number: str, regions: tuple[str, ...]) -> int:
    """How much of it is a valid number. Another number may follow after a space, as in "… 2 times"."""
    parts = (number, re.sub(r" \d{1,2}$", "", number))
    long_enough = (part for part in dict.fromkeys(parts) if len(digits_of(part)) >= _FEWEST_DIGITS)
    return next((len(part) for part in long_enough if _is_written_as_phone(part, regions)), 0)


def _is_written_as_phone(number: str, regions: tuple[str, ...]) -> bool:
    import phonenumbers

    if "+" in number or (number.startswith("00") and not number.isdigit()):
        return _is_valid("+" + digits_of(number).removeprefix("00"), None)
    if number.count(".") == 3 and max(map(len, number.split("."))) <= 3:
        return False  # An IP address.
    for region in regions:
        if not _is_valid(number, region):
            continue
        parsed = phonenumbers.parse(number, region)
        usual = re.findall(
            r"\d+", phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
        )
        groups = re.findall(r"\d+", number)
        is_mobile = phonenumbers.number_type(parsed) == phonenumbers.PhoneNumberType.MOBILE
        code, *abroad = re.findall(
            r"\d+", phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
        )
        is_mobile &= parsed.country_code == phonenumbers.country_code_for_region(region)
        if len(groups) == 1:
            if is_mobile and number in ("".join(usual), "".join(["00", code, *abroad])):
                return True
            continue
        if is_mobile and number == " ".join(abroad):
            return True
        # People group the end of a number as they like, but keep its trunk prefix and area code apart.
        if "".join(groups).endswith("".join(usual)) and _cuts(usual[:1], usual) <= _cuts(groups, groups):
            return True
    return False


def _cuts(first: Sequence[str], groups: Sequence[str]) -> set[int]:
    """How many digits are left after each of the first groups."""
    return {sum(map(len, groups[place + 1 :])) for place in range(len(first))}


def _is_valid(number: str, region: str | None) -> bool:
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False
