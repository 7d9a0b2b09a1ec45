"""Writing whole conversations, as an import brings them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import select

from runback_proxy.errors import RunbackError
from runback_proxy.store import contents, tables
from runback_proxy.store.columns import aware
from runback_proxy.store.database import Write, among, rows_for
from runback_proxy.store.rows import (
    StoredCall,
    StoredConversation,
    insert_calls,
    insert_conversations,
    pack_billing,
    pack_texts,
)
from runback_proxy.traffic import Call, Conversation

_PRESENT = select(tables.conversations.c.id).where(among(tables.conversations.c.id))
_ALIASED = select(tables.aliases.c.alias).where(among(tables.aliases.c.alias))


def add(write: Write, conversations: Iterable[Conversation]) -> int:
    remaining = iter(conversations)
    now = datetime.now(UTC)
    added = 0
    while chunk := list(islice(remaining, 200)):
        ids = [conversation.id for conversation in chunk]
        taken = {row[0] for query in (_PRESENT, _ALIASED) for row in rows_for(write.connection, query, ids)}
        batch = _Batch(write, now)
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


class _Batch:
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
        )
        self.conversations.append(row)
        for call in conversation.calls:
            self._calls.append(self._call(call, row))
            row.count(self._calls[-1])

    def _call(self, call: Call, conversation: StoredConversation) -> StoredCall:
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
        )

    def save(self) -> None:
        connection = self._write.connection
        new = contents.missing(connection, self._values)
        contents.save(connection, {digest: value for digest, value in self._values.items() if digest in new})
        insert_conversations(connection, self.conversations)
        insert_calls(connection, self._calls)
