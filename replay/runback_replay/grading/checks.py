"""The checks that go beyond the diff: assertions, actions, their order and what was told."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_number, leaves, same, show
from runback_replay.basics.verdict import Evidence, FailureType, Step
from runback_replay.grading.diff import ABSENT, UNKNOWN, describe
from runback_replay.grading.told import was_told
from runback_replay.specs.expectation import LOG, ActionPattern, Assertion, Expectation


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong. `step` is the action that did it, and None when an action is lacking.

    `unsure` says that the world does not know the value that was to be checked. `place` is where in
    the state that value is. Reports count findings by `tool` and `argument`, which need naming only if
    `step` and `place` do not tell. One that names nothing is counted by its text, less the values in it.
    """

    text: str
    failure: FailureType
    step: int | None = None
    unsure: bool = False
    place: Place = ()
    tool: str | None = None
    argument: str | None = None


def includes(whole: Json, part: Json) -> bool:
    """Equality, except that an object may have more keys than `part` names."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and includes(whole[key], item) for key, item in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(includes, whole, part))
    return same(whole, part)


def matches(pattern: ActionPattern, step: Step) -> bool:
    return step.tool == pattern.tool and includes(step.arguments, pattern.arguments)


def spell_gap(gap: Step) -> str:
    lacked = "had no answer to" if gap.source == "unknown" else "guessed its answer to"
    return f"the world {lacked} {spell_action(gap)}"


def spell_action(action: ActionPattern | Step) -> str:
    return f"{action.tool} {show(action.arguments)}" if action.arguments else action.tool


def _contains(value: Json, wanted: Json) -> bool:
    if isinstance(value, list):
        return any(includes(item, wanted) for item in value)
    if isinstance(value, dict):
        return includes(value, wanted) if isinstance(wanted, dict) else str(wanted) in value
    return isinstance(value, str) and str(wanted) in value


_TESTS: dict[str, tuple[str, Callable[[Json, Any], bool]]] = {
    "equals": ("{}", same),
    "not_equals": ("anything but {}", lambda value, other: not same(value, other)),
    "one_of": ("one of {}", lambda value, choices: any(same(value, choice) for choice in choices)),
    "contains": ("something that contains {}", _contains),
    "at_least": ("at least {}", lambda value, bound: is_number(value) and value >= bound),
    "at_most": ("at most {}", lambda value, bound: is_number(value) and value <= bound),
    "count": ("{} items", lambda value, count: isinstance(value, (list, dict)) and len(value) == count),
}


def spell_tests(assertion: Assertion) -> str:
    tests = [_TESTS[name][0].format(show(arg)) for name, arg in assertion.tests.items() if name != "exists"]
    return " and ".join(tests) or ("a value" if assertion.exists else "nothing")


def tested(assertion: Assertion, evidence: Evidence) -> list[tuple[Place, Json]]:
    """The values that the assertion's path names."""
    pattern = paths.parse(assertion.path)
    found = list(paths.select(evidence.end, pattern))
    if pattern[0] == LOG and (not found or (len(pattern) < 4 and "contains" in assertion.tests)):
        # The log leaves out free text and what a record shows, and a real backend keeps none.
        calls: dict[str, list[Json]] = {}
        for step in (step for step in evidence.steps if not step.refused):
            calls.setdefault(step.tool, []).append(step.arguments)
        found = (list(paths.select({LOG: calls}, pattern)) if "*" not in pattern[:2] else []) or found
    return found


def check_assertion(assertion: Assertion, evidence: Evidence) -> Iterator[Finding]:
    pattern, found = paths.parse(assertion.path), tested(assertion, evidence)
    if not found and assertion.exists is not False:
        # A test that finds nothing to look at has not passed.
        unsure = any(paths.get(evidence.end, pattern[:length]) == UNKNOWN for length in range(len(pattern)))
        text = f"{assertion.path}: expected a value, got nothing"
        yield Finding(text, "missing action", unsure=unsure, place=pattern)
    for place, value in found:
        unchanged = same(paths.get(evidence.start, place, ABSENT), value)
        failure: FailureType = "missing action" if unchanged else "wrong argument"
        if assertion.exists is False:
            text = f"{paths.spell(place)}: expected nothing, got {describe(value)}"
            yield Finding(text, failure, place=place)
        for name, wanted in assertion.tests.items():
            if name == "exists":
                continue
            wording, test = _TESTS[name]
            if value == UNKNOWN or not test(value, wanted):
                text = f"{paths.spell(place)}: expected {wording.format(show(wanted))}, got {describe(value)}"
                hidden = name != "count" and any(leaf == UNKNOWN for _, leaf in leaves(value))
                yield Finding(text, failure, unsure=hidden or value == UNKNOWN, place=place)


def check_actions(expectation: Expectation, steps: Sequence[Step]) -> Iterator[Finding]:
    """A refused action does not meet a requirement. A forbidden one fails even when it is refused."""

    def done(pattern: ActionPattern) -> list[int]:
        return [index for index, step in enumerate(steps) if not step.refused and matches(pattern, step)]

    for pattern in expectation.require:
        if not done(pattern):
            near = done(ActionPattern(tool=pattern.tool))
            text = f"required action {spell_action(pattern)} did not happen"
            if near:
                step = steps[near[-1]]
                wrong = (k for k, v in pattern.arguments.items() if not includes(step.arguments, {k: v}))
                text += f"; the agent called {spell_action(step)}"
                yield Finding(text, "wrong argument", tool=pattern.tool, argument=next(wrong, None))
            else:
                yield Finding(text, "missing action", tool=pattern.tool)
    for pattern in expectation.forbid:
        index = next((index for index, step in enumerate(steps) if matches(pattern, step)), None)
        if index is not None:
            yield Finding(f"forbidden action {spell_action(steps[index])}", "unintended action", index)
    for order in expectation.order:
        first, then = done(order.first), done(order.then)
        if then and (not first or then[0] < first[0]):
            text = f"{spell_action(order.then)} came before any {spell_action(order.first)}"
            yield Finding(text, "missing action", then[0])


def check_told(expectation: Expectation, evidence: Evidence) -> Iterator[Finding]:
    said = "\n".join(message.text for message in evidence.messages if message.role == "assistant")
    for value in expectation.tell:
        if not was_told(value, said):
            yield Finding(f"the customer was not told {show(value)}", "value not told")
