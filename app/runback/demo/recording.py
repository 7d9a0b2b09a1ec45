"""Recording a day in the demo's shop through the real proxy."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runback.demo.day import serve_customers
from runback_proxy.config import DEFAULT_FILE
from runback_proxy.errors import RunbackError
from runback_proxy.pricing import Prices, read_prices
from runback_proxy.store.store import Store
from runback_proxy.textfile import write_text

DB = "runback.db"
_MARKER = ".runback-demo"
_PRICES = """\
# Made-up prices for the stand-in, in dollars per million tokens.
[prices]
"stand-in" = { input = 2, output = 8 }
"stand-in-lite" = { input = 1, output = 4 }
"stand-in-mini" = { input = 0.4, output = 1.6 }
"""


def clear(folder: Path) -> None:
    """Make the folder new. Only what an earlier demo left is ever deleted."""
    try:
        if (folder / _MARKER).exists():
            shutil.rmtree(folder)
        if folder.exists() and any(folder.iterdir()):
            raise RunbackError(f"{folder} is not empty. Give the demo a new folder with --out.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
    except OSError as error:
        raise RunbackError(f"Cannot use {folder} for the demo: {error.strerror}") from None


def write_prices(folder: Path) -> Prices:
    """Give the stand-in its prices as a team would, in a `runback.toml` that the demo's proxy then reads."""
    write_text(folder / DEFAULT_FILE, [_PRICES])
    return read_prices(folder / DEFAULT_FILE)


def record(folder: Path, upstream: str, model: str, customers: int, *, key: str | None = None) -> None:
    """Record and label conversations in the store `DB` in `folder`."""
    with _proxy(folder, upstream) as base_url:
        outcomes = serve_customers(base_url, model, customers, key)
    with Store.open(str(folder / DB)) as store:
        store.label(outcomes)


@contextmanager
def _proxy(folder: Path, upstream: str) -> Iterator[str]:
    """`runback serve` as a user starts it, but apart from the user's own Runback settings."""
    command = [sys.executable, "-m", "runback", "serve", "--port", "0", "--db", DB]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RUNBACK_")}
    log = folder / "serve.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment | {"RUNBACK_UPSTREAM": upstream},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            listening = re.search(r"http://\S+:\d+", process.stdout.readline() if process.stdout else "")
            if listening is None:
                process.wait()
                raise RunbackError(log.read_text().strip().removeprefix("Error: "))
            yield f"{listening[0]}/v1"
        finally:
            process.terminate()
            process.communicate()
