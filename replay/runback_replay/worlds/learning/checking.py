"""Whether the traffic bears a tool's rules out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from runback_replay.grading import paths
from runback_replay.grading.diff import ABSENT
from runback_replay.grading.values import same
from runback_replay.worlds.learned import effects, templates
from runback_replay.worlds.learned.expressions import Guess, Scope
from runback_replay.worlds.learned.invented import Inventor
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learning.cases import ENOUGH
from runback_replay.worlds.learning.examples import Example


def is_borne_out(tool: ToolRules, examples: Sequence[Example]) -> bool:
    """The rules, as the world will run them, contradict no example, and enough different ones test them."""
    tested = set()
    for example in examples:
        inventor, actual, entry = Inventor(None), example.case.value, example.entry
        scope = example.case.scope.with_names(new_id=inventor.new_id, now=inventor.now)
        if any(rule.when and not rule.guess and scope.holds(rule.when) for rule in tool.refuses):
            return False
        if tool.kind == "write" and tool.key:
            after = predicted_record(tool, scope)
            if after is None:
                continue
            seen = entry.made[1] if entry.made and tool.creates is not None else entry.after
            if seen is not None and not _agrees(after, seen, inventor):
                return False
            scope = scope.with_names(after=after)
        elif tool.lists:
            scope = scope.with_names(records=[item for _, item in paths.select(actual, tool.place or ())])
        elif tool.place is not None and tool.key is None:
            scope = scope.with_names(record=paths.get(actual, tool.place))
        if tool.answer is not None and not _agrees(templates.fill(tool.answer, scope), actual, inventor):
            return False
        if tool.kind != "write" or not tool.key or entry.after is not None or entry.made or tool.deletes:
            tested.add(
                entry.address
                if tool.kind == "write" and tool.creates is None and tool.key
                else entry.action.call
            )
    return len(tested) >= ENOUGH or (tool.kind in ("handoff", "echo") and len(tested) >= 2)


def predicted_record(tool: ToolRules, scope: Scope) -> Any:
    if tool.creates is not None:
        return templates.fill(tool.creates, scope)
    return effects.applied(tool, scope.names["record"], scope) if "record" in scope.names else None


def _agrees(predicted: Any, actual: Any, inventor: Inventor) -> bool:
    """Whether all that a rule is sure of is so."""
    if isinstance(predicted, dict) and isinstance(actual, dict):
        return actual.keys() <= predicted.keys() and all(
            _agrees(item, actual.get(key, ABSENT), inventor) for key, item in predicted.items()
        )
    if isinstance(predicted, list) and isinstance(actual, list):
        if any(isinstance(item, Guess) for item in predicted):
            return True
        return len(predicted) == len(actual) and all(
            map(partial(_agrees, inventor=inventor), predicted, actual)
        )
    return isinstance(predicted, Guess) or same(predicted, actual) or inventor.is_new(predicted)
