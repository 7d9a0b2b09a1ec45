"""Sending spans in batches, so that one which the collector will not take does not hold up the others."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

from runback_proxy.telemetry import names
from runback_proxy.telemetry.emitter import Emitter
from runback_proxy.telemetry.settings import Destination
from runback_proxy.telemetry.spans import Bundle
from runback_proxy.telemetry.transport import NotAccepted, connect

_BATCH_SPANS = 512
# Collectors take 4 MiB over gRPC by default, and a character may need several bytes.
_BATCH_CHARACTERS = 1_000_000
# After this many bundles in a row broke the collector, it is taken to be broken anyway.
_SUSPECTS = 3


class Receipt(NamedTuple):
    """What became of some bundles. Their spans that are neither `sent` nor `rejected` were not sampled.

    `again` means that the collector broke down over them, and may take them later.
    """

    bundles: list[Bundle]
    sent: int = 0
    rejected: int = 0
    again: bool = False


class _Packed(NamedTuple):
    bundle: Bundle
    spans: list[ReadableSpan]


class Sender:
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
