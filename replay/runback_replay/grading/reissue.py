"""Grading conversations that took place elsewhere, by carrying out their actions in a scenario's world."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.endings import ending_of
from runback_replay.basics.values import field_name, ids_in_text, is_id, is_shallow, leaves
from runback_replay.basics.verdict import Evidence, Grade, Step
from runback_replay.basics.world import Counting, Listener, World, WorldError, given_in, with_prompts
from runback_replay.grading.endings import UNGRADED, as_ended
from runback_replay.scoring.task_ids import check_instructions
from runback_replay.specs.request_pattern import without_given
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import ScenarioSet


@dataclass(frozen=True, slots=True)
class Reissued:
    """A conversation from a file, carried out in a scenario's world and graded."""

    scenario: Scenario
    conversation: Conversation
    steps: Sequence[Step]
    grade: Grade
    end: JsonObject | None = None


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
    setup = suite.setup(scenario)
    if setup.pattern.before or setup.pattern.after:
        conversation = without_given(conversation)
    later = [agent.prompt_text for agent in conversation.agents] or [each.prompt for each in setup.members]
    messages = with_prompts(conversation.messages, later[1:])
    async with suite.open_world(scenario) as world:
        start = await world.snapshot()
        hear = world.hear if isinstance(world, Listener) else lambda _: None
        hear(given_in(messages))
        for action in conversation.actions:
            arguments = action.call.parsed()
            if arguments is None or not is_shallow(arguments):
                continue
            ids.see(action.call.arguments)
            arguments, theirs = ids.translated(arguments), action.result.content if action.result else ""
            before = await _stage(world) if ids.new(theirs) else None
            answer = await world.call(action.call.name, arguments)
            if before is not None and answer.content != theirs and before != await _stage(world):
                ids.pair(theirs, answer.content)
            ids.see(theirs)
            hear("" if answer.refused else theirs)
            answered = (answer.content, answer.source, answer.refused, answer.made_up)
            steps.append(Step(action.call.name, dict(arguments), *answered))
        evidence = Evidence(start, await world.snapshot(), steps, messages)
        grade = await suite.grade(scenario, evidence, world)
        return Reissued(scenario, conversation, steps, grade, evidence.end)


async def _stage(world: World) -> object:
    """Something that differs once the state has changed."""
    return world.changes() if isinstance(world, Counting) else await world.snapshot()


class _Ids:
    """For each id that a write made up in the conversation, the one that the world made up in its place."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._ours: dict[str, str] = {}

    def new(self, text: str) -> list[str]:
        return [token for token in ids_in_text(text) if token not in self._seen]

    def see(self, text: str) -> None:
        self._seen.update(ids_in_text(text))

    def pair(self, theirs: str, ours: str) -> None:
        left, right = (
            self.new(theirs),
            [token for token in self.new(ours) if token not in self._ours.values()],
        )
        for token in (token for token in left if token not in right):
            twin = next((t for t in right if t not in left and _shape(t) == _shape(token)), None)
            if twin:
                self._ours[token] = twin
                right.remove(twin)

    def translated(self, arguments: JsonObject) -> JsonObject:
        result: Any = arguments
        for place, value in leaves(arguments) if self._ours else ():
            for token in ids_in_text(str(value)) if is_id(value, field_name(place)) else ():
                new = str(value).replace(token, self._ours.get(token, token))
                result = paths.put(result, place, new if isinstance(value, str) else int(new))
        return dict(result)


def _shape(token: str) -> str:
    return "0" if token.isdigit() else re.sub(r"[^\W_]", "x", token)


async def reissue_all(suite: ScenarioSet, pairing: Pairing) -> AsyncIterator[Reissued]:
    """Unlike `reissue`, this also counts how each conversation ended."""
    for scenario, conversation in pairing.pairs:
        if (ending := ending_of(conversation)) in UNGRADED:
            yield Reissued(scenario, conversation, (), UNGRADED[ending])
            continue
        try:
            done = await reissue(suite, scenario, conversation)
            yield replace(done, grade=as_ended(done.grade, ending))
        except WorldError as error:
            yield Reissued(scenario, conversation, (), Grade("error", str(error)))
