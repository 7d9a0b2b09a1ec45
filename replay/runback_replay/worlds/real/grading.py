"""Grading on a real backend, whose state may have another shape than the learned one.

What a scenario expects of it is found by issuing the recording's actions again.
"""

import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_timestamp, same
from runback_replay.basics.verdict import Evidence, Grade, Step, ToolTraits
from runback_replay.basics.world import InvalidScenario
from runback_replay.grading import diff, grader
from runback_replay.grading.alternatives import best_grade
from runback_replay.grading.arguments import as_called
from runback_replay.grading.checks import spell_action
from runback_replay.grading.diff import ABSENT, Differ, Difference
from runback_replay.grading.drift import Repeated
from runback_replay.specs.expectation import LOG, ActionPattern, Alternative, Expectation
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import Recorded, recorded_actions
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.real import noise
from runback_replay.worlds.real.noise import with_links_masked
from runback_replay.worlds.real.rehearsal import Rehearsal

_INVALID = "the scenario is invalid on this backend"


@dataclass(frozen=True, slots=True)
class Move:
    """A write or a hand-off that the backend accepted, and what it changed in the snapshot."""

    tool: str
    changes: Sequence[Difference]


@dataclass(frozen=True, slots=True)
class Reference:
    """The expectation in the real shape. `aside` is what reads change, and `drift` may explain a failure.

    `unseen` counts the recording's writes by tool, for the tools whose work the snapshot does not show.
    `hidden` are those writes, which a trial must repeat. `optional` are the writes that it may make or leave.
    """

    expectation: Expectation
    traits: ToolTraits
    handed_off: bool | None
    aside: Sequence[Place]
    masks_links: bool
    unseen: Counter[str]
    notes: tuple[str, ...]
    drift: tuple[str, ...]
    optional: frozenset[str]
    hidden: Sequence[ActionPattern] = ()
    rehearsed: Sequence[Repeated] = ()
    alternatives: Sequence[tuple[int, "Reference"]] = ()

    def grade(self, evidence: Evidence, moves: Sequence[Move]) -> Grade:
        others = ((index, other.grade(evidence, moves)) for index, other in self.alternatives)
        return best_grade(self._grade(evidence, moves), others)

    def _grade(self, evidence: Evidence, moves: Sequence[Move]) -> Grade:
        evidence = with_links_masked(evidence) if self.masks_links else evidence
        free = [m for m in moves if m.tool in self.optional or self.traits.kind(m.tool) == "handoff"]
        expectation = self._allowing([change for move in free for change in move.changes], evidence)
        calls = [as_called(expectation.arguments, call, evidence.steps) for call in self.hidden]
        expectation = expectation.model_copy(update={"require": [*expectation.require, *calls]})
        grade = grader.grade(
            expectation, evidence, self.traits, recorded_handoff=self.handed_off, recorded=self.rehearsed
        )
        if grade.verdict == "pass":
            grade = self._with_unseen(grade, [move for move in moves if move not in free])
        drift = self.drift if grade.differences else ()
        return replace(grade, notes=(*grade.notes, *self.notes, *drift))

    def _allowing(self, changes: Sequence[Difference], evidence: Evidence) -> Expectation:
        """What a hand-off or an optional write left is no failure, and makes up for nothing expected."""
        if not changes:
            return self.expectation
        expected: Json = diff.apply(evidence.start, self.expectation.state)
        unordered = list(self.expectation.unordered)
        for change in changes:
            place, rows = change.place, paths.get(expected, change.place[:-1])
            if change.expected == ABSENT and isinstance(rows, list):
                expected = paths.put(expected, place[:-1], [*rows, change.got])
                unordered.append(paths.spell(place[:-1]))
            elif same(paths.get(expected, place, ABSENT), paths.get(evidence.start, place, ABSENT)):
                expected = paths.put(expected, place, change.got, remove=change.got == ABSENT)
        assert isinstance(expected, dict)
        state = diff.changes(evidence.start, expected)
        return self.expectation.model_copy(update={"state": state, "unordered": unordered})

    def _with_unseen(self, grade: Grade, writes: Sequence[Move]) -> Grade:
        """The state cannot show that a write was one too many when that write leaves no mark in it."""
        elsewhere = Differ(self.aside)
        seen = {move.tool for move in writes if not all(elsewhere.ignores(c.place) for c in move.changes)}
        allowed = Counter(pattern.tool for pattern in (*self.expectation.require, *self.hidden))
        for tool, count in Counter(move.tool for move in writes).items():
            if tool in self.unseen and count > self.unseen[tool]:
                reason = f"{tool} was done {count} times, and {self.unseen[tool]} in the recording"
                return replace(
                    grade, verdict="fail", reason=reason, failure="unintended action", differences=(reason,)
                )
            if tool not in seen and count > allowed[tool] and not self.expectation.sql:
                reason = f"the backend accepted {tool}, and its snapshot does not show what that changed"
                grade = replace(grade, verdict="inconclusive", reason=reason)
        return grade


