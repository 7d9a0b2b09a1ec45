"""The `[redact]` table of `runback.toml`."""

import re

from msgspec import Struct


class RedactionSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """`patterns` are regular expressions. `fields` are JSON keys, or paths such as `customer.name`."""

    emails: bool = True
    phones: bool = True
    cards: bool = True
    patterns: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                matches_nothing = re.compile(pattern).fullmatch("")
            except (re.error, OverflowError) as error:
                raise ValueError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
            if matches_nothing:
                raise ValueError(f"the pattern {pattern!r} matches empty text")
        for field in self.fields:
            if not all(any(map(str.isalnum, key)) for key in field.split(".")):
                raise ValueError(f"the field {field!r} is not a key, or keys joined by dots")
