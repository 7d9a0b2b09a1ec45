"""What trends need to know of a suite, and which runs are that suite's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runback_replay.specs.run_settings import SuiteSource
from runback_replay.suites import layout
from runback_replay.suites.suite import Suite
from runback_replay.trials.record import RunRecord


@dataclass(frozen=True, slots=True)
class SuiteOutline:
    """A suite as it is now. `jobs` has the job of each scenario by its id, or is None if it does not load."""

    folder: Path
    jobs: dict[str, str | None] | None

    @property
    def tools(self) -> Path | None:
        """The folder, if it says which tools write. A suite that was written by hand may not."""
        return self.folder if (self.folder / layout.TOOLS).is_file() else None

    @classmethod
    def of(cls, suite: Suite) -> Self:
        return cls(suite.folder, {scenario.id: scenario.job for scenario in suite.scenarios})


def runs_of(suite: SuiteOutline | None, newest_first: Iterable[RunRecord]) -> Iterator[RunRecord]:
    """The runs that were made from this folder, or of which most scenarios are this suite's.

    A path changes with each checkout and a digest with each mining, but a scenario keeps its id. The
    scenarios of a later run count as the suite's too, so a suite that is renewed bit by bit keeps its past.
    With no suite, that of the newest run is taken.
    """
    known = set(suite.jobs or ()) if suite else set()
    folder = str(suite.folder.resolve()) if suite else None
    for run in newest_first:
        if isinstance(source := run.settings.source, SuiteSource):
            folder = folder or source.folder
            ids = {scenario.id for scenario in run.scenarios}
            if source.folder == folder or 2 * len(ids & known) > len(ids):
                known |= ids
                yield run
