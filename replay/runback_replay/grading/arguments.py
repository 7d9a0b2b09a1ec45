"""`expect.arguments`: the arguments that may differ from the recorded ones, and what free text must hold."""

import re
from collections.abc import Iterator, Sequence

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import UNSPACED, Place, is_timestamp, leaves, same, show
from runback_replay.basics.verdict import Evidence, Step
from runback_replay.grading import dictation
from runback_replay.grading.checks import Finding, includes
from runback_replay.grading.diff import ABSENT, Difference
from runback_replay.grading.told import was_told
from runback_replay.specs.expectation import LOG, ActionPattern, ArgumentRule, Freedom

_ENDS_A_LINK = rf"\s<>\"'`\\{UNSPACED}\u3000-\u303f\uff00-\uffef"
LINK = re.compile(rf"(?:https?://|www\.)[^{_ENDS_A_LINK}]*[^{_ENDS_A_LINK}.,;:!?)\]}}*]", re.IGNORECASE)


def applies(rule: ArgumentRule, tool: str, arguments: JsonObject) -> bool:
    return tool == rule.tool and includes(arguments, rule.where)


def is_blank(value: object) -> bool:
    return value is None or value in ("", [], {})


def _is_among(value: Json, choices: Sequence[Json]) -> bool:
    """A list, such as of tags, may hold any of the choices."""
    if is_blank(value):
        return None in choices
    items = value if isinstance(value, list) else [value]
    return all(any(same(item, choice) for choice in choices) for item in items)


def _plain(text: str) -> str:
    return "".join(text.casefold().split()).rstrip(".")


def _is_within(freedom: Freedom, recorded: Json, given: Json) -> bool:
    if freedom == "same day":
        return is_timestamp(recorded) and is_timestamp(given) and recorded[:10] == given[:10]
    if freedom == "same words":
        return isinstance(recorded, str) and isinstance(given, str) and _plain(recorded) == _plain(given)
    return True


def is_default(rule: ArgumentRule, name: str, value: Json) -> bool:
    if name not in rule.defaults:
        return False
    default = rule.defaults[name]
    if isinstance(value, list) and isinstance(default, list):
        return same(sorted(value, key=str), sorted(default, key=str))
    return value is None or same(value, default)


def accepts(rule: ArgumentRule, name: str, recorded: Json, given: Json) -> bool:
    """Whether the rule lets `given` stand for the recorded value. None is an argument that was left out."""
    return (
        (name in rule.free and _is_within(rule.free[name], recorded, given))
        or (name in rule.choices and _is_among(given, rule.choices[name]))
        or (is_default(rule, name, recorded) and is_default(rule, name, given))
    )


def stands_for(rules: Sequence[ArgumentRule], tool: str, recorded: JsonObject, given: JsonObject) -> bool:
    """Whether a call differs from a recorded one only as the rules allow."""
    fitting = [rule for rule in rules if applies(rule, tool, recorded)]
    pairs = ((name, recorded.get(name), given.get(name)) for name in {*recorded, *given})
    return all(same(*pair) or any(accepts(rule, name, *pair) for rule in fitting) for name, *pair in pairs)


def as_called(rules: Sequence[ArgumentRule], call: ActionPattern, steps: Sequence[Step]) -> ActionPattern:
    """A recorded call that a trial must repeat, with the trial's own choices where the rules allow them."""
    fitting = [rule for rule in rules if applies(rule, call.tool, call.arguments)]
    names = {*call.arguments, *(name for rule in fitting for name in rule.defaults)}
    for step in (step for step in steps if fitting and step.tool == call.tool and not step.refused):
        given = {name: value for name, value in step.arguments.items() if name in names}
        if stands_for(fitting, call.tool, call.arguments, given):
            return ActionPattern(tool=call.tool, arguments=given)
    defaults = {name: value for rule in fitting for name, value in rule.defaults.items()}
    return ActionPattern(tool=call.tool, arguments=defaults | call.arguments)


