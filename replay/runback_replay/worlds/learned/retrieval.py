"""Answering a free-text search, such as a help centre's, from the passages that were recorded."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import field_name, is_id, is_number, leaves, same
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.memory import Shared
from runback_replay.worlds.learned.ranking import Ranker
from runback_replay.worlds.learned.read_rules import Retrieval
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.state import WorldState

# The share of a query's telling words that a passage, or a query that found it, has to have.
_RELEVANT = 0.25
# The scenario's own passage goes first when it has this much of the best one's coverage.
_AS_GOOD = 0.7
_MOST_QUERIES = 30
_SCORE = re.compile(r"score|relevance|similarity|confidence", re.IGNORECASE)


@dataclass(slots=True)
class _Passage:
    """A passage, the first call that got it, and the queries and other arguments of all that did."""

    value: Json
    call: Recorded
    queries: dict[str, None] = field(default_factory=dict)
    settings: dict[str, JsonObject] = field(default_factory=dict)

    @property
    def texts(self) -> tuple[str, str]:
        return text_of(self.value), " ".join(list(self.queries)[:_MOST_QUERIES])


def text_of(passage: Json) -> str:
    return "\n".join(leaf for _, leaf in leaves(passage) if isinstance(leaf, str))


def passages_in(rule: Retrieval, call: Recorded) -> dict[str, Json]:
    """By their text, which leaves out a score and the query, since those differ from call to call."""
    value, query = call.value, call.arguments.get(rule.query)
    if (
        call.refused
        or not isinstance(query, str)
        or (rule.none is not None and results.fits(rule.none, value))
    ):
        return {}
    found = [value] if rule.place is None else paths.get(value, rule.place)
    return {text_of(requoted(each, query, "")): each for each in found} if isinstance(found, list) else {}


def requoted(value: Json, old: str, new: str) -> Json:
    """The result with another query wherever it repeats its own."""
    for place, leaf in leaves(value):
        if isinstance(leaf, str) and old.strip() and old in leaf:
            echo = re.compile(rf"""^{re.escape(old)}\Z|(?<=["'“„«「]){re.escape(old)}(?=["'”“»」])""")
            value = paths.put(value, place, echo.sub(lambda _: new, leaf, count=1))
    return value


def with_passages(rule: Retrieval, call: Recorded, passages: Sequence[Json], query: str) -> Json:
    """The call's result with other passages in it, and its query, count and scores to match."""
    old = str(call.arguments[rule.query])
    if rule.place is None:
        return requoted(passages[0], old, query)
    before = paths.get(call.value, rule.place)
    value = requoted(paths.put(call.value, rule.place, []), old, query)
    for place, leaf in leaves(value):
        if (
            isinstance(before, list)
            and same(leaf, len(before))
            and re.search("count|total|num", field_name(place), re.I)
        ):
            value = paths.put(value, place, len(passages))
    listed: list[Any] = list(passages)
    # A score belongs to a place in the list, since the passage had its own for another query.
    rows: list[Any] = [*(before if isinstance(before, list) else ()), *listed]
    for name in rows[0] if listed and all(isinstance(each, dict) for each in rows) else ():
        if _SCORE.search(name) and all(is_number(each.get(name)) for each in rows):
            scores = accumulate((each[name] for each in rows), min)
            listed = [each | {name: score} for each, score in zip(listed, scores, strict=False)]
    return paths.put(value, rule.place, listed)


def _setting(tool: ToolRules, rule: Retrieval, arguments: JsonObject) -> JsonObject:
    """The arguments that say where to search, such as a language or an account."""
    given = {**tool.defaults, **{name: value for name, value in arguments.items() if value not in (None, "")}}
    return {name: value for name, value in given.items() if name not in (rule.query, rule.limit)}


def _applies(recorded: JsonObject, asked: JsonObject) -> bool:
    """An option that one of the calls leaves out may be anything. An id says whose passages they are."""
    return all(
        same(recorded[name], asked[name]) if name in recorded and name in asked else not is_id(value, name)
        for name, value in (*recorded.items(), *asked.items())
        if not isinstance(value, float)
    )


def _collected(tool: ToolRules, calls: Iterable[Recorded]) -> dict[str, _Passage]:
    found: dict[str, _Passage] = {}
    rule = tool.retrieves
    if rule is None:
        return found
    for call in calls:
        setting = _setting(tool, rule, call.arguments)
        for place, (text, value) in enumerate(passages_in(rule, call).items()):
            passage = found.setdefault(text, _Passage(value, call))
            passage.settings[jsontext.canonical(setting)] = setting
            # The passages further down may only fill up the list.
            passage.queries |= {} if place else {str(call.arguments[rule.query]): None}
    return found


class _Library:
    """The passages of one tool that conversations share. Mining has left the private ones out."""

    def __init__(self, tool: ToolRules, answers: list[Shared]) -> None:
        self.passages = _collected(tool, (answer.action for answer in answers))
        self.ranker = Ranker(passage.texts for passage in self.passages.values())


def retrieve(world_state: WorldState, name: str, arguments: JsonObject) -> Answer | None:
    """Always a guess: the backend may rank otherwise, and has passages that nobody saw."""
    tool = world_state.rules.tool(name)
    rule = tool.retrieves
    query = arguments.get(rule.query) if rule else None
    if rule is None or not isinstance(query, str):
        return None
    found = _ranked(world_state, name, query, _setting(tool, rule, arguments))
    if found is None or not (found or rule.none is not None):
        return None
    if not found:
        return world_state.answer(templates.fill(rule.none, Scope({"args": arguments})), sure=False)
    limit = arguments.get(rule.limit or "")
    most = limit if isinstance(limit, int) and limit > 0 else rule.most
    value = with_passages(rule, found[0].call, [passage.value for passage in found[:most]], query)
    return world_state.answer(value, sure=False)


def _ranked(world_state: WorldState, name: str, query: str, setting: JsonObject) -> list[_Passage] | None:
    """None where no passage is known at all, as in a language that nobody searched in."""
    library = world_state.memory.index(name, _Library)
    entries = (e.action for e in world_state.history.by_tool.get(name, ()))
    own = _collected(world_state.rules.tool(name), entries)
    texts = [*library.passages, *own]
    passages = [*library.passages.values(), *own.values()]

    def applies(passage: _Passage) -> bool:
        return any(_applies(recorded, setting) for recorded in passage.settings.values())

    if not any(map(applies, passages)):
        return None
    ranked = library.ranker.rank(query, [passage.texts for passage in own.values()])
    matches = [match for match in ranked if applies(passages[match.index])]
    best = max((match.coverage for match in matches), default=0.0)
    if best < _RELEVANT:
        return []
    # The job was done with the recording's passages, so it can be done with them again.
    first = [m for m in matches if texts[m.index] in own and m.coverage >= _AS_GOOD * best]
    ordered = dict.fromkeys(texts[m.index] for m in (*first, *matches) if m.coverage >= _RELEVANT * best)
    return [own.get(text) or library.passages[text] for text in ordered]
