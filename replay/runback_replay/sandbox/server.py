"""The gateway's server. The token in a request's path says which trial it belongs to."""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager
from importlib.util import find_spec

from aiohttp import web

from runback_proxy.errors import RunbackError, needs_extra
from runback_proxy.wire import codec
from runback_replay.sandbox.addresses import NO_TRIAL, PREFIX, Address
from runback_replay.sandbox.model_calls import Incoming
from runback_replay.sandbox.served import serve_world
from runback_replay.sandbox.session import RefusedCall, SandboxSession
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.trials.trial import Trial

_MAX_BODY = 256 * 2**20
_FORWARDED_HEADERS = [
    name for each in codec.PROVIDERS for name in (*each.fixed_headers, *each.feature_headers)
]
# The provider's routes that neither generate text nor change anything but the agent's own history.
_SIDE_ROUTES = re.compile(
    r"GET models(/[\w.:-]*\w)?|POST (moderations|messages/count_tokens|responses/input_tokens)"
    r"|POST vector_stores/[\w-]+/search|(GET|POST) conversations(/[\w-]+(/items)?)?"
)
_HOW_TO_TIE = "Build the agent's model client in each turn, from `turn.base_url`."


class Gateway:
    """One for each arm. `fault` is why the run has to stop, once a call could not be tied to a trial."""

    def __init__(self, agent: RealAgentSettings, origin: str) -> None:
        self._agent = agent
        self._origin = origin
        self._sessions: dict[str, SandboxSession] = {}
        # The token of the rehearsal, once it is over. Whoever still uses it has kept a client for good.
        self.outworn: str | None = None
        self.fault: RunbackError | None = None
        self.tools_seen = asyncio.Event()
        self.untied = Address.of(origin, NO_TRIAL)

    @asynccontextmanager
    async def session(
        self, trial: Trial, *, decorated: Container[str] = (), rehearsal: bool = False
    ) -> AsyncIterator[SandboxSession]:
        if self.fault:
            raise self.fault
        address = Address.of(self._origin, secrets.token_urlsafe(24))
        session = SandboxSession(
            trial, self._agent, address, self.tools_seen, decorated=decorated, rehearsal=rehearsal
        )
        self._sessions[address.token] = session
        try:
            yield session
        finally:
            del self._sessions[address.token]
            await session.close()

    async def handle(self, http: web.Request) -> web.Response:
        try:
            return await self._route(http)
        except RefusedCall as refusal:
            # Both OpenAI's and Anthropic's SDKs read this shape.
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return web.json_response(
                {"type": "error", "error": error}, status=refusal.status, headers={"x-should-retry": "false"}
            )

    async def _route(self, http: web.Request) -> web.Response:
        token, _, path = http.path.removeprefix(PREFIX).partition("/")
        area, _, rest = path.strip("/").partition("/")
        session = self._sessions.get(token)
        if session or token in (NO_TRIAL, self.outworn):
            self._stop_if_astray(http, token, area, rest)
        if session is None:
            raise RefusedCall("Runback refused this call, since it belongs to no trial that is under way.")
        if area == "world":
            return await serve_world(session, http, rest)
        if area == "mcp":
            return await _serve_mcp(session, http)
        # An Anthropic SDK adds /v1 to whichever base URL it was given.
        return await _serve_provider(session, http, re.sub(r"^(v1/)*", "", path).rstrip("/"))

    def _stop_if_astray(self, http: web.Request, token: str, area: str, rest: str) -> None:
        if area == "elsewhere":
            problem = (
                f"The agent tried to call a model at {http.query.get('host')}, past the replay gateway, "
                f"where it would have run its real tools. The call was not sent. {_HOW_TO_TIE}"
            )
        elif area == "crossed" or token == self.outworn:
            problem = f"The agent used one conversation's URL in another. The call was refused. {_HOW_TO_TIE}"
        elif token == NO_TRIAL:
            what = f"the tool {rest.partition('/')[2] or 'backend'}" if area == "world" else "a model"
            otherwise = "" if area == "world" else f" Or else: {_HOW_TO_TIE}"
            problem = (
                f"The agent called {what} outside any trial: while it was imported, or from a thread, "
                "process or HTTP library that does not carry the trial. The call was refused. Start "
                f"threads with contextvars.copy_context().run.{otherwise}"
            )
        else:
            return
        self.fault = self.fault or RunbackError(problem)
        for session in self._sessions.values():
            session.fail(self.fault)
        raise RefusedCall(problem)


async def _serve_provider(session: SandboxSession, http: web.Request, path: str) -> web.Response:
    headers = {name: http.headers[name] for name in _FORWARDED_HEADERS if name in http.headers}
    body = await http.read()
    api = codec.api_of(path) if http.method == "POST" else None
    if api is None:
        return await _serve_side_route(session, http, path, body, headers)
    try:
        request = codec.decode_request(api, body)
    except ValueError as error:
        raise RefusedCall(f"Runback cannot read this request: {error}", 400) from None
    retry = http.headers.get("x-stainless-retry-count", "0") != "0"
    outgoing = await session.model_call(Incoming(request, body, headers), retry=retry)
    return web.Response(body=outgoing.body, headers={"content-type": outgoing.content_type})


async def _serve_side_route(
    session: SandboxSession, http: web.Request, path: str, body: bytes, headers: dict[str, str]
) -> web.Response:
    if not _SIDE_ROUTES.fullmatch(f"{http.method} {path}"):
        problem = (
            f"The agent asked for {http.method} /{path}, which the replay gateway cannot sandbox or count."
        )
        if not session.rehearsal or http.method == "POST":
            session.fail(RunbackError(problem))
        raise RefusedCall(problem)
    if session.rehearsal:
        session.called.set()
        raise RefusedCall("This is Runback's connection check, in which the provider is not called.")
    route = f"{http.method} {path}?{http.rel_url.raw_query_string}"
    # Such a route belongs to no API, but an SDK's fixed headers show whose key it needs.
    apis = (name for name, api in codec.APIS.items() if headers.keys() & api.provider.fixed_headers.keys())
    upstream = session.agent.upstream(next(apis, codec.COMMON_API))
    response = await session.run(
        lambda: session.trial.forward(upstream, route, body, headers, counted=path == "moderations")
    )
    kind = response.headers.get("content-type", "application/json")
    return web.Response(body=response.body, headers={"content-type": kind})


async def _serve_mcp(session: SandboxSession, http: web.Request) -> web.Response:
    if find_spec("mcp") is None:
        problem = needs_extra("Serving the world over MCP", "mcp")
        session.fail(problem)
        raise RefusedCall(str(problem), 501)
    from runback_replay.sandbox.served_mcp import serve_mcp

    return await serve_mcp(session, http)


@asynccontextmanager
async def open_gateway(agent: RealAgentSettings) -> AsyncIterator[Gateway]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gateway = Gateway(agent, f"http://127.0.0.1:{listener.getsockname()[1]}")
        app = web.Application(client_max_size=_MAX_BODY)
        app.router.add_route("*", "/{path:.*}", gateway.handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=4096).start()
            yield gateway
        finally:
            await asyncio.shield(runner.cleanup())
