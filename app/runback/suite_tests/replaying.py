"""One `runback replay` for all the scenarios that a pytest session selected, however many workers it has.

It runs in a process of its own, so that its event loop, signal handlers and the variables that it sets for a
real agent never meet other tests.
"""

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from runback.cli.commands import replay
from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.runs.results import RunResults, load_run

_REFUSED = {
    "scenario": "choose scenarios with pytest's -k, not --scenario",
    "resume": "a session cannot --resume a run; pytest's --last-failed runs what did not pass",
    "gate": "--gate is for `runback replay` and `runback pilot`",
}
_LAST_LINES = 20


@dataclass(frozen=True, slots=True)
class Replay:
    """Paths in `arguments` lead from `start`. `notes` is the stem of files that a session's workers share."""

    arguments: Sequence[str]
    start: Path
    folder: Path
    split: str | None
    db: str
    notes: Path

    def run_once(self, scenarios: Sequence[str], say: Callable[[str], None]) -> None:
        """No `scenarios` means all. Whoever comes second waits for the first, and does not run again."""
        with self.notes.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.has_started:
                self._run(scenarios, lock.fileno(), say)

    @property
    def has_started(self) -> bool:
        return self.notes.with_suffix(".out").exists()

    def results(self) -> RunResults:
        try:
            printed = jsontext.loads(
                self.notes.with_suffix(".out").read_bytes().rstrip().rpartition(b"\n")[2]
            )
        except ValueError:
            printed = None
        if not isinstance(printed, dict) or "run" not in printed:
            log = self.notes.with_suffix(".err").read_text(errors="replace")
            # What an agent printed comes before the command's own message.
            lines = f"\n{log}".rpartition("\nError: ")[2].strip().splitlines()
            raise RunbackError("\n".join(lines[-_LAST_LINES:]) or "`runback replay` ended without a result.")
        with Store.open(self.db) as store:
            return load_run(store, str(printed["run"]))

    def _run(self, scenarios: Sequence[str], lock: int, say: Callable[[str], None]) -> None:
        command = [sys.executable, "-m", "runback", "replay", "--json"]
        command += [*(f"--scenario={scenario}" for scenario in scenarios), *self.arguments]
        # An agent or a world is imported from wherever the tests' own code is.
        variables = os.environ | {
            "RUNBACK_DB": self.db,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        errors = self.notes.with_suffix(".err")
        with errors.open("w") as err, self.notes.with_suffix(".out").open("w") as out:
            # The child holds the lock too, so its result is waited for even if this worker dies.
            process = subprocess.Popen(
                command,
                cwd=self.start,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=[lock],
            )
        try:
            with errors.open(errors="replace") as log:
                while process.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(1)
                    # The rest is what an agent printed.
                    for line in filter(lambda line: line.startswith("run-"), log.readlines()):
                        say(line.rstrip())
        finally:
            process.terminate()
            process.wait()


def parse_replay(line: str, start: Path, notes: Path) -> Replay:
    """Checks the arguments as `runback replay` itself does. It runs and imports nothing that they name."""
    app = typer.Typer(add_completion=False)
    app.command(context_settings={"help_option_names": []})(replay.command)
    try:
        arguments = shlex.split(line)
        given = typer.main.get_command(app).make_context("runback replay", list(arguments)).params
    except ValueError as error:
        raise RunbackError(str(error).lower()) from None
    except typer.TyperException as error:
        raise RunbackError(error.format_message()) from None
    for name, reason in _REFUSED.items():
        if given[name]:
            raise RunbackError(reason)
    if given["customer"] == "human":
        raise RunbackError("a `human` customer needs the terminal: use `runback replay`")
    if given["folder"] is None:
        raise RunbackError('name the suite, as in --runback "suite --customer script"')
    db = given["db"] if "://" in given["db"] else str(start / Path(given["db"]).expanduser())
    return Replay(arguments, start, start / given["folder"], given["split"], db, notes)
