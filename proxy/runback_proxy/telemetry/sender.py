"""Turning our spans into OpenTelemetry's, and sending them.

They go in batches, so that one which the collector will not take does not hold up the others.
"""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from itertools import islice
from typing import NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags

from runback_proxy.errors import RunbackError
from runback_proxy.telemetry import names
from runback_proxy.telemetry.calls import Attributes, Value
from runback_proxy.telemetry.settings import Destination
from runback_proxy.telemetry.spans import Bundle, Span
from runback_proxy.telemetry.transport import NotAccepted, connect
from runback_proxy.telemetry.turns import Place

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DETAIL_LENGTH = 500
_BATCH_SPANS = 512
# Collectors take 4 MiB over gRPC by default, and a character may need several bytes.
_BATCH_CHARACTERS = 1_000_000
# After this many bundles in a row broke the collector, it is taken to be broken anyway.
_SUSPECTS = 3
_BUNDLES_HELD = 500
_PAUSE_SECONDS = 1.0
# A collector that has taken some spans is probably only busy with them.
_PATIENCE_SECONDS = 60.0
# The SDK logs each value that it cuts to OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT. An agent in this process may want
# to hear that of its own spans, so only ours are kept quiet.
_emitting = ContextVar("emitting", default=False)
logging.getLogger("opentelemetry.attributes").addFilter(lambda _: not _emitting.get())


class _GivenIds(IdGenerator):
    """Hands the SDK our ids in place of random ones."""

    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


class Emitter:
    """Makes OpenTelemetry's spans, with the resource, sampler and limits that `OTEL_*` asks for.

    `service` is the name to use when the environment gives none.
    """

    def __init__(self, service: str) -> None:
        self.resource = Resource.create()
        if not os.environ.get("OTEL_SERVICE_NAME") and str(self.resource.attributes[SERVICE_NAME]).startswith(
            "unknown_service"
        ):
            self.resource = self.resource.merge(Resource({SERVICE_NAME: service}))
        self._ids = _GivenIds()
        try:
            # A trace's spans are made apart, so its sampling is decided here and not span by span.
            self._sampler = TracerProvider(resource=self.resource, shutdown_on_exit=False).sampler
            provider = TracerProvider(ALWAYS_ON, self.resource, False, id_generator=self._ids)
        except ValueError as error:
            raise RunbackError(f"An OTEL_* variable for sampling or limits is not valid: {error}.") from None
        self._tracer = provider.get_tracer("runback", version("runback"), names.SCHEMA_URL)

    def sampled(self, place: Place) -> bool:
        parent = Context() if place.sampled is None else _under(_context(place))
        result = self._sampler.should_sample(parent, place.trace, "invoke_agent")
        return result.decision is Decision.RECORD_AND_SAMPLE

    def emit(self, bundle: Bundle, *, content: bool, marks: Attributes | None = None) -> list[ReadableSpan]:
        token = _emitting.set(True)
        try:
            return [self._span(span, bundle.place, content, marks or {}) for span in bundle.spans]
        finally:
            _emitting.reset(token)

    def _span(self, span: Span, place: Place, content: bool, marks: Attributes) -> ReadableSpan:
        self._ids.trace, self._ids.span = place.trace, span.id
        remote = place.sampled is not None and span.parent == place.parent
        parent = Place(place.trace, span.parent, True if remote else None)
        made = self._tracer.start_span(
            _encodable(span.name),
            Context() if span.parent is None else _under(_context(parent)),
            SpanKind.CLIENT if span.client else SpanKind.INTERNAL,
            _clean({**span.attributes, **(span.content() if content else {}), **marks}),
            [trace.Link(_context(span.link))] if span.link else (),
            _nanoseconds(span.started),
        )
        if names.ERROR_TYPE in span.attributes:
            detail = span.detail if content and span.detail else str(span.attributes[names.ERROR_TYPE])
            made.set_status(StatusCode.ERROR, _encodable(detail[:_DETAIL_LENGTH]))
        if event := span.event:
            attributes = event.attributes | (event.content if content else {})
            made.add_event(event.name, _clean(attributes), _nanoseconds(span.ended))
        made.end(_nanoseconds(span.ended))
        assert isinstance(made, ReadableSpan)
        return made


def _context(place: Place) -> SpanContext:
    flags = TraceFlags(TraceFlags.DEFAULT if place.sampled is False else TraceFlags.SAMPLED)
    return SpanContext(place.trace, place.parent or 0, place.sampled is not None, flags)