def added_to_mined(
    scenario: Scenario, recording: Conversation | None, learned: LearnedBackend
) -> dict[str, Json] | None:
    """The paths that a person added. None when the recording's writes are not what the scenario expects."""
    if recording is None:
        return None
    mined, state = learned.mine(recording)[1].state, scenario.expect.state
    if not all(path in state and same(state[path], value) for path, value in mined.items()):
        return None
    return {path: value for path, value in state.items() if path not in mined}


async def find_reference(
    scenario: Scenario,
    recording: Conversation | None,
    learned: LearnedBackend,
    rehearse: Callable[[Sequence[Recorded]], Awaitable[Rehearsal]],
) -> Reference:
    """`rehearse` resets the backend and carries out actions. Raises `InvalidScenario`."""
    own = await _reference(scenario, recording, learned, rehearse)
    others = []
    for index, alternative in enumerate(scenario.expect.alternatives):
        try:
            others.append((index, await _reference(scenario, recording, learned, rehearse, alternative)))
        except InvalidScenario as error:
            own = dataclasses.replace(own, drift=(*own.drift, f"alternatives[{index}] is left out: {error}"))
    return dataclasses.replace(own, alternatives=others)


async def _reference(
    scenario: Scenario,
    recording: Conversation | None,
    learned: LearnedBackend,
    rehearse: Callable[[Sequence[Recorded]], Awaitable[Rehearsal]],
    alternative: Alternative | None = None,
) -> Reference:
    rules, expect = learned.rules, scenario.expect
    actions = [a for a in recorded_actions(recording, rules) if not a.refused] if recording else []
    handed_off = any(rules.kind(action.tool) == "handoff" for action in actions) if recording else None
    optional = frozenset(name for name, tool in rules.tools.items() if tool.optional)
    actions = [a for a in actions if a.tool not in optional and rules.kind(a.tool) != "handoff"]
    written = added_to_mined(scenario, recording, learned)
    if written is None or alternative:
        written = {} if alternative else dict(expect.state)
        actions = list(takewhile(lambda action: rules.kind(action.tool) != "write", actions))
    if alternative:
        actions += [Recorded(write.tool, write.arguments, "", False) for write in alternative.writes]
        expect = expect.model_copy(update={"arguments": alternative.arguments})
    first = await rehearse(actions)
    played = first.evidence
    evidence = noise.with_links_masked(played)
    learned_start = await learned.open(scenario, recording).snapshot()
    # An assertion on `writes` is tested on the calls themselves.
    asserted = [test.path for test in expect.assertions if paths.parse(test.path)[0] != LOG]
    _require_places([*written, *asserted], learned_start, evidence)

    moves = list(zip(first.steps, first.states, first.states[1:], strict=False))
    aside = {
        noise.general(change.place)
        for step, before, after in moves
        if rules.kind(step.tool) != "write" and before is not after
        for change in noise.differences(before, after)
    }
    unordered = [
        *noise.unordered_lists(evidence, rules),
        *map(paths.parse, (*rules.unordered, *expect.unordered)),
    ]
    ignore = [*aside, *map(paths.parse, (*rules.ignore, *expect.ignore))]
    ignore += noise.made_up(evidence, rules, Differ(ignore, unordered))
    if diff.changes(evidence.start, evidence.end):
        second = noise.with_links_masked((await rehearse(actions)).evidence)
        generated, others = noise.unrepeated(evidence, second, learned.traits, Differ(ignore, unordered))
        if others:
            raise InvalidScenario(
                f"{_INVALID}, which the same actions left in two different states ({others[0]}). "
                "Make the reset complete, or list that path under `ignore`"
            )
        ignore += generated

    comparison = Differ(ignore, unordered)
    writes = [move for move in moves if rules.kind(move[0].tool) == "write"]
    hidden = [step for step, before, after in writes if not any(comparison.differences(before, after))]
    if recording is None and expect.sql and not expect.state:
        ignore.append(("*",))
    # What a person asked for by name is compared, whatever it looks like.
    named = [paths.parse(path) for path in written]
    ignore = [pattern for pattern in ignore if not any(paths.covers(pattern, place) for place in named)]
    state = diff.changes(evidence.start, evidence.end, [paths.spell(pattern) for pattern in ignore])
    update = {
        "state": {path: value for path, value in state.items() if path not in written} | written,
        "ignore": [*expect.ignore, *map(paths.spell, ignore)],
        "unordered": [paths.spell(pattern) for pattern in unordered],
    }
    notes = [
        f"the snapshot does not show what {step.tool} did, so the call itself is required" for step in hidden
    ]
    if aside:
        places = ", ".join(sorted(map(paths.spell, aside)))
        notes.append(f"not compared, since reads change it: {places}")
    tools = {step.tool for step in hidden}
    return Reference(
        expect.model_copy(update=update),
        ToolTraits(learned.kind, learned.traits.free_text, rules.ignore),
        handed_off,
        list(aside),
        evidence is not played,
        Counter(step.tool for step in first.steps if step.tool in tools),
        tuple(dict.fromkeys(notes)),
        tuple(_drift(actions, first.steps, rules))[:1],
        optional,
        [_pattern(step, first, rules) for step in hidden],
        [
            Repeated(a.tool, a.arguments, a.content, s.content)
            for a, s in zip(actions, first.steps, strict=True)
        ],
    )


