"""A backend's answer of today, as it would have been when a scenario began.

A replica shows the present, in which the recording's own refund has been paid. An agent that was shown that
would rightly do nothing, and fail.
"""

from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics.values import field_name, ids_in_text, is_id, leaves, same, words
from runback_replay.grading.generated import mentions
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.history import Event, Write
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.state import WorldState
from runback_replay.worlds.learned.supplied import SuppliedAnswer

_COUNTS = {"total", "count"}


class Rewinder:
    """Takes the recording's writes back out of answers. `start` is the scenario's world before any call."""

    def __init__(self, start: WorldState) -> None:
        self._start = start
        # Each write, with the values that it was the first to bring up.
        self._writes: list[tuple[Write, set[str]]] = []
        self._made: set[str] = set()
        # What the fields that a write changed held before it and after it.
        self._moved: set[str] = set()
        self._fields: set[str] = set()
        shown = asked = ""
        for entry in start.history.entries:
            action = entry.action
            asked += action.call
            if start.rules.kind(action.tool) == "write" and not action.refused:
                self._add(entry, shown, asked)
            shown += action.content

    def _add(self, entry: Event, shown: str, asked: str) -> None:
        action = entry.action
        before = entry.before or (self._start.records.glimpse(entry.address) if entry.address else None) or {}
        write = Write.of(action.tool, action.arguments, entry.address, before, entry.after)
        brought = {text for text in _texts([action.arguments, action.value]) if not mentions(shown, text)}
        # An amount that was shown before may now be in a field that was not, such as the amount refunded.
        brought |= _texts([leaf for _, leaf in leaves([action.arguments, action.value]) if _is_figure(leaf)])
        self._writes.append((write.answered(action.content), brought))
        self._made |= {key for key in ids_in_text(action.content[:2000]) if key not in shown + asked}
        after = entry.after or self._start.rules.tool(action.tool).sets
        for name in before.keys() & after.keys():
            if not same(before[name], after[name]):
                self._moved |= _texts([templates.shown(before[name]), after[name]])
                self._fields.add(name)

    def rewind(self, today: Recorded) -> tuple[str, bool]:
        """The answer with each record as the scenario has it, and whether no trace of a write is left."""
        arguments, content, value = today.arguments, today.content, today.value
        unknown: list[Json] = []
        earlier = self._earlier(value, unknown)
        rewritten = SuppliedAnswer(tool=today.tool, arguments=dict(arguments), result=earlier)
        text = content if earlier == value else rewritten.action(self._start.rules).content
        reaching = [(w, brought) for w, brought in self._writes if w.may_change(arguments, content)]
        # A list that is filtered by a field which changed has gained or lost a record.
        is_filtered = bool(reaching) and not self._moved.isdisjoint(_texts(arguments))
        # One that is sorted by such a field has it in another place.
        search = self._start.rules.tool(today.tool).search
        is_filtered |= bool(reaching and search and (search.order or "").removeprefix("-") in self._fields)
        rest = jsontext.dumps(unknown)
        has_trace = any(
            mentions(rest, each) for _, brought in reaching for each in brought - _texts(arguments)
        )
        is_gone = today.refused and any(self._start.rules.tool(write.tool).deletes for write, _ in reaching)
        return text, not (is_filtered or has_trace or is_gone or self._may_have_lost(today))

    def _may_have_lost(self, today: Recorded) -> bool:
        """Whether a list lacks a record that a write was about. By default it may leave out closed ones."""
        tool = self._start.rules.tool(today.tool)
        if not (tool.lists and tool.collection):
            return False
        named = {key for write, _ in self._writes for key in write.subjects} - self._made
        return any(
            self._start.records.glimpse((tool.collection, key)) and not mentions(today.content, key)
            for key in named
        )

    def _earlier(self, value: Any, unknown: list[Json]) -> Any:
        """`unknown` gathers the values that may show a write, since the scenario has no record for them."""
        if isinstance(value, list):
            return [self._earlier(item, unknown) for item in value if not self._is_made(item)]
        if not isinstance(value, dict):
            unknown.append(value)
            return value
        for name, collection in self._start.rules.collections.items():
            key = value.get(collection.key) if collection.key else None
            if not is_id(key, "id") or 4 * len(value.keys() & {*collection.fields}) < 3 * len(value):
                continue
            record: Any = templates.shown(self._start.records.glimpse((name, str(key))))
            if record:
                own = {k: item for k, item in record.items() if k in value and _is_alike(item, value[k])}
                unknown += [item for k, item in value.items() if k not in own]
                return value | own
            if not any(str(key) in write.reach for write, _ in self._writes):
                return value
        found = {key: self._earlier(item, unknown) for key, item in value.items()}
        lost = sum(len(item) - len(found[key]) for key, item in value.items() if isinstance(item, list))
        counts = {k: v - lost for k, v in found.items() if type(v) is int and _COUNTS & {*words(k)[-1:]}}
        return found | counts

    def _is_made(self, item: Json) -> bool:
        """Whether a list's item is a record that the recording made. A record gives its own id first."""
        ids = (leaf for place, leaf in leaves(item) if len(place) < 2 and is_id(leaf, field_name(place)))
        return str(next(ids, "")) in self._made


def _texts(value: Json) -> set[str]:
    """The values that are particular enough to be known again."""
    found = (str(leaf) for _, leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))
    return {text for text in found if len(text) > 2}


def _is_figure(value: Json) -> bool:
    return type(value) in (int, float)


def _is_alike(one: Json, other: Json) -> bool:
    """A summary may give a count under the name that the record has a list under."""
    return None in (one, other) or isinstance(one, (dict, list)) == isinstance(other, (dict, list))