def _under(parent: SpanContext) -> Context:
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _nanoseconds(moment: datetime) -> int:
    return min(max((moment - _EPOCH) // _MICROSECOND * 1000, 1), 2**63 - 1)


def _clean(attributes: Mapping[str, Value]) -> Attributes:
    return {name: _clean_value(value) for name, value in attributes.items()}


def _clean_value(value: Value) -> Value:
    if isinstance(value, str):
        return _encodable(value)
    return value if isinstance(value, (int, float)) else [_encodable(item) for item in value]


def _encodable(text: str) -> str:
    """Protobuf refuses a lone surrogate, and a backend on PostgreSQL a NUL."""
    text = text.replace("\0", "\ufffd")
    return text if text.isascii() else text.encode(errors="replace").decode()


class Receipt(NamedTuple):
    """What became of some bundles. Their spans that are neither `sent` nor `rejected` were not sampled.

    `again` means that the collector broke down over them, and may take them later.
    """

    bundles: list[Bundle]
    sent: int = 0
    rejected: int = 0
    again: bool = False


class _Packed(NamedTuple):
    """A bundle with the SDK's spans for it."""

    bundle: Bundle
    spans: list[ReadableSpan]


class Sender:
    """Delivers bundles of spans to one collector."""

    def __init__(self, destination: Destination, emitter: Emitter, *, content: bool) -> None:
        self._transport = connect(destination)
        self._emitter = emitter
        self._content = content
        self._suspects = 0

    def close(self) -> None:
        self._transport.close()

    def send(self, bundles: Iterable[Bundle]) -> Iterator[Receipt]:
        """A receipt follows each request, until `NotAccepted` says that the collector cannot be used."""
        batch: list[_Packed] = []
        spans = characters = self._suspects = 0
        for bundle in bundles:
            sampled = self._emitter.sampled(bundle.place)
            batch.append(
                _Packed(bundle, self._emitter.emit(bundle, content=self._content) if sampled else [])
            )
            spans += len(batch[-1].spans) or 1
            characters += sum(map(_length, batch[-1].spans))
            if spans >= _BATCH_SPANS or characters >= _BATCH_CHARACTERS:
                yield from self._deliver(batch, self._content)
                batch, spans, characters = [], 0, 0
        if batch:
            yield from self._deliver(batch, self._content)

    def _deliver(self, batch: Sequence[_Packed], content: bool) -> Iterator[Receipt]:
        """Halves a batch that is refused, down to one bundle, which is then tried without its content."""
        bundles = [packed.bundle for packed in batch]
        spans = [span for packed in batch for span in packed.spans]
        try:
            rejected = self._post(spans) if spans else 0
        except NotAccepted as refusal:
            if refusal.blame not in ("request", "unclear"):
                raise
            if len(batch) > 1:
                yield from self._deliver(batch[: len(batch) // 2], content)
                yield from self._deliver(batch[len(batch) // 2 :], content)
            elif refusal.blame == "unclear":
                yield Receipt(bundles, again=True)
                self._suspects += 1
                if self._suspects >= _SUSPECTS:
                    raise
            elif content:
                bare = self._emitter.emit(bundles[0], content=False, marks={names.CONTENT_OMITTED: True})
                yield from self._deliver([_Packed(bundles[0], bare)], False)
            else:
                yield Receipt(bundles, rejected=len(spans))
        else:
            yield Receipt(bundles, len(spans) - rejected, rejected)

    def _post(self, spans: Sequence[ReadableSpan]) -> int:
        """How many the collector says that it left out."""
        response = self._transport.send(encode_spans(spans).SerializeToString())
        self._suspects = 0
        with contextlib.suppress(DecodeError):  # Some answer in JSON.
            rejected: int = ExportTraceServiceResponse.FromString(response).partial_success.rejected_spans
            return min(max(rejected, 0), len(spans))
        return 0


def _length(span: ReadableSpan) -> int:
    return sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))


@dataclass
class Tally:
    """Counts of spans. `failure` is why sending stopped early."""

    sent: int = 0
    rejected: int = 0
    unsampled: int = 0
    failure: str | None = None


def send_all(
    bundles: Iterable[Bundle], destination: Destination, service: str, *, content: bool, tally: Tally
) -> None:
    """`tally` is kept up to date, for a caller that is interrupted or stops waiting."""
    remaining = iter(bundles)
    with closing(Sender(destination, Emitter(service), content=content)) as sender:
        while tally.failure is None and (held := list(islice(remaining, _BUNDLES_HELD))):
            send_patiently(sender, held, tally)


def send_patiently(sender: Sender, bundles: Iterable[Bundle], tally: Tally) -> None:
    waiting = {id(bundle): bundle for bundle in bundles}
    progress = time.monotonic()
    while waiting:
        try:
            for receipt in sender.send(list(waiting.values())):
                spans = sum(len(waiting.pop(id(bundle)).spans) for bundle in receipt.bundles)
                rejected = spans if receipt.again else receipt.rejected
                tally.sent += receipt.sent
                tally.rejected += rejected
                tally.unsampled += spans - receipt.sent - rejected
                progress = time.monotonic()
        except NotAccepted as refusal:
            if refusal.blame != "outage" or not tally.sent or time.monotonic() - progress > _PATIENCE_SECONDS:
                tally.failure = str(refusal)
                return
            time.sleep(_PAUSE_SECONDS)
