"""The proxy's own numbers, in Prometheus's text format."""

from collections.abc import Sequence

from runback_proxy.spool.counters import Counter, Counters
from runback_proxy.spool.segments import Backlog

# A metric's name, meaning and value.
Sample = tuple[str, str, float]

_SHARED: dict[Counter, tuple[str, str]] = {
    "calls": ("calls_total", "Model calls forwarded."),
    "recorded": ("calls_recorded_total", "Calls stored."),
    "dropped": ("calls_dropped_total", "Calls forwarded and not recorded, as the spool could not take them."),
    "unrecordable": ("calls_unrecordable_total", "Calls stored without their content."),
    "unrecorded": ("calls_unrecorded_total", "Model calls forwarded in an API that cannot be recorded."),
    "otlp_requests": ("otlp_requests_total", "Exports of traces that were accepted."),
    "otlp_calls": ("otlp_calls_total", "Model calls read from those traces."),
    "otlp_left_out": (
        "otlp_left_out_total",
        "Traced model calls with no messages, or that could not be read.",
    ),
    "damaged": ("spool_damaged_total", "Torn or damaged records skipped in the spool."),
    "restarts": ("restarts_total", "Processes restarted by the supervisor."),
}
_TRACING: dict[Counter, tuple[str, str]] = {
    "tracing": ("tracing", "1 unless the collector or the store failed at the last attempt."),
    "untraced": ("calls_untraced", "Stored calls whose spans are yet to be sent."),
    "spans_sent": ("spans_sent_total", "Spans that the collector accepted."),
    "spans_rejected": ("spans_rejected_total", "Spans that the collector refused for good."),
}


def exposition(
    counters: Counters, backlog: Backlog, spool_cap: int, more: Sequence[Sample] = (), *, tracing: bool
) -> str:
    shared = _SHARED | (_TRACING if tracing else {})
    samples: list[Sample] = [
        *((name, meaning, counters.total(counter)) for counter, (name, meaning) in shared.items()),
        ("recording", "1 while calls reach the store.", int(counters.is_recording)),
        ("spool_bytes", "Size of the calls that wait to be stored.", backlog.bytes),
        ("spool_cap_bytes", "The size at which recordings are dropped.", spool_cap),
        ("spool_oldest_seconds", "Age of the oldest call that waits to be stored.", backlog.oldest_seconds),
        *more,
    ]
    return "".join(
        f"# HELP runback_{name} {meaning}\n"
        f"# TYPE runback_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        f"runback_{name} {value}\n"
        for name, meaning, value in samples
    )
