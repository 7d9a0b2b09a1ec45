"""What a replay would make of a scenario's text: the suite is loaded with it, and its recording is graded."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from runback.web.suite_folder import ScenarioFile, SuiteFolder
from runback_proxy.errors import RunbackError, input_warnings
from runback_replay.api.settings import world_settings
from runback_replay.basics.verdict import Grade
from runback_replay.basics.world import WorldError
from runback_replay.grading.reissue import reissue
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.python_checks import configured_checks
from runback_replay.suites.scenario_files import ReadScenario
from runback_replay.suites.suite import Suite

_MOST_SET_ASIDE = 5


@dataclass
class Checked:
    """A `mistake` is the text's own, and keeps it from being saved. Faults `elsewhere` stop a replay too.

    `scenario` is as a replay has it, and None if the suite could not be loaded. `grade` is its recording's.
    `is_approximate`: the project has a backend or bound tools, which the recording was graded without.
    """

    mistake: str | None = None
    elsewhere: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    scenario: Scenario | None = None
    grade: Grade | None = None
    is_approximate: bool = False

    def is_surprising(self, *, reviewed: bool) -> bool:
        """Whether a recorded success would not pass, or a failure that is said to be corrected would."""
        if not (self.scenario and self.grade) or self.is_approximate:
            return False
        outcome, verdict = self.scenario.source.outcome, self.grade.verdict
        return (outcome, verdict) == ("success", "fail") or (
            reviewed and (outcome, verdict) == ("failure", "pass")
        )


def check_draft(folder: SuiteFolder, config: Path | None, file: ScenarioFile, text: str) -> Checked:
    checked = Checked()
    others = [other for other in folder.files() if other.path != file.path]
    with input_warnings() as warnings:
        try:
            draft = ReadScenario.of(file.path, text)
            if file.scenario and draft.scenario.id != file.scenario.id:
                cause = "The id has to stay, since runs and the recording go by it."
                raise draft.mistake(["id"], cause)
            checked.elsewhere = [other.problem for other in others if other.problem]
            if suite := _load(folder, config, file, draft, [o.read for o in others if o.read], checked):
                checked.scenario = suite.scenarios[0]
                suite.setup(checked.scenario)
                checked.grade = _grade_recording(suite.in_learned_world(), checked.scenario)
        except RunbackError as error:
            checked.mistake = str(error)
    checked.warnings = [w for w in warnings if not any(_is_about(w, other.path) for other in others)]
    return checked


def _load(
    folder: SuiteFolder,
    config: Path | None,
    file: ScenarioFile,
    draft: ReadScenario,
    others: Sequence[ReadScenario],
    checked: Checked,
) -> Suite | None:
    """Raises for a fault of the draft. Another file's is only noted, so that each can be mended in turn."""

    def attempt(*first: ReadScenario) -> Suite | str:
        try:
            folder.require_no_link_out()
            # The model that fills gaps needs a key, and has no part in any check.
            world = replace(world_settings({}, config), model=None)
            checked.is_approximate = world.kind != "learned" or bool(world.bind)
            return Suite(folder.folder, world, configured_checks(config), read=[*first, *others])
        except RunbackError as error:
            return str(error)

    for _ in range(_MOST_SET_ASIDE):
        found = attempt(draft)
        if isinstance(found, Suite):
            return found
        if _is_about(found, draft.path) or found.endswith(str(draft.path)):
            raise RunbackError(found)
        rest = [other for other in others if not _is_about(found, other.path)]
        if len(rest) == len(others):
            # As when the draft leaves a job in expect.yaml without a scenario.
            if file.read and file.read.text != draft.text and isinstance(attempt(file.read), Suite):
                raise RunbackError(found)
            checked.elsewhere.append(found)
            return None
        checked.elsewhere.append(found)
        others = rest
    return None


def _grade_recording(suite: Suite, scenario: Scenario) -> Grade | None:
    try:
        recording = suite.recording(scenario)
        return (
            asyncio.run(reissue(suite, scenario, replace(recording, calls=()))).grade if recording else None
        )
    except (WorldError, RunbackError) as error:
        return Grade("error", str(error))


def _is_about(message: str, path: Path) -> bool:
    return message.startswith((f"{path}:", f"{path}, line "))
