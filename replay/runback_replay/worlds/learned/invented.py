"""The ids and times that the world makes up. They are the same in every trial that does the same things."""

import hashlib
import re
import string
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_SETS = {"#": string.digits, "@": string.ascii_uppercase, "%": "0123456789abcdef"}
_SETS |= {"&": string.ascii_uppercase + string.digits, "?": string.ascii_letters + string.digits}
_PIECE = re.compile(r"\\.|.", re.S)
# A scenario with no time of its own still needs the same answers on every run.
_SOME_DAY = datetime(2025, 1, 1, 12, tzinfo=UTC)
IDS_TO_TRUST_A_FORMAT = 20


def id_format(ids: Iterable[str]) -> str | None:
    """The format that all the ids have, if they have one length."""
    distinct = sorted(set(ids))
    if not distinct or len(set(map(len, distinct))) > 1:
        return None
    columns = [set(column) for column in zip(*distinct, strict=True)]
    varying = {c for column in columns if len(column) > 1 for c in column}
    sign = next((sign for sign, characters in _SETS.items() if varying <= set(characters)), None)
    if sign is None:
        return None
    pieces = []
    for column in columns:
        first = min(column)
        if len(column) > 1 or first.isdigit():
            pieces.append(sign)
        else:
            pieces.append(f"\\{first}" if first in _SETS or first == "\\" else first)
    return "".join(pieces)


def commonest_format(ids: list[str]) -> str:
    length = Counter(map(len, ids)).most_common(1)[0][0]
    return id_format(each for each in ids if len(each) == length) or "&" * length


def has_format(text: str, spelling: str) -> bool:
    pieces = _PIECE.findall(spelling)
    return len(text) == len(pieces) and all(
        character in _SETS.get(piece, piece[-1]) for character, piece in zip(text, pieces, strict=True)
    )


class Inventor:
    """Makes up one trial's ids and times."""

    def __init__(self, time: datetime | None) -> None:
        self._time = time or _SOME_DAY
        self.made: list[str] = []
        self._hints: list[str] = []

    def hint(self, ids: Iterable[str]) -> None:
        """Use these, which a recorded result gave, before making any up."""
        self._hints = list(ids)

    def is_new(self, value: object) -> bool:
        """Whether something made up here is in the value, so that the real backend's answer would differ."""
        text = str(value) if self.made else ""
        return any(made in text for made in self.made)

    def new_id(self, spelling: str) -> str:
        hint = next((hint for hint in self._hints if has_format(hint, spelling)), None)
        if hint:
            self._hints.remove(hint)
            return hint
        pieces = _PIECE.findall(spelling)
        noise = hashlib.shake_128(f"{spelling} {len(self.made)}".encode(errors="replace")).digest(len(pieces))
        made = ""
        for piece, byte in zip(pieces, noise, strict=True):
            # With no 0 in front, an id that is a number keeps its length.
            choices = _SETS.get(piece, piece[-1])[piece == "#" and not made :]
            made += choices[byte % len(choices)]
        self.made.append(made)
        return made

    def now(self, spelling: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
        time = self._time + timedelta(seconds=len(self.made))
        self.made.append(time.strftime(spelling.replace("%3f", f"{time.microsecond // 1000:03}")))
        return self.made[-1]
