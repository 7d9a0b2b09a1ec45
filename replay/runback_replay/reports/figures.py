"""The report's tables of figures. The macro `table` draws them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from runback_replay.basics.wording import count, dollars, interval, percent, seconds, signed, signed_interval
from runback_replay.models.metering import CALLERS, Spend
from runback_replay.pilots.costs import Costs
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.charts import spread
from runback_replay.reports.decision import stand_in_notice
from runback_replay.reports.table import Cell, Row, Table, table
from runback_replay.scoring.comparison import Comparison
from runback_replay.scoring.intervals import Estimate
from runback_replay.scoring.scores import Point

_MOST_K = 8
_MOST_JOBS = 30
_UNKNOWN = "unknown"
_COSTS: dict[str, Callable[[Costs], str]] = {
    "Model calls": lambda costs: f"{costs.calls:.2f}",
    "Tokens in": lambda costs: _UNKNOWN if costs.input_tokens is None else f"{costs.input_tokens:,.0f}",
    "Tokens out": lambda costs: _UNKNOWN if costs.output_tokens is None else f"{costs.output_tokens:,.0f}",
    "Cost": lambda costs: dollars(costs.dollars),
    "Cost per passed job": lambda costs: (
        "none passed"
        if costs.dollars is not None and costs.dollars_per_pass is None
        else dollars(costs.dollars_per_pass)
    ),
    "Waiting for the model, median": lambda costs: seconds(costs.median_seconds),
    "Waiting for the model, 95th percentile": lambda costs: seconds(costs.p95_seconds),
}


def reliability(results: PilotResults) -> Table:
    curves = [score.curve if score else () for score in results.scores]
    rows: list[Row] = [
        [
            f"pass^{k}",
            *(_point(curve, k) for curve in curves),
            *(_difference(c.differences.get(k) if c else None) for c in _comparisons(results)),
        ]
        for k in spread(range(1, max(1, *map(len, curves)) + 1), _MOST_K)
    ]
    notes = ["pass^k is the chance that k trials of one scenario all pass. Ranges are 95% intervals."]
    if any(point.at_most != point.estimate for curve in curves for point in curve):
        notes.append("Inconclusive and errored trials count as not passed here.")
    for comparison in filter(None, results.comparisons):
        if comparison.same_state is not None:
            notes.append(
                f"The arms {comparison.a.name} and {comparison.b.name} leave a scenario in the same state "
                f"{percent(comparison.same_state)} of the time."
            )
        notes += comparison.warnings
    return table(["", *results.names, *_difference_columns(results)], rows, " ".join(notes))


def outcomes(results: PilotResults) -> Table:
    """How the trials ended, and the kinds of failure."""

    def row(name: str, numbers: Sequence[int]) -> Row:
        totals = (len(arm.trials) for arm in results.arms)
        return [
            name,
            *(f"{n:,} ({percent(n / t)})" if n else "0" for n, t in zip(numbers, totals, strict=True)),
        ]

    verdicts = [Counter(trial.grade.verdict for trial in arm.trials) for arm in results.arms]
    failures = [
        Counter(trial.grade.failure or "other" for trial in arm.trials if trial.grade.verdict == "fail")
        for arm in results.arms
    ]
    kinds = [kind for kind, _ in sum(failures, Counter()).most_common()]
    hand_offs = (score.hand_off_rate if score else None for score in results.scores)
    rows: list[Row] = [
        row("Passed", [own["pass"] for own in verdicts]),
        *(row(f"Failed: {kind}", [own[kind] for own in failures]) for kind in kinds),
        *([] if kinds else [row("Failed", [0] * len(verdicts))]),
        row("Inconclusive", [own["inconclusive"] for own in verdicts]),
        row("Errored", [own["error"] for own in verdicts]),
        ["Handed off to a person", *(_UNKNOWN if rate is None else percent(rate) for rate in hand_offs)],
    ]
    return table(["Trials", *results.names], rows)


def jobs(results: PilotResults) -> Table | None:
    """pass^1 by job, with the highest k that all arms have. None when scenarios name no jobs."""
    run = results.arms[0].run
    sizes = Counter(scenario.job for scenario in run.scenarios if scenario.job is not None)
    if not sizes:
        return None
    curves = [{job.job: job.curve for job in score.jobs} if score else {} for score in results.scores]
    changes = [{job.job: job for job in c.jobs} if c else {} for c in _comparisons(results)]
    k = min((len(score.curve) for score in results.scores if score and score.curve), default=1)
    traffic = run.provenance.jobs

    def trouble(job: str) -> tuple[bool, float, float]:
        own = [change[job] for change in changes if job in change]
        rates = [curve[job][0].estimate.value for curve in curves if curve.get(job)]
        drop = min((change.difference.value for change in own), default=0)
        return not any(change.regressed for change in own), drop, min(rates, default=1)

    def row(job: str) -> Iterator[str | Cell]:
        share = f", {percent(traffic[job] / sum(traffic.values()))} of traffic" if traffic.get(job) else ""
        yield Cell(job, count(sizes[job], "scenario") + share)
        for curve in curves:
            yield _point(curve.get(job, ()), 1)
        for change in changes:
            found = change.get(job)
            yield _difference(
                found.difference if found else None, "dropped" if found and found.regressed else ""
            )
        if k > 1:
            yield " / ".join(_point(curve.get(job, ()), k).text for curve in curves)

    notes = ["Figures are pass^1, with 95% intervals."]
    if changes and k > 1:
        notes.append(f"The last column is for {' / '.join(results.names)}.")
    if any(job.regressed for change in changes for job in change.values()):
        notes.append(
            "A job is marked as dropped by a test of these scenarios' own trials, which allows for the "
            "number of jobs. Its interval is about the job at large, so it can include 0 even then."
        )
    elif any(changes):
        notes.append(
            "No job fell by more than chance explains, but a job with few scenarios can hide a drop."
        )
    if len(sizes) > _MOST_JOBS:
        notes.append(f"Left out: {count(len(sizes) - _MOST_JOBS, 'job')} that fell least or passed most.")
    arms = results.names if changes else ["pass^1"]
    columns = ["Job", *arms, *_difference_columns(results), *[f"pass^{k}"] * (k > 1)]
    return table(columns, map(row, sorted(sorted(sizes), key=trouble)[:_MOST_JOBS]), " ".join(notes))


def costs(results: PilotResults) -> Table:
    rows = [
        [name, *(show(own) if own else _UNKNOWN for own in results.costs)] for name, show in _COSTS.items()
    ]
    note = "Every call of the agent counts, retries included. Errored trials are left out."
    if stand_in_notice(results):
        note += " A stand-in's prices are nominal."
    return table(["The agent, per conversation", *results.names], rows, note)


def spend(results: PilotResults) -> Table:
    """Exact totals, with the cost of the test apart from the agent's."""
    spends = [arm.spend for arm in results.arms]
    several = len(spends) > 1
    rows: list[Row] = [
        [Cell(caller.capitalize(), name * several), *_spent(own[caller])]
        for caller in CALLERS
        for name, own in zip(results.names, spends, strict=True)
        if caller in own
    ]
    idle = [caller for caller in CALLERS if not any(caller in own for own in spends)]
    note = "Calls include retries, and trials that broke off or were run again."
    if idle:
        note += f" No model calls were made for: {', '.join(idle)}."
    return table(
        ["In all", "Calls", "Retries", "Tokens in", "Tokens out", "Cost", "Mean latency"], rows, note
    )


