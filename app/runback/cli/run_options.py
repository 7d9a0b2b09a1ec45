"""The options of commands that call models and run trials."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from runback_proxy.messages import Api, Verbatim
    from runback_replay.models.settings import Limits, ModelSettings, Price


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0")
    return value


def _text(flag: str, metavar: str, explanation: str) -> object:
    return typer.Option(flag, metavar=metavar, help=explanation)


def _amount(flag: str, metavar: str, explanation: str) -> object:
    return typer.Option(flag, metavar=metavar, help=explanation, callback=_positive)


ApiName = Literal["chat", "responses", "anthropic"]

Model = Annotated[str | None, _text("--model", "NAME", "The agent's model. By default, the recorded one.")]
BaseUrl = Annotated[str | None, _text("--base-url", "URL", "Its endpoint. By default, $OPENAI_BASE_URL.")]
ModelApi = Annotated[
    ApiName | None,
    typer.Option("--api", case_sensitive=False, help="The API that it speaks. By default, the recorded one."),
]
KeyEnv = Annotated[
    str | None,
    _text("--key-env", "NAME", "The variable that holds its key. By default, the API's usual one."),
]
Headers = Annotated[
    list[str] | None,
    _text("--header", "'NAME: VALUE'", "A header for its calls. ${NAME} is a variable's value."),
]
Params = Annotated[
    list[str] | None, _text("--param", "NAME=VALUE", "A generation parameter; null drops a recorded one.")
]
ModelPrice = Annotated[str | None, _text("--price", "IN,OUT", "Dollars per million tokens, over [prices].")]

Customer = Annotated[
    Literal["llm", "react", "verify", "reflection", "script", "human"] | None,
    typer.Option("--customer", case_sensitive=False, help="Who plays the customer. By default, llm."),
]
CustomerModel = Annotated[str | None, _text("--customer-model", "NAME", "By default, the agent's.")]
CustomerBaseUrl = Annotated[str | None, _text("--customer-base-url", "URL", "By default, the agent's.")]
CustomerKeyEnv = Annotated[
    str | None, _text("--customer-key-env", "NAME", "By default, the agent's if the endpoint is the same.")
]
CustomerParams = Annotated[list[str] | None, _text("--customer-param", "NAME=VALUE", "As --param.")]
CustomerPrice = Annotated[str | None, _text("--customer-price", "IN,OUT", "As --price.")]
Personas = Annotated[
    list[str] | None,
    _text("--persona", "NAME", "terse, impatient, vague or recorded. Trials take them in turn."),
]

Trials = Annotated[
    int | None,
    typer.Option(
        "--trials", "-k", min=1, max=10_000, metavar="K", help="Trials per scenario. By default, 4."
    ),
]
Scenarios = Annotated[
    list[str] | None, _text("--scenario", "PATTERN", "Only scenarios whose id, job, task or tag matches.")
]
Seed = Annotated[int | None, _text("--seed", "N", "Send the models a seed for each trial, derived from N.")]
MaxSteps = Annotated[
    int | None,
    typer.Option("--max-steps", min=1, metavar="N", help="Fail a trial after N replies and customer turns."),
]
TrialTimeout = Annotated[
    float | None, _amount("--trial-timeout", "SECONDS", "The time that a trial may take.")
]

Concurrency = Annotated[
    int | None, typer.Option("--concurrency", min=1, metavar="N", help="Trials at once. By default, 8.")
]
Rate = Annotated[float | None, _amount("--rate", "N", "At most N calls a minute to each endpoint.")]
Retries = Annotated[
    int | None, typer.Option("--retries", min=0, metavar="N", help="Retries of a failed call. By default, 8.")
]
Timeout = Annotated[
    float | None, _amount("--timeout", "SECONDS", "The time that a call may take. By default, 300.")
]
MaxCost = Annotated[float | None, _amount("--max-cost", "DOLLARS", "Stop the run once it has spent this.")]


def model_settings(
    model: str | None,
    base_url: str | None,
    key_env: str | None = None,
    params: "Sequence[str] | None" = None,
    price: str | None = None,
    *,
    api: "Api | None" = None,
    headers: "Sequence[str] | None" = None,
    beside: "ModelSettings | None" = None,
    config: Path | None = None,
) -> "ModelSettings":
    """`beside` is the agent's model, from which a customer or a judge takes what it was not given."""
    from runback_proxy.pricing import read_prices
    from runback_replay.models.settings import ModelSettings, find_base_url

    url = find_base_url(base_url or (beside.base_url if beside else None))
    rates = _price(price) if price else None
    sent, recorded_api = headers_of(headers or ()), api is None and beside is None
    if beside and url.rstrip("/") == beside.base_url.rstrip("/"):
        sent, recorded_api = beside.headers | sent, api is None and beside.recorded_api
        url, api, key_env = beside.base_url, api or beside.api, key_env or beside.key_env
        rates = rates or (beside.price if model in (None, beside.model) else None)
    return ModelSettings(
        base_url=url,
        model=model or (beside.model if beside else None),
        api=api or "chat",
        key_env=key_env,
        parameters=_parameters(params or ()),
        headers=sent,
        recorded_api=recorded_api,
        price=rates,
        prices=beside.prices if beside else read_prices(config),
    )


LIMITS = ("concurrency", "rate", "retries", "timeout", "max_cost")


def limits_of(base: "Limits", **given: float | None) -> "Limits":
    from msgspec.structs import replace

    return replace(base, **{name: value for name, value in given.items() if value is not None})


def read_prompt(path: Path) -> str:
    from runback_proxy.textfile import read_text

    text = read_text(path)
    if not text.strip():
        raise RunbackError(f"{path} is empty, and --prompt takes the text of the agent's new prompt.")
    return text


def refuse_changes(context: typer.Context, open_to_a_resume: set[str]) -> None:
    for option in context.command.params:
        value = context.params[str(option.name)]
        if option.name not in open_to_a_resume and value is not False and value not in (None, (), []):
            raise RunbackError(
                f"A resumed run keeps its settings, so drop {option.opts[0]}. "
                "Only --concurrency, --rate, --retries, --timeout and --max-cost can change."
            )


def _parameters(pairs: "Sequence[str]") -> "Verbatim":
    from runback_proxy import jsontext

    parameters = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not name or not equals:
            raise RunbackError(f"A parameter is written NAME=VALUE, as in temperature=0, not {pair!r}.")
        if name.lower().replace("-", "_") in ("api_key", "key", "authorization"):
            raise RunbackError("Parameters are stored with the run. Put the key in an environment variable.")
        if name in ("model", "messages", "input", "tools", "stream"):
            raise RunbackError(f"{name} is not a generation parameter: Runback sets it.")
        parameters[name] = jsontext.parse_or_text(value)
    return parameters


def headers_of(lines: "Sequence[str]") -> dict[str, str]:
    """A line with no separator is left as a name, which `ModelSettings` refuses without repeating it."""
    pairs = (re.split(r"[:=]", line, maxsplit=1) for line in lines)
    return {pair[0].strip().lower() if pair[1:] else "": pair[-1].strip() for pair in pairs}


def _price(text: str) -> "Price":
    from runback_replay.models.settings import Price

    try:
        rates = [float(part.strip().lstrip("$")) for part in text.split(",")]
    except ValueError:
        rates = []
    if len(rates) != 2 or not all(0 <= rate < math.inf for rate in rates):
        raise RunbackError(
            f"A price is dollars per million input and output tokens, as in 2.5,10, not {text!r}."
        )
    return Price(rates[0], rates[1])
