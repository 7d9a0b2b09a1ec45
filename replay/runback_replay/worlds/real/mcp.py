"""A test backend that is an MCP server, over stdio or streamable HTTP."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, CallToolResult, RequestParamsMeta, TextContent

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.world import Answer, NoSuchTool, Unreachable, WorldError
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.worlds.real.session import BackendSession, TrialInfo, as_state, live_answer

_TRIAL_KEY = "runback/trial"


@asynccontextmanager
async def connect_mcp(
    settings: WorldSettings, trial: TrialInfo, *, only_reads: bool = False
) -> AsyncIterator[BackendSession]:
    """A connection for each trial, and over stdio that is a process of its own."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        session = _McpSession(settings, trial.id, log)
        # The SDK cancels the task that opened a connection when it breaks, and that must not be the trial's.
        holder = asyncio.create_task(session.hold())
        try:
            await session.reset(trial, only_reads)
            yield session
        finally:
            session.finished.set()
            if session.client is None:
                holder.cancel()
            await asyncio.wait([holder])


class _McpSession:
    """One trial's session with an MCP server."""

    isolated = False

    def __init__(self, settings: WorldSettings, trial: str, log: IO[str]) -> None:
        self._settings, self._trial, self._log = settings, trial, log
        self._headers = settings.headers()
        self._tools: dict[str, dict[str, Any]] = {}
        self._settled = asyncio.Event()
        self._breakdown: BaseException | None = None
        self.client: Client | None = None
        self.finished = asyncio.Event()

    async def hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                cursor = None
                while True:
                    page = await client.list_tools(cursor=cursor)
                    self._tools |= {tool.name: tool.input_schema for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        break
                self.client = client
                self._settled.set()
                await self.finished.wait()
        except Exception as error:
            self._breakdown = error
        finally:
            self._settled.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        settings = self._settings
        if settings.is_remote:
            http = httpx2.AsyncClient(headers=self._headers, timeout=settings.timeout, trust_env=False)
            return streamable_http_client(settings.address, http_client=await stack.enter_async_context(http))
        command, *arguments = shlex.split(settings.address)
        server = StdioServerParameters(
            command=command, args=arguments, env=dict(os.environ), cwd=settings.folder
        )
        return stdio_client(server, errlog=cast(TextIO, self._log))

    async def reset(self, trial: TrialInfo, only_reads: bool) -> None:
        settings = self._settings
        try:
            await asyncio.wait_for(self._settled.wait(), settings.timeout)
        except TimeoutError as error:
            raise Unreachable(f"the MCP server did not start: {self._explain(error)}") from None
        if self.client is None:
            raise Unreachable(f"the MCP server did not start: {self._explain(self._breakdown)}")
        if only_reads:
            return
        for name, key in ((settings.reset_tool, "reset_tool"), (settings.snapshot_tool, "snapshot_tool")):
            if name not in self._tools:
                raise RunbackError(
                    f"The MCP server has no tool {name}, which a world needs. "
                    f"Add it, or name another as {key} under [world]."
                )
        reply = await self._control(settings.reset_tool, trial.as_json())
        self.isolated = isinstance(reply, dict) and reply.get("isolated") is True

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        if tool not in self._tools or tool in (self._settings.reset_tool, self._settings.snapshot_tool):
            raise NoSuchTool(tool)
        result = await self._send(tool, arguments)
        content = _text(result)
        # The official server says no more than this of a crash, and gives a refusal its reason.
        if result.is_error and content == f"Error executing tool {tool}":
            raise WorldError(f"{tool} crashed in the MCP server{self._last_words()}")
        return live_answer(content, arguments, refused=result.is_error or None)

    async def snapshot(self) -> JsonObject:
        return as_state(await self._control(self._settings.snapshot_tool, {"trial": self._trial}))

    async def _control(self, tool: str, offered: JsonObject) -> Json:
        """The tool is given only the arguments that it declares."""
        declared = self._tools[tool].get("properties") or {}
        result = await self._send(tool, {name: value for name, value in offered.items() if name in declared})
        if result.is_error:
            raise WorldError(f"{tool} failed: {' '.join(_text(result).split())[:200]}{self._last_words()}")
        return jsontext.parse_or_text(_text(result))

    async def _send(self, tool: str, arguments: JsonObject) -> CallToolResult:
        assert self.client is not None
        meta = cast(RequestParamsMeta, {_TRIAL_KEY: self._trial})
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await self.client.call_tool(tool, dict(arguments), meta=meta)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return CallToolResult(content=[TextContent(text=error.message)], is_error=True)
            raise Unreachable(f"the MCP server did not answer {tool}: {self._explain(error)}") from None

    def _explain(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it took longer than {self._settings.timeout:g} s{self._last_words()}"
        return self._settings.without_token(str(error) or type(error).__name__) + self._last_words()

    def _last_words(self) -> str:
        """The last line of a server's standard error, where a traceback ends."""
        handle = self._log.fileno()
        tail = os.pread(handle, 2000, max(0, os.fstat(handle).st_size - 2000)).decode(errors="replace")
        lines = tail.strip().splitlines()
        return f" (it last wrote: {self._settings.without_token(lines[-1].strip())[:200]})" if lines else ""


def _text(result: CallToolResult) -> str:
    """What an agent's model would be shown."""
    if not result.content and result.structured_content is not None:
        return jsontext.dumps(result.structured_content)
    return "\n".join(
        block.text if isinstance(block, TextContent) else f"[{block.type}]" for block in result.content
    )
