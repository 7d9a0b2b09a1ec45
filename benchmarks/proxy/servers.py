"""The benchmarks' stand-in upstream, and the bare pass-through that Runback is measured against.

python -m benchmarks.proxy.servers PORT upstream SECONDS_BETWEEN_EVENTS
python -m benchmarks.proxy.servers PORT bare UPSTREAM_ORIGIN
"""

import asyncio
import functools
import json
import os
import sys

import aiohttp
import uvicorn

from benchmarks.proxy.traffic import prose
from tests.support.playback import completion, completion_events

_FRAMING = (b"host", b"connection", b"content-length", b"transfer-encoding")


async def read_body(receive):
    chunks = [await receive()]
    while chunks[-1].get("more_body"):
        chunks.append(await receive())
    return b"".join(chunk.get("body", b"") for chunk in chunks)


def upstream(pause):
    """Answers a customer with a tool call, and a tool's result with text."""

    async def app(scope, receive, send):
        body = await read_body(receive)
        if body.rfind(b'"user"') > body.rfind(b'"tool"'):
            function = {"name": "tool_1", "arguments": json.dumps({"id": prose(60)})}
            call = {"id": f"call_{os.urandom(9).hex()}", "type": "function", "function": function}
            message = {"content": None, "tool_calls": [call]}
        else:
            message = {"content": prose(250)}
        if b'"stream": true' in body or b'"stream":true' in body:
            headers = [(b"content-type", b"text/event-stream")]
            chunks = completion_events(message, piece=8)
        else:
            chunks = [json.dumps(completion(message)).encode()]
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(chunks[0]))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for chunk in chunks[:-1]:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(float(pause))
        await send({"type": "http.response.body", "body": chunks[-1]})

    return app


def bare(origin):
    """The least that a streaming proxy on this stack can do."""

    @functools.cache
    def session():
        connector, jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
        return aiohttp.ClientSession(connector=connector, cookie_jar=jar, auto_decompress=False)

    async def app(scope, receive, send):
        body = await read_body(receive)
        headers = [(n.decode(), v.decode()) for n, v in scope["headers"] if n not in _FRAMING]
        url = origin + scope["path"]
        async with session().request(scope["method"], url, headers=headers, data=body) as response:
            relayed = [(n, v) for n, v in response.raw_headers if n.lower() != b"transfer-encoding"]
            await send({"type": "http.response.start", "status": response.status, "headers": relayed})
            more = True
            while more:
                chunk = await response.content.readany()
                more = not response.content.at_eof()
                await send({"type": "http.response.body", "body": chunk, "more_body": more})

    return app


if __name__ == "__main__":
    port, role, argument = sys.argv[1:]
    uvicorn.run(
        {"upstream": upstream, "bare": bare}[role](argument),
        host="127.0.0.1",
        port=int(port),
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=4096,
        timeout_keep_alive=600,
    )
