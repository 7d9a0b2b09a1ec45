"""Answering a write, and carrying out what its rules do to the records."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import ids_in_text, rough_key, same, show, words
from runback_replay.basics.world import Answer
from runback_replay.grading import diff
from runback_replay.grading.arguments import stands_for
from runback_replay.grading.diff import ABSENT
from runback_replay.specs.expectation import ArgumentRule
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.equivalent import with_own_arguments
from runback_replay.worlds.learned.expressions import Guess, Scope
from runback_replay.worlds.learned.history import (
    Event,
    Record,
    Write,
    address_of,
    digest,
    nearest,
    records_in,
)
from runback_replay.worlds.learned.recorded import Recorded, call_key, compared
from runback_replay.worlds.learned.rules import Effect, ToolRules
from runback_replay.worlds.learned.state import WorldState
from runback_replay.worlds.learned.templates import arguments_in


def applied(effect: Effect, record: Record, scope: Scope) -> Record:
    """The record after the effect. A tool's own effect sees the record so far as `after`."""
    own = isinstance(effect, ToolRules)
    result: Any = record
    for path, template in effect.sets.items():
        place, seen = paths.parse(path), scope.with_names(after=result) if own else scope
        if paths.get(result, place, ABSENT) == ABSENT or not _is_left_out(template, seen):
            value = templates.fill(template, seen)
            result = paths.put(result, place, value, remove=value == ABSENT)
    for path, template in effect.appends.items():
        place = paths.parse(path)
        old: Any = paths.get(result, place) or []
        new = templates.fill(template, scope.with_names(after=result) if own else scope)
        items = [_items(old), _items(new)]
        whole = not isinstance(old, Guess) and not (isinstance(new, Guess) and isinstance(new.value, list))
        joined: Any = items[0] + items[1] if whole else Guess(items[0] + items[1])
        result = paths.put(result, place, joined)
    return result if isinstance(result, dict) else record


def reported(tool: ToolRules, summary: Record) -> Record:
    """What a write's summary says of its record. The rest, such as `status: updated`, is about the call."""
    changed = {paths.parse(path)[0] for path in (*tool.sets, *tool.appends)}
    return {name: value for name, value in summary.items() if name in changed or tool.creates is not None}


def _is_left_out(template: Any, scope: Scope) -> bool:
    """Whether a field's value comes only from arguments that the call did not give, as in a partial update.

    The field then stays as it is. An unknown value is never graded, so any value would pass for it.
    """
    given = {name: value for name, value in scope.names["args"].items() if value is not None}
    used = arguments_in(template)
    if not used or not used.isdisjoint(given):
        return False
    return bool(templates.fill(template, scope.with_names(args=given)) == Guess(None))


def _items(value: Any) -> list[Any]:
    inner = value.value if isinstance(value, Guess) else value
    return inner if isinstance(inner, list) else [value]


def repeated(before: Record, after: Record, record: Record) -> Record | None:
    """`record` with the change that a recorded write made, if all that it replaced is still there."""
    result: Any = record
    for path, new in diff.changes(before, after).items():
        place = paths.parse(path)
        old, now = paths.get(before, place, ABSENT), paths.get(record, place, ABSENT)
        if (
            isinstance(old, list)
            and isinstance(new, list)
            and isinstance(now, list)
            and new[: len(old)] == old
        ):
            new = now + new[len(old) :]
        elif not same(old, now):
            return None
        result = paths.put(result, place, new, remove=new == ABSENT)
    return dict(result)


