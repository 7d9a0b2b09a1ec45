from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import print_json, warn


def command(
    a: Annotated[str, typer.Argument(metavar="A", help="The baseline: a run's id, or a results file.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The candidate: a run's id, or a results file.")],
    margin: Annotated[float, typer.Option(help="The drop in pass^1 that still counts as no worse.")] = 0.05,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Compare two runs or results files, paired by scenario. Differences are B minus A."""
    from runback.cli.run_report import print_comparison
    from runback_replay.reports.as_json import comparison_json
    from runback_replay.runs.sources import find_results
    from runback_replay.scoring.comparison import compare

    comparison = compare(find_results(a, db), find_results(b, db), margin)
    for warning in comparison.warnings:
        warn(warning)
    if as_json:
        print_json(comparison_json(comparison))
    else:
        print_comparison(comparison)
