"""Values that mean the same as leaving an argument out, such as the whole amount of a refund."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics.values import (
    field_name,
    is_id,
    is_number,
    is_timestamp,
    leaves,
    names_an_id,
    same,
    words,
)
from runback_replay.basics.verdict import PREVIEW
from runback_replay.grading.arguments import is_blank
from runback_replay.grading.generated import mentions
from runback_replay.mining.arguments.sources import SourcedWrite
from runback_replay.mining.tools.arguments import is_update
from runback_replay.worlds.learned.history import Record
from runback_replay.worlds.learned.memory import rows_in
from runback_replay.worlds.learned.recorded import Recorded

_MOST_CALLS = 200
_NUMBER = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?![\w-])")
_LEFT_OUT = re.compile(r"\b(omit\w*|default\w*|leave|left|if not|unless|without|otherwise)\b", re.IGNORECASE)
_WHOLE = re.compile(r"\b(full|entire|whole|all|total|remaining|everything)\b", re.IGNORECASE)
_SUMS = frozenset("amount total price paid balance".split())
_MADE_BY_CALLER = re.compile(r"idempoten|dedup|(client|caller).generated", re.IGNORECASE)
_ONLY_IF = re.compile(r"\b(only|when|if)\b", re.IGNORECASE)
_OR_ELSE = re.compile(r"\b(not|unless|except|otherwise|optional|ignored)\b", re.IGNORECASE)


def _subject(write: SourcedWrite) -> Record:
    """The record that the write is about, as last shown. Empty if the tool may have changed it since."""
    named = [(n, v) for n, v in write.action.arguments.items() if is_id(v, n) and n not in write.optional]
    record: Record = {}
    for name, key in named[:1]:
        spelled = str(key)
        for action in (
            action for text, action in reversed(write.earlier.each(_with_text)) if spelled in text
        ):
            if action.tool == write.action.tool and mentions(action.call, key):
                break
            rows = [row for row in rows_in(action.value, {}) if _own_id(row, name) == key]
            if len(rows) == 1 and not action.tool.endswith(PREVIEW):
                record = rows[0] | record
    return record


def _with_text(action: Recorded) -> list[tuple[str, Recorded]]:
    return [(f"{action.call}\n{action.content}", action)]


def _own_id(row: Record, name: str) -> Json:
    """An order's lines may each have the order's id too, but after their own."""
    first = next(filter(names_an_id, row), "")
    return row.get(first) if first in (name, "id") else None


def _reported(write: SourcedWrite) -> dict[str, Json]:
    """The plain values in the write's own result, by field. In prose, its numbers by position."""
    value = write.action.value
    if isinstance(value, str):
        return {f"number {n}": float(text) for n, text in enumerate(_NUMBER.findall(value[:2000]))}
    found = [(field_name(place), leaf) for place, leaf in leaves(value)]
    counts = Counter(name for name, _ in found)
    return {name: leaf for name, leaf in found if counts[name] == 1 and not is_timestamp(leaf)}


def _whole(write: SourcedWrite, name: str, record: Record) -> Json:
    """What "all of it" is, where the schema says that leaving the argument out means that."""
    text = write.description(name)
    if not (_LEFT_OUT.search(text) and _WHOLE.search(text)):
        return None
    if write.schemas[name].get("type") == "array":
        field = name.removesuffix("s")
        lists = [[row[field] for row in rows_in(v, {}) if field in row] for v in record.values()]
        return next(filter(None, lists), None)
    sums = {
        v for key, v in record.items() if is_number(v) and v and words(key)[-1:] and words(key)[-1] in _SUMS
    }
    return sums.pop() if len(sums) == 1 and not _SUMS.isdisjoint(words(name)) else None


