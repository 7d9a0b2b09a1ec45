"""A scenario with the text that it was read from, which for the editor's draft is not yet on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runback_proxy.errors import RunbackError
from runback_proxy.yamltext import placed
from runback_replay.basics import yamlfile
from runback_replay.specs.scenario import Scenario


@dataclass(frozen=True, slots=True)
class ReadScenario:
    path: Path
    text: str
    scenario: Scenario

    @classmethod
    def of(cls, path: Path, text: str) -> Self:
        return cls(path, text, yamlfile.check(text, path, Scenario))

    def mistake(self, keys: Sequence[str | int], cause: str) -> RunbackError:
        """An error that names the line of the value under these keys."""
        return RunbackError(placed(self.path, self.text, keys, cause, whole=True))
