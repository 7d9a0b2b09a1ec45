"""Which tools a request may offer, and how its `tool_choice` changes once a tool has been used."""

from collections.abc import Iterator, Sequence

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api, Opaque, Request, ToolResult, Verbatim
from runback_proxy.wire.codec import APIS
from runback_proxy.wire.fields import without
from runback_proxy.wire.parameters import is_forced, setting_in, with_setting
from runback_replay.specs.run_settings import is_live

# What a provider runs on its own machines, where it cannot change a team's systems.
_HARMLESS = (
    *("web_search", "google_search", "file_search", "tool_search"),
    *("code_interpreter", "code_execution", "image_generation"),
)


def refuse_unsafe_tools(request: Request, live: Sequence[str], *, is_rebuilt: bool = False) -> None:
    """Raises if the provider or the agent would run a tool past the trial's world."""
    for name, danger in _beyond_the_gateway(request, is_rebuilt):
        if not is_live(name, live):
            raise RunbackError(
                f"The agent offers its model {name}, {danger}, so it could reach production. The call was "
                f"not sent. Take it out for the replay, or allow it with --live {name}."
            )


def require_live_control_tools(request: Request, live: Sequence[str]) -> None:
    """Sandboxed, a framework's own tools would fail every trial, and nothing would say why."""
    for tool in request.tools:
        steers = tool.name.startswith("final_result") or tool.description.startswith("Handoff to the ")
        if steers and not is_live(tool.name, live):
            raise RunbackError(
                f"{tool.name} is how the agent's framework hands off or gives structured output, so no "
                f"world can answer it. Let it through with --live {tool.name}."
            )


def _beyond_the_gateway(request: Request, is_rebuilt: bool) -> Iterator[tuple[str, str]]:
    for tool in request.tools:
        kind = str((tool.raw or {}).get("type") or "function")
        # A gateway puts its own name in front, as in `openrouter:web_search`.
        if tool.provider_run and not kind.rpartition(":")[2].startswith(_HARMLESS):
            yield tool.name, f"which the provider runs itself ({kind})"
        elif not tool.provider_run and not _is_answerable(tool.api, kind, is_rebuilt):
            yield tool.name, "a built-in tool that no world can answer"
    # In the Responses API, an item of the input can bring tools of its own.
    for part in (part for message in request.messages for part in message.parts):
        added = (part.raw or {}).get("tools") if isinstance(part, (Opaque, ToolResult)) else None
        for each in added if isinstance(added, list) and request.api == part.api else ():
            if isinstance(each, dict) and each.get("type") == "mcp":
                yield str(each.get("server_label") or "mcp"), "an MCP server that the provider calls itself"
    servers = request.parameters.get("mcp_servers")
    for server in servers if isinstance(servers, list) else ():
        name = server.get("name") if isinstance(server, dict) else None
        yield str(name or "mcp_servers"), "an MCP server that the provider calls itself"
    if (prompt := APIS[request.api].stored_prompt) and request.parameters.get(prompt):
        yield prompt, "a stored prompt whose tools only the provider can see"


def _is_answerable(api: Api | None, kind: str, is_rebuilt: bool) -> bool:
    answerable = APIS[api].answerable_tools if api else None
    # The rebuilt agent answers a search for tools as the recorded one did.
    return answerable is None or kind in answerable or (is_rebuilt and kind == "tool_search")


def unforced(request: Request, live: Sequence[str]) -> Verbatim:
    """The parameters for asking again after a hidden turn. A model that must call a tool would never stop."""
    parameters = request.parameters
    if isinstance(parameters.get("function_call"), dict):
        parameters = without(parameters, {"function_call"})
    choice = setting_in(parameters, request.api, "tool_choice")
    if not is_forced(choice, request.api):
        return parameters
    kind = choice.get("type") if isinstance(choice, dict) else choice
    # Structured output ends with a call to a live tool, and is asked for in this way.
    if kind in ("required", "any") and any(is_live(tool.name, live) for tool in request.tools):
        return parameters
    return with_setting(parameters, request.api, "tool_choice", APIS[request.api].free_choice(choice))
