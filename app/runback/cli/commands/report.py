import sys
from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import note, print_json


def command(
    ref: Annotated[
        str, typer.Argument(metavar="RUN|PILOT", help="An id, or the start of one.", show_default="last")
    ] = "last",
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Write .html, .md, .json or .xml (JUnit). May be repeated."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Write the report of a run or a pilot. Without --out, print it as Markdown."""
    from runback_proxy.store.store import Store
    from runback_replay.pilots.results import load_pilot_or_run
    from runback_replay.reports.writing import check_report_path, render_report, report_json, write_report

    for path in out or ():
        check_report_path(path)
    with Store.open(db) as store:
        results = load_pilot_or_run(store, ref)
        for path in out or ():
            write_report(store, results, path)
            note(f"Wrote {path}")
        if as_json:
            print_json(report_json(results))
        elif not out:
            sys.stdout.buffer.write(render_report(store, results, ".md").encode())
