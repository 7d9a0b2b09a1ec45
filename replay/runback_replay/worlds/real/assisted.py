"""The learned world, with the tools that the team bound to Python and the model that fills its gaps."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Request
from runback_proxy.traffic import Conversation
from runback_replay.basics.usercode import load_object
from runback_replay.basics.verdict import Evidence, Grade
from runback_replay.basics.world import World
from runback_replay.grading import diff
from runback_replay.models.client import ModelClient
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.trials.trial import current_trial
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import recorded_actions
from runback_replay.worlds.real import database
from runback_replay.worlds.real.calling import Caller, ToolFunction
from runback_replay.worlds.real.grading import added_to_mined
from runback_replay.worlds.real.rehearsal import rehearse
from runback_replay.worlds.real.session import describe_trial


class AssistedBackend:
    """With nothing bound and no model, this is the learned world as it is."""

    def __init__(self, settings: WorldSettings, learned: LearnedBackend, tools: Collection[str]) -> None:
        self._settings, self._learned = settings, learned
        for tool in settings.bind:
            if tool not in tools:
                known = ", ".join(sorted(tools))
                raise RunbackError(
                    f"Cannot bind {tool}: the suite has no such tool. It has {known}. "
                    "If it is a new tool, list it in tools.yaml."
                )
        self._bound = {
            tool: ToolFunction(tool, _load_function(tool, ref), learned.rules)
            for tool, ref in settings.bind.items()
        }
        if settings.model:
            settings.model.key()
            if settings.model.model is None:
                raise RunbackError("The world's model has no name. Give `model` under [world.model].")
        self._restated: dict[str, Scenario] = {}

    def isolates(self, scenario: Scenario, recording: Conversation | None) -> bool:
        return self._settings.isolated or not self._bound

    @asynccontextmanager
    async def open(self, scenario: Scenario, recording: Conversation | None) -> AsyncIterator[World]:
        if not self._bound and not self._settings.model:
            yield self._learned.open(scenario, recording)
            return
        await self._restate(scenario, recording)
        async with self._assisted(scenario, recording, self._settings.model) as world:
            yield world

    async def grade(
        self, scenario: Scenario, recording: Conversation | None, evidence: Evidence, world: World
    ) -> Grade:
        grade = self._learned.grade(self._restated.get(scenario.id, scenario), recording, evidence)
        return await database.with_sql(grade, scenario.expect.sql, None, self._settings.timeout)

    @asynccontextmanager
    async def _assisted(
        self, scenario: Scenario, recording: Conversation | None, model: ModelSettings | None
    ) -> AsyncIterator[World]:
        trial = await describe_trial(scenario, self._learned.open(scenario, recording))
        caller = Caller(self._settings.timeout)
        bound = {name: partial(tool.call, caller, trial=trial) for name, tool in self._bound.items()}
        try:
            yield self._learned.open(
                scenario, recording, bound=bound, ask=partial(_ask, model) if model else None
            )
        finally:
            caller.close()

    async def _restate(self, scenario: Scenario, recording: Conversation | None) -> None:
        """Mining stated what the learned rules made of the recorded writes. A bound write may do more."""
        if recording is None or scenario.id in self._restated:
            return
        rules = self._learned.rules
        writes = [
            a for a in recorded_actions(recording, rules) if rules.kind(a.tool) == "write" and not a.refused
        ]
        restated = scenario
        added = added_to_mined(scenario, recording, self._learned)
        if added is not None and any(write.tool in self._bound for write in writes):
            async with self._assisted(scenario, recording, None) as world:
                done = (await rehearse(world, writes, rules)).evidence
            state = diff.changes(done.start, done.end, rules.ignore) | added
            expect = scenario.expect.model_copy(update={"state": state})
            restated = scenario.model_copy(update={"expect": expect})
        self._restated[scenario.id] = restated


def _load_function(tool: str, ref: str) -> object:
    """A file or module alone stands for its function of the tool's name."""
    return load_object(ref if ":" in ref else f"{ref}:{tool}")


async def _ask(model: ModelSettings, messages: Sequence[Message]) -> str:
    """Within a trial the call is counted and capped with the run's others."""
    request = Request(model.api, model=model.model, messages=tuple(messages))
    if trial := current_trial():
        reply = await trial.ask("world", model, request)
    else:
        async with ModelClient() as client:
            reply = await client.ask(model, request, caller="world")
    return reply.choices[0].text
