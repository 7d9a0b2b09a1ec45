"""Grading a trial in the learned world, which must not blame the agent for what the world does not know."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_id, is_shallow, same
from runback_replay.basics.verdict import Evidence, Grade, Step, ToolTraits
from runback_replay.grading import diff, grader
from runback_replay.grading.alternatives import best_grade
from runback_replay.grading.checks import matches, spell_action
from runback_replay.grading.drift import Repeated
from runback_replay.grading.excuses import Need, needs_of
from runback_replay.grading.generated import mentions
from runback_replay.grading.told import Wording
from runback_replay.specs.expectation import Alternative, Expectation
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.history import History, address_of
from runback_replay.worlds.learned.recorded import compared
from runback_replay.worlds.learned.rules import LOG, Rules, ToolRules
from runback_replay.worlds.learned.vouching import vouched
from runback_replay.worlds.learned.world import LearnedWorld

_STALE = "the recording itself fails this way: if tools.yaml was edited, run `runback mine` again"
_DONE_BEFORE = re.compile(r"already|duplicate|twice", re.IGNORECASE)


@dataclass(frozen=True)
class LearnedGrader:
    """Grades the trials of one scenario in the learned world.

    `history` is None for a scenario with no recording. `fresh` opens its world at the start.
    """

    rules: Rules
    traits: ToolTraits
    scenario: Scenario
    history: History | None
    fresh: Callable[[], LearnedWorld]

    def grade(self, evidence: Evidence) -> Grade:
        others = enumerate(self.scenario.expect.alternatives)
        return best_grade(self._as_written(evidence), ((n, self._against(o, evidence)) for n, o in others))

    def _against(self, alternative: Alternative, evidence: Evidence) -> Grade:
        steps = [Step(write.tool, write.arguments, "", "recorded") for write in alternative.writes]
        done = self._carried_out(self.fresh(), steps)
        state = diff.changes(done.start, done.end, self.traits.ignore)
        expect = self.scenario.expect.model_copy(update={"state": state, "arguments": alternative.arguments})
        scenario = self.scenario.model_copy(update={"expect": expect})
        return dataclasses.replace(self, scenario=scenario)._grade(evidence)

    def _as_written(self, evidence: Evidence) -> Grade:
        grade = self._grade(evidence)
        grade = replace(grade, notes=(*grade.notes, *uncompared(self.rules, self.scenario.expect)))
        if grade.verdict != "fail" or not evidence.steps:
            return grade
        if not self._has_bound_write(evidence) and self._is_stale(grade):
            if grade.failure == "unintended action" and self.scenario.source.outcome != "failure":
                # A tool that became a write fails every scenario that calls it, and a summary has no notes.
                return replace(grade, reason=f"{grade.reason}; {_STALE}")
            return replace(grade, notes=(*grade.notes, _STALE))
        if grade.failure in ("wrong argument", "unintended action"):
            return self._with_guesses(grade, evidence)
        return grade

    def _grade(self, evidence: Evidence) -> Grade:
        history, rules = self.history or History(), self.rules
        actions = [entry.action for entry in history.entries if not entry.action.refused]
        handoffs = (rules.kind(action.tool) == "handoff" for action in actions)
        expectation, end = logged_alike(rules, self.scenario.expect, evidence)
        evidence = Evidence(evidence.start, end, vouched(rules, history, evidence.steps), evidence.messages)
        return grader.grade(
            as_meant(rules, expectation, evidence, mined=self.history is not None),
            evidence,
            self.traits,
            recorded_handoff=None if self.history is None else any(handoffs),
            beyond_rules=partial(is_beyond_rules, rules, evidence, self._recorded_changes),
            needs=self._needs if any(s.source in ("unknown", "guessed") for s in evidence.steps) else None,
            recorded=[Repeated(a.tool, a.arguments, a.content, a.content) for a in actions],
        )

    @cached_property
    def _needs(self) -> list[Need] | None:
        if self.history is None or self.scenario.version < 2:
            return None
        actions = (entry.action for entry in self.history.entries)
        steps = [
            Step(self.rules.name_of(a.tool, a.arguments), dict(a.arguments), a.content, "recorded", a.refused)
            for a in actions
        ]
        expect, customer = self.scenario.expect, self.scenario.customer
        facts = (fact for answer in expect.answers for fact in answer.tell if not fact.is_wording)
        told = [*expect.tell, *(fact.any_of[0] for fact in facts)]
        return needs_of(steps, told, "\n".join([customer.goal, *customer.script]), self.traits)

    @cached_property
    def _recorded(self) -> Evidence:
        actions = [entry.action for entry in (self.history or History()).entries]
        steps = [Step(a.tool, dict(a.arguments), a.content, "recorded", a.refused) for a in actions]
        return self._carried_out(self.fresh(), steps)

    def _recorded_changes(self) -> list[Place]:
        return [paths.parse(path) for path in diff.changes(self._recorded.start, self._recorded.end)]

    def _has_bound_write(self, evidence: Evidence) -> bool:
        """What a bound function did cannot be done again here."""
        return any(s.source == "live" and self.rules.kind(s.tool) == "write" for s in evidence.steps)

    def _is_stale(self, grade: Grade) -> bool:
        """A person who reviewed the scenario may well expect something else than was recorded."""
        if self.history is None or self.scenario.source.reviewed:
            return False
        expected = diff.apply(self._recorded.start, self.scenario.expect.state)
        own = diff.Differ().differences(expected, self._recorded.end)
        return grade.differences[0] in map(str, own)

    def _with_guesses(self, grade: Grade, evidence: Evidence) -> Grade:
        """A failure stands unless the trial would be without one had the doubted writes been refused."""
        steps = evidence.steps
        if not any(s.source == "guessed" and self.rules.kind(s.tool) == "write" for s in steps):
            return grade
        doubted = doubted_writes(self.rules, self.history or History(), steps, self.scenario.expect)
        if doubted and not self._has_bound_write(evidence):
            other = self._carried_out(self.fresh(), steps, refused=doubted)
            if (
                self._grade(Evidence(other.start, other.end, other.steps, evidence.messages)).verdict
                != "fail"
            ):
                index, why = next(iter(doubted.items()))
                guess = f"the world accepted {spell_action(steps[index])} on a guess, though {why}"
                reason = f"{guess}, which may be why {grade.reason}"
                return replace(grade, verdict="inconclusive", reason=reason, failure=None)
        world = self.fresh()
        self._carried_out(world, steps)
        notes = (
            f"the world only guessed that {call} would be accepted" for call in world.world_state.presumed
        )
        return replace(grade, notes=(*grade.notes, *dict.fromkeys(notes)))

    @staticmethod
    def _carried_out(world: LearnedWorld, steps: Sequence[Step], refused: Collection[int] = ()) -> Evidence:
        """The steps keep the answers that they were given, except the `refused`, which are not done."""
        start = world.state()
        steps = [
            replace(s, source="derived", refused=True) if i in refused else s for i, s in enumerate(steps)
        ]
        for step in steps:
            if not step.refused and step.source != "live":
                world.answer(step.tool, step.arguments)
        return Evidence(start, world.state(), steps, ())


def as_meant(rules: Rules, expectation: Expectation, evidence: Evidence, *, mined: bool) -> Expectation:
    ignore = _needless_log(rules, expectation, evidence, mined)
    return expectation.model_copy(update={"ignore": [*expectation.ignore, *map(paths.spell, ignore)]})


def _needless_log(rules: Rules, expectation: Expectation, evidence: Evidence, mined: bool) -> Iterator[Place]:
    """A write that a person has asked for in another way need not be listed under `writes` as well."""
    listed = {paths.parse(path)[:2] for path in expectation.state}
    yield from (
        place for place in listed if place[0] == LOG and place[1:] and rules.kind(str(place[1])) != "write"
    )
    changed = any(evidence.start.get(name) != part for name, part in evidence.end.items() if name != LOG)
    for name in {step.tool for step in evidence.steps}:
        tool = rules.tool(name)
        done = [step for step in evidence.steps if step.tool == name and not step.refused]
        wanted = [pattern for pattern in expectation.require if pattern.tool == name]
        required = len(done) <= len(wanted) and all(any(matches(p, step) for p in wanted) for step in done)
        shows = (
            tool.sets or tool.appends or tool.creates or tool.deletes or all(s.source == "live" for s in done)
        )
        if listed.isdisjoint([(LOG,), (LOG, name)]) and (required or (shows and changed and not mined)):
            yield LOG, name


def _listed_writes(rules: Rules, expectation: Expectation) -> dict[str, list[JsonObject]]:
    """The calls under `writes`, however their paths spell them."""
    state = {path: value for path, value in expectation.state.items() if paths.parse(path)[0] == LOG}
    listed: Any = paths.get(diff.apply({}, state), (LOG,))
    return {
        name: calls
        for name, calls in (listed.items() if isinstance(listed, dict) else ())
        if rules.kind(name) == "write" and isinstance(calls, list) and all(isinstance(c, dict) for c in calls)
    }


def logged_alike(
    rules: Rules, expectation: Expectation, evidence: Evidence
) -> tuple[Expectation, JsonObject]:
    """The expectation and the final state, with the same arguments of each write on both sides.

    A person may list free text or a default, which the log leaves out, or an argument that a record shows.
    """
    state = dict(expectation.state)
    end: Any = evidence.end
    for name, calls in _listed_writes(rules, expectation).items():
        tool, place = rules.tool(name), (LOG, name)
        # The log may have just one of two lists that pair up, so its order has to stay.
        plain = [compared(tool.model_copy(update={"unordered": []}), call) for call in calls]
        if plain != calls:
            state = {path: value for path, value in state.items() if paths.parse(path)[:2] != place}
            state[paths.spell(place)] = plain
        logged = {key for call in end.get(LOG, {}).get(name, ()) for key in call}
        listed = {key for call in plain for key in call}
        done = [s for s in evidence.steps if s.tool == name and not s.refused and is_shallow(s.arguments)]
        if done and not listed <= logged:
            full = [compared(tool, step.arguments) for step in done]
            entries = end.get(LOG, {}).get(name, ())
            if len(entries) == len(full):
                # The log spells a default as the recording did, and the trial's own call may not.
                full = [
                    {k: call[k] for k in call if k not in logged} | entry
                    for call, entry in zip(full, entries, strict=True)
                ]
            end = paths.put(end, place, [{k: c[k] for k in c if k in listed | logged} for c in full])
    return expectation.model_copy(update={"state": state}), end


def uncompared(rules: Rules, expectation: Expectation) -> Iterator[str]:
    for name, calls in _listed_writes(rules, expectation).items():
        for argument in rules.tool(name).free_text:
            if any(argument in call for call in calls):
                yield f"`{argument}` of {name} is free text, and was not compared; `require` can ask for it"


def doubted_writes(
    rules: Rules, history: History, steps: Sequence[Step], expect: Expectation
) -> dict[int, str]:
    """The evidence against each, by its position."""
    found = {}
    done: list[Step] = []
    for index, step in enumerate(steps):
        tool = rules.tool(step.tool)
        if tool.kind != "write" or step.refused or not is_shallow(step.arguments):
            continue
        if step.source == "guessed":
            if _was_refused_alike(tool, history, step):
                found[index] = "the recording was refused the same values"
            elif _was_declined_alike(tool, expect):
                found[index] = "the recorded agent declined for a reason that the backend was seen to give"
            elif _refuses_repeats(tool) and any(_repeats(tool, step, earlier) for earlier in done):
                found[index] = "the backend was seen to refuse what had been done already"
        done.append(step)
    return found


def _was_refused_alike(tool: ToolRules, history: History, step: Step) -> bool:
    """Whether the recording's calls that differ only in their ids were all refused, and no rule says why."""

    def values(arguments: JsonObject) -> dict[str, Json]:
        return {name: value for name, value in compared(tool, arguments).items() if not is_id(value, name)}

    unexplained = [rule.says for rule in tool.refuses if rule.when is None]
    asked = values(step.arguments)
    calls = (entry.action for entry in history.by_tool.get(step.tool, ()))
    alike = [call for call in calls if same(values(call.arguments), asked)] if asked and unexplained else []
    return bool(alike) and all(
        call.refused and any(results.fits(says, call.value) for says in unexplained) for call in alike
    )


