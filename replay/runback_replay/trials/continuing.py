"""Taking a finished trial up again at the first answer that its world would now give otherwise.

Starting it afresh would skew the score. The trials that left the recording would be drawn again, and many
would then stay on it, while those that stayed on it are all kept. A model would also seldom make the very
call that was answered.
"""

from msgspec import Struct

from runback_proxy.messages import Message, Reply, ToolResult
from runback_replay.models.metering import Caller, MeteredCall


class Beginning(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a trial keeps: its messages before the outdated answer, and the model calls that wrote them.

    `blamed` is as in the trial's summary, and tells which attempt this was.
    """

    scenario: str
    number: int
    messages: tuple[Message, ...] = ()
    calls: tuple[MeteredCall, ...] = ()
    blamed: tuple[str, ...] = ()

    def reply(self, caller: Caller, so_far: list[Message]) -> Reply | None:
        """What this caller's model said at this point. None beyond it, or if the trial went otherwise."""
        if len(so_far) >= len(self.messages) or tuple(so_far) != self.messages[: len(so_far)]:
            return None
        message = self.messages[len(so_far)]
        if (caller, message.role) == ("agent", "assistant"):
            return Reply((message,))
        if (caller, message.role) in (("customer", "user"), ("world", "tool")):
            results = (part.content for part in message.parts if isinstance(part, ToolResult))
            return Reply((Message.of("assistant", message.text + "".join(results)),))
        return None
