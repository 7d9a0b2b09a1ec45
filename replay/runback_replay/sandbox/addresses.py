"""The gateway's URLs. A production agent imports this, so it needs the standard library alone."""

from typing import NamedTuple

PREFIX = "/runback/"
# In the place of a trial's token: the address that a client finds in the environment of a shared process.
NO_TRIAL = "no-trial"
WORLD_VARIABLE = "RUNBACK_WORLD_URL"
# SDKs refuse to start without a key. The gateway holds the real one.
PLACEHOLDER_KEY = "runback-holds-the-key"


class Address(NamedTuple):
    """One trial's URL at the gateway.

    `root` is also the base URL for Anthropic's SDKs, which add `/v1` themselves.
    """

    root: str

    @classmethod
    def of(cls, origin: str, token: str) -> "Address":
        return cls(f"{origin}{PREFIX}{token}")

    @classmethod
    def of_world(cls, world_url: str) -> "Address":
        return cls(world_url.removesuffix("/world"))

    @property
    def token(self) -> str:
        return self.root.rpartition("/")[2]

    @property
    def base_url(self) -> str:
        return f"{self.root}/v1"

    @property
    def world_url(self) -> str:
        return f"{self.root}/world"

    @property
    def mcp_url(self) -> str:
        return f"{self.root}/mcp"
