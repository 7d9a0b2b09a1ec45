"""How to start a team's own agent. This is stored with each run, so it holds no key."""

import ipaddress
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api
from runback_replay.models.settings import ModelSettings


class RealAgentSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="real", tag_field="kind"):
    """`entry` is a Python reference, a command line or a URL, as `form` says. A command runs in `folder`.

    `model` is where the gateway sends the agent's calls. `served`: the agent runs its own tool loop against
    the trial's world, and is not sandboxed. `live` holds patterns for the tools that are left to the agent or
    the provider. `check`: the agent has to show that it calls the gateway before it meets a customer.
    """

    form: Literal["python", "command", "http"]
    entry: str
    model: ModelSettings
    folder: str | None = None
    served: bool = False
    live: tuple[str, ...] = ()
    check: bool = True

    def __post_init__(self) -> None:
        if self.form == "command":
            _check_command(self.entry)
        elif self.form == "http":
            _check_endpoint(self.entry)

    @property
    def prompt(self) -> None:
        """A real agent brings its own."""

    def upstream(self, api: Api) -> ModelSettings:
        """The agent chooses the API, and with it the usual variable for the key."""
        return self.model if api == self.model.api else replace(self.model, api=api, recorded_api=False)

    def is_live(self, tool: str) -> bool:
        return is_live(tool, self.live)


def is_live(tool: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def _check_command(line: str) -> None:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise RunbackError(f"The agent's command cannot be read: {str(error).lower()}.") from None
    if not words:
        raise RunbackError("The agent's command is empty.")


def _check_endpoint(url: str) -> None:
    try:
        parts = urlsplit(url)
        local = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
        local &= parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        local = False
    if not local:
        raise RunbackError(
            "The agent's URL must be on this machine and hold no credential, as in "
            "http://127.0.0.1:8000/turn. An agent elsewhere could not reach the gateway, and would use its "
            "real tools."
        )
