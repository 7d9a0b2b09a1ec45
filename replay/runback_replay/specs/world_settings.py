"""Which world a run uses. These settings come from the command line and runback.toml, never from a suite.

They are stored with each run, so they hold no secret, and no path that is relative.
"""

import math
import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.config import DEFAULT_FILE, read_table
from runback_proxy.errors import RunbackError
from runback_replay.basics.usercode import anchored
from runback_replay.models.settings import ModelSettings

LEARNED = "learned"
# In `database`, this stands for the id that the backend was given at the reset.
TRIAL = "{trial}"
_SECRET_NAME = re.compile(r"key$|token|secret|sig|auth|password", re.IGNORECASE)


class WorldSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What answers the tools in a run.

    `backend` is Python (`shop.py`), a URL, or `mcp:` and a URL or a command. None is the learned world.

    `bind` and `model` help the learned world out. `isolated` False says that trials share something that
    Runback cannot see. `timeout` is seconds for one request. `folder` is where a command is started.
    """

    backend: str | None = None
    bind: dict[str, str] = {}
    model: ModelSettings | None = None
    isolated: bool = True
    timeout: float = 60
    token_env: str | None = None
    database: str | None = None
    database_env: str | None = None
    reset_tool: str = "runback_reset"
    snapshot_tool: str = "runback_snapshot"
    folder: str | None = None

    def __post_init__(self) -> None:
        # What was given may be the secret itself, so no message repeats it.
        for name in (self.token_env, self.database_env):
            if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise RunbackError("token_env and database_env take the name of an environment variable.")
        if self.backend and _holds_secret(self.backend.removeprefix("mcp:"), user=True):
            raise RunbackError(
                "The world's address holds a credential, and a run's settings are stored. "
                "Put it in an environment variable, and name that as token_env under [world]."
            )
        if self.database and _holds_secret(self.database, user=False):
            raise RunbackError(
                "The world's database URL holds a password, and a run's settings are stored. "
                "Set PGPASSWORD, or put the URL in a variable and name that as database_env under [world]."
            )
        if self.backend is not None and not self.address.strip():
            raise RunbackError("A world is FILE.py, a module, a URL, mcp:URL, mcp:COMMAND or `learned`.")
        if not 0 < self.timeout < math.inf:
            raise RunbackError("The world's timeout must be a number of seconds above 0.")

    @property
    def kind(self) -> Literal["learned", "python", "http", "mcp"]:
        if self.backend in (None, LEARNED):
            return "learned"
        return "mcp" if self.address != self.backend else "http" if self.is_remote else "python"

    @property
    def address(self) -> str:
        backend = self.backend or ""
        return backend[4:].strip() if backend.lower().startswith("mcp:") else backend

    @property
    def is_remote(self) -> bool:
        return self.address.lower().startswith(("http://", "https://"))

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {_variable(self.token_env)}"} if self.token_env else {}

    def without_token(self, text: str) -> str:
        """A backend's own words, which are stored, may repeat the request's headers."""
        return text.replace(_variable(self.token_env), "(the token)") if self.token_env else text

    def database_address(self) -> str | None:
        """It may hold a password."""
        return _variable(self.database_env) if self.database_env else self.database

    def anchored(self, folder: Path) -> "WorldSettings":
        """With relative paths taken from `folder`, so that another process finds the same files."""
        folder = folder.resolve()
        is_file = self.database is not None and "://" not in self.database
        is_command = self.kind == "mcp" and not self.is_remote
        return replace(
            self,
            backend=anchored(self.address, folder) if self.kind == "python" else self.backend,
            bind={tool: anchored(ref, folder) for tool, ref in self.bind.items()},
            database=str(folder / Path(self.database or "").expanduser()) if is_file else self.database,
            folder=str(folder / (self.folder or "")) if is_command else None,
        )


def configured_world(config: Path | None = None) -> WorldSettings:
    """The tables [world] and [tools] of `config`, or of runback.toml in this folder."""
    settings = read_table(config, "world", WorldSettings) or WorldSettings()
    bind = read_table(config, "tools", dict[str, str]) or {}
    return replace(settings, bind=settings.bind | bind).anchored((config or DEFAULT_FILE).parent)


def _variable(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value or not value.isprintable():
        shown = name if name.isupper() else "that [world] names"
        raise RunbackError(f"The environment variable {shown} is not set, or is not one line of text.")
    return value


def _holds_secret(text: str, *, user: bool) -> bool:
    """`user` counts a name before the host as a secret too, as it is in a URL of HTTP."""
    if re.search(r"(?i)(?:token|secret|password|api.?key)=\S", text):
        return True
    for url in re.findall(r"\w+://\S+", text):
        login, at, _ = url.partition("://")[2].partition("?")[0].rpartition("@")
        if at and (":" in login or (user and url.lower().startswith("http") and "/" not in login)):
            return True
        try:
            query = urlsplit(url).query
        except ValueError:
            raise RunbackError("A URL under [world] or --world is not valid.") from None
        if any(_SECRET_NAME.search(name) and name != "sslkey" for name, _ in parse_qsl(query)):
            return True
    return False