def immaterial(write: SourcedWrite) -> Iterator[tuple[str, str]]:
    """The arguments whose value the schema says does not matter in this call, each with why.

    Those are idempotency keys, and unused arguments that are for another case.
    """
    arguments = write.action.arguments
    for name in write.schemas or arguments:
        is_key = names_an_id(name) and _MADE_BY_CALLER.search(f"{name} {write.description(name)}")
        if is_key and not (name in arguments and write.was_supplied(str(arguments[name]))):
            yield name, "it is a key that the caller makes up"
    for name in write.optional:
        text = write.description(name)
        unused = is_blank(arguments.get(name)) or same(arguments[name], 0)
        if not unused or not _ONLY_IF.search(text) or _OR_ELSE.search(text):
            continue
        for other, schema in write.schemas.items():
            options = schema.get("enum") if other in arguments and mentions(text, other) else None
            cases = [o for o in options if mentions(text, o)] if isinstance(options, list) else []
            if cases and arguments[other] not in cases:
                yield name, f"the schema says that it is for when {other} is {' or '.join(map(str, cases))}"


class Defaults:
    """What each tool's results show that it did when an argument was left out."""

    def __init__(self) -> None:
        # For each tool and argument: the fields of results that repeated it, and how often it was given.
        self._echoes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._given: Counter[tuple[str, str]] = Counter()
        # The result and the record of each call that left it out.
        self._omitted: dict[tuple[str, str], list[tuple[dict[str, Json], Record]]] = defaultdict(list)

    def observe(self, write: SourcedWrite) -> None:
        reported, record = _reported(write), _subject(write)
        for name in write.schemas or write.action.arguments:
            key, value = (write.action.tool, name), write.action.arguments.get(name)
            if value is not None:
                self._given[key] += 1
                self._echoes[key].update(field for field, shown in reported.items() if same(shown, value))
            elif len(self._omitted[key]) < _MOST_CALLS:
                self._omitted[key].append((reported, record))

    def of(self, write: SourcedWrite) -> Iterator[tuple[str, Json, str]]:
        """Each argument that this call left out or gave its default, with that default and the evidence."""
        record, tool = _subject(write), write.tool
        known = [name for each, name in self._given if each == write.action.tool]
        for name in write.schemas or known:
            given = write.action.arguments.get(name)
            if name in tool.free_text or name in tool.requires or name in tool.preview:
                continue
            if name in tool.defaults and not is_blank(tool.defaults[name]):
                continue
            left_out = given is None or (name in tool.defaults and is_blank(given))
            for default, why in self._candidates(write, name, record, left_out):
                if not is_blank(default):
                    if left_out or same(_in_order(given), _in_order(default)):
                        yield name, default, why
                    break

    def _candidates(
        self, write: SourcedWrite, name: str, record: Record, left_out: bool
    ) -> Iterator[tuple[Json, str]]:
        """The best evidence first."""
        key = (write.action.tool, name)
        if left_out:
            yield self._used(key, _reported(write)), "the result shows it"
        calls = [
            (used, old) for shown, old in self._omitted[key] if (used := self._used(key, shown)) is not None
        ]
        fields = Counter(field for used, old in calls for field, value in old.items() if same(value, used))
        for field, count in fields.most_common(1):
            if count >= 2 and count >= 0.8 * sum(bool(old) for _, old in calls):
                yield record.get(field), f"{count} calls that left it out got the record's {field}"
        if len(calls) >= 3 and all(same(used, calls[0][0]) for used, _ in calls) and not fields:
            yield calls[0][0], f"all {len(calls)} calls that left it out got this"
        if name in write.optional:
            yield _whole(write, name, record), "the schema says that to leave it out means all of it"
            if is_update(write.action.tool):
                yield record.get(name), "the record has it already"

    def _used(self, key: tuple[str, str], reported: dict[str, Json]) -> Json:
        """The value that a result shows for an argument: where results repeat it, or else under its name."""
        echoes = [field for field, count in self._echoes[key].items() if count == self._given[key]]
        alike = [field for field in reported if set(words(key[1])) <= set(words(field))]
        for fields in ([f for f in alike if f in echoes], echoes, [f for f in alike if f == key[1]], alike):
            values = [reported[field] for field in fields if field in reported]
            if values:
                return values[0] if all(same(value, values[0]) for value in values) else None
        return None


def _in_order(value: Any) -> Any:
    return sorted(value, key=str) if isinstance(value, list) else value
