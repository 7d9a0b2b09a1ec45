"""The options that name a team's own agent."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from runback_replay.models.settings import ModelSettings
    from runback_replay.specs.run_settings import AgentSettings

AgentCode = Annotated[
    str | None,
    typer.Option("--agent", metavar="FILE.py:NAME", help="Your own agent, as a Python callable."),
]
AgentCommand = Annotated[
    str | None, typer.Option("--agent-command", metavar="COMMAND", help="Your own agent, as a command.")
]
AgentUrl = Annotated[
    str | None, typer.Option("--agent-url", metavar="URL", help="Your own agent, as an HTTP endpoint.")
]
Served = Annotated[
    bool, typer.Option("--served", help="Let it run its own tool loop, against the trial's world.")
]
Live = Annotated[
    list[str] | None,
    typer.Option("--live", metavar="TOOL", help="A tool that really runs, such as a hand-off. * matches."),
]
NoGatewayCheck = Annotated[
    bool, typer.Option("--no-gateway-check", help="Take it on trust that its model calls use the gateway.")
]


def agent_settings(
    model: "ModelSettings",
    prompt: str | None = None,
    *,
    python: str | None = None,
    command: str | None = None,
    url: str | None = None,
    served: bool = False,
    live: "Sequence[str] | None" = None,
    check: bool = True,
    folder: Path | None = None,
) -> "AgentSettings":
    """The rebuilt agent, unless a real one is named. `prompt` is text, and paths start from `folder`."""
    from runback_replay.basics.usercode import anchored
    from runback_replay.specs.run_settings import RealAgentSettings, RebuiltAgentSettings

    forms: dict[Literal["python", "command", "http"], str | None] = {
        "python": python,
        "command": command,
        "http": url,
    }
    named = [(form, entry.strip()) for form, entry in forms.items() if entry is not None]
    allowed = tuple(name.strip() for names in live or () for name in names.split(",") if name.strip())
    if not named:
        if served or not check:
            raise RunbackError(
                "--served and --no-gateway-check are for your own agent. "
                "Name it with --agent, --agent-command or --agent-url."
            )
        return RebuiltAgentSettings(model, prompt, live=allowed)
    if len(named) > 1:
        raise RunbackError("Give only one of --agent, --agent-command and --agent-url.")
    if prompt is not None:
        raise RunbackError("--prompt is for the rebuilt agent. Your own agent brings its own prompt.")
    [(form, entry)] = named
    if form == "python" and entry.lower().startswith(("http://", "https://")):
        raise RunbackError("--agent names Python code. For an HTTP endpoint, use --agent-url.")
    return RealAgentSettings(
        form=form,
        entry=anchored(entry, folder) if form == "python" else entry,
        model=model,
        folder=str((folder or Path.cwd()).resolve()) if form == "command" else None,
        served=served,
        live=allowed,
        check=check,
    )
