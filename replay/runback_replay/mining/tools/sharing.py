"""Which recorded answers still hold in another conversation, or after a write."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from runback_replay.basics.values import same
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.worlds.learned.history import Address, Event, digest, read_history
from runback_replay.worlds.learned.memory import Memory, Shared
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.world import world_after

_DISAGREEMENT_ALLOWED = 0.02
_MOST_TRIED = 60
# Each try carries out all that came before it.
_FURTHEST = 100


@dataclass(slots=True)
class _Seen:
    """What the conversations that made one call were told."""

    answer: Shared
    conversation: int
    repeated: bool = False
    disputed: bool = False


class Sharing:
    """One pass over all the traffic, oldest first."""

    def __init__(self, rules: Rules, conversations: Iterable[Sequence[Recorded]]) -> None:
        self._rules = rules
        self._seen: dict[tuple[str, str], _Seen] = {}
        self._written: set[str] = set()
        # What earlier conversations found in the records that they changed.
        self._replaced: dict[Address, set[str]] = defaultdict(set)
        self._reset: Counter[bool] = Counter()
        for number, actions in enumerate(conversations):
            history = read_history(rules, actions)
            for address, record in history.start.items():
                if record is not None and address in self._replaced:
                    self._reset[digest(record) in self._replaced[address]] += 1
            for entry in history.entries:
                self._add(entry, number)

    def _add(self, entry: Event, conversation: int) -> None:
        action, tool = entry.action, self._rules.tool(entry.action.tool)
        before = ""
        if tool.kind == "write" and not action.refused:
            self._written |= ids_in(action.arguments) | ids_in(entry.before)
        if tool.kind == "write" and tool.key and tool.creates is None:
            # What a write answers hangs on the record that it met.
            if entry.before is None or entry.address is None:
                return
            before = digest(entry.before)
            if entry.after is not None and not same(entry.before, entry.after):
                self._replaced[entry.address].add(before)
        elif tool.kind in ("handoff", "routing", "echo") or not entry.pristine:
            return
        answer = Shared(action.tool, dict(action.arguments), action.content, action.refused, before)
        seen = self._seen.setdefault((action.call, before), _Seen(answer, conversation))
        seen.repeated |= seen.conversation != conversation
        if seen.answer.content != action.content:
            seen.disputed |= not same(action.read(seen.answer.content), action.value)

    def varying(self) -> set[str]:
        """The tools that gave two conversations different answers to one call."""
        counts: dict[str, Counter[bool]] = defaultdict(Counter)
        for seen in self._seen.values():
            if seen.repeated or seen.disputed:
                counts[seen.answer.tool][seen.disputed] += 1
        return {tool for tool, count in counts.items() if count[True] > _DISAGREEMENT_ALLOWED * count.total()}

    def answers(self, invents: set[str]) -> list[Shared]:
        """`invents` are the tools whose answers hold a new id or the time, and so never come again.

        A test backend starts each conversation afresh. In a live one, what was written stays written,
        and so an answer about it is true only of its own time.
        """
        resets = self._reset[True] > 0 and not self._reset[False]
        answers = []
        for _, seen in sorted(self._seen.items(), key=lambda item: item[0]):
            answer = seen.answer
            if seen.disputed or (answer.tool in invents and not answer.refused):
                continue
            asked = ids_in(answer.arguments)
            lasting = not resets and not answer.before and not self._written.isdisjoint(asked)
            # With no arguments, the answer may be about whoever was signed in.
            personal = not answer.arguments and not seen.repeated
            answers.append(replace(answer, doubted=True) if lasting or personal else answer)
        return answers


def following(rules: Rules, conversations: Sequence[Sequence[Recorded]]) -> dict[str, list[str]]:
    counts: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    memory = Memory(rules, [])
    for actions in conversations:
        for index, entry in enumerate(read_history(rules, actions[:_FURTHEST]).entries):
            action = entry.action
            writes = {
                write.tool
                for write in entry.writes_done
                if write.may_change(action.arguments, action.content)
                and write.address != (entry.address or ())
            }
            if rules.kind(action.tool) != "read" or len(writes) != 1:
                continue
            count = counts[action.tool, writes.pop()]
            if count.total() < _MOST_TRIED and not count[False]:
                answer = world_after(rules, memory, actions[:index]).answer(action.tool, action.arguments)
                if answer.source in ("derived", "guessed"):
                    count[same(action.read(answer.content), action.value)] += 1
    found: dict[str, list[str]] = defaultdict(list)
    for (read, write), count in sorted(counts.items()):
        if count[True] >= 2 * ENOUGH and not count[False]:
            found[read].append(write)
    return found
