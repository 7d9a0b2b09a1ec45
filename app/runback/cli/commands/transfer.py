"""The commands that move data into the store and out of it: `import`, `export`, `traces` and `prune`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback.cli.flags import AsJson, Config, Db, Redact
from runback.cli.terminal import print_json, say, warn
from runback_proxy.errors import RunbackError
from runback_replay.api.flag import SELECTION, Flag
from runback_replay.api.options import DEFAULT_DB, SelectionOptions
from runback_replay.basics.wording import count
from runback_replay.formats.selection import require_conversations, selection_of

if TYPE_CHECKING:
    from runback_proxy.store.selection import Selection
    from runback_proxy.store.store import Store
import re
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from typing import TYPE_CHECKING

from runback.cli.flags import Otlp

if TYPE_CHECKING:
    from runback_proxy.store.pruning import Pruned
    from runback_proxy.store.store import Store

# No minutes, and no bare number: `6m` meant as months would delete everything.
_AGE = re.compile(r"(\d{1,4})\s*([hdw])", re.IGNORECASE)
_IMPORT_COUNTS = (
    "added",
    "known",
    "newer",
    "empty",
    "conversations",
    "calls",
    "actions",
    "added_calls",
    "side_calls",
    "side_actions",
)
_HOURS = {"h": 1, "d": 24, "w": 24 * 7}


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Traces, logs, chat JSON Lines, τ-bench results, or Runback's own export. May be gzipped.",
        ),
    ],
    skip_unreadable: Annotated[
        bool,
        typer.Option(
            "--skip-unreadable", help="Leave out traced calls that cannot be read, and import the rest."
        ),
    ] = False,
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Load conversations from files: all of them, or none. Importing twice adds nothing."""
    from runback_proxy.recorder.privacy import redactor_for
    from runback_replay.formats.importing import import_files

    redactor = redactor_for(db, config, redact)
    imported = import_files(files, db, redactor, skip_unreadable=skip_unreadable)
    left_out = imported.left_out
    for warning in left_out.warnings():
        warn(warning)
    if imported.empty:
        warn(f"Left out {count(imported.empty, 'trial')} that ended before the first message.")
    if imported.newer:
        warn(
            f"Left unchanged: {count(imported.newer, 'conversation')} that the files have with more messages "
            "or another outcome. `runback label` changes outcomes."
        )
    if as_json:
        counts = {key: getattr(imported, key) for key in _IMPORT_COUNTS}
        skipped = {"uncaptured": left_out.uncaptured.total(), "unreadable": left_out.unreadable}
        print_json(counts | skipped | {"redacted": redactor is not None})
        return
    redacted = ", redacted" if redactor and imported.added else ""
    known = f" Skipped {imported.known:,} that the store already has." if imported.known else ""
    if imported.known and imported.added_calls:
        new_calls = count(imported.added_calls, "new call")
        known = f" The store had {imported.known:,} already, in whole or in part. Added {new_calls}."
    say(
        f"Found {count(imported.conversations, 'conversation')}, {count(imported.calls, 'call')} "
        f"and {count(imported.actions, 'action')}."
    )
    if imported.side_calls:
        own = f", with {count(imported.side_actions, 'action')} of their own" if imported.side_actions else ""
        say(f"Beside the dialogues: {count(imported.side_calls, 'side call')} among those calls{own}.")
    say(f"Imported {count(imported.added, 'conversation')}{redacted}.{known}")


