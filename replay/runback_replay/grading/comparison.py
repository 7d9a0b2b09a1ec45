"""The grader's comparison of an end state, path by path, as people are shown it."""

from collections.abc import Iterator, Sequence
from typing import get_args

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, same, show
from runback_replay.basics.verdict import Compared, Evidence, Standing
from runback_replay.grading import checks
from runback_replay.grading.checks import Finding
from runback_replay.grading.diff import ABSENT, UNKNOWN, Differ, Difference, describe, overlap
from runback_replay.specs.expectation import Expectation

_LONGEST_VALUE = 400


def comparison(
    expectation: Expectation,
    evidence: Evidence,
    differences: Sequence[Difference],
    findings: Sequence[Finding],
) -> tuple[Compared, ...]:
    """`differences` are all that the grader met, with those that it waived. What is wrong comes first.

    Nothing is judged afresh here: a row's standing is read from the differences and the findings.
    """
    rows = [
        *_of_differences(expectation, evidence, differences, findings),
        *_of_assertions(expectation, evidence, findings),
    ]
    for path, value in expectation.state.items():
        if not any(overlap(paths.parse(path), found.place) for found in differences):
            rows.append(Compared(path, spell(value), spell(value), "holds"))
    return tuple(sorted(rows, key=lambda row: get_args(Standing).index(row.standing)))


def spell(value: Json) -> str:
    return describe(value) if value in (ABSENT, UNKNOWN) else show(value, _LONGEST_VALUE)


def _of_differences(
    expectation: Expectation,
    evidence: Evidence,
    differences: Sequence[Difference],
    findings: Sequence[Finding],
) -> Iterator[Compared]:
    asserted = Differ([paths.parse(assertion.path) for assertion in expectation.assertions])
    is_unsure = {finding.place: finding.unsure for finding in findings}
    for found in differences:
        if found.waived == "ignored":
            # A whole collection may be ignored, of which one field changed.
            inner = Differ().differences(found.expected, found.got, found.place)
            yield from (_row(each, evidence, "ignored") for each in inner if not asserted.ignores(each.place))
        elif found.waived or found.place not in is_unsure:
            yield _row(found, evidence, "allowed")
        else:
            yield _row(found, evidence, "unsure" if is_unsure[found.place] else "differs")


def _row(found: Difference, evidence: Evidence, standing: Standing) -> Compared:
    expected, got = (_beside_start(value, found.place, evidence) for value in (found.expected, found.got))
    return Compared(paths.spell(found.place), expected, got, standing)


def _beside_start(value: Json, place: Place, evidence: Evidence) -> str:
    is_unchanged = value != ABSENT and same(value, paths.get(evidence.start, place, ABSENT))
    return spell(value) + " (unchanged)" * is_unchanged


def _of_assertions(
    expectation: Expectation, evidence: Evidence, findings: Sequence[Finding]
) -> Iterator[Compared]:
    for assertion in expectation.assertions:
        failed = {finding.place for finding in checks.check_assertion(assertion, evidence)}
        for place, value in checks.tested(assertion, evidence) or [(paths.parse(assertion.path), ABSENT)]:
            is_sure = any(finding.place == place and not finding.unsure for finding in findings)
            standing: Standing = "holds" if place not in failed else "differs" if is_sure else "unsure"
            got = _beside_start(value, place, evidence)
            yield Compared(paths.spell(place), checks.spell_tests(assertion), got, standing)
