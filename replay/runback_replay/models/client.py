"""The one way in which replay calls a model."""

import asyncio
import itertools
import time
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from types import TracebackType
from typing import Self
from urllib.parse import urlsplit

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport
from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api, Reply, Request
from runback_proxy.wire.codec import decode_reply, encode_request
from runback_replay.models.budget import Budget, cost_of
from runback_replay.models.endpoint import Endpoint, wait_before_retry, worth_retrying
from runback_replay.models.metering import Caller, MeteredCall
from runback_replay.models.settings import Limits, ModelSettings

_PATHS: dict[Api, str] = {
    "chat": "chat/completions",
    "responses": "responses",
    "anthropic": "messages",
    "embeddings": "embeddings",
}
_CONNECT_SECONDS = 10.0
_ERROR_LENGTH = 300


@dataclass(frozen=True, slots=True)
class Response:
    """What came back, as bytes and decoded. `status` is None when nothing did, and `reply.error` says why."""

    status: int | None
    reply: Reply
    body: bytes = b""
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    connected: bool = True


class ModelError(Exception):
    """A call failed for good. That is an outage, and costs one trial its verdict, not the run."""

    def __init__(self, caller: Caller, response: Response, attempts: int) -> None:
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        super().__init__(f"the {caller}'s model failed{tries}: {_describe(response)}")
        self.response = response


