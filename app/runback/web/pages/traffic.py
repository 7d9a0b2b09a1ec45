"""Traffic over time, and its jobs."""

from datetime import UTC, datetime, timedelta
from math import ceil

from fastapi import APIRouter, Response

from runback.web import surveys
from runback.web.background import in_process
from runback.web.bars import period_length, traffic_charts
from runback.web.site import Site
from runback.web.visit import ThisVisit, see
from runback_proxy.store.activity import activity, time_span
from runback_proxy.store.selection import Selection
from runback_replay.suites import layout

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
# With more conversations than this, jobs are counted only when somebody asks.
_COUNTED_UNASKED = 2000


@router.get("/")
def traffic(visit: ThisVisit) -> Response:
    site, store = visit.site, visit.site.store
    recorded = time_span(store)
    if recorded is None:
        return visit.page("no_traffic.html", section="traffic")
    now, (first, last) = datetime.now(UTC), recorded
    span = visit.query.get("span", "")
    if span not in _SPANS:
        span = _span_for(now - first, now - last)
    length = _SPANS[span]
    window = _window(now - length, now) if length else _window(min(first, last - _STEPS[3]), last)
    version, answer = store.revision(), site.activity[span]
    answer.refresh(lambda: activity(store, *window), (version, window), wait=0.15)
    # In this order, work that ends just now leaves either its result or a page that will ask again.
    adding_up, totals = answer.working, answer.value
    conversations = store.count()
    if 0 < conversations <= _COUNTED_UNASKED:
        _count_jobs(site, version, now=False)
    return visit.page(
        "traffic.html",
        spans=_SPANS,
        span=span,
        adding_up=adding_up,
        problem=answer.problem,
        charts=traffic_charts(totals) if totals else None,
        step=period_length(totals.step) if totals else None,
        jobs=site.jobs,
        conversations=conversations,
        unlabelled=store.count(Selection(outcome="unknown")),
    )


@router.post("/jobs")
def count_jobs(visit: ThisVisit) -> Response:
    _count_jobs(visit.site, visit.site.store.revision(), now=True)
    return see("/#jobs")


def _count_jobs(site: Site, version: object, *, now: bool) -> None:
    db, folder = site.settings.db, site.settings.suite
    suite = folder if (folder / layout.TOOLS).is_file() else None
    site.jobs.refresh(
        lambda: in_process(surveys.count_jobs, db, suite, site.settings.prices), version, now=now
    )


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
