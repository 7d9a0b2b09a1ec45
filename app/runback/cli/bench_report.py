"""Printing what τ-bench came to, and the leaderboard."""

from collections.abc import Iterator, Sequence

import msgspec

from runback.cli.terminal import print_table, say
from runback_replay.basics.settlement import describe_effects
from runback_replay.basics.wording import count, dollars, percent
from runback_replay.bench.ranking import Board, Ranking, Standing
from runback_replay.bench.regrading import Regraded
from runback_replay.bench.report import OVERALL, BenchReport
from runback_replay.formats.leaderboard import Leaderboard
from runback_replay.reports.as_json import score_json
from runback_replay.tau.reward import EXCUSES, STRICTER

_SHOWN = 10


def bench_json(report: BenchReport) -> dict[str, object]:
    return {
        "benchmark": report.name,
        "package": report.package,
        "task_versions": report.task_versions,
        "task_sets": report.task_sets,
        "tasks_note": report.tasks_note,
        "table": report.rows,
        "subsets": {
            name: score_json(subset.score) | {"strict": subset.strict, "do_nothing": subset.do_nothing}
            for name, subset in report.subsets.items()
        },
        "stricter": report.stricter,
        "excuses": report.excuses,
        "not_judged": report.not_judged,
        "invalid": report.invalid,
        "refused_reads": report.refused_reads,
    }


def regraded_json(line: Regraded) -> dict[str, object]:
    return {
        "scenario": line.scenario,
        "task": line.task,
        "trial": line.trial,
        **msgspec.structs.asdict(line.grade),
        "cluster": line.scenario,
        "recorded": line.recorded,
        "agrees": line.agrees,
        "drifted": line.drifted,
    }


def print_bench(report: BenchReport) -> None:
    say(report.name, style="bold")
    say("Task version: " + ", ".join(f"{name} {digest}" for name, digest in report.task_versions.items()))
    if not report.rows:
        say("pass^k is unknown: no trial has a verdict.")
        return
    say()
    rows = (
        (
            r.model,
            r.dataset,
            r.metric,
            r.subset,
            r.num,
            f"{r.score:.3f}",
            "{:.3f} to {:.3f}".format(*r.interval),
        )
        for r in report.rows
    )
    columns = ["Model", "Dataset", "Metric", "Subset", "Num", "Score", "95% interval"]
    print_table(columns, rows, right=["Num", "Score"])
    say()
    say(report.tasks_note)
    say()
    say("Beside the benchmark's score", style="bold")
    columns = ["Subset", "pass^1", "with stricter checks", "doing nothing"]
    beside = (
        (name, f"{subset.score.pass_hat_k[1]:.3f}", f"{subset.strict:.3f}", f"{subset.do_nothing:.3f}")
        for name, subset in report.subsets.items()
        if subset.score.curve and (name != OVERALL or len(report.subsets) > 2)
    )
    print_table(columns, beside, right=columns[1:])
    say()
    say("\n".join(_notes(report)))


def _notes(report: BenchReport) -> Iterator[str]:
    score = report.subsets[OVERALL].score
    verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in score.verdicts.items() if number)
    yield f"{count(score.trials, 'trial')}: {verdicts}."
    if score.verdicts["error"] or score.verdicts["inconclusive"]:
        yield (
            f"Coverage is {percent(score.coverage)}. Errored and inconclusive trials count as not passed; "
            f"had they passed, pass^1 would be {score.curve[0].at_most.value:.3f}."
        )
    if done := describe_effects(score.people):
        yield f"People {done}."
    for name, number in report.stricter.items():
        yield f"In {number:,} of the passes, {STRICTER[name]}."
    for name, number in report.excuses.items():
        yield f"In {number:,} of the failures, {EXCUSES[name]}."
    if report.not_judged:
        yield (
            f"Natural-language assertions were not checked in {count(report.not_judged, 'trial')}. "
            "--judge-model names a judge for them."
        )
    if not report.invalid:
        yield "No task is invalid."
    else:
        yield f"{count(len(report.invalid), 'invalid task')}, kept in the score as the benchmark keeps them:"
        yield from (f"  {fault.domain} {fault.task}: {fault.reason}" for fault in report.invalid)
    if report.refused_reads:
        tasks = ", ".join(f"{fault.domain} {fault.task}" for fault in report.refused_reads)
        yield f"A gold look-up fails, which leaves the expected state as it is, in: {tasks}."


