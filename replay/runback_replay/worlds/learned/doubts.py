"""The writes that the world accepted, although the traffic suggests that the backend would have refused."""

import re
from collections.abc import Sequence

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.grading.values import is_id, is_shallow, same
from runback_replay.grading.verdict import Step
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.recorded import compared
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.tape import Tape, address_of

_DONE_BEFORE = re.compile(r"already|duplicate|twice", re.IGNORECASE)


def doubted_writes(rules: Rules, tape: Tape, steps: Sequence[Step]) -> dict[int, str]:
    """The evidence against each, by its position."""
    found = {}
    done: list[Step] = []
    for index, step in enumerate(steps):
        tool = rules.tool(step.tool)
        if tool.kind != "write" or step.refused or not is_shallow(step.arguments):
            continue
        if step.source == "guessed":
            if _was_refused_alike(tool, tape, step):
                found[index] = "the recording was refused the same values"
            elif _refuses_repeats(tool) and any(_repeats(tool, step, earlier) for earlier in done):
                found[index] = "the backend was seen to refuse what had been done already"
        done.append(step)
    return found


def _was_refused_alike(tool: ToolRules, tape: Tape, step: Step) -> bool:
    """Whether the recording's calls that differ only in their ids were all refused, and no rule says why."""

    def values(arguments: JsonObject) -> dict[str, Json]:
        return {name: value for name, value in compared(tool, arguments).items() if not is_id(value, name)}

    asked = values(step.arguments)
    calls = (entry.action for entry in tape.entries if entry.action.tool == step.tool)
    alike = [call for call in calls if asked and same(values(call.arguments), asked)]
    unexplained = [rule.says for rule in tool.refuses if rule.when is None]
    return bool(alike) and all(
        call.refused and any(results.fits(says, call.value) for says in unexplained) for call in alike
    )


def _refuses_repeats(tool: ToolRules) -> bool:
    """A rule can tell a repeat by itself only if what the first call did to the record is known."""
    marks = tool.sets or tool.appends or tool.deletes
    return any(
        (rule.when is None or not marks) and _DONE_BEFORE.search(jsontext.dumps(rule.says))
        for rule in tool.refuses
    )


def _repeats(tool: ToolRules, step: Step, earlier: Step) -> bool:
    if step.tool != earlier.tool:
        return False
    one, other = (address_of(tool, Scope({"args": each.arguments})) for each in (step, earlier))
    return one == other if one else same(compared(tool, step.arguments), compared(tool, earlier.arguments))
