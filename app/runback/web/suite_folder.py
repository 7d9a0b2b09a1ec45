"""The one folder that the web app writes in."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store.store import Store
from runback_proxy.textfile import read_text, write_text
from runback_proxy.traffic import Conversation
from runback_replay.basics import yamlfile
from runback_replay.mining.miner import mine_one
from runback_replay.specs.scenario import Scenario
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger, digest

_FOLDERS = (layout.SCENARIOS, "agents", "prompts", "recordings", "learned")
_FILE_NAME = re.compile(r"\w[\w.-]*")


class ChangedError(RunbackError):
    """The file is no longer the one that was opened."""


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario's file, or its `problem`. `name` is its path under `scenarios/`, less `.yaml`."""

    name: str
    path: Path
    scenario: Scenario | None
    problem: str | None = None

    @property
    def needs_review(self) -> bool:
        return not (self.scenario and self.scenario.source.reviewed)


class SuiteFolder:
    """A suite's files, as the pages read and edit them. Nothing outside the folder is touched."""

    def __init__(self, folder: Path, redactor: Redactor | None = None) -> None:
        self.folder, self._redactor = folder, redactor
        self._writing = threading.Lock()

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
        public = self._redactor.identifier(conversation) if self._redactor else conversation
        try:
            name = _mined(self.folder, _stamp(self.folder / "mined.json")).get(public)
        except RunbackError:
            return None  # Making a scenario will say what is wrong.
        return name if name and (self.folder / layout.scenario_file(name)).is_file() else None

    def add(self, store: Store, conversation: Conversation) -> str:
        with self._writing:
            self._check_contained()
            return mine_one(store, self.folder, conversation, self._redactor)

    def save(self, file: ScenarioFile, text: str, opened: str) -> None:
        """`opened` is the digest of the text that the person began from."""
        scenario = yamlfile.check(text, file.path, Scenario)
        with self._writing:
            if digest(read_text(file.path)) != opened:
                raise ChangedError(f"{file.path} has changed on disk since you opened it.")
            if file.scenario and scenario.id != file.scenario.id:
                raise RunbackError("The id has to stay, since runs and the recording go by it.")
            write_text(file.path, text)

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
        return sorted([*self.folder.glob("*"), *inner])

    def _named(self) -> Iterator[tuple[str, Path]]:
        """The suite's scenario files by name, less those that a link puts outside the folder."""
        top = self.folder / layout.SCENARIOS
        for path in layout.scenario_files(self.folder) if self._holds(top) else ():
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
        return ScenarioFile(name, path, yamlfile.load(path, Scenario))
    except RunbackError as error:
        return ScenarioFile(name, path, None, str(error))


@lru_cache(maxsize=1)
def _mined(folder: Path, _version: object) -> dict[str, str]:
    return Ledger(folder).scenarios
