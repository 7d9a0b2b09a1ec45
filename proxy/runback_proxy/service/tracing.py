"""The tracer's process."""

import gc
import logging
import os
import threading
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters
from runback_proxy.telemetry.live import Tracer

_log = logging.getLogger(__name__)


def run_tracer(settings: Settings, counters: Counters, stop: threading.Event) -> None:
    assert settings.telemetry
    serve = settings.serve
    try:
        tracer = Tracer(
            settings.db,
            Path(settings.spool),
            settings.telemetry,
            counters,
            settle=serve.trace_settle,
            idle=serve.trace_idle,
        )
    except RunbackError as error:
        # A restart would meet the same settings.
        _log.error("%s Spans wait in the store for the next start.", error)
        stop.wait()
        return
    gc.freeze()
    # It gives way to calls. Any lower, and it could keep the recorder waiting for the store's lock.
    os.nice(5)
    tracer.run(stop)
