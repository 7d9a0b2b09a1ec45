"""What goes along from page to page as somebody reviews: the filters, and their last few labels."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from runback.web.request_context import RequestContext
from runback_proxy.store import labels
from runback_proxy.store.dealing import Reviewer
from runback_proxy.store.labels import LabelEntry

_UNDONE = 10
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NUMBER = re.compile(r"[0-9]{1,16}")


def reviewer_of(context: RequestContext) -> Reviewer:
    given = context.query.get("began", "")
    began = _EPOCH + int(given) * _MICROSECOND if _NUMBER.fullmatch(given) else datetime.now(UTC)
    return Reviewer(context.site.store, context.request.state.reviewer, context.selection, began)


@dataclass(frozen=True)
class Trail:
    """The address holds only the numbers of labels, the latest first.

    What a page says of them is read from the store, so it cannot report a label that is not there.
    """

    kept: dict[str, str]
    numbers: list[int]
    own: dict[int, LabelEntry]
    stored: frozenset[int]

    @classmethod
    def of(cls, context: RequestContext, reviewer: Reviewer) -> "Trail":
        numbers = [int(each) for each in _NUMBER.findall(context.query.get("undo", ""))[:_UNDONE]]
        with reviewer.store.database.reading() as connection:
            entries = labels.entries(connection, numbers)
        own = {number: entry for number, entry in entries.items() if entry.reviewer == reviewer.name}
        began = {"began": str((reviewer.began - _EPOCH) // _MICROSECOND)} if reviewer.is_second_look else {}
        return cls(context.filters | began, numbers, own, frozenset(entries))

    @property
    def last(self) -> LabelEntry | None:
        return self.own.get(self.numbers[0]) if self.numbers else None

    @property
    def has_lost_last(self) -> bool:
        return bool(self.numbers) and self.numbers[0] not in self.stored

    @property
    def carried(self) -> dict[str, str]:
        return self.kept | {"undo": ".".join(str(number) for number in self.numbers if number in self.own)}

    def adding(self, entry: LabelEntry) -> "Trail":
        numbers = list(dict.fromkeys([entry.number, *self.numbers]))[:_UNDONE]
        return replace(self, numbers=numbers, own=self.own | {entry.number: entry})

    def rest(self) -> "Trail":
        return replace(self, numbers=self.numbers[1:])
