"""Learning from traffic, and the backend that a suite loads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay import yamlfile
from runback_replay.grading import diff, grader
from runback_replay.grading.expectation import Expectation
from runback_replay.grading.verdict import Evidence, Grade, Kind, ToolTraits
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.learned.names import kind_from_name
from runback_replay.worlds.learned.rules import FILE, HEADER, LOG, Rules
from runback_replay.worlds.protocol import Answer, World
from runback_replay.worlds.start import WorldStart


@dataclass(frozen=True, slots=True)
class Learned:
    tools_document: dict[str, Any]
    tools_header: str
    files: dict[str, str]


def learn(conversations: Iterable[Conversation], corrections: Mapping[str, JsonObject]) -> Learned:
    names = {action.call.name for conversation in conversations for action in conversation.actions}
    tools = {n: {"kind": kind_from_name(n) or "read", **corrections.get(n, {})} for n in sorted(names)}
    return Learned({"version": 1, "tools": tools}, HEADER, {})


class _TapeWorld:
    def __init__(self, backend: "Backend", recording: Conversation | None) -> None:
        self._backend = backend
        self._actions = recording.actions if recording else []
        self._log: dict[str, Any] = {}

    def answer(self, tool: str, arguments: JsonObject) -> Answer:
        found = [a.result for a in self._actions if a.call.name == tool and a.call.parsed() == arguments]
        kind = self._backend.kind(tool)
        if found and found[0]:
            answer = Answer(found[0].content, "recorded", found[0].content.startswith("Error"))
        else:
            answer = Answer("Error: not available", "unknown") if kind == "read" else Answer("OK", "guessed")
        if kind == "write" and not answer.refused:
            self._log = {
                **self._log,
                tool: [*self._log.get(tool, []), jsontext.loads(jsontext.dumps(arguments))],
            }
        return answer

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        return self.answer(tool, arguments)

    async def snapshot(self) -> JsonObject:
        return {LOG: self._log}


class Backend:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    @classmethod
    def load(cls, folder: Path) -> "Backend":
        return cls(yamlfile.load(folder / FILE, Rules))

    def kind(self, tool: str) -> Kind:
        return self._rules.tools[tool].kind if tool in self._rules.tools else kind_from_name(tool) or "read"

    def mine(self, conversation: Conversation) -> tuple[WorldStart, Expectation]:
        world = _TapeWorld(self, conversation)
        for action in conversation.actions:
            world.answer(action.call.name, action.call.parsed() or {})
        return WorldStart(), Expectation(state=diff.changes({LOG: {}}, {LOG: world._log}))

    def open(self, scenario: Scenario, recording: Conversation | None) -> World:
        return _TapeWorld(self, recording)

    def grade(self, scenario: Scenario, recording: Conversation | None, evidence: Evidence) -> Grade:
        return grader.grade(scenario.expect, evidence, ToolTraits(self.kind, unordered=[f"{LOG}.*"]))
