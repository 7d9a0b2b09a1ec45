"""Writing rows of `calls` and `conversations`, singly or as an import brings them.

Writers hold them as plain Structs, which are far cheaper than ORM objects.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import compress, islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, delete, insert, select

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.store import contents, tables
from runback_proxy.store.database import AnyRow, Write, among, for_each, rows_for, run_many
from runback_proxy.store.tables import aware
from runback_proxy.traffic import Call, Conversation, Shadowed, Shortcut

N = TypeVar("N", int, float)

_CALL_COLUMNS = tables.calls.c.keys()
_CONVERSATION_COLUMNS = tables.conversations.c.keys()
_NO_BILLING = (None, None, None, None)
_INSERT_CALL = insert(tables.calls)
_INSERT_CONVERSATION = insert(tables.conversations)
_INSERT_TAG = insert(tables.tags)
_DELETE_CONVERSATIONS = delete(tables.conversations).where(among(tables.conversations.c.number))
_DELETE_TAGS = delete(tables.tags).where(among(tables.tags.c.conversation))
_PRESENT = select(tables.conversations.c.id).where(among(tables.conversations.c.id))
_ALIASED = select(tables.aliases.c.alias).where(among(tables.aliases.c.alias))


class StoredCall(Struct, kw_only=True):
    """A row of `calls`."""

    number: int = 0
    id: str
    conversation: int | None = None
    position: int | None = None
    at: datetime
    started: datetime | None
    duration: float | None
    first_chunk: float | None
    status: int | None
    streamed: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    api: str | None = None
    model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None
    finish_reasons: str | None = None
    error: str | None = None
    upstream: str | None = None
    traceparent: str | None = None
    named: str | None = None
    agent: str | None = None
    task: str | None = None
    tags: str | None = None
    tools: bytes | None = None
    parameters: bytes | None = None
    request: bytes | None = None
    replies: bytes | None = None
    undecoded: bytes | None = None
    billing: str | None = None
    side: str | None = None
    host: int | None = None
    results: bytes | None = None
    shortcut: str | None = None
    saved_tokens: int | None = None
    saved_cost: float | None = None
    saved_seconds: float | None = None
    shadow: str | None = None


class StoredConversation(Struct, kw_only=True):
    """A row of `conversations`."""

    number: int
    id: str
    origin: str
    revision: int
    at: datetime
    started: datetime | None
    ended: datetime
    outcome: str = "unknown"
    labelled: datetime | None = None
    agent: str | None = None
    task: str | None = None
    trial: int | None = None
    api: str
    model: str | None
    calls: int = 0
    errors: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    duration: float | None = None
    tail: int | None = None
    tags: str | None = None
    tools: bytes | None = None
    parameters: bytes | None = None
    instruction: str | None = None
    known: str | None = None
    messages: bytes
    agents: bytes | None = None

    def count(self, call: StoredCall) -> None:
        """Add a call to the totals, which are those of the model's calls."""
        if not self.calls:
            self.input_tokens = self.output_tokens = 0
            self.cost = self.duration = 0.0
        self.ended = max(self.ended, call.at + timedelta(seconds=call.duration or 0))
        if call.shortcut:
            return
        failed = call.error is not None
        self.calls += 1
        self.errors += failed
        self.input_tokens = _add(self.input_tokens, call.input_tokens, failed)
        # An embedding has no output to count.
        self.output_tokens = _add(self.output_tokens, call.output_tokens, failed or call.api == "embeddings")
        self.cost = _add(self.cost, call.cost, failed)
        self.duration = _add(self.duration, call.duration, failed)


def _add(total: N | None, share: N | None, optional: bool) -> N | None:
    if share is None:
        return total if optional else None
    return None if total is None else total + share


def pack_texts(texts: Sequence[str]) -> str | None:
    return jsontext.dumps(texts) if texts else None


@lru_cache(maxsize=256)
def unpack_texts(packed: str | None) -> tuple[str, ...]:
    return contents.decode(packed.encode(), tuple[str, ...]) if packed else ()


def pack_shadow(shadow: Sequence[Shadowed]) -> str | None:
    return jsontext.dumps(shadow) if shadow else None


@lru_cache(maxsize=256)
def unpack_shadow(packed: str | None) -> tuple[Shadowed, ...]:
    return contents.decode(packed.encode(), tuple[Shadowed, ...]) if packed else ()


def shortcut_of(call: StoredCall) -> Shortcut | None:
    if call.shortcut is None:
        return None
    return Shortcut(unpack_texts(call.shortcut), call.saved_tokens, call.saved_cost, call.saved_seconds)


def pack_billing(usage: Usage) -> str | None:
    rest = (usage.cache_write_1h_tokens, usage.tier, usage.extras, usage.reported_cost)
    return None if rest == _NO_BILLING else jsontext.dumps(Usage(None, None, None, None, None, *rest))


def usage_of(call: StoredCall | AnyRow) -> Usage:
    counts = (
        call.input_tokens,
        call.output_tokens,
        call.cache_read_tokens,
        call.cache_write_tokens,
        call.reasoning_tokens,
    )
    if call.billing is None:
        return Usage(*counts)
    rest = contents.decode(call.billing.encode(), Usage)
    return Usage(*counts, rest.cache_write_1h_tokens, rest.tier, rest.extras, rest.reported_cost)


