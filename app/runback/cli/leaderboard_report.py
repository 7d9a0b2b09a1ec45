"""Printing a leaderboard."""

from runback.cli.terminal import print_table, say
from runback_replay.basics.wording import count, dollars, percent
from runback_replay.bench.ranking import Board, Ranking, Standing
from runback_replay.formats.leaderboard import Leaderboard


def print_ranking(ranking: Ranking) -> None:
    for board in ranking.boards:
        say(f"{board.name}: {count(board.scenarios, 'scenario')}", style="bold")
        columns = ["rank", "model", "agent", f"pass^{board.k}", "95% interval"]
        columns += ["cost/pass", "tokens/trial", "s/call", "s/trial", "run"]
        print_table(columns, map(_row, board.standings), right=[columns[0], columns[3], *columns[5:9]])
        say("\n".join(_notes(board)))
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


def _notes(board: Board) -> list[str]:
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
