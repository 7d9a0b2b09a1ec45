"""What both generations of τ-bench mean by a reward and by a stop token."""

import re

from msgspec.structs import replace

from runback_proxy.messages import Message, Text
from runback_proxy.traffic import Outcome

_STOP_TOKEN = re.compile(r"\s*###(?:STOP|TRANSFER|OUT-OF-SCOPE)###")


def outcome_of(reward: float | None) -> Outcome:
    """Only a full reward is a success, within the tolerance that τ-bench itself allows."""
    if reward is None:
        return "unknown"
    if not -1e-6 <= reward <= 1 + 1e-6:
        raise ValueError(f"the reward must be from 0 to 1, not {reward}")
    return "success" if reward >= 1 - 1e-6 else "failure"


def without_stop_token(text: str) -> str:
    """The tokens are signals to the benchmark's harness, and nothing that a customer would say."""
    return _STOP_TOKEN.sub("", text).strip() if _STOP_TOKEN.search(text) else text


def as_spoken(message: Message) -> Message | None:
    """A customer's message without its stop token, or None when it held nothing else."""
    if message.role != "user" or (text := without_stop_token(message.text)) == message.text:
        return message
    return replace(message, parts=(Text(text),)) if text else None
