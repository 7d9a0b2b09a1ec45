"""Keeps the gateway workers, the recorder and any tracer running, and stops them in order."""

import contextlib
import errno
import logging
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from runback_proxy.errors import RunbackError
from runback_proxy.service.child import ChildConfig, start_logging
from runback_proxy.service.listening import listen
from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import Progress, make_folder
from runback_proxy.telemetry.settings import DRAIN_SECONDS

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
_WATCH_SECONDS = 1.0
# A child that keeps dying soon after its start is restarted ever more slowly, up to this pause.
_LONGEST_PAUSE = 5.0
_DRAIN_ATTEMPTS = 5


class _Child:
    """One child process, restarted when it dies."""

    def __init__(self, name: str, config: ChildConfig) -> None:
        self.name = name
        self._config = config
        self._pause = 0.0
        self._restart_at: float | None = None
        self.start()

    def start(self) -> None:
        config = self._config
        # The child inherits this mask. Ctrl-C reaches the whole group, and is the supervisor's to handle;
        # SIGTERM waits until the child has its handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "runback_proxy.service.child", self.name],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=None if config.listener is None else subprocess.PIPE,
                pass_fds=[fd for fd in (config.counters, config.listener) if fd is not None],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._started, self._restart_at = time.monotonic(), None
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(msgspec.json.encode(config) + b"\n")

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def ready(self) -> bool:
        """Whether a worker listens. Its output stays readable from then on."""
        assert self.process.stdout
        return bool(select.select([self.process.stdout], [], [], 0)[0])

    def revive(self) -> bool:
        """Restart it if it has died and its pause is over, and say whether that happened."""
        if self.running:
            return False
        now = time.monotonic()
        if self._restart_at is None:
            _log.error("The %s ended with code %d. Restarting it.", self.name, self.process.returncode)
            self._pause = 0 if now - self._started > _LONGEST_PAUSE else self._pause
            self._restart_at = now + self._pause
            self._pause = min(_LONGEST_PAUSE, self._pause * 2 + 0.1)
        if now < self._restart_at:
            return False
        try:
            self.start()
        except OSError as error:
            _log.error("Cannot start the %s: %s.", self.name, error.strerror)
            self._restart_at = now + _LONGEST_PAUSE
        return self.running

    def ask_to_finish(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()


class _Supervisor:
    """Starts the children, keeps them running and stops them in order."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._signals = 0
        self._progress, self._watched = Progress(Path(settings.spool)), 0.0
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._count_signal)
        workers = settings.serve.workers
        self._counters = Counters.create(workers + 3)
        shared = self._counters.descriptor
        self._workers = [
            _Child("worker", ChildConfig(settings, shared, 2 + n, listener.fileno())) for n in range(workers)
        ]
        self._recorder = _Child("recorder", ChildConfig(settings, shared, 1, None))
        self._recorder_counters = Counters(shared, 1)
        config = ChildConfig(settings, shared, workers + 2, None)
        self._tracer = _Child("tracer", config) if settings.telemetry else None

    def run(self, on_ready: Callable[[], None]) -> Counters:
        children = [*self._workers, self._recorder, *filter(None, [self._tracer])]
        try:
            self._wait(lambda: self._signals > 0 or all(worker.ready() for worker in self._workers))
            if not self._signals:
                if not all(worker.running for worker in self._workers):
                    raise RunbackError("The gateway could not start. The lines above say why.")
                on_ready()
            self._wait(lambda: self._signals > 0, reviving=children)
            self._shut_down()
            if self._tracer:
                self._drain_spans(self._tracer)
        finally:
            for child in children:
                child.process.kill()
                child.process.wait()
        return self._counters

    def _shut_down(self) -> None:
        _log.info("Stopping once open calls have finished and are stored. Signal again to stop now.")
        self._listener.close()
        for worker in self._workers:
            worker.ask_to_finish()
        self._wait(lambda: not any(worker.running for worker in self._workers), reviving=[self._recorder])
        for _ in range(_DRAIN_ATTEMPTS):
            if not self._recorder.running:
                self._recorder.start()
            self._recorder.ask_to_finish()
            self._wait(lambda: not self._recorder.running)
            if self._recorder.process.returncode in (0, None):
                return

    def _drain_spans(self, tracer: _Child) -> None:
        """The tracer keeps to this time by itself, unless a request or the store hangs."""
        if not tracer.running:
            tracer.start()
        tracer.ask_to_finish()
        deadline = time.monotonic() + DRAIN_SECONDS + 10
        self._wait(lambda: not tracer.running or time.monotonic() > deadline)

    def _wait(self, done: Callable[[], bool], reviving: list[_Child] | None = None) -> None:
        """A second signal ends every wait."""
        while self._signals < 2 and not done():
            if not self._recorder.running:
                self._recorder_counters.set("recording", 0)
            self._watch_spool()
            self._counters.add("restarts", sum(child.revive() for child in reviving or ()))
            time.sleep(_POLL_SECONDS)

    def _watch_spool(self) -> None:
        """A recorder that hangs, or waits for a lock, cannot say so itself."""
        if time.monotonic() - self._watched < _WATCH_SECONDS:
            return
        self._watched = time.monotonic()
        with contextlib.suppress(OSError):
            is_stalled = self._progress.is_stalled()
            if is_stalled and self._counters.is_recording:
                _log.warning("Recording has stalled. Calls are still forwarded, and wait in the spool.")
            self._counters.set("stalled", is_stalled)

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def serve(settings: Settings, on_ready: Callable[[str], None]) -> Counters:
    """Run until SIGTERM or Ctrl-C. `on_ready` is given the proxy's URL once it answers."""
    os.umask(0o077)
    _raise_file_limit()
    start_logging()
    # The supervisor holds the socket, so that connections wait while a worker is restarted.
    with listen(settings.serve.host, settings.serve.port, reuse_port=settings.serve.reuse_port) as listener:
        try:
            make_folder(Path(settings.spool))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise RunbackError(f"Cannot make the spool {settings.spool}: {error.strerror}.") from None
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        return _Supervisor(settings, listener).run(lambda: on_ready(url))


def _raise_file_limit() -> None:
    """An open call takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1 << 16 if hard == resource.RLIM_INFINITY else min(hard, 1 << 16)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
