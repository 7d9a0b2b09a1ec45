"""The report as Markdown, for a comment on a pull request. It has no transcripts."""

import re
from collections.abc import Iterator

from runback_replay.basics.wording import count, excerpt, printable
from runback_replay.pilots.results import PilotResults
from runback_replay.reports import decision, figures, setup
from runback_replay.reports.caveats import caveats
from runback_replay.reports.regressions import regressions, regressions_title
from runback_replay.reports.table import Cell, Table, table
from runback_replay.runs.repository import RunRepository

_MOST_CASES = 10
_LONGEST_REASON = 200
# GitHub takes 65,536 characters in a comment, and prompts are the one long thing that a report quotes.
_PROMPT_CHARACTERS = 16_000
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^(?:[-+](?![\d.])|[=#])|(?<=\s)#+$")
_NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
# No backslash stops a host from notifying @name or linking #12 and addresses, but a zero-width space does.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)
_SIGNS = {"passed": "✓", "failed": "✕", "undecided": "?"}


def markdown_report(repository: RunRepository, results: PilotResults) -> str:
    return "\n\n".join(filter(None, _blocks(repository, results))) + "\n"


def escape(text: str) -> str:
    """One line that shows as the text itself."""
    text = _MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(printable(text).split()))
    return _LINKED.sub(r"\g<0>&#8203;", _NUMBERED.sub(r"\1\\\2", text))


def _blocks(repository: RunRepository, results: PilotResults) -> Iterator[str]:
    for notice in decision.notices(results):
        yield f"> **{escape(notice.title)}.** {escape(notice.text)}"
    for found in decision.decisions(results):
        yield f"## {escape(found.headline)}"
        yield escape(" ".join(found.sentences))
    if checks := decision.gate_checks(results):
        several = len(results.arms) > 2
        rows = (
            [c.gate + f" for {c.arm}" * several, f"{_SIGNS[c.status]} {c.status}", c.reason] for c in checks
        )
        yield f"**{decision.gates_summary(checks)[1]}**"
        yield _table(table(["Gate", "Result", "Why"], rows, words=True))
    yield _table(figures.reliability(results))
    yield _folded("How the trials ended", _table(figures.outcomes(results)))
    if jobs := figures.jobs(results):
        yield _folded("Jobs", _table(jobs))
    yield _folded("Calls, cost and latency", _table(figures.costs(results)), _table(figures.spend(results)))
    yield _folded(regressions_title(results), *_regressions(results))
    yield _folded("Set-up", *_setup(repository, results))
    yield "### What this can't tell you"
    yield "\n".join(f"- **{escape(caveat.title)}.** {escape(caveat.text)}" for caveat in caveats(results))
    yield f"<sub>Runback · {escape(setup.subtitle(results))}</sub>"


def _regressions(results: PilotResults) -> Iterator[str]:
    for group in regressions(results):
        rows = (
            [case.failed.scenario, case.tally, excerpt(case.failed.grade.reason, _LONGEST_REASON)]
            for case in group.cases[:_MOST_CASES]
        )
        left_out = len(group.cases) - _MOST_CASES
        note = f"Left out: {count(left_out, 'scenario')}." * (left_out > 0)
        yield escape(group.summary)
        yield _table(table(["Scenario", "Trials", "One failure"], rows, note, words=True))


def _setup(repository: RunRepository, results: PilotResults) -> Iterator[str]:
    if differences := setup.differences(results):
        yield _table(differences)
    prompts = list(setup.prompt_diffs(repository, results))
    for prompt in prompts:
        text = excerpt(printable("\n".join(prompt.lines)), _PROMPT_CHARACTERS // len(prompts))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        yield escape(f"{prompt.title}. {prompt.note}")
        yield f"{fence}diff\n{text}\n{fence}" * bool(text)
    yield _table(setup.settings(results))


def _folded(title: str, *blocks: str) -> str:
    body = "\n\n".join(filter(None, blocks))
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" * bool(body)


def _table(view: Table) -> str:
    rule = ["---", *["---" if view.words else "--:"] * (len(view.columns) - 1)]
    rows = [[*map(escape, view.columns)], rule, *([*map(_cell, row)] for row in view.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows) * bool(view.rows)
    return "\n\n".join(filter(None, [lines, escape(view.note)]))


def _cell(cell: Cell) -> str:
    text = escape(cell.text + f" ({cell.note})" * bool(cell.note))
    return text + f" **{escape(cell.flag)}**" * bool(cell.flag)
