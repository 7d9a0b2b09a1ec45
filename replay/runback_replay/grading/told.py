"""Whether the customer was told a value. `23` is not in `$1,234`, in `HAT023` or in `2024-05-23`."""

import re
from datetime import date

from runback_replay.basics.values import is_number, same

_NUMBER = re.compile(
    r"(?<![\w.])(?<!\d[,:/-])(?<![A-Za-z]-)(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?![\w]|[.,:/-]\d)"
)
_MONTHS = "january february march april may june july august september october november december"


def was_told(value: str | int | float, text: str) -> bool:
    """Numbers match by value, whatever their sign; dates in the usual spellings; text as whole words."""
    if is_number(value):
        return any(same(abs(value), float(match.replace(",", ""))) for match in _NUMBER.findall(text))
    value = str(value).strip()
    if re.fullmatch(r"(0|[1-9]\d{0,14})(\.\d+)?", value):
        return was_told(float(value), text)
    spellings = [r"\s+".join(map(re.escape, value.split())), *_date_spellings(value)]
    return re.search(rf"(?<!\w)(?:{'|'.join(spellings)})(?!\w)", text, re.IGNORECASE) is not None


def _date_spellings(value: str) -> list[str]:
    try:
        day = date.fromisoformat(value)
    except ValueError:
        return []
    name = _MONTHS.split()[day.month - 1]
    month, number = rf"(?:{name}|{name[:3]}\.?)", rf"0?{day.day}(?:st|nd|rd|th)?"
    no_other_year = rf"(?!,?\s+(?!{day.year})\d{{4}}\b)"
    return [rf"{month}\s+{number}{no_other_year}", rf"{number}\s+(?:of\s+)?{month}{no_other_year}"]
