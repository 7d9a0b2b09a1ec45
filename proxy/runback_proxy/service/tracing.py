"""The tracer's process."""

import gc
import os
import threading
from pathlib import Path

from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters
from runback_proxy.telemetry.live import Tracer


def run_tracer(settings: Settings, counters: Counters, stop: threading.Event) -> None:
    assert settings.telemetry
    serve = settings.serve
    tracer = Tracer(
        settings.db,
        Path(settings.spool),
        settings.telemetry,
        counters,
        settle=serve.trace_settle,
        idle=serve.trace_idle,
    )
    gc.freeze()
    # It gives way to calls. Any lower, and it could keep the recorder waiting for the store's lock.
    os.nice(5)
    tracer.run(stop)
