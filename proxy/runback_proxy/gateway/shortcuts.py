"""The forwarder of `serve --shortcuts`, which answers a call itself where a rule can.

No other proxy imports this. Whatever is in doubt is forwarded, and the recorder does the shadow's work.
"""

import logging
import time
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace
from starlette.types import Message, Send

from runback_proxy import jsontext
from runback_proxy.exchange import Exchange
from runback_proxy.gateway.capture import Capture, Ending
from runback_proxy.gateway.client import DisconnectWatch
from runback_proxy.gateway.forwarder import Forwarder
from runback_proxy.gateway.routing import KEY_HEADERS, REPLAY, Route
from runback_proxy.messages import Api, Opaque, Request
from runback_proxy.shortcuts import control, serving
from runback_proxy.shortcuts.breaker import Breaker
from runback_proxy.shortcuts.live import InForce, LiveRules
from runback_proxy.spool.counters import Counters
from runback_proxy.wire import codec
from runback_proxy.wire.compression import decompress

T = TypeVar("T")

_log = logging.getLogger(__name__)
_KEY_HEADERS = {name.decode() for name in KEY_HEADERS}
_REFUSALS = (401, 402, 403)
_TRUST_SECONDS = 600
_DEADLINE_SECONDS = 0.2
_REMEMBERED = 4096
_MOST_CAUSES = 20
# Servers and load balancers limit the size of headers.
_LONGEST_HEADER = 1000


class _Answer(NamedTuple):
    rules: tuple[str, ...]
    content_type: bytes
    body: bytes


class _AnsweredCall(Capture):
    rules: tuple[str, ...] = ()

    def _exchange(self, ending: Ending) -> Exchange:
        return replace(super()._exchange(ending), shortcut=self.rules)


class ShortcutForwarder(Forwarder):
    """It is reached only by a request that has passed the proxy's own checks."""

    def __init__(self, *forwarding: Any, rules: LiveRules, share: float, counters: Counters) -> None:
        super().__init__(*forwarding)
        self._rules = rules
        self._share = share
        self._counters = counters
        self._breaker = Breaker(counters, "Deciding on a shortcut", _DEADLINE_SECONDS)
        # By a hash of the caller's key: when the upstream last accepted it, or None if it has refused it.
        self._accepted: dict[int, float | None] = {}
        # By a hash of the key, the SDK and the tools: what that agent was seen to do with its history.
        self._habits: dict[int, set[str]] = {}
        self._causes: set[str] = set()

    async def _forward(
        self, method: str, route: Route, body: bytes, watch: DisconnectWatch, send: Send
    ) -> None:
        api = codec.api_of(route.path) if method == "POST" and REPLAY not in route.labels else None
        if api is None or not codec.APIS[api].converses:
            await super()._forward(method, route, body, watch, send)
            return
        caller = hash((route.upstream.url, route.query, *(h for h in route.headers if h[0] in _KEY_HEADERS)))
        now, capture = self._rules.now, _AnsweredCall(self._handover, api, route, body)
        if len(body) <= serving.MOST_BYTES and not self._counters.total("shortcuts_halted"):
            answer = self._breaker.run(now.shortcuts, lambda: self._answer(now, api, route, body, caller))
            if answer:
                await _send_answer(answer, capture, send)
                return

        async def noting_status(message: Message) -> None:
            if (status := message.get("status")) and (status == 200 or status in _REFUSALS):
                _remember(self._accepted, caller, time.monotonic() if status == 200 else None)
            await send(message)

        await super()._forward(method, route, body, watch, noting_status)

    def _answer(self, now: InForce, api: Api, route: Route, body: bytes, caller: int) -> _Answer | None:
        if not any(rule.enabled for rule in now.shortcuts.rules.values()):
            return None
        headers = dict(route.headers)
        try:
            plain = decompress(body, headers.get("content-encoding"), serving.MOST_BYTES)
            request = codec.decode_request(api, plain)
        except ValueError:
            return None  # The upstream says what is wrong with it.
        habits = self._habits_of(request, hash((caller, headers.get("user-agent"))))
        decision, cause = serving.decide(
            now.shortcuts,
            request,
            host=urlsplit(route.upstream.origin).hostname or "",
            resends=True,
            without=now.stopped,
        )
        if decision is not None:
            if habits is not None and (
                "chains" in habits or serving.follower(decision.message) not in habits
            ):
                cause = serving.MAY_CHAIN
            cause = cause or self._doubt_about(caller, route)
        if cause:
            self._hold_back(cause)
        if cause or decision is None:
            return None
        if control.is_control(
            now.shortcuts, request, decision, self._share, route.labels.get("conversation")
        ):
            self._counters.add("shortcut_controls")
            return None
        reply = serving.reply_of(decision, request)
        if request.stream:
            return _Answer(decision.rules, b"text/event-stream", b"".join(codec.encode_stream(api, reply)))
        return _Answer(
            decision.rules, b"application/json", jsontext.dumps(codec.encode_reply(api, reply)).encode()
        )

    def _habits_of(self, request: Request, client: int) -> set[str] | None:
        """After which roles this agent has resent its history, and whether it ever chained on an id.

        None where the provider keeps nothing to chain on.
        """
        if not codec.APIS[request.api].keeps_history or request.parameters.get("store") is False:
            return None
        agent = hash((client, *(tool.name for tool in request.tools)))
        habits = self._habits.get(agent, set())
        replies = [message for message in request.messages if message.role == "assistant"]
        refers = any(isinstance(part, Opaque) for reply in replies for part in reply.parts)
        if request.previous_response_id or request.provider_conversation or refers:
            habits.add("chains")
        elif replies:
            habits.add(request.messages[-1].role)
        _remember(self._habits, agent, habits)
        return habits

    def _doubt_about(self, caller: int, route: Route) -> str | None:
        """Only the upstream can check a caller's own key, and it does not see a call that a rule answers."""
        accepted = self._accepted.get(caller, float("-inf"))
        if accepted is None:
            return "the upstream has refused the caller's key"
        is_known = self._access.loopback or (self._access.token and route.upstream.holds_key)
        if not is_known and time.monotonic() - accepted > _TRUST_SECONDS:
            return "the upstream has not accepted the caller's key lately"
        return None

    def _hold_back(self, cause: str) -> None:
        self._counters.add("shortcuts_held_back")
        if cause not in self._causes and len(self._causes) < _MOST_CAUSES:
            self._causes.add(cause)
            _log.info("A rule had a reply, but the model was called: %s. This is logged once.", cause)


async def _send_answer(answer: _Answer, capture: _AnsweredCall, send: Send) -> None:
    named = ",".join(answer.rules)
    if len(named) > _LONGEST_HEADER:
        named = named[:_LONGEST_HEADER].rpartition(",")[0]
    headers = [
        (b"content-type", answer.content_type),
        (b"content-length", b"%d" % len(answer.body)),
        (b"x-runback-shortcut", named.encode()),
    ]
    capture.rules = answer.rules
    capture.start(200, headers)
    capture.add(answer.body)
    capture.finish("complete")
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": answer.body})


def _remember(memory: dict[int, T], key: int, value: T) -> None:
    """Forgets what has gone unused for longest."""
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]
