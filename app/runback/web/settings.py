"""What the web app runs with, checked before it listens."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.gateway.access import TOKEN_VARIABLE, Access
from runback_proxy.gateway.upstreams import is_loopback
from runback_proxy.pricing import Prices, read_prices
from runback_proxy.redaction.redactor import Redactor
from runback_replay.formats.importing import redactor_for

_TRACE = "{trace}"


@dataclass(frozen=True)
class Settings:
    db: str
    suite: Path
    access: Access
    trace_url: str | None = None
    redactor: Redactor | None = None
    prices: Prices = field(default_factory=dict)

    def trace_link(self, trace: str) -> str | None:
        return self.trace_url and self.trace_url.replace(_TRACE, trace)


def load_settings(
    db: str, suite: Path, host: str, trace_url: str | None, config: Path | None, redact: bool
) -> Settings:
    access = Access(os.environ.get(TOKEN_VARIABLE, "").strip() or None, is_loopback(host))
    if not (access.loopback or access.token):
        raise RunbackError(
            f"--host {host} would show customers' conversations to whoever can reach this machine. "
            f"Set {TOKEN_VARIABLE} to a secret first."
        )
    if trace_url and not (re.match(r"https?://", trace_url, re.IGNORECASE) and _TRACE in trace_url):
        raise RunbackError(
            f"--trace-url takes a URL with {_TRACE} in it, such as "
            f"http://localhost:6006/redirects/traces/{_TRACE} for Phoenix."
        )
    suite = suite.expanduser()
    if suite.exists() and not suite.is_dir():
        raise RunbackError(f"--suite: {suite} is a file, and a suite is a folder.")
    return Settings(db, suite, access, trace_url, redactor_for(db, config, redact), read_prices(config))
