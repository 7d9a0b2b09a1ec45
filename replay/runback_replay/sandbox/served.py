"""The trial's world over HTTP, for an agent that runs its own tools."""

import msgspec
from aiohttp import web

from runback_proxy import jsontext
from runback_proxy.messages import ToolSpec, Verbatim
from runback_replay.sandbox.session import RefusedCall, SandboxSession


class _Call(msgspec.Struct):
    """A tool call that the agent posts to the served world.

    `defaults` names the arguments that the caller may have filled in by itself.
    """

    tool: str
    arguments: Verbatim = {}
    defaults: tuple[str, ...] = ()


def list_tools(session: SandboxSession) -> list[ToolSpec]:
    """An agent that takes its tools from here calls them here, so their calls may be handed to it."""
    tools = [tool for tool in session.trial.setup.tools if not tool.provider_run]
    session.declared.update(tool.name for tool in tools)
    return tools


async def serve_world(session: SandboxSession, http: web.Request, path: str) -> web.Response:
    collection, _, name = path.partition("/")
    match (http.method, collection, bool(name)):
        case ("GET", "tools", False):
            return web.json_response([_described(tool) for tool in list_tools(session)], dumps=jsontext.dumps)
        case ("PUT", "tools", False):
            names = jsontext.parse_or_text(await http.text())
            if not isinstance(names, list):
                raise RefusedCall("The body must be a JSON list of the tools that use this world.", 400)
            session.declared.update(map(str, names))
            return web.Response(status=204)
        case ("GET", "tools", True):
            tool = session.actions.tools.get(name) or ToolSpec(name)
            return web.json_response(_described(tool), dumps=jsontext.dumps)
        case ("POST", "call", False):
            try:
                call = msgspec.convert(jsontext.loads(await http.read()), _Call)
            except ValueError as error:
                shape = '{"tool": NAME, "arguments": {...}}'
                raise RefusedCall(f"The body must be {shape}: {error}", 400) from None
            answer = await session.tool_call(call.tool, call.arguments, call.defaults)
            body = {"result": answer.content, "refused": answer.refused, "source": answer.source}
            return web.json_response(body, dumps=jsontext.dumps)
    raise RefusedCall("The world answers GET /tools and POST /call.", 404)


def _described(tool: ToolSpec) -> dict[str, object]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
