"""The spans of stored traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace
from sqlalchemy import bindparam, select

from runback_proxy.messages import Request
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.vocabulary import Known
from runback_proxy.store import tables
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.telemetry import names
from runback_proxy.telemetry.actions import infer_runs
from runback_proxy.telemetry.calls import Attributes, known
from runback_proxy.telemetry.spans import Bundle, Tracing, loose_bundle, session_marks, with_times
from runback_proxy.telemetry.turns import turns_of
from runback_proxy.traffic import Call, Conversation

_ORIGIN = select(tables.conversations.c.origin).where(tables.conversations.c.id == bindparam("id"))


@dataclass(frozen=True, slots=True)
class StoredTraffic:
    """Makes spans from a store's conversations. `redactor` is for a store that was recorded without one."""

    store: Store
    redactor: Redactor | None = None

    def selected(self, selection: Selection) -> Iterator[Bundle]:
        """Calls in no conversation are included, unless more than a time is selected."""
        for conversation in self.store.conversations(selection):
            yield from self.whole(conversation)
        if selection == Selection(since=selection.since, until=selection.until):
            for call in self.store.calls(selection):
                if call.conversation is None:
                    yield self.loose(call)

    def whole(self, conversation: Conversation) -> Iterator[Bundle]:
        tracing = self.tracing(conversation, conversation.calls)
        return chain.from_iterable(map(tracing.bundles, turns_of(tracing.conversation)))

    def tracing(self, conversation: Conversation, calls: Sequence[Call]) -> Tracing:
        """Ready to make the spans of these of its calls."""
        outside = (call for call in conversation.calls if call.position is None)
        requests = self.store.requests(list({call.id for call in (*calls, *outside)}))
        marks = self._marks(conversation)
        if self.redactor:
            seen = self.redactor.learn(conversation.messages, conversation.parameters)
            requests = {key: _redacted(self.redactor, request, seen) for key, request in requests.items()}
            conversation = self.redactor.conversation(conversation)
        conversation = with_times(conversation)
        runs = infer_runs(conversation, requests)
        return Tracing(conversation, requests, runs, session_marks(conversation.id) | marks)

    def loose(self, call: Call) -> Bundle:
        request = self.store.requests([call.id]).get(call.id)
        if self.redactor:
            alone = Conversation(id="", messages=request.messages if request else (), calls=(call,))
            [call] = self.redactor.conversation(alone).calls
            request = request and _redacted(self.redactor, request, frozenset())
        return loose_bundle(call, request)

    def _marks(self, conversation: Conversation) -> Attributes:
        with self.store.database.reading() as connection:
            origin = connection.execute(_ORIGIN, {"id": conversation.id}).scalar()
        untimed = any(call.started is None for call in conversation.calls)
        return known(
            {names.CONVERSATION_INFERRED: origin == "inferred" or None, names.UNTIMED: untimed or None}
        )


def _redacted(redactor: Redactor, request: Request, seen: Known) -> Request:
    return replace(
        request,
        messages=redactor.messages(request.messages, seen),
        tools=redactor.tools(request.tools),
        parameters=redactor.parameters(request.parameters, seen),
    )
