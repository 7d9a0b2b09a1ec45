"""One tool's rules: what it does, what it answers, and whether the traffic bears them out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runback_replay.grading import paths
from runback_replay.grading.diff import ABSENT, UNKNOWN, Comparison
from runback_replay.grading.values import Place, is_number, leaves, same
from runback_replay.worlds.learned import effects, expressions, templates
from runback_replay.worlds.learned.expressions import Guess, Lookup, Scope, Unknown
from runback_replay.worlds.learned.invented import Inventor
from runback_replay.worlds.learned.recorded import compared
from runback_replay.worlds.learned.rows import ReadRows, finder
from runback_replay.worlds.learned.rules import Effect, Rules, ToolRules
from runback_replay.worlds.learned.tape import Address, Entry, Record, Reread, Tape, records_in
from runback_replay.worlds.learned.templates import hole
from runback_replay.worlds.learning import changes, synthesis
from runback_replay.worlds.learning.cases import ENOUGH, Case
from runback_replay.worlds.learning.layout import matching_fields
from runback_replay.worlds.learning.traffic import MOST_EXAMPLES


@dataclass(frozen=True, slots=True)
class Example:
    """A recorded action, with the scope that its rules would have had. The case's value is its result."""

    entry: Entry
    case: Case
    tape: Tape
    rereads: list[Reread]


def gather(rules: Rules, tapes: Sequence[Tape]) -> dict[str, list[Example]]:
    """Each tool's distinct examples, the newest first, and of two equal calls the one that shows more."""
    found: dict[str, dict[tuple[str, str], Example]] = defaultdict(dict)
    for tape in reversed(tapes):
        reads = ReadRows(tape.untouched_reads(rules))
        known: dict[Address, Record | None] = dict(tape.start)
        for entry in tape.entries:
            action = entry.action
            lookups = {name: Lookup(partial(_get, dict(known), name)) for name in rules.collections}
            names = {**lookups, "find": finder(reads), "args": action.arguments}
            record = entry.before if rules.kind(action.tool) == "write" else entry.after or entry.before
            record = record if record is not None or entry.history else known.get(entry.address or ("", ""))
            names |= {} if record is None else {"record": record}
            if rules.kind(action.tool) != "read" and not action.refused:
                inventor = Inventor(None)
                names |= {"new_id": inventor.new_id, "now": inventor.now}
            if entry.address and action.refused:
                names["key"] = Scope(names).value(rules.tool(action.tool).key or "null")
            rereads = [reread for reread in tape.rereads if reread.write is entry]
            example = Example(entry, Case(Scope(names), action.value, reads), tape, rereads)
            old = found[action.tool].setdefault((action.call, action.content), example)
            if _shows(example) > _shows(old):
                found[action.tool][action.call, action.content] = example
            if entry.address and entry.after is not None:
                known[entry.address] = entry.after
    return {tool: _bounded(list(examples.values())) for tool, examples in found.items()}


def _shows(example: Example) -> int:
    return (example.entry.before is not None) + (example.entry.after is not None) + bool(example.rereads)


def _bounded(examples: list[Example]) -> list[Example]:
    accepted = [example for example in examples if not example.entry.action.refused]
    refused = [example for example in examples if example.entry.action.refused]
    return sorted(accepted, key=lambda example: -_shows(example))[:MOST_EXAMPLES] + refused[:MOST_EXAMPLES]


def _get(known: dict[Address, Record | None], collection: str, key: object) -> Record:
    record = known.get((collection, str(key)))
    if record is None:
        raise Unknown
    return record


