"""Loading files into the store, all or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.pricing import call_cost
from runback_proxy.store.splits import Place, extend
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_proxy.wire.normal import normal_form
from runback_replay.formats.reader import read_records
from runback_replay.formats.records import Record


@dataclass(frozen=True, slots=True)
class Imported:
    """What one import did.

    `known` were in the store already, or twice in the files. `empty` trials had no message to keep.

    `newer` counts the known ones that a file has with more messages or another outcome than the store.
    """

    added: int
    known: int
    newer: int
    empty: int


def import_files(
    paths: Sequence[Path], db: str, redact: Callable[[Conversation], Conversation] | None = None
) -> Imported:
    """Every file is read before the store is opened, so that a bad one leaves not even an empty store."""
    records = [record for path in paths for record in read_records(path)]
    kept = [record for record in records if record.conversation.messages or record.conversation.calls]
    distinct = _distinct(kept)
    conversations = [r.conversation if r.named else _priced(r.conversation) for r in distinct]
    conversations = list(map(redact, conversations)) if redact else conversations
    with Store.open(db, create=True) as store:
        newer = sum(
            _is_newer(store, record, conversation)
            for record, conversation in zip(distinct, conversations, strict=True)
            if record.named
        )
        added = store.add(conversations)
        # A side that changed on the way to another store would leak held-out conversations.
        sides = {c.id: Place(*r.split) for r, c in zip(distinct, conversations, strict=True) if r.split}
        if sides:
            extend(store, lambda placed: {key: side for key, side in sides.items() if key not in placed})
    return Imported(added, len(kept) - added, newer, len(records) - len(kept))


def _distinct(records: Sequence[Record]) -> list[Record]:
    """Of several exports of one conversation, the longest, and among those the last."""
    by_id: dict[str, Record] = {}
    for record in records:
        earlier = by_id.setdefault(record.conversation.id, record)
        if earlier is not record and not _same(earlier.conversation, record.conversation):
            raise _taken(record, f"at {earlier.place}")
        if len(record.conversation.messages) >= len(earlier.conversation.messages):
            by_id[record.conversation.id] = record
    return list(by_id.values())


def _priced(conversation: Conversation) -> Conversation:
    calls = tuple(
        replace(call, cost=call_cost((call.response_model, call.model), call.usage, when=call.started))
        if call.cost is None
        else call
        for call in conversation.calls
    )
    return replace(conversation, calls=calls)


def _is_newer(store: Store, record: Record, incoming: Conversation) -> bool:
    """Raises if the id is another conversation's: two files may both number their lines from 1."""
    if incoming.id not in store.find(incoming.id):
        return False
    stored = store.conversation(incoming.id)
    if not _same(stored, incoming) and not _same(stored, record.conversation):
        raise _taken(record, "in the store")
    return len(incoming.messages) > len(stored.messages) or incoming.outcome not in (
        "unknown",
        stored.outcome,
    )


def _same(one: Conversation, other: Conversation) -> bool:
    """A conversation that has gone on since it was exported is still the same one."""
    return all(normal_form(a) == normal_form(b) for a, b in zip(one.messages, other.messages, strict=False))


def _taken(record: Record, where: str) -> RunbackError:
    return RunbackError(
        f"{record.place}: the id {record.conversation.id!r} belongs to a conversation with other messages "
        f"{where}. Change the id, or remove it to have one made."
    )
