"""The commands that record traffic and look at it: `serve`, `conversations`, `show` and `label`."""

from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.flags import Config, Db, Otlp, Redact
from runback.cli.terminal import warn
from runback_replay.api.options import (
    DEFAULT_DB,
)
from runback_replay.basics.wording import count, printable

if TYPE_CHECKING:
    from runback_proxy.service.settings import Settings
from typing import TYPE_CHECKING

from runback.cli.flags import AsJson
from runback.cli.terminal import console, print_json, print_table, say
from runback_replay.api.options import (
    SelectionOptions,
)
from runback_replay.basics.wording import dollars
from runback_replay.formats.selection import require_conversations, selection_of

if TYPE_CHECKING:
    from runback_proxy.store.labels import Standing
    from runback_proxy.store.selection import Summary
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runback_proxy.traffic import Call, Conversation
from pathlib import Path

from runback_proxy.errors import RunbackError

_PAGE = 30
_NUMBERS = ("calls", "errors", "actions", "tokens", "cost")
# A narrow terminal gives these up, in this order, to keep room for the customer's words.
_DISPENSABLE = ("tokens", "actions", "task", "agent", "calls", "cost")


def serve(
    upstream: Annotated[
        str | None,
        typer.Option(
            envvar="RUNBACK_UPSTREAM",
            metavar="URL",
            help="The agent's old base URL, such as https://api.openai.com/v1.",
        ),
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.  [default: 8787]")
    ] = None,
    otlp: Otlp = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Forwarding processes.  [default: 1]")
    ] = None,
    redact: Redact = False,
    spool: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Where calls wait to be stored.  [default: beside the store]"),
    ] = None,
    shortcuts: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Answer calls by the rules that `runback compile` wrote."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Always call the model, and record whether the rules agreed.")
    ] = False,
    shortcut_control: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The conversations that stay in shadow.  [default: 0.05]"),
    ] = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Forward an agent's model calls unchanged and record them, or record its OTLP traces."""
    from runback_proxy.service.settings import load_settings
    from runback_proxy.service.supervisor import serve as run_proxy

    settings = load_settings(
        config,
        upstream=upstream,
        db=db,
        redact=redact,
        otlp=otlp,
        host=host,
        port=port,
        workers=workers,
        spool=spool,
        shortcuts=shortcuts,
        shadow=shadow or None,
        shortcut_control=shortcut_control,
    )
    counters = run_proxy(settings, lambda url: _announce(settings, url))
    if dropped := counters.total("dropped"):
        warn(f"{count(dropped, 'recording')} dropped: the spool was at its cap or could not be written.")
    if unrecorded := counters.total("unrecorded"):
        warn(f"{count(unrecorded, 'model call')} passed unrecorded. The log above says what to do.")
    if left_out := counters.total("otlp_left_out"):
        warn(f"{count(left_out, 'model call')} in traces left out. The log above says what to do.")
    traced = f", and {counters.total('otlp_calls'):,} in traces" if counters.total("otlp_requests") else ""
    print(f"Stopped after {count(counters.total('calls'), 'call')}{traced}.")
    if answered := counters.total("shortcuts"):
        print(f"Shortcuts answered {answered:,} more.")


def _announce(settings: "Settings", url: str) -> None:
    from runback_proxy.gateway.access import TOKEN_VARIABLE
    from runback_proxy.gateway.upstreams import DEFAULT

    forwards = (
        "Give your agent this base URL:"
        if settings.upstreams
        else "It has no --upstream, so it forwards no calls."
    )
    lines = [f"Runback is listening on {url}. {forwards}"]
    for name, upstream in settings.upstreams.items():
        base = url + f"/{name}" * (name != DEFAULT) + "/v1" * (not upstream.unversioned)
        lines.append(f"  {base}  in place of  {upstream.url}")
    lines.append(f"{'Or send' if settings.upstreams else 'Send'} OTLP traces to {url}/runback/otlp/v1/traces")
    store = "PostgreSQL" if "://" in settings.db else settings.db
    lines.append(f"Recording to {store}, {'with' if settings.redaction else 'without'} redaction.")
    if (telemetry := settings.telemetry) and telemetry.traces:
        content = "with" if telemetry.content else "without"
        lines.append(f"Tracing to {telemetry.traces.name}, {content} messages, arguments and results.")
    if (serve := settings.serve).shortcuts:
        use = f"with {100 * (serve.shortcut_control or 0):g}% of conversations in shadow"
        lines.append(f"Shortcuts from {serve.shortcuts}, {'all in shadow' if serve.shadow else use}.")
    print(printable("\n".join(lines)), flush=True)
    if not (settings.access.loopback or settings.access.token):
        warn(f"The status, metrics, outcome and OTLP routes are closed: this address needs {TOKEN_VARIABLE}.")


