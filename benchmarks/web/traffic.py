"""A large store made from a file of real conversations.

Each copy gets ids of its own and a time within the last 90 days, and shares no message with another.
"""

import random
import re
import string
from datetime import UTC, datetime, timedelta

from sqlalchemy import event

from runback_proxy.messages import Message, Text, ToolCall, ToolResult, Usage
from runback_proxy.traffic import Call, Conversation
from runback_replay.formats.reader import read_conversations

IDENTIFIER = re.compile(r"\b([a-z]+_[a-z_]+_\d+|(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z0-9]{6})\b")
SPAN = timedelta(days=90)


class Pattern:
    def __init__(self, conversation):
        self.conversation = conversation
        self.messages = [
            (message, [(part, IDENTIFIER.split(words_of(part))) for part in message.parts])
            for message in conversation.messages
        ]
        self.identifiers = sorted({i for _, parts in self.messages for _, cut in parts for i in cut[1::2]})

    def copy(self, number, started):
        chance = random.Random(number)
        fresh = {old: like(old, chance) for old in self.identifiers}
        messages, calls = [], []
        for position, (message, parts) in enumerate(self.messages):
            if message.role != "system":
                filled = (fill(part, cut, fresh, f"{number}-{position}") for part, cut in parts)
                message = Message(message.role, tuple(filled))
            messages.append(message)
            if message.role == "assistant":
                call = Call(
                    id=f"{number:08}-{position}",
                    position=position,
                    status=200,
                    started=started + timedelta(seconds=5 * position),
                    duration=chance.lognormvariate(0.3, 0.5),
                    usage=Usage(3000 + 150 * position, 80),
                    cost=0.008 + 0.0004 * position,
                )
                calls.append(call)
        return Conversation(
            id=f"{chance.getrandbits(64):016x}",
            messages=tuple(messages),
            calls=tuple(calls),
            started=started,
            model=self.conversation.model,
            outcome=self.conversation.outcome if number % 10 == 0 else "unknown",
        )


def words_of(part):
    return (
        part.arguments
        if isinstance(part, ToolCall)
        else getattr(part, "content", None) or getattr(part, "text", "")
    )


def like(identifier, chance):
    if "_" in identifier:
        return f"{identifier.rpartition('_')[0]}_{chance.randrange(10**7)}"
    return "".join(chance.choices(string.ascii_uppercase + string.digits, k=6))


def fill(part, cut, fresh, mark):
    pieces = cut.copy()
    pieces[1::2] = map(fresh.get, cut[1::2])
    text = "".join(pieces)
    if isinstance(part, ToolCall):
        return ToolCall(f"call_{mark}", part.name, text)
    if isinstance(part, ToolResult):
        return ToolResult(f"call_{mark}", text)
    return Text(f"{text} ({mark})")


def fill_store(store, source, total):
    """Goes on from wherever an earlier run stopped."""
    patterns = [Pattern(conversation) for conversation in read_conversations(source)]
    first = datetime.now(UTC) - SPAN
    if store.database.is_sqlite:
        event.listen(store.engine, "checkout", lambda raw, *_: raw.execute("PRAGMA cache_size = -300000"))
    for start in range(store.count(), total, 5000):
        numbers = range(start, min(start + 5000, total))
        store.add(patterns[n % len(patterns)].copy(n, first + SPAN * n / total) for n in numbers)
        print(f"{numbers.stop:,} stored", flush=True)
