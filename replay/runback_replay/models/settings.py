"""Which model to call and how hard to press it. These are stored with each run, so they hold no key."""

import re
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api, Verbatim
from runback_proxy.pricing import Price as Price
from runback_proxy.pricing import Prices
from runback_proxy.wire.codec import APIS, COMMON_API, PROVIDERS
from runback_proxy.wire.parameters import lacks
from runback_replay.basics.variables import own_variable
from runback_replay.models import providers
from runback_replay.models.providers import AZURE_KEY, OPENAI_KEY

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_SECRET_HEADER = re.compile(r"key|token|secret|sig|auth|password|cookie|credential")
_OWN_HEADERS = ("host", "content-length", "content-type", "content-encoding", "transfer-encoding")
_SECRET_QUERY = re.compile(r"key|token|secret|sig|auth|password|^code$", re.IGNORECASE)


class ModelSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model at an endpoint, and how to call it.

    `model` None is the scenario's recorded model. `key_env` names the variable that holds the key.

    `parameters` are spelled as `api` spells them and go over the recorded ones; a null removes one. `headers`
    go over the recorded ones too; an empty value removes one, and `${NAME}` is a variable's value. With
    `recorded_api`, calls use the API of the recording, and `api` only where the endpoint lacks that.
    """

    base_url: str
    model: str | None = None
    api: Api = COMMON_API
    key_env: str | None = None
    parameters: Verbatim = {}
    headers: dict[str, str] = {}
    recorded_api: bool = False
    price: Price | None = None
    # The project's `[prices]` as the run began, so that a resumed run and a worker count alike. `price` wins.
    prices: Prices = {}

    def __post_init__(self) -> None:
        _check_url(self.base_url)
        # What was given may be the key itself, so the message does not repeat it.
        if self.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.key_env, re.ASCII):
            raise RunbackError("Give the name of the environment variable that holds the key, not the key.")
        for name, value in self.headers.items():
            _check_header(name.lower(), value)

    def for_recording(self, recorded: Api) -> "ModelSettings":
        """The settings to try first in a scenario that was recorded in this API."""
        if not self.recorded_api or self.needing_chat(recorded):
            return self
        return self if recorded == self.api else replace(self, api=recorded)

    def needing_chat(self, recorded: Api) -> list[str]:
        """The parameters that were given, and that the recorded API has nothing for."""
        return [
            name for name, value in self.parameters.items() if value is not None and lacks(recorded, name)
        ]

    @property
    def key_variable(self) -> str:
        """A provider's key goes only where it evidently belongs, unless the user chose its API."""
        if self.key_env:
            return self.key_env
        url, own = self.base_url, APIS[self.api].provider.key_variable
        if own != OPENAI_KEY and not self.recorded_api:
            return own
        homes = [each.key_variable for each in PROVIDERS if providers.is_home(each.key_variable, url)]
        if homes and OPENAI_KEY not in homes:
            return homes[0] if own_variable(homes[0]) or not own_variable(OPENAI_KEY) else OPENAI_KEY
        nearby = providers.is_local(url) or own in homes
        if own != OPENAI_KEY and nearby and (own_variable(own) or not own_variable(OPENAI_KEY)):
            return own
        return AZURE_KEY if providers.is_azure(url) and own_variable(AZURE_KEY) else OPENAI_KEY

    @property
    def secret_variables(self) -> list[str]:
        """Every variable whose value these calls carry."""
        return [self.key_variable, *_VARIABLE.findall(" ".join(self.headers.values()))]

    def filled_headers(self) -> dict[str, str]:
        return {
            name.lower(): _VARIABLE.sub(lambda found: _header_variable(found[1]), value).strip()
            for name, value in self.headers.items()
        }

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
    """How hard a run may press its endpoints, and what it may spend.

    `rate` is calls a minute to each endpoint, `timeout` seconds a call, and `max_cost` dollars a run.
    """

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


def _check_header(name: str, value: str) -> None:
    """No message repeats the value, which may be a key."""
    if not _HEADER_NAME.fullmatch(name):
        raise RunbackError("A header is written NAME: VALUE, as in 'anthropic-beta: some-feature'.")
    if name in _OWN_HEADERS:
        raise RunbackError(f"The header {name} cannot be given: Runback sets it.")
    if not (value.isascii() and value.isprintable()):
        raise RunbackError(f"The value of the header {name} has characters that no header can hold.")
    if value.strip() and _SECRET_HEADER.search(name) and not _VARIABLE.search(value):
        raise RunbackError(
            f"Headers are stored with the run, and {name} looks like a credential. Put it in an environment "
            f"variable, and name that in single quotes: '{name}: ${{MY_KEY}}'."
        )


def _header_variable(name: str) -> str:
    value = own_variable(name).strip()
    if not value:
        raise RunbackError(f"The environment variable {name}, which a header names, is not set.")
    if not (value.isascii() and value.isprintable()):
        raise RunbackError(f"The value of {name} has characters that no header can hold.")
    return value
