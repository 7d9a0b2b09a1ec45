"""Showing a trial's writes in a list, where no rule says what they do.

Their names and arguments are taken at their word. An agent that checks its work, and finds the list as it
was, would make the write again.
"""

from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.basics.values import same, words
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.history import Write
from runback_replay.worlds.learned.search.filters import filter_for, in_order, matches
from runback_replay.worlds.learned.search.pages import query_of
from runback_replay.worlds.learned.search_rules import Filter, Search
from runback_replay.worlds.learned.state import WorldState
from runback_replay.worlds.learned.tool_names import ADDING, REMOVING, UPDATING


def with_writes(world_state: WorldState, name: str, arguments: JsonObject, answer: Answer) -> Answer:
    """The answer as it is, or a guess that shows the writes."""
    tool = world_state.rules.tool(name)
    if not world_state.writes_done or tool.kind != "read" or answer.refused or tool.retrieves or tool.several:
        return answer
    listed = results.read(answer.content, tool.result)
    if not isinstance(listed, list):
        return answer
    recorded = (e for e in world_state.own_entries(name, arguments) if e.action.content == answer.content)
    shown = {write.call for entry in recorded for write in entry.writes_done}
    writes = [w for w in world_state.writes_done if w.call not in shown and w.tool not in tool.follows]
    if not writes:
        return answer
    changing = _List(world_state, name, arguments, listed)
    for write in writes:
        changing.apply(write)
    return answer if changing.items == listed else world_state.answer(changing.items, sure=False)


class _List:
    """One call's list, as the writes leave it."""

    def __init__(self, world_state: WorldState, name: str, arguments: JsonObject, items: list[Any]) -> None:
        self.items = items
        self._rules, self._name, self._tool = world_state.rules, name, world_state.rules.tool(name)
        unshown = {argument: Filter(test="hidden") for argument in arguments}
        self._search = self._tool.search or Search(filters=unshown, fields=["value"], rows="values")
        self._query = query_of(self._search, arguments, self._tool.defaults)
        self._are_objects = isinstance(items[0], dict) if items else self._search.rows == "objects"

    def apply(self, write: Write) -> None:
        tool, verbs = self._rules.tool(write.tool), set(words(write.tool))
        arguments: Any = jsontext.loads(write.call[len(write.tool) :])
        given = {name: value for name, value in arguments.items() if value is not None}
        wanted = self._query.wanted
        if (tool.trusted and (tool.sets or tool.appends)) or tool.deletes or tool.creates is not None:
            return
        if not self._are_objects:
            if all(same(given.pop(name, None), value) for name, value in wanted.items()):
                self._apply_to_names(verbs, given)
        elif write.address:
            # A search follows a write to one of its rows by itself.
            if write.address[0] == self._tool.collection and self._tool.search is None:
                self._apply_to_row(verbs, given, write.address)
        elif verbs.isdisjoint(REMOVING | UPDATING):
            self._add_row(given)

    def _apply_to_names(self, verbs: set[str], given: JsonObject) -> None:
        """As `add_member(room, member)` does to `get_members(room)`."""
        nouns = {word.removesuffix("s") for word in words(self._name)}
        named = [value for name, value in given.items() if not nouns.isdisjoint(words(name))]
        if len(given) != 1 or not named or not isinstance(named[0], str):
            return
        if verbs & REMOVING:
            self.items = [item for item in self.items if item != named[0]]
        elif verbs & ADDING and named[0] not in self.items:
            self.items = [*self.items, named[0]]

    def _apply_to_row(self, verbs: set[str], given: JsonObject, address: tuple[str, str]) -> None:
        collection = self._rules.collections.get(address[0])
        key = collection.key if collection else None
        rows = []
        for row in self.items:
            if not isinstance(row, dict) or str(row.get(key)) != address[1]:
                rows.append(row)
            elif verbs & UPDATING:
                rows.append(row | {n: value for n, value in given.items() if n in row and n != key})
            elif not verbs & REMOVING or len(given) > 1:
                rows.append(row)
        self.items = rows

    def _add_row(self, given: JsonObject) -> None:
        """Where the arguments are most of a row. Its other fields are left out, since nobody saw them."""
        search, query = self._search, self._query
        fields = list(self.items[0]) if self.items else search.fields
        row = {name: given[name] for name in fields if name in given}
        if given.keys() - {*row, *query.wanted} or len(row) < max(2, len(fields) / 2):
            return
        tested = {name: value for name, value in query.wanted.items() if filter_for(search, name).fields}
        is_wanted = matches(search, tested, row) and all(
            same(given.get(name), value) for name, value in query.wanted.items() if name not in tested
        )
        rows = [each for each in self.items if isinstance(each, dict)]
        is_shown = any(all(same(each.get(name), value) for name, value in row.items()) for each in rows)
        if is_wanted and not is_shown and not query.start and query.cursor is None:
            order = search.order or ""
            if order.removeprefix("-") in row:
                rows = in_order([*rows, row], order)
            else:
                rows = [row, *rows] if order.startswith("-") else [*rows, row]
            self.items = rows[: query.size]
