"""Which calls of a write only show what it would do, as with `confirm=false` or `dry_run=true`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import leaves, same, show, words
from runback_replay.basics.wording import count
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.finding import Finding
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.tool_names import kind_from_name

_TRYING = (
    r"preview|dry[ _-]?run|what[ _-]?if|simul[ae]\w*|(validate|validation|check|quote|estimate)[ _-]only"
    r"|vorschau|probelauf|vista[ _]previa|pr[eé]visuali\w+|aper[cç]u|anteprima|预览|プレビュー"
)
# A flag that is set for a preview, and one that is set to go ahead.
_TRY_FLAG = re.compile(rf"(is )?({_TRYING})( only| mode)?")
_GO_FLAG = re.compile(
    r"(is |user |customer )?(confirm(ed|ar|er|ado|a)?|commit|execute|apply|finali[sz]e"
    r"|best(ae|a)tig(en|t)|conferma)"
)
_SAYS_PREVIEW = re.compile(
    rf"(?<![a-z])({_TRYING}|(needs?|requires?|awaiting|pending)[ _]confirmation|confirmation[ _]required"
    r"|would be \w+ed|no changes? (was|were|has been|have been) made)",
    re.IGNORECASE,
)
_MODES = re.compile(rf"{_TRYING}|quote|estimate", re.IGNORECASE)
_MOST_CHOICES = 4


@dataclass(frozen=True, slots=True)
class Preview:
    """`marks` is the tool's `preview` key, and `finding` is about the calls that it marks."""

    marks: dict[str, list[Json]]
    finding: Finding


def find_previews(
    specs: Mapping[str, ToolSpec], conversations: Sequence[Sequence[Recorded]]
) -> dict[str, Preview]:
    by_tool: dict[str, list[list[Recorded]]] = defaultdict(list)
    for actions in conversations:
        own = defaultdict(list)
        for action in actions:
            if not action.refused:
                own[action.tool].append(action)
        for tool, calls in own.items():
            by_tool[tool].append(calls)
    found: dict[str, Preview] = {}
    for name, spec in specs.items():
        if kind_from_name(name) in ("write", None):
            for flag in _flags(spec, by_tool[name]):
                if preview := flag.preview():
                    found.setdefault(name, preview)
    return found


def _flags(spec: ToolSpec, conversations: Sequence[Sequence[Recorded]]) -> Iterator["_Flag"]:
    schemas = arguments.properties(spec)
    calls = [call for each in conversations for call in each]
    seen = arguments.values_by_name(calls)
    for name in schemas | seen:
        schema, values = schemas.get(name, {}), seen.get(name, [])
        listed = schema.get("enum")
        choices = {
            value for value in (listed if isinstance(listed, list) else values) if isinstance(value, str)
        }
        if (values and all(isinstance(value, bool) for value in values)) or "boolean" in str(schema):
            yield _Flag(spec, name, schema, (False, True), conversations, calls)
        elif len(choices) <= _MOST_CHOICES and (modes := sorted(filter(_MODES.fullmatch, choices))):
            yield _Flag(spec, name, schema, modes, conversations, calls)


@dataclass(frozen=True, slots=True)
class _Flag:
    """An argument whose `choices` may mark a preview, and the tool's accepted calls in each conversation."""

    spec: ToolSpec
    name: str
    schema: dict[str, Any]
    choices: Sequence[Json]
    conversations: Sequence[Sequence[Recorded]]
    calls: Sequence[Recorded]

    def preview(self) -> Preview | None:
        for value in self.choices:
            values = [value, None] if self._is_default(value) else [value]
            if finding := self._finding(values):
                return Preview({self.name: values}, finding)
        return None

    def _has(self, call: Recorded, values: Sequence[Json]) -> bool:
        return any(same(call.arguments.get(self.name), value) for value in values)

    def _is_default(self, value: Json) -> bool:
        """What the backend made of calls without the argument counts for more than the schema."""
        without = [call for call in self.calls if self._has(call, [None])]
        if without and any(map(_says_preview, self.calls)):
            return all(map(_says_preview, without))
        if self.schema.get("default") is not None:
            return same(self.schema["default"], value)
        required = self.name in arguments.required(self.spec, self.calls)
        return value is False and not required

    def _finding(self, values: Sequence[Json]) -> Finding | None:
        tried = [call for call in self.calls if self._has(call, values)]
        others = [call for call in self.calls if not self._has(call, values)]
        spelled, plain = f"{self.name}={show(values[0])}", " ".join(words(self.name))
        # With one side alone, any flag that was never varied would do.
        is_tested = tried and (others or self._is_named(values[0]))
        if is_tested and all(map(_says_preview, tried)) and not any(map(_says_preview, others)):
            return Finding("read", f"with {spelled}, the result said that it was a preview")
        order = self._order(values)
        pairs = f"a call with {spelled} came first and was then made for real, {count(order[True], 'time')}"
        ordered = order[True] > 3 * order[False]
        described = _SAYS_PREVIEW.search(str(self.schema.get("description", "")))
        if not self._is_named(values[0]):
            return Finding("read", pairs) if ordered and described else None
        if ordered:
            return Finding("read", pairs)
        if not _GO_FLAG.fullmatch(plain) or described or _SAYS_PREVIEW.search(self.spec.description or ""):
            return Finding("read", f"its schema says that {spelled} changes nothing")
        if tried:
            # It was left at that, as when `confirmed=false` declines an invitation.
            return None
        return Finding(
            "read", f"from the name of {self.name}", f"no call had {spelled}, to show what it does"
        )

    def _is_named(self, value: Json) -> bool:
        flag = _TRY_FLAG if value is True else _GO_FLAG
        return isinstance(value, str) or flag.fullmatch(" ".join(words(self.name))) is not None

    def _order(self, values: Sequence[Json]) -> Counter[bool]:
        """Of the calls about the same ids that had the flag both ways, how often the preview came first."""
        order: Counter[bool] = Counter()
        for calls in self.conversations:
            sides: dict[frozenset[str], list[bool]] = defaultdict(list)
            for call in calls:
                sides[ids_in(call.arguments)].append(self._has(call, values))
            order.update(each[0] for each in sides.values() if len(set(each)) == 2)
        return order


def _says_preview(call: Recorded) -> bool:
    """`{"dry_run": false}` only repeats the flag."""
    texts = (
        f"{place[-1]}" if leaf is True and place else leaf
        for place, leaf in leaves(call.value)
        if len(place) <= 2
    )
    top = [key for key, item in call.value.items() if item] if isinstance(call.value, dict) else []
    return any(isinstance(text, str) and _SAYS_PREVIEW.search(text[:500]) for text in (*top, *texts))
