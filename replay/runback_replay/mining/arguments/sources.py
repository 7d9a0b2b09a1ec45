"""A conversation's writes, each with all that the agent could have taken its arguments from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_proxy.traffic import Conversation
from runback_replay.basics.values import field_name, leaves
from runback_replay.grading.dictation import has_words
from runback_replay.mining.tools.arguments import optional_names, properties
from runback_replay.worlds.learned.recorded import Recorded, recorded_action
from runback_replay.worlds.learned.rules import Rules, ToolRules


@dataclass(frozen=True)
class SourcedWrite:
    """An accepted write, and what came before it.

    `said` are the customer's messages, `proposed` the agent's that the customer replied to, and `earlier`
    the accepted actions. After a route, `prompt` is not the one under which the write was made.
    """

    action: Recorded
    tool: ToolRules
    spec: ToolSpec
    prompt: str
    said: Sequence[str]
    proposed: str
    earlier: Sequence[Recorded]
    is_routed: bool

    @cached_property
    def customer(self) -> str:
        return "\n".join(self.said)

    @cached_property
    def results(self) -> str:
        return "\n".join(action.content for action in self.earlier)

    @cached_property
    def shown(self) -> list[tuple[str, Json]]:
        """Each value in the results, under its field's name. Prose goes by the name of its tool."""
        return [
            (field_name(place) or action.tool, leaf)
            for action in self.earlier
            for place, leaf in leaves(action.value)
        ]

    @cached_property
    def schemas(self) -> dict[str, dict[str, Any]]:
        return properties(self.spec)

    @cached_property
    def optional(self) -> list[str]:
        return optional_names(self.spec)

    @cached_property
    def documentation(self) -> str:
        return f"{self.spec.description or ''} {jsontext.dumps(self.spec.parameters)}"

    def description(self, name: str) -> str:
        return str(self.schemas.get(name, {}).get("description") or "")

    def was_supplied(self, value: str) -> bool:
        """Whether the customer or a result gave the value, or the customer was asked about it."""
        return any(has_words(text, value) for text in (self.customer, self.results, self.proposed))


def sourced_writes(conversation: Conversation, rules: Rules) -> Iterator[SourcedWrite]:
    specs = {spec.name: spec for spec in conversation.tools}
    earlier: list[Recorded] = []
    for action in conversation.actions:
        recorded = recorded_action(action, rules)
        if recorded is None or recorded.refused:
            continue
        tool = rules.tool(recorded.tool)
        if tool.kind == "write":
            before = conversation.messages[: action.asked_at]
            last = max((n for n, message in enumerate(before) if message.role == "user"), default=0)
            yield SourcedWrite(
                recorded,
                tool,
                specs.get(recorded.tool, ToolSpec(recorded.tool)),
                "\n".join(message.text for message in before if message.role == "system"),
                [message.text for message in before if message.role == "user"],
                "\n".join(message.text for message in before[:last] if message.role == "assistant"),
                tuple(earlier),
                any(rules.kind(each.tool) == "routing" for each in earlier),
            )
        if tool.kind != "echo":
            earlier.append(recorded)
