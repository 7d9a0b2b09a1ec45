"""The YAML files of a suite: written for people to read, and read with errors that name the line."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from ruamel.yaml import YAML
from ruamel.yaml.nodes import Node
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.tag import Tag

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import read_text
from runback_proxy.yamltext import parse as parse
from runback_proxy.yamltext import placed, round_trip, validate

# Of suite.yaml, tools.yaml and scenarios. Version 2 grades answers, and a gate asks that it was audited.
FORMAT_VERSION: Literal[2] = 2
REMOVE = object()
_WIDTH = 110
# Given as text, a tag is decoded afresh for every node, which is a third of the time of a dump.
_STR, _MAP, _SEQ = (Tag(suffix=f"tag:yaml.org,2002:{name}") for name in ("str", "map", "seq"))


class Section(BaseModel):
    """A part of a suite file. A misspelt key is an error, since a check that is ignored always passes."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def since_version_2(default: Any, **options: Any) -> Any:
    """A key that version 1 lacked. It stays out of the `repr`, which its runs took a digest of."""
    return Field(default, repr=False, **options)


S = TypeVar("S", bound=BaseModel)


class _Document(dict[str, Any]):
    """The top level, which has a line per key however short it is."""


class _Representer(SafeRepresenter):
    """Writes values as a person would: short ones on a line, and long text as a block."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> Node:
        # libyaml cannot write a lone surrogate; the suite's recordings keep the exact text.
        text = text.encode("utf-8", "replace").decode()
        # In a block, a line break with no text before it is hard to see.
        style = None if "\n" not in text else '"' if text.startswith("\n") else "|"
        return self.represent_scalar(_STR, text, style=style)

    def mapping(self, value: dict[str, object]) -> Node:
        # Given as pairs, the keys keep their order.
        inline = _fits_a_line(value.values())
        return self.represent_mapping(_MAP, list(value.items()), inline)

    def document(self, value: _Document) -> Node:
        return self.represent_mapping(_MAP, list(value.items()), False)

    def sequence(self, value: Sequence[object]) -> Node:
        return self.represent_sequence(_SEQ, value, _fits_a_line(value))


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(dict, _Representer.mapping)
_Representer.add_representer(_Document, _Representer.document)
_Representer.add_representer(list, _Representer.sequence)
_Representer.add_representer(tuple, _Representer.sequence)


def _fits_a_line(values: Iterable[object]) -> bool:
    length = 0
    for value in values:
        if isinstance(value, (dict, list, tuple)) or (isinstance(value, str) and "\n" in value):
            return False
        length += len(str(value)) + 10
    return length <= _WIDTH - 20


def dump(document: dict[str, Any], *, header: str = "") -> str:
    """The document as YAML, in its own key order, under `header` as a comment."""
    yaml = YAML(typ="safe")
    yaml.Representer = _Representer
    yaml.width = _WIDTH
    out = io.StringIO()
    out.writelines(f"# {line}".rstrip() + "\n" for line in header.splitlines())
    yaml.dump(_Document(document), out)
    return out.getvalue()


def edit(path: Path, changes: Mapping[tuple[str, ...], object]) -> str:
    """The file's text with a new value, or `REMOVE`, under each chain of keys. Comments are kept."""
    yaml = round_trip()
    yaml.preserve_quotes = True
    yaml.width = _WIDTH
    text = read_text(path)
    parse(text, path)  # For its limits and its messages.
    document = yaml.load(text)
    for keys, value in changes.items():
        parent = document
        for key in keys[:-1]:
            parent = parent.setdefault(key, {})
        if value is REMOVE:
            parent.pop(keys[-1], None)
        else:
            parent[keys[-1]] = yaml.load(dump({"value": value}))["value"]
    out = io.StringIO()
    yaml.dump(document, out)
    return out.getvalue()


def load(path: Path, model: type[S]) -> S:
    """Read and check a file whose top level has a `version`."""
    return check(read_text(path), path, model)


def read(path: Path) -> dict[str, Any]:
    """The file as plain values, with nothing checked but its version."""
    return _document(read_text(path), path)


def check(text: str, path: Path, model: type[S]) -> S:
    """`load` for text that is not on disk, or not yet. `path` is for the messages."""
    return validate(_document(text, path), text, path, model)


def _document(text: str, path: Path) -> dict[str, Any]:
    document = parse(text, path)
    if not isinstance(document, dict):
        raise RunbackError(f"{path}: expected keys such as `version:` at the top, but found none")
    version = document.get("version")
    if isinstance(version, str) and version.isdecimal():
        raise RunbackError(f"{path}: write `version: {version}` without quotes")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RunbackError(f"{path} has format version {version}, which needs a newer Runback")
    return document


def mistake(path: Path, keys: Sequence[str | int], cause: str) -> RunbackError:
    """An error that names the line of a value which is well formed, but wrong."""
    return RunbackError(placed(path, read_text(path), keys, cause, whole=True))