def _require_places(written: Sequence[str], learned: JsonObject, real: Evidence) -> None:
    """A path into the learned shape would find nothing here, and the agent would get the blame."""
    for path in written:
        pattern = paths.parse(path)
        for length in range(1, len(pattern) + 1):
            part = pattern[:length]
            here = any(any(paths.select(state, part)) for state in (real.start, real.end))
            if not here and any(paths.select(learned, part)):
                raise InvalidScenario(
                    f"{_INVALID}, whose snapshot has no {paths.spell(part)}. "
                    f"Write the path {path} as the snapshot has it"
                )


def _pattern(step: Step, rehearsal: Rehearsal, rules: Rules) -> ActionPattern:
    tool = rules.tool(step.tool)
    loose = {*tool.free_text, *tool.unordered}
    loose |= {name for name, default in tool.defaults.items() if same(step.arguments.get(name), default)}
    made = [jsontext.dumps(value) for value in rehearsal.new_ids.values()]
    arguments = {
        name: value
        for name, value in step.arguments.items()
        if name not in loose and value is not None and jsontext.dumps(value) not in made
    }
    return ActionPattern(tool=step.tool, arguments=arguments)


def _drift(actions: Sequence[Recorded], steps: Sequence[Step], rules: Rules) -> Iterator[str]:
    """With other data than the recording had, the right thing to do may be another."""
    comparison = Differ(excused=lambda d: is_timestamp(d.got) or ABSENT in (d.expected, d.got))
    for action, step in zip(actions, steps, strict=True):
        if rules.kind(action.tool) == "write":
            return
        if rules.kind(action.tool) == "read":
            for difference in comparison.differences(action.value, action.read(step.content)):
                text = str(difference).removeprefix(": ")
                yield f"the backend's answer to {spell_action(step)} is not the recorded one: {text}"
