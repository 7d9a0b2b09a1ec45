"""Printing a score, for `score`, `replay` and whatever else ends in pass^k."""

from typing import TYPE_CHECKING

from runback.cli.terminal import print_table, say
from runback_replay.basics.wording import count, interval, percent

if TYPE_CHECKING:
    from runback_replay.scoring.scores import Score


def print_score(score: "Score") -> None:
    each = str(score.fewest_trials)
    if score.most_trials > score.fewest_trials:
        each += f" to {score.most_trials}"
    shared = f" from {score.clusters:,} tasks or customers" if 1 < score.clusters < score.scenarios else ""
    verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in score.verdicts.items() if number)
    trials = "trial" if score.most_trials == 1 else "trials"
    say(f"{count(score.scenarios, 'scenario')}{shared}, {each} {trials} each: {verdicts}")
    if not score.curve:
        say("pass^k is unknown: every trial ended in an error.")
        return
    say()
    _print_curve(score)
    if notes := _notes(score):
        say()
        say("\n".join(notes))


def _print_curve(score: "Score") -> None:
    columns = {
        "": [f"pass^{p.k}" for p in score.curve],
        "estimate": [f"{p.estimate.value:.3f}" for p in score.curve],
        "95% interval": [interval(p.estimate) for p in score.curve],
    }
    if score.verdicts["inconclusive"] or score.verdicts["error"]:
        columns["at most"] = [f"{p.at_most.value:.3f} ({interval(p.at_most)})" for p in score.curve]
    if score.curve[-1].scenarios < score.scenarios:
        columns["scenarios"] = [f"{p.scenarios:,}" for p in score.curve]
    print_table(list(columns), zip(*columns.values(), strict=True), right=["estimate", "scenarios"])


def print_jobs(score: "Score") -> None:
    """Each job's figures, the least reliable first. Nothing, unless there are several jobs."""
    if len(score.jobs) < 2 or not score.curve:
        return
    top = min(job.curve[-1].k for job in score.jobs)
    columns = ["job", "scenarios", "pass^1", "95% interval", *([f"pass^{top}"] if top > 1 else [])]
    rows = [
        (
            job.job,
            job.scenarios,
            f"{job.curve[0].estimate.value:.3f}",
            interval(job.curve[0].estimate),
            f"{job.curve[top - 1].estimate.value:.3f}",
        )[: len(columns)]
        for job in sorted(score.jobs, key=lambda job: job.curve[0].estimate.value)
    ]
    say()
    print_table(columns, rows, right=["scenarios", "pass^1", f"pass^{top}"])


def _notes(score: "Score") -> list[str]:
    notes = []
    errors, inconclusive = score.verdicts["error"], score.verdicts["inconclusive"]
    if errors:
        ran = score.trials - errors
        notes.append(
            f"Coverage is {percent(score.coverage)}: {count(errors, 'trial')} ended in an error. "
            f"Of the other {ran:,}, {percent(score.verdicts['pass'] / ran)} passed."
        )
    if errors or inconclusive:
        kinds = " and ".join(["inconclusive"] * bool(inconclusive) + ["errored"] * bool(errors))
        notes.append(f'The estimate counts {kinds} trials as not passed; "at most" counts them as passed.')
    if score.curve[-1].scenarios < score.scenarios:
        notes.append("Each row leaves out the scenarios that have fewer than k trials.")
    elif score.curve[-1].k == score.fewest_trials < score.most_trials:
        notes.append(f"Some scenarios have more trials: --k {score.most_trials} scores those alone.")
    if score.unlabelled:
        where = "Here" if score.unlabelled == score.scenarios else f"In {count(score.unlabelled, 'scenario')}"
        notes.append(
            f'{where} a pass means "same result as recorded", not "correct": nobody has labelled '
            "the recording a success or reviewed the scenario."
        )
    return notes
