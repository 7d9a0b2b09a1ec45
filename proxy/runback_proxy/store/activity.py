"""Volume, cost, latency and errors over time. Calls that are in no conversation count too."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate

from sqlalchemy import BigInteger, case, cast, func, literal_column, select, type_coerce

from runback_proxy.store import reading, shortcuts, tables
from runback_proxy.store.dealing import under_way
from runback_proxy.store.store import Store
from runback_proxy.traffic import Saved

_call, _conversation = tables.calls.c, tables.conversations.c
_MILLISECONDS = cast(_call.duration * 1000, BigInteger)
# Two or three digits are kept, so that the database hands over a short histogram instead of every call.
_ROUNDED = case(
    (_call.error.is_not(None), None),
    (_call.duration < 0.2, _MILLISECONDS),
    (_call.duration < 2, (_MILLISECONDS + 5) // 10 * 10),
    else_=(_MILLISECONDS + 50) // 100 * 100,
)


@dataclass
class Period:
    """The traffic of one step of time.

    `cost` is None when no call has a price. It leaves out the `unpriced` calls that succeeded.

    `unchecked` calls came from an import that did not say whether they failed.
    """

    start: datetime
    conversations: int = 0
    calls: int = 0
    errors: int = 0
    unchecked: int = 0
    unpriced: int = 0
    cost: float | None = None
    milliseconds: Counter[int] = field(default_factory=Counter)

    def add_cost(self, cost: float | None, unpriced: int) -> None:
        self.unpriced += unpriced
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def latency(self, share: float) -> float | None:
        """The seconds within which this share of the timed, successful calls were answered."""
        times = sorted(self.milliseconds)
        reached = accumulate(self.milliseconds[time] for time in times)
        wanted = share * self.milliseconds.total()
        return next(
            (time / 1000 for time, calls in zip(times, reached, strict=True) if calls >= wanted), None
        )


@dataclass(frozen=True)
class Activity:
    """The traffic of a stretch of time, in periods of one `step` and in total.

    The calls that shortcuts answered are in `saved` alone.
    """

    step: timedelta
    periods: list[Period]
    total: Period
    saved: Saved


def time_span(store: Store) -> tuple[datetime, datetime] | None:
    """When the first and the last traffic came. An import that gave no time counts from when it was made."""
    ends = [select(end(column)) for column in (_call.at, _conversation.at) for end in (func.min, func.max)]
    with store.database.reading() as connection:
        times = [time for query in ends if (time := connection.scalar(query))]
    return (min(times), max(times)) if times else None


def beginnings(store: Store) -> dict[str, tuple[datetime | None, bool]]:
    """By its id, when each conversation began, if that is known, and whether it is still under way."""
    query = select(_conversation.id, _conversation.started, under_way())
    with store.database.reading() as connection:
        return {name: (started, bool(is_open)) for name, started, is_open in connection.execute(query)}


def activity(store: Store, since: datetime, step: timedelta, steps: int) -> Activity:
    periods, total = [Period(since + step * index) for index in range(steps)], Period(since)
    origin, length = round(since.timestamp() * 1e6), step // timedelta(microseconds=1)
    call_period, conversation_period = (
        ((type_coerce(at, BigInteger) - origin) // length).label("period")
        for at in (_call.at, _conversation.at)
    )
    unpriced = case((_call.cost.is_(None) & _call.error.is_(None), 1))
    unchecked = case((_call.status.is_(None) & _call.error.is_(None), 1))
    sums = func.count(), *map(func.count, (_call.error, unchecked, unpriced)), func.sum(_call.cost)
    calls = select(call_period, _ROUNDED.label("rounded"), *sums).group_by(
        literal_column("period"), literal_column("rounded")
    )
    begun = select(conversation_period, func.count()).group_by(literal_column("period"))
    until = since + step * steps
    within = (_call.at >= since, _call.at < until, _call.shortcut.is_(None))
    with store.database.reading() as connection:
        rows = connection.execute(calls.where(*within)).all()
        groups = (
            connection.execute(reading.cost_groups(call_period).where(*within)).all() if store.prices else []
        )
        starts = connection.execute(begun.where(_conversation.at >= since, _conversation.at < until)).all()
    for index, time, number, errors, no_status, no_price, cost in rows:
        for period in (periods[index], total):
            period.calls += number
            period.errors += errors
            period.unchecked += no_status
            if not store.prices:
                period.add_cost(cost, no_price)
            if time is not None:
                period.milliseconds[time] += number
    for index, summed in reading.cost_totals(groups, store.prices).items():
        for period in (periods[index], total):
            period.add_cost(summed.cost, summed.unpriced)
    for index, number in starts:
        periods[index].conversations = number
        total.conversations += number
    return Activity(step, periods, total, shortcuts.saved(store, since, until))
