"""The spans of stored traffic."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import bindparam, select

from runback_proxy.messages import Request
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.redaction.vocabulary import Known
from runback_proxy.store import tables
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.telemetry import names
from runback_proxy.telemetry.actions import infer_runs
from runback_proxy.telemetry.calls import Attributes, known
from runback_proxy.telemetry.spans import Bundle, Tracing, loose_bundle, session_marks, with_times
from runback_proxy.telemetry.turns import end_of, turns_of
from runback_proxy.telemetry.withholding import without_content, without_numbers
from runback_proxy.traffic import Call, Conversation

_ORIGIN = select(tables.conversations.c.origin).where(tables.conversations.c.id == bindparam("id"))
_UNDER_WAY = timedelta(minutes=5)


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
                    yield self.loose(call, self._unsettled([call]))

    def whole(self, conversation: Conversation) -> Iterator[Bundle]:
        ids = {call.id for call in conversation.calls}
        return self.bundles(conversation, ids, self._unsettled(conversation.calls))

    def bundles(
        self, conversation: Conversation, calls: Collection[str], unsettled: RedactionSettings | None
    ) -> Iterator[Bundle]:
        """Those of the calls with these ids. `unsettled` is the redaction that may yet find more in them."""
        tracing = self._tracing(conversation, [call for call in conversation.calls if call.id in calls])
        if unsettled and not unsettled.learns_words:
            tracing = without_numbers(tracing, unsettled)
        for turn in turns_of(tracing.conversation):
            for bundle in tracing.bundles(turn) if any(call.id in calls for call in turn.calls) else ():
                if bundle.call and bundle.call.id in calls:
                    yield without_content(bundle) if unsettled and unsettled.learns_words else bundle

    def _unsettled(self, calls: Sequence[Call]) -> RedactionSettings | None:
        now = datetime.now(UTC)
        is_under_way = any(abs(now - end_of(call)) < _UNDER_WAY for call in calls)
        return self.redactor.settings if self.redactor and is_under_way else None

    def _tracing(self, conversation: Conversation, calls: Sequence[Call]) -> Tracing:
        """Ready to make the spans of these of its calls."""
        outside = (call for call in conversation.calls if call.position is None)
        requests = self.store.requests(list({call.id for call in (*calls, *outside)}))
        marks = self._marks(conversation)
        if self.redactor:
            seen = self.redactor.known_in(conversation)
            requests = {key: _redacted(self.redactor, request, seen) for key, request in requests.items()}
            conversation = self.redactor.conversation(conversation)
        conversation = with_times(conversation)
        runs = infer_runs(conversation, requests)
        return Tracing(conversation, requests, runs, session_marks(conversation.id) | marks)

    def loose(self, call: Call, unsettled: RedactionSettings | None = None) -> Bundle:
        request = self.store.requests([call.id]).get(call.id)
        if self.redactor:
            alone = Conversation(id="", messages=request.messages if request else (), calls=(call,))
            [call] = self.redactor.conversation(alone).calls
            request = request and _redacted(self.redactor, request, frozenset())
        if unsettled is None:
            return loose_bundle(call, request)
        if unsettled.learns_words:
            return without_content(loose_bundle(call, request))
        own = Conversation(id="", messages=(), calls=(call,))
        masked = without_numbers(Tracing(own, {call.id: request} if request else {}, {}, {}), unsettled)
        bundle = loose_bundle(masked.conversation.calls[0], masked.requests.get(call.id))
        return replace(
            bundle, spans=[replace(s, attributes=s.attributes | masked.marks) for s in bundle.spans]
        )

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
