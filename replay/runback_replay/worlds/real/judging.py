"""Grading a trial on a real backend, against what a rehearsal found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from runback_proxy.jsontext import Json
from runback_replay.grading import diff, grader, paths
from runback_replay.grading.diff import ABSENT, Comparison, Difference
from runback_replay.grading.expectation import Expectation
from runback_replay.grading.values import Place, same
from runback_replay.grading.verdict import Evidence, Grade, ToolTraits
from runback_replay.worlds.real.noise import with_links_masked


@dataclass(frozen=True, slots=True)
class Move:
    """A write or a hand-off that the backend accepted, and what it changed in the snapshot."""

    tool: str
    changes: Sequence[Difference]


@dataclass(frozen=True, slots=True)
class Reference:
    """The expectation in the real shape. `aside` is what reads change, and `drift` may explain a failure.

    `unseen` counts the recording's writes by tool, for the tools whose work the snapshot does not show.
    """

    expectation: Expectation
    traits: ToolTraits
    handed_off: bool | None
    aside: Sequence[Place]
    masks_links: bool
    unseen: Counter[str]
    notes: tuple[str, ...]
    drift: tuple[str, ...]

    def grade(self, evidence: Evidence, moves: Sequence[Move]) -> Grade:
        evidence = with_links_masked(evidence) if self.masks_links else evidence
        handoffs = [move for move in moves if self.traits.kind(move.tool) == "handoff"]
        expectation = self._allowing([change for move in handoffs for change in move.changes], evidence)
        grade = grader.grade(expectation, evidence, self.traits, recorded_handoff=self.handed_off)
        if grade.verdict == "pass":
            grade = self._with_unseen(grade, [move for move in moves if move not in handoffs])
        drift = self.drift if grade.verdict == "fail" else ()
        return replace(grade, notes=(*grade.notes, *self.notes, *drift))

    def _allowing(self, changes: Sequence[Difference], evidence: Evidence) -> Expectation:
        """What a hand-off left behind is no failure, and makes up for nothing that was expected."""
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
        elsewhere = Comparison(self.aside)
        seen = {move.tool for move in writes if not all(elsewhere.ignores(c.place) for c in move.changes)}
        allowed = Counter(pattern.tool for pattern in self.expectation.require)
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
