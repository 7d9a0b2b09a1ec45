"""The learned world of one trial."""

from collections.abc import Sequence
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.memory import Memory
from runback_replay.worlds.learned.reads import Reading
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import LOG, Rules
from runback_replay.worlds.learned.tape import read_tape
from runback_replay.worlds.learned.trial import Trial
from runback_replay.worlds.learned.writes import Writing
from runback_replay.worlds.protocol import Answer
from runback_replay.worlds.start import WorldStart


class LearnedWorld:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial

    def answer(self, tool: str, arguments: JsonObject) -> Answer:
        """From the recording and the rules alone."""
        trial = self.trial
        if not results.is_shallow(arguments):
            return trial.answer(trial.error("the arguments are nested too deeply"), sure=False, refused=True)
        own: Any = jsontext.loads(jsontext.dumps(arguments))
        return (Writing if trial.rules.kind(tool) == "write" else Reading)(trial, tool, own).answer()

    def state(self) -> JsonObject:
        return self.trial.records.snapshot() | {LOG: jsontext.loads(jsontext.dumps(self.trial.log))}

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        return self.answer(tool, arguments)

    async def snapshot(self) -> JsonObject:
        return self.state()


def world_after(rules: Rules, memory: Memory, actions: Sequence[Recorded]) -> LearnedWorld:
    """The world of a recording that ends with these actions, once they have been carried out."""
    world = LearnedWorld(Trial(rules, memory, read_tape(rules, actions), WorldStart(), None))
    for action in actions:
        if rules.kind(action.tool) == "write":
            world.answer(action.tool, action.arguments)
    return world
