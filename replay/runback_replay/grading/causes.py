"""The cause of a verdict with the ids left out, so that trials which went wrong alike can be counted."""

import re
from collections.abc import Sequence

from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.basics.verdict import Cause, Grade, Step
from runback_replay.grading.answers import UNCLEAR
from runback_replay.grading.checks import Finding

# Where the learned world lists the writes that show in no record.
_WRITES = "writes"
_FIELD_NAME = re.compile(r"[^\W\d]{2}(?:[^\W\d]|-)*\d?|[a-z]")
# A reason may have been cut short inside a value.
_VALUE = re.compile(
    r'[{\[].*[}\]]|[{\[].*|"(?:[^"\\]|\\.)*"?|“[^”]*”?|(?<!\w)\'[^\']*\'|[^\s,;:()]*[\d@](?:\S*[^\s,;:().])?'
)
_STATUS = re.compile(r"[45]\d\d")
_AFTERTHOUGHT = re.compile(r" \(and \d+ more\).*|; .*|,? which may be why .*")
_LONGEST = 120

# How Runback 0.1 and τ-bench's checks word their reasons, which come with no cause.
_GAP = re.compile(r"the world (had no answer|guessed its answer) to (\S+?),? ")
_ACTION = re.compile(r"(?:required|forbidden) action (\S+)|(\S+) \{.*\} was never called")
_DIFFERENCE = re.compile(r"(.+?): expected ")


def of_finding(finding: Finding, steps: Sequence[Step], *, certain: bool = True) -> Cause:
    """A finding that is not `certain` is about a value that the world does not know."""
    tool, field = _located(finding.place)
    if finding.step is not None and finding.failure in ("wrong argument", "unintended action"):
        tool = tool or steps[finding.step].tool
    tool, field = finding.tool or tool, finding.argument or field
    if finding.text.startswith(UNCLEAR):
        return Cause("inconclusive", "an answer in other words, which takes a judge or a person to read")
    if not (tool or field):
        return Cause("fail" if certain else "inconclusive", without_values(finding.text))
    if not certain:
        return Cause("inconclusive", "unknown value", tool, field)
    return Cause("fail", finding.failure, tool, field)


def of_gap(step: Step) -> Cause:
    return Cause("inconclusive", "no answer" if step.source == "unknown" else "guessed answer", step.tool)


def of_grade(grade: Grade) -> Cause:
    """The grader's own, unless something overruled it: a step limit, a customer who strayed, or a person."""
    leads = bool(grade.differences) and grade.differences[0] in grade.reason
    if grade.cause and grade.cause.verdict == grade.verdict and leads:
        return grade.cause
    if grade.verdict == "inconclusive" and (gap := _GAP.match(grade.reason)):
        return Cause(grade.verdict, "no answer" if gap[1] == "had no answer" else "guessed answer", gap[2])
    if leads and (grade.verdict == "fail" or grade.reason.startswith(grade.differences[0])):
        tool, field = _named_in(grade.differences[0])
        if tool or field:
            return Cause(grade.verdict, grade.failure or "unknown value", tool, field)
    return Cause(grade.verdict, without_values(grade.reason, statuses=grade.verdict == "error"))


def without_values(text: str, *, statuses: bool = False) -> str:
    """Its first clause, with … for each id, number and quotation. `statuses` keeps those of HTTP."""

    def blank(value: re.Match[str]) -> str:
        return value[0] if statuses and _STATUS.fullmatch(value[0]) else "…"

    line = _AFTERTHOUGHT.sub("", " ".join(text[:2000].split()))
    line = re.sub(r"…(?:[ ,]*…)+", "…", _VALUE.sub(blank, line)).rstrip(".")
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST].rstrip('… ')}…"


def _named_in(difference: str) -> tuple[str | None, str | None]:
    if action := _ACTION.match(difference):
        return action[1] or action[2], None
    if found := _DIFFERENCE.match(difference):
        try:
            return _located(paths.parse(found[1]))
        except ValueError:
            pass
    return None, None


def _located(place: Place) -> tuple[str | None, str | None]:
    """The tool and the field that a place names. A record's key comes second, whatever it looks like."""
    general = [part if _FIELD_NAME.fullmatch(str(part)) else "*" for part in place]
    if place[:1] == (_WRITES,) and len(place) > 1:
        return str(place[1]), paths.spell(tuple(general[3:])) or None
    return None, paths.spell((*place[:1], *["*"] * (len(place) > 1), *general[2:])) or None
