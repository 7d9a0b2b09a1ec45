"""The repair desk as an MCP server: over stdio, or over HTTP on the port that is given."""

import os
import sys

import repair_desk
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("repair desk", log_level="ERROR")
states = {}


def _answer(context, tool, **arguments):
    text = repair_desk.answer(states[context.request_context.meta["runback/trial"]], tool, arguments)
    if text.startswith("Error"):
        raise ToolError(text)
    return text


@server.tool()
def runback_reset(trial: str) -> dict:
    states[trial] = repair_desk.reset(None)
    return {"isolated": True}


@server.tool()
def runback_snapshot(trial: str) -> dict:
    return states[trial]


@server.tool()
def get_device(serial: str, context: Context) -> str:
    return _answer(context, "get_device", serial=serial)


@server.tool()
def book_repair(serial: str, speed: str, note: str, context: Context) -> str:
    return _answer(context, "book_repair", serial=serial, speed=speed, note=note)


@server.tool()
def send_receipt(serial: str) -> str:
    if serial == "die":
        os._exit(1)
    raise OSError("the printer is on fire")


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
