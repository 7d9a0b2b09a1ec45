"""A script's lines, each with what the recording shows of it: what it answered, and what it led to."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Text
from runback_proxy.traffic import Action, Conversation
from runback_replay.customers.language import asked_in, asks_consent, fragments, mentions, split_stop
from runback_replay.customers.turns import RecordedTurn, recorded_turns
from runback_replay.grading.words import sentences
from runback_replay.worlds.learned.results import sounds_refused

# Longer text in an argument is the agent's own, such as a summary.
_LONGEST_VALUE = 80


@dataclass(eq=False)
class Line:
    """One turn of a script. Without a recording, only `text` is known.

    `heard` has the recorded agent's words before it, and `reply` its last words before the next line.
    `actions` are those in between, of which `changes` were accepted writes or hand-offs. `supplies` names the
    arguments whose values it was the first to give.
    """

    text: str
    turn: RecordedTurn | None = None
    heard: frozenset[str] = frozenset()
    reply: str = ""
    actions: list[Action] = field(default_factory=list)
    changes: int = 0
    changes_before: int = 0
    supplies: set[str] = field(default_factory=set)

    @cached_property
    def words(self) -> str:
        return split_stop(self.text)[0]

    @property
    def has_attachment(self) -> bool:
        messages = self.turn.messages if self.turn else ()
        return any(not isinstance(part, Text) for message in messages for part in message.parts)

    @property
    def gave_consent(self) -> bool:
        return self.turn is not None and asks_consent(asked_in(self.turn.heard))

    @cached_property
    def question(self) -> set[str]:
        """The fragments of the question that it answered, and of the kinds of value that it holds."""
        return fragments(" ".join([*requests_in(self.turn.heard if self.turn else ""), *self.supplies]))

    @cached_property
    def subject(self) -> set[str]:
        return self.question | fragments(self.words)


def requests_in(reply: str) -> list[str]:
    """The sentences that may ask for something. With no sign of a question, that is the last one."""
    return sentences(asked_in(reply)) or sentences(reply)[-1:]


class Script:
    def __init__(
        self,
        texts: Sequence[str],
        recording: Conversation | None,
        is_change: Callable[[str, JsonObject], bool],
    ) -> None:
        self.lines = [Line(text) for text in texts]
        if recording is None:
            return
        actions, changes = recording.actions, 0
        turns = recorded_turns(recording)
        ends = {a.position: b.position for a, b in pairwise(turns)}
        for line, turn in _paired(self.lines, turns):
            end = ends.get(turn.position, len(recording.messages))
            before = [m for m in recording.messages[: turn.position] if m.role == "assistant"][-1:]
            after = [m for m in recording.messages[turn.position : end] if m.role == "assistant"]
            line.turn, line.reply = turn, after[-1].text if after else ""
            # An agent that gives structured output speaks through a tool's arguments.
            line.heard = frozenset(
                text.strip() for m in before for text in (m.text, *(call.arguments for call in m.tool_calls))
            )
            line.actions = [action for action in actions if turn.position < action.asked_at < end]
            line.changes = sum(_changed(action, is_change) for action in line.actions)
            line.changes_before, changes = changes, changes + line.changes
        for name, value in dict.fromkeys(pair for a in actions for pair in _values("", a.call.parsed())):
            if source := next((line for line in self.lines if mentions(line.words, value)), None):
                source.supplies.add(name)

    @cached_property
    def changes(self) -> int:
        return sum(line.changes for line in self.lines)

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(piece for line in self.lines for piece in line.subject)

    def likeness(self, sentence: str, subject: set[str]) -> float:
        """The share of the sentence that the subject covers. What many lines share counts for less."""
        pieces = fragments(sentence)
        covered = sum(max(1, self._spread[piece]) ** -0.5 for piece in sorted(pieces & subject))
        return covered / (covered + len(pieces - subject) + 1)


def _paired(lines: list[Line], turns: list[RecordedTurn]) -> Iterator[tuple[Line, RecordedTurn]]:
    """A reworded line keeps its turn. Once lines are added or removed, only the unchanged ones do."""
    if len(lines) == len(turns) or (len(lines) == len(turns) - 1 and turns[-1].silent):
        yield from zip(lines, turns, strict=False)
        return
    start = 0
    for line in lines:
        found = next((i for i in range(start, len(turns)) if turns[i].words == line.words), None)
        if found is not None:
            yield line, turns[found]
            start = found + 1


def _changed(action: Action, is_change: Callable[[str, JsonObject], bool]) -> bool:
    arguments, result = action.call.parsed() or {}, action.result
    refused = result is not None and (result.is_error or sounds_refused(result.content, arguments))
    return is_change(action.call.name, arguments) and not refused


def _values(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _values(name, inner)
    elif type(value) in (str, int, float) and 2 < len(str(value)) <= _LONGEST_VALUE:
        yield name, str(value)
