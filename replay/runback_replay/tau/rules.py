"""When each generation of the benchmark ends a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from runback_proxy.messages import Message, Verbatim
from runback_replay.formats.tau_conventions import HAND_OFF
from runback_replay.tau.protocol import DONE

# As τ² spells them. Only the first two earn a reward.
Ending: TypeAlias = Literal["user_stop", "agent_stop", "max_steps", "too_many_errors", "agent_error"]
STOP = "###STOP###"
STOP_TOKENS = (STOP, "###TRANSFER###", "###OUT-OF-SCOPE###")
MAX_ERRORS = 10


@dataclass(frozen=True, slots=True)
class Rules:
    """The original counts the agent's replies and ends at a hand-off.

    τ² counts every message and every round of tool calls, and also gives up after ten tool errors.
    """

    original: bool
    solo: bool = False
    custom_limit: int | None = None

    @property
    def max_steps(self) -> int:
        return self.custom_limit or (30 if self.original else 200)

    @property
    def closing(self) -> tuple[str, ...]:
        return (DONE,) if self.solo else (HAND_OFF,) if self.original else ()

    @property
    def customer_parameters(self) -> Verbatim:
        return {} if self.original else {"temperature": 0.0}

    def overrun(
        self, messages: Sequence[Message], customer_rounds: int, errors: int, *, ended: bool
    ) -> Ending | None:
        """The limit that the conversation has run into. `ended`: its last step closed it."""
        replies = [message for message in messages if message.role == "assistant"]
        if self.original:
            return "max_steps" if len(replies) >= self.max_steps + ended else None
        if errors >= MAX_ERRORS:
            return "too_many_errors"
        steps = len(replies) + sum(bool(reply.tool_calls) for reply in replies) + 2 * customer_rounds
        # τ² does not count the agent's first message, and never runs the call that ends solo work.
        steps -= 1 + (self.solo and ended)
        steps += 0 if self.solo else sum(message.role == "user" for message in messages)
        return "max_steps" if steps >= self.max_steps else None


def describe(ending: str) -> str:
    return {
        "max_steps": "the conversation reached the benchmark's step limit",
        "too_many_errors": "the conversation reached the benchmark's limit on tool errors",
        "agent_error": "the agent broke the benchmark's protocol",
    }.get(ending, f"the conversation ended in {ending}")
