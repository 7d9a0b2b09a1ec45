"""A trial passes if it ends as its scenario expects, or as one of `expect.alternatives` does."""

from collections.abc import Iterable

from msgspec.structs import replace

from runback_replay.basics.verdict import Grade


def best_grade(own: Grade, others: Iterable[tuple[int, Grade]]) -> Grade:
    """`others` has each alternative's position and the grade against it, and is read only as needed."""
    best = own
    for index, grade in others if own.verdict != "pass" else ():
        note = f"graded against alternatives[{index}], another way to do this task"
        if grade.verdict == "pass":
            return replace(grade, notes=(*grade.notes, note))
        if grade.verdict == "inconclusive" and best.verdict == "fail":
            best = replace(grade, notes=(*grade.notes, note))
    return best
