"""A real agent that is an HTTP endpoint: one POST for each turn."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp

from runback_proxy import jsontext
from runback_proxy.wire.fields import parse_object
from runback_replay.agents.turn import AgentTurn
from runback_replay.runs.trial import AgentFault

_UNAVAILABLE = (429, 502, 503, 504)
_EXCERPT = 200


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
