"""A team's own agent in another process: a command that exchanges JSON lines, or an HTTP endpoint."""

import asyncio
import os
import shlex
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

import aiohttp

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.wire.fields import parse_object
from runback_replay.agents.guest import AgentTurn
from runback_replay.trials.trial import AgentFault

_LONGEST_LINE = 64 * 2**20
_SECONDS_TO_EXIT = 2
_ERROR_BYTES = 2000
# It leads the agent's process group. Its input closes when Runback ends, however it ends.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")
_UNAVAILABLE = (429, 502, 503, 504)
_EXCERPT = 200


@asynccontextmanager
async def open_command(
    line: str, folder: str | None, variables: Mapping[str, str]
) -> AsyncIterator[Callable[[AgentTurn], Awaitable[object]]]:
    watchdog = await asyncio.create_subprocess_exec(
        *_WATCHDOG, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0
    )
    started = [watchdog]
    try:
        try:
            process = await asyncio.create_subprocess_exec(
                *shlex.split(line),
                cwd=folder,
                env={**os.environ, **variables, "PYTHONUNBUFFERED": "1"},
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                limit=_LONGEST_LINE,
                process_group=watchdog.pid,
            )
        except OSError as error:
            raise RunbackError(f"Cannot start the agent: {error.filename}: {error.strerror}") from None
        started.append(process)
        conversation = _Conversation(process)
        yield conversation.reply
        await conversation.end()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(watchdog.pid, signal.SIGKILL)
        for each in started:
            assert each.stdin
            each.stdin.close()
            # `wait` also waits for the pipes, which a process that left the group may hold.
            with suppress(TimeoutError):
                await asyncio.wait_for(each.wait(), _SECONDS_TO_EXIT)


class _Conversation:
    """One running command, and the lines that it is sent and answers with."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._input, self._output = process.stdin, process.stdout
        self._errors = b""
        self._reading_errors = asyncio.create_task(self._read_errors(process.stderr))

    async def reply(self, turn: AgentTurn) -> object:
        self._input.write(jsontext.dumps(turn.to_json()).encode() + b"\n")
        while (line := await self._next_line()) != b"":
            # Whatever else the program prints is its log.
            answer = parse_object(line.decode("utf-8-sig", "replace"))
            if answer is not None and "reply" in answer:
                return answer["reply"]
        await self.end()
        code = self._process.returncode
        last_words = self._errors.decode(errors="replace").strip().splitlines()[-1:]
        ending = "closed its output" if code is None else f"exited with code {code}"
        raise AgentFault(": ".join([f"the agent {ending} before it replied", *last_words]))

    async def end(self) -> None:
        self._input.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_EXIT):
                await self._process.wait()
                await asyncio.wait([self._reading_errors])

    async def _next_line(self) -> bytes:
        """Empty once the process is gone, even if a child of its own still holds the pipe."""
        while True:
            gone = self._process.returncode is not None
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    return await self._output.readline()
            if gone:
                return b""

    async def _read_errors(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(2**16):
            self._errors = (self._errors + chunk)[-_ERROR_BYTES:]


@asynccontextmanager
async def open_endpoint(url: str) -> AsyncIterator[Callable[[AgentTurn], Awaitable[object]]]:
    """A turn is never sent twice, since the agent may have acted on it."""
    connector = aiohttp.TCPConnector(force_close=True)
    async with aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout(), json_serialize=jsontext.dumps
    ) as client:

        async def reply(turn: AgentTurn) -> object:
            try:
                async with client.post(url, json=turn.to_json(), allow_redirects=False) as response:
                    text = (await response.read()).decode("utf-8-sig", "replace")
            except aiohttp.ClientError as error:
                raise ConnectionError(f"the agent did not answer: {error}") from None
            answer = parse_object(text)
            if response.ok and answer is not None and "reply" in answer:
                return answer["reply"]
            problem = f"the agent answered HTTP {response.status}, with no `reply`: {' '.join(text.split())}"
            kind = ConnectionError if response.status in _UNAVAILABLE else AgentFault
            raise kind(problem[:_EXCERPT].rstrip(": "))

        yield reply
