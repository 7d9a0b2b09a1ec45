"""The trial's world as an MCP server, over streamable HTTP. It needs no session but the token."""

import asyncio
from collections.abc import MutableMapping
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from runback_replay.sandbox.served import list_tools
from runback_replay.sandbox.session import RefusedCall, SandboxSession


async def serve_mcp(session: SandboxSession, http: web.Request) -> web.Response:
    if http.method != "POST":
        return web.Response(status=405, headers={"allow": "POST"})
    incoming = [{"type": "http.request", "body": await http.read()}]
    sent: list[MutableMapping[str, Any]] = []
    manager = StreamableHTTPSessionManager(_server(session), json_response=True, stateless=True)
    scope = {
        "type": "http",
        "method": "POST",
        "path": http.path,
        "query_string": b"",
        "headers": [(name.lower(), value) for name, value in http.raw_headers],
    }

    async def receive() -> MutableMapping[str, Any]:
        return incoming.pop() if incoming else await asyncio.Future()

    async def send(message: MutableMapping[str, Any]) -> None:
        sent.append(message)

    async with manager.run():
        await manager.handle_request(scope, receive, send)
    start, *pieces = sent
    return web.Response(
        status=start["status"],
        headers=[(name.decode(), value.decode()) for name, value in start["headers"]],
        body=b"".join(piece.get("body", b"") for piece in pieces),
    )


def _server(session: SandboxSession) -> Server[Any]:
    async def on_list_tools(_: object, __: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema={"type": "object"} | (tool.parameters or {}),
            )
            for tool in list_tools(session)
        ]
        return types.ListToolsResult(tools=tools)

    async def on_call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            answer = await session.tool_call(call.name, call.arguments or {})
        except RefusedCall as refusal:
            return types.CallToolResult(content=[types.TextContent(text=str(refusal))], is_error=True)
        # A recorded refusal is text that the model read. As an error, clients would reword it or raise.
        return types.CallToolResult(content=[types.TextContent(text=answer.content)])

    return Server("runback", on_list_tools=on_list_tools, on_call_tool=on_call_tool)
