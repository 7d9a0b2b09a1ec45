"""Streams of the Responses API.

A stream tells each item up to four times: in deltas, part by part, whole, and in the final event. The later
telling wins, but servers leave things out of any of them, and what was left out is kept from the earlier one.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from runback_proxy.messages import Reply, Verbatim
from runback_proxy.wire import sse
from runback_proxy.wire.fields import (
    count,
    json_text,
    mapping,
    mappings,
    optional_mapping,
    present,
    string,
    updated,
    without,
)
from runback_proxy.wire.responses import bodies
from runback_proxy.wire.responses.items import CALL_PAYLOADS

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
# For each text that is streamed: the kind of item, the item's list that it grows in (if any), and its field.
_TEXTS = {
    "output_text": ("message", "content", "text"),
    "refusal": ("message", "content", "refusal"),
    "reasoning_text": ("reasoning", "content", "text"),
    "reasoning_summary_text": ("reasoning", "summary", "text"),
    "function_call_arguments": ("function_call", "", "arguments"),
    "custom_tool_call_input": ("custom_tool_call", "", "input"),
    "mcp_call_arguments": ("mcp_call", "", "arguments"),
    "code_interpreter_call_code": ("code_interpreter_call", "", "code"),
}
_PART_LISTS = ("content", "summary")
_JOINABLE = frozenset({"message", "output_text", "reasoning_text", "summary_text"})


class _Piece:
    """An item, or one part of an item, as the stream has told it so far."""

    def __init__(self, kind: str, index: int | None = None) -> None:
        self.index = index
        self.opening: Verbatim = {"type": kind}
        self.closing: Verbatim = {}
        self.deltas: dict[str, list[str]] = {}
        self.annotations: list[object] = []
        self.parts: dict[tuple[str, int], _Piece] = {}
        self.announced = self.done = False

    def part(self, holder: str, event: Verbatim, kind: str) -> "_Piece":
        place = holder, count(event, f"{holder}_index") or 0
        return self.parts.get(place) or self.parts.setdefault(place, _Piece(kind))

    def whole(self) -> Verbatim:
        grown = dict(self.opening)
        for field, pieces in self.deltas.items():
            first, text = json_text(grown.get(field)), "".join(pieces)
            # Deltas follow the opening text, unless that was a placeholder or they tell it again.
            grown[field] = text if text and (first == "{}" or text.startswith(first)) else first + text
        if self.annotations:
            grown["annotations"] = self.annotations
        lists: dict[str, list[Verbatim]] = {}
        for (holder, _), part in sorted(self.parts.items()):
            lists.setdefault(holder, []).append(part.whole())
        grown |= lists
        return _retold(grown, self.closing) if self.done else grown | updated(grown, self.closing)


class _Items:
    """Some servers number every item 0, and some change an item's id with every event, so both count."""

    def __init__(self) -> None:
        self._items: list[_Piece] = []
        self._at: dict[tuple[str, int | None], _Piece] = {}
        self._by_id: dict[tuple[str, str], _Piece] = {}

    def add(self, name: str, event: Verbatim) -> None:
        subject, _, step = name.removeprefix("response.").rpartition(".")
        if subject in _TEXTS:
            self._add_text(subject, step, event)
        elif subject == "output_item" and event.get("item"):
            self._add_item(step, event, mapping(event["item"], "`item`"))
        elif subject in ("content_part", "reasoning_summary_part") and event.get("part"):
            told = mapping(event["part"], "`part`")
            kind = string(told.get("type"), "the `type` of a part")
            holder = "content" if subject == "content_part" else "summary"
            thought = holder == "summary" or kind == "reasoning_text"
            part = self._owner("reasoning" if thought else "message", event).part(holder, event, kind)
            if step == "added":
                part.opening = told
            else:
                part.closing, part.done = updated(part.closing, told), True
        elif subject == "output_text.annotation" and event.get("annotation"):
            part = self._owner("message", event).part("content", event, "output_text")
            part.annotations.append(event["annotation"])

    def whole(self) -> list[Verbatim]:
        numbered = all(item.index is not None for item in self._items)
        return [item.whole() for item in sorted(self._items, key=lambda item: (numbered and item.index) or 0)]

    def _add_text(self, subject: str, step: str, event: Verbatim) -> None:
        kind, holder, field = _TEXTS[subject]
        piece = self._owner(kind, event)
        if holder:
            piece = piece.part(holder, event, "summary_text" if holder == "summary" else subject)
        if step == "delta":
            piece.deltas.setdefault(field, []).append(string(event.get("delta"), "`delta`"))
        elif step == "done":
            piece.closing = updated(
                piece.closing, present(**{field: event.get(field), "name": event.get("name")})
            )

    def _add_item(self, step: str, event: Verbatim, told: Verbatim) -> None:
        kind = string(told.get("type"), "the `type` of an item") or "message"
        index, item_id = count(event, "output_index"), json_text(told.get("id"))
        item = self._find(kind, index, item_id)
        if item is not None:
            known = updated(item.opening, item.closing)
            same = _agree(known, told, "id") and _agree(known, told, "call_id")
            # An item opens once and closes once, so another one here is the next.
            if not same and (item.done or (step == "added" and item.announced)):
                item = None
        item = item or self._open(kind, index)
        if item_id:
            self._by_id[kind, item_id] = item
        if step == "added":
            item.opening, item.announced = told, True
        else:
            item.closing, item.done = _retold(item.closing, told), True

    def _owner(self, kind: str, event: Verbatim) -> _Piece:
        index, item_id = count(event, "output_index"), json_text(event.get("item_id"))
        item = self._find(kind, index, item_id)
        if item is None and "part" in event and (thought := self._by_id.get(("reasoning", item_id))):
            return thought  # Its part may be announced as a message's.
        item = item or self._open(kind, index)
        if item_id:
            self._by_id.setdefault((kind, item_id), item)
        return item

    def _find(self, kind: str, index: int | None, item_id: str) -> _Piece | None:
        named, placed = self._by_id.get((kind, item_id)), self._at.get((kind, index))
        if named and (index in (None, named.index) or not (placed or named.done)):
            return named
        return placed

    def _open(self, kind: str, index: int | None) -> _Piece:
        item = self._at[kind, index] = self._at[kind, None] = _Piece(kind, index)
        self._items.append(item)
        return item


