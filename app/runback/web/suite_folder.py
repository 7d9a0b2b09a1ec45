"""The one folder that the web app writes in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from runback_proxy.errors import RunbackError, input_warnings
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store.store import Store
from runback_proxy.textfile import read_text, write_text
from runback_proxy.traffic import Conversation
from runback_replay.mining.miner import mine_one
from runback_replay.specs.scenario import Scenario
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.scenario_files import ReadScenario
from runback_replay.suites.staging import STAGING, reading, writing
from runback_replay.suites.suite import Suite

_FOLDERS = (layout.SCENARIOS, "agents", "prompts", "recordings", "learned")
_PATIENCE_SECONDS = 5
_FILE_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario's file, or its `problem`. `name` is its path under `scenarios/`, less `.yaml`."""

    name: str
    path: Path
    read: ReadScenario | None
    problem: str | None = None

    @property
    def scenario(self) -> Scenario | None:
        return self.read.scenario if self.read else None

    @property
    def stamp(self) -> tuple[int, ...]:
        return _stamp(self.path)

    @property
    def needs_review(self) -> bool:
        return not (self.scenario and self.scenario.source.reviewed)


class SuiteFolder:
    """A suite's files, as the pages read and edit them. Nothing outside the folder is touched."""

    def __init__(self, folder: Path, redactor: Redactor | None = None) -> None:
        self.folder, self._redactor = folder, redactor

    def files(self) -> list[ScenarioFile]:
        return [_load(name, path, _stamp(path)) for name, path in self._named()]

    def file(self, name: str) -> ScenarioFile:
        """The name is looked for among the files, and never made into a path."""
        for own, path in self._named():
            if own == name:
                return _load(name, path, _stamp(path))
        raise RunbackError(f"There is no scenario {name!r} in {self.folder}.")

    def file_of(self, scenario: str) -> ScenarioFile | None:
        """By id, which is nearly always the file's name too."""
        paths = sorted(self._named(), key=lambda found: found[0] != scenario)
        files = (_load(name, path, _stamp(path)) for name, path in paths)
        return next((f for f in files if (f.scenario.id if f.scenario else f.name) == scenario), None)

    def recording(self, scenario: str) -> Conversation | None:
        path = self.folder / layout.recording_file(scenario)
        return layout.load_recording(path).conversation if self._holds(path) and path.is_file() else None

    def scenario_of(self, conversation: str) -> str | None:
        """The name of the scenario that was made from this conversation, if it is still there."""
        try:
            name = _ledger(self.folder, _stamp(self.folder / "mined.json")).scenario_of(
                conversation, self._redactor
            )
        except RunbackError:
            return None  # Making a scenario will say what is wrong.
        return name if name and (self.folder / layout.scenario_file(name)).is_file() else None

    def add(self, store: Store, conversation: Conversation) -> str:
        self._check_contained()
        return mine_one(store, self.folder, conversation, self._redactor)

    def save(self, file: ScenarioFile, text: str, before: str) -> None:
        """`before` is the text on disk that this one was merged with."""
        with writing(self.folder, patience=_PATIENCE_SECONDS):
            if read_text(file.path) != before:
                raise RunbackError(f"{file.path} changed on disk just now. Save again.")
            write_text(file.path, text)

    def loaded(self) -> Suite:
        """The scenarios as a run has them, with their jobs and shared checks. Broken files are left out."""
        return _loaded(self.folder, tuple(self.stamp()))

    def stamp(self) -> list[tuple[Path, tuple[int, ...]]]:
        """Changes whenever a file of the suite does."""
        return [(path, _stamp(path)) for path in self._paths()]

    def require_no_link_out(self) -> None:
        """Loading the suite whole would follow such a link, and a page could show what it leads to."""
        for path in self._paths():
            if path.is_symlink() and not self._holds(path):
                raise RunbackError(f"{path} is a link that leads out of the suite.")

    def _paths(self) -> list[Path]:
        inner = (path for name in _FOLDERS for path in (self.folder / name).rglob("*"))
        return sorted(path for path in (*self.folder.glob("*"), *inner) if path.name != STAGING)

    def _named(self) -> Iterator[tuple[str, Path]]:
        """The suite's scenario files by name, less those that a link puts outside the folder."""
        top = self.folder / layout.SCENARIOS
        with reading(self.folder):
            found = layout.scenario_files(self.folder) if self._holds(top) else []
        for path in found:
            if (path.parent == top and not path.is_symlink()) or self._holds(path):
                yield path.relative_to(top).as_posix().removesuffix(".yaml"), path

    def _holds(self, path: Path) -> bool:
        try:
            return path.resolve().is_relative_to(self.folder.resolve())
        except (OSError, RuntimeError, ValueError):
            return False

    def _check_contained(self) -> None:
        """A suite may come from somebody else's commit. Files are replaced, so only folders can lead out."""
        for path in (self.folder / name for name in _FOLDERS):
            if not self._holds(path):
                raise RunbackError(f"{path} is a link that leads out of the suite, so nothing was written.")
        ledger = Ledger(self.folder)
        for name in (*ledger.scenarios.values(), *ledger.agents.values(), *ledger.templates):
            if not _FILE_NAME.fullmatch(name):
                raise RunbackError(f"{self.folder / 'mined.json'}: {name!r} is not a plain file name.")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino


@lru_cache(maxsize=8192)
def _load(name: str, path: Path, _version: object) -> ScenarioFile:
    try:
        # A scenario's own page reads it again, and shows these.
        with input_warnings():
            return ScenarioFile(name, path, ReadScenario.of(path, read_text(path)))
    except RunbackError as error:
        return ScenarioFile(name, path, None, str(error))


@lru_cache(maxsize=2)
def _loaded(folder: Path, _version: object) -> Suite:
    suite = SuiteFolder(folder)
    suite.require_no_link_out()
    with input_warnings():
        return Suite(folder, None, check_names=False, read=[file.read for file in suite.files() if file.read])


@lru_cache(maxsize=1)
def _ledger(folder: Path, _version: object) -> Ledger:
    return Ledger(folder)
