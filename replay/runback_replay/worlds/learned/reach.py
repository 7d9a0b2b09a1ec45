"""The parts of the state that a trial's writes may really have changed, though no rule can."""

from collections.abc import Callable, Iterator

from runback_proxy import jsontext
from runback_replay.grading import paths
from runback_replay.grading.generated import mentions
from runback_replay.grading.values import Place, is_shallow
from runback_replay.grading.verdict import Evidence, Step
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.rules import LOG, Rules
from runback_replay.worlds.learned.tape import address_of


def is_beyond_rules(
    rules: Rules, evidence: Evidence, recorded: Callable[[], list[Place]], place: Place
) -> bool:
    """`recorded` gives the places that the recording's own writes change, with or without a rule."""
    if place[0] == LOG or any(_overlap(place, ruled) for ruled in _ruled(rules)):
        return False
    writes = (s for s in evidence.steps if rules.kind(s.tool) == "write" and not s.refused)
    acted = any(_may_have_changed(rules, evidence, step, place) for step in writes)
    return acted and not any(_overlap(place, changed) for changed in recorded())


def _ruled(rules: Rules) -> Iterator[Place]:
    for tool in (tool for tool in rules.tools.values() if tool.kind == "write"):
        if isinstance(tool.creates, dict):
            yield from ((tool.collection or "", "*", name) for name in tool.creates)
        for effect in (tool, *tool.also):
            for path in (*effect.sets, *effect.appends):
                yield effect.collection or "", "*", *paths.parse(path)


def _overlap(one: Place, other: Place) -> bool:
    return all("*" in (a, b) or str(a) == str(b) for a, b in zip(one, other, strict=False))


def _may_have_changed(rules: Rules, evidence: Evidence, step: Step, place: Place) -> bool:
    """The write must name the record, and what it does to that field must not be known."""
    if step.source == "live" or not is_shallow(step.arguments):
        return False
    if len(place) < 2 or paths.get(evidence.start, place[:2]) is None:
        # No write could name a record that is yet to be made, but some rules can delete or make one.
        return not any(
            tool.collection == place[0] and (tool.deletes or tool.creates is not None)
            for tool in rules.tools.values()
        )
    tool = rules.tool(step.tool)
    if len(place) == 2 and any(t.collection == place[0] and t.deletes for t in rules.tools.values()):
        return False
    its_own = address_of(tool, Scope({"args": step.arguments})) == (place[0], str(place[1]))
    if its_own and tool.trusted and (tool.sets or tool.appends):
        return paths.get(evidence.start, place[:3]) is None
    return mentions(f"{jsontext.dumps(step.arguments)} {step.content}", place[1])
