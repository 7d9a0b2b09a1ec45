"""The entry point of the supervisor's children.

A child reads its orders from standard input, which keeps keys out of the process list. The end of that input
tells it to finish, so it does when the supervisor is killed too. A byte on standard output says it is ready.
"""

import gc
import os
import signal
import sys
import threading

import msgspec

from runback_proxy.service.logs import start_logging
from runback_proxy.service.orders import Orders
from runback_proxy.spool.counters import Counters


def main() -> None:
    stop = threading.Event()
    tracer = sys.argv[1] == "tracer"
    # A service manager may signal every process, and the tracer must not close turns that are still going on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN if tracer else lambda *_: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    line = sys.stdin.buffer.readline()
    if not line:
        return
    orders = msgspec.json.decode(line, type=Orders)
    threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
    start_logging()
    # Calls make many short-lived objects and few cycles, so the default of 700 mostly scans live ones.
    gc.set_threshold(20_000)
    counters = Counters(orders.counters, orders.row)
    # Each role imports only its own libraries, which are most of its start-up time and memory.
    if tracer:
        from runback_proxy.service.tracing import run_tracer

        run_tracer(orders.settings, counters, stop)
    elif orders.listener is None:
        from runback_proxy.service.recording import run_recorder

        run_recorder(orders.settings, counters, stop)
    else:
        from runback_proxy.service.worker import run_worker

        run_worker(orders.settings, orders.listener, counters, stop)


def _stop_at_end_of_input(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()


if __name__ == "__main__":
    main()
