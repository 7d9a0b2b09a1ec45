"""Runs and pilots, finished or under way, and one trial beside its recording or a trial that passed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from fastapi import APIRouter, Response

from runback.web import addresses
from runback.web.request_context import Context, RequestContext
from runback.web.suite_folder import SuiteFolder
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.pilots.record import find_pilot
from runback_replay.pilots.results import PilotResults, load_pilot_or_run
from runback_replay.reports import setup
from runback_replay.reports.charts import trial_grid
from runback_replay.reports.failures import findings
from runback_replay.reports.model import Report
from runback_replay.reports.notices import resume_command, unfinished_notice
from runback_replay.reports.transcripts import (
    TranscriptLine,
    end_state,
    side_by_side,
    transcript_entries,
    trial_entries,
)
from runback_replay.reports.writing import render_report
from runback_replay.runs.repository import RunProgress, RunRepository
from runback_replay.runs.results import RunResults, load_run
from runback_replay.runs.tracing import trial_trace_id
from runback_replay.specs.digests import digests_of
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.trials.record import PlannedScenario, RunRecord, TrialSummary

router = APIRouter()

_PAGE = 50
_MOST_CELLS = 4000
_LONGEST_TEXT = 50_000


@dataclass(frozen=True, slots=True)
class Listed:
    """A pilot with its arms, or one run."""

    id: str
    arms: Sequence[RunProgress]


@router.get("/runs")
def runs(context: Context, limit: int = _PAGE) -> Response:
    limit = min(max(limit, 1), 10_000)
    latest = RunRepository(context.site.store).latest(limit + 1)
    groups: dict[str, list[RunProgress]] = {}
    for progress in latest[:limit]:
        groups.setdefault(progress.run.pilot or progress.run.id, []).insert(0, progress)
    return context.page(
        "runs.html",
        listed=[Listed(name, arms) for name, arms in groups.items()],
        models_of=setup.models_of,
        more=limit * 2 if len(latest) > limit else None,
    )


@router.get("/runs/{name}")
def run(context: Context, name: str) -> Response:
    results = load_pilot_or_run(context.site.store, name)
    report = Report(results)
    running = any(arm.run.status == "running" for arm in results.arms)
    # While it runs, the page has progress bars to say that it is unfinished.
    said = unfinished_notice(results) if running else None
    return context.page(
        "run.html",
        results=results,
        report=report,
        running=running,
        banners=[notice for notice in report.banners if notice != said],
        errors=_errors(results),
        resume=resume_command(results.arms[0].run),
        tables={
            "Reliability": report.reliability,
            "How the trials ended": report.outcomes,
            "Jobs": report.jobs,
            "Calls, cost and latency": report.costs,
            **{each.title: each.table for each in report.shortcuts},
            "What differs between the arms": report.differences,
            "Set-up": report.settings,
        },
        grid=trial_grid(results.arms, addresses.trial, most_rows=_rows(context, results)),
    )


@router.get("/runs/{name}/report.html")
def download(context: Context, name: str) -> Response:
    store = context.site.store
    results = load_pilot_or_run(store, name)
    saved_as = {"content-disposition": f'attachment; filename="{results.pilot.id}.html"'}
    return Response(render_report(store, results, ".html"), headers=saved_as, media_type="text/html")


def _errors(results: PilotResults) -> list[list[tuple[RunRecord, TrialSummary]]]:
    """The errored trials by their reason, the commonest first."""
    found: dict[str, list[tuple[RunRecord, TrialSummary]]] = {}
    for arm in results.arms:
        for trial in (trial for trial in arm.trials if trial.grade.verdict == "error"):
            found.setdefault(trial.grade.reason, []).append((arm.run, trial))
    return sorted(found.values(), key=len, reverse=True)


def _rows(context: RequestContext, results: PilotResults) -> int | None:
    cells = results.arms[0].run.settings.trials * len(results.arms)
    return None if "all" in context.query else max(10, _MOST_CELLS // cells)


@dataclass(frozen=True, slots=True)
class Reference:
    """The transcript that a trial's is set beside."""

    title: str
    entries: list[TranscriptLine]


@dataclass(frozen=True, slots=True)
class Walk:
    """A trial's neighbours among those that did not pass. `place` counts from 1, and is None for a pass."""

    previous: str | None
    following: str | None
    place: int | None
    total: int


