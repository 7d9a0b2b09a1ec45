"""An OTLP receiver on loopback, over HTTP or gRPC. It shares no code with the product."""

import gzip
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_pb
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as trace_grpc

from tests.support.raw_http import Upstream
from tests.support.servers import free_port

CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
_GRPC_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    405: grpc.StatusCode.UNIMPLEMENTED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}


@dataclass
class Span:
    """Ids are in hex, and times in seconds. `error` is the status message of a failed span."""

    name: str
    trace: str
    id: str
    parent: str
    start: float
    end: float
    attributes: dict
    error: str | None
    links: list
    events: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes.get(name)


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )


def attributes_of(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _spans(request):
    return [
        Span(
            span.name,
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.start_time_unix_nano / 1e9,
            span.end_time_unix_nano / 1e9,
            attributes_of(span),
            span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
            {event.name: attributes_of(event) for event in span.events},
            attributes_of(group.resource),
        )
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


class Collector:
    """Listens at `url` inside a `with`. Before that nothing does, which is an outage.

    `answer(spans)` gives the HTTP status for a request, or its like over gRPC. Only a 200 keeps the spans.
    """

    def __init__(self, protocol="http/protobuf", answer=lambda spans: 200, metrics_status=200):
        self.answer = answer
        self.metrics_status = metrics_status
        self.spans, self.metrics, self.requests = [], {}, []
        self._grpc = protocol == "grpc"
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.env = {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def of(self, operation):
        return [span for span in self.spans if span["gen_ai.operation.name"] == operation]

    def counts(self):
        return Counter(span["gen_ai.operation.name"] for span in self.spans)

    def __enter__(self):
        if self._grpc:
            self._server = grpc.server(ThreadPoolExecutor(2))
            traces = _Service(self._take_traces, trace_pb.ExportTraceServiceResponse)
            trace_grpc.add_TraceServiceServicer_to_server(traces, self._server)
            metrics = _Service(self._take_metrics, metrics_pb.ExportMetricsServiceResponse)
            metrics_grpc.add_MetricsServiceServicer_to_server(metrics, self._server)
            self._server.add_insecure_port(f"127.0.0.1:{self._port}")
            self._server.start()
        else:
            self._server = _OnPort(self._handle, self._port).__enter__()
        return self

    def __exit__(self, *_):
        if self._grpc:
            self._server.stop(None).wait()
        else:
            self._server.__exit__()

    def _handle(self, received):
        headers = dict(received.headers) | {":path": received.target}
        body = gzip.decompress(received.body) if headers.get("content-encoding") == "gzip" else received.body
        if received.target.endswith("/v1/metrics"):
            status = self._take_metrics(metrics_pb.ExportMetricsServiceRequest.FromString(body), headers)
        else:
            status = self._take_traces(trace_pb.ExportTraceServiceRequest.FromString(body), headers)
        # Like a careless server, it repeats the credentials in its errors.
        received.answer(b"" if status == 200 else str(headers).encode(), status, "application/x-protobuf")

    def _take_traces(self, request, headers):
        self.requests.append(("traces", headers))
        spans = _spans(request)
        if (status := self.answer(spans)) == 200:
            self.spans += spans
        return status

    def _take_metrics(self, request, headers):
        self.requests.append(("metrics", headers))
        for group in request.resource_metrics if self.metrics_status == 200 else ():
            self.metrics |= {m.name: m.histogram.data_points for s in group.scope_metrics for m in s.metrics}
        return self.metrics_status


class _OnPort(Upstream):
    allow_reuse_address = True

    def __init__(self, handler, port):
        self._port = port
        super().__init__(handler)

    def server_bind(self):
        self.server_address = ("127.0.0.1", self._port)
        super().server_bind()


@dataclass
class _Service:
    take: object
    response: type

    def Export(self, request, context):
        headers = dict(context.invocation_metadata())
        if (status := self.take(request, headers)) != 200:
            context.abort(_GRPC_CODES[status], str(headers))
        return self.response()
