"""Which reads rank passages for a free-text query, and which passages may be shown to any customer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from msgspec import structs

from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_replay.basics import paths
from runback_replay.basics.values import Place, ids_in_text, is_id, leaves, words
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.texts.alignment import Sample, length
from runback_replay.mining.tools.texts.sentences import is_remark, says_missing
from runback_replay.worlds.learned import expressions, results, templates
from runback_replay.worlds.learned.memory import Shared
from runback_replay.worlds.learned.ranking import words_of
from runback_replay.worlds.learned.read_rules import Retrieval
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.retrieval import passages_in, requoted, text_of, with_passages
from runback_replay.worlds.learned.rules import Rules

_QUERY_WORDS = frozenset(
    "q query question search keyword keywords terms topic phrase prompt issue problem".split()
)
_LIMIT_WORDS = frozenset("k n top limit max num count size results".split())
_PASSAGE_WORDS = 9
_MOST_READERS = 12


def find_retrieval(spec: ToolSpec, calls: Sequence[Recorded]) -> Retrieval | None:
    """`calls` are one read's distinct calls, refused or not."""
    accepted = [call for call in calls if not call.refused]
    for name, values in arguments.values_by_name(accepted).items():
        schema = arguments.properties(spec).get(name, {})
        if (
            "enum" in schema
            or not all(isinstance(value, str) for value in values)
            or 2 * len(values) < len(accepted)
        ):
            continue
        asked = [call for call in calls if isinstance(call.arguments.get(name), str)]
        place = _place([call.value for call in accepted])
        rule = Retrieval(query=name, at=None if place is None else paths.spell(place) or ".")
        rule = rule.model_copy(update={"none": _none(rule, asked)})
        found = [(call, list(passages)) for call in asked if (passages := passages_in(rule, call))]
        if found and _is_query(name, found) and _are_passages(rule, asked):
            return rule if place is None else rule.model_copy(update=_sizes(spec, found))
    return None


def _lists(value: Json, place: Place = ()) -> Iterator[tuple[Place, int]]:
    if isinstance(value, list):
        yield place, len(text_of(value))
    for key, inner in value.items() if isinstance(value, dict) and len(place) < 3 else ():
        yield from _lists(inner, (*place, key))


def _place(values: Sequence[Json]) -> Place | None:
    """The list that holds most of the results' text."""
    sizes: Counter[Place] = Counter()
    for value in values:
        sizes.update(dict(_lists(value)))
    place, size = (sizes.most_common(1) or [((), 0)])[0]
    whole = sum(len(text_of(value)) for value in values if not isinstance(value, str))
    return place if size and 2 * size > whole else None


def _are_passages(rule: Retrieval, calls: Sequence[Recorded]) -> bool:
    passages = [passage for call in calls for passage in passages_in(rule, call).values()]
    longest = [max((length(x) for _, x in leaves(p) if isinstance(x, str)), default=0) for p in passages]
    return median(longest) >= _PASSAGE_WORDS


def _is_query(name: str, found: Sequence[tuple[Recorded, list[str]]]) -> bool:
    """A hotel's name has several words too, but no other name gives that hotel's reviews."""
    queries = [str(call.arguments[name]) for call, _ in found]
    if 2 * sum(is_id(query) for query in queries) > len(queries):
        return False
    if not _QUERY_WORDS.isdisjoint(words(name)) and "id" not in words(name):
        return True
    askers: dict[str, set[str]] = defaultdict(set)
    for query, (_, texts) in zip(queries, found, strict=True):
        askers[texts[0]].add(query.casefold())
    related = sum(
        not set(words_of(q)).isdisjoint(words_of(texts[0]))
        for q, (_, texts) in zip(queries, found, strict=True)
    )
    return (
        median(map(length, queries)) >= 2 and max(map(len, askers.values())) > 1 and 2 * related > len(found)
    )


def _sizes(spec: ToolSpec, found: Sequence[tuple[Recorded, list[str]]]) -> dict[str, Any]:
    schemas = arguments.properties(spec)
    given = arguments.values_by_name([call for call, _ in found])
    numbers = [name for name, schema in schemas.items() if schema.get("type") == "integer"]
    numbers += [name for name, values in given.items() if all(type(value) is int for value in values)]
    limit = next((name for name in numbers if not _LIMIT_WORDS.isdisjoint(words(name))), None)
    unlimited = [len(texts) for call, texts in found if call.arguments.get(limit or "") is None]
    default = schemas.get(limit or "", {}).get("default")
    most = default if type(default) is int and default > 0 else max(unlimited or [len(t) for _, t in found])
    return {"limit": limit, "most": most}


