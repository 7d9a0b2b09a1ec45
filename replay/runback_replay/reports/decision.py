"""What a report says first: the answer in plain words, and what the gates made of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from runback_replay.basics.wording import count, dollars, listed, percent
from runback_replay.pilots.gates import Check, Costs
from runback_replay.pilots.results import PilotResults
from runback_replay.scoring.comparison import Comparison
from runback_replay.scoring.decision import Finding

Tone = Literal["good", "bad", "open", "plain"]
# Where a pass means only "same result as recorded", more passes are not better.
_HEADLINES: dict[Finding, tuple[str, str]] = {
    "higher": ("{b} is better than {a}", "{b} matches the recordings more often than {a}"),
    "lower": ("{b} is worse than {a}", "{b} matches the recordings less often than {a}"),
    "within margin": (
        "{b} is no worse than {a}, within {margin}",
        "{b} matches the recordings as often as {a}, within {margin}",
    ),
    "undecided": (
        "Undecided: this {what} cannot tell whether {b} is as good as {a}",
        "Undecided: this {what} cannot tell whether {b} matches the recordings as often as {a}",
    ),
}
_TONES: dict[Finding, Tone] = {"higher": "good", "within margin": "good", "lower": "bad", "undecided": "open"}


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer for one run or one candidate: a headline, and the paragraphs that back it."""

    tone: Tone
    headline: str
    sentences: Sequence[str]


def decisions(results: PilotResults) -> list[Decision]:
    """One for each candidate, or one for a single run."""
    if len(results.arms) == 1:
        return [_score(results)]
    return [_candidate(results, arm) for arm in range(1, len(results.arms))]


def floor_sentence(do_nothing: float | None) -> list[str]:
    """Nothing where doing nothing scores 0, which is what a reader assumes."""
    return [f"For scale, an agent that does nothing would score {percent(do_nothing)}."] if do_nothing else []


def gate_checks(results: PilotResults) -> list[Check]:
    """The checks, with arms under their names where a comparison says A and B."""
    checks = results.checks
    for comparison in filter(None, results.comparisons):
        plain = _ruling(comparison)
        checks = [
            replace(check, reason=check.reason.replace(comparison.explanation, plain))
            if check.arm == comparison.b.name
            else check
            for check in checks
        ]
    return checks


def gates_summary(checks: Sequence[Check]) -> tuple[Tone, str]:
    failed, undecided = (sum(c.status == status for c in checks) for status in ("failed", "undecided"))
    gates = count(len(checks), "gate")
    if failed:
        return "bad", f"{failed} of {gates} failed"
    return ("open", f"{undecided} of {gates} could not decide") if undecided else ("good", f"{gates} passed")


def _score(results: PilotResults) -> Decision:
    score, costs = results.scores[0], results.costs[0]
    if score is None or not score.curve:
        return Decision("open", "There is no score: no trial ran to its end", [])
    first, last = score.curve[0], score.curve[-1]
    did = "matches the recordings in" if score.unlabelled else "passes"
    sentences = [
        f"The 95% interval runs from {percent(first.estimate.low)} to {percent(first.estimate.high)}."
    ]
    if first.at_most != first.estimate:
        sentences.append(
            f"It would be {percent(first.at_most.value)} if the inconclusive and errored trials had passed."
        )
    if last.k > 1:
        sentences.append(
            f"The chance that a scenario passes {last.k} times out of {last.k} (pass^{last.k}) is "
            f"{percent(last.estimate.value)}."
        )
    sentences += floor_sentence(results.arms[0].do_nothing)
    if costs and costs.dollars is not None:
        sentences.append(f"A conversation costs {dollars(costs.dollars)}.")
    start = "The" if results.finished else "So far, the"
    return Decision(
        "plain", f"{start} agent {did} {percent(first.estimate.value)} of trials", [" ".join(sentences)]
    )


def _candidate(results: PilotResults, arm: int) -> Decision:
    a, b, comparison = results.names[0], results.names[arm], results.comparisons[arm]
    if comparison is None:
        return _unpaired(a, b)
    costs = list(_costs(results.costs[0], results.costs[arm], a, b))
    return compared(comparison, "pilot", results.arms[0].do_nothing, costs, finished=results.finished)


def lettered(comparison: Comparison) -> tuple[Comparison, str]:
    """With its arms called A and B, since paths and ids make poor names, and a key to them.

    Its warnings are dropped: they belong on standard error.
    """
    a, b = comparison.a, comparison.b
    short = replace(comparison, a=replace(a, name="A"), b=replace(b, name="B"), warnings=())
    return short, f"A is {a.name}, and B is {b.name}."


def _unpaired(a: str, b: str) -> Decision:
    return Decision("open", f"Undecided: {b} and {a} have no finished trials to compare", [])


