"""Reliability over time: the runs of the suite, and live traffic by week."""

import time
from pathlib import Path

from fastapi import APIRouter, Response

from runback.web.addresses import address
from runback.web.background import Answer, in_process
from runback.web.request_context import Context, see
from runback.web.site import Site
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.reports.trends.charts import runs_chart, weekly_charts
from runback_replay.reports.trends.runs import History, run_history
from runback_replay.reports.trends.suite_outline import SuiteOutline
from runback_replay.reports.trends.traffic import Traffic, live_traffic
from runback_replay.reports.trends.view import DEFAULT_LIMIT, RunTrend, TrafficTrend
from runback_replay.suites import layout

router = APIRouter()

# What "Show older ones" goes back to. Marks any closer together could not be told apart.
_FURTHEST = 104
# With more conversations than this, they are read only when somebody asks.
_READ_UNASKED = 2000
# Starting a process takes longer than reading this many.
_READ_HERE = 50
_PATIENCE = 0.25


@router.get("/trends")
def trends(context: Context, k: int | None = None) -> Response:
    site, store = context.site, context.site.store
    kept = {name: text for name in ("job", "k", "older") if (text := context.query.get(name))}
    job, limit = kept.get("job"), _FURTHEST if "older" in kept else DEFAULT_LIMIT
    suite, problem = _outline(site)
    runs: Answer[History] = site.trends[f"runs {limit}"]
    runs.refresh(lambda: run_history(store, suite, limit), (store.revision(), suite), wait=_PATIENCE)
    conversations = store.count()
    traffic: Answer[Traffic] = site.trends["traffic"]
    if 0 < conversations <= _READ_UNASKED:
        _read_traffic(site, now=False)
    # In this order, work that ends just now leaves either its result or a page that will ask again.
    scoring, reading, history, counted = runs.working, traffic.working, runs.value, traffic.value
    run_trend = RunTrend.of(history, k, job) if history else None
    live = TrafficTrend(counted, suite, limit, job) if counted and conversations else None
    return context.page(
        "trends.html",
        kept=kept,
        job=job,
        jobs=sorted({*(history.jobs if history else ()), *(counted.overall.jobs if counted else ())}),
        problems=list(dict.fromkeys(filter(None, [problem, runs.problem, traffic.problem]))),
        run_address="/runs/{}".format,
        job_address=lambda name: address("/trends", kept, job=name),
        conversations_address=lambda name: address("/conversations", job=name),
        scoring=scoring,
        reading=reading,
        conversations=conversations,
        runs=run_trend,
        runs_chart=runs_chart(run_trend) if run_trend else None,
        live=live,
        is_outdated=bool(live) and not traffic.is_for(_version(site)),
        weekly_charts=weekly_charts(live) if live else [],
    )


@router.post("/trends")
def read_again(context: Context) -> Response:
    _read_traffic(context.site, now=True)
    # The list of a job's conversations goes by that count.
    context.site.count_jobs(now=True)
    return see(address("/trends", context.query) + "#traffic")


def _outline(site: Site) -> tuple[SuiteOutline | None, str | None]:
    """A suite that does not load still has its runs, which were made from its folder."""
    if not (site.settings.suite / layout.SUITE).is_file():
        return None, None
    try:
        return SuiteOutline.of(site.suite.loaded()), None
    except RunbackError as error:
        return SuiteOutline(site.settings.suite, None), str(error)


def _version(site: Site) -> object:
    folder = SuiteOutline(site.settings.suite, None).tools
    return site.store.traffic_version(), (folder / layout.TOOLS).stat().st_mtime_ns if folder else None


def _read_traffic(site: Site, *, now: bool) -> None:
    folder = SuiteOutline(site.settings.suite, None).tools
    answer: Answer[Traffic] = site.trends["traffic"]
    # A conversation that was under way ends by staying quiet, which changes nothing in the store.
    is_aged = (
        answer.value
        and answer.value.under_way
        and time.time() // 60 != answer.value.counted.timestamp() // 60
    )

    def work() -> Traffic:
        if site.store.count() <= _READ_HERE:
            return live_traffic(site.store, folder)
        return in_process(_live_traffic, site.settings.db, folder)

    answer.refresh(work, _version(site), now=now, aged=bool(is_aged))


def _live_traffic(db: str, suite: Path | None) -> Traffic:
    with Store.open(db, hold=False) as store:
        return live_traffic(store, suite)