def stored_call(row: AnyRow) -> StoredCall:
    return StoredCall(**dict(zip(_CALL_COLUMNS, row, strict=False)))


def stored_conversation(row: AnyRow) -> StoredConversation:
    return StoredConversation(**dict(zip(_CONVERSATION_COLUMNS, row, strict=False)))


def insert_calls(connection: Connection, calls: Iterable[StoredCall]) -> None:
    """Half of the columns are mostly null, and SQLite's driver is slower to bind that than any value."""
    if columns := list(zip(*map(astuple, calls), strict=True)):
        used = [column.count(None) < len(column) for column in columns]
        names = tuple(compress(StoredCall.__struct_fields__, used))
        run_many(connection, _INSERT_CALL, names, list(zip(*compress(columns, used), strict=True)))


def insert_conversations(connection: Connection, conversations: Sequence[StoredConversation]) -> None:
    rows = [astuple(conversation) for conversation in conversations]
    run_many(connection, _INSERT_CONVERSATION, StoredConversation.__struct_fields__, rows)
    tags = [(tag, each.number) for each in conversations for tag in set(unpack_texts(each.tags))]
    run_many(connection, _INSERT_TAG, ("tag", "conversation"), tags)


def delete_conversations(connection: Connection, numbers: Collection[int]) -> None:
    """Their calls are left to the caller."""
    for_each(connection, _DELETE_CONVERSATIONS, numbers)
    for_each(connection, _DELETE_TAGS, numbers)


def import_conversations(write: Write, conversations: Iterable[Conversation]) -> int:
    remaining = iter(conversations)
    now = datetime.now(UTC)
    added = 0
    while chunk := list(islice(remaining, 200)):
        ids = [conversation.id for conversation in chunk]
        taken = {row[0] for query in (_PRESENT, _ALIASED) for row in rows_for(write.connection, query, ids)}
        batch = _ImportBatch(write, now)
        for conversation in chunk:
            if conversation.id not in taken:
                taken.add(conversation.id)
                batch.add(conversation)
        try:
            batch.save()
        except OverflowError:
            raise RunbackError("A trial number or token count is too large to store.") from None
        added += len(batch.conversations)
    return added


class _ImportBatch:
    """The rows of several imported conversations, gathered to be written together."""

    def __init__(self, write: Write, now: datetime) -> None:
        self._write = write
        self._now = now
        self._values: dict[bytes, object] = {}
        self._calls: list[StoredCall] = []
        self.conversations: list[StoredConversation] = []

    def _keep(self, value: object) -> bytes:
        digest = contents.digest_of(value)
        self._values[digest] = value
        return digest

    def add(self, conversation: Conversation) -> None:
        at = aware(conversation.started or self._now)
        row = StoredConversation(
            number=self._write.conversation_number(),
            id=conversation.id,
            origin="imported",
            revision=self._write.revision,
            at=at,
            started=conversation.started,
            ended=at,
            outcome=conversation.outcome,
            agent=conversation.agent,
            task=conversation.task,
            trial=conversation.trial,
            api=conversation.api,
            model=conversation.model,
            tags=pack_texts(conversation.tags),
            tools=self._keep(conversation.tools) if conversation.tools else None,
            parameters=self._keep(conversation.parameters) if conversation.parameters else None,
            instruction=conversation.instruction,
            messages=b"".join(map(self._keep, conversation.messages)),
            agents=b"".join(map(self._keep, conversation.agents)) or None,
        )
        self.conversations.append(row)
        for call in conversation.calls:
            self._calls.append(self._call(call, row))
            row.count(self._calls[-1])

    def _call(self, call: Call, conversation: StoredConversation) -> StoredCall:
        side, shortcut = call.side, call.shortcut or Shortcut(())
        return StoredCall(
            number=self._write.call_number(),
            id=call.id,
            conversation=conversation.number,
            named=call.conversation,
            position=call.position,
            at=aware(call.started or conversation.at),
            started=call.started,
            duration=call.duration,
            first_chunk=call.first_chunk,
            status=call.status,
            streamed=call.streamed,
            cost=call.cost,
            api=call.api,
            model=call.model,
            response_model=call.response_model,
            response_id=call.response_id,
            finish_reasons=pack_texts(call.finish_reasons),
            error=call.error,
            upstream=call.upstream,
            traceparent=call.traceparent,
            replies=self._keep(call.message) if call.message else None,
            input_tokens=call.usage.input_tokens,
            output_tokens=call.usage.output_tokens,
            cache_read_tokens=call.usage.cache_read_tokens,
            cache_write_tokens=call.usage.cache_write_tokens,
            reasoning_tokens=call.usage.reasoning_tokens,
            billing=pack_billing(call.usage),
            side=side.kind if side else None,
            agent=side.agent if side else None,
            request=contents.pack_request(b"".join(map(self._keep, side.messages)), b"") if side else None,
            shortcut=pack_texts(shortcut.rules),
            saved_tokens=shortcut.saved_tokens,
            saved_cost=shortcut.saved_cost,
            saved_seconds=shortcut.saved_seconds,
            shadow=pack_shadow(call.shadow),
        )

    def save(self) -> None:
        connection = self._write.connection
        new = contents.missing(connection, self._values)
        contents.save(connection, {digest: value for digest, value in self._values.items() if digest in new})
        insert_conversations(connection, self.conversations)
        insert_calls(connection, self._calls)
