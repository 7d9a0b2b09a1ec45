"""What a simulated customer is told, taken from the customer's own recorded turns."""

from runback_proxy.traffic import Conversation
from runback_replay.yamlfile import Section


class Brief(Section):
    """The `customer` section of a scenario. `script` is what the customer said, turn by turn."""

    goal: str
    facts: list[str] = []
    preferences: list[str] = []
    manner: str | None = None
    script: list[str] = []


def build_brief(conversation: Conversation) -> Brief:
    script = [message.text for message in conversation.messages if message.role == "user"]
    return Brief(goal=script[0] if script else "", script=script)