def learn_write(rules: Rules, tool: ToolRules, examples: Sequence[Example]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    seen = [example for example in examples if example.entry.after is not None]
    made = [(example, *example.entry.made) for example in examples if example.entry.made]
    key = rules.collections[made[0][1][0]].key if made and tool.place is None else None
    # A write that is aimed at one record and also makes another, as a refund does, keeps to the first.
    changed = {
        name
        for e in seen
        for name, old in (e.entry.before or {}).items()
        if not same(old, paths.get(e.entry.after, (name,)))
    }
    if key and all(isinstance(paths.get(e.entry.after, (name,)), list) for e in seen for name in changed):
        return _learn_maker(key, made[0][1][0], [e.case.about(record) for e, _, record in made], examples)
    if tool.key and tool.key.startswith("after") and seen:
        found["creates"] = synthesis.template([e.case.about(e.entry.after) for e in seen])
    elif tool.key and _deletes(examples):
        found["deletes"] = True
    elif tool.key:
        pairs = [e.case.about(e.entry.after) for e in seen if e.entry.before is not None]
        pairs = pairs or [case for example in examples for case in _glimpsed(rules, example)]
        found |= changes.learn_effect(pairs) if pairs else {}
    cases = [e.case.about(e.case.value, **_after(rules, tool, found, e)) for e in examples]
    # A call on a record that nobody had read can explain less, and must not spoil the rule for the others.
    informed = [case for case in cases if "record" in case.scope.names]
    found["answer"] = synthesis.template(informed if len(informed) >= min(ENOUGH, len(cases)) else cases)
    return found | {"also": list(_side_effects(examples))}


def _learn_maker(
    key: str, collection: str, records: Sequence[Case], examples: Sequence[Example]
) -> dict[str, Any]:
    """A write that answers with the id of a new record, which a later read showed."""

    def alone(case: Case, **names: Any) -> Case:
        kept = {name: value for name, value in case.scope.names.items() if name != "record"}
        return replace(case, scope=Scope(kept | names))

    answers = [alone(e.case, after=e.entry.made[1]) for e in examples if e.entry.made]
    return {
        "collection": collection,
        "key": expressions.spell("after", (key,)),
        "creates": synthesis.template([alone(case) for case in records]),
        "answer": synthesis.template(answers),
    }


def _after(rules: Rules, tool: ToolRules, found: dict[str, Any], example: Example) -> dict[str, Any]:
    """The record after a write, as it was seen, or else as the rules have it."""
    if example.entry.after is not None:
        return {"after": example.entry.after}
    if example.entry.before is None or tool.key is None:
        return {}
    ruled = tool.model_copy(update={key: found[key] for key in ("sets", "appends") if key in found})
    after = effects.applied(ruled, example.entry.before, example.case.scope)
    return {"after": after | next((record for _, record, _ in records_in(rules, example.entry.action)), {})}


def _glimpsed(rules: Rules, example: Example) -> Iterator[Case]:
    """Where nobody read the record again, the fields that the write itself reported."""
    before = example.entry.before
    for _, summary, _ in records_in(rules, example.entry.action) if before is not None else ():
        yield example.case.about({name: summary.get(name, old) for name, old in (before or {}).items()})


def _deletes(examples: Sequence[Example]) -> bool:
    """Whether the next thing heard of the record was always that it could not be read."""
    heard = []
    for example in examples:
        entries = example.tape.entries
        later = entries[next(i for i, entry in enumerate(entries) if entry is example.entry) + 1 :]
        heard += [
            e.action.refused
            for e in later
            if e.address == example.entry.address
            and len(e.action.arguments) == 1
            and e.action.tool != example.entry.action.tool
        ][:1]
    return bool(heard) and all(heard) and all(example.entry.after is None for example in examples)


def _side_effects(examples: Sequence[Example]) -> Iterator[dict[str, Any]]:
    """Changes to a second record, such as a new id in its owner's list. Only rules with no guess in them count."""
    cases: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for example in examples:
        for reread in example.rereads:
            key = next(
                (found for found, value in example.case.ids() if str(value) == reread.address[1]), None
            )
            names = {"other": reread.before} | ({"after": example.entry.after} if example.entry.after else {})
            if key:
                cases[reread.address[0], key].append(example.case.about(reread.after, **names))
    for (collection, key), found in cases.items():
        effect = changes.learn_effect(found, "other")
        if len(found) >= ENOUGH and any(effect.values()) and not synthesis.doubts(effect):
            yield {"collection": collection, "key": key, **effect}


def learn_read(rules: Rules, tool: ToolRules, examples: Sequence[Example]) -> dict[str, Any]:
    if tool.lists:
        return {"answer": _list_answer(tool.place or (), examples)}
    cases = [example.case for example in examples]
    if tool.key or tool.place is not None:
        if tool.key is None:
            cases = [case.about(case.value, record=paths.get(case.value, tool.place or ())) for case in cases]
        cases = [case for case in cases if "record" in case.scope.names]
        made = synthesis.template(cases) if cases else templates.NOT_KNOWN
        if tool.place is None and (synthesis.doubts(made) or "record" not in str(made)):
            return {"collection": None, "key": None}
        return {} if made == hole("record") else {"answer": made}
    if tool.kind == "read":
        return _finds_key(rules, examples)
    return {"answer": synthesis.template(cases)}


def _list_answer(place: Place, examples: Sequence[Example]) -> Any:
    outer = place[: place.index("*")]
    lists: list[Any] = [paths.get(example.case.value, outer) or [] for example in examples]
    names = list(next((item for items in lists for item in items), {}))
    each: dict[str, Any] = {
        "$each": "records",
        "$make": {name: hole(expressions.spell("item", (name,))) for name in names},
    }
    if not outer:
        return each
    made = synthesis.template(
        [e.case.about(e.case.value, records=items) for e, items in zip(examples, lists, strict=True)]
    )
    return paths.put(made, outer, each) if isinstance(made, dict) else None


def _finds_key(rules: Rules, examples: Sequence[Example]) -> dict[str, Any]:
    """A tool that answers with the key of the record whose fields its arguments give."""
    for name in rules.collections:
        found = []
        for example in examples:
            keys = [str(leaf) for _, leaf in leaves(example.case.value)][:5]
            for key in [key for key in keys if example.tape.start.get((name, key)) is not None][:1]:
                found.append((example, key, example.tape.start[name, key] or {}))
        where = matching_fields([(example.entry.action, record) for example, _, record in found])
        if found and len(where) == len({key for e in examples for key in e.entry.action.arguments}) > 0:
            keyed = rules.collections[name].key is not None
            cases = [
                e.case.about(e.case.value, record=r, **({} if keyed else {"key": k})) for e, k, r in found
            ]
            made = synthesis.template(cases)
            if not synthesis.doubts(made):
                return {"collection": name, "where": where, "answer": made}
    return {}


def agrees(predicted: Any, actual: Any, inventor: Inventor) -> bool:
    """Whether all that a rule is sure of is so."""
    if isinstance(predicted, dict) and isinstance(actual, dict):
        return actual.keys() <= predicted.keys() and all(
            agrees(item, actual.get(key, ABSENT), inventor) for key, item in predicted.items()
        )
    if isinstance(predicted, list) and isinstance(actual, list):
        if any(isinstance(item, Guess) for item in predicted):
            return True
        return len(predicted) == len(actual) and all(
            map(partial(agrees, inventor=inventor), predicted, actual)
        )
    return isinstance(predicted, Guess) or same(predicted, actual) or inventor.is_new(predicted)


def _predicted(tool: ToolRules, scope: Scope) -> Any:
    if tool.creates is not None:
        return templates.fill(tool.creates, scope)
    return effects.applied(tool, scope.names["record"], scope) if "record" in scope.names else None


def is_borne_out(tool: ToolRules, examples: Sequence[Example]) -> bool:
    """The rules, as the world will run them, contradict no example, and enough different ones test them."""
    tested = set()
    for example in examples:
        inventor, actual, entry = Inventor(None), example.case.value, example.entry
        scope = example.case.scope.with_names(new_id=inventor.new_id, now=inventor.now)
        if any(rule.when and not rule.guess and scope.holds(rule.when) for rule in tool.refuses):
            return False
        if tool.kind == "write" and tool.key:
            after = _predicted(tool, scope)
            if after is None:
                continue
            seen = entry.made[1] if entry.made and tool.creates is not None else entry.after
            if seen is not None and not agrees(after, seen, inventor):
                return False
            scope = scope.with_names(after=after)
        elif tool.lists:
            scope = scope.with_names(records=[item for _, item in paths.select(actual, tool.place or ())])
        elif tool.place is not None and tool.key is None:
            scope = scope.with_names(record=paths.get(actual, tool.place))
        if tool.answer is not None and not agrees(templates.fill(tool.answer, scope), actual, inventor):
            return False
        if tool.kind != "write" or not tool.key or entry.after is not None or entry.made or tool.deletes:
            tested.add(
                entry.address
                if tool.kind == "write" and tool.creates is None and tool.key
                else entry.action.call
            )
    return len(tested) >= ENOUGH or (tool.kind in ("handoff", "echo") and len(tested) >= 2)


def uncompared(tool: ToolRules) -> Iterator[Place]:
    """The places where the tool puts an id or a time of its own making, or free text."""
    loose = ("new_id(", "now(", *(expressions.spell("args", (name,)) for name in tool.free_text))

    def search(made: Any, place: Place) -> Iterator[Place]:
        if isinstance(made, dict) and "$make" in made:
            yield from search(made["$make"], (*place, "*"))
        elif isinstance(made, (dict, list)):
            for key, item in made.items() if isinstance(made, dict) else [("*", item) for item in made]:
                yield from search(item, (*place, key))
        elif any(
            mark + "(" in found + "(" or (mark in found and mark.endswith("("))
            for found in templates.holes(made)
            for mark in loose
        ):
            yield place

    yield from search(tool.creates, (tool.collection or "", "*"))
    if tool.creates is not None and tool.key and tool.key.startswith("after."):
        yield (tool.collection or "", "*", tool.key.removeprefix("after."))
    effect: Effect
    for effect in (tool, *tool.also):
        for path, made in (effect.sets | effect.appends).items():
            yield from search(made, (effect.collection or "", "*", *paths.parse(path)))


def hidden(tool: ToolRules, examples: Sequence[Example], comparison: Comparison) -> dict[str, Any]:
    """`logged` and `ignored`: what of the arguments can be changed without the graded record changing."""
    usable = [e for e in examples if tool.creates is not None or e.entry.before is not None][:60]
    if not tool.key or not usable:
        return {}

    def graded(example: Example, arguments: Any) -> Any:
        inventor = Inventor(None)
        scope = example.case.scope.with_names(args=arguments, new_id=inventor.new_id, now=inventor.now)
        return templates.shown(_predicted(tool, scope), graded=True)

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
    # Models add fields of their own to the objects that they pass, and backends pay them no heed.
    stray = [
        at
        for at, seen in shows.items()
        if len(at) > 1 and 2 * len(seen) < len(usable) and not any(seen.values())
    ]
    logged = {str(at[0]): None for at, seen in shows.items() if at not in stray and not all(seen.values())}
    return {"logged": list(logged), "ignored": [paths.spell(at) for at in stray]}


def _other(value: Any) -> Any:
    return (not value) if isinstance(value, bool) else value + 1 if is_number(value) else f"{value}~"
