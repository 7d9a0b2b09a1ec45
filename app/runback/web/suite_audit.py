"""The audit of the suite that the pages show, kept up to date in the background."""

from collections.abc import Sequence
from pathlib import Path

from runback.web.background import Answer, in_process
from runback.web.suite_folder import ScenarioFile, SuiteFolder
from runback_proxy.errors import RunbackError, input_warnings
from runback_replay.specs.audit import Audit, ScenarioAudit

_FIRST_WAIT = 3


class SuiteAudit:
    """`config` names the team's checks in Python, which count in an audit."""

    def __init__(self, suite: SuiteFolder, config: Path | None) -> None:
        self._suite, self._config = suite, config
        self._answer: Answer[tuple[Audit, list[str]] | str] = Answer()
        self._stamp: list[tuple[Path, tuple[int, ...]]] = []

    def refresh(self) -> None:
        """A page waits a little for the first audit. After an edit, it shows the last one meanwhile."""
        stamp = self._suite.stamp()
        if stamp != self._stamp and not self.working:
            self._stamp = stamp
            self._answer.refresh(self._work, stamp, now=True, wait=_FIRST_WAIT * (self._answer.value is None))

    @property
    def working(self) -> bool:
        return self._answer.working

    @property
    def latest(self) -> Audit | None:
        return self._answer.value[0] if isinstance(self._answer.value, tuple) else None

    @property
    def warnings(self) -> list[str]:
        """What loading the suite warned of."""
        return self._answer.value[1] if isinstance(self._answer.value, tuple) else []

    @property
    def problem(self) -> str | None:
        return self._answer.value if isinstance(self._answer.value, str) else None

    def of(self, file: ScenarioFile) -> ScenarioAudit | None:
        return self.latest.scenarios.get(file.scenario.id) if self.latest and file.scenario else None

    def is_current(self, file: ScenarioFile) -> bool:
        """Whether the latest audit saw this file as it is now."""
        return not self.working and (file.path, file.stamp) in self._stamp

    def ranked(self, files: Sequence[ScenarioFile]) -> list[ScenarioFile]:
        """Those that most need a review come first, and the others keep their order."""
        places = {name: place for place, name in enumerate(self.latest.for_review if self.latest else ())}
        return sorted(
            files, key=lambda file: places.get(file.scenario.id if file.scenario else "", len(places))
        )

    def _work(self) -> tuple[Audit, list[str]] | str:
        try:
            self._suite.require_no_link_out()
            return in_process(_audit, self._suite.folder, self._config)
        except RunbackError as error:
            return str(error)


def _audit(folder: Path, config: Path | None) -> tuple[Audit, list[str]]:
    from runback_replay.api.auditing import audit_folder
    from runback_replay.api.listener import Listener

    with input_warnings() as warnings:
        return audit_folder(folder, config, Listener(print)), warnings