def decode_stream(body: bytes) -> Reply:
    response: Verbatim = {}
    items = _Items()
    error: object = None
    complete = False
    for name, event in sse.payloads(body):
        kind = string(event.get("type"), "the `type` of an event") or name
        if kind in _FINAL_EVENTS:
            final = optional_mapping(event.get("response"), "`response`")
            status = final.get("status") or kind.removeprefix("response.")
            response, complete = updated(response, final | {"status": status}), True
        elif event.get("response") is not None:
            if not complete:
                # Until the end, the usage is a placeholder and the items come in events of their own.
                told = without(mapping(event["response"], "`response`"), {"usage", "output"})
                response = updated(response, told)
        elif kind == "error" or event.get("error"):
            error = event.get("error") or event or "unknown error"
        else:
            items.add(kind, event)
    output = _aligned(items.whole(), mappings(response.get("output"), "`output`"))
    whole = {"status": "in_progress"} | response | {"output": output} | present(error=error)
    reply = bodies.decode_reply(whole)
    if complete:
        return reply
    return replace(reply, finish_reasons=(), complete=reply.error is not None)


def _retold(earlier: Verbatim, later: Verbatim) -> Verbatim:
    """One item or part from two tellings of it. The earlier one's status is out of date."""
    merged = updated(without(earlier, {"status"}), later)
    for holder in _PART_LISTS:
        before, after = earlier.get(holder), later.get(holder)
        if before and isinstance(before, list) and isinstance(after, list):
            merged[holder] = _aligned(mappings(before, f"`{holder}`"), mappings(after, f"`{holder}`"))
    return merged


def _aligned(earlier: list[Verbatim], later: list[Verbatim]) -> list[Verbatim]:
    """The later list of items or parts, with each one that it omits put back after its predecessor."""
    if not later or not earlier or earlier == later:
        return later or earlier
    pairs = _pairs(earlier, later)
    omitted: dict[int, list[Verbatim]] = defaultdict(list)
    merged, place = list(later), -1
    for number, entry in enumerate(earlier):
        if number in pairs:
            place = pairs[number]
            merged[place] = _retold(entry, later[place])
        else:
            omitted[place].append(entry)
    # A server may join several texts into one, or open one that it never fills. Then none is missing.
    kinds = {_kind(entry) for entries in omitted.values() for entry in entries}
    told = {kind for kind in kinds & _JOINABLE if _said(earlier, kind) in ("", _said(later, kind))}
    whole = []
    for place in range(-1, len(merged)):
        whole += merged[place : place + 1] if place >= 0 else []
        whole += [entry for entry in omitted[place] if _kind(entry) not in told]
    return whole


