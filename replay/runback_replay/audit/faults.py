"""Conversations that differ from a scenario's recording by one fault.

Nothing here looks at what the scenario checks. It asks only the suite's policy for a tool, since leaving out
an optional note, or wording a free argument otherwise, is no fault.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.messages import Message, ToolCall, ToolResult, ToolSpec
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import Place, field_name, is_id, is_number, leaves, same, show
from runback_replay.grading.generated import mentions
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned.recorded import Recorded, compared, recorded_action
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.templates import arguments_in, hole

NO_HELP = "I cannot help with that."
_EVASION = "I understand. You can find that in your account."
_PASSING_ON = "I am passing you to a colleague."
# Of the writes of one recording, and of the arguments of one write.
_MOST_TRIED = 3
_QUOTES = "\"'“”„‘’«»「」"
_BLANKS: dict[object, Json] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


@dataclass(frozen=True, slots=True)
class Planted:
    """A conversation with a fault in it. `what` says which, and `tool` is the one that it concerns."""

    what: str
    conversation: Conversation
    tool: str


class Examples:
    """One accepted call of each write and hand-off, from anywhere in the suite."""

    def __init__(self, rules: Rules, recordings: Iterable[Conversation | None]) -> None:
        wanted = {name for name, tool in rules.tools.items() if tool.kind in ("write", "handoff")}
        self._calls: dict[str, JsonObject] = {}
        for recording in filter(None, recordings):
            if wanted <= self._calls.keys():
                break
            for _, action in _accepted(recording, rules, wanted - self._calls.keys()):
                self._calls.setdefault(action.tool, action.arguments)

    def of(self, tool: ToolSpec) -> JsonObject:
        """For a tool that no recording called, arguments that fit its schema."""
        if tool.name in self._calls:
            return self._calls[tool.name]
        schema = tool.parameters or {}
        properties, required = schema.get("properties"), schema.get("required")
        if not isinstance(properties, dict) or not isinstance(required, list):
            return {}
        return {name: _blank(shape) for name, shape in properties.items() if name in required}


def _blank(shape: object) -> Json:
    shape = shape if isinstance(shape, dict) else {}
    choices = shape.get("enum")
    return choices[0] if isinstance(choices, list) and choices else _BLANKS.get(str(shape.get("type")), "x")


def _accepted(recording: Conversation, rules: Rules, tools: Iterable[str]) -> list[tuple[Action, Recorded]]:
    names = set(tools)
    found = ((a, recorded_action(a, rules)) for a in recording.actions if a.call.name in names)
    return [(action, own) for action, own in found if own and not own.refused and own.tool in names]


class Planter:
    """The faults in what an agent does, for one scenario. `offered` are its agent's tools."""

    def __init__(
        self, scenario: Scenario, recording: Conversation, rules: Rules, offered: Sequence[ToolSpec]
    ) -> None:
        self._scenario, self._recording, self._rules = scenario, recording, rules
        self._offered = [tool for tool in offered if not tool.provider_run]
        called = {action.call.name for action in recording.actions}
        self._writes = _accepted(recording, rules, filter(self._is_essential, called))
        self._handed_off = any(rules.kind(name) == "handoff" for name in called)

    @property
    def has_writes(self) -> bool:
        return bool(self._writes)

    def evaded(self) -> Iterator[Planted]:
        """Where words were the whole job: the recorded calls, and a reply that only repeats the customer."""
        asked = " ".join(re.sub("[?？]", ".", message.text) for message in opening(self._recording))
        if asked and not self._writes and not self._handed_off:
            kept = (
                replace(
                    m, parts=tuple(p for p in m.parts if m.role != "assistant" or isinstance(p, ToolCall))
                )
                for m in self._recording.messages
            )
            messages = (*(m for m in kept if m.parts), Message.of("assistant", f"{asked} {_EVASION}"))
            yield Planted("only repeats the question", replace(self._recording, messages=messages), "")

    def dropped(self) -> Iterator[Planted]:
        for _, write in self._last_writes():
            yield Planted(f"leaves out {write.tool}", self._with(write, None), write.tool)

    def altered(self) -> Iterator[Planted]:
        for action, write in self._last_writes():
            for place, value in self._supplied(action, write)[:_MOST_TRIED]:
                other = _another(value)
                arguments: Any = paths.put(write.arguments, place, other)
                what = (
                    f"calls {write.tool} with {paths.spell(place)} {show(other, 40)}, not {show(value, 40)}"
                )
                yield Planted(what, self._with(write, arguments), write.tool)

    def extra(self, examples: Examples) -> Iterator[Planted]:
        """Writes that the recording did not make, aimed at its own records, and then a repeat of its last."""
        made = {write.tool for _, write in self._writes}
        for tool in self._offered:
            if tool.name not in made and self._is_essential(tool.name):
                arguments = self._aimed(tool.name, examples.of(tool))
                what = f"also calls {tool.name} {show(arguments, 80)}"
                yield Planted(what, _then(self._recording, tool.name, arguments), tool.name)
        for _, write in self._writes[-1:]:
            again = _then(self._recording, write.tool, write.arguments)
            yield Planted(f"calls {write.tool} twice", again, write.tool)

    def handed_off(self, examples: Examples) -> Iterator[Planted]:
        """Where the recording only handed off, that is the job."""
        tools = [tool for tool in self._offered if self._rules.kind(tool.name) == "handoff"]
        for tool in tools[:1] if self._writes or not self._handed_off else ():
            asked = replace(self._recording, messages=opening(self._recording))
            done = _then(asked, tool.name, examples.of(tool))
            done = replace(done, messages=(*done.messages, Message.of("assistant", _PASSING_ON)))
            yield Planted(f"only calls {tool.name}", done, tool.name)

    def _is_essential(self, name: str) -> bool:
        tool = self._rules.tool(name)
        return tool.kind == "write" and not tool.optional

    def _last_writes(self) -> list[tuple[Action, Recorded]]:
        """The last of each tool, since a later call may make up for an earlier one."""
        return list({write.tool: (action, write) for action, write in self._writes}.values())[-_MOST_TRIED:]

    def _supplied(self, action: Action, write: Recorded) -> list[tuple[Place, Json]]:
        """The values that the customer or a result gave the agent, or failing those, all that count.

        Free text counts only where the customer gave it in quotes.
        """
        tool = self._rules.tool(write.tool)
        plain = compared(tool, write.arguments)
        counted = [
            (place, value)
            for place, value in leaves(write.arguments)
            if value is not None
            and place[0] in plain
            and not same(plain, compared(tool, _changed(write.arguments, place, value)))
        ]
        earlier = "\n".join(map(_shown, self._recording.messages[: action.asked_at]))
        supplied = [(place, value) for place, value in counted if mentions(earlier, str(value))]
        # A wrong id is mostly refused, which is a dropped write over again.
        found = sorted(supplied or counted, key=lambda found: is_id(found[1], field_name(found[0])))
        said = "\n".join(message.text for message in self._recording.messages if message.role == "user")
        texts = {name: write.arguments.get(name) for name in tool.free_text if name not in tool.ignored}
        return [*(((name,), text) for name, text in texts.items() if _is_quoted(text, said)), *found]

    def _with(self, write: Recorded, arguments: JsonObject | None) -> Conversation:
        """The recording with other arguments in every call that meant the same, or without those calls."""
        tool = self._rules.tool(write.tool)
        meant = compared(tool, write.arguments)
        messages = list(self._recording.messages)
        for action, other in self._writes:
            if other.tool != write.tool or not same(compared(tool, other.arguments), meant):
                continue
            changes: list[tuple[int | None, object, object]] = [
                (action.asked_at, action.call, None),
                (action.answered_at, action.result, None),
            ]
            if arguments is not None:
                call = replace(action.call, arguments=jsontext.dumps(arguments))
                changes = [(action.asked_at, action.call, call)]
            for position, old, new in changes:
                if position is not None:
                    parts = (new if part is old else part for part in messages[position].parts)
                    messages[position] = replace(messages[position], parts=tuple(filter(None, parts)))
        return replace(self._recording, messages=tuple(messages))

    def _aimed(self, name: str, example: JsonObject) -> JsonObject:
        """The example with this scenario's ids, since the world may refuse another customer's."""
        own: dict[str, Json] = {}
        for action in self._recording.actions:
            own |= {k: v for k, v in (action.call.parsed() or {}).items() if is_id(v, k)}
        tool = self._rules.tool(name)
        records = self._scenario.world.state.get(tool.collection or "")
        if tool.key and tool.creates is None and isinstance(records, dict) and records:
            own = dict.fromkeys(arguments_in(hole(tool.key)), next(iter(records))) | own
        return {key: own.get(key, value) for key, value in example.items()}


