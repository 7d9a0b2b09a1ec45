"""A suite's scenarios on the team's own backend."""

import asyncio
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from runback_proxy.errors import RunbackError, needs_extra
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.basics.verdict import Evidence, Grade
from runback_replay.basics.world import Answer, InvalidScenario, NoSuchTool, Unreachable, World, WorldError
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.world_settings import TRIAL, WorldSettings
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.real import database, noise
from runback_replay.worlds.real.functions import FunctionBackend
from runback_replay.worlds.real.grading import Move, Reference, find_reference
from runback_replay.worlds.real.http import connect_http
from runback_replay.worlds.real.rehearsal import Rehearsal, rehearse
from runback_replay.worlds.real.session import BackendSession, Connect, TrialInfo, describe_trial, take_turn


class RealWorld:
    """One trial's backend. `moves` gathers what its writes and hand-offs changed."""

    def __init__(
        self, backend: "RealBackend", session: BackendSession, learned: World, trial: TrialInfo
    ) -> None:
        self._backend, self._session, self._learned = backend, session, learned
        self.trial = trial
        self.moves: list[Move] = []
        self._turn = asyncio.Lock()

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        kind = self._backend.learned.kind(tool, arguments)
        if kind == "routing":
            # It passes between the team's agents, and no backend hears of it.
            return await self._learned.call(tool, arguments)
        try:
            async with self._turn:
                before = await self.snapshot() if kind in ("write", "handoff") else None
                answer = await self._session.call(tool, arguments)
                if before is not None and not answer.refused:
                    self.moves.append(Move(tool, noise.differences(before, await self.snapshot())))
                return answer
        except NoSuchTool:
            if tool not in self._backend.tools:
                return Answer(f"Error: there is no tool {tool}", "live", refused=True)
            # A backend seldom has the tools that touch none of the records that are graded.
            if kind in ("read", "write") and not self._backend.learned.rules.tool(tool).optional:
                raise
            return await self._learned.call(tool, arguments)

    async def snapshot(self) -> JsonObject:
        return await self._session.snapshot()


class RealBackend:
    """A team's own backend, as the world of a suite's scenarios.

    `tools` are the names of all the tools that the suite knows.
    """

    def __init__(self, settings: WorldSettings, learned: LearnedBackend, tools: Collection[str]) -> None:
        if settings.bind or settings.model:
            raise RunbackError(
                "Bound tools and a model for gaps belong to the learned world, and a real backend was named. "
                "Drop one or the other."
            )
        self.learned, self.tools, self._settings = learned, tools, settings
        self._database = settings.database_address()
        if self._database:
            database.check_address(self._database)
        # `offered` has the backend's own tools, if it can tell without being connected to.
        self._connect, self.offered = connector(settings, learned, tools)
        shared_database = self._database is not None and TRIAL not in self._database
        # None until a reset has told.
        self._isolated: bool | None = None if settings.isolated and not shared_database else False
        self._reached = False
        self._references: dict[str, Reference | str] = {}
        self._finding: weakref.WeakKeyDictionary[object, defaultdict[str, asyncio.Lock]]
        self._finding = weakref.WeakKeyDictionary()

    def isolates(self, scenario: Scenario, recording: Conversation | None) -> bool:
        """If no trial has been opened yet, as in a resumed run, one is opened to find out."""

        async def ask() -> None:
            with suppress(WorldError):
                async with self._reset(scenario, recording):
                    pass

        if self._isolated is None:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, ask()).result()
        return bool(self._isolated)

    @asynccontextmanager
    async def open(self, scenario: Scenario, recording: Conversation | None) -> AsyncIterator[World]:
        # First, since grading happens while the world is open, and a shared backend is then taken.
        await self._reference(scenario, recording)
        async with self._reset(scenario, recording) as world:
            yield world

    async def grade(
        self, scenario: Scenario, recording: Conversation | None, evidence: Evidence, world: World
    ) -> Grade:
        assert isinstance(world, RealWorld)
        evidence = self.learned.named(evidence)
        grade = (await self._reference(scenario, recording)).grade(evidence, world.moves)
        address = self._database and self._database.replace(TRIAL, world.trial.id)
        return await database.with_sql(grade, scenario.expect.sql, address, self._settings.timeout)

    @asynccontextmanager
    async def _reset(self, scenario: Scenario, recording: Conversation | None) -> AsyncIterator[RealWorld]:
        learned = self.learned.open(scenario, recording)
        trial = await describe_trial(scenario, learned)
        async with AsyncExitStack() as stack:
            turn = None if self._isolated else stack.enter_context(await take_turn(self._settings.address))
            try:
                session = await stack.enter_async_context(self._connect(trial))
            except Unreachable as error:
                if self._reached:
                    raise
                raise RunbackError(f"Cannot use the world {self._settings.backend}: {error}") from None
            self._reached = True
            self._isolated = session.isolated and self._isolated is not False
            if turn and self._isolated:
                turn.close()
            yield RealWorld(self, session, learned, trial)

    async def _reference(self, scenario: Scenario, recording: Conversation | None) -> Reference:
        async def fresh(actions: Sequence[Recorded]) -> Rehearsal:
            async with self._reset(scenario, recording) as world:
                return await rehearse(world, actions, self.learned.rules)

        # A lock belongs to one event loop, and a suite may outlive several.
        locks = self._finding.setdefault(asyncio.get_running_loop(), defaultdict(asyncio.Lock))
        async with locks[scenario.id]:
            if scenario.id not in self._references:
                try:
                    found = await find_reference(scenario, recording, self.learned, fresh)
                    self._references[scenario.id] = found
                except InvalidScenario as error:
                    self._references[scenario.id] = str(error)
        reference = self._references[scenario.id]
        if isinstance(reference, str):
            raise InvalidScenario(reference)
        return reference


def connector(
    settings: WorldSettings, learned: LearnedBackend, tools: Collection[str], *, only_reads: bool = False
) -> tuple[Connect, set[str]]:
    """With `only_reads`, no trial runs there, so an MCP server need not offer a reset or a snapshot."""
    settings.headers()
    if settings.kind == "python":
        functions = FunctionBackend(settings.address, learned.rules, tools, settings.timeout)
        return functions.connect, set(functions.tools)
    if settings.kind == "http":
        return partial(connect_http, settings, learned.rules.style), set()
    try:
        from runback_replay.worlds.real.mcp import connect_mcp
    except ImportError:
        raise needs_extra("An MCP world", "mcp") from None
    return partial(connect_mcp, settings, only_reads=only_reads), set()
