"""Column types that hold the same values on SQLite and PostgreSQL."""

import re
from datetime import UTC, datetime, timedelta

from sqlalchemy import BigInteger, Dialect, Integer, LargeBinary, Text, TypeDecorator

# Only a column declared INTEGER is SQLite's own row number, which needs no second index.
Number = BigInteger().with_variant(Integer(), "sqlite")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class AnyText(TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL refuses, or a lone surrogate, which both databases refuse.

    Each is stored as the non-character U+FFFF and four hex digits. All other text is stored as it is.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or value.isprintable():
            return value
        return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match.group()):04x}", value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or "\uffff" not in value:
            return value
        return _ESCAPED.sub(lambda match: chr(int(match.group(1), 16)), value)


class Bytes(LargeBinary):
    """Both drivers take bytes as they are, so the wrapping of each value is left out."""

    def bind_processor(self, dialect: Dialect) -> None:
        return None


class Moment(TypeDecorator[datetime]):
    """A time, as microseconds since 1970, so that both databases order and bucket it by plain arithmetic."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (aware(value) - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


def aware(moment: datetime) -> datetime:
    """A time without a zone is in UTC."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