def _was_declined_alike(tool: ToolRules, expect: Expectation) -> bool:
    errors = Wording("\n".join(jsontext.dumps(rule.says) for rule in tool.refuses if rule.when is None))
    refusals = (fact for answer in expect.answers for fact in answer.tell if fact.stance == "refusal")
    return any(errors.words(fact.words) or any(map(errors.count, fact.any_of)) for fact in refusals)


def _refuses_repeats(tool: ToolRules) -> bool:
    """A rule can tell a repeat by itself only if what the first call did to the record is known."""
    marks = tool.sets or tool.appends or tool.deletes
    return any(
        (rule.when is None or not marks) and _DONE_BEFORE.search(jsontext.dumps(rule.says))
        for rule in tool.refuses
    )


def _repeats(tool: ToolRules, step: Step, earlier: Step) -> bool:
    if step.tool != earlier.tool:
        return False
    one, other = (address_of(tool, Scope({"args": each.arguments})) for each in (step, earlier))
    return one == other if one else same(compared(tool, step.arguments), compared(tool, earlier.arguments))


def is_beyond_rules(
    rules: Rules, evidence: Evidence, recorded: Callable[[], list[Place]], place: Place
) -> bool:
    """`recorded` gives the places that the recording's own writes change, with or without a rule."""
    if place[0] == LOG or any(diff.overlap(place, ruled) for ruled in _ruled(rules)):
        return False
    writes = (s for s in evidence.steps if rules.kind(s.tool) == "write" and not s.refused)
    acted = any(_may_have_changed(rules, evidence, step, place) for step in writes)
    return acted and not any(diff.overlap(place, changed) for changed in recorded())