def print_agreement(lines: Sequence[Regraded]) -> None:
    compared = [line for line in lines if line.agrees is not None]
    differing = [line for line in compared if not line.agrees]
    say()
    agreed = len(compared) - len(differing)
    say(f"The regrading agrees with {agreed:,} of {count(len(compared), 'recorded reward')}.", style="bold")
    for line in differing[:_SHOWN]:
        was = "passed" if line.recorded == "success" else "failed"
        say(f"  task {line.task}, trial {line.trial} {was} in the file. Now {line.grade.reason}")
    if len(differing) > _SHOWN:
        say(f"  and {len(differing) - _SHOWN:,} more, which --json lists")
    if drifted := [line for line in lines if line.drifted]:
        tools = ", ".join(sorted({tool for line in drifted for tool in line.drifted}))
        say(f"In {count(len(drifted), 'conversation')}, a tool now answers otherwise than recorded: {tools}.")


def print_ranking(ranking: Ranking) -> None:
    for board in ranking.boards:
        say(f"{board.name}: {count(board.scenarios, 'scenario')}", style="bold")
        columns = ["rank", "model", "agent", f"pass^{board.k}", "95% interval"]
        columns += ["cost/pass", "tokens/trial", "s/call", "s/trial", "run"]
        print_table(columns, map(_row, board.standings), right=[columns[0], columns[3], *columns[5:9]])
        say("\n".join(_board_notes(board)))
        say()


def _row(standing: Standing) -> tuple[object, ...]:
    cost = dollars(standing.cost_per_pass) if standing.pass_hat_k[1] else "no pass"
    return (
        standing.rank,
        standing.model,
        standing.agent,
        f"{standing.score:.3f}",
        "{:.3f} to {:.3f}".format(*standing.interval),
        cost + "*" * (standing.published_price and standing.cost_per_pass is not None),
        _number(standing.tokens_per_trial, ",.0f"),
        _number(standing.seconds_per_call, ".2f"),
        _number(standing.seconds_per_trial, ".1f"),
        standing.run,
    )


def _board_notes(board: Board) -> list[str]:
    standings = board.standings
    notes = [f"Cost, tokens and time are the agent's alone. Doing nothing scores {board.do_nothing:.3f}."]
    if board.tasks_note:
        notes.append(board.tasks_note)
    if any(standing.published_price and standing.cost_per_pass is not None for standing in standings):
        notes.append("* At a published price, since the model's own is unknown.")
    if len(standings) > 1 and standings[1].interval[1] >= standings[0].interval[0]:
        pair = f"{standings[1].run} {standings[0].run}"
        notes.append(f"The first two intervals overlap: `runback compare {pair}` tests the difference.")
    if len({standing.customer for standing in standings}) > 1:
        each = "; ".join(f"{standing.run} {standing.customer}" for standing in standings)
        notes.append(f"The customers differ, and that moves a score too: {each}.")
    notes += [
        f"{standing.run} has {percent(standing.coverage)} coverage: its errors count as not passed."
        for standing in standings
        if standing.coverage < 1
    ]
    notes += [
        f"In {standing.run}, people {done}."
        for standing in board.standings
        if (done := describe_effects(standing.people))
    ]
    return notes


def print_published(file: str, board: Leaderboard) -> None:
    title = f"Published in {file}" + (f" ({board.benchmark_name})" if board.benchmark_name else "")
    say(title, style="bold")
    columns = ["rank", "model", "organisation", "score", "$/M tokens in", "$/M tokens out"]
    rows = (
        (
            _number(entry.rank, "d"),
            entry.model_name or entry.model_id,
            entry.organization_name or "unknown",
            _number(entry.benchmark_score, ".3f"),
            _number(entry.input_cost_per_million, "g"),
            _number(entry.output_cost_per_million, "g"),
        )
        for entry in board.entries
    )
    print_table(columns, rows, right=[columns[0], *columns[3:]])
    say("These are self-reported, and not comparable with your runs: tasks, customer and k may all differ.")
    say()


def _number(value: float | None, spelling: str) -> str:
    return "unknown" if value is None else format(value, spelling)
