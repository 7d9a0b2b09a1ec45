"""Setting outcomes. Every way of doing so comes through here, and is kept in the conversation's history.

A conversation's `outcome` and `labelled` are those of the latest entry that has not been undone. The history
is filed under the conversation's id, so it waits there while the recorder takes the conversation for a side
call, and it is moved when the recorder gives the conversation another id.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct
from sqlalchemy import Connection, and_, bindparam, delete, func, insert, literal, or_, select, update

from runback_proxy.errors import RunbackError
from runback_proxy.exchange import Label
from runback_proxy.store import reading, tables
from runback_proxy.store.contents import DIGEST
from runback_proxy.store.database import AnyRow, Database, Write, among, for_each, rows_for
from runback_proxy.traffic import Outcome

# "earlier" is a label from before the store kept histories.
Source: TypeAlias = Literal["web", "command", "posted", "import", "earlier"]
# How a reviewer came to a conversation. Only "sampled" is a random draw, and that within its job.
Picked: TypeAlias = Literal["sampled", "unusual", "newest", "filtered", "chosen"]

_conversation, _label, _call = tables.conversations.c, tables.labels.c, tables.calls.c
_early, _outgrown = tables.early_labels, tables.outgrown
_LENGTH = func.length(_conversation.messages) // DIGEST
_STATES = select(_conversation.number, _conversation.id, _conversation.labelled, _LENGTH.label("length"))
_HISTORIES = select(tables.labels).where(among(_label.conversation)).order_by(_label.at, _label.number)
_WITH_HISTORY = select(_label.conversation).where(among(_label.conversation)).distinct()
_SET = update(tables.conversations).where(_conversation.number == bindparam("target"))
_ANY_EARLY = select(_early.c.key).limit(1)
_IN_FORCE = and_(_label.conversation == _conversation.id, _label.at == _conversation.labelled)
# A posted outcome may overtake calls that were made before it, so it is judged by their times instead.
_LATER_REPLY = (
    select(_call.number)
    .where(_call.conversation == _conversation.number, _call.position.is_not(None), _call.at > _label.at)
    .correlate_except(tables.calls)
    .exists()
)
_FITS = or_(_label.length == _LENGTH, and_(_label.length.is_(None), ~_LATER_REPLY))
_CHANGED = select(
    _conversation.number,
    and_(_conversation.outcome != "unknown", ~select(_label.number).where(_IN_FORCE, _FITS).exists()),
).where(_conversation.revision == bindparam("revision"), _conversation.labelled.is_not(None))
_TICK = timedelta(microseconds=1)
_SOURCES = {
    "web": "in the web app",
    "command": "with runback label",
    "posted": "posted to the proxy",
    "import": "by an import",
    "earlier": "before histories were kept",
}


class LabelEntry(Struct, frozen=True, kw_only=True):
    """One entry of a history. An undo names the entry that it `undoes`, and has the outcome that came back.

    `reviewer` tells browsers apart, and is no person's name. `length` counts the messages that were labelled.
    """

    number: int
    conversation: str
    at: datetime
    outcome: Outcome
    source: Source
    reviewer: str | None = None
    picked: Picked | None = None
    length: int | None = None
    undoes: int | None = None
    outgrown: bool = False

    @property
    def origin(self) -> str:
        return "by an undo " * bool(self.undoes) + _SOURCES[self.source]


class Standing(Struct, frozen=True):
    """A conversation's labels, oldest first, and a mark of its dialogue, as of one moment."""

    number: int
    id: str
    history: list[LabelEntry]
    dialogue: str

    @property
    def kept(self) -> list[LabelEntry]:
        """The entries that were not undone. The last is in force."""
        undone = {entry.undoes for entry in self.history}
        return [entry for entry in self.history if entry.undoes is None and entry.number not in undone]

    @property
    def current(self) -> LabelEntry | None:
        return next(reversed(self.kept), None)

    @property
    def mark(self) -> str:
        """What a page hands back, to say what it showed."""
        return f"{self.current.number if self.current else 0}-{self.dialogue}"


class _Store(Protocol):
    """`Store`, which imports this module."""

    database: Database


class ChangeRefusedError(RunbackError):
    """The conversation is not as it was shown, and nothing was changed. The message says what happened."""


def standing(connection: Connection, number: int) -> Standing:
    query = select(_conversation.id, _conversation.messages).where(_conversation.number == number)
    name, messages = connection.execute(query).one()
    outgrown = connection.scalar(select(_outgrown).where(_outgrown.c.conversation == number)) is not None
    history = [_entry(row, outgrown) for row in rows_for(connection, _HISTORIES, [name])]
    return Standing(number, name, history, sha256(messages).hexdigest()[:16])