def compared(
    comparison: Comparison,
    what: str = "comparison",
    do_nothing: float | None = None,
    costs: Sequence[str] = (),
    *,
    finished: bool = True,
) -> Decision:
    """The decision between two arms. A pilot knows more about them than two results files do."""
    a, b = comparison.a.name, comparison.b.name
    if not (comparison.a.score.curve and comparison.b.score.curve):
        return _unpaired(a, b)
    finding, regressed = comparison.ruling.finding, comparison.regressed_jobs
    headline = _HEADLINES[finding][not comparison.labelled].format(
        a=a, b=b, what=what, margin=_points(comparison.margin)
    )
    tone = _TONES[finding]
    sentences = [" ".join([_rates(comparison), *floor_sentence(do_nothing)]), *costs]
    if regressed:
        # An average must not hide a job that broke.
        lower = _HEADLINES["lower"][not comparison.labelled].format(a=a, b=b)
        where = f"“{regressed[0]}”" if len(regressed) == 1 else count(len(regressed), "job")
        headline = f"{lower}{', overall and' * (finding == 'lower')} at {where}"
        tone = "bad"
        sentences = [_regressed(comparison), *sentences]
    if not finished:
        return Decision("open", f"So far: {headline.replace('Undecided: ', '', 1)}", sentences)
    return Decision(tone if comparison.labelled or tone == "open" else "plain", headline, sentences)


def _regressed(comparison: Comparison) -> str:
    drops = [
        f"from {percent(job.a)} to {percent(job.b)} in “{job.job}” ({count(job.pairs, 'scenario')})"
        for job in comparison.jobs
        if job.regressed
    ]
    rate = "pass rate" if comparison.labelled else "rate of matching"
    return f"The {rate} fell {listed(drops, 4)}, which is more than chance explains."


def _rates(comparison: Comparison) -> str:
    a, b = (arm.score.curve[0].estimate.value for arm in (comparison.a, comparison.b))
    did = "passed" if comparison.labelled else "matched the recordings in"
    return (
        f"Over {count(len(comparison.pairs), 'scenario')}, {comparison.b.name} {did} {percent(b)} of trials, "
        f"against {percent(a)} for {comparison.a.name}. {_ruling(comparison)}"
    )


def _ruling(comparison: Comparison) -> str:
    ruling = comparison.ruling
    open_trials = ruling.worst != ruling.best
    proviso = ", whichever way the inconclusive and errored trials fall" * open_trials
    low, high = (
        ("+" if end > 0 else "−") * bool(end) + _size(end) for end in (ruling.worst.low, ruling.best.high)
    )
    text = f"With 95% confidence, the difference is between {low} and {high} points{proviso}."
    margin = f"the margin of {_points(comparison.margin)}"
    if ruling.finding == "within margin":
        return f"{text} That is inside {margin}."
    if ruling.finding != "undecided":
        return text
    if ruling.more_scenarios is not None:
        more = count(ruling.more_scenarios, "more scenario")
        return (
            f"{text} That leaves the overall result undecided; at these rates, about {more} would decide it."
        )
    if open_trials:
        return f"{text} More scenarios will not decide it while so many trials stay open."
    return f"{text} The difference is too near {margin} for more scenarios to decide it."


def _costs(baseline: Costs | None, candidate: Costs | None, a: str, b: str) -> Iterator[str]:
    if baseline is None or candidate is None:
        return
    if baseline.dollars is None or candidate.dollars is None:
        yield (
            f"A conversation takes {candidate.calls:.2f} model calls with {b} and {baseline.calls:.2f} "
            f"with {a}. Not every price is known."
        )
        return
    text = (
        f"A conversation costs {dollars(candidate.dollars)} with {b} and {dollars(baseline.dollars)} with {a}"
    )
    if baseline.dollars and abs(change := candidate.dollars / baseline.dollars - 1) >= 0.005:
        text += f", so {percent(abs(change))} {'more' if change > 0 else 'less'}"
    if candidate.dollars_per_pass is not None and baseline.dollars_per_pass is not None:
        text += (
            f". Per passed job, that is {dollars(candidate.dollars_per_pass)} "
            f"against {dollars(baseline.dollars_per_pass)}"
        )
    yield f"{text}."


def _points(share: float) -> str:
    return f"{_size(share)} point{'s' * (_size(share) != '1')}"


def _size(difference: float) -> str:
    """In percentage points, and never rounded to 0: a decision can rest on its sign."""
    points = abs(difference) * 100
    return (
        f"{points:.1f}".removesuffix(".0") if points >= 0.05 else f"{max(points, 0.001 * bool(points)):.1g}"
    )
