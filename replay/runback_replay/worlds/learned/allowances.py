"""What grading has to allow for, because the world was learned."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from runback_proxy.jsontext import JsonObject
from runback_replay.grading import diff, paths
from runback_replay.grading.checks import matches
from runback_replay.grading.expectation import Expectation
from runback_replay.grading.values import Place, is_shallow
from runback_replay.grading.verdict import Evidence, Step
from runback_replay.worlds.learned.recorded import call_key, compared
from runback_replay.worlds.learned.rules import LOG, Rules
from runback_replay.worlds.learned.tape import Tape


def as_meant(rules: Rules, expectation: Expectation, evidence: Evidence, *, mined: bool) -> Expectation:
    ignore = _needless_log(rules, expectation, evidence, mined)
    return expectation.model_copy(update={"ignore": [*expectation.ignore, *map(paths.spell, ignore)]})


def _needless_log(rules: Rules, expectation: Expectation, evidence: Evidence, mined: bool) -> Iterator[Place]:
    """A write that a person has asked for in another way need not be listed under `writes` as well."""
    listed = {paths.parse(path)[:2] for path in expectation.state}
    yield from (
        place for place in listed if place[0] == LOG and place[1:] and rules.kind(str(place[1])) != "write"
    )
    changed = any(evidence.start.get(name) != part for name, part in evidence.end.items() if name != LOG)
    for name in {step.tool for step in evidence.steps}:
        tool = rules.tool(name)
        done = [step for step in evidence.steps if step.tool == name and not step.refused]
        wanted = [pattern for pattern in expectation.require if pattern.tool == name]
        required = len(done) <= len(wanted) and all(any(matches(p, step) for p in wanted) for step in done)
        shows = (
            tool.sets or tool.appends or tool.creates or tool.deletes or all(s.source == "live" for s in done)
        )
        if listed.isdisjoint([(LOG,), (LOG, name)]) and (required or (shows and changed and not mined)):
            yield LOG, name


def _listed_writes(rules: Rules, expectation: Expectation) -> dict[str, list[JsonObject]]:
    """The calls under `writes`, however their paths spell them."""
    state = {path: value for path, value in expectation.state.items() if paths.parse(path)[0] == LOG}
    listed: Any = paths.get(diff.apply({}, state), (LOG,))
    return {
        name: calls
        for name, calls in (listed.items() if isinstance(listed, dict) else ())
        if rules.kind(name) == "write" and isinstance(calls, list) and all(isinstance(c, dict) for c in calls)
    }


def logged_alike(
    rules: Rules, expectation: Expectation, evidence: Evidence
) -> tuple[Expectation, JsonObject]:
    """The expectation and the final state, with the same arguments of each write on both sides.

    A person may list free text or a default, which the log leaves out, or an argument that a record shows.
    """
    state = dict(expectation.state)
    end: Any = evidence.end
    for name, calls in _listed_writes(rules, expectation).items():
        tool, place = rules.tool(name), (LOG, name)
        # The log may have just one of two lists that pair up, so its order has to stay.
        plain = [compared(tool.model_copy(update={"unordered": []}), call) for call in calls]
        if plain != calls:
            state = {path: value for path, value in state.items() if paths.parse(path)[:2] != place}
            state[paths.spell(place)] = plain
        logged = {key for call in end.get(LOG, {}).get(name, ()) for key in call}
        listed = {key for call in plain for key in call}
        done = [s for s in evidence.steps if s.tool == name and not s.refused and is_shallow(s.arguments)]
        if done and not listed <= logged:
            full = [compared(tool, step.arguments) for step in done]
            end = paths.put(end, place, [{k: c[k] for k in c if k in listed | logged} for c in full])
    return expectation.model_copy(update={"state": state}), end


def uncompared(rules: Rules, expectation: Expectation) -> Iterator[str]:
    for name, calls in _listed_writes(rules, expectation).items():
        for argument in rules.tool(name).free_text:
            if any(argument in call for call in calls):
                yield f"`{argument}` of {name} is free text, and was not compared; `require` can ask for it"


def vouched(tape: Tape, steps: Sequence[Step]) -> list[Step]:
    """A guess is no excuse if the recorded agent had that very answer, unless it shows a write to come."""
    done: set[str] = set()
    found = []
    for step in steps:
        call = call_key(step.tool, step.arguments) if is_shallow(step.arguments) else ""
        told = step.source == "guessed" and any(
            entry.action.content == step.content
            and not entry.pristine
            and all(w.call in done or w.address not in (None, entry.address) for w in entry.history)
            for entry in tape.by_call.get(call, ())
        )
        found.append(replace(step, source="recorded") if told and not step.refused else step)
        done.add(call)
    return found