def _spent(total: Spend) -> list[str]:
    def at_least(shown: str, known: float, unknown_calls: int) -> str:
        return shown if not unknown_calls else f"at least {shown}" if known else _UNKNOWN

    return [
        f"{total.calls:,}",
        f"{total.retries:,}",
        at_least(f"{total.input_tokens:,}", total.input_tokens, total.unmetered),
        at_least(f"{total.output_tokens:,}", total.output_tokens, total.unmetered),
        at_least(dollars(total.known_cost), total.known_cost, total.unpriced),
        seconds(total.seconds / total.calls) if total.calls else "",
    ]


def _difference_columns(results: PilotResults) -> list[str]:
    baseline, *candidates = results.names
    return [f"{name} − {baseline}" for name in candidates]


def _comparisons(results: PilotResults) -> list[Comparison | None]:
    """One for each candidate. An arm whose every trial errored has no score to differ from."""
    return [c if c and c.a.score.curve and c.b.score.curve else None for c in results.comparisons[1:]]


def _point(curve: Sequence[Point], k: int) -> Cell:
    if k > len(curve):
        return Cell(_UNKNOWN)
    estimate = curve[k - 1].estimate
    return Cell(f"{estimate.value:.3f}", interval(estimate))


def _difference(estimate: Estimate | None, flag: str = "") -> Cell:
    return Cell(signed(estimate.value), signed_interval(estimate), flag) if estimate else Cell(_UNKNOWN)
