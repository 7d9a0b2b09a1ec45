"""The tables of recorded and imported traffic. A change here needs a migration.

Rows refer to each other by `number`, which writers hand out under the store's write lock. A `bytes` column
that names content holds its digests end to end (see `contents.py`).
"""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, text
from sqlmodel import Field, SQLModel

from runback_proxy.store.columns import AnyText, Bytes, Moment, Number

# The cost of a link that a call does not have, which any match beats.
FREE = 1e12


def _key(kind: Any) -> Any:
    return Field(sa_column=Column(kind, primary_key=True, autoincrement=False))


def _of(kind: Any) -> Any:
    return Field(sa_type=kind)


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


class StateRow(SQLModel, table=True):
    """One row. Every writer raises `revision` first, which is also how it takes the write lock."""

    __tablename__ = "state"

    number: int = _key(Number)
    revision: int = _of(BigInteger)
    last_conversation: int = _of(BigInteger)
    last_call: int = _of(BigInteger)


class ContentRow(SQLModel, table=True):
    """A message, tool list, set of parameters, large image or sound, or undecoded body."""

    __tablename__ = "contents"

    digest: bytes = _key(Bytes)
    media: bytes | None
    body: bytes


class ConversationRow(SQLModel, table=True):
    """`at` is `started`, or the time of an import that gave none. `ended` is that of the last activity."""

    __tablename__ = "conversations"
    __table_args__ = (
        Index("conversations_id", "id", unique=True),
        Index("conversations_at", "at", "number"),
        Index("conversations_outcome", "outcome", "at", "number"),
        Index("conversations_revision", "revision"),
        _partial("conversations_agent", "agent", "at", "number", where="agent IS NOT NULL"),
        _partial("conversations_task", "task", "at", "number", where="task IS NOT NULL"),
    )

    number: int = _key(Number)
    id: str = _of(AnyText)
    # "imported", "named" by the caller, or "inferred" from the messages.
    origin: str = _of(AnyText)
    revision: int = _of(BigInteger)
    at: datetime = _of(Moment)
    started: datetime | None = _of(Moment)
    ended: datetime = _of(Moment)
    outcome: str = _of(AnyText)
    labelled: datetime | None = _of(Moment)
    agent: str | None = _of(AnyText)
    task: str | None = _of(AnyText)
    trial: int | None = _of(BigInteger)
    api: str = _of(AnyText)
    model: str | None = _of(AnyText)
    calls: int
    errors: int
    input_tokens: int | None = _of(BigInteger)
    output_tokens: int | None = _of(BigInteger)
    cost: float | None = _of(Double)
    duration: float | None = _of(Double)
    # The call whose reply ends `messages`, where the next call can simply be appended.
    tail: int | None = _of(BigInteger)
    tags: str | None = _of(AnyText)
    tools: bytes | None
    parameters: bytes | None
    instruction: str | None = _of(AnyText)
    # Under redaction, keyed digests of the personal values that this conversation has shown.
    known: str | None = _of(AnyText)
    messages: bytes


class CallRow(SQLModel, table=True):
    """`request` holds the messages as spans of the conversation's own (see `spans.py`)."""

    __tablename__ = "calls"
    __table_args__ = (
        Index("calls_id", "id"),
        Index("calls_conversation", "conversation"),
        Index("calls_at", "at", "number"),
        _partial("calls_response", "response_id", where="response_id IS NOT NULL"),
        _partial("calls_waiting", "named", where="conversation IS NULL AND named IS NOT NULL"),
    )

    number: int = _key(Number)
    id: str = _of(AnyText)
    conversation: int | None = _of(BigInteger)
    position: int | None
    at: datetime = _of(Moment)
    started: datetime | None = _of(Moment)
    duration: float | None = _of(Double)
    first_chunk: float | None = _of(Double)
    status: int | None
    streamed: bool
    input_tokens: int | None = _of(BigInteger)
    output_tokens: int | None = _of(BigInteger)
    cache_read_tokens: int | None = _of(BigInteger)
    cache_write_tokens: int | None = _of(BigInteger)
    reasoning_tokens: int | None = _of(BigInteger)
    cost: float | None = _of(Double)
    api: str | None = _of(AnyText)
    model: str | None = _of(AnyText)
    response_model: str | None = _of(AnyText)
    response_id: str | None = _of(AnyText)
    previous_response_id: str | None = _of(AnyText)
    finish_reasons: str | None = _of(AnyText)
    error: str | None = _of(AnyText)
    upstream: str | None = _of(AnyText)
    traceparent: str | None = _of(AnyText)
    # What the caller said of the call.
    named: str | None = _of(AnyText)
    agent: str | None = _of(AnyText)
    task: str | None = _of(AnyText)
    tags: str | None = _of(AnyText)
    tools: bytes | None
    parameters: bytes | None
    request: bytes | None
    replies: bytes | None
    undecoded: bytes | None
    # As JSON, the fields of `Usage` that have no column. Most calls have none.
    billing: str | None = _of(AnyText)


class LinkRow(SQLModel, table=True):
    """A recorded call's neighbours, with how poor each match is (see `recorder/matching.py`)."""

    __tablename__ = "links"

    call: int = _key(Number)
    previous: int | None = _of(BigInteger)
    previous_cost: float = _of(Double)
    next: int | None = _of(BigInteger)
    next_cost: float = _of(Double)
    clues: bytes


class HookRow(SQLModel, table=True):
    """The index by which calls find their neighbours. `at` is Unix time."""

    __tablename__ = "hooks"
    __table_args__ = {"sqlite_with_rowid": False}

    key: bytes = _key(Bytes)
    at: float = _key(Double)
    call: int = _key(BigInteger)


class AliasRow(SQLModel, table=True):
    """A conversation's former id. It names a call, so it stays right through any later merge."""

    __tablename__ = "aliases"

    alias: str = _key(AnyText)
    call: int = _of(BigInteger)


class TagRow(SQLModel, table=True):
    __tablename__ = "tags"
    __table_args__ = (Index("tags_conversation", "conversation"),)

    tag: str = _key(AnyText)
    conversation: int = _key(BigInteger)


class EarlyLabelRow(SQLModel, table=True):
    """An outcome that was posted before its conversation was recorded."""

    __tablename__ = "early_labels"

    key: str = _key(AnyText)
    outcome: str = _of(AnyText)
    posted: datetime = _of(Moment)


class MinedRow(SQLModel, table=True):
    """Which conversation a scenario came from, so that `prune` can name the copies that it cannot reach."""

    __tablename__ = "mined"

    suite: str = _key(AnyText)
    scenario: str = _key(AnyText)
    conversation: str = _of(AnyText)


_tables = SQLModel.metadata.tables
state = _tables["state"]
contents = _tables["contents"]
conversations = _tables["conversations"]
calls = _tables["calls"]
links = _tables["links"]
hooks = _tables["hooks"]
aliases = _tables["aliases"]
tags = _tables["tags"]
early_labels = _tables["early_labels"]
mined = _tables["mined"]
