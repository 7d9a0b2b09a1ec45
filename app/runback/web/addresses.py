"""The addresses of pages, and reading them back. An id may hold any character."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode

from runback_replay.trials.record import RunRecord, TrialSummary

_PLAIN = re.compile(r"\w[\w.:@+-]*", re.ASCII)


def address(path: str, kept: Mapping[str, str] | None = None, /, **more: object) -> str:
    """`path` with the parameters `kept`, changed by `more`. Empty ones are left out."""
    parameters = {name: value for name, value in {**(kept or {}), **more}.items() if value}
    return f"{path}?{urlencode(parameters, errors='surrogatepass')}" if parameters else path


def conversation(name: str, kept: Mapping[str, str] | None = None, /, **more: object) -> str:
    """A browser would rewrite some ids in a path, such as `..`."""
    if _PLAIN.fullmatch(name):
        return address(f"/conversations/{name}", kept, **more)
    return address("/conversations/", kept, id=name, **more)


def scenario(name: str, /, **parameters: object) -> str:
    return address(f"/scenarios/{quote(name, errors='replace')}", **parameters)


def trial(run: RunRecord, trial: TrialSummary) -> str:
    return f"/runs/{run.id}/{quote(trial.scenario, safe='')}/{trial.number}"


def parameters_of(encoded: bytes) -> dict[str, str]:
    text = encoded.decode(errors="replace")
    try:
        return dict(parse_qsl(text, keep_blank_values=True, errors="surrogatepass"))
    except UnicodeError:
        return dict(parse_qsl(text, keep_blank_values=True))
