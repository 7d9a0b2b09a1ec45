"""Which arguments are free text, which lists are sets, and what the schema says of the rest."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median
from typing import Any

from runback_proxy import jsontext
from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import is_id, is_shallow, leaves, names_an_id, words
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.invented import IDS_TO_TRUST_A_FORMAT, has_format, id_format
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules, ToolRules

_PROSE_NAMES = frozenset(
    """body comment comments description details explanation feedback justification memo message note notes
    rationale reason reasoning remarks resolution subject summary text thought""".split()
)
_SMALL_WORDS = frozenset(
    """a an and are as but for has i is it not of that the their to was wants will with""".split()
)
_UPDATING = frozenset("update modify change edit set patch amend".split())
_MAKING = frozenset("create register new open make add".split())
# Ids that a caller makes up, for the backend to store.
_CALLERS_OWN = frozenset("idempotency correlation trace external new call".split())
_STATED_DEFAULT = re.compile(
    r"\bdefault(?:s to| is|:|=) ?(?:['\"`]([^'\"`]{1,40})['\"`]|([\w-]+(?:\.\d+)?)(?=[.,;)]|$))",
    re.IGNORECASE,
)


def properties(spec: ToolSpec) -> dict[str, dict[str, Any]]:
    listed = (spec.parameters or {}).get("properties")
    return {k: v for k, v in listed.items() if isinstance(v, dict)} if isinstance(listed, dict) else {}


def required(spec: ToolSpec, calls: Sequence[Recorded]) -> list[str]:
    """What the schema requires, unless the backend was seen to do without."""
    listed = (spec.parameters or {}).get("required")
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    return [name for name in names if all(name in call.arguments for call in calls)]


def optional_names(spec: ToolSpec) -> list[str]:
    """A schema that requires nothing has usually left that unsaid."""
    listed = (spec.parameters or {}).get("required")
    return (
        [name for name in properties(spec) if name not in listed]
        if listed and isinstance(listed, list)
        else []
    )


def is_update(tool: str) -> bool:
    return not _UPDATING.isdisjoint(words(tool))


def defaults(spec: ToolSpec, calls: Sequence[Recorded] = ()) -> dict[str, Any]:
    """The schema's defaults, and an empty text or list for the other arguments that may be left out.

    An update may be given an empty value to clear a field, unless that is an id or the agent's habit.
    """
    schemas, seen = properties(spec), values_by_name(calls)
    found = {name: value for name, schema in schemas.items() if (value := _default(schema)) is not None}
    for name in (name for name in optional_names(spec) if name not in found):
        empty = {"string": "", "array": []}.get(str(schemas[name].get("type")))
        habit = seen.get(name, []).count(empty) >= max(3, len(calls) / 2)
        harmless = habit or names_an_id(name) or not is_update(spec.name)
        if empty is not None and harmless and "enum" not in schemas[name]:
            found[name] = empty
    return found


def _default(schema: dict[str, Any]) -> Any:
    stated = _STATED_DEFAULT.search(str(schema.get("description", "")))
    if schema.get("default") is not None or stated is None:
        return schema.get("default") if is_shallow(schema.get("default")) else None
    text = stated[1] or stated[2]
    if schema.get("type") == "string":
        return text if stated[1] or text in (schema.get("enum") or ()) else None
    value = jsontext.parse_or_text(text.lower())
    return None if isinstance(value, str) else value


def references(spec: ToolSpec, tool: ToolRules, calls: Sequence[Recorded]) -> list[str]:
    """The arguments that name something which must exist.

    The id of what a write makes does not, and neither does an address that it sends to.
    """
    schemas, seen = properties(spec), values_by_name([call for call in calls if not call.refused])
    verbs = set(words(spec.name))
    found = []
    for name in schemas | seen:
        values = [leaf for value in seen.get(name, []) for _, leaf in leaves(value) if leaf != ""]
        *stem, last = words(name) or [""]
        is_key = tool.key == expressions.spell("args", (name,))
        if "enum" in schemas.get(name, {}) or not all(is_id(value, name) for value in values):
            continue
        named = last in ("id", "ids", "uuid") and _CALLERS_OWN.isdisjoint(stem)
        if tool.kind == "read":
            looked_up = is_key or (last == "email" and bool(values)) or (names_an_id(name) and bool(values))
            found += [name] if named or (looked_up and last not in ("token", "key", "code")) else []
        elif tool.kind == "write":
            changes = bool(tool.sets or tool.deletes) and tool.creates is None
            making = not _MAKING.isdisjoint(verbs) and (stem[-1:] == words(spec.name)[-1:] or not stem)
            is_new = (is_key and tool.creates is not None) or making
            found += [name] if (is_key and changes) or (named and not is_new) else []
    return found


def callers_own(
    rules: Rules, conversations: Sequence[Sequence[Recorded]], said: Sequence[str]
) -> set[tuple[str, str]]:
    """Each write and argument that mostly took an id which no customer, result or accepted read had."""
    given: Counter[tuple[str, str]] = Counter()
    for actions, customer in zip(conversations, said, strict=True):
        known = [customer.casefold()]
        for action in (action for action in actions if not action.refused):
            if rules.kind(action.tool) == "write":
                for name, value in action.arguments.items():
                    if is_id(value, name):
                        wanted = str(value).casefold()
                        is_known = any(wanted in text for text in reversed(known))
                        given[action.tool, name] += 1 if is_known else -1
            known.append(action.content.casefold())
            if rules.kind(action.tool) == "read":
                known.append(action.call.casefold())
    return {key for key, balance in given.items() if balance < 0}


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
