import re
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import print_json, say, warn
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count

if TYPE_CHECKING:
    from runback_proxy.store.pruning import Pruned

# No minutes, and no bare number: `6m` meant as months would delete everything.
_AGE = re.compile(r"(\d{1,4})\s*([hdw])", re.IGNORECASE)
_HOURS = {"h": 1, "d": 24, "w": 24 * 7}


def command(
    conversations: Annotated[
        list[str] | None,
        typer.Argument(metavar="CONVERSATION...", help="Ids, starts of ids, or provider response ids."),
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Delete what has been inactive for this long: 12h, 30d or 8w."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and delete nothing.")
    ] = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Delete conversations for good, by name or by age."""
    from runback_proxy.store.pruning import prune
    from runback_proxy.store.store import Store

    if bool(conversations) == (older_than is not None):
        raise RunbackError(
            "Give either the conversations to delete or --older-than, such as --older-than 30d."
        )
    before = None if older_than is None else datetime.now(UTC) - _age(older_than)
    with Store.open(db) as store:
        pruned = prune(store, conversations or (), before=before, dry_run=dry_run)
    if as_json:
        print_json(pruned)
    else:
        _print(pruned)
    if pruned.remains:
        warn(f"Deleted text may remain in the database's files until the next prune. {pruned.remains}")


def _age(text: str) -> timedelta:
    age = _AGE.fullmatch(text.strip())
    if age is None:
        raise RunbackError(f"--older-than: cannot read {text!r}. Give hours, days or weeks: 12h, 30d or 8w.")
    return timedelta(hours=int(age[1]) * _HOURS[age[2].lower()])


def _print(pruned: "Pruned") -> None:
    if not pruned.conversations and not pruned.calls:
        say("Nothing is that old.")
        return
    verb = "Would delete" if pruned.dry_run else "Deleted"
    say(
        f"{verb} {count(len(pruned.conversations), 'conversation')}, "
        f"{count(pruned.calls, 'call')} and {count(pruned.messages, 'message')} that nothing else uses."
    )
    if pruned.scenarios:
        say("\nThese were made from them and still hold their words. Delete them if those must go too.")
    for suite, scenarios in groupby(pruned.scenarios, key=lambda scenario: scenario.suite):
        say(f"  Scenarios in {suite}:")
        for scenario in scenarios:
            say(f"    {scenario.id}")
    if pruned.runs:
        say(f"  Runs: {', '.join(pruned.runs)}")
