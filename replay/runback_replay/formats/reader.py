"""Conversations from a file of any supported format, which is told from the content and not from the name."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json
from runback_proxy.traffic import Action, Conversation
from runback_replay.formats import chat_lines, tau2, tau_original
from runback_replay.formats.records import Record, content_id, read_documents, reading
from runback_replay.formats.schemas import infer_tools


def read_conversations(path: Path) -> list[Conversation]:
    """The file's conversations, in its order. A trial that ended before its first message is none."""
    return [record.conversation for record in read_records(path) if record.conversation.messages]


def read_records(path: Path) -> list[Record]:
    records = [record for place, document in read_documents(path) for record in decode(path, place, document)]
    if not records:
        raise RunbackError(f"{path}: the file holds no conversations")
    return _with_tools(list(_with_ids(records)))


def decode(path: Path, place: str, document: Json) -> list[Record]:
    """The conversations in one of a file's documents, before they have their final ids and tools."""
    if not isinstance(document, dict):
        raise RunbackError(f"{place}: expected an object that holds a conversation")
    if tau2.recognises(document):
        with reading(str(path)):
            return list(tau2.read(str(path), document))
    with reading(place):
        if tau_original.recognises(document):
            return [tau_original.read(place, document)]
        if chat_lines.recognises(document):
            return [chat_lines.read(place, document)]
    if "conversation" in document and "usage" in document:
        raise RunbackError(f"{place}: this is a call, not a conversation. Export again without --calls.")
    found = ", ".join(list(document)[:8]) or "no fields"
    raise RunbackError(
        f"{place}: not a conversation: expected `messages` (chat JSON Lines), or `traj` or `simulations` "
        f"(τ-bench results), but found {found}"
    )


def _with_ids(records: Iterable[Record]) -> Iterator[Record]:
    """Equal conversations in one file are separate events: each repeat gets an id of its own."""
    seen: Counter[str] = Counter()
    for record in records:
        conversation = record.conversation
        repeats = seen[conversation.id]
        seen[conversation.id] += 1
        key = content_id(conversation.id, repeats) if repeats and not record.named else conversation.id
        calls = tuple(
            replace(call, id=call.id or content_id(key, "call", number), conversation=key)
            for number, call in enumerate(conversation.calls)
        )
        yield dataclasses.replace(record, conversation=replace(conversation, id=key, calls=calls))


def _with_tools(records: list[Record]) -> list[Record]:
    """An agent had all of its tools in every conversation, also those that it called only elsewhere."""
    actions: dict[str | None, list[Action]] = defaultdict(list)
    for record in records:
        if not record.tools_known:
            actions[record.conversation.agent] += record.conversation.actions
    tools = {agent: infer_tools(seen) for agent, seen in actions.items()}
    return [
        record
        if record.tools_known
        else dataclasses.replace(
            record, conversation=replace(record.conversation, tools=tools[record.conversation.agent])
        )
        for record in records
    ]
