"""The options that choose a world, for commands that run or grade trials."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from runback_replay.models.settings import ModelSettings
    from runback_replay.specs.world_settings import WorldSettings

World = Annotated[
    str | None,
    typer.Option(
        "--world",
        metavar="BACKEND",
        help="A test backend: FILE.py, a module, a URL, mcp:URL or mcp:COMMAND. By default, `learned`.",
    ),
]
Bind = Annotated[
    list[str] | None,
    typer.Option(
        "--bind", metavar="TOOL=FILE.py:NAME", help="Answer one tool of the learned world in Python."
    ),
]
WorldModel = Annotated[
    str | None,
    typer.Option("--world-model", metavar="NAME", help="A model that guesses what the learned world lacks."),
]


def world_settings(
    world: str | None,
    bind: list[str] | None,
    model: str | None = None,
    config: Path | None = None,
    *,
    beside: "ModelSettings | None" = None,
) -> "WorldSettings":
    """The project's settings with the flags laid over them. `beside` is the agent's model."""
    from msgspec.structs import replace

    from runback.cli.run_options import model_settings
    from runback_replay.specs.world_settings import WorldSettings, configured_world

    settings = configured_world(config)
    if world is not None:
        named = WorldSettings(backend=world.strip()).anchored(Path.cwd())
        if named.kind != "learned":
            settings = replace(settings, bind={}, model=None)
        if settings.backend not in (None, named.backend):
            # The token and the database belong to the backend that they were written beside.
            settings = replace(settings, token_env=None, database=None, database_env=None)
        settings = replace(settings, backend=named.backend, folder=named.folder)
    bound = WorldSettings(bind=dict(map(_binding, bind or ()))).anchored(Path.cwd()).bind
    settings = replace(settings, bind=settings.bind | bound)
    if settings.model is not None and beside is not None:
        settings = replace(settings, model=replace(settings.model, prices=beside.prices))
    if model is None:
        return settings
    if settings.model is not None:
        return replace(settings, model=replace(settings.model, model=model))
    return replace(settings, model=model_settings(model, None, beside=beside))


def _binding(text: str) -> tuple[str, str]:
    tool, equals, ref = (part.strip() for part in text.partition("="))
    if not (tool and equals and ref):
        raise RunbackError(f"--bind is written TOOL=CODE, as in get_order=shop.py:get_order, not {text!r}.")
    return tool, ref
