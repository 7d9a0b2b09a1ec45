"""A read of a record that was never fetched, answered from what lists and other results showed of it."""

from collections.abc import Iterator
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import is_id, names_an_id, same, words
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.history import Record
from runback_replay.worlds.learned.memory import rows_in
from runback_replay.worlds.learned.search.rows import KnownRows
from runback_replay.worlds.learned.search.written import Written
from runback_replay.worlds.learned.state import WorldState
from runback_replay.worlds.learned.tool_names import kind_from_name

_FILLER = frozenset(["by", "id", "details", "detail", "info", "information", "data", "record"])
_EXAMPLES = 5


def from_glimpses(world_state: WorldState, name: str, arguments: JsonObject) -> Answer | None:
    """Only fields that were seen are given. The others are left out, since a null would pass for a fact."""
    given = {key: value for key, value in arguments.items() if value is not None}
    keys = [key for key, value in given.items() if names_an_id(key) and is_id(value, key)]
    if len(keys) != 1 or len(given) > 2:
        return None
    record = _pieced(world_state, name, keys[0], given.pop(keys[0]))
    if not record:
        return None
    own = [entry.action for entry in world_state.history.by_tool.get(name, ())]
    examples = [e for e in (*own, *world_state.memory.examples(name, _EXAMPLES)) if not e.refused]
    if given:
        ((argument, asked),) = given.items()
        formats = [e.value for e in examples if e.arguments.get(argument)]
        value = _picked(record, asked, formats) if "field" in argument.lower() or not formats else None
    else:
        value = _partial(world_state, name, keys[0], record, [e.value for e in examples])
    return None if value is None else world_state.answer(value, sure=False)


def _picked(record: Record, asked: Json, formats: list[Json]) -> Json:
    """The fields that the call names, bare if that is how the tool gives one."""
    names = [part.strip() for part in asked.split(",")] if isinstance(asked, str) else asked
    if not isinstance(names, list) or not all(isinstance(name, str) and name in record for name in names):
        return None
    picked = {str(name): record[str(name)] for name in names}
    bare = len(picked) == 1 and formats and not any(isinstance(value, dict) for value in formats)
    return next(iter(picked.values())) if bare else picked


def _partial(world_state: WorldState, name: str, key: str, record: Record, formats: list[Json]) -> Json:
    if not formats:
        # Of a tool that nobody called, only the name says that it fetches this kind of record.
        nouns = [word for word in words(name) if word not in _FILLER and not kind_from_name(word)]
        return record if nouns and nouns[-1] in words(key) and len(record) > 2 else None
    place = world_state.rules.tool(name).place or ()
    usual = paths.get(formats[0], place)
    if not isinstance(usual, dict) or "*" in place:
        return None
    known = {field: record[field] for field in usual if field in record}
    if 2 * len(known) < len(usual) or len(known) < 2:
        return None
    return paths.put({}, place, known)


def _pieced(world_state: WorldState, name: str, key: str, value: Json) -> Record | None:
    """All that is known of the record, with this trial's writes. None if it is gone, or results disagree."""
    collection = world_state.rules.tool(name).collection
    own = world_state.rules.collections.get(collection or "")
    names = {key, *([own.key] if own and own.key else [])}
    found = [row for row in _objects(world_state, str(value)) if any(_is_key(row, n, value) for n in names)]
    found = found or list(_searched(world_state, names, str(value)))
    if not found:
        return None
    record: Any = max(found, key=len)
    for row in found:
        # An order line has its product's id too, and a `status` of its own.
        if all(same(item, record.get(field, item)) for field, item in row.items()):
            record = record | row
    for tool in world_state.rules.tools.values():
        if record and tool.search and tool.search.key in names & record.keys():
            record = Written(world_state, tool.collection, tool.search).applied(record)
    changed: Any = templates.shown(world_state.records.glimpse((collection or "", str(value)))) or {}
    return None if record is None else {**record, **changed}


def _searched(world_state: WorldState, names: set[str], key: str) -> Iterator[Record]:
    """The row with this key that a search would find: one that this trial made, or that everyone sees."""
    for name, tool in world_state.rules.tools.items():
        if tool.search and tool.search.key in names:
            made = Written(world_state, tool.collection, tool.search).sightings.get(key)
            row = made.row if made else KnownRows(world_state, name, tool.search).public(key)
            yield from filter(None, [row])


def _is_key(row: Record, name: str, value: Json) -> bool:
    """Whether the object is the record, and does not only refer to it, as an order does to its customer."""
    ids = (field for field in row if names_an_id(field))
    return str(row.get(name)) == str(value) and next(ids, None) == name


def _objects(world_state: WorldState, clue: str) -> Iterator[Record]:
    """Only what this conversation saw, or this trial was shown, so never another customer's."""
    recorded = {action.content: action for action in world_state.history.untouched_reads}
    for content in dict.fromkeys((*recorded, *world_state.answers)):
        if clue not in content:
            continue
        action = recorded.get(content)
        # The rows of an account's list are that account's, though they may not repeat its id.
        owners = {k: v for k, v in action.arguments.items() if names_an_id(k)} if action else {}
        for row in rows_in(action.value if action else results.read(content), {}):
            yield row | {name: value for name, value in owners.items() if name not in row}
