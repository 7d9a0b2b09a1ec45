"""`--otlp`, and the tracing of trials for the commands that run some."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.terminal import warn
from runback_replay.basics.wording import count

if TYPE_CHECKING:
    from runback_replay.runs.scheduler import Observer

Otlp = Annotated[
    str | None,
    typer.Option(
        "--otlp",
        metavar="URL",
        help="Send traces to this OpenTelemetry collector.  [default: OTEL_EXPORTER_OTLP_ENDPOINT]",
    ),
]


@contextmanager
def tracing_trials(otlp: str | None) -> Iterator[Callable[["Observer"], "Observer"]]:
    """Gives a function that adds tracing to an observer, or does nothing when no collector is named."""
    from runback_proxy.telemetry.settings import load_telemetry

    telemetry = load_telemetry(otlp)
    if telemetry is None or telemetry.traces is None:
        yield lambda observer: observer
        return
    from runback_replay.runs.tracing import TrialTracer

    tracer = TrialTracer(telemetry.traces, content=telemetry.content)
    try:
        yield tracer.beside
    finally:
        tracer.close()
        for run, trials in tracer.unsent.items():
            if trials:
                cause = tracer.tally.failure or "The collector did not keep up."
                warn(f"{cause} {count(trials, 'trial')} went untraced: `runback traces {run}` sends the run.")
        if tracer.tally.rejected:
            warn(f"The collector refused {count(tracer.tally.rejected, 'span')}.")
