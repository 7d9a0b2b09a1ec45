"""The store's tables and their column types. A change here needs a migration.

Rows refer to each other by `number`, which writers hand out under the store's write lock. A `bytes` column
that names content holds its digests end to end (see `contents.py`).
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

# Only a column declared INTEGER is SQLite's own row number, which needs no second index.
Number = BigInteger().with_variant(Integer(), "sqlite")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")
# The cost of a link that a call does not have, which any match beats.
FREE = 1e12


class AnyText(TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL refuses, or a lone surrogate, which both databases refuse.

    Each is stored as the non-character U+FFFF and four hex digits. All other text is stored as it is.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or value.isprintable():
            return value
        return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match.group()):04x}", value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or "\uffff" not in value:
            return value
        return _ESCAPED.sub(lambda match: chr(int(match.group(1), 16)), value)


class Bytes(LargeBinary):
    """A column of bytes.

    Both drivers take bytes as they are, so the wrapping of each value is left out.
    """

    def bind_processor(self, dialect: Dialect) -> None:
        return None


class Moment(TypeDecorator[datetime]):
    """A time, as microseconds since 1970, so that both databases order and bucket it by plain arithmetic."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (aware(value) - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


def aware(moment: datetime) -> datetime:
    """A time without a zone is in UTC."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _key(kind: Any) -> Any:
    return Field(sa_column=Column(kind, primary_key=True, autoincrement=False))


def _of(kind: Any) -> Any:
    return Field(sa_type=kind)


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


class _Base(SQLModel, registry=registry()):
    """What our tables derive from, so that they stay out of SQLModel's shared registry and metadata.

    An agent in the same process may use those, with the same names, and call `create_all()` on them.
    """


class StateRow(_Base, table=True):
    """The store's counters, in one row. A writer takes the write lock by raising `revision`."""

    __tablename__ = "state"

    number: int = _key(Number)
    revision: int = _of(BigInteger)
    last_conversation: int = _of(BigInteger)
    last_call: int = _of(BigInteger)
    # Drawn at random when the store is made, so that a reader can tell that it was replaced.
    identity: str | None = _of(AnyText)
    # The scheme of the pseudonyms in the store. None until something is stored with redaction on.
    pseudonyms: int | None


class ContentRow(_Base, table=True):
    """A message, tool list, set of parameters, large image or sound, or undecoded body."""

    __tablename__ = "contents"

    digest: bytes = _key(Bytes)
    media: bytes | None
    body: bytes


class ConversationRow(_Base, table=True):
    """A conversation, with the totals of its calls.

    `at` is `started`, or the time of an import that gave none. `ended` is that of the last activity.
    """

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
    # Of an import with several agents. Those of a recorded conversation are read from its calls.
    agents: bytes | None


class CallRow(_Base, table=True):
    """A call. `request` holds spans of its conversation's messages (see `contents.pack_request`)."""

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
    # A side call's kind, and a call of the dialogue that it was made for, which stays right through a merge.
    side: str | None = _of(AnyText)
    host: int | None = _of(BigInteger)
    # What the tools answered to its reply, where a trace shows that and no later call does.
    results: bytes | None
    # The rules that answered in place of the model, and an estimate of what that saved.
    shortcut: str | None = _of(AnyText)
    saved_tokens: int | None = _of(BigInteger)
    saved_cost: float | None = _of(Double)
    saved_seconds: float | None = _of(Double)
    # As JSON, how rules in shadow compared with the model.
    shadow: str | None = _of(AnyText)


class RulingRow(_Base, table=True):
    """What a team says that an agent is. `phrase` is the agent's name, or words from its prompt."""

    __tablename__ = "rulings"

    phrase: str = _key(AnyText)
    role: str = _of(AnyText)


class LinkRow(_Base, table=True):
    """A recorded call's neighbours, with how poor each match is (see `recorder/matching.py`)."""

    __tablename__ = "links"

    call: int = _key(Number)
    previous: int | None = _of(BigInteger)
    previous_cost: float = _of(Double)
    next: int | None = _of(BigInteger)
    next_cost: float = _of(Double)
    clues: bytes


class HookRow(_Base, table=True):
    """The index by which calls find their neighbours. `at` is Unix time."""

    __tablename__ = "hooks"
    __table_args__ = {"sqlite_with_rowid": False}

    key: bytes = _key(Bytes)
    at: float = _key(Double)
    call: int = _key(BigInteger)


class AliasRow(_Base, table=True):
    """A conversation's former id. It names a call, so it stays right through any later merge."""

    __tablename__ = "aliases"

    alias: str = _key(AnyText)
    call: int = _of(BigInteger)


class TagRow(_Base, table=True):
    """One tag of a conversation."""

    __tablename__ = "tags"
    __table_args__ = (Index("tags_conversation", "conversation"),)

    tag: str = _key(AnyText)
    conversation: int = _key(BigInteger)


class EarlyLabelRow(_Base, table=True):
    """An outcome that was posted before its conversation was recorded."""

    __tablename__ = "early_labels"

    key: str = _key(AnyText)
    outcome: str = _of(AnyText)
    posted: datetime = _of(Moment)


