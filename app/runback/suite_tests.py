"""A suite as pytest tests. `runback.pytest_plugin` loads this only for a session that names a suite.

One `runback replay` runs all the scenarios that the session selected, however many workers it has. It has a
process of its own, so that its signal handlers and the variables that it sets for a real agent never meet
other tests.
"""

import fcntl
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
import typer

from runback.cli.commands import running
from runback.cli.flags import given_options, with_flags
from runback_proxy import jsontext
from runback_proxy.config import DEFAULT_FILE
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.api.options import DEFAULT_DB, ReplayOptions, named_suite, store_of
from runback_replay.api.settings import world_settings
from runback_replay.basics.wording import printable
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.decision import decisions
from runback_replay.reports.failures import outcome
from runback_replay.reports.notices import notices
from runback_replay.runs.results import RunResults, load_run
from runback_replay.suites.suite import Suite as LoadedSuite

_REFUSED = {
    "scenarios": "choose scenarios with pytest's -k, not --scenario",
    "resume": "a session cannot --resume a run; pytest's --last-failed runs what did not pass",
    "gates": "--gate is for `runback replay` and `runback pilot`",
}
_LAST_LINES = 20
_SHARED = "runback_folder"


@dataclass(frozen=True, slots=True)
class Replay:
    """Paths in `arguments` lead from `start`. `notes` is the stem of files that a session's workers share."""

    arguments: Sequence[str]
    start: Path
    folder: Path
    split: str | None
    db: str
    notes: Path
    has_backend: bool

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
    app.command(context_settings={"help_option_names": []})(with_flags(running.replay))
    try:
        arguments = shlex.split(line)
        parsed = typer.main.get_command(app).make_context("runback replay", list(arguments)).params
    except ValueError as error:
        raise RunbackError(str(error).lower()) from None
    except typer.TyperException as error:
        raise RunbackError(error.format_message()) from None
    given = given_options(ReplayOptions, parsed)
    for name, reason in _REFUSED.items():
        if name in given:
            raise RunbackError(reason)
    if given.get("customer") == "human":
        raise RunbackError("a `human` customer needs the terminal: use `runback replay`")
    folder, db = named_suite(parsed["folder"], given.get("suite")), store_of(given)
    if folder is None:
        raise RunbackError('name the suite, as in --runback "suite --customer script"')
    db = db if "://" in db else str(start / Path(db).expanduser())
    config = start / given.get("config", DEFAULT_FILE)
    has_backend = world_settings(given, config if config.is_file() else None).kind != "learned"
    return Replay(arguments, start, start / folder, given.get("split"), db, notes, has_backend)


class SuiteTests:
    """The hooks of a session that names suites."""

    def __init__(self, config: pytest.Config, lines: Sequence[str]) -> None:
        config.addinivalue_line("markers", "runback: a scenario of a Runback suite")
        self._folder = getattr(config, "workerinput", {}).get(_SHARED)
        if self._folder is None:
            temporary = tempfile.TemporaryDirectory(prefix="runback-pytest-")
            config.add_cleanup(temporary.cleanup)
            self._folder = temporary.name
        try:
            self._replays = [
                parse_replay(line, config.invocation_params.dir, Path(self._folder, str(number)))
                for number, line in enumerate(dict.fromkeys(lines))
            ]
        except RunbackError as error:
            raise pytest.UsageError(f"--runback: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """pytest-xdist calls this for each worker."""
        node.workerinput[_SHARED] = self._folder

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            names: list[str] = []
            for replay in self._replays:
                names.append(name := os.path.relpath(replay.folder, collector.config.rootpath))
                name += f"[{names.count(name)}]" * (names.count(name) > 1)
                suite = Suite.from_parent(collector, name=name, nodeid=name, path=replay.folder)
                suite.replay = replay
                report.result.append(suite)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Trials run just before a suite's first test, where that test's timeout does not apply."""
        if isinstance(item, Scenario) and _will_run(item) and not item.config.getoption("setuponly"):
            item.suite.run_trials()
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for replay in filter(lambda replay: replay.has_started, self._replays):
            try:
                results = PilotResults.of_run(replay.results())
            except RunbackError:
                continue  # Its tests have said why.
            [decision] = decisions(results)
            lines = [str(notice) for notice in notices(results)]
            lines += [f"{decision.headline}.", *decision.sentences]
            lines.append(f"The report: runback report {results.pilot.id} --out report.html{_db(replay)}")
            terminalreporter.section(f"runback: {replay.folder.name}")
            terminalreporter.line(printable("\n".join(lines)))


class Suite(pytest.Collector):
    replay: Replay
    _size = 0
    _has_run = False

    def collect(self) -> Iterator["Scenario"]:
        """Without a world, loading a suite runs no code. So a backend's tools are unknown until the run."""
        try:
            suite = LoadedSuite(self.replay.folder, None, check_names=not self.replay.has_backend)
        except RunbackError as error:
            raise self.CollectError(printable(str(error))) from None
        scenarios = [scenario for scenario in suite.scenarios if self.replay.split in (None, scenario.split)]
        if not scenarios:
            raise self.CollectError(f"{self.name} has no scenarios in the {self.replay.split} split.")
        self._size = len(scenarios)
        for scenario in scenarios:
            item = Scenario.from_parent(self, name=scenario.id)
            item.suite, item.file = self, suite.files[scenario.id]
            item.add_marker("runback")
            # -k cannot match a space.
            words = filter(None, (scenario.job, scenario.task, *scenario.tags))
            item.extra_keyword_matches.update("-".join(word.split()) for word in words)
            yield item

    def run_trials(self) -> None:
        if self._has_run:
            return
        self._has_run = True
        own = (item for item in self.session.items if isinstance(item, Scenario) and item.suite is self)
        chosen = [item.name for item in own if _will_run(item)]
        self.replay.run_once(chosen if len(chosen) < self._size else (), self._say)

    @cached_property
    def results(self) -> RunResults | RunbackError:
        try:
            return self.replay.results()
        except RunbackError as error:
            return error

    def _say(self, line: str) -> None:
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self.config.get_verbosity() >= 0:
            terminal.write_line(line)


class Scenario(pytest.Item):
    """It passes only if every trial passed."""

    suite: Suite
    file: Path

    def runtest(self) -> None:
        results = self.suite.results
        if isinstance(results, RunbackError):
            pytest.fail(printable(str(results)), pytrace=False)
        run = results.run
        scenario = next((scenario for scenario in run.scenarios if scenario.id == self.name), None)
        if scenario is None:
            pytest.fail("The scenario left the suite before its trials ran.", pytrace=False)
        trials = [trial for trial in results.trials if trial.scenario == self.name]
        found = outcome(scenario, trials, run.settings.trials)
        self.user_properties += [("run", run.id), ("verdict", found.verdict)]
        if found.verdict != "pass":
            transcript = f"A transcript: runback runs {run.id} {self.name}{_db(self.suite.replay)}"
            lines = [found.summary, found.details, transcript * bool(trials)]
            pytest.fail(printable("\n".join(filter(None, lines))), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.file, 0, self.name


def _will_run(item: pytest.Item) -> bool:
    return item.get_closest_marker("skip") is None


def _db(replay: Replay) -> str:
    """The flag that a hint needs. A URL may hold a password, and test output is often public."""
    if replay.db == str(replay.start / DEFAULT_DB):
        return ""
    return (
        " --db URL"
        if "://" in replay.db
        else f" --db {shlex.quote(os.path.relpath(replay.db, replay.start))}"
    )
