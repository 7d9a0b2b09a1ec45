"""A bounded sample of the traffic's actions, and each tool's calls with all that a rule could have known."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from runback_proxy.messages import ToolSpec
from runback_proxy.traffic import Conversation, Outcome
from runback_replay.basics.verdict import PREVIEW
from runback_replay.mining.similar import customer_text
from runback_replay.mining.tools.cases import Case
from runback_replay.mining.tools.finding import Finding
from runback_replay.mining.tools.previews import Preview, find_previews
from runback_replay.specs.request_pattern import followers
from runback_replay.worlds.learned.expressions import Lookup, Scope, Unknown
from runback_replay.worlds.learned.history import Address, Event, History, Record, Reread
from runback_replay.worlds.learned.invented import Inventor
from runback_replay.worlds.learned.memory import ReadRows, finder
from runback_replay.worlds.learned.recorded import Recorded, recorded_actions
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tool_names import is_preview

# Rules are found in, and checked on, at most this many distinct calls of a tool.
MOST_EXAMPLES = 200
_MOST_REFUSALS = 30
_MOST_WORDINGS = 12
_VALUE = re.compile(r"\S*[\d@]\S*")


class Request(NamedTuple):
    """What a conversation's customer said, and how it came out."""

    text: str
    task: str | None
    outcome: Outcome


@dataclass(slots=True)
class Traffic:
    """Oldest first. `specs` has each tool as it was last offered, and `followed` who spoke next.

    The previews of a write are a tool of their own here, under the name that they have in the rules.
    """

    conversations: list[list[Recorded]] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    specs: dict[str, ToolSpec] = field(default_factory=dict)
    previews: dict[str, Preview] = field(default_factory=dict)
    followed: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(cls, conversations: Iterable[Conversation], corrected: Rules) -> "Traffic":
        traffic = cls()
        texts: dict[str, str] = {}
        for conversation in conversations:
            traffic.specs |= {spec.name: spec for spec in conversation.tools if not spec.provider_run}
            traffic.followed.update(followers(conversation))
            actions = recorded_actions(conversation, corrected)
            traffic.conversations.append(
                [replace(a, content=texts.setdefault(a.content, a.content)) for a in actions]
            )
            traffic.requests.append(
                Request(customer_text(conversation), conversation.task, conversation.outcome)
            )
            for action in actions:
                traffic.specs.setdefault(action.tool, ToolSpec(action.tool))
        traffic._set_previews_apart(corrected)
        traffic._mark_stray_text()
        return traffic

    def ends_turns(self, tool: str) -> bool:
        """Whether the customer, and never the model, spoke after the tool."""
        return (tool, "user") in self.followed and (tool, "assistant") not in self.followed

    def _set_previews_apart(self, corrected: Rules) -> None:
        self.previews = find_previews(self.specs, self.conversations)
        for name, tool in corrected.tools.items():
            if "preview" in tool.model_fields_set and name in self.specs:
                self.previews[name] = Preview(tool.preview, Finding("read", f"by `preview` of {name}"))
        self.previews = {name: found for name, found in self.previews.items() if found.marks}
        for name in self.previews:
            self.specs[name + PREVIEW] = ToolSpec(name + PREVIEW, parameters=self.specs[name].parameters)
        for actions in self.conversations:
            for index, action in enumerate(actions):
                found = self.previews.get(action.tool)
                if found and is_preview(found.marks, action.arguments):
                    actions[index] = replace(action, tool=action.tool + PREVIEW)

    def _mark_stray_text(self) -> None:
        """A tool that answers with objects, and now and then with a sentence, refuses with the sentence."""
        shapes: dict[str, Counter[bool]] = defaultdict(Counter)
        for actions in self.conversations:
            for action in actions:
                if not action.refused:
                    shapes[action.tool][action.content.lstrip().startswith("{")] += 1
        strict = {
            tool for tool, counts in shapes.items() if counts[False] and counts[True] >= 2 * counts[False]
        }
        for actions in self.conversations:
            for index, action in enumerate(actions):
                if action.tool in strict and action.content and isinstance(action.value, str):
                    actions[index] = replace(action, refused=True)

    def sample(self) -> list[list[Recorded]]:
        """The newest conversations that still add an example of some tool or refusal."""
        examples: dict[str, dict[str, set[tuple[str, str]]]] = defaultdict(dict)
        chosen = []
        for actions in reversed(self.conversations):
            if sum(_adds(examples[action.tool], action) for action in actions):
                chosen.append(actions)
        return chosen[::-1]


