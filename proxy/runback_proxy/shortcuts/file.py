"""Reading and checking a shortcuts file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runback_proxy import yamltext
from runback_proxy.errors import RunbackError
from runback_proxy.shortcuts.rules import VERSION, Rule, Shortcuts
from runback_proxy.textfile import read_text

MOST_BYTES = 1_000_000


def load(path: Path) -> Shortcuts:
    """The file's rules. Whatever is wrong with it is a `RunbackError` that names the line."""
    return check(read(path), path)


def read(path: Path) -> str:
    with suppress(OSError):  # `read_text` words it.
        if path.exists() and not path.is_file():
            raise RunbackError(f"{path}: not a regular file")
        if path.stat().st_size > MOST_BYTES:
            raise RunbackError(f"{path}: a shortcuts file can have at most {MOST_BYTES:,} bytes")
    return read_text(path)


def check(text: str, path: Path) -> Shortcuts:
    """`load` for text that is not on disk, or not yet. `path` is for the messages."""
    document = yamltext.parse(text, path, plain=True)
    if not isinstance(document, dict) or not {"version", "rules"} <= document.keys():
        raise RunbackError(f"{path}: not a shortcuts file: expected `version:` and `rules:` at the top")
    if isinstance(document["version"], int) and document["version"] > VERSION:
        raise RunbackError(f"{path} has format version {document['version']}, which needs a newer Runback")
    # Deleting the last rule leaves `rules:` with nothing under it.
    shortcuts = yamltext.validate({k: v for k, v in document.items() if v is not None}, text, path, Shortcuts)
    for name, rule in shortcuts.rules.items():
        for keys, cause in _unknown_names(rule, shortcuts):
            raise RunbackError(yamltext.placed(path, text, ("rules", name, *keys), cause, whole=True))
    return shortcuts


def _unknown_names(rule: Rule, shortcuts: Shortcuts) -> Iterator[tuple[tuple[str, ...], str]]:
    """A misspelt tool in a guard would switch the guard off, and say nothing."""
    agent = shortcuts.agents.get(rule.agent)
    if agent is None:
        yield ("agent",), f"`agents` has no `{rule.agent}`"
        return
    if rule.kind == "lookup" and rule.call in agent.writes:
        yield ("call",), f"`{rule.call}` is among the agent's `writes`, so it cannot be a look-up"
    named: list[tuple[tuple[str, ...], str | None]] = [(("call",), rule.call)]
    named.append((("until",), rule.until and rule.until.partition(".")[0]))
    named += [(("when", "after"), tool) for tools in rule.when.after for tool in tools]
    named += [(("when", "before"), tool) for tool in rule.when.before]
    for name, source in rule.arguments.items():
        fields = [*source.result, *source.within]
        named += [(("arguments", name), field.partition(".")[0]) for field in fields]
    for keys, tool in named:
        if tool is not None and tool not in agent.tools and tool not in agent.results:
            yield keys, f"the agent `{rule.agent}` has no tool `{tool}`"