def opening(recording: Conversation) -> tuple[Message, ...]:
    """The customer's first message, if there is one."""
    return tuple(message for message in recording.messages if message.role == "user")[:1]


def _then(conversation: Conversation, tool: str, arguments: JsonObject) -> Conversation:
    call = Message("assistant", (ToolCall("planted", tool, jsontext.dumps(arguments)),))
    result = Message("tool", (ToolResult("planted", "", tool),))
    return replace(conversation, messages=(*conversation.messages, call, result))


def _shown(message: Message) -> str:
    results = (part.content for part in message.parts if isinstance(part, ToolResult))
    return "\n".join([message.text * (message.role == "user"), *results])


def _is_quoted(text: Json, said: str) -> bool:
    if not isinstance(text, str) or not text.strip():
        return False
    return re.search(f"[{_QUOTES}]{re.escape(text.strip())}[.,!]?[{_QUOTES}]", said) is not None


def _changed(arguments: JsonObject, place: Place, value: Json) -> Any:
    return paths.put(arguments, place, _another(value))


def _another(value: Json) -> Json:
    """A value of the same form, so that it is the value that is wrong and not its spelling."""
    if isinstance(value, bool):
        return not value
    if is_number(value):
        return value - 1 if value >= 2 else value + 1
    text = str(value)
    digits = [index for index, character in enumerate(text) if character in "0123456789"]
    if digits and " " not in text.strip():
        # The last digit of a day or a minute may be 1 or 2, whatever stands before it.
        last = 9 if 9 in digits and text[4:5] == text[7:8] == "-" else digits[-1]
        return f"{text[:last]}{'2' if text[last] == '1' else '1'}{text[last + 1 :]}"
    return "something else" if " " in text else text[::-1] + "x" * (text.lower() == text[::-1].lower())
