"""Answering a write, and carrying it out."""

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.grading.values import ids_in_text, same, show
from runback_replay.worlds.learned import effects, templates
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.recorded import Recorded, call_key, compared
from runback_replay.worlds.learned.tape import Entry, Record, Write, address_of, digest, records_in
from runback_replay.worlds.learned.templates import arguments_in
from runback_replay.worlds.learned.trial import Trial
from runback_replay.worlds.protocol import Answer


class Writing:
    def __init__(self, trial: Trial, name: str, arguments: JsonObject) -> None:
        self._trial, self._name, self._arguments = trial, name, arguments
        # The arguments that the history has this write under: the recording's, if only the wording differs.
        self._as_called = arguments
        self._tool = trial.rules.tool(name)
        self._records = trial.records
        self._compared = compared(self._tool, arguments)
        self._address = address_of(self._tool, Scope({"args": arguments}))
        self._before = self._records.glimpse(self._address) if self._address else None
        self._whole = self._address is not None and self._records.get(self._address) is not None
        self._sure = self._address is None or (self._whole and self._records.is_sure(self._address))

    def answer(self) -> Answer:
        history = self._trial.history
        done = len(history)
        answer = self._from_recording() or self._from_rules()
        if len(history) > done:
            history[-1] = history[-1].answered(answer.content)
        return answer

    def _from_recording(self) -> Answer | None:
        """A call that differs from a recorded one only in its wording has the recorded result, reworded."""
        trial, tool = self._trial, self._tool
        fixed = {name: value for name, value in self._arguments.items() if name not in tool.free_text}
        worded = [
            e.action.arguments
            for e in self._twins()
            if tool.free_text and e.action.arguments.keys() == self._arguments.keys()
        ]
        for arguments in (self._arguments, *(each for each in worded if same({**each, **fixed}, each))):
            recorded = self._recorded(arguments)
            if recorded is None:
                continue
            trial.reword(
                {
                    name: (old, self._arguments[name])
                    for name, old in arguments.items()
                    if name in tool.free_text
                }
            )
            answer = trial.recorded(
                recorded, sure=arguments is self._arguments or tool.trusted or not tool.key
            )
            if not recorded.refused:
                self._as_called = arguments
                self._repeat(Recorded(self._name, self._arguments, answer.content, refused=False))
            return answer
        return None

    def _from_rules(self) -> Answer:
        trial, tool = self._trial, self._tool
        scope = trial.scope(self._arguments, record=self._before)
        twins = self._twins()
        refusal = self._refusal(scope, twins)
        if refusal:
            return refusal
        sure = self._sure and tool.trusted and trial.accepts(tool, scope) and self._is_familiar()
        if not sure:
            trial.presumed.append(f"{self._name} {show(self._arguments)}")
        after = self._ruled(scope)
        twin = next((entry for entry in twins if not entry.action.refused), None)
        if twin and (again := self._as_before(twin, after)) is not None:
            after, sure = again, sure and same(templates.shown(after), again)
        self._commit(after, scope, sure=sure)
        if tool.answer is not None:
            value = templates.fill(tool.answer, scope.with_names(after=after) if after is not None else scope)
            hollow = templates.shown(value) is None
            if not hollow and (twin is None or after is not None or not templates.has_guess(value)):
                return trial.answer(value, sure=sure)
        if twin and tool.place is None:
            return Answer(twin.action.content, "guessed")
        return trial.answer(after if after and tool.place is not None else "OK", sure=False)

    def note(self) -> None:
        """Enter a write that a bound function has carried out."""
        self._enter(self._records.get(self._address) if self._address else None)

    def _recorded(self, arguments: JsonObject) -> Recorded | None:
        """The same call, after the same writes or on a record that was just the same."""
        trial = self._trial
        before = templates.shown(self._before)
        if trial.is_edited(arguments, jsontext.dumps(before)):
            return None
        entry = trial.own_entry(self._name, arguments)
        if entry:
            return entry.action
        if not self._sure or templates.has_guess(self._before):
            return None
        if self._address:
            for entry in trial.own_entries(self._name, arguments):
                if same(entry.before, before):
                    return entry.action
        shared = trial.memory.answer(call_key(self._name, arguments), digest(before) if self._address else "")
        if shared is None or not trial.memory.is_sure(shared):
            return None
        return shared.action if self._address or not trial.disturbances(arguments, shared.content) else None

    def _twins(self) -> list[Entry]:
        """The recording's calls that meant the same as this one."""
        entries = (entry for entry in self._trial.tape.entries if entry.action.tool == self._name)
        return [
            entry for entry in entries if same(compared(self._tool, entry.action.arguments), self._compared)
        ]

    def _refusal(self, scope: Scope, twins: list[Entry]) -> Answer | None:
        trial = self._trial
        lacking = [name for name in self._tool.requires if name not in self._arguments]
        if lacking:
            return trial.answer(trial.error(f"{lacking[0]} is required"), sure=False, refused=True)
        if self._address and self._before is None and self._tool.creates is None:
            missing = trial.missing(self._address, scope)
            if missing:
                return missing
        refusal = trial.refusal(self._tool, scope, sure=self._sure)
        if all(entry.action.refused for entry in twins):
            refusal = refusal or trial.misspelt(self._tool, self._arguments, self._address)
        if refusal or trial.is_edited(self._arguments, str(self._before)):
            return refusal
        if twins and all(entry.action.refused for entry in twins) and not trial.accepts(self._tool, scope):
            return Answer(twins[0].action.content, "guessed", refused=True)
        return None

    def _is_familiar(self) -> bool:
        """An argument that no rule looks at may do anything."""
        tool = self._tool
        effects = [[templates.hole(e.key or "null"), e.sets, e.appends] for e in (tool, *tool.also)]
        return self._compared.keys() <= arguments_in([effects, tool.creates, tool.answer])

    def _ruled(self, scope: Scope) -> Record | None:
        tool = self._tool
        if tool.creates is None:
            return effects.applied(tool, self._before or {}, scope) if self._address else None
        filled = templates.fill(tool.creates, scope)
        if not isinstance(filled, dict):
            return None
        made = effects.applied(tool, filled, scope)
        address = address_of(tool, scope.with_names(after=made))
        if self._address is None and address and self._records.glimpse(address) is not None:
            # Every recorded conversation got this one key, because none of them made a second record.
            key = self._trial.inventor.new_id("&" * max(len(address[1]), 6))
            made = {
                name: key if templates.shown(value) == address[1] else value for name, value in made.items()
            }
        return made

    def _as_before(self, twin: Entry, after: Record | None) -> Record | None:
        """The record with the values that the recording has, where the rules could only guess."""
        if after is None or twin.after is None or not templates.has_guess(after) or self._trial.records.edits:
            return None
        if self._tool.creates is not None:
            return {k: twin.after.get(k, v) if templates.has_guess(v) else v for k, v in after.items()}
        if twin.before is None or self._before is None or self._tool.place is None:
            return None
        return effects.repeated(twin.before, twin.after, self._before)

    def _repeat(self, recorded: Recorded) -> None:
        trial, tool = self._trial, self._tool
        scope = trial.scope(self._arguments, record=self._before)
        shown = [found for found in records_in(trial.rules, recorded) if self._address in (None, found[0])]
        address, record, whole = shown[0] if shown and not tool.lists else (self._address, {}, False)
        self._address = address
        if whole:
            self._whole = True
            self._commit(record, scope, sure=True)
            return
        known = f"{recorded.call} {self._before}"
        trial.inventor.hint(token for token in ids_in_text(recorded.content[:2000]) if token not in known)
        after = self._ruled(scope)
        self._commit(after if after is None else after | record, scope, sure=self._sure and tool.trusted)
        trial.inventor.hint(())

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
                changed = effects.applied(effect, other, scope.with_names(other=other))
                self._records.put(address, changed, sure=sure and self._records.is_sure(address))
        self._enter(after)

    def _enter(self, after: Record | None) -> None:
        trial, tool = self._trial, self._tool
        records = (templates.shown(self._before), templates.shown(after))
        trial.history.append(Write.of(self._name, self._as_called, self._address, *records))
        # With no record to show them, as after a key that is no key, all the arguments go on the log.
        if tool.logged is None or self._address is None or (tool.deletes and self._before is None):
            trial.log.setdefault(self._name, []).append(self._compared)
            return
        shown = arguments_in([tool.sets, tool.appends, tool.creates]) - set(tool.logged)
        key = arguments_in(templates.hole(tool.key or "null"))
        if self._compared.keys() - shown - (key - set(tool.logged)):
            entry = {
                name: value for name, value in self._compared.items() if name in key or name not in shown
            }
            trial.log.setdefault(self._name, []).append(entry)
