"""A conversation's writes, each with all that the agent could have taken its arguments from."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_proxy.traffic import Conversation
from runback_replay.basics.values import field_name, leaves
from runback_replay.mining.arguments.earlier import Earlier, Series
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
    prompt: Earlier[str]
    said: Earlier[str]
    proposed: Earlier[str]
    earlier: Earlier[Recorded]
    is_routed: bool

    @property
    def shown(self) -> list[tuple[str, Json]]:
        return self.earlier.each(shown_by)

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
        return any(texts.has_words(value) for texts in (self.said, self.earlier, self.proposed))


def shown_by(action: Recorded) -> list[tuple[str, Json]]:
    """Each value in the result, under its field's name. Prose goes by the name of its tool."""
    return [(field_name(place) or action.tool, leaf) for place, leaf in leaves(action.value)]


def sourced_writes(conversation: Conversation, rules: Rules) -> Iterator[SourcedWrite]:
    specs = {spec.name: spec for spec in conversation.tools}
    accepted = [
        (action.asked_at, recorded)
        for action in conversation.actions
        if (recorded := recorded_action(action, rules))
        and not recorded.refused
        and rules.kind(recorded.tool) != "echo"
    ]
    results = Series([recorded for _, recorded in accepted], attrgetter("content"))
    places = {
        role: [n for n, message in enumerate(conversation.messages) if message.role == role]
        for role in ("system", "user", "assistant")
    }
    texts = {role: Series([conversation.messages[n].text for n in own], str) for role, own in places.items()}

    def before(role: str, place: int) -> Earlier[str]:
        return Earlier(texts[role], bisect_left(places[role], place))

    is_routed = False
    for index, (place, recorded) in enumerate(accepted):
        tool = rules.tool(recorded.tool)
        is_routed |= tool.kind == "routing"
        if tool.kind == "write":
            turns = bisect_left(places["user"], place)
            yield SourcedWrite(
                recorded,
                tool,
                specs.get(recorded.tool, ToolSpec(recorded.tool)),
                before("system", place),
                before("user", place),
                before("assistant", places["user"][turns - 1] if turns else 0),
                Earlier(results, index),
                is_routed,
            )
