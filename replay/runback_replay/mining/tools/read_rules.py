"""The rules of a tool that changes nothing: how its answer comes from records or arguments."""

from collections.abc import Sequence
from typing import Any

from runback_replay.basics import paths
from runback_replay.basics.values import Place, leaves
from runback_replay.mining.tools import synthesis
from runback_replay.mining.tools.examples import Example
from runback_replay.mining.tools.layout import matching_fields
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.templates import hole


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
