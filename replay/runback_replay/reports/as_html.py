"""The report as one HTML file that loads nothing. Its size is bounded, however many trials there are."""

from dataclasses import dataclass

from markupsafe import Markup

from runback_replay.basics.wording import excerpt
from runback_replay.pilots.results import PilotResults
from runback_replay.reports import charts, decision, figures, setup
from runback_replay.reports.caveats import caveats
from runback_replay.reports.environment import environment, stylesheet
from runback_replay.reports.grid import trial_grid
from runback_replay.reports.outcomes import findings
from runback_replay.reports.regressions import Case, Regressions, regressions, regressions_title
from runback_replay.reports.states import StateDiff, state_diff
from runback_replay.reports.transcripts import SideBySide, TranscriptLine, side_by_side, thin, trial_entries
from runback_replay.runs.repository import RunRepository

_MOST_EXHIBITS = 6
_MOST_LISTED = 30
_MOST_ENTRIES = 40
_MOST_CHANGES = 20
_LONGEST_TEXT = 1200
_MOST_CELLS, _MOST_ROWS, _MOST_TRIALS = 2400, 120, 16


@dataclass(frozen=True, slots=True)
class _Exhibit:
    """A case with its evidence: both `sides`, or where no trial passed, the failed one's `entries`."""

    case: Case
    findings: list[str]
    sides: SideBySide | None
    entries: list[TranscriptLine]
    states: StateDiff | None


def html_report(repository: RunRepository, results: PilotResults) -> str:
    first = results.arms[0]
    named = list(zip(results.names, results.scores, strict=True))
    prices = (costs.dollars if costs else None for costs in results.costs)
    priced = [(name, score, price) for (name, score), price in zip(named, prices, strict=True)]
    cells = min(first.run.settings.trials, _MOST_TRIALS) * len(results.arms)
    rows = min(_MOST_ROWS, max(10, _MOST_CELLS // cells))
    groups = regressions(results)
    each = max(1, _MOST_EXHIBITS // max(1, sum(bool(group.cases) for group in groups)))
    checks = decision.gate_checks(results)
    page = environment().get_template("report.html")
    return page.render(
        stylesheet=Markup(stylesheet()),
        results=results,
        is_pilot=len(results.arms) > 1,
        subtitle=setup.subtitle(results),
        notices=decision.notices(results),
        stand_in=decision.stand_in_notice(results),
        decisions=decision.decisions(results),
        checks=checks,
        gates_summary=decision.gates_summary(checks),
        curve=charts.curve_chart(named, first.do_nothing),
        cost_chart=charts.cost_chart(priced, first.do_nothing),
        unpriced=[name for name, _, price in priced if price is None],
        reliability=figures.reliability(results),
        outcomes=figures.outcomes(results),
        jobs=figures.jobs(results),
        costs=figures.costs(results),
        spend=figures.spend(results),
        grid=trial_grid(results.arms, most_rows=rows, most_trials=_MOST_TRIALS),
        regressions_title=regressions_title(results),
        regressions=[(g, [_exhibit(repository, g, case) for case in g.cases[:each]]) for g in groups],
        most_listed=_MOST_LISTED,
        excerpt=excerpt,
        differences=setup.differences(results),
        prompts=list(setup.prompt_diffs(repository, results)),
        settings=setup.settings(results),
        caveats=caveats(results),
    )


def _exhibit(repository: RunRepository, group: Regressions, case: Case) -> _Exhibit:
    scenario, found = case.failed.scenario, findings(case.failed.grade)
    failed = repository.trial(group.run, scenario, case.failed.number).transcript
    entries = trial_entries(failed, longest=_LONGEST_TEXT)
    if case.passed is None:
        return _Exhibit(case, found, None, thin(entries, _MOST_ENTRIES), None)
    passed = repository.trial(group.reference, scenario, case.passed.number).transcript
    sides = side_by_side(trial_entries(passed, longest=_LONGEST_TEXT), entries, most=_MOST_ENTRIES)
    return _Exhibit(case, found, sides, [], state_diff(passed.changes, failed.changes, most=_MOST_CHANGES))