def _none(rule: Retrieval, calls: Sequence[Recorded]) -> Any:
    """What the tool answered when it found nothing, as a template."""
    usual = median(len(call.content) for call in calls if not call.refused) if calls else 0
    longest = max(len(call.content) for call in calls)
    found = []
    for call in calls:
        value, query = call.value, str(call.arguments[rule.query])
        is_short = isinstance(value, str) and is_remark(Sample(value, call.arguments))
        if is_short and isinstance(value, str):
            stands_out = (
                rule.place is not None
                or call.refused
                or (2 * len(value) < max(usual, longest / 1.5) and len(value) < 100)
            )
            is_empty = (
                stands_out
                and not results.names_an_error(value)
                and not call.is_error
                and (query in value or not says_missing(value))
            )
        else:
            is_empty = rule.place is not None and not call.refused and paths.get(value, rule.place) == []
        if is_empty:
            found.append(_template(value, query, templates.hole(expressions.spell("args", (rule.query,)))))
    counts = Counter(map(repr, found))
    return max(found, key=lambda made: counts[repr(made)], default=None)


def _template(value: Json, query: str, hole: str) -> Any:
    made = templates.literal(value)
    quoted = requoted(made, templates.literal(query), hole)
    if quoted == made and isinstance(made, str) and len(query) > 3:
        return re.sub(rf"(?<=\s){re.escape(query)}(?=\W*\Z)", lambda _: hole, made)
    return quoted


class _Readers:
    """Who was shown each thing. A conversation is known by its task and by every id that it has."""

    def __init__(self, *, varies: bool) -> None:
        self._varies = varies
        self._strangers: dict[str, list[tuple[frozenset[str], str | None]]] = defaultdict(list)

    def add(self, thing: str, ids: frozenset[str], task: str | None) -> None:
        earlier = self._strangers[thing]
        if len(earlier) < _MOST_READERS and all(
            ids.isdisjoint(i) and (task is None or task != t) for i, t in earlier
        ):
            earlier.append((ids, task))

    def is_public(self, thing: str) -> bool:
        """Conversations with no ids could be one customer's, so more of them are needed, and no sign that
        the same query gives different people different answers.
        """
        readers = self._strangers.get(thing, [])
        return sum(bool(ids) for ids, _ in readers) >= 2 or (len(readers) >= 3 and not self._varies)


def without_private(
    rules: Rules,
    answers: Iterable[Shared],
    conversations: Sequence[Sequence[Recorded]],
    tasks: Sequence[str | None],
) -> list[Shared]:
    """The shared answers without the passages that may be one customer's own.

    An answer to a call with that customer's id stays, since only a call with the same id gets it.
    """
    tools = {name: t for name, t in rules.tools.items() if t.retrieves and not t.retrieves.public}
    readers = {name: _Readers(varies=tool.varies) for name, tool in tools.items()}
    for actions, task in zip(conversations, tasks, strict=True):
        searches = [action for action in actions if action.tool in tools]
        ids = _customer_ids([a for a in actions if a.tool not in tools]) if searches else frozenset()
        for call in searches:
            rule = tools[call.tool].retrieves
            assert rule is not None
            for text in passages_in(rule, call):
                readers[call.tool].add(text, ids | _scope(rule, call), task)
            for key in _scope(rule, call):
                readers[call.tool].add(key, ids - {key}, task)
    kept = []
    for answer in answers:
        tool = tools.get(answer.tool)
        if tool is None or tool.retrieves is None:
            kept.append(answer)
            continue
        rule, seen = tool.retrieves, readers[answer.tool]
        call = replace(answer.action, result=tool.result)
        passages = passages_in(rule, call)
        public = [passage for text, passage in passages.items() if seen.is_public(text)]
        if len(public) == len(passages) or not all(map(seen.is_public, _scope(rule, call))):
            kept.append(answer)
        elif public:
            value = with_passages(rule, call, public, str(call.arguments[rule.query]))
            written = tool.result.write(value, call.arguments) if tool.result else None
            kept.append(
                structs.replace(answer, content=written or results.write(value, rules.style), doubted=True)
            )
    return kept


def _scope(rule: Retrieval, call: Recorded) -> frozenset[str]:
    return ids_in({name: value for name, value in call.arguments.items() if name != rule.query})


def _customer_ids(actions: Sequence[Recorded]) -> frozenset[str]:
    found: set[str] = set()
    for action in actions:
        value = action.value
        found |= ids_in(action.arguments) | (
            set(ids_in_text(value[:2000])) if isinstance(value, str) else ids_in(value)
        )
    return frozenset(found)
