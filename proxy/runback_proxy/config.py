"""The project's own configuration, `runback.toml`. Each part of Runback reads its own table."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import read_text

DEFAULT_FILE = Path("runback.toml")
# A misspelt table must not pass unseen: `[redaction]` for `[redact]` would store personal data.
_TABLES = ("serve", "upstreams", "redact", "prices", "world", "tools", "checks", "agents")
DEEPEST = 20
# Comments and the four kinds of string are matched only to be passed over.
_TOKEN = re.compile(
    r"#.*|'''[\s\S]*?(?:'{3,5}|\Z)|'[^'\n]*'?"
    r'|"""(?:\\[\s\S]|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\.|[^"\\\n])*"?'
    r"|(?P<mark>[][{}.,=\n])"
)

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    _check_depth(text, path)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        if slip := _slip(text):
            line = text.count("\n", 0, slip[0]) + 1
            raise RunbackError(f"{path}, line {line}: {slip[1]}") from None
        hint = ". Put text that has a backslash in single quotes" * ("Unescaped" in str(error))
        raise RunbackError(f"{path}: invalid TOML: {error}{hint}") from None


def _slip(text: str) -> tuple[int, str] | None:
    """Where and why. `tomllib` gives up where the text stops making sense, which may be far below."""
    # Imported here, since a proxy whose settings are sound may need no YAML.
    from runback_proxy.yamlsyntax import CONFLICT, CONFLICT_CAUSE

    if conflict := CONFLICT.search(text):
        return conflict.start(), CONFLICT_CAUSE
    opened: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text):
        quote = token[0][:3] if token[0][:3] in ("'''", '"""') else token[0][0]
        if quote[0] in "'\"" and not token[0][len(quote) :].endswith(quote):
            return token.start(), "invalid TOML: the quote that opens here is not closed"
        if token[0] in ("[", "{"):
            opened.append(token)
        elif opened and opened[-1][0] + token[0] in ("[]", "{}"):
            opened.pop()
    if opened:
        return opened[-1].start(), f"invalid TOML: the {opened[-1][0]} that opens here is not closed"
    return None


def _check_depth(text: str, path: Path) -> None:
    """`tomllib` recurses into brackets, and its memory grows with the square of a dotted key's parts."""
    brackets = dots = 0
    for token in _TOKEN.finditer(text):
        if mark := token["mark"]:
            brackets += (mark in "[{") - (mark in "]}")
            dots = dots + 1 if mark == "." else 0
        if brackets + dots > DEEPEST:
            line = text.count("\n", 0, token.start()) + 1
            raise RunbackError(f"{path}, line {line}: nested too deeply. The limit is {DEEPEST} levels")


def read_table(path: Path | None, name: str, shape: type[T]) -> T | None:
    """The table `name` of `path`, or of `runback.toml` in this folder. None when there is no such table."""
    if path is None and not DEFAULT_FILE.exists():
        return None
    path = path or DEFAULT_FILE
    document = read_toml(path)
    for key in document:
        if key not in _TABLES:
            raise RunbackError(f"{path}: unknown table [{key}]; the tables are {', '.join(_TABLES)}")
    try:
        return msgspec.convert(document[name], shape) if name in document else None
    except msgspec.ValidationError as error:
        raise RunbackError(f"{path}, table [{name}]: {error}") from None
