"""Recording a batch of exchanges and labels."""

import gc
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Protocol

from msgspec.structs import replace
from sqlalchemy import Connection, select

from runback_proxy.exchange import DecodedCall, Exchange, Label
from runback_proxy.pricing import Prices
from runback_proxy.recorder.assembly import Assembly
from runback_proxy.recorder.decoding import Decoded, RequestReader, adopt, clip, decode
from runback_proxy.recorder.dialogue import Step
from runback_proxy.recorder.fingerprints import FingerprintReader
from runback_proxy.recorder.graph import Graph, Node
from runback_proxy.recorder.matching import match
from runback_proxy.recorder.privacy import Cleaning
from runback_proxy.recorder.twins import find_twins
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store import tables, untraced
from runback_proxy.store.contents import digest_of, split
from runback_proxy.store.database import RefusedValueError, Write, among, rows_for
from runback_proxy.store.labels import apply_posted
from runback_proxy.store.rows import StoredCall, pack_texts, unpack_texts
from runback_proxy.store.store import Store
from runback_proxy.wire.codec import APIS

Recordable = Exchange | DecodedCall | Label

_conversation = tables.conversations.c
_RECORDED = select(tables.calls.c.id).where(among(tables.calls.c.id))
_IMPORTED = select(_conversation.id).where(among(_conversation.id), _conversation.origin == "imported")


class Observer(Protocol):
    """Work on the gateway's calls that only some proxies want: see `shortcuts.py`."""

    def annotate(self, batch: Sequence[Decoded]) -> None: ...

    def count(self, calls: Iterable[StoredCall]) -> None: ...