class Leeway:
    """Tells which differences in a state are only the marks of arguments that the agent was free to choose.

    It goes by the values, and so needs to know nothing of how a backend stores them.
    """

    def __init__(self, rules: Sequence[ArgumentRule], evidence: Evidence) -> None:
        self._end = evidence.end
        self._calls = [(rule, step.arguments) for rule in rules for _, step in _calls(rule, evidence.steps)]

    def excuses(self, difference: Difference) -> bool:
        return any(
            _is_mark_of(difference, rule, name, arguments) and self._is_about(rule, difference.place)
            for rule, arguments in self._calls
            for name in (*rule.free, *rule.choices)
        )

    def _is_about(self, rule: ArgumentRule, place: Place) -> bool:
        """With several calls of a tool, the place must be in a record that shows which call made it."""
        if place[0] == LOG and place[1:2] != (rule.tool,):
            return False
        around = {str(part) for part in place}
        for length in range(1, len(place)):
            holder = paths.get(self._end, place[:length])
            for value in holder.values() if isinstance(holder, dict) else ():
                items = value if isinstance(value, list) else [value]
                around.update(str(item) for item in items if not isinstance(item, (dict, list)))
        return all(str(leaf) in around for _, leaf in leaves(rule.where))


def _is_mark_of(difference: Difference, rule: ArgumentRule, name: str, arguments: JsonObject) -> bool:
    given = arguments.get(name)
    expected, got = (None if value == ABSENT else value for value in (difference.expected, difference.got))
    named = name in difference.place[2:]
    values = [given, *(leaf for _, leaf in leaves(given))]
    # Under the argument's own name, anything may stand for an argument that was left out.
    shown = any(same(got, value) for value in values) or (named and (got is None or is_blank(given)))
    if name in rule.choices:
        choices = rule.choices[name]
        known = named or (None not in (expected, got) and _is_among(expected, choices))
        return shown and known and _is_among(given, choices)
    freedom = rule.free[name]
    if freedom == "same day":
        # A backend may work out the end from the start, which cannot be told from a time that is demanded.
        all_free = all(key in rule.free for key, value in arguments.items() if is_timestamp(value))
        is_given = all_free or str(got)[11:16] == str(given)[11:16]
        return is_given and _is_within(freedom, expected, got) and _is_within(freedom, got, given)
    if freedom == "same words":
        return _is_within(freedom, expected, got) and _plain(str(given)) in _plain(str(got))
    is_wording = isinstance(given, str) and bool(given.strip()) and isinstance(expected, str)
    return shown and (named or (is_wording and got == given))


def _calls(rule: ArgumentRule, steps: Sequence[Step]) -> list[tuple[int, Step]]:
    return [(i, s) for i, s in enumerate(steps) if not s.refused and applies(rule, s.tool, s.arguments)]


def holds(text: str, value: str | int | float) -> bool:
    """A link must be exact. A number may be written in any usual way, and text in any case and spacing."""
    if not isinstance(value, str):
        return was_told(value, text)
    if LINK.fullmatch(value):
        return value.rstrip("/") in (link.rstrip("/") for link in LINK.findall(text))
    return dictation.has_words(text, value)


def text_of(arguments: JsonObject) -> str:
    return "\n".join(leaf for _, leaf in leaves(arguments) if isinstance(leaf, str))


def check_texts(rules: Sequence[ArgumentRule], evidence: Evidence) -> Iterator[Finding]:
    """One call must meet all of a rule. That there is no such call at all is for the state to show."""
    said = [message.text for message in evidence.messages if message.role == "user"]
    for rule in rules:
        faults = [list(_faults(rule, index, step, said)) for index, step in _calls(rule, evidence.steps)]
        yield from min(faults, key=len, default=[])


def _faults(rule: ArgumentRule, index: int, step: Step, said: Sequence[str]) -> Iterator[Finding]:
    for name, wanted in rule.dictated.items():
        given = step.arguments.get(name)
        if not (isinstance(given, str) and dictation.says(given, wanted)):
            got = "nothing" if given is None else show(given)
            text = f"{rule.tool}.{name}: expected the dictated {show(wanted)}, got {got}"
            # A model that plays the customer may have put it in other words.
            unsure = bool(said) and not dictation.was_dictated(wanted, said)
            text += ", but this trial's customer never dictated it" if unsure else ""
            yield Finding(text, "wrong argument", index, unsure, tool=rule.tool, argument=name)
    written = text_of(step.arguments)
    for value in rule.contains:
        if not holds(written, value):
            text = f"{rule.tool}: expected its text to contain {show(value)}, got {show(step.arguments)}"
            yield Finding(text, "wrong argument", index, tool=rule.tool)
