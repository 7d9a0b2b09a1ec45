"""A suite's learned backend: it opens each trial's world, and grades what the trial leaves."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics import yamlfile
from runback_replay.basics.verdict import Evidence, Grade, Kind, ToolTraits
from runback_replay.grading import diff
from runback_replay.grading.generated import mentions
from runback_replay.specs.expectation import Expectation
from runback_replay.specs.scenario import Scenario, WorldStart
from runback_replay.worlds.learned import memory
from runback_replay.worlds.learned.grading import LearnedGrader
from runback_replay.worlds.learned.history import History, read_history
from runback_replay.worlds.learned.memory import Memory, Shared
from runback_replay.worlds.learned.optional import optional_places
from runback_replay.worlds.learned.recorded import is_refused, recorded_actions
from runback_replay.worlds.learned.rules import FILE, LOG, Rules
from runback_replay.worlds.learned.state import WorldState
from runback_replay.worlds.learned.supplied import Supplied
from runback_replay.worlds.learned.world import Ask, Bound, LearnedWorld

_HISTORIES_HELD = 1024


class LearnedBackend:
    """What was learned about a suite's tools. It opens each trial's world, and grades it."""

    def __init__(self, rules: Rules, shared: list[Shared], supplied: Supplied | None = None) -> None:
        self.rules = rules
        self.supplied = supplied or Supplied()
        self.memory = Memory(rules, shared)
        self._shared = shared
        self._histories: dict[int, tuple[Conversation, History]] = {}

    @classmethod
    def load(cls, folder: Path) -> "LearnedBackend":
        """A suite that was written by hand needs neither file."""
        tools, answers = folder / FILE, folder / memory.FILE
        rules = yamlfile.load(tools, Rules) if tools.exists() else Rules()
        shared = memory.parse(read_text(answers), answers) if answers.exists() else []
        return cls(rules, shared, Supplied.load(folder))

    @cached_property
    def digest(self) -> str:
        """Changes with anything that was learned and could change an answer or a verdict."""
        return self.digest_with(jsontext.dumps(self.rules.model_dump(exclude_defaults=True)))

    def digest_with(self, rules: str) -> str:
        """The digest of the shared answers, with the rules spelled as given."""
        return hashlib.sha256(f"{rules}{memory.dump(self._shared)}".encode(errors="replace")).hexdigest()[:16]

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

    def kind(self, tool: str, arguments: JsonObject | None = None) -> Kind:
        """With `arguments`, the kind of that one call: a preview of a write is a read."""
        return self.rules.kind(tool, arguments)

    def named(self, evidence: Evidence) -> Evidence:
        """The evidence with each step under the name that it has in the rules, as grading needs it."""
        steps = [replace(s, tool=self.rules.name_of(s.tool, s.arguments)) for s in evidence.steps]
        return dataclasses.replace(evidence, steps=steps)

    def accepted(self, action: Action) -> bool:
        """False when the recorded result is a refusal, or is missing."""
        return action.result is not None and not is_refused(action, self.rules)

    def mine(self, conversation: Conversation) -> tuple[WorldStart, Expectation]:
        """The records that the conversation changed or that its customer named, and what it changed."""
        history = read_history(self.rules, recorded_actions(conversation, self.rules))
        rehearsal = self._rehearsed(history, WorldStart())
        records = rehearsal.world_state.records
        said = "\n".join(message.text for message in conversation.messages if message.role == "user")
        changeable = {tool.collection for tool in self.rules.tools.values() if tool.kind == "write"}
        named = [
            a for a in history.start if a[0] in changeable and a not in history.late and mentions(said, a[1])
        ]
        state: dict[str, Any] = {}
        for address in (*records.written, *named):
            if (record := records.at_start(address)) is not None:
                state.setdefault(address[0], {})[address[1]] = record
        start = WorldStart(state=state)
        if not records.written and not rehearsal.world_state.log:
            return start, Expectation()
        # A snapshot lists a record from another conversation only once the scenario has it.
        if any(address not in history.start for address in records.written):
            rehearsal = self._rehearsed(history, start)
        before, after = self._world(history, start).state(), rehearsal.state()
        ignore = [*self.rules.ignore, *optional_places(self.rules)]
        return start, Expectation(state=diff.changes(before, after, ignore))

    def _world(self, history: History, start: WorldStart) -> LearnedWorld:
        return LearnedWorld(WorldState(self.rules, self.memory, history, start, None))

    def _rehearsed(self, history: History, start: WorldStart) -> LearnedWorld:
        world = self._world(history, start)
        for entry in history.entries:
            if self.kind(entry.action.tool) == "write":
                world.answer(entry.action.tool, entry.action.arguments)
        return world

    def _history(self, recording: Conversation | None) -> History:
        if recording is None:
            return History()
        if id(recording) not in self._histories:
            if len(self._histories) >= _HISTORIES_HELD:
                del self._histories[next(iter(self._histories))]
            # Holding the recording keeps its id from being used again.
            self._histories[id(recording)] = (
                recording,
                read_history(self.rules, recorded_actions(recording, self.rules)),
            )
        return self._histories[id(recording)][1]

    def open(
        self,
        scenario: Scenario,
        recording: Conversation | None,
        bound: Mapping[str, Bound] | None = None,
        ask: Ask | None = None,
    ) -> LearnedWorld:
        """`bound` has the tools that a function answers. `ask` is a model, for what nothing else can."""
        world_state = WorldState(
            self.rules, self.memory, self._history(recording), scenario.world, scenario.time
        )
        world_state.supplied = partial(self.supplied.at_start, self.rules, scenario.id)
        supplied = partial(self.supplied.find, scenario.id)
        text = partial(_as_text, scenario, recording) if scenario.version >= 2 else None
        return LearnedWorld(world_state, bound, ask, supplied, expect=scenario.expect, scenario=text)

    def grade(self, scenario: Scenario, recording: Conversation | None, evidence: Evidence) -> Grade:
        history = self._history(recording) if recording else None
        fresh = partial(self.open, scenario, recording)
        ignore = [*self.traits.ignore, *optional_places(self.rules, scenario.expect.state)]
        traits = dataclasses.replace(self.traits, ignore=ignore)
        return LearnedGrader(self.rules, traits, scenario, history, fresh).grade(self.named(evidence))


def _as_text(scenario: Scenario, recording: Conversation | None) -> str:
    parts = [repr(scenario)]
    if recording:
        parts += (message.text for message in recording.messages)
        parts += (f"{a.call.arguments} {a.result.content if a.result else ''}" for a in recording.actions)
    return "\n".join(parts)
