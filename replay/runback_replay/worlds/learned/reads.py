"""Answering a tool that changes nothing."""

from dataclasses import replace
from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import is_id, same
from runback_replay.basics.world import Answer, Source
from runback_replay.worlds.learned import similar, templates
from runback_replay.worlds.learned.expressions import Scope, Unknown
from runback_replay.worlds.learned.glimpses import from_glimpses
from runback_replay.worlds.learned.history import Address, Record, address_of
from runback_replay.worlds.learned.recorded import Recorded, call_key, ids_in
from runback_replay.worlds.learned.retrieval import retrieve
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.search.answering import Searching
from runback_replay.worlds.learned.several import Composing
from runback_replay.worlds.learned.state import WorldState


class Reading:
    """One call of a tool that changes nothing, as it is being answered."""

    def __init__(self, world_state: WorldState, name: str, arguments: JsonObject) -> None:
        self._world_state, self._name, self._arguments = world_state, name, arguments
        self._tool: ToolRules = world_state.rules.tool(name)
        self._records = world_state.records

    def answer(self) -> Answer:
        world_state, name, arguments = self._world_state, self._name, self._arguments
        if self._tool.kind != "read":
            return self._as_asked()
        if not world_state.own_entries(name, arguments):
            spelling = similar.respelled(world_state, name, arguments, any_case=False)
            if spelling is not None and world_state.own_entries(name, spelling):
                return self._as(spelling, "derived")
        answer = self._as_asked()
        if self._tool.several and answer.source in ("guessed", "unknown"):
            answer = Composing(world_state, name, arguments, self._tool.several).answer() or answer
        if answer.source != "unknown":
            return answer
        # A key in another case is another key to most backends.
        for any_case in (False,) if self._tool.key else (False, True):
            spelling = similar.respelled(world_state, name, arguments, any_case=any_case)
            if spelling is not None:
                return self._as(spelling, "guessed" if any_case else "derived")
        return (
            from_glimpses(world_state, name, arguments)
            or similar.from_other_options(world_state, name, arguments)
            or retrieve(world_state, name, arguments)
            or answer
        )

    def _as(self, arguments: JsonObject, at_best: Source) -> Answer:
        answer = Reading(self._world_state, self._name, arguments)._as_asked()
        return replace(answer, source=at_best) if answer.source in ("recorded", "derived") else answer

    def _as_asked(self) -> Answer:
        world_state = self._world_state
        address = address_of(self._tool, Scope({"args": self._arguments}))
        searching = self._searching(address)
        entry = world_state.own_entry(self._name, self._arguments)
        if entry and not (searching and searching.is_stale(entry.action, entry.writes_done)):
            return world_state.recorded(entry.action)
        earlier, sure = self._earlier()
        holds = earlier is not None and self._still_holds(earlier, address)
        if searching:
            sure = sure and earlier is not None and not searching.is_stale(earlier, ())
            if not (holds and sure) and (found := searching.answer()):
                return found
        if earlier and holds:
            return world_state.recorded(earlier, sure=sure)
        if self._tool.kind != "read":
            return self._from_arguments()
        found = self._from_record(address) if address else self._from_matches(earlier, sure)
        if found or earlier is None:
            return found or (world_state.unknown() if self._tool.collection else self._from_arguments())
        value = earlier.value
        fresh = self._refreshed(value)
        sure = sure and self._keeps_up(earlier.content, None)
        if fresh == value:
            return Answer(earlier.content, "derived" if sure else "guessed", earlier.refused)
        return world_state.answer(fresh, sure=sure)

    def _searching(self, address: Address | None) -> Searching | None:
        """A call that gives nothing but a key is a read of that record, even if the record holds a list."""
        search = self._tool.search
        if search is None or self._tool.kind != "read" or (address and len(self._arguments) == 1):
            return None
        return Searching(self._world_state, self._name, self._arguments, search)

    def _earlier(self) -> tuple[Recorded | None, bool]:
        """What this call gave before any write that could matter, and whether that is certain."""
        world_state = self._world_state
        if self._records.complete and self._tool.collection:
            return None, False
        own = world_state.own_entries(self._name, self._arguments)
        if own and own[0].pristine:
            return own[0].action, True
        shared = world_state.memory.answer(call_key(self._name, self._arguments))
        if shared and not self._is_personal():
            return shared.action, world_state.memory.is_sure(shared)
        return (own[0].action if own else None), False

    def _is_personal(self) -> bool:
        """Whether the list may be of whoever is signed in, and so another customer's."""
        search = self._tool.search
        return search is not None and self._tool.varies and not search.shared and not ids_in(self._arguments)

    def _still_holds(self, earlier: Recorded, address: Address | None) -> bool:
        if self._tool.kind != "read":
            return True
        if self._world_state.disturbances(self._arguments, earlier.content):
            return False
        value = earlier.value
        if address and self._tool.place is not None:
            record = self._records.glimpse(address)
            return earlier.refused if record is None else same(paths.get(value, self._tool.place), record)
        return same(value, self._refreshed(value))

    def _keeps_up(self, content: str, address: Address | None) -> bool:
        """Whether every write that could have changed the answer is one whose effect on it is known."""
        return all(
            not write.tool
            or write.tool in self._tool.follows
            or (address is not None and write.address == address)
            for write in self._world_state.disturbances(self._arguments, content)
        )

    def _from_arguments(self) -> Answer:
        world_state, tool = self._world_state, self._tool
        if tool.answer is None:
            return Answer("OK", "guessed") if tool.kind in ("handoff", "echo") else world_state.unknown()
        scope = world_state.scope(self._arguments)
        value = templates.fill(tool.answer, scope)
        if tool.kind in ("read", "compute") and templates.shown(value) is None:
            return world_state.unknown()
        return world_state.answer(value, sure=tool.trusted)

    def _from_record(self, address: Address) -> Answer | None:
        world_state, tool = self._world_state, self._tool
        record = self._records.get(address)
        scope = world_state.scope(self._arguments, record=record)
        if record is None:
            return world_state.missing(address, scope)
        sure = self._records.is_sure(address)
        refusal = world_state.refusal(tool, scope, sure=sure)
        if refusal:
            return refusal
        value = record if tool.answer is None else templates.fill(tool.answer, scope)
        sure = sure and (tool.trusted or tool.answer is None) and world_state.accepts(tool, scope)
        keeps_up = self._keeps_up(str(record), address)
        return world_state.answer(value, sure=sure and keeps_up)

    def _from_matches(self, earlier: Recorded | None, sure: bool) -> Answer | None:
        world_state, tool = self._world_state, self._tool
        if not tool.collection or not (tool.where or tool.lists):
            return None
        if tool.lists and earlier and not earlier.refused:
            return self._listed_again(earlier, sure)
        matches = {address: r for address, r in self._records.everywhere(tool.collection) if self._matches(r)}
        complete = self._records.complete
        sure = (tool.trusted or tool.answer is None) and all(map(self._records.is_sure, matches))
        if tool.lists:
            # Unless the scenario lists every record, there may be matches that nobody has seen.
            return self._fill(list(matches.values()), sure and complete) if complete else None
        if not matches:
            wording = next(
                (rule.says for rule in tool.refuses if rule.when is None), world_state.error("not found")
            )
            value = templates.fill(wording, world_state.scope(self._arguments))
            gone = complete or (
                earlier and self._records.edits and world_state.is_edited(self._arguments, earlier.content)
            )
            return world_state.answer(value, sure=True, refused=True) if gone else None
        (address, record), *others = matches.items()
        value = record
        if tool.answer is not None:
            value = templates.fill(
                tool.answer, world_state.scope(self._arguments, record=record, key=address[1])
            )
        whole = isinstance(value, dict)
        return world_state.answer(
            value, sure=sure and not others and (not whole or self._keeps_up(str(record), address))
        )

    def _matches(self, record: Record) -> bool:
        scope = Scope({"args": self._arguments})
        tests = 0
        for path, expression in self._tool.where.items():
            try:
                wanted = scope.value(expression)
            except Unknown:
                continue
            tests += 1
            if not same(templates.shown(paths.get(record, paths.parse(path))), wanted):
                return False
        return bool(tests) or self._tool.lists

    def _listed_again(self, earlier: Recorded, sure: bool) -> Answer | None:
        """A recorded list, less what has left it, with what has joined it, and the rest up to date."""
        name = self._tool.collection or ""
        collection = self._world_state.rules.collections.get(name)
        if collection is None or collection.key is None or self._tool.answer is None:
            return None
        members: dict[Address, Record] = {}
        for _, item in paths.select(earlier.value, self._tool.place or ()):
            if isinstance(item, dict):
                members[name, str(item.get(collection.key))] = item
        for address, record in self._records.local().items():
            if address[0] == name and self._records.is_touched(address) and self._matches(record):
                members.setdefault(address, record)
        entries = self._world_state.history.entries
        made = {
            e.made[0] if e.made else e.address
            for e in entries
            if self._world_state.rules.tool(e.action.tool).creates
        }
        listed = []
        for address, item in members.items():
            if not self._records.is_touched(address):
                # A list that was recorded after a write may show what this trial has yet to do.
                listed += [] if address in made else [self._refreshed(item)]
                continue
            sure = sure and self._records.is_sure(address)
            now = self._records.glimpse(address)
            if now is not None and (self._records.get(address) is None or self._matches(now)):
                listed.append(item | now)
        return self._fill(listed, sure and self._tool.trusted and self._keeps_up(earlier.content, None))

    def _fill(self, listed: list[Record], sure: bool) -> Answer:
        template = self._tool.answer or templates.hole("records")
        value = templates.fill(template, self._world_state.scope(self._arguments, records=listed))
        return self._world_state.answer(value, sure=sure)

    def _refreshed(self, value: Any) -> Any:
        """The value with each record in it, whole or summed up, as this trial has it now."""
        if isinstance(value, list):
            return [self._refreshed(item) for item in value]
        if not isinstance(value, dict):
            return value
        for name, collection in self._world_state.rules.collections.items():
            key = value.get(collection.key) if collection.key else None
            record = self._records.glimpse((name, str(key))) if is_id(key, "id") else None
            if record and 4 * len(value.keys() & record.keys()) >= 3 * len(value):
                alike = {k: item for k, item in record.items() if k in value and _alike(item, value[k])}
                return value | alike
        return {key: self._refreshed(item) for key, item in value.items()}


def _alike(new: Any, old: Any) -> bool:
    """A summary may give a count under the name that the record has a list under."""
    return old is None or isinstance(templates.shown(new), (dict, list)) == isinstance(old, (dict, list))
