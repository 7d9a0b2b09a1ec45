from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.scores import print_jobs, print_score
from runback.cli.terminal import print_json, say, warn
from runback_replay.reports.fields import score_json


def command(
    source: Annotated[str, typer.Argument(metavar="RUN|FILE", help="A run's id, `last`, or a results file.")],
    k: Annotated[
        int | None, typer.Option("--k", "-k", help="Stop at pass^K. By default, the number of trials.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Report pass^1 to pass^k, with 95% intervals, for a run or a results file."""
    from runback_replay.runs.sources import find_results
    from runback_replay.scoring.scores import summarise

    results = find_results(source, db)
    score = summarise(results.trials, k)
    for warning in results.warnings:
        warn(warning)
    if as_json:
        print_json(score_json(score) | {"do_nothing": results.do_nothing})
    else:
        print_score(score)
        print_jobs(score)
        if results.do_nothing is not None:
            say(f"\nAn agent that does nothing would score {results.do_nothing:.3f}.")
