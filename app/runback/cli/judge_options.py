"""The options that name a judge for natural-language assertions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.run_options import model_settings
from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from runback_replay.models.settings import ModelSettings

JudgeModel = Annotated[
    str | None,
    typer.Option("--judge-model", metavar="NAME", help="The model that answers natural-language assertions."),
]
JudgeBaseUrl = Annotated[
    str | None, typer.Option("--judge-base-url", metavar="URL", help="By default, the agent's.")
]
JudgeKeyEnv = Annotated[
    str | None,
    typer.Option(
        "--judge-key-env", metavar="NAME", help="By default, the agent's if the endpoint is the same."
    ),
]
JudgeParams = Annotated[
    list[str] | None, typer.Option("--judge-param", metavar="NAME=VALUE", help="As --param.")
]
JudgePrice = Annotated[str | None, typer.Option("--judge-price", metavar="IN,OUT", help="As --price.")]


def judge_settings(
    model: str | None,
    base_url: str | None,
    key_env: str | None,
    params: Sequence[str] | None,
    price: str | None,
    *,
    beside: "ModelSettings | None",
) -> "ModelSettings | None":
    """There is no default judge: an agent's model should not mark its own work unasked."""
    if model is None:
        if base_url or key_env or params or price:
            raise RunbackError("The judge's settings need a judge. Name one with --judge-model.")
        return None
    settings = model_settings(model, base_url, key_env, params, price, beside=beside)
    settings.key()
    return settings
