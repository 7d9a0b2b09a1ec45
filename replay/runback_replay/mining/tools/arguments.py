"""Which arguments are free text, which lists are sets, and what the schema says of the rest."""

from collections.abc import Collection, Sequence
from statistics import median
from typing import Any

from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import is_id, names_an_id, words
from runback_replay.worlds.learned.invented import IDS_TO_TRUST_A_FORMAT, has_format, id_format
from runback_replay.worlds.learned.recorded import Recorded

_PROSE_NAMES = frozenset(
    """body comment comments description details explanation feedback justification memo message note notes
    rationale reason reasoning remarks subject summary text thought""".split()
)
_SMALL_WORDS = frozenset(
    """a an and are as but for has i is it not of that the their to was wants will with""".split()
)


def properties(spec: ToolSpec) -> dict[str, dict[str, Any]]:
    listed = (spec.parameters or {}).get("properties")
    return {k: v for k, v in listed.items() if isinstance(v, dict)} if isinstance(listed, dict) else {}


def required(spec: ToolSpec, calls: Sequence[Recorded]) -> list[str]:
    """What the schema requires, unless the backend was seen to do without."""
    listed = (spec.parameters or {}).get("required")
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    return [name for name in names if all(name in call.arguments for call in calls)]


def defaults(spec: ToolSpec) -> dict[str, Any]:
    return {name: s["default"] for name, s in properties(spec).items() if s.get("default") is not None}


def values_by_name(calls: Sequence[Recorded]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for call in calls:
        for name, value in call.arguments.items():
            if value is not None:
                found.setdefault(name, []).append(value)
    return found


def free_text(spec: ToolSpec, calls: Sequence[Recorded]) -> list[str]:
    """The arguments that a model words afresh each time. An address has many words too, but is not prose."""
    schemas, seen = properties(spec), values_by_name(calls)
    found = []
    for name in schemas | seen:
        schema, values = schemas.get(name, {}), seen.get(name, [])
        named = not _PROSE_NAMES.isdisjoint(words(name)[-1:])
        if "enum" in schema or not all(isinstance(value, str) for value in values):
            continue
        if not values:
            found += [name] if named and schema.get("type", "string") == "string" else []
            continue
        distinct = [value.lower().split() for value in set(values)]
        length = median(map(len, distinct))
        sentences = sum(len(_SMALL_WORDS.intersection(text)) >= 2 for text in distinct) * 2 > len(distinct)
        # A reason may be one of a few fixed phrases that the schema does not list.
        fixed = len(distinct) < 3 or (len(distinct) <= 6 and len(values) >= 3 * len(distinct))
        if named and words(name)[-1] != "reason":
            prose = length >= 2 or len(values) < 3 or not fixed
        else:
            prose = (named and length >= 2 and not fixed) or (length >= 6 and (named or sentences))
        found += [name] if prose else []
    return found


def formats(calls: Sequence[Recorded], key_formats: Collection[str]) -> dict[str, str]:
    """The arguments that were always an id of one format: that of a collection's keys, or one of their own.

    Digits or capitals alone may be a postcode or an airport by chance, so they need a name that says "id".
    """
    found = {}
    for name, values in values_by_name(calls).items():
        if not all(isinstance(value, str) and is_id(value, name) for value in values):
            continue
        ids = set(values)
        own = id_format(ids) if len(ids) >= IDS_TO_TRUST_A_FORMAT else None
        for spelling in (*key_formats, *([own] if own else [])):
            telling = names_an_id(name) or spelling[0].isalpha()
            if telling and len(ids) > 1 and all(has_format(each, spelling) for each in ids):
                found[name] = spelling
                break
    return found


def unordered(calls: Sequence[Recorded]) -> list[str]:
    """Lists of ids are taken for sets."""
    return [
        name
        for name, values in values_by_name(calls).items()
        if any(values) and all(isinstance(v, list) and all(is_id(item, name) for item in v) for v in values)
    ]
