"""Issuing a recording's actions again, on a freshly reset backend."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import field_name, is_id, leaves, names_an_id, show
from runback_replay.basics.verdict import PREVIEW, Evidence, Step
from runback_replay.basics.world import InvalidScenario, World
from runback_replay.grading.checks import spell_action
from runback_replay.grading.generated import mentions
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules

_WORD = re.compile(r"#?\w[\w-]*")


@dataclass(slots=True)
class Rehearsal:
    """What a recording's actions did to a freshly reset backend.

    `states` are snapshots, at the start and after each step. `new_ids` maps recorded ids to real ones.
    """

    states: list[JsonObject]
    steps: list[Step] = field(default_factory=list)
    new_ids: dict[str, Json] = field(default_factory=dict)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.states[0], self.states[-1], self.steps, ())


async def rehearse(world: World, actions: Sequence[Recorded], rules: Rules) -> Rehearsal:
    """All of `actions` were accepted when they were recorded, so a refusal now makes the scenario invalid."""
    done = Rehearsal([await world.snapshot()])
    seen = ""
    for action, following in zip(actions, (*actions[1:], None), strict=False):
        arguments = _with_ids(action.arguments, done.new_ids)
        answer = await world.call(action.tool.removesuffix(PREVIEW), arguments)
        step = Step(action.tool, arguments, answer.content, answer.source, answer.refused)
        if answer.refused:
            raise InvalidScenario(
                f"the scenario is invalid on this backend, which refuses the recorded {spell_action(step)}: "
                f"{show(results.read(answer.content))}"
            )
        seen += jsontext.dumps(action.arguments)
        kinds = {rules.kind(each.tool) == "write" for each in (action, following) if each}
        if rules.kind(action.tool) == "write":
            pairs = _paired_ids(action.value, action.read(answer.content))
            done.new_ids |= {str(old): new for old, new in pairs if _is_new(old, seen)}
        seen += action.content
        done.steps.append(step)
        # Reads in a row share one snapshot, which may be the whole database.
        done.states.append(await world.snapshot() if True in kinds or not following else done.states[-1])
    return done


def _is_new(value: Json, seen: str) -> bool:
    """A small number may have been seen as anything, so only its use as an id tells."""
    if isinstance(value, int):
        return re.search(rf'(?i)(id|number|no)": ?{value}\b', seen) is None
    return not mentions(seen, value)


def _paired_ids(recorded: Json, real: Json) -> list[tuple[Json, Json]]:
    if isinstance(recorded, str) and isinstance(real, str):
        old, new = ([word for word in _WORD.findall(text) if is_id(word)] for text in (recorded, real))
        return list(zip(old, new, strict=True)) if len(old) == len(new) else []
    return [
        (leaf, twin)
        for place, leaf in leaves(recorded)
        if is_id(leaf, field_name(place)) and (twin := paths.get(real, place)) is not None
    ]


def _with_ids(value: Any, ids: dict[str, Json], name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _with_ids(item, ids, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_ids(item, ids, name) for item in value]
    if str(value) not in ids or not (isinstance(value, str) or names_an_id(name)):
        return value
    return str(ids[value]) if isinstance(value, str) else ids[str(value)]
