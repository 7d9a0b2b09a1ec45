"""Our spans as OpenTelemetry's, with the resource, sampler and limits that the `OTEL_*` variables ask for."""

import logging
import os
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags

from runback_proxy.errors import RunbackError
from runback_proxy.telemetry import names
from runback_proxy.telemetry.calls import Attributes, Value
from runback_proxy.telemetry.ids import Place
from runback_proxy.telemetry.spans import Bundle, Span

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DETAIL_LENGTH = 500
# The SDK logs each value that it cuts to OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT. An agent in this process may want
# to hear that of its own spans, so only ours are kept quiet.
_emitting = ContextVar("emitting", default=False)
logging.getLogger("opentelemetry.attributes").addFilter(lambda _: not _emitting.get())


class _GivenIds(IdGenerator):
    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


class Emitter:
    """`service` is the name to use when the environment gives none."""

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