def entries(connection: Connection, numbers: Collection[int]) -> dict[int, LabelEntry]:
    rows = rows_for(connection, select(tables.labels).where(among(_label.number)), numbers)
    return {row.number: _entry(row) for row in rows}


def in_force(store: _Store) -> dict[str, LabelEntry]:
    """The entry behind each outcome that is not "unknown", by its conversation's id."""
    query = (
        select(tables.labels, _outgrown.c.conversation.label("grown"))
        .join(tables.conversations, _IN_FORCE)
        .outerjoin(_outgrown, _outgrown.c.conversation == _conversation.number)
        .where(_conversation.outcome != "unknown", _label.outcome == _conversation.outcome)
    )
    with store.database.reading() as connection:
        return {row.conversation: _entry(row, row.grown is not None) for row in connection.execute(query)}


def _entry(row: AnyRow, outgrown: bool = False) -> LabelEntry:
    return LabelEntry(**dict(zip(_label.keys(), row, strict=False)), outgrown=outgrown)


def set_outcomes(
    write: Write,
    outcomes: Mapping[int, Outcome],
    source: Source,
    *,
    reviewer: str | None = None,
    picked: Picked | None = None,
) -> None:
    """Labels the conversations with these numbers now, whatever they had."""
    now, shared = datetime.now(UTC), {"source": source, "reviewer": reviewer, "picked": picked}
    rows = rows_for(write.connection, _STATES.where(among(_conversation.number)), outcomes)
    # The clock that timed the label in force may be ahead of this one.
    changes = [(row, outcomes[row.number], max(now, (row.labelled or now - _TICK) + _TICK)) for row in rows]
    added = [
        {"conversation": row.id, "at": at, "outcome": outcome, "length": row.length, **shared}
        for row, outcome, at in changes
    ]
    if added:
        write.connection.execute(insert(tables.labels), added)
    _put_in_force(write, [(row.number, outcome, at) for row, outcome, at in changes])


def change(
    write: Write, name: str, outcome: Outcome, shown: str | None, reviewer: str | None, picked: Picked
) -> LabelEntry:
    """A reviewer's label, if the conversation is still as its `Standing.mark` was `shown`."""
    was = _exactly(write.connection, name)
    current = was.current
    if shown is not None and shown != was.mark:
        if shown.partition("-")[2] != was.dialogue:
            raise ChangeRefusedError("The conversation has changed since it was shown. Read it again.")
        if current and reviewer and (current.reviewer, current.outcome) == (reviewer, outcome):
            return current  # The same form, sent twice.
        raise ChangeRefusedError(f"{_what_happened(was, reviewer)} since it was shown.")
    # A second look does not change how the conversation got into the labelled sample.
    first = current.picked if current and current.outcome != "unknown" else picked
    set_outcomes(write, {was.number: outcome}, "web", reviewer=reviewer, picked=first)
    return standing(write.connection, was.number).kept[-1]


def undo(write: Write, name: str, entry: int, reviewer: str | None) -> LabelEntry:
    """Takes back a reviewer's own label while it is in force. Gives the entry that records the undo."""
    was = _exactly(write.connection, name)
    own = next((each for each in was.history if each.number == entry and each.source == "web"), None)
    if own is None or own.reviewer != reviewer:
        raise ChangeRefusedError("That label was not set from this browser.")
    if own not in was.kept:
        raise ChangeRefusedError("That label has been undone already.")
    if own != was.current:
        raise ChangeRefusedError(f"{_what_happened(was, reviewer)} since your label.")
    before = next(reversed(was.kept[:-1]), None)
    outcome = before.outcome if before else "unknown"
    at = max(datetime.now(UTC), was.history[-1].at + _TICK)
    row = {"conversation": was.id, "at": at, "outcome": outcome, "source": "web", "reviewer": reviewer}
    write.connection.execute(insert(tables.labels), row | {"undoes": entry})
    _put_in_force(write, [(was.number, outcome, before.at if before else None)])
    return standing(write.connection, was.number).history[-1]


def _exactly(connection: Connection, name: str) -> Standing:
    found = reading.named_by(connection, name)
    if len(found) != 1:
        raise ChangeRefusedError(
            f"{name!r} names several conversations."
            if found
            else f"The conversation {name} is no longer in the store. It was pruned, or found to be a side "
            "call, or the store was replaced."
        )
    return standing(connection, *found)


