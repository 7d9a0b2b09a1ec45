from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import print_json, warn


def command(
    source: Annotated[str, typer.Argument(metavar="RUN|FILE", help="A run's id, `last`, or a results file.")],
    k: Annotated[
        int | None, typer.Option("--k", "-k", help="Stop at pass^K. By default, the number of trials.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Report pass^1 to pass^k, with 95% intervals, for a run or a results file."""
    from runback.cli.run_report import print_jobs, print_score
    from runback_replay.reports.as_json import score_json
    from runback_replay.runs.sources import find_results
    from runback_replay.scoring.scores import summarise

    results = find_results(source, db)
    score = summarise(results.trials, k)
    for warning in results.warnings:
        warn(warning)
    if as_json:
        print_json(score_json(score) | {"do_nothing": results.do_nothing})
    else:
        print_score(score, results.do_nothing)
        print_jobs(score)
