from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.selection import require_conversations
from runback.cli.terminal import print_json, say
from runback.cli.transcript import print_messages
from runback_replay.basics.wording import count, dollars

if TYPE_CHECKING:
    from runback_proxy.traffic import Call, Conversation


def command(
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
    from runback_proxy import jsontext
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store
    from runback_replay.formats.chat_lines import conversation_line

    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        conversation = store.conversation(ref)
    if as_json:
        print_json(jsontext.loads(conversation_line(conversation)))
        return
    _print_heading(conversation)
    notes: dict[int, str] = {}
    for call in conversation.calls:
        if call.position is not None and (note := _describe(call)):
            notes[call.position] = f"{notes[call.position]}\n{note}" if call.position in notes else note
    print_messages(conversation.messages, notes=notes, full=full)
    if aside := [call for call in conversation.calls if call.position is None]:
        say(f"\n{count(len(aside), 'call')} with no reply in this dialogue:", style="bold")
        for call in aside:
            say(f"  {call.id}  {_describe(call)}")


def _print_heading(conversation: "Conversation") -> None:
    calls = conversation.calls
    # A call that failed has no usage to know of, so it leaves a total complete.
    billed = [call for call in calls if call.error is None or call.usage.input_tokens is not None]
    failed = sum(call.error is not None for call in calls)
    tokens_in = _total([call.usage.input_tokens for call in billed], "{:,.0f} in".format)
    tokens_out = _total([call.usage.output_tokens for call in billed], "{:,.0f} out".format)
    facts = {
        "outcome": conversation.outcome,
        "started": f"{conversation.started:%Y-%m-%d %H:%M:%S} UTC" if conversation.started else "unknown",
        "agent": conversation.agent,
        "model": ", ".join(dict.fromkeys(filter(None, [conversation.model, *(c.model for c in calls)])))
        or "unknown",
        "task": conversation.task,
        "trial": conversation.trial,
        "tags": ", ".join(conversation.tags) or None,
        "calls": f"{len(calls):,}" + (f" ({failed:,} failed)" if failed else ""),
        "actions": f"{len(conversation.actions):,}",
        "tokens": tokens_in if tokens_in == tokens_out else f"{tokens_in}, {tokens_out}",
        "latency": _total([call.duration for call in calls], "{:,.2f} s in model calls".format),
        "cost": _total([call.cost for call in billed], dollars),
    }
    say(f"Conversation {conversation.id}", style="bold")
    say("".join(f"{name:10}{value}\n" for name, value in facts.items() if value is not None))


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
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str) and fact)
