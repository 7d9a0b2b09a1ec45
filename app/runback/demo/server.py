"""The stand-in, served on loopback as an OpenAI-compatible endpoint."""

import asyncio
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from runback.demo.standin import MODELS, customer_message, next_message
from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Reply, Usage
from runback_proxy.wire import codec
from runback_replay.customers.language import STOP

_CHARACTERS_A_TOKEN = 4


async def answer(request: web.Request) -> web.Response:
    return respond(request.path, await request.read())


def respond(path: str, body: bytes) -> web.Response:
    api = codec.api_of(path)
    try:
        request = codec.decode_request(api, body) if api else None
    except ValueError:
        request = None
    if request is None or request.model not in MODELS:
        problem = f"This is a stand-in. It takes conversations for the models {', '.join(MODELS)}."
        return web.json_response({"error": {"message": problem}}, status=404)
    if request.messages and STOP in request.messages[0].text:
        message = customer_message(request.messages)
    else:
        message = next_message(request.messages, MODELS[request.model], request.parameters.get("seed") or 0)
    usage = Usage(len(body) // _CHARACTERS_A_TOKEN, len(jsontext.dumps(message)) // _CHARACTERS_A_TOKEN)
    reply = Reply((message,), f"standin-{uuid.uuid4().hex}", request.model, usage=usage)
    if request.stream:
        events = b"".join(codec.encode_stream(request.api, reply))
        return web.Response(body=events, content_type="text/event-stream")
    return web.json_response(codec.encode_reply(request.api, reply), dumps=jsontext.dumps)


@contextmanager
def stand_in(port: int = 0) -> Iterator[str]:
    """Serves from a thread of its own, and yields the base URL."""
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RunbackError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0).lower()}."
        ) from None
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener, backlog=2048).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
