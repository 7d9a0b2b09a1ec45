"""Replaying a real agent against a model whose replies the test writes."""

import inspect
import itertools
import json
import os
from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web

from runback_proxy.messages import Message, Reply, ToolCall, Usage
from runback_proxy.traffic import pair_actions
from runback_proxy.wire import codec
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.sandbox.addresses import WORLD_VARIABLE
from runback_replay.specs.run_settings import CustomerSettings, RealAgentSettings, RunSettings, SuiteSource
from tests.support.bike_hire import ASK_CONSENT, ASK_ID, DONE
from tests.support.proxy import wait_for
from tests.support.replaying import replay
from tests.support.strict_provider import serving_strictly

RENTAL = {"rental_id": "R1001"}
# Where a test's own function is put, so that it can be named as a user would name theirs.
agents = SimpleNamespace()
_numbers = itertools.count()


def say(text):
    return Message.of("assistant", text)


def call(name, arguments=RENTAL):
    return ToolCall(f"call_{next(_numbers)}", name, json.dumps(arguments))


def use(*parts):
    return Message("assistant", parts)


def used(request):
    return [action.call.name for action in pair_actions(request.messages) if action.result]


def cancelling(request):
    """The bike-hire agent's model, in any API. Without the hidden turns, it would repeat its actions."""
    said = [message.text for message in request.messages if message.role == "user"]
    if "R1001" not in " ".join(said):
        return say(ASK_ID)
    if "get_rental" not in used(request):
        return use(call("get_rental"))
    if not any("yes" in words.lower() for words in said):
        return say(ASK_CONSENT)
    return say(DONE) if "cancel_rental" in used(request) else use(call("cancel_rental"))


@contextmanager
def provider(model=cancelling):
    """`model(request)` gives a message, several, or a response. It can hold the history."""
    seen = SimpleNamespace(requests=[], bodies=[], headers=[], other=[])
    held = {}

    async def handle(http):
        api = codec.api_of(http.path)
        if api is None:
            seen.other.append(http.path)
            return web.json_response({"id": "conv_1", "results": [{"flagged": False}]})
        request = codec.decode_request(api, await http.read())
        seen.bodies.append(await http.json())
        seen.headers.append(http.headers)
        if api == "embeddings":
            seen.requests.append(request)
            usage = {"prompt_tokens": 3, "total_tokens": 3}
            return web.json_response({"data": [{"embedding": [0.5], "index": 0}], "usage": usage})
        earlier = held.get(request.previous_response_id or request.provider_conversation, ())
        request = type(request)(api, request.model, (*earlier, *request.messages), *_rest(request))
        seen.requests.append(request)
        answer = model(request)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, web.Response):
            return answer
        choices = (answer,) if isinstance(answer, Message) else tuple(answer)
        reply = Reply(choices, f"resp_{next(_numbers)}", request.model, usage=Usage(10, 2))
        held[request.provider_conversation or reply.id] = (*request.messages, choices[0])
        if request.stream:
            events = b"".join(codec.encode_stream(api, reply))
            return web.Response(body=events, content_type="text/event-stream")
        return web.json_response(codec.encode_reply(api, reply))

    with serving_strictly(handle) as url:
        seen.url = f"{url}/v1"
        yield seen


def _rest(request):
    return request.tools, request.parameters, request.stream, None, request.provider_conversation


def named(function):
    name = f"agent_{next(_numbers)}"
    setattr(agents, name, function)
    return f"{__name__}:agents.{name}"


def real_settings(suite, url, agent, *, form="python", upstream=None, run=None, limits=None, **options):
    entry = agent if isinstance(agent, str) else named(agent)
    model = ModelSettings(base_url=url, **upstream or {})
    return RunSettings(
        source=SuiteSource(str(suite)),
        agent=RealAgentSettings(form=form, entry=entry, model=model, **options),
        customer=CustomerSettings(strategy="script"),
        limits=limits or Limits(retries=0, concurrency=20),
        **{"trials": 1, **(run or {})},
    )


async def replay_agent(store, suite, agent, model=cancelling, **options):
    """Gives `.results`, what was `.seen`, and the first trial's `.grade`, `.transcript` and `.actions`."""
    with provider(model) as seen:
        try:
            results = await replay(store, real_settings(suite, seen.url, agent, **options))
        finally:
            # The thread of an agent that was cut off keeps the replay's environment until it ends.
            wait_for(lambda: WORLD_VARIABLE not in os.environ)
    first = RunRepository(store).trial(results.run, results.trials[0].scenario, results.trials[0].number)
    return SimpleNamespace(
        results=results,
        seen=seen,
        grade=first.summary.grade,
        transcript=first.transcript,
        actions=[step.tool for step in first.transcript.steps],
    )
