"""Runs and pilots, finished or under way."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response

from runback.web import addresses
from runback.web.visit import ThisVisit, Visit
from runback_replay.pilots.results import PilotResults, load_pilot_or_run
from runback_replay.reports import charts, decision, figures, setup
from runback_replay.reports.caveats import caveats
from runback_replay.reports.grid import trial_grid
from runback_replay.reports.regressions import regressions, regressions_title
from runback_replay.reports.writing import render_report
from runback_replay.runs.repository import RunProgress, RunRepository

router = APIRouter()

_PAGE = 50
_MOST_CELLS = 4000


@dataclass(frozen=True, slots=True)
class Listed:
    """A pilot with its arms, or one run."""

    id: str
    arms: Sequence[RunProgress]


@router.get("/runs")
def runs(visit: ThisVisit, limit: int = _PAGE) -> Response:
    limit = min(max(limit, 1), 10_000)
    latest = RunRepository(visit.site.store).latest(limit + 1)
    groups: dict[str, list[RunProgress]] = {}
    for progress in latest[:limit]:
        groups.setdefault(progress.run.pilot or progress.run.id, []).insert(0, progress)
    return visit.page(
        "runs.html",
        listed=[Listed(name, arms) for name, arms in groups.items()],
        models_of=setup.models_of,
        more=limit * 2 if len(latest) > limit else None,
    )


@router.get("/runs/{name}")
def run(visit: ThisVisit, name: str) -> Response:
    results = load_pilot_or_run(visit.site.store, name)
    first, checks = results.arms[0], decision.gate_checks(results)
    named = list(zip(results.names, results.scores, strict=True))
    priced = [
        (*arm, costs.dollars if costs else None) for arm, costs in zip(named, results.costs, strict=True)
    ]
    is_pilot = len(results.arms) > 1
    return visit.page(
        "run.html",
        results=results,
        is_pilot=is_pilot,
        running=any(arm.run.status == "running" for arm in results.arms),
        subtitle=setup.subtitle(results),
        stand_in=decision.stand_in_notice(results),
        unfinished=decision.unfinished_notice(results),
        tasks=decision.tasks_notice(results),
        decisions=decision.decisions(results),
        checks=checks,
        curve=charts.curve_chart(named, first.do_nothing),
        cost_chart=charts.cost_chart(priced, first.do_nothing) if is_pilot else None,
        tables={
            "Reliability": figures.reliability(results),
            "How the trials ended": figures.outcomes(results),
            "Jobs": figures.jobs(results),
            "Calls, cost and latency": figures.costs(results),
            "What differs between the arms": setup.differences(results),
            "Set-up": setup.settings(results),
        },
        grid=trial_grid(results.arms, addresses.trial, most_rows=_rows(visit, results)),
        regressions_title=regressions_title(results),
        regressions=regressions(results),
        caveats=caveats(results),
    )


@router.get("/runs/{name}/report.html")
def report(visit: ThisVisit, name: str) -> Response:
    store = visit.site.store
    results = load_pilot_or_run(store, name)
    saved_as = {"content-disposition": f'attachment; filename="{results.pilot.id}.html"'}
    return Response(render_report(store, results, ".html"), headers=saved_as, media_type="text/html")


def _rows(visit: Visit, results: PilotResults) -> int | None:
    cells = results.arms[0].run.settings.trials * len(results.arms)
    return None if "all" in visit.query else max(10, _MOST_CELLS // cells)
