"""One trial, beside its recording or beside a trial that passed."""

from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from fastapi import APIRouter, Response

from runback.web.suite_folder import ScenarioFile, SuiteFolder
from runback.web.visit import ThisVisit
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.store.store import Store
from runback_replay.pilots.record import find_pilot
from runback_replay.reports.outcomes import findings
from runback_replay.reports.states import state_diff
from runback_replay.reports.transcripts import TranscriptLine, side_by_side, transcript_entries, trial_entries
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults, load_run
from runback_replay.runs.tracing import trial_trace_id
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.trials.record import RunRecord, TrialSummary

router = APIRouter()

_LONGEST_TEXT = 50_000


@dataclass(frozen=True, slots=True)
class Reference:
    """What a trial is held against. `changes` is None where it is not known."""

    title: str
    entries: list[TranscriptLine]
    changes_title: str
    changes: JsonObject | None


@router.get("/runs/{name}/{scenario}/{number:int}")
def trial(visit: ThisVisit, name: str, scenario: str, number: int) -> Response:
    store = visit.site.store
    results = load_run(store, name)
    run, summary = results.run, results.find_trial(scenario, number or None)
    transcript = RunRepository(store).trial(run, summary.scenario, summary.number).transcript
    suite = _suite_of(run, visit.site.suite)
    file = suite.file_of(summary.scenario) if suite else None
    references = {
        "recording": _recording(suite, file, summary.scenario) if suite else None,
        "pass": _passed(store, results, summary),
    }
    offered = [key for key, reference in references.items() if reference]
    beside = next((key for key in (visit.query.get("beside"), *offered) if key in offered), None)
    reference = references[beside] if beside else None
    entries = trial_entries(transcript, longest=_LONGEST_TEXT)
    dialogue = _dialogue(entries)
    troubled = [t for t in results.trials if t.grade.verdict != "pass" or t is summary]
    place = troubled.index(summary)
    known = reference.changes if reference else None
    return visit.page(
        "trial.html",
        run=run,
        trial=summary,
        siblings=[each for each in results.trials if each.scenario == summary.scenario],
        previous=troubled[place - 1] if place else None,
        following=next(iter(troubled[place + 1 :]), None),
        findings=findings(summary.grade),
        file=file if suite is visit.site.suite else None,
        offered=offered,
        beside=beside,
        reference=reference,
        model=next(planned.model for planned in run.scenarios if planned.id == summary.scenario),
        prompts=entries[: len(entries) - len(dialogue)],
        entries=dialogue,
        sides=side_by_side(_dialogue(reference.entries), dialogue) if reference else None,
        # A trial that broke off has no end state.
        states=None if known is None or summary.end_state is None else state_diff(known, transcript.changes),
        changes=state_diff({}, transcript.changes).changes,
        trace=trial_trace_id(run, summary),
    )


def _dialogue(entries: list[TranscriptLine]) -> list[TranscriptLine]:
    """A recording has no prompt, and the sides should start level."""
    return list(dropwhile(lambda entry: entry.kind == "prompt", entries))


def _suite_of(run: RunRecord, ours: SuiteFolder) -> SuiteFolder | None:
    """A run that was made on another machine names a folder that is not here, so ours stands in."""
    if not isinstance(run.settings.source, SuiteSource):
        return None
    folder = Path(run.settings.source.folder)
    return SuiteFolder(folder) if folder.is_dir() and folder.resolve() != ours.folder.resolve() else ours


def _recording(suite: SuiteFolder, file: ScenarioFile | None, scenario: str) -> Reference | None:
    try:
        recording = suite.recording(scenario)
    except RunbackError:
        return None
    if recording is None:
        return None
    entries = transcript_entries(recording.messages, calls=recording.calls, longest=_LONGEST_TEXT)
    expected = file.scenario.expect.state if file and file.scenario else None
    return Reference("The recording", entries, "The scenario expects", expected)


def _passed(store: Store, results: RunResults, trial: TrialSummary) -> Reference | None:
    """The baseline's, in a pilot. A trial of the same number shares this one's seed and persona."""
    pilot = results.run.pilot
    baseline = find_pilot(store, pilot).runs[0] if pilot else results.run.id
    for arm in [results] if baseline == results.run.id else [load_run(store, baseline), results]:
        same = (t for t in arm.trials if t.scenario == trial.scenario and t is not trial)
        if passed := [t for t in same if t.grade.verdict == "pass"]:
            number = min(passed, key=lambda t: t.number != trial.number).number
            transcript = RunRepository(store).trial(arm.run, trial.scenario, number).transcript
            title = f"Trial {number}{f' of {arm.run.settings.name}' if pilot else ''}, which passed"
            return Reference(
                title, trial_entries(transcript, longest=_LONGEST_TEXT), title, transcript.changes
            )
    return None
