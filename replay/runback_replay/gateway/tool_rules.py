"""Which tools a request may offer, and how its `tool_choice` changes once a tool has been used."""

from collections.abc import Iterator

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Request, Verbatim
from runback_proxy.wire.fields import without
from runback_replay.agents.settings import RealAgentSettings

# What a provider runs on its own machines, where it cannot change a team's systems.
_HARMLESS = (
    *("web_search", "google_search", "file_search", "tool_search"),
    *("code_interpreter", "code_execution", "image_generation"),
)


def refuse_unsafe_tools(request: Request, agent: RealAgentSettings) -> None:
    for name, danger in _beyond_the_gateway(request):
        if not agent.is_live(name):
            raise RunbackError(
                f"The agent offers its model {name}, {danger}, so it could reach production. The call was "
                f"not sent. Take it out for the replay, or allow it with --live {name}."
            )


def require_live_control_tools(request: Request, agent: RealAgentSettings) -> None:
    """Sandboxed, a framework's own tools would fail every trial, and nothing would say why."""
    for tool in request.tools:
        steers = tool.name.startswith("final_result") or tool.description.startswith("Handoff to the ")
        if steers and not agent.is_live(tool.name):
            raise RunbackError(
                f"{tool.name} is how the agent's framework hands off or gives structured output, so no "
                f"world can answer it. Let it through with --live {tool.name}."
            )


def _beyond_the_gateway(request: Request) -> Iterator[tuple[str, str]]:
    for tool in request.tools:
        kind = str((tool.raw or {}).get("type") or "function")
        if tool.provider_run and not kind.startswith(_HARMLESS):
            yield tool.name, f"which the provider runs itself ({kind})"
        elif not tool.provider_run and tool.api == "responses" and kind not in ("function", "custom"):
            yield tool.name, "a built-in tool that no world can answer"
    servers = request.parameters.get("mcp_servers")
    for server in servers if isinstance(servers, list) else ():
        name = server.get("name") if isinstance(server, dict) else None
        yield str(name or "mcp_servers"), "an MCP server that the provider calls itself"
    if request.api == "responses" and request.parameters.get("prompt"):
        yield "prompt", "a stored prompt whose tools only the provider can see"


def unforced(request: Request, agent: RealAgentSettings) -> Verbatim:
    """The parameters for asking again after a hidden turn. A model that must call a tool would never stop."""
    parameters = request.parameters
    if isinstance(parameters.get("function_call"), dict):
        parameters = without(parameters, {"function_call"})
    choice = parameters.get("tool_choice")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind in (None, "auto", "none"):
        return parameters
    # Structured output ends with a call to a live tool, and is asked for in this way.
    if kind in ("required", "any") and any(agent.is_live(tool.name) for tool in request.tools):
        return parameters
    if isinstance(choice, dict) and request.api == "anthropic":
        free: object = without(choice, {"name"}) | {"type": "auto"}
    elif isinstance(choice, dict) and kind == "allowed_tools":
        nested = choice.get("allowed_tools")
        free = choice | ({kind: nested | {"mode": "auto"}} if isinstance(nested, dict) else {"mode": "auto"})
    else:
        free = "auto"
    return parameters | {"tool_choice": free}