@router.get("/runs/{name}/{scenario}/{number:int}")
def trial_page(context: Context, name: str, scenario: str, number: int) -> Response:
    store = context.site.store
    results = load_run(store, name)
    run, summary = results.run, results.find_trial(scenario, number or None)
    names = find_pilot(store, run.pilot).runs if run.pilot else [run.id]
    arms = [results if name == run.id else load_run(store, name) for name in names]
    transcript = RunRepository(store).trial(run, summary.scenario, summary.number).transcript
    suite = _suite_of(run, context.site.suite)
    file = suite.file_of(summary.scenario) if suite else None
    references = {
        "recording": _recording(suite, summary.scenario) if suite else None,
        "pass": _passed(store, arms[0], results, summary),
    }
    offered = [key for key, reference in references.items() if reference]
    beside = next((key for key in (context.query.get("beside"), *offered) if key in offered), None)
    reference = references[beside] if beside else None
    entries = trial_entries(transcript, longest=_LONGEST_TEXT)
    dialogue = _dialogue(entries)
    planned = next(each for each in run.scenarios if each.id == summary.scenario)
    return context.page(
        "trial.html",
        run=run,
        trial=summary,
        siblings=[each for each in results.trials if each.scenario == summary.scenario],
        walk=_walk(arms, addresses.trial(run, summary)),
        planned=planned,
        changed=_changed(suite, planned) if suite else [],
        resume=resume_command(run),
        findings=findings(summary.grade),
        file=file if suite is context.site.suite else None,
        offered=offered,
        beside=beside,
        reference=reference,
        prompts=entries[: len(entries) - len(dialogue)],
        entries=dialogue,
        sides=side_by_side(_dialogue(reference.entries), dialogue) if reference else None,
        # A trial that broke off has no end state.
        state=None if summary.end_state is None else end_state(transcript.changes, transcript.compared),
        trace=trial_trace_id(run, summary),
    )


def _walk(arms: Sequence[RunResults], address: str) -> Walk:
    """Across a pilot's arms, in the order in which the run's page draws its grid."""
    rows = (row for _, rows in trial_grid(arms, addresses.trial).jobs for row in rows)
    cells = [cell for row in rows for strip in row.strips for cell in strip.cells if cell.href]
    stops = [cell for cell in cells if cell.verdict != "pass" or cell.href == address]
    index = next(index for index, cell in enumerate(stops) if cell.href == address)
    is_pass = stops[index].verdict == "pass"
    return Walk(
        stops[index - 1].href if index else None,
        next((cell.href for cell in stops[index + 1 :]), None),
        None if is_pass else index + 1,
        len(stops) - is_pass,
    )


def _changed(suite: SuiteFolder, planned: PlannedScenario) -> list[str] | str:
    """The parts of the scenario that are not as the run had them, or why that cannot be told."""
    try:
        now = next((each for each in suite.loaded().scenarios if each.id == planned.id), None)
    except RunbackError as error:
        return f"the suite cannot be loaded ({error})"
    if now is None:
        return "its file is broken" if suite.file_of(planned.id) else "it is no longer in the suite"
    if not planned.digests:
        return "an earlier Runback made this run, and stored no digest of it"
    return [part for part, digest in digests_of(now).items() if planned.digests.get(part, digest) != digest]


def _dialogue(entries: list[TranscriptLine]) -> list[TranscriptLine]:
    """A recording has no prompt, and the sides should start level."""
    return list(dropwhile(lambda entry: entry.kind == "prompt", entries))


def _suite_of(run: RunRecord, ours: SuiteFolder) -> SuiteFolder | None:
    """A run that was made on another machine names a folder that is not here, so ours stands in."""
    if not isinstance(run.settings.source, SuiteSource):
        return None
    folder = Path(run.settings.source.folder)
    return SuiteFolder(folder) if folder.is_dir() and folder.resolve() != ours.folder.resolve() else ours


def _recording(suite: SuiteFolder, scenario: str) -> Reference | None:
    try:
        recording = suite.recording(scenario)
    except RunbackError:
        return None
    if recording is None:
        return None
    entries = transcript_entries(recording.messages, calls=recording.calls, longest=_LONGEST_TEXT)
    return Reference("The recording" + ", which was a failure" * (recording.outcome == "failure"), entries)


def _passed(store: Store, baseline: RunResults, results: RunResults, trial: TrialSummary) -> Reference | None:
    """The baseline's, in a pilot. A trial of the same number shares this one's seed and persona."""
    pilot = results.run.pilot
    for arm in (baseline, results):
        same = (t for t in arm.trials if t.scenario == trial.scenario and t is not trial)
        if passed := [t for t in same if t.grade.verdict == "pass"]:
            number = min(passed, key=lambda t: t.number != trial.number).number
            transcript = RunRepository(store).trial(arm.run, trial.scenario, number).transcript
            title = f"Trial {number}{f' of {arm.run.settings.name}' if pilot else ''}, which passed"
            return Reference(title, trial_entries(transcript, longest=_LONGEST_TEXT))
    return None