class ModelClient:
    """Sends calls with retries, within the limits. `RunbackError` means that no other call could succeed."""

    def __init__(self, limits: Limits | None = None, *, spent: float = 0.0) -> None:
        self._limits = limits or Limits()
        self._budget = Budget(self._limits.max_cost, spent)
        self._endpoints: defaultdict[str, Endpoint] = defaultdict(lambda: Endpoint(self._limits.rate))
        self._transports: dict[str, AiohttpTransport] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def ask(
        self,
        settings: ModelSettings,
        request: Request,
        *,
        caller: Caller,
        meter: Callable[[MeteredCall], None] | None = None,
    ) -> Reply:
        """Call with the model and parameters of `settings` laid over those of `request`."""
        parameters = request.parameters | settings.parameters
        request = replace(
            request,
            model=settings.model or request.model,
            parameters={name: value for name, value in parameters.items() if value is not None},
        )
        if request.model is None:
            raise RunbackError(f"No model is known for the {caller}. Name one with --model.")
        body = jsontext.dumps(encode_request(request)).encode()
        response = await self.send(settings, request.api, request.model, body, caller=caller, meter=meter)
        return response.reply

    async def send(
        self,
        settings: ModelSettings,
        api: Api,
        model: str | None,
        body: bytes,
        *,
        caller: Caller,
        meter: Callable[[MeteredCall], None] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Send a ready-made body, streamed or not, and give the whole response. `meter` sees each attempt.

        `headers`, in lower case, go over our own, the key's included.
        """
        endpoint = self._endpoints[settings.base_url]
        key = settings.key()
        request = httpx.Request(
            "POST",
            _model_url(settings.base_url, api),
            content=body,
            headers={**_headers(api, key), **(headers or {})},
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )
        for attempt in itertools.count():
            await endpoint.pace()
            self._budget.admit(settings, model)
            started, clock = datetime.now(UTC), time.perf_counter()
            response = await self._attempt(settings.base_url, request, api, key)
            reply = response.reply
            cost = _cost(settings, model, response)
            if meter:
                meter(_metered(caller, attempt, api, model, response, started, clock, cost))
            endpoint.reached |= response.connected
            if reply.error is None:
                endpoint.succeeded(model)
                self._budget.charge(model, cost)
                return response
            self._budget.charge(model, cost or 0.0)
            _stop_if_hopeless(endpoint, settings, model, caller, response, attempt)
            if not worth_retrying(response.status):
                break
            wait = wait_before_retry(attempt, response.headers)
            if wait is None or attempt >= endpoint.retries(self._limits.retries):
                _stop_if_hopeless(endpoint, settings, model, caller, response, attempt + 1)
                endpoint.gave_up()
                break
            await asyncio.sleep(wait)
        raise ModelError(caller, response, attempt + 1)

    async def forward(
        self,
        settings: ModelSettings,
        route: str,
        body: bytes,
        headers: Mapping[str, str],
        meter: Callable[[MeteredCall], None] | None,
    ) -> Response:
        """An agent's request that generates nothing and is free. `route` is like `POST moderations`."""
        method, _, target = route.partition(" ")
        key = settings.key()
        sent = {**_headers(settings.api, key), **headers}
        request = httpx.Request(method, _url(settings.base_url, target), content=body, headers=sent)
        for attempt in itertools.count():
            started, clock = datetime.now(UTC), time.perf_counter()
            response = await self._attempt(settings.base_url, request, None, key)
            if meter:
                meter(_metered("agent", attempt, None, None, response, started, clock, 0.0))
            if response.reply.error is None:
                return response
            wait = wait_before_retry(attempt, response.headers)
            if not worth_retrying(response.status) or wait is None or attempt >= self._limits.retries:
                break
            await asyncio.sleep(wait)
        raise ModelError("agent", response, attempt + 1)

    async def _attempt(
        self, base_url: str, request: httpx.Request, api: Api | None, key: str | None
    ) -> Response:
        try:
            async with asyncio.timeout(self._limits.timeout):
                # The transport is used bare: a client's cookies, redirects and hooks are all unwanted.
                raw = await self._transport(base_url).handle_async_request(request)
                try:
                    body = await raw.aread()
                finally:
                    await raw.aclose()
        except TimeoutError:
            return Response(None, Reply(error=f"no answer within {self._limits.timeout:g} s"))
        except (httpx.HTTPError, aiohttp.ClientError) as error:
            cause = error.__cause__
            refused = isinstance(cause, (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError))
            reason = cause.strerror if isinstance(cause, aiohttp.ClientConnectorError) else None
            problem = _without_key(reason or str(error) or type(error).__name__, key)
            return Response(None, Reply(error=problem), connected=not refused)
        reply = _decode(api, raw, body)
        if reply.error is not None:
            reply = replace(reply, error=_without_key(reply.error, key))
        return Response(raw.status_code, reply, body, raw.headers)

    def _transport(self, base_url: str) -> AiohttpTransport:
        if base_url not in self._transports:
            parts = urlsplit(base_url)
            local = parts.hostname in ("localhost", "127.0.0.1", "::1")
            direct = local or urllib.request.proxy_bypass(parts.hostname or "")
            proxy = None if direct else urllib.request.getproxies().get(parts.scheme)
            self._transports[base_url] = AiohttpTransport(
                limits=httpx.Limits(max_connections=None), proxy=httpx.Proxy(proxy) if proxy else None
            )
        return self._transports[base_url]


@cache
def _model_url(base_url: str, api: Api) -> httpx.URL:
    return _url(base_url, _PATHS[api])


def _url(base_url: str, target: str) -> httpx.URL:
    parts, (path, _, query) = urlsplit(base_url), target.partition("?")
    query = "&".join(filter(None, (parts.query, query)))
    return httpx.URL(parts._replace(path=f"{parts.path.rstrip('/')}/{path}", query=query).geturl())


def _headers(api: Api, key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json", "user-agent": "runback", "x-runback-replay": "1"}
    if api == "anthropic":
        return headers | {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return headers | ({"authorization": f"Bearer {key}"} if key else {})


def _decode(api: Api | None, raw: httpx.Response, body: bytes) -> Reply:
    """The reply, with `error` set whenever it is of no use. Without an `api`, only an error is read."""
    if api is None and raw.is_success:
        return Reply()
    try:
        reply = decode_reply(api or "chat", raw.status_code, raw.headers.get("content-type", ""), body)
    except ValueError as error:
        problem = f"the answer is not a model's reply: {error}"
        return Reply(error=problem if raw.is_success else raw.reason_phrase or "no reason given")
    if reply.error is not None:
        return reply
    if not raw.is_success:
        return replace(reply, error=raw.reason_phrase or "no reason given")
    if not reply.complete:
        return replace(reply, error="the reply was cut short")
    if not reply.choices and api != "embeddings":
        return replace(reply, error="the reply holds no message")
    return reply


def _metered(
    caller: Caller,
    attempt: int,
    api: Api | None,
    model: str | None,
    response: Response,
    started: datetime,
    clock: float,
    cost: float | None,
) -> MeteredCall:
    reply = response.reply
    return MeteredCall(
        id=uuid.uuid4().hex,
        caller=caller,
        retry=attempt > 0,
        api=api,
        model=reply.model or model,
        status=response.status,
        error=reply.error,
        started=started,
        duration=time.perf_counter() - clock,
        response_id=reply.id,
        usage=reply.usage,
        cost=cost,
    )


def _cost(settings: ModelSettings, model: str | None, response: Response) -> float | None:
    """A call that was turned away is free. One that timed out may have been billed: its cost is unknown."""
    if not response.connected or (response.status or 0) >= 300:
        return 0.0
    usage = response.reply.usage
    cost = cost_of(settings, response.reply.model or model, usage)
    return cost_of(settings, model, usage) if cost is None else cost


def _stop_if_hopeless(
    endpoint: Endpoint,
    settings: ModelSettings,
    model: str | None,
    caller: Caller,
    response: Response,
    tries: int,
) -> None:
    where = f"the {caller}'s model {model} at {settings.base_url}"
    if not endpoint.reached and tries > 0:
        raise RunbackError(f"Cannot reach {where}: {_describe(response)}. Is it running, and the URL right?")
    if response.status and endpoint.hopeless(model, response.status, response.body.decode(errors="replace")):
        if response.status in (400, 401, 403):
            state = "Check the key in" if settings.key() else "No key was sent: set"
            advice = f"{state} {settings.key_variable}."
        elif response.status in (402, 429):
            advice = "The account has no credit left."
        else:
            advice = "Check the model's name, and that the URL ends in its version, such as /v1."
        raise RunbackError(f"Cannot use {where}: {_describe(response)}. {advice}")


def _describe(response: Response) -> str:
    problem = (response.reply.error or "").rstrip(".")
    named = response.status is None or problem.startswith(f"HTTP {response.status}")
    return problem if named else f"HTTP {response.status}, {problem}"


def _without_key(text: str, key: str | None) -> str:
    """Servers quote the key that they refuse. A placeholder such as `x` is no secret, and in many words."""
    if key and len(key) >= 6:
        text = text.replace(key, "[key]")
    return " ".join(text.split())[:_ERROR_LENGTH]
