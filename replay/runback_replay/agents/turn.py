"""What a real agent is handed. A production agent imports this, so it needs the standard library alone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from runback_replay.agents.binding import bound_to
from runback_replay.agents.decorator import declare_tools
from runback_replay.gateway.addresses import Address


@dataclass(frozen=True, kw_only=True)
class AgentTurn:
    """One turn of one trial. The agent answers with the words that the customer hears.

    `messages` is the dialogue so far in OpenAI chat form, and ends with `text`. `now`, `context` and `prompt`
    are the recording's. `memory` lasts as long as the conversation, and is the agent's own to fill.
    """

    conversation: str
    text: str
    messages: list[Any]
    now: datetime
    context: Mapping[str, str]
    prompt: str
    model: str
    base_url: str
    anthropic_base_url: str
    api_key: str
    world_url: str
    mcp_url: str
    memory: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SENT} | {"now": self.now.isoformat()}

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> "AgentTurn":
        """The turn that a command read or an endpoint was sent."""
        given = {name: body[name] for name in _SENT if name != "now"}
        return cls(**given, now=datetime.fromisoformat(body["now"]))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Send decorated tools to this turn's world. Only an HTTP endpoint has to ask for that."""
        address = Address.of_world(self.world_url)
        declare_tools(address)
        with bound_to(address):
            yield


_SENT = [each.name for each in fields(AgentTurn) if each.name != "memory"]
