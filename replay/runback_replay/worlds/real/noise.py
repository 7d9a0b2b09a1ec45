"""Where two right trials may leave a real backend different: made-up ids, clocks, free text and order."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import (
    Place,
    field_name,
    is_id,
    is_number,
    is_timestamp,
    leaves,
    names_an_id,
    same,
    words,
)
from runback_replay.basics.verdict import Evidence, Step, ToolTraits
from runback_replay.grading import diff
from runback_replay.grading.diff import ABSENT, Differ, Difference
from runback_replay.grading.generated import Generated, mentions, renamed
from runback_replay.worlds.learned.rules import Rules

_TOKEN = re.compile(r"[\w:+-]*\d[\w:.+-]*")
_AMOUNT = re.compile(r"-?\d{1,8}(\.\d+)?")
_NEAR_SECONDS = 300


def general(place: Place) -> Place:
    """The pattern for this place in any record."""
    return tuple(
        "*" if isinstance(part, int) or part.isdigit() or (depth and is_id(part)) else part
        for depth, part in enumerate(place)
    )


def differences(before: JsonObject, after: JsonObject) -> list[Difference]:
    """What changed between two snapshots, with lists in any order."""
    # A snapshot may be a whole database, and `==` passes over the bulk of it quickly.
    changed = [key for key in {**before, **after} if before.get(key, ABSENT) != after.get(key, ABSENT)]
    old, new = ({key: state[key] for key in changed if key in state} for state in (before, after))
    found = diff.changes(old, new).items()
    lists = {general(place) for path, value in found for place, _ in _lists(value, paths.parse(path))}
    return list(Differ(unordered=list(lists)).differences(old, new))


def unordered_lists(evidence: Evidence, rules: Rules) -> set[Place]:
    """Rows come in any order, and so do independent writes. Order counts where an argument gave one."""
    given = [
        value
        for step in evidence.steps
        for name, value in step.arguments.items()
        if isinstance(value, list) and len(value) > 1 and name not in rules.tool(step.tool).unordered
    ]
    found: dict[Place, bool] = {(key,): True for key, item in evidence.end.items() if isinstance(item, list)}
    for path, value in diff.changes(evidence.start, evidence.end).items():
        for place, items in _lists(value, paths.parse(path)):
            ordered = any(_follows(items, argument) for argument in given)
            found[general(place)] = found.get(general(place), True) and not ordered
    return {pattern for pattern, free in found.items() if free}


def made_up(evidence: Evidence, rules: Rules, comparison: Differ) -> set[Place]:
    """The places where the writes left the time, the agent's own words, or the id of a new row."""
    asked = jsontext.dumps([step.arguments for step in evidence.steps])
    prose = [text for step in evidence.steps for text in _free_text(step, rules)]
    found: set[Place] = set()
    for difference in comparison.differences(evidence.start, evidence.end):
        for place, leaf in leaves(difference.got, difference.place):
            quotes = isinstance(leaf, str) and any(t == leaf or (" " in t and t in leaf) for t in prose)
            if quotes or (_is_now(leaf) and str(leaf) not in asked):
                found.add(general(place))
    # A counter gives the same ids in every rehearsal, and others once the writes come in another order.
    return found | {general(place) for place, _, _ in _new_ids(evidence)}


def with_links_masked(evidence: Evidence) -> Evidence:
    """Each reference to a new row becomes `<new id>`. To ignore it would let one to an old row pass."""
    new = list(_new_ids(evidence))
    own = {place for place, _, _ in new}
    end: Any = evidence.end
    for difference in differences(evidence.start, evidence.end) if new else ():
        for place, leaf in leaves(difference.got, difference.place):
            tables = [table for _, table, value in new if same(value, leaf) and place not in own]
            if any(isinstance(leaf, str) or _points_at(field_name(place), table) for table in tables):
                end = paths.put(end, place, "<new id>")
    return evidence if end is evidence.end else replace(evidence, end=end)


def _new_ids(evidence: Evidence) -> Iterator[tuple[Place, str, Json]]:
    """The place, table and value of each id that the backend gave to a new row."""

    def is_chosen(value: Json) -> bool:
        for step in evidence.steps if isinstance(value, str) else ():
            asked = mentions(jsontext.dumps(step.arguments), value)
            if asked or mentions(step.content, value):
                return asked
        return False

    for difference in differences(evidence.start, evidence.end):
        place, row = difference.place, difference.got
        if difference.expected == ABSENT and isinstance(row, dict):
            table = field_name(place[:-1])
            for name, value in row.items():
                own = name.lower() == "id" or _points_at(name, table)
                if own and is_id(value, name) and not is_chosen(value):
                    yield (*place, name), table, value


def unrepeated(
    first: Evidence, second: Evidence, traits: ToolTraits, comparison: Differ
) -> tuple[set[Place], list[Difference]]:
    """What the same actions left different: the places that look generated, and the other differences."""
    expected = diff.apply(second.start, diff.changes(first.start, first.end))
    names = Generated(second, traits).renames(second.start, expected, second.end, comparison)
    found = [
        *comparison.differences(expected, renamed(second.end, names)),
        *comparison.differences(first.start, second.start),
    ]
    generated = {general(difference.place) for difference in found if _looks_generated(difference)}
    return generated, [difference for difference in found if general(difference.place) not in generated]


def _lists(value: Any, place: Place) -> Iterator[tuple[Place, list[Json]]]:
    if isinstance(value, list):
        yield place, value
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lists(item, (*place, key))


def _follows(items: Sequence[Json], argument: Sequence[Json]) -> bool:
    def values(item: Json) -> set[str]:
        return {jsontext.canonical(leaf) for _, leaf in leaves(item)}

    return len(items) == len(argument) and all(
        values(item) & values(given) for item, given in zip(items, argument, strict=True)
    )


def _free_text(step: Step, rules: Rules) -> Iterator[str]:
    free = rules.tool(step.tool).free_text
    for place, leaf in leaves(step.arguments):
        if isinstance(leaf, str) and leaf.strip() and not set(place).isdisjoint(free):
            yield leaf


def _points_at(name: str, table: str) -> bool:
    """Whether `refund_id` names a row of `refunds`."""
    stem = "".join(words(name)[:-1])
    spellings = (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
    return names_an_id(name) and bool(stem) and "".join(words(table)) in spellings


def _is_now(value: Json) -> bool:
    now = time.time()
    if is_number(value):
        return any(abs(value / scale - now) < _NEAR_SECONDS for scale in (1, 1e3, 1e6, 1e9))
    if not is_timestamp(value):
        return False
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return False
    readings = (moment, moment.replace(tzinfo=moment.tzinfo or UTC))
    return any(abs(reading.timestamp() - now) < _NEAR_SECONDS for reading in readings)


def _looks_generated(difference: Difference) -> bool:
    name, pair = field_name(difference.place), (difference.expected, difference.got)
    if ABSENT in pair:
        return False
    if all(is_number(value) or _AMOUNT.fullmatch(str(value)) for value in pair):
        # The same clock may have been read into a time to come, such as an expiry.
        times = all(is_number(value) and value > 1e9 for value in pair)
        return names_an_id(name) or times
    if not all(isinstance(value, str) for value in pair):
        return False
    return all(is_id(value, name) for value in pair) or len({_TOKEN.sub("#", str(v)) for v in pair}) == 1
