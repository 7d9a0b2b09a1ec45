"""`runback trends --json`. A field may be added within a version; none may be renamed or removed."""

from dataclasses import asdict

from runback_replay.reports.as_json import score_json
from runback_replay.reports.trends.runs import RunPoint
from runback_replay.reports.trends.traffic import Breakdown, Figures
from runback_replay.reports.trends.view import RunTrend, TrafficTrend

VERSION = 1


def trends_json(runs: RunTrend, live: TrafficTrend) -> dict[str, object]:
    """Every k and every job, whichever the two were made for."""
    traffic = live.traffic
    return {
        "version": VERSION,
        "suite": live.suite and str(live.suite.folder),
        "runs": [_run(point) for point in runs.history.points],
        "weeks": [
            {"week": week.name, "start": week.start.isoformat(), "partial": week.partial}
            | _breakdown(week.figures)
            for week in live.shown
        ],
        "traffic": _breakdown(traffic.overall)
        | {"undated": traffic.undated, "under_way": traffic.under_way, "outgrown": traffic.outgrown},
        "uncovered": live.uncovered_jobs
        and [
            {"job": job, "conversations": traffic.overall.jobs[job].conversations}
            | dict(zip(("share", "recent_share"), traffic.shares(job), strict=True))
            for job in live.uncovered_jobs
        ],
        "caveats": [
            {"title": notice.title, "text": notice.text} for notice in (*runs.notices, *live.notices)
        ],
    }


def _run(point: RunPoint) -> dict[str, object]:
    run, comparison = point.run, point.comparison
    return {
        "run": run.id,
        "created": run.created,
        "agent": point.agent,
        "pilot": run.pilot,
        "arm": run.settings.name,
        "candidate": point.candidate,
        "stand_in": point.stand_in,
        "finished": point.finished,
        "score": point.score and score_json(point.score),
        "against": point.against,
        "changes": [asdict(change) for change in point.changes],
        "same_test": point.same_test,
        "comparison": comparison
        and {
            "decision": comparison.decision,
            "pairs": len(comparison.pairs),
            "difference": comparison.differences[1].value,
            "interval": [comparison.differences[1].low, comparison.differences[1].high],
            "regressed_jobs": comparison.regressed_jobs,
            "doubtful_jobs": comparison.doubtful_jobs,
        },
    }


def _breakdown(figures: Breakdown) -> dict[str, object]:
    jobs = {job: _figures(own) for job, own in figures.jobs.items()}
    return {"total": figures.total and _figures(figures.total), "jobs": jobs}


def _figures(figures: Figures) -> dict[str, object]:
    success = figures.success
    return {
        "conversations": figures.conversations,
        "labelled": figures.labelled,
        "succeeded": figures.succeeded,
        "singled_out": figures.singled_out,
        "stands_for": figures.stands_for,
        "success": success and success.value,
        "interval": success and [success.low, success.high],
        "hand_offs": figures.hand_offs,
        "tool_errors": figures.tool_errors,
    }