def conversations(
    only: SelectionOptions,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            min=1,
            max=10**9,
            metavar="N",
            help=f"At most this many.  [default: {_PAGE}; all with --json]",
        ),
    ] = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store

    selection = selection_of(**only)
    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        summaries = store.summaries(selection, limit if as_json else limit or _PAGE)
        total = store.count(selection)
    if as_json:
        print_json(summaries)
    elif not summaries:
        say("No conversation matches.")
    else:
        _print_summaries(summaries)
        shown = f"The newest {len(summaries):,} of " if len(summaries) < total else ""
        say(f"\n{shown}{count(total, 'conversation')}. `runback show ID` prints one.", style="dim")


def _print_summaries(summaries: "list[Summary]") -> None:
    cells = [_cells(summary) for summary in summaries]
    columns = {
        name: [row[name] or ("unknown" if name in ("started", "tokens", "cost") else "") for row in cells]
        for name in cells[0]
        if name in ("tokens", "cost") or any(row[name] for row in cells)
    }

    def room() -> int:
        return (
            console().width - sum(max(map(len, [name, *column])) + 2 for name, column in columns.items()) - 2
        )

    for name in _DISPENSABLE:
        if room() < 24:
            columns.pop(name, None)
    width = min(max(room(), 24), 80)
    columns["opening"] = [_shortened(summary.opening, width) for summary in summaries]
    print_table(list(columns), zip(*columns.values(), strict=True), right=_NUMBERS)


def _cells(summary: "Summary") -> dict[str, str | None]:
    """None where there is nothing to show. Such a column is left out, unless its silence could read as 0."""
    tokens = None
    if summary.input_tokens is not None and summary.output_tokens is not None:
        tokens = f"{summary.input_tokens + summary.output_tokens:,}"
    return {
        "id": summary.id,
        "started": f"{summary.started:%Y-%m-%d %H:%M}" if summary.started else None,
        "outcome": summary.outcome,
        "agent": summary.agent and _shortened(summary.agent, 20),
        "task": summary.task and _shortened(summary.task, 20),
        "calls": f"{summary.calls:,}",
        "errors": f"{summary.errors:,}" if summary.errors else None,
        "actions": f"{summary.actions:,}",
        "tokens": tokens,
        "cost": None if summary.cost is None else dollars(summary.cost),
    }


def _shortened(text: str, width: int) -> str:
    from rich.text import Text

    line = Text(printable(" ".join(text[: width * 10].split())))
    line.truncate(width, overflow="ellipsis")
    return line.plain


