"""The report as one HTML file that loads nothing, and the templates that the web app shares with it.

The file's size is bounded, however many trials there are.
"""

from dataclasses import dataclass
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from runback_replay.basics import wording
from runback_replay.basics.wording import excerpt
from runback_replay.pilots.results import PilotResults
from runback_replay.reports import setup
from runback_replay.reports.charts import trial_grid
from runback_replay.reports.failures import Case, Regressions, findings
from runback_replay.reports.model import Report
from runback_replay.reports.transcripts import (
    EndState,
    SideBySide,
    TranscriptLine,
    end_state,
    side_by_side,
    thin,
    trial_entries,
)
from runback_replay.runs.repository import RunRepository

_PACKAGE = "runback_replay.reports"
_MOST_EXHIBITS = 6
_MOST_LISTED = 30
_MOST_ENTRIES = 40
_MOST_CHANGES = 20
_LONGEST_TEXT = 1200
_MOST_CELLS, _MOST_ROWS, _MOST_TRIALS = 2400, 120, 16


def environment(*loaders: BaseLoader) -> Environment:
    """`loaders` add a caller's own templates, which can import `components.html`."""
    jinja = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(_PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {
        spell.__name__: spell for spell in (wording.count, wording.dollars, wording.percent, wording.seconds)
    }
    return jinja


def stylesheet() -> str:
    return files(_PACKAGE).joinpath("templates", "style.css").read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """A browser would drop a NUL and obey a direction override, and a lone surrogate cannot be sent."""
    return wording.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@dataclass(frozen=True, slots=True)
class _Exhibit:
    """A case with its evidence: both `sides`, or where no trial passed, the failed one's `entries`."""

    case: Case
    findings: list[str]
    sides: SideBySide | None
    entries: list[TranscriptLine]
    end_state: EndState


def html_report(repository: RunRepository, results: PilotResults) -> str:
    report = Report(results)
    cells = min(results.arms[0].run.settings.trials, _MOST_TRIALS) * len(results.arms)
    rows = min(_MOST_ROWS, max(10, _MOST_CELLS // cells))
    groups = report.regressions
    each = max(1, _MOST_EXHIBITS // max(1, sum(bool(group.cases) for group in groups)))
    page = environment().get_template("report.html")
    return page.render(
        stylesheet=Markup(stylesheet()),
        report=report,
        grid=trial_grid(results.arms, most_rows=rows, most_trials=_MOST_TRIALS),
        regressions=[(g, [_exhibit(repository, g, case) for case in g.cases[:each]]) for g in groups],
        most_listed=_MOST_LISTED,
        excerpt=excerpt,
        prompts=list(setup.prompt_diffs(repository, results)),
    )


def _exhibit(repository: RunRepository, group: Regressions, case: Case) -> _Exhibit:
    scenario, found = case.failed.scenario, findings(case.failed.grade)
    failed = repository.trial(group.run, scenario, case.failed.number).transcript
    entries = trial_entries(failed, longest=_LONGEST_TEXT)
    state = end_state(failed.changes, failed.compared, most=_MOST_CHANGES)
    if case.passed is None:
        return _Exhibit(case, found, None, thin(entries, _MOST_ENTRIES), state)
    passed = repository.trial(group.reference, scenario, case.passed.number).transcript
    sides = side_by_side(trial_entries(passed, longest=_LONGEST_TEXT), entries, most=_MOST_ENTRIES)
    return _Exhibit(case, found, sides, [], state)
