from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import print_json, say, warn


def command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN|FILE...",
            help="Runs to rank (by default, all), and published leaderboards to show beside them.",
        ),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option(
            "--k", "-k", min=1, metavar="K", help="Rank by pass^K. By default, the highest there is."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the leaderboard as JSON.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Rank runs by pass^k, with cost per passed job, tokens and latency."""
    from runback.cli.bench_report import print_published, print_ranking
    from runback_proxy import jsontext
    from runback_proxy.store.store import Store
    from runback_proxy.textfile import write_text
    from runback_replay.bench.ranking import as_leaderboard, load_runs, rank
    from runback_replay.formats.leaderboard import read_leaderboard

    files = [source for source in sources or () if "." in source or "/" in source or Path(source).is_file()]
    refs = [source for source in sources or () if source not in files]
    published = [read_leaderboard(Path(file)) for file in files]
    runs = []
    # A published file can be read without a store.
    if refs or not files or db != DEFAULT_DB or Path(db).exists():
        with Store.open(db) as store:
            runs = load_runs(store, refs)
    ranking = rank(runs, k, [entry for board in published for entry in board.entries])
    document = as_leaderboard(ranking, published)
    for reason in ranking.left_out:
        warn(f"Not ranked: {reason}.")
    if out:
        write_text(out, jsontext.dumps(document) + "\n")
    if as_json:
        print_json(document)
        return
    print_ranking(ranking)
    for file, board in zip(files, published, strict=True):
        print_published(file, board)
    if out:
        say(f"Wrote {out}.")
