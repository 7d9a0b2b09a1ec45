"""The model calls of an agent in this process, caught as they leave through httpx, which the SDKs use.

A client that was built at import serves every trial, so each of its calls is readdressed to the trial whose
code makes it. A call that is headed for any other model server goes to the gateway too, which stops the run.
"""

import functools
import importlib
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlencode

from runback_proxy.wire.codec import api_of
from runback_replay.agents.guest import bound_address, current_address, turns_under_way
from runback_replay.sandbox.addresses import PREFIX
from runback_replay.trials.trial import current_trial

# Gemini, Bedrock and Ollama, whose own APIs the gateway does not speak.
_OTHER_MODEL_PATHS = re.compile(
    r"(?i):(stream)?generateContent$|/model/.+/(converse|invoke)[\w-]*$|^/api/chat$"
)


@functools.cache
def intercept_model_calls() -> None:
    """It stays in place, since others may wrap the same methods later. Outside a replay it does nothing."""
    for name in filter(find_spec, ("httpx", "httpx2")):
        module = importlib.import_module(name)
        module.Client.send = _readdressing(module.Client.send)
        module.AsyncClient.send = _readdressing_async(module.AsyncClient.send)


def _readdressing(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def wrapper(client: object, request: Any, **options: Any) -> Any:
        _readdress(request)
        return send(client, request, **options)

    return wrapper


def _readdressing_async(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def wrapper(client: object, request: Any, **options: Any) -> Any:
        _readdress(request)
        return await send(client, request, **options)

    return wrapper


def _readdress(request: Any) -> None:
    address, bound, url = current_address(), bound_address(), request.url
    if address is None or (bound is None and current_trial() is not None):
        # No replay, or Runback's own code: a world or a judge.
        return
    if url.host == "127.0.0.1" and url.path.startswith(PREFIX):
        token, _, rest = url.raw_path.decode().removeprefix(PREFIX).partition("/")
        if token == address.token and bound:
            return
        if any(token == turn.token for turn in turns_under_way):
            # Either the URL or the context is another conversation's, and nothing says which.
            if bound not in turns_under_way:
                return
            rest = "crossed"
    elif request.method == "POST" and _is_model_call(request):
        rest = f"elsewhere?{urlencode({'host': url.netloc.decode()})}"
    else:
        return
    request.url = type(url)(f"{address.root}/{rest}")
    request.headers["host"] = request.url.netloc.decode()


def _is_model_call(request: Any) -> bool:
    if _OTHER_MODEL_PATHS.search(request.url.path):
        return True
    try:
        # A team's own services have paths that end in /messages too.
        return api_of(request.url.path) is not None and b'"model"' in request.content
    except RuntimeError:
        # A streamed upload, which no model's SDK makes.
        return False
