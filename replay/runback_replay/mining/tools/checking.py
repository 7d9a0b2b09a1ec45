"""Whether the traffic bears a write's rules out, and so which of its fields and arguments are graded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_number, leaves, same
from runback_replay.grading.diff import ABSENT, UNKNOWN, Differ
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.mining.tools.examples import Example
from runback_replay.worlds.learned import expressions, templates, writes
from runback_replay.worlds.learned.expressions import Guess, Scope
from runback_replay.worlds.learned.invented import Inventor
from runback_replay.worlds.learned.recorded import compared
from runback_replay.worlds.learned.rules import ToolRules

# The examples that are enough for a tool that only acknowledges. A route may have no arguments to vary.
_FEWER = {"handoff": 2, "echo": 2, "routing": 1}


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
    return len(tested) >= _FEWER.get(tool.kind, ENOUGH)


def predicted_record(tool: ToolRules, scope: Scope) -> Any:
    if tool.creates is not None:
        return templates.fill(tool.creates, scope)
    return writes.applied(tool, scope.names["record"], scope) if "record" in scope.names else None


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


def uncompared(tool: ToolRules) -> Iterator[Place]:
    """The places where the tool puts an id or a time of its own making, or free text."""

    def search(made: Any, place: Place) -> Iterator[Place]:
        if isinstance(made, dict) and "$make" in made:
            yield from search(made["$make"], (*place, "*"))
        elif isinstance(made, (dict, list)):
            for key, item in made.items() if isinstance(made, dict) else [("*", item) for item in made]:
                yield from search(item, (*place, key))
        elif invents(made) or not templates.arguments_in(made).isdisjoint(tool.free_text):
            yield place

    yield from search(tool.creates, (tool.collection or "", "*"))
    if tool.creates is not None and tool.key and tool.key.startswith("after."):
        yield tool.collection or "", "*", tool.key.removeprefix("after.")
    for effect in (tool, *tool.also):
        for path, made in (effect.sets | effect.appends).items():
            yield from search(made, (effect.collection or "", "*", *paths.parse(path)))


def invents(made: Any) -> bool:
    return any("new_id(" in expression or "now(" in expression for expression in templates.holes(made))


def unordered(tool: ToolRules) -> Iterator[Place]:
    """The lists that the tool adds to, or sets to a list of ids."""
    for effect in (tool, *tool.also):
        texts = {path: made for path, made in effect.sets.items() if isinstance(made, str)}
        sets = [path for path, made in texts.items() if templates.arguments_in(made) & set(tool.unordered)]
        # Two lists that pair up, such as old and new items, keep their meaning only in order.
        sets = [path for path in sets if len(sets) == 1 or "sorted(" in texts[path]]
        yield from ((effect.collection or "", "*", *paths.parse(path)) for path in (*effect.appends, *sets))


def hidden(tool: ToolRules, examples: Sequence[Example], comparison: Differ) -> dict[str, Any]:
    """`logged` and `ignored`: what of the arguments can be changed without the graded record changing."""
    usable = [e for e in examples if tool.creates is not None or e.entry.before is not None][:60]
    if not tool.key or not usable:
        return {}

    def graded(example: Example, arguments: Any) -> Any:
        inventor = Inventor(None)
        scope = example.case.scope.with_names(args=arguments, new_id=inventor.new_id, now=inventor.now)
        return templates.shown(predicted_record(tool, scope), graded=True)

    def differs(old: Any, new: Any) -> bool:
        found = comparison.differences(old, new, (tool.collection or "", "*"))
        return any(UNKNOWN not in (difference.expected, difference.got) for difference in found)

    plain = [graded(example, example.entry.action.arguments) for example in usable]
    if not tool.deletes and not any(map(differs, (example.entry.before for example in usable), plain)):
        return {}
    shows: dict[Place, dict[int, bool]] = defaultdict(dict)
    for number, example in enumerate(usable):
        arguments = example.entry.action.arguments
        for at, leaf in leaves({name: arguments[name] for name in compared(tool, arguments)}):
            seen = shows[tuple("*" if isinstance(part, int) else part for part in at)]
            is_key = tool.key == expressions.spell("args", at)
            altered = is_key or differs(
                plain[number], graded(example, paths.put(arguments, at, _other(leaf)))
            )
            seen[number] = seen.get(number, True) and altered
    # Models may pass an item with more of the fields that they read, which the backend fills in anyway.
    filled = {place[-1] for record in plain for place, _ in leaves(record) if place}
    rare = [at for at, seen in shows.items() if 2 * len(seen) < len(usable) and not any(seen.values())]
    stray = [at for at in rare if "*" in at and at[-1] in filled]
    logged = {str(at[0]): None for at, seen in shows.items() if at not in stray and not all(seen.values())}
    return {"logged": list(logged), "ignored": [paths.spell(at) for at in stray]}


def _other(value: Any) -> Any:
    return (not value) if isinstance(value, bool) else value + 1 if is_number(value) else f"{value}~"
