"""Printing a comparison of two arms, for `compare` and `pilot`."""

from typing import TYPE_CHECKING

from runback.cli.terminal import print_table, say
from runback_replay.basics.wording import count, interval, percent, signed, signed_interval

if TYPE_CHECKING:
    from runback_replay.scoring.comparison import Comparison
    from runback_replay.scoring.intervals import Estimate
    from runback_replay.scoring.scores import Score

_COLOURS = {"higher": "green", "within margin": "green", "lower": "red", "undecided": "yellow"}


def print_comparison(comparison: "Comparison") -> None:
    if regressed := comparison.regressed_jobs:
        heading = "Regressed" if comparison.labelled else "Matches the recordings less often in"
        say(f"{heading}: {'; '.join(regressed)}", style="bold red")
    title = "Decision over all jobs" if regressed else "Decision"
    say(f"{title}: {comparison.decision}", style=f"bold {_COLOURS[comparison.ruling.finding]}")
    say(f"A is {comparison.a.name}, and B is {comparison.b.name}. {comparison.explanation}")
    say(f"\n{_pairing(comparison)}\n")
    _print_arms(comparison)
    if len(comparison.jobs) > 1:
        say()
        rows = [
            (j.job, j.pairs, f"{j.a:.3f}", f"{j.b:.3f}", *_signed(j.difference), "dropped" * j.regressed)
            for j in comparison.jobs
        ]
        columns = ["job", "pairs", "A", "B", "B - A", "95% interval", ""]
        print_table(columns, rows, right=columns[1:5])
        if regressed:
            say('"dropped" is about these scenarios. The interval is for the job at large, and can hold 0.')
    if comparison.same_state is not None:
        say(
            f"\nThe two arms leave a scenario in the same state {percent(comparison.same_state)} of the time."
        )
    if comparison.ruling.worst != comparison.ruling.best:
        say("\nThe tables count inconclusive and errored trials as not passed; the decision tries both ways.")
    if not comparison.labelled:
        unlabelled = max(comparison.a.score.unlabelled, comparison.b.score.unlabelled)
        say(
            f'\nIn {count(unlabelled, "scenario")} a pass means "same result as recorded", not "correct". '
            "Label or review the recordings to learn which arm is right."
        )


def _pairing(comparison: "Comparison") -> str:
    pairs = comparison.pairs
    clusters = min(comparison.a.score.clusters, comparison.b.score.clusters)
    shared = f" from {clusters:,} tasks or customers" if 1 < clusters < len(pairs) else ""
    more, fewer = sum(p.difference() > 0 for p in pairs), sum(p.difference() < 0 for p in pairs)
    return (
        f"{count(len(pairs), f'paired {comparison.paired_by}')}{shared}. B passes more often in {more:,}, "
        f"less often in {fewer:,} and as often in {len(pairs) - more - fewer:,}."
    )


def _print_arms(comparison: "Comparison") -> None:
    scores = (comparison.a.score, comparison.b.score)
    known = all(score.curve for score in scores)
    rows: list[tuple[str, ...]] = [
        (
            f"pass^{k}",
            *(_point(score, k) for score in scores),
            *(_signed(estimate) if known else ("unknown", "")),
        )
        for k, estimate in comparison.differences.items()
    ]
    rates: dict[str, list[float | None]] = {
        "inconclusive": [score.inconclusive_rate for score in scores],
        "errored": [1 - score.coverage for score in scores],
        "handed off": [score.hand_off_rate for score in scores],
    }
    rows.append(("trials", *(f"{score.trials:,}" for score in scores)))
    rows += [(name, *("unknown" if r is None else percent(r) for r in both)) for name, both in rates.items()]
    print_table(["", "A", "B", "B - A", "95% interval"], rows, right=["B - A"])


def _point(score: "Score", k: int) -> str:
    if not score.curve:
        return "unknown"
    estimate = score.curve[k - 1].estimate
    return f"{estimate.value:.3f} ({interval(estimate)})"


def _signed(estimate: "Estimate") -> tuple[str, str]:
    return signed(estimate.value), signed_interval(estimate)
