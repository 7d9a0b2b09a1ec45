"""The rules of one tool: where a read's answer comes from, and what a write does to which record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runback_replay.basics import paths
from runback_replay.basics.values import Place, leaves, same
from runback_replay.basics.verdict import PREVIEW
from runback_replay.mining.tools import changes, synthesis
from runback_replay.mining.tools.cases import ENOUGH, Case
from runback_replay.mining.tools.examples import Example
from runback_replay.mining.tools.layout import matching_fields
from runback_replay.worlds.learned import expressions, templates, writes
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.history import records_in
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.templates import hole

# Such a status is the call's, though the record has a status too.
_WENT_WELL = frozenset(
    ["ok", "success", "successful", "succeeded", "updated", "modified", "changed", "saved"]
)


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
    if tool.kind == "read" and not examples[0].entry.action.tool.endswith(PREVIEW):
        return _finds_key(rules, examples)
    return {"answer": synthesis.template(cases)}


def _list_answer(place: Place, examples: Sequence[Example]) -> Any:
    outer = place[: place.index("*")]
    lists = [[item for _, item in paths.select(example.case.value, place)] for example in examples]
    names = list(next((item for items in lists for item in items if isinstance(item, dict)), {}))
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
            for key in [key for key in keys if example.history.start.get((name, key)) is not None][:1]:
                found.append((example, key, example.history.start[name, key] or {}))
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


def learn_write(rules: Rules, tool: ToolRules, examples: Sequence[Example]) -> dict[str, Any]:
    maker = _learn_maker(rules, examples) if tool.place is None else None
    if maker:
        return maker
    found = _learn_change(rules, tool, examples) if tool.key else {}
    cases = [e.case.about(e.case.value, **_after(rules, tool, found, e)) for e in examples]
    # A call on a record that nobody had read can explain less, and must not spoil the rule for the others.
    informed = [case for case in cases if "record" in case.scope.names]
    answer = synthesis.template(informed if len(informed) >= min(ENOUGH, len(cases)) else cases)
    return found | {"answer": answer, "also": list(_side_effects(examples))}


def _learn_change(rules: Rules, tool: ToolRules, examples: Sequence[Example]) -> dict[str, Any]:
    afters = [e.case.about(e.entry.after) for e in examples if e.entry.after is not None]
    if afters and (tool.key or "").startswith("after"):
        return {"creates": synthesis.template(afters)}
    if _deletes(examples):
        return {"deletes": True}
    pairs = [case for case in afters if "record" in case.scope.names]
    pairs = pairs or [case for example in examples for case in _glimpsed(rules, example)]
    if pairs or not afters:
        return changes.learn_effect(pairs) if pairs else {}
    # Nobody read a record before this write, so its effect is only what plainly comes from the call.
    sets = changes.learn_effect([case.about(case.value, record={}) for case in afters])["sets"]
    plain = {path: made for path, made in sets.items() if not synthesis.doubts(made)}
    return {"sets": {path: made for path, made in plain.items() if templates.arguments_in(made)}}


def _learn_maker(rules: Rules, examples: Sequence[Example]) -> dict[str, Any] | None:
    """A write that answers with the id of a new record, which a later read showed."""
    made = [(example.case, *example.entry.made) for example in examples if example.entry.made]
    if not made:
        return None
    collection = made[0][1][0]
    key = rules.collections[collection].key
    # One that also changes the record that it names, as a refund does its order, keeps to that record.
    changed = [
        new
        for entry in (example.entry for example in examples)
        for name, new in (entry.after or {}).items()
        if entry.before is not None and not same(new, entry.before.get(name))
    ]
    if key is None or not all(isinstance(new, list) for new in changed):
        return None
    cases = [
        (replace(case, scope=Scope({k: v for k, v in case.scope.names.items() if k != "record"})), record)
        for case, _, record in made
    ]
    return {
        "collection": collection,
        "key": expressions.spell("after", (key,)),
        "creates": synthesis.template([case.about(record) for case, record in cases]),
        "answer": synthesis.template([case.about(case.value, after=record) for case, record in cases]),
    }


def _after(rules: Rules, tool: ToolRules, found: dict[str, Any], example: Example) -> dict[str, Any]:
    """The record after a write, as it was seen, or else as the rules have it."""
    if example.entry.after is not None:
        return {"after": example.entry.after}
    if example.entry.before is None or tool.key is None:
        return {}
    ruled = tool.model_copy(update={key: found[key] for key in ("sets", "appends") if key in found})
    after = writes.applied(ruled, example.entry.before, example.case.scope)
    summary = next((record for _, record, _ in records_in(rules, example.entry.action)), {})
    return {"after": after | writes.reported(ruled, summary)}


def _glimpsed(rules: Rules, example: Example) -> Iterator[Case]:
    """Where nobody read the record again, the fields that the write itself reported."""
    before = example.entry.before
    for _, summary, _ in records_in(rules, example.entry.action) if before is not None else ():
        told = {name: value for name, value in summary.items() if str(value).lower() not in _WENT_WELL}
        yield example.case.about({name: told.get(name, old) for name, old in (before or {}).items()})


def _deletes(examples: Sequence[Example]) -> bool:
    """Whether the next thing heard of the record was always that it could not be read."""
    if any(example.entry.after is not None for example in examples):
        return False
    heard = []
    for example in examples:
        later = example.history.entries[example.entry.place + 1 :]
        heard += [
            e.action.refused
            for e in later
            if e.address == example.entry.address
            and len(e.action.arguments) == 1
            and e.action.tool != example.entry.action.tool
        ][:1]
    return bool(heard) and all(heard)


def _side_effects(examples: Sequence[Example]) -> Iterator[dict[str, Any]]:
    """Changes to a second record, such as a new id in its owner's list. No guess may be in them."""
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