class LabelRow(_Base, table=True):
    """One entry in the history of a conversation's labels (see `labels.py`). No number is used twice."""

    __tablename__ = "labels"
    __table_args__ = (Index("labels_conversation", "conversation", "at"), {"sqlite_autoincrement": True})

    number: int = Field(sa_column=Column(Number, primary_key=True))
    conversation: str = _of(AnyText)
    at: datetime = _of(Moment)
    outcome: str = _of(AnyText)
    source: str = _of(AnyText)
    reviewer: str | None = _of(AnyText)
    picked: str | None = _of(AnyText)
    length: int | None
    undoes: int | None = _of(BigInteger)


class OutgrownRow(_Base, table=True):
    """A conversation that has changed since its label was set."""

    __tablename__ = "outgrown"

    conversation: int = _key(Number)


class DealRow(_Base, table=True):
    """A conversation that is kept for a reviewer `until` then or, once `skipped`, kept from them."""

    __tablename__ = "deals"

    conversation: int = _key(BigInteger)
    reviewer: str = _key(AnyText)
    until: datetime = _of(Moment)
    skipped: bool
    picked: str = _of(AnyText)
    reason: str = _of(AnyText)


class JobMemberRow(_Base, table=True):
    """A conversation's job, as the web app last counted them (see `job_members.py`)."""

    __tablename__ = "job_members"
    __table_args__ = (
        Index("job_members_job", "job", "lot"),
        _partial("job_members_rank", "rank", where="rank IS NOT NULL"),
    )

    conversation: int = _key(Number)
    job: str = _of(AnyText)
    lot: int = _of(BigInteger)
    oddity: str | None = _of(AnyText)
    rank: int | None


class SpentPrefixRow(_Base, table=True):
    """The first `length` characters of this conversation's id were the whole id of one that was pruned."""

    __tablename__ = "spent_prefixes"

    conversation: int = _key(BigInteger)
    length: int = _key(Integer)


class MinedRow(_Base, table=True):
    """Which conversation a scenario came from, so that `prune` can name the copies that it cannot reach."""

    __tablename__ = "mined"

    suite: str = _key(AnyText)
    scenario: str = _key(AnyText)
    conversation: str = _of(AnyText)


class UntracedRow(_Base, table=True):
    """A call that waits to be traced. `due` starts as `stored`, and moves on while its turn is open."""

    __tablename__ = "untraced"
    __table_args__ = (Index("untraced_due", "due"),)

    call: int = _key(Number)
    stored: datetime = _of(Moment)
    due: datetime = _of(Moment)


class PlaceRow(_Base, table=True):
    """A conversation's side of the train and test split."""

    __tablename__ = "splits"

    conversation: str = _key(AnyText)
    side: str | None = _of(AnyText)
    cluster: str = _of(AnyText)


class RunRow(_Base, table=True):
    """A run. Its `record` is text that only replay reads."""

    __tablename__ = "runs"

    id: str = _key(AnyText)
    created: datetime = _of(Moment)
    updated: datetime = _of(Moment)
    record: str = _of(AnyText)


class TrialRow(_Base, table=True):
    """A finished trial of a run. A person's verdict is in its row, so it goes when the trial does."""

    __tablename__ = "trials"

    run: str = _key(AnyText)
    scenario: str = _key(AnyText)
    number: int = Field(primary_key=True)
    verdict: str = _of(AnyText)
    summary: str = _of(AnyText)
    transcript: bytes
    settled_verdict: str | None = _of(AnyText)
    settlement: str | None = _of(AnyText)


class PilotRow(_Base, table=True):
    """A pilot. Its `record` is text that only replay reads."""

    __tablename__ = "pilots"

    id: str = _key(AnyText)
    created: datetime = _of(Moment)
    record: str = _of(AnyText)


class SearchBlockRow(_Base, table=True):
    """A block of conversations that the search index covers, as of `revision`."""

    __tablename__ = "search_blocks"

    number: int = _key(Number)
    revision: int = _of(BigInteger)


class SearchBitsRow(_Base, table=True):
    """The search index. A block has `ROWS` rows here, numbered from its own number times that."""

    __tablename__ = "search_bits"

    number: int = _key(Number)
    bits: bytes = _of(Bytes)


class SearchCleanedRow(_Base, table=True):
    """Messages that redaction rewrote in place. Conversations that only share one keep their revision."""

    __tablename__ = "search_cleaned"

    revision: int = _key(Number)
    digests: bytes = _of(Bytes)


metadata = _Base.metadata
state = metadata.tables["state"]
contents = metadata.tables["contents"]
conversations = metadata.tables["conversations"]
calls = metadata.tables["calls"]
rulings = metadata.tables["rulings"]
links = metadata.tables["links"]
hooks = metadata.tables["hooks"]
aliases = metadata.tables["aliases"]
tags = metadata.tables["tags"]
early_labels = metadata.tables["early_labels"]
labels = metadata.tables["labels"]
outgrown = metadata.tables["outgrown"]
deals = metadata.tables["deals"]
job_members = metadata.tables["job_members"]
spent_prefixes = metadata.tables["spent_prefixes"]
mined = metadata.tables["mined"]
untraced = metadata.tables["untraced"]
splits = metadata.tables["splits"]
runs = metadata.tables["runs"]
trials = metadata.tables["trials"]
pilots = metadata.tables["pilots"]
search_blocks = metadata.tables["search_blocks"]
search_bits = metadata.tables["search_bits"]
search_cleaned = metadata.tables["search_cleaned"]