def _ruled(rules: Rules) -> Iterator[Place]:
    for tool in (tool for tool in rules.tools.values() if tool.kind == "write"):
        if isinstance(tool.creates, dict):
            yield from ((tool.collection or "", "*", name) for name in tool.creates)
        for effect in (tool, *tool.also):
            for path in (*effect.sets, *effect.appends):
                yield effect.collection or "", "*", *paths.parse(path)


def _may_have_changed(rules: Rules, evidence: Evidence, step: Step, place: Place) -> bool:
    """The write must name the record, and what it does to that field must not be known."""
    if step.source == "live" or not is_shallow(step.arguments):
        return False
    if len(place) < 2 or paths.get(evidence.start, place[:2]) is None:
        # No write could name a record that is yet to be made, but some rules can delete or make one.
        return not any(
            tool.collection == place[0] and (tool.deletes or tool.creates is not None)
            for tool in rules.tools.values()
        )
    tool = rules.tool(step.tool)
    if len(place) == 2 and any(t.collection == place[0] and t.deletes for t in rules.tools.values()):
        return False
    its_own = address_of(tool, Scope({"args": step.arguments})) == (place[0], str(place[1]))
    if its_own and tool.trusted and (tool.sets or tool.appends):
        return paths.get(evidence.start, place[:3]) is None
    return mentions(f"{jsontext.dumps(step.arguments)} {step.content}", place[1])
