"""Loading files into the store, all or nothing."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.intake.pending import disk_errors
from runback_proxy.pricing import call_cost
from runback_proxy.recorder.privacy import note_scheme, scheme_of
from runback_proxy.redaction.pseudonyms import shows_first_scheme
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store.splits import Place, extend
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_proxy.wire.normal import normal_form
from runback_replay.formats.calls import Calls, LeftOut
from runback_replay.formats.reader import files_in, read_into
from runback_replay.formats.records import Record, reading


@dataclass(frozen=True, slots=True)
class Imported:
    """What one import did.

    `known` were in the store already, or twice in the files. `empty` trials had no message to keep.

    `newer` counts the known ones that a file has with more messages or another outcome than the store.
    `conversations`, `calls` and `actions` are what the files hold, whether new or not. `added_calls` are
    the new ones among the calls that had to be linked, which may also continue a known conversation.
    `side_calls` are among `calls`, while the `side_actions` that they asked for are in no dialogue.
    """

    added: int
    known: int
    newer: int
    empty: int
    conversations: int
    calls: int
    actions: int
    added_calls: int
    side_calls: int
    side_actions: int
    left_out: LeftOut


def import_files(
    paths: Sequence[Path], db: str, redactor: Redactor | None = None, *, skip_unreadable: bool = False
) -> Imported:
    """Every file is read before the store is opened, so that a bad one leaves not even an empty store."""
    with disk_errors(), closing(Calls()) as calls:
        records = [record for path in paths for file in files_in(path) for record in read_into(file, calls)]
        where = str(paths[0]) if len(paths) == 1 else f"The {len(paths)} files"
        calls.finish(where, skip_unreadable=skip_unreadable)
        if not records and not calls.held:
            raise RunbackError(f"{where}: there is no conversation or call to import")
        return _store(records, calls, db, redactor)


def _store(records: list[Record], calls: Calls, db: str, redactor: Redactor | None) -> Imported:
    kept = [record for record in records if record.conversation.messages or record.conversation.calls]
    distinct = _distinct(kept)
    conversations = [r.conversation if r.named else _priced(r.conversation) for r in distinct]
    with Store.open(db, create=True) as store:
        scheme = scheme_of(store)
        # An export of a redacted store brings its scheme along, so that its customers keep their pseudonyms.
        if scheme is None and any(shows_first_scheme(jsontext.dumps(c.messages)) for c in conversations):
            scheme, redactor = 1, redactor and redactor.varied(scheme=1)
        conversations = list(map(redactor.conversation, conversations)) if redactor else conversations
        newer = sum(
            _is_newer(store, record, conversation)
            for record, conversation in zip(distinct, conversations, strict=True)
            if record.named
        )
        if scheme := redactor.scheme if redactor else scheme:
            with store.database.writing() as write:
                note_scheme(write.connection, scheme)
        with reading("Cannot store the calls"):
            linked = calls.store(store, redactor, conversations)
        # A side that changed on the way to another store would leak held-out conversations.
        sides = {c.id: Place(*r.split) for r, c in zip(distinct, conversations, strict=True) if r.split}
        if sides:
            extend(store, lambda placed: {key: side for key, side in sides.items() if key not in placed})
    return Imported(
        added=linked.whole_added + linked.new,
        known=len(kept) - linked.whole_added + linked.conversations - linked.new,
        newer=newer,
        empty=len(records) - len(kept),
        conversations=len(conversations) + linked.conversations,
        calls=sum(len(each.model_calls) for each in conversations) + linked.calls,
        actions=sum(len(each.actions) for each in conversations) + linked.actions,
        added_calls=linked.new_calls,
        side_calls=linked.side_calls,
        side_actions=linked.side_actions,
        left_out=calls.left_out,
    )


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
