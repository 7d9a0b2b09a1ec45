"""Storing a batch's contents, redacted if the user asked for that.

Under redaction a content is addressed by a keyed digest of its original, so linking never sees a pseudonym,
and a stored text can be cleaned again in place when its conversation reveals a name later on.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, bindparam, column, func, select, table, update

from runback_proxy.messages import Message, ToolSpec
from runback_proxy.recorder.dialogue import Step
from runback_proxy.redaction.pseudonyms import NEWEST_SCHEME
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings, key_folder, load_key, read_redaction
from runback_proxy.redaction.vocabulary import Known
from runback_proxy.store import contents, search_blocks, tables
from runback_proxy.store.database import among, rows_for, run_many
from runback_proxy.store.opening import NoStoreError
from runback_proxy.store.rows import StoredConversation, pack_texts, unpack_texts
from runback_proxy.store.store import Store

_content, _conversation = tables.contents.c, tables.conversations.c
_BODIES = select(_content.digest, _content.body).where(among(_content.digest))
_REWRITE = update(tables.contents).where(_content.digest == bindparam("target"))
_recent = select(_conversation.messages).order_by(_conversation.number.desc()).limit(1000).subquery()
_OPENED_WITH = select(func.count()).where(
    func.substr(_recent.c.messages, 1, contents.DIGEST) == bindparam("digest")
)
_state = table("state", column("pseudonyms"))
_NOTE_SCHEME = update(_state).values(pseudonyms=bindparam("scheme"))
# A system prompt that this many recent conversations share is about no one customer.
_COMMON_PROMPT = 10
_NOTHING: Known = frozenset()


def redactor_for(db: str, config: Path | None, asked: bool) -> Redactor | None:
    """The one that `serve` would use for this store, so that both give a value the same pseudonym."""
    return redactor_with(db, read_redaction(config, asked=asked))


def redactor_with(db: str, settings: RedactionSettings | None) -> Redactor | None:
    if settings is None:
        return None
    key = load_key(key_folder(db))
    try:
        with Store.open(db) as store:
            return Redactor(settings, key, scheme_of(store) or NEWEST_SCHEME)
    except NoStoreError:
        return Redactor(settings, key)


def scheme_of(store: Store) -> int | None:
    """That of its pseudonyms, or None if it has none. A store from before the second may have none either."""
    with store.database.reading() as connection:
        scheme: int | None = connection.execute(select(_state.c.pseudonyms)).scalar_one()
    return scheme


def note_scheme(connection: Connection, scheme: int) -> None:
    connection.execute(_NOTE_SCHEME, {"scheme": scheme})


def known_of(conversation: StoredConversation) -> Known:
    return frozenset(conversation.known.split()) if conversation.known else _NOTHING


class Cleaning:
    """Gathers what is known about each content of one batch, and then writes them all."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._known: dict[bytes, Known] = {}
        # Whether text that had been committed was replaced, and so lingers in SQLite's WAL.
        self.rewrote = False

    def cover(self, steps: Iterable[Step], known: Known, clean: bytes = b"") -> None:
        """The conversation of these calls has shown `known`. `clean` messages are free of it already."""
        if not known or self._redactor is None:
            return
        digests: set[bytes] = set()
        for step in steps:
            call = step.call
            for held in (step.request, call.replies, call.parameters, call.undecoded, call.results):
                digests.update(contents.split(held))
            before = call.error, call.task, call.tags
            call.error = call.error and self._caught_up(call.error, known)
            call.task = call.task and self._caught_up(call.task, known)
            call.tags = pack_texts([self._caught_up(tag, known) for tag in unpack_texts(call.tags)])
            self.rewrote |= before != (call.error, call.task, call.tags)
        for digest in digests.difference(contents.split(clean)):
            self._known[digest] = self._known[digest] | known if digest in self._known else known

    def save(self, connection: Connection, values: dict[bytes, object], stored: Sequence[bytes]) -> None:
        """`values` are the batch's originals. `stored` lists digests that need no looking up."""
        unsure = values.keys() - {digest for digests in stored for digest in contents.split(digests)}
        new = contents.missing(connection, unsure) if self._redactor else unsure
        contents.save(connection, {d: self._redacted(d, value) for d, value in values.items() if d in new})
        if self._redactor and new:
            note_scheme(connection, self._redactor.scheme)
        rewritten = []
        for digest, body in rows_for(connection, _BODIES, self._known.keys() - new):
            cleaned = self._cleaned(digest, body)
            if cleaned != body and not _is_common_prompt(connection, digest):
                rewritten.append((cleaned, digest))
        run_many(connection, _REWRITE, ("body", "target"), rewritten)
        search_blocks.forget_cleaned(connection, [digest for _, digest in rewritten])
        self.rewrote |= bool(rewritten)

    def _redacted(self, digest: bytes, value: object) -> object:
        redactor, known = self._redactor, self._known.get(digest, _NOTHING)
        if redactor is None:
            return value
        if isinstance(value, Message):
            return redactor.messages([value], known)[0]
        if isinstance(value, dict):
            return redactor.parameters(value, known)
        if isinstance(value, bytes):
            return self._cleaned(digest, redactor.body(value))
        return redactor.tools(cast(Sequence[ToolSpec], value))

    def _cleaned(self, digest: bytes, body: bytes) -> bytes:
        assert self._redactor is not None
        known = self._known.get(digest, _NOTHING)
        if digest[0] == contents.OTHER:
            text = self._caught_up(body.decode(errors="surrogateescape"), known)
            return text.encode(errors="surrogateescape")
        return contents.encode(self._redactor.catch_up([contents.decode(body, Message)], known)[0])

    def _caught_up(self, text: str, known: Known) -> str:
        assert self._redactor is not None
        return self._redactor.catch_up([Message.of("user", text)], known)[0].text


def _is_common_prompt(connection: Connection, digest: bytes) -> bool:
    """Or each customer called Grant or Price would garble the policy for everybody."""
    if digest[0] != contents.SYSTEM:
        return False
    return bool(connection.execute(_OPENED_WITH, {"digest": digest}).scalar_one() >= _COMMON_PROMPT)
