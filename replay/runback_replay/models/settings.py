"""Which model to call and how hard to press it. These are stored with each run, so they hold no key."""

import re
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api, Verbatim
from runback_replay.variables import own_variable

DEFAULT_KEY_VARIABLES: dict[Api, str] = {"anthropic": "ANTHROPIC_API_KEY"}
_SECRET_QUERY = re.compile(r"key|token|secret|sig|auth|password|^code$", re.IGNORECASE)


class Price(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float


class ModelSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`model` None is the scenario's recorded model. `key_env` names the variable that holds the key.

    `parameters` are spelled as `api` spells them and go over the recorded ones; a null removes one.
    """

    base_url: str
    model: str | None = None
    api: Api = "chat"
    key_env: str | None = None
    parameters: Verbatim = {}
    price: Price | None = None

    def __post_init__(self) -> None:
        _check_url(self.base_url)
        # What was given may be the key itself, so the message does not repeat it.
        if self.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.key_env, re.ASCII):
            raise RunbackError("Give the name of the environment variable that holds the key, not the key.")

    @property
    def key_variable(self) -> str:
        return self.key_env or DEFAULT_KEY_VARIABLES.get(self.api, "OPENAI_API_KEY")

    def key(self) -> str | None:
        """None when the usual variable is unset, as it is for a local server."""
        key = own_variable(self.key_variable).strip()
        if not key and self.key_env:
            name = self.key_env if self.key_env.isupper() else "that was named for the key"
            raise RunbackError(f"The environment variable {name} is not set.")
        if not (key.isascii() and key.isprintable()):
            raise RunbackError(f"The key in {self.key_variable} has characters that no key has.")
        return key or None


class Limits(Struct, frozen=True, kw_only=True):
    """`rate` is calls a minute to each endpoint, `timeout` seconds a call, and `max_cost` dollars a run."""

    concurrency: int = 8
    rate: float | None = None
    retries: int = 8
    timeout: float = 300
    max_cost: float | None = None


def find_base_url(given: str | None) -> str:
    """There is no default, so that no run spends money at a provider that nobody named."""
    url = (given or own_variable("OPENAI_BASE_URL")).strip()
    if not url:
        raise RunbackError(
            "No model endpoint was named. Give --base-url, such as https://api.openai.com/v1, "
            "or set OPENAI_BASE_URL."
        )
    return url


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        raise RunbackError(
            "The base URL is not a valid URL. It looks like http://localhost:8000/v1."
        ) from None
    if "@" in url.partition("?")[0] or any(_SECRET_QUERY.search(name) for name, _ in parse_qsl(parts.query)):
        raise RunbackError(
            "The base URL holds a credential, and a run's settings are stored. "
            "Put the key in an environment variable instead."
        )
    if not usable or not url.isprintable() or " " in url:
        raise RunbackError(f"{url!r} is not a base URL. One looks like http://localhost:8000/v1.")
