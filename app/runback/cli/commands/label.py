from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.selection import require_conversations
from runback.cli.terminal import print_json, say
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count


def command(
    key: Annotated[
        str,
        typer.Argument(
            metavar="KEY|FILE", help="A conversation id, provider response id or tag; or a CSV file."
        ),
    ],
    outcome: Annotated[
        str | None, typer.Argument(metavar="OUTCOME", help="success, failure or unknown. Not with a file.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Say how conversations ended: one at a time, or in bulk from a CSV file.

    The file needs a column named conversation, response id or tag, and one named outcome.
    """
    from runback_proxy.store.store import Store
    from runback_replay.formats.labels import label_key, label_rows, read_labels

    path = Path(key)
    if outcome is None and not path.suffix and not path.exists():
        raise RunbackError(
            f"{key}: no such file. To label one conversation, add success, failure or unknown."
        )
    rows = read_labels(path) if outcome is None else []
    with Store.open(db) as store:
        require_conversations(store)
        labels = label_rows(store, path, rows) if outcome is None else label_key(store, key, outcome)
    blank = sum(not row.outcome for row in rows)
    if as_json:
        print_json({"labelled": len(labels), "outcomes": dict(labels), "rows_without_outcome": blank})
        return
    outcomes = list(labels.values())
    tally = ", ".join(
        f"{outcomes.count(kind):,} {kind}" for kind in sorted(set(outcomes), key=outcomes.index)
    )
    skipped = f" Skipped {count(blank, 'row')} without an outcome." if blank else ""
    say(f"Labelled {count(len(labels), 'conversation')}: {tally}.{skipped}")
