"""The real `runback serve`, as a process."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import psutil

from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store


@dataclass
class Proxy:
    """`url` is the root, so an SDK's base URL is `base_url`. `log` holds its standard error."""

    url: str
    db: Path | str
    process: subprocess.Popen
    log: Path

    @property
    def base_url(self):
        return f"{self.url}/v1"

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    @property
    def spool(self):
        return Path(f"{self.db}.spool")

    def status(self):
        with urllib.request.urlopen(f"{self.url}/runback/status", timeout=30) as response:
            return json.load(response)

    def wait_until_drained(self, timeout=60):
        wait_for(lambda: self.status()["backlog"]["segments"] == 0, timeout)

    def children(self, role):
        """Its live processes of one role, `worker` or `recorder`."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if child.cmdline()[-1:] == [role]:
                    found.append(child)
        return found

    def stop(self):
        self.process.terminate()
        code = self.process.wait(120)
        log = self.log.read_text()
        assert code == 0 and "Traceback" not in log, log

    def kill(self):
        """`kill -9` of all its processes, which are a group of their own."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def calls(self):
        """The stored calls, read without the cost of another process."""
        with Store.open(str(self.db)) as store:
            return list(store.calls(Selection()))

    def conversations(self):
        with Store.open(str(self.db)) as store:
            return list(store.conversations())

    def export(self, *flags):
        command = [sys.executable, "-m", "runback", "export", "--db", str(self.db), *flags]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def running_proxy(upstream_url, folder, *flags, db=None, env=None):
    """Runs in `folder` on a free port. Leaving sends SIGTERM, waits for the drain and expects exit code 0."""
    folder = Path(folder)
    db = db or folder / "runback.db"
    upstream = ["--upstream", upstream_url] if upstream_url else []
    log = folder / f"serve-{time.time_ns()}.log"
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "runback",
                "serve",
                *upstream,
                "--port",
                "0",
                "--db",
                db,
                *map(str, flags),
            ],
            cwd=folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
    proxy = Proxy("", db, process, log)
    with process.stdout:
        try:
            listening = re.search(r"http://\S+:\d+", process.stdout.readline())
            assert listening, log.read_text()
            proxy.url = listening.group()
            yield proxy
            if process.returncode is None:
                proxy.stop()
        finally:
            if process.returncode is None:
                proxy.kill()


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


def files_holding(folder, text):
    return [path for path in Path(folder).rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
