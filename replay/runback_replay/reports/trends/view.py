"""The tables and notices of trends. The terminal and the web app only draw them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property

from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count, excerpt, interval, listed, percent, signed
from runback_replay.reports.charts import spread
from runback_replay.reports.notices import Notice, Weight
from runback_replay.reports.tables import Cell, Row, Table, table
from runback_replay.reports.trends.runs import History, RunPoint
from runback_replay.reports.trends.suite_outline import SuiteOutline
from runback_replay.reports.trends.traffic import RECENT_WEEKS, Figures, Traffic, Week

DEFAULT_LIMIT = 26
_RUNS_BY_JOB = 4
_MOST_KS = 4
_MOST_NAMED = 4
_LONGEST_DETAIL = 120
_FIGURES = ("Success", "Labelled", "Hand-offs", "Tool errors")


@dataclass(frozen=True)
class RunTrend:
    """A suite's history at one `k`, for one `job` or for all."""

    history: History
    k: int
    job: str | None

    @classmethod
    def of(cls, history: History, k: int | None, job: str | None) -> "RunTrend":
        most = history.highest_k
        if k is not None and most and not 1 <= k <= most:
            raise RunbackError(f"There is no pass^{k}: these runs go from pass^1 to pass^{most}.")
        return cls(history, k or history.usual_k, job)

    @property
    def ks(self) -> list[int]:
        """A few to choose from."""
        return sorted({self.k, *spread(range(1, self.history.highest_k + 1), _MOST_KS)})

    @property
    def title(self) -> str:
        suite = self.history.suite
        return f"Runs{f' of {suite}' if suite else ''}{f': {self.job}' if self.job else ''}"

    @property
    def runs(self) -> Table:
        """Newest first."""
        ks = sorted({1, self.k})
        rows: list[Row] = [
            [
                _name(point),
                *(self._score(point, k, self.job) for k in ks),
                self._decision(point),
                _changed(point),
            ]
            for point in reversed(self.history.points)
        ]
        note = (
            "Ranges are 95% intervals. Open trials, the inconclusive and the errored, count as not passed. "
            "A run is held against the latest earlier one of its kind, and a candidate against its pilot's "
            "baseline, on the scenarios that both ran. Two points can differ by chance: go by that decision."
        )
        return table(["Run", *(f"pass^{k}" for k in ks), "Decision", "Changed"], rows, note, words=True)

    @property
    def jobs(self) -> Table:
        """The latest finished run that is no candidate, then the one that it is held against, and so on."""
        own = {p.run.id: p for p in self.history.points if p.finished and not p.candidate}
        chain = list(own.values())[-1:]
        while chain and len(chain) < _RUNS_BY_JOB and chain[-1].against in own:
            chain.append(own[chain[-1].against or ""])
        names = sorted({job.job for point in chain if point.score for job in point.score.jobs})
        rows: list[Row] = [[job, *(self._score(point, self.k, job) for point in chain)] for job in names]
        rows.append(["", *(Cell("", _kinds(point) and f"new: {_kinds(point)}") for point in chain)])
        note = f"pass^{self.k} of the latest finished runs of one kind, newest first."
        columns = ["Job", *(point.run.id for point in chain)]
        shown = rows if any(point.changes for point in chain) else rows[:-1]
        return table(columns, shown if names and self.job is None else [], note)

    @property
    def notices(self) -> list[Notice]:
        return list(self._notices(self.history.points))

    def _notices(self, points: Sequence[RunPoint]) -> Iterator[Notice]:
        def among(number: int) -> str:
            return f"{number:,} of {count(len(points), 'run')}"

        if number := sum(point.stand_in for point in points):
            text = f"Scripted rules played a part in {among(number)}. Those say nothing about any real model."
            yield Notice("A stand-in, not a real model", text, Weight.BANNER)
        if fallen := [f"{p.run.id} ({where})" for p in reversed(points) if (where := self._fall(p))]:
            text = (
                f"Held against an earlier run, these fell by more than chance: {listed(fallen, _MOST_NAMED)}."
            )
            yield Notice("Regressions", text, Weight.WARNING)
        if number := sum(point.against is not None and not point.same_test for point in points):
            yield Notice(
                "The test changed",
                f"In {among(number)}, the suite, scenarios, customer, world or grading differed from before. "
                "pass^k then measures something else, and a difference need not be the agent's doing.",
                Weight.WARNING,
            )
        if unfinished := [point.run.id for point in reversed(points) if not point.finished]:
            text = f"The figures of {listed(unfinished, _MOST_NAMED)} are missing or may change."
            yield Notice("Unfinished", text, Weight.WARNING)
        if number := sum(any(s.is_known_wrong for s in point.run.scenarios) for point in points):
            text = f"In {among(number)}, a recorded failure had not been corrected, so repeating it passes."
            yield Notice("Some scenarios expect the wrong result", text, Weight.WARNING)
        scores = [point.score for point in points if point.score]
        if number := sum(score.unlabelled > 0 for score in scores):
            text = f'In {among(number)}, some passes mean "same result as recorded", and not "correct".'
            yield Notice("The references are unlabelled", text, Weight.WARNING)
        if number := sum(any(score.people.values()) for score in scores):
            text = (
                f"Their verdicts count in {among(number)}, whose reports also give the result without them."
            )
            yield Notice("People decided some trials", text, Weight.WARNING)
        if number := sum(point.is_own_agent for point in points):
            text = f"It ran in {among(number)}. A change of its prompt or code is not marked."
            yield Notice("Runback does not see inside your own agent", text, Weight.WARNING)
        if (number := sum(point.comparison is not None for point in points)) > 1:
            yield Notice(
                f"{number} comparisons were made",
                "Each holds by itself, so among many, one may mislead. Confirm a drop with a pilot.",
            )

    def _fall(self, point: RunPoint) -> str:
        """Where a run of the suite's own history regressed, if it did."""
        if point.candidate or point.comparison is None:
            return ""
        overall = ["overall"] * (point.comparison.decision == "worse" and self.job is None)
        return listed(
            [*overall, *(job for job in point.comparison.regressed_jobs if self.job in (None, job))]
        )

    def _score(self, point: RunPoint, k: int, job: str | None) -> Cell:
        regressed = point.comparison and job in point.comparison.regressed_jobs and self.job is None
        if found := point.at(k, job):
            most = found.at_most.value
            had_passed = f"; {most:.3f} if open trials pass" * (most > found.estimate.value)
            return Cell(
                f"{found.estimate.value:.3f}",
                interval(found.estimate) + had_passed,
                "regressed" * bool(regressed),
            )
        if point.score and not point.score.curve:
            return Cell("unknown", "every trial errored")
        return Cell("unknown", f"under {k} trials") if point.at(1, job) else Cell("not run")

    def _decision(self, point: RunPoint) -> Cell:
        comparison, against = point.comparison, f"against {point.against}"
        if comparison is None:
            return Cell("not compared", against) if point.against else Cell("")
        if self.job is not None:
            own = next((job for job in comparison.jobs if job.job == self.job), None)
            if own is None:
                return Cell("not compared", against)
            note = f"pass^1 {signed(own.difference.value)} on {count(own.pairs, 'scenario')}, {against}"
            if own.regressed:
                return Cell("", note, "regressed")
            return Cell("in doubt" if own.in_doubt else "no regression shown", note)
        pairs = count(len(comparison.pairs), comparison.paired_by)
        note = f"pass^1 {signed(comparison.differences[1].value)} on {pairs}, {against}"
        note += f"; in doubt: {listed(comparison.doubtful_jobs)}" * bool(comparison.doubtful_jobs)
        if jobs := comparison.regressed_jobs:
            return Cell(f"{listed(jobs)}; overall {comparison.decision}", note, "regressed")
        if comparison.decision == "worse":
            return Cell("", note, comparison.decision)
        return Cell(comparison.decision, note)