def _adds(examples: dict[str, set[tuple[str, str]]], action: Recorded) -> bool:
    kind = wording(action) if action.refused else ""
    if kind not in examples and kind and len(examples) > _MOST_WORDINGS:
        return False
    seen = examples.setdefault(kind, set())
    if len(seen) >= (_MOST_REFUSALS if action.refused else MOST_EXAMPLES):
        return False
    before = len(seen)
    seen.add((action.call, action.content))
    return len(seen) > before


def wording(action: Recorded) -> str:
    """A result without the values in it, so that results that say the same thing are equal."""
    text = action.content[:500]
    for value in action.arguments.values():
        if isinstance(value, str) and len(value) > 2:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "0", text) if value in text else text
    return _VALUE.sub("0", text.replace('"', ' " ')) or " "


def by_tool(conversations: Iterable[Iterable[Recorded]]) -> dict[str, list[Recorded]]:
    """Each tool's distinct accepted calls."""
    found: dict[str, dict[tuple[str, str], Recorded]] = defaultdict(dict)
    for actions in conversations:
        for action in actions:
            if not action.refused:
                found[action.tool].setdefault((action.call, action.content), action)
    return {tool: list(calls.values())[-MOST_EXAMPLES:] for tool, calls in found.items()}


@dataclass(frozen=True, slots=True)
class Example:
    """A recorded action, with the scope that its rules would have had. The case's value is its result."""

    entry: Event
    case: Case
    history: History
    rereads: list[Reread]


def gather(rules: Rules, histories: Sequence[History]) -> dict[str, list[Example]]:
    """Each tool's distinct examples, the newest first, and of two equal calls the one that shows more."""
    found: dict[str, dict[tuple[str, str], Example]] = defaultdict(dict)
    for history in reversed(histories):
        reads = ReadRows(history.untouched_reads)
        find = finder(reads)
        known: dict[Address, Record | None] = dict(history.start)
        for entry in history.entries:
            action = entry.action
            lookups = {name: Lookup(partial(_get, dict(known), name)) for name in rules.collections}
            names = {**lookups, "find": find, "args": action.arguments}
            record = entry.before if rules.kind(action.tool) == "write" else entry.after or entry.before
            record = (
                record if record is not None or entry.writes_done else known.get(entry.address or ("", ""))
            )
            names |= {} if record is None else {"record": record}
            if rules.kind(action.tool) != "read" and not action.refused:
                inventor = Inventor(None)
                names |= {"new_id": inventor.new_id, "now": inventor.now}
            if entry.address and action.refused:
                names["key"] = Scope(names).value(rules.tool(action.tool).key or "null")
            rereads = [reread for reread in history.rereads if reread.write is entry]
            example = Example(entry, Case(Scope(names), action.value, reads), history, rereads)
            old = found[action.tool].setdefault((action.call, action.content), example)
            if _shows(example) > _shows(old):
                found[action.tool][action.call, action.content] = example
            if entry.address and entry.after is not None:
                known[entry.address] = entry.after
    return {tool: _bounded(list(examples.values())) for tool, examples in found.items()}


def _shows(example: Example) -> int:
    return (example.entry.before is not None) + (example.entry.after is not None) + bool(example.rereads)


def _bounded(examples: list[Example]) -> list[Example]:
    accepted = [example for example in examples if not example.entry.action.refused]
    refused = [example for example in examples if example.entry.action.refused]
    return sorted(accepted, key=lambda example: -_shows(example))[:MOST_EXAMPLES] + refused[:MOST_EXAMPLES]


def _get(known: dict[Address, Record | None], collection: str, key: object) -> Record:
    record = known.get((collection, str(key)))
    if record is None:
        raise Unknown
    return record