class Writing:
    """One call of a write, as it is being answered and carried out."""

    def __init__(
        self, world_state: WorldState, name: str, arguments: JsonObject, leeway: Sequence[ArgumentRule] = ()
    ) -> None:
        self._leeway = leeway
        self._world_state, self._name, self._arguments = world_state, name, arguments
        # The arguments that the history has this write under: the recording's, if only the wording differs.
        self._as_called = arguments
        self._tool = world_state.rules.tool(name)
        self._records = world_state.records
        self._compared = compared(self._tool, arguments)
        self._address = address_of(self._tool, Scope({"args": arguments}))
        self._before = self._records.glimpse(self._address) if self._address else None
        self._whole = self._address is not None and self._records.get(self._address) is not None
        self._sure = self._address is None or (self._whole and self._records.is_sure(self._address))

    def answer(self) -> Answer:
        writes_done = self._world_state.writes_done
        done = len(writes_done)
        answer = self._from_recording() or self._from_rules()
        if len(writes_done) > done:
            writes_done[-1] = writes_done[-1].answered(answer.content)
        return answer

    def _from_recording(self) -> Answer | None:
        """A call that differs from a recorded one only in its wording has the recorded result, reworded."""
        world_state, tool = self._world_state, self._tool
        for arguments in self._wordings():
            recorded = self._recorded(arguments)
            if recorded is None:
                continue
            world_state.reword(
                {
                    name: (old, self._arguments[name])
                    for name, old in arguments.items()
                    if name in tool.free_text
                }
            )
            answer = self._own(recorded, sure=arguments is self._arguments or tool.trusted or not tool.key)
            if not recorded.refused:
                self._as_called = arguments
                self._repeat(Recorded(self._name, self._arguments, answer.content, False, tool.result))
            return answer
        return None

    def _wordings(self) -> Iterator[JsonObject]:
        yield self._arguments
        fixed = {name: value for name, value in self._arguments.items() if name not in self._tool.free_text}
        for each in (entry.action.arguments for entry in (self._twins() if self._tool.free_text else ())):
            if each.keys() == self._arguments.keys() and same({**each, **fixed}, each):
                yield each

    def _from_rules(self) -> Answer:
        world_state, tool = self._world_state, self._tool
        scope = world_state.scope(self._arguments, record=self._before)
        twins = self._twins()
        refusal = self._refusal(scope, twins)
        if refusal:
            return refusal
        sure = self._sure and tool.trusted and world_state.accepts(tool, scope) and self._is_familiar()
        if not sure:
            world_state.presumed.append(f"{self._name} {show(self._arguments)}")
        after = self._ruled(scope)
        twin = next((entry for entry in twins if not entry.action.refused), None)
        if twin and (again := self._as_before(twin, after)) is not None:
            again = with_own_arguments(again, tool, twin.action.arguments, self._arguments)
            after, sure = again, sure and same(templates.shown(after), again)
        self._commit(after, scope, sure=sure)
        if tool.answer is not None:
            value = templates.fill(tool.answer, scope.with_names(after=after) if after is not None else scope)
            hollow = templates.shown(value) is None
            if not hollow and (twin is None or after is not None or not templates.has_guess(value)):
                return world_state.answer(value, sure=sure)
        if (alike := twin or self._within_leeway()) and (tool.place is None or not after):
            return self._own(alike.action, sure=False)
        return world_state.answer(after if after and tool.place is not None else "OK", sure=False)

    def _own(self, recorded: Recorded, *, sure: bool) -> Answer:
        """The recorded result, with this call's arguments in place of the recorded ones."""
        value = with_own_arguments(recorded.value, self._tool, recorded.arguments, self._arguments)
        if value == recorded.value:
            return self._world_state.recorded(recorded, sure=sure)
        return self._world_state.answer(value, sure=sure, refused=recorded.refused)

    def _within_leeway(self) -> Event | None:
        """The recording's call that differs from this one only in what the agent was free to choose."""
        for entry in self._world_state.like_entries(self._name, self._arguments):
            action = entry.action
            if not action.refused and stands_for(
                self._leeway, self._name, compared(self._tool, action.arguments), self._compared
            ):
                return entry
        return None

    def note(self) -> None:
        """Enter a write that a bound function has carried out."""
        self._enter(self._records.get(self._address) if self._address else None)

    def _recorded(self, arguments: JsonObject) -> Recorded | None:
        """The same call, after the same writes or on a record that was just the same."""
        world_state = self._world_state
        before = templates.shown(self._before)
        if world_state.is_edited(arguments, jsontext.dumps(before)):
            return None
        entry = world_state.own_entry(self._name, arguments)
        if entry:
            return entry.action
        if not self._sure or templates.has_guess(self._before):
            return None
        if self._address:
            for entry in world_state.own_entries(self._name, arguments):
                if same(entry.before, before):
                    return entry.action
        shared = world_state.memory.answer(
            call_key(self._name, arguments), digest(before) if self._address else ""
        )
        if shared is None or not world_state.memory.is_sure(shared):
            return None
        return (
            shared.action
            if self._address or not world_state.disturbances(arguments, shared.content)
            else None
        )

    def _twins(self) -> list[Event]:
        """The recording's calls that meant the same as this one."""
        history = self._world_state.history

        def index() -> dict[Hashable, list[Event]]:
            found = defaultdict(list)
            for entry in history.by_tool.get(self._name, ()):
                found[rough_key(compared(self._tool, entry.action.arguments))].append(entry)
            return found

        alike = history.kept(("twins", self._name), index).get(rough_key(self._compared), [])
        return [
            entry
            for entry in nearest(alike, len(self._world_state.writes_done))
            if same(compared(self._tool, entry.action.arguments), self._compared)
        ]

    def _refusal(self, scope: Scope, twins: list[Event]) -> Answer | None:
        world_state = self._world_state
        lacking = [name for name in self._tool.requires if name not in self._arguments]
        if lacking:
            return world_state.answer(
                world_state.error(f"{lacking[0]} is required"), sure=False, refused=True
            )
        if self._address and self._before is None and self._tool.creates is None:
            missing = world_state.missing(self._address, scope)
            if missing:
                return missing
        refusal = world_state.refusal(self._tool, scope, sure=self._sure)
        if all(entry.action.refused for entry in twins):
            refusal = refusal or world_state.misspelt(self._tool, self._arguments, self._address)
        if refusal or world_state.is_edited(self._arguments, str(self._before)):
            return refusal
        alike = twins or self._apart_from_options()
        if alike and all(e.action.refused for e in alike) and not world_state.accepts(self._tool, scope):
            return self._own(alike[0].action, sure=False)
        return None

    def _apart_from_options(self) -> list[Event]:
        """The recording's calls that differ only in giving or leaving out what no refusal speaks of."""

        def is_alike(action: Recorded) -> bool:
            other = compared(self._tool, action.arguments)
            shared, extra = other.keys() & self._compared.keys(), other.keys() ^ self._compared.keys()
            is_named = action.refused and any({*words(name)} <= {*words(action.content)} for name in extra)
            return bool(shared) and not is_named and all(same(other[n], self._compared[n]) for n in shared)

        entries = self._world_state.like_entries(self._name, self._arguments)
        return [entry for entry in entries if is_alike(entry.action)]

    def _is_familiar(self) -> bool:
        """An argument that no rule looks at may do anything."""
        tool = self._tool
        effects = [[templates.hole(e.key or "null"), e.sets, e.appends] for e in (tool, *tool.also)]
        return self._compared.keys() <= arguments_in([effects, tool.creates, tool.answer])

    def _ruled(self, scope: Scope) -> Record | None:
        tool = self._tool
        if tool.creates is None:
            return applied(tool, self._before or {}, scope) if self._address else None
        filled = templates.fill(tool.creates, scope)
        if not isinstance(filled, dict):
            return None
        made = applied(tool, filled, scope)
        address = address_of(tool, scope.with_names(after=made))
        if self._address is None and address and self._records.glimpse(address) is not None:
            # Every recorded conversation got this one key, because none of them made a second record.
            key = self._world_state.inventor.new_id("&" * max(len(address[1]), 6))
            made = {
                name: key if templates.shown(value) == address[1] else value for name, value in made.items()
            }
        return made

    def _as_before(self, twin: Event, after: Record | None) -> Record | None:
        """The record with the values that the recording has, where the rules could only guess."""
        if (
            after is None
            or twin.after is None
            or not templates.has_guess(after)
            or self._world_state.records.edits
        ):
            return None
        if self._tool.creates is not None:
            return {k: twin.after.get(k, v) if templates.has_guess(v) else v for k, v in after.items()}
        if twin.before is None or self._before is None or self._tool.place is None:
            return None
        return repeated(twin.before, twin.after, self._before)

    def _repeat(self, recorded: Recorded) -> None:
        world_state, tool = self._world_state, self._tool
        scope = world_state.scope(self._arguments, record=self._before)
        shown = [
            found for found in records_in(world_state.rules, recorded) if self._address in (None, found[0])
        ]
        address, record, whole = shown[0] if shown and not tool.lists else (self._address, {}, False)
        self._address = address
        if whole:
            self._whole = True
            self._commit(record, scope, sure=True)
            return
        known = f"{recorded.call} {self._before}"
        world_state.inventor.hint(
            token for token in ids_in_text(recorded.content[:2000]) if token not in known
        )
        after = self._ruled(scope)
        # A version 1 suite expects the whole summary in the record.
        record = reported(tool, record) if world_state.rules.version > 1 else record
        self._commit(after if after is None else after | record, scope, sure=self._sure and tool.trusted)
        world_state.inventor.hint(())

    def _commit(self, after: Record | None, scope: Scope, *, sure: bool) -> None:
        tool = self._tool
        if after is not None:
            scope = scope.with_names(after=after)
            self._address = self._address or address_of(tool, scope)
        if self._address and after is not None and (after or tool.deletes):
            whole = self._whole or tool.creates is not None or tool.deletes
            self._records.put(self._address, None if tool.deletes else after, sure=sure, whole=whole)
        for effect in tool.also:
            address = address_of(effect, scope)
            other = self._records.get(address) if address else None
            if address and other is not None:
                changed = applied(effect, other, scope.with_names(other=other))
                self._records.put(address, changed, sure=sure and self._records.is_sure(address))
        self._enter(after)

    def _enter(self, after: Record | None) -> None:
        world_state, tool = self._world_state, self._tool
        records = (templates.shown(self._before), templates.shown(after))
        world_state.writes_done.append(Write.of(self._name, self._as_called, self._address, *records))
        # With no record to show them, as after a key that is no key, all the arguments go on the log.
        if tool.logged is None or self._address is None or (tool.deletes and self._before is None):
            world_state.log.setdefault(self._name, []).append(self._compared)
            return
        shown = arguments_in([tool.sets, tool.appends, tool.creates]) - set(tool.logged)
        key = arguments_in(templates.hole(tool.key or "null"))
        if self._compared.keys() - shown - (key - set(tool.logged)):
            entry = {
                name: value for name, value in self._compared.items() if name in key or name not in shown
            }
            world_state.log.setdefault(self._name, []).append(entry)
