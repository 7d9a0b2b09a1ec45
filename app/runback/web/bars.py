"""The charts of traffic over time. The macro `bars` draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import floor, log10

from runback_proxy.store.activity import Activity, Period
from runback_replay.basics.wording import count, dollars, percent, seconds

_WIDTH, _HEIGHT = 400, 100


@dataclass(frozen=True, slots=True)
class Bar:
    """`height` is None where the value is unknown. `inner` is a second, lower value."""

    x: float
    width: float
    height: float | None
    inner: float
    title: str


@dataclass(frozen=True, slots=True)
class Bars:
    """`top` is the value at the chart's upper edge. None says that there is nothing to draw."""

    name: str
    figure: str
    note: str
    top: str | None
    bars: Sequence[Bar]
    first: str
    last: str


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
    return [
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