def _what_happened(now: Standing, reviewer: str | None) -> str:
    last = max(now.history, key=lambda entry: entry.number, default=None)
    if last is None:
        return "Its label has been lost"
    who = "you, on another page" if last.reviewer == reviewer else "another reviewer"
    origin = f"by {who}" if last.source == "web" else last.origin
    did = f"It was marked as a {last.outcome}"
    if last.undoes or last.outcome == "unknown":
        did = "Its label was undone" if last.undoes else "Its label was removed"
    return f"{did} ({origin}, at {last.at:%H:%M:%S} UTC)"


def apply_posted(write: Write, posted: Iterable[Label], names: Collection[str]) -> None:
    """Stores the outcomes that the team's system posted. One that comes before its conversation waits for it.

    `names` are the ids and response ids that were just recorded. The label that was set last wins. Every
    transaction that records calls this, since it also notes the conversations that grew after their label.
    """
    connection = write.connection
    write.before_commit.add(_note_growth)
    labels = [(datetime.fromtimestamp(each.posted, UTC), each.conversation, each.outcome) for each in posted]
    if connection.execute(_ANY_EARLY).first():
        keys = {*names, *(key for _, key, _ in labels)}
        waiting = rows_for(connection, select(_early).where(among(_early.c.key)), keys)
        labels += [(row.posted, row.key, row.outcome) for row in waiting]
        for_each(connection, delete(_early).where(among(_early.c.key)), [row.key for row in waiting])
    by_key: dict[str, list[tuple[datetime, Outcome]]] = defaultdict(list)
    for at, key, outcome in sorted(labels, key=lambda label: label[0]):
        by_key[key].append((at, outcome))
    for key, given in by_key.items():
        if not (found := reading.named_by(connection, key)):
            connection.execute(insert(_early), {"key": key, "posted": given[-1][0], "outcome": given[-1][1]})
        for number, name in found.items():
            _post(write, number, name, given)


def _post(write: Write, number: int, name: str, given: Sequence[tuple[datetime, Outcome]]) -> None:
    connection = write.connection
    # The spool may hand a label over twice, and one that waited out a side call is in the history too.
    known = {(row.at, row.outcome) for row in rows_for(connection, _HISTORIES, [name])}
    if new := [{"at": at, "outcome": outcome} for at, outcome in given if (at, outcome) not in known]:
        connection.execute(insert(tables.labels).values(conversation=name, source="posted"), new)
    labelled = connection.scalar(select(_conversation.labelled).where(_conversation.number == number))
    at, outcome = given[-1]
    if labelled is None or labelled <= at:
        _put_in_force(write, [(number, outcome, at)])


def note_imported(write: Write) -> None:
    """Begins the histories of the conversations that this transaction has imported with an outcome."""
    now = datetime.now(UTC)
    fresh = (
        _conversation.revision == write.revision,
        _conversation.outcome != "unknown",
        _conversation.labelled.is_(None),
    )
    values = (
        _conversation.id,
        literal(now, tables.Moment()),
        _conversation.outcome,
        literal("import"),
        _LENGTH,
    )
    names = ("conversation", "at", "outcome", "source", "length")
    write.connection.execute(insert(tables.labels).from_select(names, select(*values).where(*fresh)))
    write.connection.execute(update(tables.conversations).where(*fresh).values(labelled=now))


def move_histories(connection: Connection, heirs: Mapping[str, str]) -> None:
    """From each former id to the id of the conversation that it has become, or become part of."""
    for (old,) in rows_for(connection, _WITH_HISTORY, heirs):
        moved = update(tables.labels).where(_label.conversation == old).values(conversation=heirs[old])
        connection.execute(moved)


def _put_in_force(write: Write, changes: Sequence[tuple[int, Outcome, datetime | None]]) -> None:
    rows = [{"target": number, "outcome": outcome, "labelled": at} for number, outcome, at in changes]
    if rows:
        write.connection.execute(_SET.values(revision=write.revision), rows)
        _forget_growth(write.connection, [number for number, _, _ in changes])
        write.before_commit.add(_note_growth)


def _note_growth(write: Write) -> None:
    """Which of the conversations that this transaction changed are not what their label was given for."""
    changed = write.connection.execute(_CHANGED, {"revision": write.revision}).all()
    _forget_growth(write.connection, [number for number, _ in changed])
    if grown := [{"conversation": number} for number, is_outgrown in changed if is_outgrown]:
        write.connection.execute(insert(_outgrown), grown)


def _forget_growth(connection: Connection, numbers: Collection[int]) -> None:
    for_each(connection, delete(_outgrown).where(among(_outgrown.c.conversation)), numbers)
