"""Grading conversations that took place elsewhere, by carrying out their actions in a scenario's world."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.formats.instructions import check_instructions
from runback_replay.grading import paths
from runback_replay.grading.values import TIMESTAMP, field_name, is_id, is_shallow, leaves
from runback_replay.grading.verdict import Evidence, Grade, Step
from runback_replay.scenarios.protocol import ScenarioSet
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.real.errors import WorldError

_TOKEN = re.compile(r"(?=[\w-]*\d)[\w-]{3,}|\b[A-Z]{5,12}\b")
_AMOUNT = re.compile(rf"{TIMESTAMP.pattern}|\d+\.\d+")


@dataclass(frozen=True, slots=True)
class Reissued:
    scenario: Scenario
    conversation: Conversation
    steps: Sequence[Step]
    grade: Grade


@dataclass(frozen=True, slots=True)
class Pairing:
    """Each conversation with each scenario of its task."""

    pairs: list[tuple[Scenario, Conversation]]
    unpaired: int
    warning: str | None


def pair_by_task(suite: ScenarioSet, conversations: Sequence[Conversation], name: str) -> Pairing:
    """`name` says where the conversations came from."""
    by_task: dict[str | None, list[Conversation]] = defaultdict(list)
    for conversation in conversations:
        by_task[conversation.task].append(conversation)
    tasks = {scenario.task for scenario in suite.scenarios} - {None}
    pairs = [
        (s, conversation) for s in suite.scenarios if s.task in tasks for conversation in by_task[s.task]
    ]
    if not pairs:
        raise RunbackError(
            f"No conversation in {name} has the task of a scenario in {suite.provenance.name}. "
            "They are paired by `task`, which the x-runback-task header sets."
        )
    instructions = [
        (
            scenario.task or "",
            recording.instruction if (recording := suite.recording(scenario)) else None,
            c.instruction,
        )
        for scenario, c in pairs
    ]
    warning = check_instructions(instructions, suite.provenance.name, name)
    return Pairing(pairs, sum(conversation.task not in tasks for conversation in conversations), warning)


async def reissue(suite: ScenarioSet, scenario: Scenario, conversation: Conversation) -> Reissued:
    """The conversation's own results serve only to follow the ids that its backend made up.

    A call whose arguments are not JSON reaches no backend.
    """
    steps = []
    ids = _Ids()
    async with suite.open_world(scenario) as world:
        start = await world.snapshot()
        for action in conversation.actions:
            arguments = action.call.parsed()
            if arguments is None:
                continue
            arguments = ids.translated(arguments)
            before = await world.snapshot() if action.result and ids.any_new(action.result.content) else None
            answer = await world.call(action.call.name, arguments)
            wrote = before is not None and not answer.refused and before != await world.snapshot()
            ids.note(arguments, action.result.content if action.result else "", answer.content, wrote=wrote)
            steps.append(
                Step(action.call.name, dict(arguments), answer.content, answer.source, answer.refused)
            )
        evidence = Evidence(start, await world.snapshot(), steps, conversation.messages)
        return Reissued(scenario, conversation, steps, await suite.grade(scenario, evidence, world))


class _Ids:
    """For each id that a write made up in the conversation, the one that the world made up in its place."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._ours: dict[str, str] = {}

    def _new(self, text: str) -> list[str]:
        return [t for t in dict.fromkeys(_TOKEN.findall(_AMOUNT.sub("", text))) if t not in self._seen]

    def any_new(self, text: str) -> bool:
        return bool(self._new(text))

    def note(self, arguments: JsonObject, theirs: str, ours: str, *, wrote: bool) -> None:
        self._seen.update(_TOKEN.findall(jsontext.dumps(arguments)))
        left, right = self._new(theirs), self._new(ours)
        left, right = [t for t in left if t not in right], [t for t in right if t not in left]
        if wrote and len(left) == len(right):
            self._ours |= {old: new for old, new in zip(left, right, strict=True) if len(old) == len(new)}
        self._seen.update(_TOKEN.findall(f"{theirs} {ours}"))

    def translated(self, arguments: JsonObject) -> JsonObject:
        if not self._ours or not is_shallow(arguments):
            return arguments
        result: Any = arguments
        for place, value in leaves(arguments):
            if is_id(value, field_name(place)):
                new = _TOKEN.sub(lambda match: self._ours.get(match[0], match[0]), str(value))
                result = paths.put(
                    result, place, new if isinstance(value, str) or not new.isdigit() else int(new)
                )
        return dict(result)


async def reissue_all(suite: ScenarioSet, pairing: Pairing) -> AsyncIterator[Reissued]:
    for scenario, conversation in pairing.pairs:
        try:
            yield await reissue(suite, scenario, conversation)
        except WorldError as error:
            yield Reissued(scenario, conversation, (), Grade("error", str(error)))
