"""A suite, loaded from its folder."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain, takewhile
from pathlib import Path

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError, warn_of_input
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Conversation
from runback_replay.basics import yamlfile
from runback_replay.basics.verdict import Evidence, Grade
from runback_replay.basics.world import World
from runback_replay.grading.answer_judge import with_answers_judged
from runback_replay.grading.judge import judged
from runback_replay.specs.expectation import Expectation
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import AgentSetup, Provenance
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites import layout
from runback_replay.suites.context import Contexts
from runback_replay.suites.corrected_jobs import corrected_job
from runback_replay.suites.correction_checks import slips_of
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.name_checks import Names
from runback_replay.suites.path_checks import WorldPaths
from runback_replay.suites.python_checks import PythonChecks
from runback_replay.suites.scenario_files import ReadScenario
from runback_replay.suites.shared_checks import load_entries, require_jobs, with_shared_checks
from runback_replay.suites.staging import reading
from runback_replay.suites.team import load_agents, team_setup
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.previews import with_previews_named
from runback_replay.worlds.learned.supplied import Supplied
from runback_replay.worlds.real.assisted import AssistedBackend
from runback_replay.worlds.real.backend import RealBackend

_RECORDINGS_HELD = 2048


class Suite:
    """The scenarios of one folder, with the recorded agent and the world that they run in."""

    def __init__(
        self,
        folder: Path,
        world: WorldSettings | None,
        checks: Mapping[str, str] | None = None,
        *,
        check_names: bool = True,
        read: Sequence[ReadScenario] | None = None,
    ) -> None:
        """With no `world` it is the learned one, though the suite may have been written for another.

        `checks` names the team's own checks in Python. `read` takes the place of the files in scenarios/.
        """
        is_learned = world is not None and world.kind == "learned" and not world.bind
        checks_paths = is_learned or world is None
        world = world or WorldSettings()
        if folder.is_file():
            raise RunbackError(
                f"{folder} is a file. Name the suite's folder; --scenario picks scenarios in it."
            )
        with reading(folder):
            if not (folder / layout.SUITE).is_file():
                cause = f"it has no {layout.SUITE}" if folder.is_dir() else "there is no such folder"
                raise RunbackError(
                    f"{folder} is not a suite: {cause}. `runback mine --out {folder}` writes one."
                )
            self.folder = folder
            self.traffic = yamlfile.load(folder / layout.SUITE, layout.SuiteFile)
            self.backend = LearnedBackend.load(folder)
            self.files: dict[str, Path] = {}
            if read is None:
                read = [ReadScenario.of(path, read_text(path)) for path in layout.scenario_files(folder)]
            self._scenarios = tuple(map(self._admit, read))
            if not self._scenarios:
                raise RunbackError(f"{folder / layout.SCENARIOS} holds no scenarios")
            self._entries = load_entries(folder)
            self._recorded = load_agents(folder, self._scenarios, self.files)
        self._recording = lru_cache(_RECORDINGS_HELD)(self._load_recording)
        tools = {tool.name for agent, _ in self._recorded.values() for tool in agent.tools}
        kind = AssistedBackend if world.kind == "learned" else RealBackend
        self._worlds = kind(world, self.backend, tools | self.backend.rules.tools.keys())
        self._world = world
        contexts = Contexts(folder, self._recorded, self._scenarios)
        self._scenarios = tuple(
            contexts.completed(each.scenario, each.path, each.text, partial(self.recording, each.scenario))
            for each in read
        )
        # A version 1 suite keeps its figures by job until it is mined again.
        if self.traffic.version >= 2:
            self._scenarios = tuple(map(self._with_corrected_job, self._scenarios))
        if check_names:
            self._check_names(read, is_learned)
        if check_names and checks_paths:
            self._warn_of_paths(read)
        self._scenarios = tuple(
            with_previews_named(with_shared_checks(s, self._entries), self.backend.rules)
            for s in self._scenarios
        )
        self._checks = PythonChecks(checks or {})

    @property
    def scenarios(self) -> Sequence[Scenario]:
        return self._scenarios

    @cached_property
    def provenance(self) -> Provenance:
        file = self.traffic
        # The supplied answers stand apart, since a run can be brought up to date with those alone.
        digest = "+".join(filter(None, [self._digest(), self.backend.supplied.digest]))
        return Provenance(
            str(self.folder),
            digest,
            file.conversations,
            file.jobs,
            open_rule=file.open,
            version=file.version,
            side_calls=file.side_calls,
            side_cost_share=file.side_cost_share,
        )

    def has_digest(self, digest: str) -> bool:
        return digest.partition("+")[2] == self.backend.supplied.digest and self.has_scenarios_of(digest)

    def has_scenarios_of(self, digest: str) -> bool:
        """Whether nothing has changed since a run stored this digest, except perhaps supplied answers."""
        rest = digest.partition("+")[0]
        if rest == self.provenance.digest.partition("+")[0]:
            return True
        return not (self._entries or self._checks.sources) and rest == self._digest_without_recordings()

    def reload_supplied(self) -> None:
        self.backend.supplied = Supplied.load(self.folder)
        self.__dict__.pop("provenance", None)

    def in_learned_world(self, *, is_for_backend: bool = False) -> "Suite":
        """The same scenarios and checks, with no backend, bound tool or model to answer a tool.

        `is_for_backend`: its checks in Python were written for a backend, though it was loaded without one.
        """
        twin = copy.copy(self)
        twin._worlds = AssistedBackend(WorldSettings(), self.backend, ())
        if is_for_backend or self._world.kind != "learned":
            twin._checks = self._checks.in_another_world()
        return twin

    @property
    def isolated(self) -> bool:
        first = self._scenarios[0]
        return self._worlds.isolates(first, self.recording(first))

    def setup(self, scenario: Scenario, prompt: str | None = None) -> AgentSetup:
        recording = self._recording(scenario.id)
        patterns = recording.later_patterns | {scenario.agent: recording.pattern} if recording else {}
        try:
            setup = team_setup(self._recorded, scenario, patterns, prompt)
        except RunbackError as error:
            raise RunbackError(f"{self.files[scenario.id]}: {error}") from None
        opening = setup.pattern.before or self._greeting(scenario)
        return replace(setup, opening=opening, is_change=self._is_change, is_preview=self._is_preview)

    def recording(self, scenario: Scenario) -> Conversation | None:
        """The conversation that the scenario came from, without its prompt and tools."""
        recording = self._recording(scenario.id)
        return recording.conversation if recording else None

    def open_world(self, scenario: Scenario) -> AbstractAsyncContextManager[World]:
        """A fresh world in the scenario's starting state."""
        return self._worlds.open(scenario, self.recording(scenario))

    async def grade(self, scenario: Scenario, evidence: Evidence, world: World) -> Grade:
        grade = await self._worlds.grade(scenario, self.recording(scenario), evidence, world)
        grade = await self._checks.grade(grade, scenario, evidence)
        grade = await with_answers_judged(grade, self.recording(scenario), evidence, self.backend.kind)
        return await judged(grade, scenario.expect.judge, evidence.messages)

    def _is_change(self, tool: str, arguments: JsonObject) -> bool:
        rules = self.backend.rules
        return rules.kind(tool, arguments) in ("write", "handoff") and not rules.tool(tool).optional

    def _is_preview(self, tool: str, arguments: JsonObject) -> bool:
        return self.backend.rules.name_of(tool, arguments) != tool

    def _check_names(self, read: Sequence[ReadScenario], is_learned: bool) -> None:
        offered = self._worlds.offered if isinstance(self._worlds, RealBackend) else ()
        names = Names(self.backend.rules, [agent for agent, _ in self._recorded.values()], offered)
        names.check_rules(self.folder)
        for each in read:
            agent = self._recorded[each.scenario.agent][0]
            names.check_scenario(each, agent, partial(self.recording, each.scenario), is_learned=is_learned)
        scenarios = [*self._scenarios, *(each.scenario for each in read)]
        require_jobs(self._entries, {*self.traffic.jobs, *(s.job for s in scenarios if s.job)})
        recordings = partial(map, self.recording, self._scenarios)
        for entry in self._entries:
            names.check_entry(entry, self._scenarios, recordings, is_learned=is_learned)

    def _warn_of_paths(self, read: Sequence[ReadScenario]) -> None:
        world = WorldPaths(self.backend, self._scenarios)
        for each in read:
            own = [each.scenario]
            for keys, cause in chain(
                world.lacking(each.scenario.expect, own, map(self.recording, own)),
                slips_of(each.scenario, self.backend, partial(self.recording, each.scenario)),
            ):
                warn_of_input(str(each.mistake(("expect", *keys), cause)))
        for entry in self._entries:
            covered = [
                scenario for scenario in self._scenarios if entry.covers(scenario.job)
            ] or self._scenarios
            for keys, cause in world.lacking(entry.checks, covered, map(self.recording, covered)):
                warn_of_input(str(yamlfile.mistake(entry.path, (*entry.keys, *keys), cause)))
        rules = self.backend.rules
        for_all = Expectation(ignore=rules.ignore, unordered=rules.unordered)
        for keys, cause in world.lacking(for_all, self._scenarios, map(self.recording, self._scenarios)):
            warn_of_input(str(yamlfile.mistake(self.folder / layout.TOOLS, keys, cause)))

    def _with_corrected_job(self, scenario: Scenario) -> Scenario:
        job = corrected_job(scenario, self.backend, partial(self.recording, scenario))
        if job == scenario.job or self._has_own_job(scenario):
            return scenario
        return scenario.model_copy(update={"job": job})

    def _has_own_job(self, scenario: Scenario) -> bool:
        """Whether a person wrote its `job`, which then stands."""
        name, ledger = self.files[scenario.id].relative_to(self.folder).as_posix(), self._ledger
        try:
            return ("job",) in ledger.edits(name, depth=2)
        except RunbackError:
            return False  # The editor is checking a draft of a file that is broken on disk.

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.folder)

    def _admit(self, read: ReadScenario) -> Scenario:
        scenario, path = read.scenario, read.path
        if scenario.id in self.files:
            raise RunbackError(f"{path}: the id {scenario.id} is also used by {self.files[scenario.id]}")
        self.files[scenario.id] = path
        return scenario

    def _load_recording(self, name: str) -> layout.Recording | None:
        path = self.folder / layout.recording_file(name)
        return layout.load_recording(path) if path.exists() else None

    def _greeting(self, scenario: Scenario) -> tuple[Message, ...]:
        recording = self.recording(scenario)
        dialogue = (
            [message for message in recording.messages if message.role != "system"] if recording else []
        )
        greeting = tuple(takewhile(lambda m: m.role == "assistant" and not m.tool_calls, dialogue))
        answered = len(greeting) < len(dialogue) and dialogue[len(greeting)].role == "user"
        return greeting if answered else ()

    def _digest(self) -> str:
        """Over what was read rather than its spelling, so that a new comment does not block a resume."""
        digest = hashlib.sha256(f"{self.backend.digest}{jsontext.dumps(self._world)}".encode())
        files = [*self._scenarios, *(agent for agent, _ in self._recorded.values())]
        paths = [self.folder / layout.recording_file(scenario.id) for scenario in self._scenarios]
        for text in chain(
            (jsontext.dumps(file.model_dump(exclude_defaults=True)) for file in files),
            (prompt for _, prompt in self._recorded.values()),
            (read_text(path) if path.exists() else "" for path in paths),
            self._checks.sources,
        ):
            digest.update(text.encode(errors="replace") + b"\0")
        return digest.hexdigest()[:16]

    def _digest_without_recordings(self) -> str:
        """The digest that Runback 0.1 stored with its runs, which can still be resumed."""
        learned = self.backend.digest_with(repr(self.backend.rules))
        digest = hashlib.sha256(f"{learned}{jsontext.dumps(self._world)}".encode())
        for part in (*self._scenarios, *self._recorded.values()):
            digest.update(repr(part).encode(errors="replace"))
        return digest.hexdigest()[:16]


def load_suite(folder: str | Path, world: WorldSettings | str | None = None) -> Suite:
    """Read and check a suite. No file in it can make code run or reach a backend: only `world` can.

    As text, `world` is what `--world` takes. Without one, tools are answered by the learned world.
    """
    return Suite(Path(folder), WorldSettings(backend=world) if isinstance(world, str) else world)
