"""Where optional writes, such as notes, leave their marks in the learned world's state."""

from collections.abc import Iterable, Iterator

from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.grading.diff import overlap
from runback_replay.worlds.learned.rules import LOG, Rules, ToolRules


def optional_places(rules: Rules, listed: Iterable[str] = ()) -> list[str]:
    """The paths that grading leaves out.

    One that another write changes too is still compared, and so is one that a scenario has `listed`.
    """
    writes = {name: tool for name, tool in rules.tools.items() if tool.kind == "write"}
    needed = [place for tool in writes.values() if not tool.optional for place in _changed_by(tool)]
    needed += map(paths.parse, listed)
    found: list[Place] = []
    for name, tool in writes.items():
        if tool.optional:
            own = [(LOG, name), *_changed_by(tool)]
            found += [place for place in own if not any(overlap(place, other) for other in needed)]
    return list(dict.fromkeys(map(paths.spell, found)))


def _changed_by(tool: ToolRules) -> Iterator[Place]:
    if tool.creates is not None or tool.deletes:
        yield (tool.collection or "",)
    for effect in (tool, *tool.also):
        for path in (*effect.sets, *effect.appends):
            yield effect.collection or "", "*", *paths.parse(path)
