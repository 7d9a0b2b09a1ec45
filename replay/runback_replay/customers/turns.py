"""A recording as its customer saw it."""

from collections.abc import Sequence
from dataclasses import dataclass

from runback_proxy.messages import Message
from runback_proxy.traffic import Conversation
from runback_replay.customers.language import figures, identifiers, mentions, split_stop


@dataclass(slots=True)
class RecordedTurn:
    """One turn of the recorded customer.

    `heard` is the agent's last reply before the turn, and `seen` all it said since the last one.
    `position` is the index of its first message.
    """

    heard: str
    seen: str
    messages: list[Message]
    position: int
    answered: bool = False

    @property
    def words(self) -> str:
        said = (split_stop(message.text)[0] for message in self.messages if message.role == "user")
        return "\n\n".join(filter(None, said))

    @property
    def silent(self) -> bool:
        """A bare stop token. A picture with no words is not silence."""
        return not self.words and any(split_stop(message.text)[1] for message in self.messages)


def recorded_turns(conversation: Conversation) -> list[RecordedTurn]:
    """Messages that reached the model together are one turn, with any system message that followed them."""
    turns: list[RecordedTurn] = []
    replies: list[str] = []
    for position, message in enumerate(conversation.messages):
        open_turn = bool(turns) and not turns[-1].answered
        if message.role == "assistant":
            replies.append(message.text)
            if turns:
                turns[-1].answered = True
        elif message.role != "tool" and open_turn:
            turns[-1].messages.append(message)
        elif message.role == "user":
            heard = replies[-1] if replies else ""
            turns.append(RecordedTurn(heard, "\n".join(replies), [message], position))
            replies = []
    return turns


def learned_values(turns: Sequence[RecordedTurn]) -> list[str]:
    """The ids and amounts that the customer repeated after the agent, and so did not know at the start."""
    learned: dict[str, None] = {}
    agent_said = customer_said = ""
    for turn in turns:
        agent_said += f"\n{turn.seen}"
        for value in (*identifiers(turn.words), *figures(turn.words)):
            if mentions(agent_said, value) and not mentions(customer_said, value):
                learned[value] = None
        customer_said += f"\n{turn.words}"
    return list(learned)
