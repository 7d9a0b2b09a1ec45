"""Working with a release's kept folder, for the tests and for `keep.py`."""

import gzip
import json
import math
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/printed.json"))
DB = "runback.db"
SPOOL = "runback.db.spool"


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def unpack(release, folder):
    """Copy a kept folder into `folder`, as the project that its user left."""
    shutil.copytree(release, folder, dirs_exist_ok=True)
    (folder / DB).write_bytes(gzip.decompress((release / f"{DB}.gz").read_bytes()))


def rewrite(db, old, new):
    """Replace a folder or an address in a store's runs and mining records, before any Runback opens it."""
    with closing(sqlite3.connect(db)) as store, store:
        assert store.execute("SELECT 1 FROM runs WHERE instr(record, ?)", [old]).fetchone(), old
        store.execute("UPDATE runs SET record = replace(record, ?, ?)", [old, new])
        store.execute("UPDATE mined SET suite = replace(suite, ?, ?)", [old, new])


def parse(line, text):
    """What a command printed: JSON Lines from `export`, and JSON from the rest."""
    return [json.loads(row) for row in text.splitlines()] if line.startswith("export") else json.loads(text)


def lost(old, new, place=""):
    """Each key or value of `old` that `new` lacks or has changed. `new` may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{place}.{key} is gone" for key in old if key not in new]
        return gone + [
            loss for key in old if key in new for loss in lost(old[key], new[key], f"{place}.{key}")
        ]
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return [f"{place} had {len(old)} items, and has {len(new)}"]
        return [loss for i, item in enumerate(old) for loss in lost(item, new[i], f"{place}[{i}]")]
    if isinstance(old, float) and isinstance(new, float):
        same = math.isclose(old, new, abs_tol=1e-12)
    else:
        same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{place} was {old!r}, and is {new!r}"]


@contextmanager
def serving(*arguments, cwd=None):
    """Run a command that listens on loopback, and yield its address."""
    command = [sys.executable, "-m", "runback", *arguments]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())
            assert address, f"{arguments} did not start"
            yield address[0]
        finally:
            server.terminate()
            server.communicate()


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited a minute in vain"
        time.sleep(0.1)
    return result


def drained(proxy):
    """Wait until a proxy has stored its whole spool, and return its counts."""

    def counts():
        status = httpx.get(f"{proxy}/runback/status", trust_env=False).json()
        return status if status["recording"] and not status["backlog"]["bytes"] else None

    status = until(counts)
    return {key: status[key] for key in ("recorded", "dropped", "damaged", "unrecordable", "restarts")}
