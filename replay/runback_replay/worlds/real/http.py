"""A test backend behind HTTP. docs/reference/real-worlds.md has the contract."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from yarl import URL

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.world import Answer, NoSuchTool, Unreachable, WorldError
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.rules import Style
from runback_replay.worlds.real.session import BackendSession, TrialInfo, as_state, live_answer


@asynccontextmanager
async def connect_http(
    settings: WorldSettings, style: Style, trial: TrialInfo
) -> AsyncIterator[BackendSession]:
    headers = {"content-type": "application/json", "user-agent": "runback", **settings.headers()}
    # A kept connection may be closed under us while the model thinks, and a call cannot be sent twice.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True),
        headers=headers,
        timeout=aiohttp.ClientTimeout(settings.timeout),
    ) as client:
        session = _HttpSession(client, settings, style, trial.id)
        reply = await session.post("reset", trial.as_json())
        session.isolated = isinstance(reply, dict) and reply.get("isolated") is True
        try:
            yield session
        finally:
            if session.isolated:
                # The trial has its verdict, and a backend need not offer this.
                with suppress(WorldError):
                    await session.post("close", {})


class _HttpSession:
    """One trial's session with a backend behind HTTP."""

    isolated = False

    def __init__(self, client: aiohttp.ClientSession, settings: WorldSettings, style: Style, trial: str):
        self._client, self._settings, self._style, self._trial = client, settings, style, trial

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        reply = await self.post("call", {"tool": tool, "arguments": arguments})
        if not isinstance(reply, dict) or "result" not in reply:
            raise WorldError(f'the backend answered {tool} without {{"result": …}}')
        refused = reply.get("refused")
        content = results.write(reply["result"], self._style)
        return live_answer(content, arguments, refused=refused if isinstance(refused, bool) else None)

    async def snapshot(self) -> JsonObject:
        return as_state(await self.post("snapshot", {}))

    async def post(self, action: str, body: Mapping[str, Any]) -> Json:
        settings = self._settings
        try:
            base = URL(settings.address)
            url = (base / action).with_query(base.query)
            data = jsontext.dumps({"trial": self._trial, **body})
            async with self._client.post(url, data=data, allow_redirects=False) as response:
                status, text = response.status, (await response.read()).decode("utf-8-sig", "replace")
        except TimeoutError:
            raise Unreachable(f"POST {url} took longer than {settings.timeout:g} s") from None
        except ValueError:
            raise RunbackError(f"{settings.address!r} is not a URL, such as http://localhost:8000.") from None
        except aiohttp.ClientError as error:
            raise Unreachable(f"POST {url} failed: {error or type(error).__name__}") from None
        if status in (401, 403) and action == "reset":
            advice = (
                "Check the token." if settings.token_env else "Name its token with token_env under [world]."
            )
            raise RunbackError(f"The world at {settings.address} answered {status}. {advice}")
        if status == 501 and action == "call":
            raise NoSuchTool(body["tool"])
        if not 200 <= status < 300:
            fault = Unreachable if status < 400 or status in (404, 405, 501, 502, 503, 504) else WorldError
            raise fault(
                f"POST {url} was answered {status}: {settings.without_token(' '.join(text.split()))[:200]}"
            )
        return jsontext.parse_or_text(text)