class Recorder:
    """Remembers nothing about the database between batches, so any number of them may share one."""

    def __init__(
        self,
        store: Store,
        redactor: Redactor | None = None,
        *,
        traced: bool = False,
        prices: Prices | None = None,
        observer: Observer | None = None,
        on_stored: Callable[[Sequence[Step]], None] | None = None,
    ) -> None:
        """With `traced`, each call is also queued for tracing, in the transaction that stores it."""
        self._traced = traced
        self._prices = prices
        self._observer = observer
        self._on_stored = on_stored
        self._database = store.database
        self._redactor = redactor
        self._secret = redactor.digest(b"store") if redactor else b""
        self._requests = RequestReader(self._secret)
        self._fingerprints = FingerprintReader(self._secret)
        # An earlier recorder may have been killed between cleaning a text and emptying the WAL.
        self._scrub_due = redactor is not None

    def record(self, batch: Sequence[Recordable], *, within: Write | None = None) -> list[str]:
        """Store the batch in one transaction, and return the ids that its calls have in the store.

        Calls that are stored already are skipped. Whoever gives the transaction scrubs the store after it.
        Raises `StoreError` when the database cannot be used. The same batch may then be given again.
        """
        # A batch makes thousands of objects and no cycles. Collecting meanwhile would add a tenth.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return self._record(batch, within)
        finally:
            if collecting:
                gc.enable()

    def _record(self, batch: Sequence[Recordable], within: Write | None) -> list[str]:
        exchanges = {record.id: record for record in batch if isinstance(record, Exchange)}
        adopted = {record.id: record for record in batch if isinstance(record, DecodedCall)}
        labels = [
            replace(each, conversation=self._name(each.conversation) or "")
            for each in batch
            if isinstance(each, Label)
        ]
        # All that needs no database is done before other writers are kept waiting.
        values: dict[bytes, object] = {}
        decoded = [decode(exchange, self._requests, self._prices) for exchange in exchanges.values()]
        if self._observer:
            self._observer.annotate(decoded)
        prepared = [self._prepare(each, values) for each in decoded]
        prepared += [
            self._prepare(adopt(call, self._requests, self._prices), values) for call in adopted.values()
        ]
        prepared.sort(key=lambda step: step.order)
        cleaning = Cleaning(self._redactor)
        try:
            with nullcontext(within) if within else self._database.writing() as write:
                steps = _unrecorded(write.connection, prepared)
                twins = find_twins(write.connection, steps, adopted) if adopted else {}
                steps = [step for step in steps if step.call.id not in twins]
                if len(steps) < len(prepared):
                    values = _used_by(steps, values)
                apply_posted(write, labels, _write(write, steps, values, cleaning))
                if self._traced:
                    # A call that came from a trace is in the team's backend already.
                    untraced.add(write.connection, (s.call.number for s in steps if s.call.id not in adopted))
        except RefusedValueError as error:
            # Not the store's fault, so the caller should look for the record to blame instead of waiting.
            raise ValueError(str(error)) from None
        if self._observer:
            self._observer.count(step.call for step in steps)
        if self._on_stored:
            self._on_stored(steps)
        if not within and (self._scrub_due or cleaning.rewrote):
            self._scrub_due = True
            self._scrub_due = not self._database.scrub()
        return [twins.get(step.call.id, step.call.id) for step in prepared]

    def _prepare(self, decoded: Decoded, values: dict[bytes, object]) -> Step:
        call, asked = decoded.call, decoded.asked

        def keep(items: Sequence[object]) -> list[bytes]:
            digests = [digest_of(item, self._secret) for item in items]
            values.update(zip(digests, items, strict=True))
            return digests

        replies = keep(decoded.reply.choices)
        call.replies = b"".join(replies) or None
        call.results = b"".join(keep(decoded.results)) or None
        call.undecoded = b"".join(keep(decoded.bodies)) if decoded.bodies else None
        step = Step(call, b"", None)
        if asked is not None:
            request = asked.request
            values.update(zip(asked.messages, request.messages, strict=True))
            call.request = step.request = b"".join(asked.messages)
            call.tools, call.parameters = asked.tools, asked.parameters
            if asked.tools:
                values[asked.tools] = request.tools
            if asked.parameters:
                values[asked.parameters] = request.parameters
            if APIS[request.api].converses:
                step.node = Node(0, self._fingerprints.read(decoded, request, asked.messages, replies))
        if self._redactor or call.named or call.agent or call.task or call.tags:
            self._clean_fields(step, decoded)
        return step

    def _clean_fields(self, step: Step, decoded: Decoded) -> None:
        call, redactor = step.call, self._redactor
        request = decoded.asked.request if decoded.asked else None
        tags = unpack_texts(call.tags)
        if redactor:
            messages = (*(request.messages if request else ()), *decoded.reply.choices, *decoded.results)
            step.learned = redactor.learn(messages, request.parameters if request else None)
            call.error = call.error and redactor.text(call.error, step.learned)
            call.task = call.task and redactor.text(call.task, step.learned)
            tags = tuple(redactor.text(tag, step.learned) for tag in tags)
        call.named, call.agent, call.task = self._name(call.named), self._name(call.agent), clip(call.task)
        call.tags = pack_texts([clipped for tag in tags if (clipped := clip(tag))])

    def _name(self, given: str | None) -> str | None:
        return clip(self._redactor.identifier(given) if given and self._redactor else given)


def _unrecorded(connection: Connection, steps: list[Step]) -> list[Step]:
    recorded = {row[0] for row in rows_for(connection, _RECORDED, [step.call.id for step in steps])}
    return [step for step in steps if step.call.id not in recorded]


def _used_by(steps: list[Step], values: dict[bytes, object]) -> dict[bytes, object]:
    lists = [
        (s.request, s.call.replies, s.call.tools, s.call.parameters, s.call.undecoded, s.call.results)
        for s in steps
    ]
    return {digest: values[digest] for each in lists for digests in each for digest in split(digests)}


def _write(write: Write, steps: list[Step], values: dict[bytes, object], cleaning: Cleaning) -> set[str]:
    connection = write.connection
    names = {step.call.named for step in steps if step.call.named}
    imported = {row[0] for row in rows_for(connection, _IMPORTED, names)}
    for step in steps:
        step.call.number = write.call_number()
        if step.node:
            step.node.number = step.call.number
        # An imported conversation stays as its file had it.
        if step.call.named in imported:
            step.call.named = f"{step.call.named}+recorded"
    graph = Graph(connection)
    forks = match(graph, [step.node for step in steps if step.node])
    assembly = Assembly(write, graph, steps, cleaning)
    assembly.run(forks)
    graph.save()
    cleaning.save(connection, values, assembly.stored)
    return assembly.names
