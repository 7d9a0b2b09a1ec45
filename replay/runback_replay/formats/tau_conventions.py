"""What both generations of τ-bench mean by a reward and by a hand-off."""

from collections.abc import Iterable

from runback_proxy.messages import Message
from runback_proxy.traffic import Outcome

HAND_OFF = "transfer_to_human_agents"


def outcome_of(reward: float | None) -> Outcome:
    """Only a full reward is a success, within the tolerance that τ-bench itself allows."""
    if reward is None:
        return "unknown"
    if not -1e-6 <= reward <= 1 + 1e-6:
        raise ValueError(f"the reward must be from 0 to 1, not {reward}")
    return "success" if reward >= 1 - 1e-6 else "failure"


def hands_off(messages: Iterable[Message]) -> bool:
    return any(call.name == HAND_OFF for message in messages for call in message.tool_calls)
