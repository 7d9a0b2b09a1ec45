"""The calls that files hold, kept on disk until all are read, and then linked as the proxy links them."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace
from sqlalchemy import func, select

from runback_proxy.errors import RunbackError
from runback_proxy.exchange import DecodedCall, Exchange, Label
from runback_proxy.intake.calls import read_trace
from runback_proxy.intake.pending import PendingSpans, packed, unpacked
from runback_proxy.intake.spans import Span
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.recorder.side_calls.sorting import sort_calls
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store import reading, tables
from runback_proxy.store.database import among, chunks, rows_for
from runback_proxy.store.labels import note_imported
from runback_proxy.store.rows import import_conversations
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_replay.basics.wording import count

Logged = Span | DecodedCall | Exchange | Label

_BATCH_CALLS = 500
# Compressed. A batch takes about a hundred times this in memory.
_BATCH_BYTES = 1 << 20
_call = tables.calls.c
_OWNERS = select(_call.conversation).where(among(_call.id), _call.conversation.is_not(None)).distinct()
_OLDEST = select(func.min(_call.number)).where(among(_call.conversation)).group_by(_call.conversation)
_CONVERSATIONS = select(tables.conversations).where(among(tables.conversations.c.number))


@dataclass
class LeftOut:
    """Calls in traces that cannot be imported. `uncaptured` counts them by the setting that they need."""

    uncaptured: Counter[str] = field(default_factory=Counter)
    unreadable: int = 0
    first_unreadable: str = ""
    ours: int = 0

    def warnings(self) -> Iterator[str]:
        for setting, calls in self.uncaptured.most_common():
            some = count(calls, "model call")
            yield f"Left out {some} traced without messages. To capture them, {setting}."
        if self.unreadable:
            some = count(self.unreadable, "model call")
            yield f"Left out {some} that could not be read. The first is at {self.first_unreadable}."
        if self.ours:
            yield f"Left out {count(self.ours, 'model call')} that Runback itself traced or replayed."


@dataclass(frozen=True)
class Linked:
    """What the calls made. `new` counts the conversations of which the store had no call before."""

    whole_added: int
    conversations: int
    new: int
    calls: int
    new_calls: int
    actions: int
    side_calls: int
    side_actions: int


class Calls:
    """Takes spans, calls and labels in any order. Its files have no name, so nothing is left behind."""

    def __init__(self) -> None:
        self._spans = PendingSpans()
        self._db = sqlite3.connect("")
        self._db.executescript("PRAGMA journal_mode = OFF; CREATE TABLE calls (started REAL, body BLOB)")
        self._labels: list[Label] = []
        self._now = time.time()
        self.held = 0
        self.left_out = LeftOut()

    def add(self, item: Logged) -> None:
        if isinstance(item, Span):
            self._spans.add([item])
        elif isinstance(item, Label):
            self._labels.append(item)
        else:
            # A log without times is taken to be in order.
            item = item if item.started else replace(item, started=self._now + self.held / 1000)
            self._db.execute("INSERT INTO calls VALUES (?, ?)", (item.started, packed(item)))
            self.held += 1

    def finish(self, where: str, *, skip_unreadable: bool = False) -> None:
        """Turns the spans into calls. Raises `RunbackError` if there are spans and they give none."""
        left_out, before = self.left_out, self.held
        for trace in self._spans.traces():
            traced = read_trace(self._spans.spans(trace))
            if traced.unreadable and not skip_unreadable:
                raise RunbackError(
                    f"{traced.unreadable[0].rstrip('.')}. `import --skip-unreadable` leaves such calls out."
                )
            left_out.uncaptured.update(traced.uncaptured)
            left_out.unreadable += len(traced.unreadable)
            left_out.first_unreadable = left_out.first_unreadable or next(iter(traced.unreadable), "")
            left_out.ours += traced.ours
            for call in traced.calls:
                self.add(call)
        if self.held == before and not self._spans.is_empty():
            why = " ".join(left_out.warnings()) or (
                "No span is a model call in the GenAI or OpenInference conventions, a Langfuse generation "
                "or a LangSmith `llm` run. Export whole traces, with their child spans."
            )
            raise RunbackError(f"{where}: there is no call to import. {why}")

    def store(self, store: Store, redactor: Redactor | None, whole: Sequence[Conversation] = ()) -> Linked:
        """Stores them all in one transaction, together with the `whole` conversations of the same files."""
        ids: set[str] = set()
        with store.database.writing() as write:
            added = import_conversations(write, whole)
            note_imported(write)
            recorder, last_before = Recorder(store, redactor), write.last_call
            for batch in self._batches():
                ids.update(recorder.record(batch, within=write))
            if self._labels:
                recorder.record(self._labels, within=write)
            new_calls = write.last_call - last_before
        if new_calls:
            if redactor:
                # A name that was learned late was cleaned from messages that had been written.
                store.database.scrub()
            sort_calls(store, redactor)
        with store.database.reading() as connection:
            numbers = {row[0] for row in rows_for(connection, _OWNERS, ids)}
            pages = (rows_for(connection, _CONVERSATIONS, chunk) for chunk in chunks(numbers, 100))
            actions, side_calls, side_actions = 0, 0, 0
            for conversation in (c for rows in pages for c in reading.conversations(connection, rows, {})):
                sides = [call.message for call in conversation.calls if call.side]
                actions, side_calls = actions + len(conversation.actions), side_calls + len(sides)
                side_actions += sum(len(message.tool_calls) for message in sides if message)
            new = sum(row[0] > last_before for row in rows_for(connection, _OLDEST, numbers))
        return Linked(added, len(numbers), new, len(ids), new_calls, actions, side_calls, side_actions)

    def _batches(self) -> Iterator[list[DecodedCall | Exchange]]:
        """In the order of time, in which the linker has least to undo."""
        batch: list[DecodedCall | Exchange] = []
        size = 0
        with closing(self._db.execute("SELECT rowid FROM calls ORDER BY started, rowid")) as order:
            for key in order:
                (body,) = self._db.execute("SELECT body FROM calls WHERE rowid = ?", key).fetchone()
                batch.append(msgspec.convert(unpacked(body), DecodedCall | Exchange))
                if (size := size + len(body)) >= _BATCH_BYTES or len(batch) >= _BATCH_CALLS:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def close(self) -> None:
        self._spans.close()
        self._db.close()
