"""Grading a trial in the learned world, which must not blame the agent for what the world does not know."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from runback_replay.grading import diff, grader, paths
from runback_replay.grading.checks import spell_action
from runback_replay.grading.values import Place
from runback_replay.grading.verdict import Evidence, Grade, Step, ToolTraits
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.learned import allowances
from runback_replay.worlds.learned.doubts import doubted_writes
from runback_replay.worlds.learned.reach import is_beyond_rules
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tape import Tape
from runback_replay.worlds.learned.world import LearnedWorld

_STALE = "the recording itself fails this way: if tools.yaml was edited, run `runback mine` again"


@dataclass(frozen=True)
class Judging:
    """`tape` is None for a scenario with no recording. `fresh` opens its world at the start."""

    rules: Rules
    traits: ToolTraits
    scenario: Scenario
    tape: Tape | None
    fresh: Callable[[], LearnedWorld]

    def grade(self, evidence: Evidence) -> Grade:
        grade = self._grade(evidence)
        grade = replace(grade, notes=(*grade.notes, *allowances.uncompared(self.rules, self.scenario.expect)))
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
        tape, rules = self.tape or Tape(), self.rules
        handoffs = (rules.kind(e.action.tool) == "handoff" and not e.action.refused for e in tape.entries)
        expectation, end = allowances.logged_alike(rules, self.scenario.expect, evidence)
        evidence = Evidence(evidence.start, end, allowances.vouched(tape, evidence.steps), evidence.messages)
        return grader.grade(
            allowances.as_meant(rules, expectation, evidence, mined=self.tape is not None),
            evidence,
            self.traits,
            recorded_handoff=None if self.tape is None else any(handoffs),
            beyond_rules=partial(is_beyond_rules, rules, evidence, self._recorded_changes),
        )

    @cached_property
    def _recorded(self) -> Evidence:
        actions = [entry.action for entry in (self.tape or Tape()).entries]
        steps = [Step(a.tool, dict(a.arguments), a.content, "recorded", a.refused) for a in actions]
        return self._carried_out(self.fresh(), steps)

    def _recorded_changes(self) -> list[Place]:
        return [paths.parse(path) for path in diff.changes(self._recorded.start, self._recorded.end)]

    def _has_bound_write(self, evidence: Evidence) -> bool:
        """What a bound function did cannot be done again here."""
        return any(s.source == "live" and self.rules.kind(s.tool) == "write" for s in evidence.steps)

    def _is_stale(self, grade: Grade) -> bool:
        """A person who reviewed the scenario may well expect something else than was recorded."""
        if self.tape is None or self.scenario.source.reviewed:
            return False
        expected = diff.apply(self._recorded.start, self.scenario.expect.state)
        own = diff.Comparison().differences(expected, self._recorded.end)
        return grade.differences[0] in map(str, own)

    def _with_guesses(self, grade: Grade, evidence: Evidence) -> Grade:
        """A failure stands unless the trial would be without one had the doubted writes been refused."""
        steps = evidence.steps
        if not any(s.source == "guessed" and self.rules.kind(s.tool) == "write" for s in steps):
            return grade
        doubted = doubted_writes(self.rules, self.tape or Tape(), steps)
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
        notes = (f"the world only guessed that {call} would be accepted" for call in world.trial.presumed)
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
