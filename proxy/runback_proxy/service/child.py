"""The supervisor's children: how each starts, logs and stops.

A child reads its config from standard input, which keeps keys out of the process list. The end of that input
tells it to finish, so it does when the supervisor is killed too. A byte on standard output says it is ready.
"""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from functools import partial
from pathlib import Path
from types import TracebackType

import msgspec
from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters

# uvicorn complains when the gateway breaks off a response because the upstream did, or declines an upgrade.
_INTENDED = ("without completing response", "Unsupported upgrade", "No supported WebSocket")
_ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]
_log = logging.getLogger(__name__)


class ChildConfig(Struct, frozen=True):
    """What the supervisor tells a child.

    `counters` and `listener` are inherited file descriptors. Only a worker has a listener.
    """

    settings: Settings
    counters: int
    row: int
    listener: int | None


class _Formatter(logging.Formatter):
    """A log format that leaves out the messages of exceptions."""

    def formatException(self, ei: _ExcInfo) -> str:
        """An exception's type and place, without its message, which may quote a key or a customer."""
        kind, _, trace = ei
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(trace)[-3:]]
        return f"  {kind.__name__ if kind else 'Error'} at {' < '.join(reversed(places))}"


def start_logging() -> None:
    """Starts the log of `serve`, on standard error. It never holds a header, a query or a body."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(lambda record: not any(text in str(record.msg) for text in _INTENDED))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("runback_proxy").setLevel(logging.INFO)
    # A full disk under the log must not become an error in a call.
    logging.raiseExceptions = False


def _run_recorder(settings: Settings, counters: Counters, stop: threading.Event) -> None:
    from runback_proxy.recorder.privacy import redactor_with
    from runback_proxy.recorder.process import RecorderProcess

    redactor = partial(redactor_with, settings.db, settings.redaction)
    shadow = None
    if settings.serve.shortcuts:
        from runback_proxy.recorder.shortcuts import Shadow
        from runback_proxy.service.shortcuts import watched_rules

        shadow = Shadow(watched_rules(settings, stop), counters, stops=not settings.serve.shadow)
    gc.freeze()
    # When cores are short, a call goes first: the spool can wait.
    os.nice(5)
    traced = settings.telemetry is not None
    spool = Path(settings.spool)
    RecorderProcess(
        settings.db, spool, redactor, counters, traced=traced, prices=settings.prices, observer=shadow
    ).run(stop)


def _run_tracer(settings: Settings, counters: Counters, stop: threading.Event) -> None:
    from runback_proxy.telemetry.tracer import Tracer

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
            redaction=settings.redaction,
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


def main() -> None:
    stop = threading.Event()
    tracer = sys.argv[1] == "tracer"
    # A service manager may signal every process, and the tracer must not close turns that are still going on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN if tracer else lambda *_: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    line = sys.stdin.buffer.readline()
    if not line:
        return
    config = msgspec.json.decode(line, type=ChildConfig)
    threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
    start_logging()
    # Calls make many short-lived objects and few cycles, so the default of 700 mostly scans live ones.
    gc.set_threshold(20_000)
    counters = Counters(config.counters, config.row)
    # Each role imports only its own libraries, which are most of its start-up time and memory.
    if tracer:
        _run_tracer(config.settings, counters, stop)
    elif config.listener is None:
        _run_recorder(config.settings, counters, stop)
    else:
        from runback_proxy.service.worker import run_worker

        run_worker(config.settings, config.listener, counters, stop)


def _stop_at_end_of_input(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()


if __name__ == "__main__":
    main()