def export(
    calls: Annotated[
        bool, typer.Option("--calls", help="One line for each call, not each conversation.")
    ] = False,
    run: Annotated[
        str | None,
        typer.Option(
            metavar="RUN|PILOT", help="One line for each trial of this run or pilot, with its transcript."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    *,
    only: SelectionOptions,
    split: Annotated[
        Literal["train", "test"] | None,
        Flag(SELECTION, "--split", "Only this side of the split. Candidates learn from train."),
    ] = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Write conversations, calls or a run's trials as JSON Lines. `import` reads conversations back."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store

    if run is not None and (calls or split or only):
        raise RunbackError(
            "--run writes every trial, so drop --calls and the options that select conversations."
        )
    if out and out.resolve() == Path(db).expanduser().resolve():
        raise RunbackError(f"--out {out} is the store itself.")
    selection = selection_of(**only)
    noun = "trial" if run is not None else "call" if calls else "conversation"
    with Store.open(db, prices=read_prices(config)) as store:
        lines = _traffic_lines(store, selection, split, calls) if run is None else _trial_lines(store, run)
        written = _write(lines, None if out == Path("-") else out)
    if not written:
        warn(f"No {noun} matches.")
    elif out not in (None, Path("-")) and not as_json:
        say(f"Wrote {count(written, noun)} to {out}.")


def _traffic_lines(
    store: "Store", selection: "Selection", split: Literal["train", "test"] | None, calls: bool
) -> Iterator[str]:
    """Oldest first."""
    from runback_proxy.store.splits import places
    from runback_replay.formats.chat_lines import call_line, conversation_line

    # Embeddings and undecoded calls belong to no conversation.
    if not calls or next(store.calls(), None) is None:
        require_conversations(store)
    side = None
    if split:
        from runback_replay.mining.jobs import side_of_split

        side = side_of_split(store, split)
    if calls:
        return (call_line(c) for c in store.calls(selection) if side is None or c.conversation in side)
    placed = places(store)
    return (
        conversation_line(c, placed.get(c.id))
        for c in store.conversations(selection)
        if side is None or c.id in side
    )


def _trial_lines(store: "Store", ref: str) -> Iterator[str]:
    """Each is what `runback runs RUN SCENARIO TRIAL --json` prints, with what it takes to score the file."""
    from runback_proxy import jsontext
    from runback_replay.pilots.results import load_pilot_or_run
    from runback_replay.reports.as_json import trial_json
    from runback_replay.runs.repository import RunRepository

    repository = RunRepository(store)
    return (
        jsontext.dumps(
            {"pilot": arm.run.pilot, "arm": arm.run.settings.name}
            | {key: getattr(trial, key) for key in ("task", "job", "cluster", "trusted")}
            | trial_json(arm.run, repository.trial(arm.run, trial.scenario, summary.number))
        )
        for arm in load_pilot_or_run(store, ref).arms
        for summary, trial in zip(arm.trials, arm.results, strict=True)
    )


def _write(lines: Iterable[str], out: Path | None) -> int:
    from runback_proxy.textfile import write_text

    written = 0

    def counted() -> Iterator[str]:
        nonlocal written
        for line in lines:
            written += 1
            yield f"{line}\n"

    if out:
        write_text(out, counted())
    else:
        sys.stdout.buffer.writelines(map(str.encode, counted()))
    return written


def traces(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Send this run's trials, and no traffic.")
    ] = None,
    otlp: Otlp = None,
    conversation: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this conversation. May be repeated.")
    ] = None,
    *,
    only: SelectionOptions,
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Send stored traffic, or a run's trials, to a tracing backend."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.recorder.privacy import redactor_for
    from runback_proxy.store.selection import Selection
    from runback_proxy.store.store import Store
    from runback_proxy.telemetry.sender import Tally, send_all
    from runback_proxy.telemetry.settings import CONTENT_VARIABLE, load_telemetry
    from runback_proxy.telemetry.stored import StoredTraffic
    from runback_replay.runs import tracing
    from runback_replay.runs.repository import RunRepository

    telemetry = load_telemetry(otlp)
    if telemetry is None or telemetry.traces is None:
        raise RunbackError(
            "OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER turns tracing off."
            if otlp
            else "Name a collector, as in --otlp http://127.0.0.1:6006, or set OTEL_EXPORTER_OTLP_ENDPOINT."
        )
    selection = selection_of(**only)
    if bool(run) + bool(conversation) + (selection != Selection()) > 1:
        raise RunbackError("Give a run, or --conversation, or options that select conversations: only one.")
    tally = Tally()
    with Store.open(db, prices=read_prices(config)) as store:
        redactor = redactor_for(db, config, redact)
        if run:
            repository, service = RunRepository(store), tracing.SERVICE
            bundles = tracing.run_bundles(repository, repository.find(run).run, redactor)
        else:
            traffic, service = StoredTraffic(store, redactor), "runback"
            named = {each.id: each for each in map(store.conversation, conversation or ())}
            bundles = chain(*map(traffic.whole, named.values())) if named else traffic.selected(selection)
        send_all(bundles, telemetry.traces, service, content=telemetry.content, tally=tally)
    if tally.failure:
        sent = f" {count(tally.sent, 'span')} had been sent." if tally.sent else ""
        raise RunbackError(tally.failure + sent)
    if tally == Tally():
        raise RunbackError("There is nothing to send: no call or trial in the store fits.")
    if tally.rejected and not tally.sent:
        raise RunbackError(f"The collector at {telemetry.traces.name} refused every span.")
    if tally.rejected:
        warn(f"The collector refused {count(tally.rejected, 'span')}.")
    if as_json:
        print_json({"sent": tally.sent, "rejected": tally.rejected, "unsampled": tally.unsampled})
        return
    sampled = f" Sampling left out {tally.unsampled:,}." if tally.unsampled else ""
    say(f"Sent {count(tally.sent, 'span')} to {telemetry.traces.name}.{sampled}")
    if not telemetry.content:
        say(f"They hold no messages, arguments or results. To add those, set {CONTENT_VARIABLE}=true.")


def prune(
    conversations: Annotated[
        list[str] | None,
        typer.Argument(metavar="CONVERSATION...", help="Ids, starts of ids, or provider response ids."),
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Delete what has been inactive for this long: 12h, 30d or 8w."),
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUN|PILOT", help="Delete this run, or this pilot's arms, with every trial. Repeatable."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and delete nothing.")
    ] = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Delete conversations, by name or by age, or runs. There is no undoing it."""
    from runback_proxy.store.pruning import prune as prune_conversations
    from runback_proxy.store.store import Store

    if bool(conversations) + bool(run) + (older_than is not None) != 1:
        raise RunbackError(
            "Give either the conversations to delete or --older-than, such as --older-than 30d, or --run."
        )
    if run:
        with Store.open(db) as store:
            _delete_runs(store, run, dry_run, as_json)
        return
    before = None if older_than is None else datetime.now(UTC) - _age(older_than)
    with Store.open(db) as store:
        pruned = prune_conversations(store, conversations or (), before=before, dry_run=dry_run)
    if as_json:
        print_json(pruned)
    else:
        _print_pruned(pruned)
    if pruned.remains:
        warn(f"Deleted text may remain in the database's files until the next prune. {pruned.remains}")


def _delete_runs(store: "Store", refs: list[str], dry_run: bool, as_json: bool) -> None:
    from runback_replay.pilots.running import delete, find_deletable

    # All are found first, so that one wrong name deletes nothing.
    doomed = {found.pilot.id: found for found in [find_deletable(store, ref) for ref in refs]}
    runs = [arm for found in doomed.values() for arm in found.arms]
    trials = sum(len(arm.trials) for arm in runs)
    for found in () if dry_run else doomed.values():
        delete(store, found.pilot)
    if as_json:
        print_json({"runs": [arm.run.id for arm in runs], "trials": trials, "dry_run": dry_run})
    else:
        verb = "Would delete" if dry_run else "Deleted"
        say(f"{verb} {', '.join(doomed)}: {count(len(runs), 'run')} and {count(trials, 'trial')}.")
    if not dry_run and not store.database.compact():
        warn("Deleted text may remain in the database's files until the next prune: it is being read.")


def _age(text: str) -> timedelta:
    age = _AGE.fullmatch(text.strip())
    if age is None:
        raise RunbackError(f"--older-than: cannot read {text!r}. Give hours, days or weeks: 12h, 30d or 8w.")
    return timedelta(hours=int(age[1]) * _HOURS[age[2].lower()])


def _print_pruned(pruned: "Pruned") -> None:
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
