"""A gateway worker: uvicorn on the supervisor's socket."""

import asyncio
import contextlib
import gc
import os
import socket
import sys
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import uvicorn
import uvloop

from runback_proxy.gateway.client import ClientProtocol
from runback_proxy.gateway.forwarder import Forwarder, open_session
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.otlp import Checker, otlp_routes
from runback_proxy.gateway.routes import beside, own_routes
from runback_proxy.jsontext import JsonObject
from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import measure_backlog
from runback_proxy.spool.writer import SpoolWriter
from runback_proxy.telemetry.prometheus import exposition

if TYPE_CHECKING:
    from runback_proxy.service.shortcuts import WorkerShortcuts

# Longer than clients and load balancers keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 620
# uvicorn ticks ten times a second.
_TICKS_PER_SEGMENT = 5


class _Server(uvicorn.Server):
    """uvicorn's server, stopped by the supervisor and not by signals."""

    def __init__(self, config: uvicorn.Config, spool: SpoolWriter, stop: threading.Event) -> None:
        super().__init__(config)
        self._spool = spool
        self._stop = stop

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The child's own handler sets `stop`.

    async def main_loop(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b".")
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SEGMENT == 0:
            self._spool.release()
        return self._stop.is_set()


def run_worker(settings: Settings, listener: int, counters: Counters, stop: threading.Event) -> None:
    uvloop.run(_serve(settings, socket.socket(fileno=listener), counters, stop))


async def _serve(
    settings: Settings, listener: socket.socket, counters: Counters, stop: threading.Event
) -> None:
    spool = SpoolWriter(Path(settings.spool), settings.spool_cap)
    handover = Handover(spool, counters)
    shortcuts = None
    if settings.serve.shortcuts:
        from runback_proxy.service.shortcuts import WorkerShortcuts

        shortcuts = WorkerShortcuts(settings, counters, stop)
    status = partial(_status, settings, counters, shortcuts)
    metrics = partial(_metrics, settings, counters, shortcuts)
    own = own_routes(settings.access, handover, status, metrics, stop.is_set)
    max_body, checker = int(settings.serve.max_body_mb * 1e6), Checker()
    own.include_router(otlp_routes(settings.access, handover, checker, max_body))
    async with open_session() as session:
        forwarder = shortcuts.forwarder() if shortcuts else Forwarder
        config = uvicorn.Config(
            beside(own, forwarder(session, settings.upstreams, settings.access, handover, max_body)),
            http=ClientProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=4096,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.serve.shutdown_timeout,
        )
        # Not an argument, as only uvicorn 0.57 and later know it. `ServeTable` checks that.
        config.timeout_lame_duck = settings.serve.shutdown_delay
        gc.freeze()
        server = _Server(config, spool, stop)
        await server.serve([listener])
        # Calls that the time-out cancelled still have to reach the spool.
        await asyncio.gather(*server.server_state.tasks, return_exceptions=True)
        await checker.close()


def _metrics(settings: Settings, counters: Counters, shortcuts: "WorkerShortcuts | None") -> str:
    backlog = measure_backlog(Path(settings.spool))
    more = shortcuts.samples() if shortcuts else []
    return exposition(counters, backlog, settings.spool_cap, more, tracing=settings.telemetry is not None)


def _status(settings: Settings, counters: Counters, shortcuts: "WorkerShortcuts | None") -> JsonObject:
    return {
        "recording": counters.is_recording,
        "backlog": msgspec.to_builtins(measure_backlog(Path(settings.spool))),
        "spool_cap": settings.spool_cap,
        **{
            name: counters.total(name)
            for name in ("calls", "recorded", "dropped", "damaged", "unrecordable", "unrecorded", "restarts")
        },
        **{name: counters.total(name) for name in ("otlp_requests", "otlp_calls", "otlp_left_out")},
        **({"shortcuts": shortcuts.status()} if shortcuts else {}),
    }