def marks_of(point: RunPoint) -> list[str]:
    """What sets a run apart from the suite's ordinary history."""
    run, done = point.run, point.score.trials if point.score else 0
    marks = {
        f"{'candidate' if point.candidate else 'baseline'} {run.settings.name}": run.pilot,
        "with a stand-in": point.stand_in,
        f"unfinished: {done:,} of {count(run.planned, 'trial')}": not point.finished,
    }
    return [mark for mark, holds in marks.items() if holds]


def _name(point: RunPoint) -> Cell:
    run = point.run
    size = f"{count(len(run.scenarios), 'scenario')} × {run.settings.trials}"
    return Cell(
        run.id, ", ".join([f"{run.created.astimezone(UTC):%Y-%m-%d}", point.agent, size, *marks_of(point)])
    )


def _changed(point: RunPoint) -> Cell:
    if not point.changes:
        return Cell("nothing" if point.against else "")
    details = (excerpt(change.detail, _LONGEST_DETAIL) for change in point.changes)
    return Cell(_kinds(point), "; ".join(details))


def _kinds(point: RunPoint) -> str:
    return ", ".join(change.kind for change in point.changes)


@dataclass(frozen=True)
class TrafficTrend:
    """The latest `limit` weeks of traffic, for one `job` or for all, beside the suite."""

    traffic: Traffic
    suite: SuiteOutline | None
    limit: int
    job: str | None

    @cached_property
    def shown(self) -> list[Week]:
        return self.traffic.latest_weeks(self.limit)

    @property
    def has_older(self) -> bool:
        return bool(self.shown) and self.traffic.weeks[0].start < self.shown[0].start

    @property
    def weeks(self) -> Table:
        """Newest first."""
        rows: list[Row] = [
            [
                Cell(week.name, f"from {week.start:%b %d}" + ", partial" * week.partial),
                *_cells(week.figures.of(self.job)),
            ]
            for week in reversed(self.shown)
        ]
        note = (
            "ISO weeks in UTC, by when a conversation began. Success is an estimate, with its 95% interval. "
            "Hand-offs and tool errors are counts of conversations. A tool error includes a rightful refusal."
        )
        return table(["Week", *_FIGURES], rows, note)

    @property
    def jobs(self) -> Table:
        own = self.traffic.overall.jobs
        rows: list[Row] = [
            [Cell(job, f"{percent(self.traffic.shares(job)[0])} of traffic"), *_cells(figures)]
            for job, figures in own.items()
            if self.job in (None, job)
        ]
        return table(["Job", *_FIGURES], rows, "In all the traffic.")

    @cached_property
    def uncovered_jobs(self) -> list[str] | None:
        """Those of which the suite has no scenario, the commonest first. None without a suite."""
        if self.suite is None or self.suite.jobs is None:
            return None
        covered = set(self.suite.jobs.values())
        return [job for job in self.traffic.overall.jobs if job not in covered]

    @property
    def coverage(self) -> str:
        if self.suite is None or self.suite.jobs is None or self.uncovered_jobs is None:
            return "Which jobs lack a scenario is unknown, since no suite is loaded."
        jobs, share = self.uncovered_jobs, sum(self.traffic.shares(job)[0] for job in self.uncovered_jobs)
        text = (
            f"No scenario covers {count(len(jobs), 'job')}: {percent(min(share, 1))} of the traffic."
            if jobs
            else "Every job in the traffic has a scenario."
        )
        nameless = sum(job is None for job in self.suite.jobs.values())
        return text + f" That leaves out {count(nameless, 'scenario')} with no `job`." * bool(
            jobs and nameless
        )

    @property
    def uncovered(self) -> Table:
        def row(job: str) -> Row:
            shares = ("unknown" if share is None else percent(share) for share in self.traffic.shares(job))
            return [job, f"{self.traffic.overall.jobs[job].conversations:,}", *shares]

        columns = ["Job", "Conversations", "Share", f"In the last {RECENT_WEEKS} weeks of traffic"]
        return table(columns, map(row, self.uncovered_jobs or ()))

    @property
    def notices(self) -> list[Notice]:
        return list(self._notices(self.traffic))

    def _notices(self, traffic: Traffic) -> Iterator[Notice]:
        own = traffic.overall.of(self.job)
        if own and 0 < own.labelled < own.conversations:
            singled = (
                f" {own.singled_out:,} of {count(own.labelled, 'label')} went to conversations that were "
                "unusual, filtered or opened by hand, and each of those stands only for itself."
            )
            yield Notice(
                "Labels are not a random sample",
                "Review deals rare jobs first, so each label is weighted by its job's share of the traffic."
                f"{singled * bool(own.singled_out)} No weighting can undo labelling only complaints.",
                Weight.WARNING,
            )
        if own:
            yield Notice(
                "A job is what the agent did",
                "A failure may fall under another job than the customer wanted: a refund that was never "
                "made can count as a hand-off, and leave refunds looking better than they are.",
            )
        for number, title, text in (
            (
                traffic.undated,
                "No time",
                "{} with no time, or one in the future: in the jobs, but in no week.",
            ),
            (traffic.under_way, "Still under way", "{} left out until labelled, or quiet for a few minutes."),
            (traffic.outgrown, "Outdated labels", "{} went on after the label: counted as unlabelled."),
        ):
            if number:
                yield Notice(title, text.format(count(number, "conversation")))


def _cells(figures: Figures | None) -> list[Cell]:
    if figures is None:
        return [Cell("no traffic")]

    def share(number: int | None) -> Cell:
        return (
            Cell("unknown")
            if number is None
            else Cell(percent(number / figures.conversations), f"{number:,}")
        )

    labelled = Cell(
        f"{figures.labelled:,} of {figures.conversations:,}",
        f"{figures.succeeded:,} succeeded" * bool(figures.labelled),
    )
    return [success_cell(figures), labelled, share(figures.hand_offs), share(figures.tool_errors)]


def success_cell(figures: Figures) -> Cell:
    if not figures.labelled:
        return Cell("no labels")
    part = f"labels stand for {percent(figures.stands_for)}" * (figures.stands_for < 1)
    if (success := figures.success) is None:
        return Cell("unknown", part)
    span = f"{percent(success.low)} to {percent(success.high)}"
    return Cell(percent(success.value), f"{span}, {part}" if part else span)
