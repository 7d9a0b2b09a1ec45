"""Learning from traffic, and the backend that a suite loads."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Action, Conversation
from runback_replay import yamlfile
from runback_replay.grading import diff
from runback_replay.grading.expectation import Expectation
from runback_replay.grading.generated import mentions
from runback_replay.grading.verdict import Evidence, Grade, Kind, ToolTraits
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.learned import memory
from runback_replay.worlds.learned.filling import Ask
from runback_replay.worlds.learned.judging import Judging
from runback_replay.worlds.learned.memory import Memory, Shared
from runback_replay.worlds.learned.recorded import recorded_action, recorded_actions
from runback_replay.worlds.learned.rules import FILE, HEADER, LOG, Rules
from runback_replay.worlds.learned.tape import Tape, read_tape
from runback_replay.worlds.learned.trial import Trial
from runback_replay.worlds.learned.world import Bound, LearnedWorld
from runback_replay.worlds.learning.learner import Learner
from runback_replay.worlds.start import WorldStart

_TAPES_HELD = 1024


@dataclass(frozen=True)
class Learned:
    rules: Rules
    shared: list[Shared]
    tools_header: str = HEADER

    @property
    def tools_document(self) -> dict[str, Any]:
        return {"version": 1, "tools": {}} | self.rules.model_dump(exclude_defaults=True)

    @property
    def files(self) -> dict[str, str]:
        """The machine-made files, by their path in the suite."""
        return {memory.FILE: memory.dump(self.shared)}

    def backend(self) -> "Backend":
        return Backend(self.rules, self.shared)


def learn(conversations: Iterable[Conversation], corrections: Mapping[str, JsonObject]) -> Learned:
    """`corrections` has the keys of each tool that a person edited in tools.yaml."""
    return Learned(*Learner(conversations, corrections).learn())


class Backend:
    def __init__(self, rules: Rules, shared: list[Shared]) -> None:
        self.rules = rules
        self.memory = Memory(rules, shared)
        self._shared = shared
        self._tapes: dict[int, tuple[Conversation, Tape]] = {}

    @classmethod
    def load(cls, folder: Path) -> "Backend":
        """A suite that was written by hand needs neither file."""
        tools, answers = folder / FILE, folder / memory.FILE
        rules = yamlfile.load(tools, Rules) if tools.exists() else Rules()
        return cls(rules, memory.parse(read_text(answers), answers) if answers.exists() else [])

    @cached_property
    def digest(self) -> str:
        """Changes with anything here that could change an answer or a verdict."""
        return hashlib.sha256(
            f"{self.rules!r}{memory.dump(self._shared)}".encode(errors="replace")
        ).hexdigest()[:16]

    @cached_property
    def traits(self) -> ToolTraits:
        tools = self.rules.tools
        free_text = {name: tool.free_text for name, tool in tools.items()}
        marks = {
            name: [value for value in tool.sets.values() if isinstance(value, str) and "${" not in value]
            for name, tool in tools.items()
        }
        unordered = [*self.rules.unordered, f"{LOG}.*"]
        return ToolTraits(self.kind, free_text, self.rules.ignore, unordered, marks)

    def kind(self, tool: str) -> Kind:
        return self.rules.kind(tool)

    def accepted(self, action: Action) -> bool:
        """False when the recorded result is a refusal, or is missing."""
        recorded = recorded_action(action, self.rules)
        return recorded is not None and not recorded.refused

    def mine(self, conversation: Conversation) -> tuple[WorldStart, Expectation]:
        """The records that the conversation changed or that its customer named, and what it changed."""
        tape = read_tape(self.rules, recorded_actions(conversation, self.rules))
        rehearsal = self._rehearsed(tape, WorldStart())
        records = rehearsal.trial.records
        said = "\n".join(message.text for message in conversation.messages if message.role == "user")
        changeable = {tool.collection for tool in self.rules.tools.values() if tool.kind == "write"}
        named = [a for a in tape.start if a[0] in changeable and a not in tape.late and mentions(said, a[1])]
        state: dict[str, Any] = {}
        for address in (*records.written, *named):
            if (record := records.at_start(address)) is not None:
                state.setdefault(address[0], {})[address[1]] = record
        start = WorldStart(state=state)
        if not records.written and not rehearsal.trial.log:
            return start, Expectation()
        # A snapshot lists a record from another conversation only once the scenario has it.
        if any(address not in tape.start for address in records.written):
            rehearsal = self._rehearsed(tape, start)
        before, after = self._world(tape, start).state(), rehearsal.state()
        return start, Expectation(state=diff.changes(before, after, self.rules.ignore))

    def _world(self, tape: Tape, start: WorldStart) -> LearnedWorld:
        return LearnedWorld(Trial(self.rules, self.memory, tape, start, None))

    def _rehearsed(self, tape: Tape, start: WorldStart) -> LearnedWorld:
        world = self._world(tape, start)
        for entry in tape.entries:
            if self.kind(entry.action.tool) == "write":
                world.answer(entry.action.tool, entry.action.arguments)
        return world

    def _tape(self, recording: Conversation | None) -> Tape:
        if recording is None:
            return Tape()
        if id(recording) not in self._tapes:
            if len(self._tapes) >= _TAPES_HELD:
                del self._tapes[next(iter(self._tapes))]
            # Holding the recording keeps its id from being used again.
            self._tapes[id(recording)] = (
                recording,
                read_tape(self.rules, recorded_actions(recording, self.rules)),
            )
        return self._tapes[id(recording)][1]

    def open(
        self,
        scenario: Scenario,
        recording: Conversation | None,
        bound: Mapping[str, Bound] | None = None,
        ask: Ask | None = None,
    ) -> LearnedWorld:
        """`bound` has the tools that a function answers. `ask` is a model, for what nothing else can."""
        trial = Trial(self.rules, self.memory, self._tape(recording), scenario.world, scenario.time)
        return LearnedWorld(trial, bound, ask)

    def grade(self, scenario: Scenario, recording: Conversation | None, evidence: Evidence) -> Grade:
        tape = self._tape(recording) if recording else None
        fresh = partial(self.open, scenario, recording)
        return Judging(self.rules, self.traits, scenario, tape, fresh).grade(evidence)