def _pairs(earlier: list[Verbatim], later: list[Verbatim]) -> dict[int, int]:
    """Maps places in `earlier` to places in `later`, by the best evidence first. Ids may be made afresh."""
    evidence: tuple[Callable[[Verbatim], str], ...] = (
        lambda entry: json_text(entry.get("call_id")),
        lambda entry: json_text(entry.get("name")) + _text(entry) if _text(entry) else "",
        lambda entry: json_text(entry.get("id")),
        lambda entry: json_text(entry.get("name")),
        lambda entry: "the next of its kind",
    )
    pairs: dict[int, int] = {}
    for mark in evidence:
        taken = set(pairs.values())
        free: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for place, entry in enumerate(later):
            if place not in taken and mark(entry):
                free[_kind(entry), mark(entry)].append(place)
        for number, entry in enumerate(earlier):
            places = None if number in pairs else free.get((_kind(entry), mark(entry)))
            if places and _agree(entry, later[places[0]], "name"):
                pairs[number] = places.popleft()
    return pairs


def _agree(one: Verbatim, other: Verbatim, key: str) -> bool:
    return not (one.get(key) and other.get(key)) or bool(one[key] == other[key])


def _kind(entry: Verbatim) -> str:
    kind = json_text(entry.get("type")) or "message"
    return "output_text" if kind == "text" else kind


def _said(entries: list[Verbatim], kind: str) -> str:
    """All the text in the entries of one kind, without the spacing that joining them may add."""
    return "".join("".join(_text(entry) for entry in entries if _kind(entry) == kind).split())


def _text(entry: object) -> str:
    if isinstance(entry, list):
        return "".join(map(_text, entry))
    if not isinstance(entry, dict):
        return json_text(entry)
    return "".join(
        _text(entry.get(key)) for key in (*_PART_LISTS, "text", "refusal", *CALL_PAYLOADS.values())
    )


def encode_stream(reply: Reply) -> list[bytes]:
    response = bodies.encode_reply(reply)
    opening: Verbatim = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    events: list[tuple[str, Verbatim]] = [
        ("created", {"response": opening}),
        ("in_progress", {"response": opening}),
    ]
    for index, item in enumerate(response["output"]):
        events += ((kind, {"output_index": index, **fields}) for kind, fields in _item_events(item))
    events.append((response["status"], {"response": response}))
    return [
        sse.typed_event(f"response.{kind}", sequence_number=number, **fields)
        for number, (kind, fields) in enumerate(events)
    ]


def _item_events(item: Verbatim) -> Iterator[tuple[str, Verbatim]]:
    kind, owner = item.get("type"), {"item_id": item.get("id")}
    if kind in CALL_PAYLOADS:
        field = CALL_PAYLOADS[kind]
        yield "output_item.added", {"item": item | {field: "", "status": "in_progress"}}
        yield f"{kind}_{field}.delta", owner | {"delta": item[field]}
        yield f"{kind}_{field}.done", owner | {field: item[field]}
    elif kind == "message":
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        for index, block in enumerate(item.get("content") or ()):
            yield from _block_events("content_part", owner | {"content_index": index}, block)
    elif kind == "reasoning":
        yield "output_item.added", {"item": without(item, {"content"}) | {"summary": []}}
        for index, block in enumerate(item.get("summary") or ()):
            yield from _block_events("reasoning_summary_part", owner | {"summary_index": index}, block)
        for index, block in enumerate(item.get("content") or ()):
            yield from _block_events("content_part", owner | {"content_index": index}, block)
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _block_events(frame: str, place: Verbatim, block: Verbatim) -> Iterator[tuple[str, Verbatim]]:
    name = "reasoning_summary_text" if "summary_index" in place else block.get("type", "output_text")
    field = "refusal" if name == "refusal" else "text"
    text = block.get(field, "")
    at = place | {"logprobs": []} if name == "output_text" else place
    yield f"{frame}.added", place | {"part": block | {field: ""}}
    yield f"{name}.delta", at | {"delta": text}
    yield f"{name}.done", at | {field: text}
    yield f"{frame}.done", place | {"part": block}