def show(
    ref: Annotated[
        str,
        typer.Argument(metavar="ID", help="A conversation's id or its start, or a provider's response id."),
    ],
    full: Annotated[bool, typer.Option("--full", help="Do not shorten the prompt and tool results.")] = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Print one conversation, with its actions, tokens, latency and cost."""
    from runback.cli.transcript import print_conversation
    from runback_proxy import jsontext
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store
    from runback_replay.formats.chat_lines import conversation_line

    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        conversation = store.conversation(ref)
        standing = store.history(conversation.id)
    if as_json:
        print_json(jsontext.loads(conversation_line(conversation)))
        return
    _print_heading(conversation, standing)
    print_conversation(conversation, _describe, full=full)


def _print_heading(conversation: "Conversation", standing: "Standing") -> None:
    from runback_proxy.traffic import Saved
    from runback_replay.basics.savings import describe_saved

    calls, saved = conversation.model_calls, Saved.by(conversation.calls)
    # A call that failed has no usage to know of, so it leaves a total complete.
    billed = [
        call
        for call in calls or conversation.calls
        if call.error is None or call.usage.input_tokens is not None
    ]
    failed = sum(call.error is not None for call in calls)
    tokens_in = _total([call.usage.input_tokens for call in billed], "{:,.0f} in".format)
    tokens_out = _total([call.usage.output_tokens for call in billed], "{:,.0f} out".format)
    is_outgrown = bool(standing.current and standing.current.outgrown)
    facts = {
        "outcome": conversation.outcome + " (the conversation has changed since)" * is_outgrown,
        "labels": f"\n{'':10}".join(_history(standing)) or None,
        "started": f"{conversation.started:%Y-%m-%d %H:%M:%S} UTC" if conversation.started else "unknown",
        "agent": conversation.agent,
        "model": ", ".join(dict.fromkeys(filter(None, [conversation.model, *(c.model for c in calls)])))
        or "unknown",
        "task": conversation.task,
        "trial": conversation.trial,
        "tags": ", ".join(conversation.tags) or None,
        "calls": f"{len(calls):,}" + (f" ({failed:,} failed)" if failed else ""),
        "shortcuts": f"{saved.calls:,}; {describe_saved(saved)}" if saved.calls else None,
        "actions": f"{len(conversation.actions):,}",
        "tokens": tokens_in if tokens_in == tokens_out else f"{tokens_in}, {tokens_out}",
        "latency": _total([call.duration for call in calls], "{:,.2f} s in model calls".format),
        "cost": _total([call.cost for call in billed], dollars),
    }
    say(f"Conversation {conversation.id}", style="bold")
    say("".join(f"{name:10}{value}\n" for name, value in facts.items() if value is not None))


def _history(standing: "Standing") -> list[str]:
    kept = standing.kept
    return [
        f"{entry.at:%Y-%m-%d %H:%M:%S} UTC  {entry.outcome}, {entry.origin}"
        + " (undone)" * (not entry.undoes and entry not in kept)
        for entry in standing.history
    ]


def _total(values: Sequence[float | None], spell: Callable[[float], str]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "unknown"
    if len(known) < len(values):
        missing = f"{len(values) - len(known):,} of {len(values):,} calls"
        return f"at least {spell(sum(known))} (unknown for {missing})"
    return spell(sum(known))


def _describe(call: "Call") -> str:
    """What is known of a call. The heading has said what is not."""
    from runback_proxy.traffic import Saved
    from runback_replay.basics.savings import describe_saved

    if call.shortcut:
        return f"shortcut {', '.join(call.shortcut.rules)} · {describe_saved(Saved.by([call]))}"
    usage = call.usage
    facts = [
        call.error and f"failed{f' with status {call.status}' if call.status else ''}: {call.error[:200]}",
        usage.input_tokens is not None and f"{usage.input_tokens:,} tokens in",
        usage.cache_read_tokens and f"{usage.cache_read_tokens:,} cached",
        usage.output_tokens is not None and f"{usage.output_tokens:,} out",
        usage.cache_write_tokens and f"{usage.cache_write_tokens:,} written to the cache",
        usage.tier and f"{usage.tier} tier",
        *(f"{number:,} {name}" for name, number in (usage.extras or {}).items()),
        call.duration is not None and f"{call.duration:,.2f} s",
        call.streamed and call.first_chunk is not None and f"first chunk {call.first_chunk:,.2f} s",
        call.cost is not None and dollars(call.cost),
        *(f"in shadow, {each.rule} {'agreed' if each.agreed else 'disagreed'}" for each in call.shadow),
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str) and fact)


def label(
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
    longer = [name for name in labels if outcome and name != key and name.startswith(key)]
    which = f" Its id is {longer[0]}." if longer and len(labels) == 1 else ""
    say(f"Labelled {count(len(labels), 'conversation')}: {tally}.{skipped}{which}")
