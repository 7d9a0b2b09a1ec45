"""Traffic over time, with its bar charts, and its jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import ceil, floor, log10

from fastapi import APIRouter, Response

from runback.web.addresses import address
from runback.web.request_context import Context, see
from runback_proxy.store.activity import Activity, Period, activity, time_span
from runback_proxy.store.selection import Selection
from runback_replay.basics.wording import count, dollars, percent, seconds

_WIDTH, _HEIGHT = 400, 100
router = APIRouter()

_SPANS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "month": timedelta(days=30),
    "all": None,
}
_STEPS = [timedelta(minutes=minutes) for minutes in (1, 5, 15, 30, 60, 180, 360, 720, 1440, 7 * 1440)]
_MOST_BARS = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Bar:
    """One period in a chart. `height` is None for an unknown value. `inner` is a second, lower value."""

    x: float
    width: float
    height: float | None
    inner: float
    title: str
    link: str | None = None


@dataclass(frozen=True, slots=True)
class Bars:
    """A chart for the macro `bars`. `top` is the value at its upper edge, or None with nothing to draw."""

    name: str
    figure: str
    note: str
    top: str | None
    bars: Sequence[Bar]
    first: str
    last: str
    link: str | None = None


def traffic_charts(activity: Activity) -> list[Bars]:
    total, periods = activity.total, activity.periods
    starts = [f"{p.start:%b %d}" + f" {p.start:%H:%M}" * (activity.step < timedelta(days=1)) for p in periods]
    slot = _WIDTH / len(periods)

    def chart(name: str, figure: str, note: str, values: Sequence[tuple[float | None, float, str]]) -> Bars:
        top = _round_up(max(value or 0 for value, _, _ in values))

        def height(value: float) -> float:
            return round(max(value / top * _HEIGHT, 1.5), 1) if value else 0

        bars = [
            Bar(
                round(slot * (index + 0.1), 1),
                round(slot * 0.8, 1),
                None if value is None else height(value),
                height(inner),
                f"{starts[index]}: {title}",
            )
            for index, (value, inner, title) in enumerate(values)
        ]
        spelled = {"Cost": f"${top:,g}", "Latency": f"{top:,g} s"}.get(name, f"{top:,.0f}")
        return Bars(name, figure, note, spelled if top else None, bars, starts[0], starts[-1])

    median, slow = total.latency(0.5), total.latency(0.95)
    checked = total.calls - total.unchecked
    *charts, errors = [
        chart(
            "Conversations",
            f"{total.conversations:,}",
            count(total.calls, "call"),
            [(p.conversations, 0, count(p.conversations, "conversation")) for p in periods],
        ),
        chart(
            "Cost",
            dollars(_cost(total)),
            _unpriced(total),
            [(_cost(p), 0, f"{dollars(_cost(p))} {_unpriced(p)}") for p in periods],
        ),
        chart(
            "Latency",
            "unknown" if median is None else seconds(median),
            "no call was timed" if slow is None else f"a call's median; 95% within {seconds(slow)}",
            [_latency(p) for p in periods],
        ),
        chart(
            "Errors",
            "unknown" if total.unchecked and not checked else f"{total.errors:,}",
            f"{percent(total.errors / checked)} of {count(checked, 'call')}" if checked else "",
            [_errors(p) for p in periods],
        ),
    ]
    bars = [
        replace(bar, link=_failed(period, activity.step))
        for bar, period in zip(errors.bars, periods, strict=True)
    ]
    return [*charts, replace(errors, bars=bars, link=_failed(total, activity.step * len(periods)))]


def _failed(period: Period, length: timedelta) -> str | None:
    """The address of the conversations with a call that failed in this period."""
    span = f"{period.start:%Y-%m-%dT%H:%M}/{period.start + length:%Y-%m-%dT%H:%M}"
    return address("/conversations", errors=span) if period.errors else None


def _cost(period: Period) -> float | None:
    return period.cost if period.unpriced else period.cost or 0


def _unpriced(period: Period) -> str:
    if not period.unpriced:
        return ""
    calls = count(period.unpriced, "call")
    return f"no price for {calls}" if period.cost is None else f"without the price of {calls}"


def _latency(period: Period) -> tuple[float | None, float, str]:
    median, slow = period.latency(0.5), period.latency(0.95)
    if median is None or slow is None:
        return (None, 0, "unknown") if period.calls > period.errors else (0, 0, "no answered calls")
    return slow, median, f"median {seconds(median)}, 95% within {seconds(slow)}"


def _errors(period: Period) -> tuple[float | None, float, str]:
    if period.calls and period.calls == period.unchecked:
        return None, 0, "unknown"
    return period.errors, 0, f"{period.errors:,} of {count(period.calls - period.unchecked, 'call')} failed"


def period_length(step: timedelta) -> str:
    units = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}
    return next(count(step // unit, name) for name, unit in units.items() if step >= unit)


def _round_up(value: float) -> float:
    if value <= 0:
        return 0
    power = 10.0 ** floor(log10(value))
    return next(power * times for times in (1, 2, 3, 4, 6, 8, 10, 20) if power * times >= value)


@router.get("/")
def traffic(context: Context) -> Response:
    site, store = context.site, context.site.store
    recorded = time_span(store)
    if recorded is None:
        return context.page("no_traffic.html", section="traffic")
    now, (first, last) = datetime.now(UTC), recorded
    span = context.query.get("span", "")
    if span not in _SPANS:
        span = _span_for(now - first, now - last)
    length = _SPANS[span]
    window = _window(now - length, now) if length else _window(min(first, last - _STEPS[3]), last)
    version, answer = store.revision(), site.activity[span]
    answer.refresh(lambda: activity(store, *window), (version, window), wait=0.15)
    # In this order, work that ends just now leaves either its result or a page that will ask again.
    adding_up, totals = answer.working, answer.value
    site.count_jobs()
    return context.page(
        "traffic.html",
        spans=_SPANS,
        span=span,
        adding_up=adding_up,
        problem=answer.problem,
        charts=traffic_charts(totals) if totals else None,
        saved=totals.saved if totals else None,
        step=period_length(totals.step) if totals else None,
        jobs=site.jobs,
        conversations=store.count(),
        unlabelled=store.count(Selection(outcome="unknown")),
    )


@router.post("/jobs")
def count_jobs(context: Context) -> Response:
    context.site.count_jobs(now=True)
    return see("/#jobs")


def _span_for(oldest: timedelta, newest: timedelta) -> str:
    """The shortest that holds all the traffic, or else the last week while there is any in it."""
    for name, length in list(_SPANS.items())[:3]:
        if length and oldest < length:
            return name
    return "week" if newest < timedelta(weeks=1) else "all"


def _window(start: datetime, end: datetime) -> tuple[datetime, timedelta, int]:
    """The start, length and number of periods that cover the time, on round hours and days."""
    least = (end - start) / (_MOST_BARS - 2)
    step = next((step for step in _STEPS if step >= least), _STEPS[-1] * ceil(least / _STEPS[-1]))
    since = start - (start - _EPOCH) % step
    return since, step, (end - since) // step + 1
