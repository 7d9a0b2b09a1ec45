"""The learned world of one trial."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.grading.values import is_shallow, same
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.filling import Ask, fill_gap
from runback_replay.worlds.learned.memory import Memory
from runback_replay.worlds.learned.reads import Reading
from runback_replay.worlds.learned.recorded import Recorded, call_key
from runback_replay.worlds.learned.records import is_collection
from runback_replay.worlds.learned.rules import LOG, Rules
from runback_replay.worlds.learned.tape import address_of, read_tape
from runback_replay.worlds.learned.trial import Trial
from runback_replay.worlds.learned.writes import Writing
from runback_replay.worlds.protocol import Answer
from runback_replay.worlds.start import WorldStart

# Answers one tool, given a copy of the state, which it may edit, and the arguments.
Bound: TypeAlias = Callable[[dict[str, Any], JsonObject], Awaitable[Answer]]


class LearnedWorld:
    def __init__(
        self, trial: Trial, bound: Mapping[str, Bound] | None = None, ask: Ask | None = None
    ) -> None:
        self.trial = trial
        self._bound = bound or {}
        self._ask = ask
        self._filled: dict[str, str] = {}

    def answer(self, tool: str, arguments: JsonObject) -> Answer:
        """From the recording and the rules alone."""
        trial = self.trial
        if not is_shallow(arguments):
            return trial.answer(trial.error("the arguments are nested too deeply"), sure=False, refused=True)
        call = (Writing if trial.rules.kind(tool) == "write" else Reading)(trial, tool, _copy(arguments))
        return self._given(call.answer())

    def _given(self, answer: Answer) -> Answer:
        if not answer.refused:
            self.trial.answers.append(answer.content)
        return answer

    def state(self) -> JsonObject:
        return self.trial.records.snapshot() | {LOG: _copy(self.trial.log)}

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        if tool in self._bound and is_shallow(arguments):
            return self._given(await self._call_bound(tool, arguments))
        answer = self.answer(tool, arguments)
        if answer.source != "unknown" or self._ask is None:
            return answer
        # A model that was asked twice would give two answers.
        call = call_key(tool, arguments)
        if call not in self._filled:
            self._filled[call] = await fill_gap(self._ask, self.trial, tool, arguments)
        content = self._filled[call]
        filled = Answer(content, "guessed", results.sounds_refused(content, arguments))
        return self._given(filled) if content else answer

    async def snapshot(self) -> JsonObject:
        return self.state()

    async def _call_bound(self, tool: str, arguments: JsonObject) -> Answer:
        trial, rules = self.trial, self.trial.rules.tool(tool)
        records = trial.records.local()
        address = address_of(rules, Scope({"args": arguments}))
        if address and (record := trial.records.get(address)) is not None:
            records[address] = record
        before: dict[str, Any] = {name: {} for name in trial.records.lookups()} | trial.records.rest
        for (name, key), record in records.items():
            before[name][key] = templates.shown(record)
        writing = Writing(trial, tool, _copy(arguments)) if rules.kind == "write" else None
        state = _copy(before)
        answer = await self._bound[tool](state, _copy(arguments))
        if not answer.refused:
            self._take_over(before, _copy(state))
            if writing:
                writing.note()
        return answer

    def _take_over(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        records = self.trial.records
        records.rest = {}
        for name in (before | after).keys() - {LOG}:
            old, new = before.get(name, {}), after.get(name, {})
            if is_collection(old) and is_collection(new):
                for key in old | new:
                    if not same(old.get(key), new.get(key)):
                        records.put((name, key), new.get(key), sure=True)
            elif name in after:
                records.rest[name] = new


def _copy(value: object) -> Any:
    return jsontext.loads(jsontext.dumps(value))


def world_after(rules: Rules, memory: Memory, actions: Sequence[Recorded]) -> LearnedWorld:
    """The world of a recording that ends with these actions, once they have been carried out."""
    world = LearnedWorld(Trial(rules, memory, read_tape(rules, actions), WorldStart(), None))
    for action in actions:
        if rules.kind(action.tool) == "write":
            world.answer(action.tool, action.arguments)
    return world
