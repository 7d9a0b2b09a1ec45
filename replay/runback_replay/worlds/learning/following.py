"""Which reads the world keeps right after which writes, found by asking it what the traffic then showed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from runback_replay.grading.values import same
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.memory import Memory
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tape import read_tape
from runback_replay.worlds.learned.world import world_after
from runback_replay.worlds.learning.cases import ENOUGH

_MOST_TRIED = 60


def following(rules: Rules, conversations: Sequence[Sequence[Recorded]]) -> dict[str, list[str]]:
    counts: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    memory = Memory(rules, [])
    for actions in conversations:
        for index, entry in enumerate(read_tape(rules, actions).entries):
            action = entry.action
            writes = {
                write.tool
                for write in entry.history
                if write.may_change(action.arguments, action.content)
                and write.address != (entry.address or ())
            }
            if rules.kind(action.tool) != "read" or len(writes) != 1:
                continue
            count = counts[action.tool, writes.pop()]
            if count.total() < _MOST_TRIED and not count[False]:
                answer = world_after(rules, memory, actions[:index]).answer(action.tool, action.arguments)
                if answer.source in ("derived", "guessed"):
                    count[same(results.read(answer.content), action.value)] += 1
    found: dict[str, list[str]] = defaultdict(list)
    for (read, write), count in sorted(counts.items()):
        if count[True] >= 2 * ENOUGH and not count[False]:
            found[read].append(write)
    return found
