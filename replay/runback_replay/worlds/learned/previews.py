"""Previews of writes: naming them in checks, and answering one that was never recorded."""

from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_replay.basics.values import same
from runback_replay.basics.verdict import PREVIEW
from runback_replay.basics.world import Answer
from runback_replay.specs.expectation import ActionPattern
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.history import address_of
from runback_replay.worlds.learned.recorded import Recorded, compared, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.state import WorldState


def with_previews_named(scenario: Scenario, rules: Rules) -> Scenario:
    """A check on `{tool: refund, arguments: {confirm: false}}` is one on `refund (preview)`."""

    def named(action: ActionPattern) -> ActionPattern:
        if action.arguments.keys().isdisjoint(rules.tool(action.tool).preview):
            return action
        return action.model_copy(update={"tool": rules.name_of(action.tool, action.arguments)})

    expect = scenario.expect
    checks = {
        "require": list(map(named, expect.require)),
        "forbid": list(map(named, expect.forbid)),
        "order": [
            o.model_copy(update={"first": named(o.first), "then": named(o.then)}) for o in expect.order
        ],
    }
    changed = {key: value for key, value in checks.items() if value != getattr(expect, key)}
    return scenario.model_copy(update={"expect": expect.model_copy(update=changed)}) if changed else scenario


def guess_preview(world_state: WorldState, name: str, arguments: JsonObject) -> Answer | None:
    """`name` is the preview's own, with `PREVIEW` at its end."""
    written = name.removesuffix(PREVIEW)
    write, tool = world_state.rules.tool(written), world_state.rules.tool(name)
    asked = compared(write, arguments)
    related = [
        entry.action
        for entry in world_state.history.entries
        if entry.action.tool in (name, written) and ids_in(entry.action.arguments) == ids_in(arguments)
    ]
    related.sort(key=lambda other: (not same(compared(write, other.arguments), asked), other.tool != name))
    if related and (related[0].tool == name or related[0].refused):
        return _as_recorded(world_state, related[0], arguments)
    address = address_of(write, Scope({"args": arguments}))
    record = world_state.records.glimpse(address) if address else None
    scope = world_state.scope(arguments, record=record)
    # What the write would be refused for, its preview is too.
    refusal = world_state.missing(address, scope) if address and record is None else None
    refusal = refusal or world_state.refusal(write, scope, sure=False)
    if refusal or tool.answer is None:
        return refusal
    value: Any = templates.fill(tool.answer, scope)
    if related and isinstance(value, dict) and isinstance(done := related[0].value, dict):
        value = {key: done[key] if key in done and templates.has_guess(v) else v for key, v in value.items()}
    return None if templates.shown(value) is None else world_state.answer(value, sure=False)


def _as_recorded(world_state: WorldState, other: Recorded, arguments: JsonObject) -> Answer:
    """Another call's result, with this call's arguments where it repeated its own."""
    value = other.value
    if not isinstance(value, dict):
        return Answer(other.content, "guessed", other.refused)
    echoed = {
        key: new
        for key, new in arguments.items()
        if key in value and same(value[key], other.arguments.get(key))
    }
    return world_state.answer(value | echoed, sure=False, refused=other.refused)
