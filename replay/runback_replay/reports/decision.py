"""What a report says first: the answer in plain words, and what the gates made of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from runback_replay.basics.wording import count, dollars, listed, percent
from runback_replay.pilots.gates import Check, Costs
from runback_replay.pilots.results import PilotResults
from runback_replay.scoring.comparison import Comparison, open_obstacle, open_proviso
from runback_replay.scoring.decision import MOST_OPEN, Finding, Ruling
from runback_replay.scoring.job_changes import JobChange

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
    sentences = [
        " ".join([_rates(comparison), *floor_sentence(do_nothing)]),
        *_assumption(comparison),
        *costs,
    ]
    if regressed:
        # An average must not hide a job that broke.
        lower = _HEADLINES["lower"][not comparison.labelled].format(a=a, b=b)
        headline = f"{lower}{', overall and' * (finding == 'lower')} at {_where(regressed)}"
        tone = "bad"
    elif (doubtful := comparison.doubtful_jobs) and tone == "good":
        headline = _HEADLINES["undecided"][not comparison.labelled].format(a=a, b=b, what=what)
        headline, tone = f"{headline} at {_where(doubtful)}", "open"
    if about_jobs := " ".join(_jobs(comparison)):
        sentences.insert(0 if regressed or comparison.doubtful_jobs else 1, about_jobs)
    if not finished:
        return Decision("open", f"So far: {headline.replace('Undecided: ', '', 1)}", sentences)
    return Decision(tone if comparison.labelled or tone == "open" else "plain", headline, sentences)


def _where(jobs: Sequence[str]) -> str:
    return f"“{jobs[0]}”" if len(jobs) == 1 else count(len(jobs), "job")


def _jobs(comparison: Comparison) -> Iterator[str]:
    """The jobs that fell, from the surest fall to the least sure."""
    rate = "pass rate" if comparison.labelled else "rate of matching"
    if regressed := [job for job in comparison.jobs if job.regressed]:
        yield f"The {rate} fell {_drops(regressed)}, which is more than chance explains."
    doubtful = [job for job in comparison.jobs if job.in_doubt]
    if with_open := [job for job in doubtful if job.open]:
        yield (
            f"The {rate} went {_drops(with_open)}. Whether that is a regression depends on the open trials "
            "there, so a regression gate cannot pass until they are settled."
        )
    if too_few := [job for job in doubtful if not job.open]:
        yield (
            f"The {rate} fell {_drops(too_few)}. That is too few trials to be sure, and too far to overlook: "
            "a regression gate cannot pass. More --trials would decide it."
        )
    others = [job for job in comparison.fallen_jobs if not job.regressed and not job.in_doubt]
    if others and comparison.ruling.finding == "lower" and not regressed:
        yield f"The {rate} fell most {_drops(others)}."
    elif to_zero := [job for job in others if not job.b]:
        yield f"The {rate} fell {_drops(to_zero)}, though chance or open trials could explain that."


def _drops(jobs: Sequence[JobChange]) -> str:
    drops = [
        f"from {percent(job.a)} to {percent(job.b)} in “{job.job}” ({count(job.pairs, 'scenario')})"
        for job in jobs
    ]
    return listed(drops, 4)


def _assumption(comparison: Comparison) -> Iterator[str]:
    """What the rule `alike` took for granted, how wrong that would have to be, and the bounds without it."""
    ruling, a, b = comparison.ruling, comparison.a.name, comparison.b.name
    shares = (
        f"{percent(ruling.open_shares[0])} of trials are open for {a}, "
        f"and {percent(ruling.open_shares[1])} for {b}."
    )
    if ruling.too_open:
        yield f"{shares} Above {percent(MOST_OPEN)}, they are not assumed to go alike in both arms."
    elif ruling.rule == "worst" and _alike_would_help(ruling):
        yield f"{shares} `--open alike` decides on the assumption that they go alike in both arms."
    if not ruling.assumed:
        return
    has_errors = any(arm.score.verdicts["error"] for arm in (comparison.a, comparison.b))
    text = (
        f"{shares} The assumption is that trials which the world could not judge go alike in both arms"
        f"{', and that errored ones do too' * has_errors}."
    )
    if ruling.tipping_point is not None:
        luckier, other = (b, a) if ruling.finding == "lower" else (a, b)
        text += (
            f" To change the decision, those of {luckier} would have to pass at least "
            f"{_points(ruling.tipping_point)} more often than those of {other}."
        )
    elif ruling.finding != "undecided":
        text += " The overall decision would be the same without it."
    yield f"{text} In the worst case, the difference is {_between(ruling.worst.low, ruling.best.high)}."


def _alike_would_help(ruling: Ruling) -> bool:
    is_stuck = ruling.finding == "undecided" and ruling.more_scenarios is None
    return is_stuck and min(ruling.open_shares) > 0 and max(ruling.open_shares) <= MOST_OPEN


def _between(low: float, high: float) -> str:
    ends = (("+" if end > 0 else "−") * bool(end) + _size(end) for end in (low, high))
    return f"between {' and '.join(ends)} points"


def _rates(comparison: Comparison) -> str:
    a, b = (arm.score.curve[0].estimate.value for arm in (comparison.a, comparison.b))
    did = "passed" if comparison.labelled else "matched the recordings in"
    return (
        f"Over {count(len(comparison.pairs), 'scenario')}, {comparison.b.name} {did} {percent(b)} of trials, "
        f"against {percent(a)} for {comparison.a.name}. {_ruling(comparison)}"
    )


def _ruling(comparison: Comparison) -> str:
    ruling = comparison.ruling
    text = (
        f"With 95% confidence, the difference is {_between(ruling.low, ruling.high)}{open_proviso(ruling)}."
    )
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
    if obstacle := open_obstacle(ruling, comparison.a.name, comparison.b.name):
        return f"{text} {obstacle}"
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
