"""`runback gaps`: what the learned world could not answer in a run, and answering it."""

from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.flags import AsJson
from runback.cli.terminal import print_json, print_table, say
from runback_replay.api.options import GapsOptions
from runback_replay.basics.wording import count

if TYPE_CHECKING:
    from runback_replay.api.gaps import Round

_MOST_LISTED = 20


def gaps(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run or a pilot: its id, or `last`.")],
    *,
    options: GapsOptions,
    as_json: AsJson = False,
) -> None:
    """Rank a run's gaps by the trials that they left open. Answer them, and redo those that met them."""
    from runback.cli.progress import watching
    from runback_replay.api import driver
    from runback_replay.api.gaps import close_gaps

    with watching(only_json=as_json) as display:
        done = close_gaps(run, options, display)
    if as_json:
        print_json(_as_json(done))
    else:
        _print(done, options)
    raise typer.Exit(0 if done.redone is None else driver.exit_code(done.results))


def _as_json(done: "Round") -> dict[str, object]:
    from runback_replay.reports.as_json import report_json
    from runback_replay.reports.gaps import gaps_json

    return {
        "id": done.results.pilot.id,
        **gaps_json(done.left),
        "open_before": done.found.open,
        "answers_kept": done.kept or 0,
        "not_answered": {why: len(skipped) for why, skipped in done.skipped.items()},
        "redone": done.redone or 0,
        "report": None if done.redone is None else report_json(done.results),
    }


def _print(done: "Round", options: GapsOptions) -> None:
    from runback.cli.run_report import print_checks, print_pilot, print_run
    from runback_replay.reports.gaps import gaps_summary, gaps_table
    from runback_replay.worlds.learned.supplied import FILE

    results, name = done.results, done.results.pilot.id
    if done.redone and len(results.arms) > 1:
        print_pilot(results)
        say()
    elif done.redone:
        print_run(results.arms[0])
        say()
    if done.kept is not None:
        say(f"Kept {count(done.kept, 'answer')} in {done.suite / FILE}.", style="bold")
    for why, skipped in done.skipped.items():
        say(f"  {count(len(skipped), 'gap')} not answered: {why}.")
    if done.redone is not None:
        say(
            f"Redid {count(done.redone, 'trial')}. "
            f"Open trials: {done.found.open:,} before, {done.left.open:,} now.\n"
        )
    say(gaps_summary(done.left, name), style="bold")
    if done.left.gaps:
        view = gaps_table(done.left, _MOST_LISTED)
        say()
        print_table(view.columns, view.rows, right=view.columns[:3])
        say(view.note, style="dim")
    if done.template is not None:
        say(f"Wrote {count(done.template, 'gap')} to {options['template']}. Fill in each `result`.")
        say(f"Then: runback gaps {name} --answers {options['template']}")
    elif done.kept and done.redone is None:
        say(f"To redo the trials that met the answered gaps: runback gaps {name} --rerun")
    elif done.left.gaps:
        if done.redone and done.left.open_after_gap:
            say("A trial that gets further can meet new gaps, so another round may help.")
        say(f"Answer them in a file:     runback gaps {name} --template answers.yaml", style="dim")
        say(f"Or from a read-only copy:  runback gaps {name} --world BACKEND", style="dim")
    if done.redone is not None and not (done.redone and len(results.arms) > 1):
        print_checks(results.checks)
