"""Reading YAML that people edit, with errors that name the line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import ConstructorError, RoundTripConstructor, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from runback_proxy.errors import RunbackError
from runback_proxy.yamlsyntax import check_syntax

# What YAML would take for a number, and people mean as a postcode, a phone number or an order's code.
_CODE = re.compile(r"0\d+|\+\d{7,}|\d+E\d+")

M = TypeVar("M", bound=BaseModel)


class _Constructor(SafeConstructor):
    """Dates, keys and codes such as 01234 stay text, as they are in the JSON that tools exchange."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, _ in node.value if node.id == "mapping" else ():
            if key.id != "scalar":
                cause = "found brackets in place of a key. Put text that starts with { or [ in quotes"
                raise ConstructorError(problem=cause, problem_mark=key.start_mark)
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def value_or_code(self, node: Any) -> Any:
        if _CODE.fullmatch(self.construct_scalar(node)):
            return node.value
        try:
            return SafeConstructor.yaml_constructors[node.tag](self, node)
        except (ValueError, LookupError):
            cause = f"cannot read this as {node.tag.rpartition(':')[2]}"
            raise ConstructorError(problem=cause, problem_mark=node.start_mark) from None


class _AsSpelled(_Constructor):
    """Numbers stay text too."""


class _Keeping(RoundTripConstructor):
    """What only looks like a date, such as 0000-00-00, is text here too."""

    def date_or_text(self, node: Any) -> Any:
        try:
            return self.construct_yaml_timestamp(node)
        except (ValueError, ConstructorError):
            return node.value


_Keeping.add_constructor("tag:yaml.org,2002:timestamp", _Keeping.date_or_text)
for _kind in ("int", "float", "bool"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _Constructor.value_or_code)
for _kind in ("timestamp", "value", "merge"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)
for _kind in ("int", "float"):
    _AsSpelled.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def parse(text: str, path: Path, *, plain: bool = False) -> Any:
    """The document's value. A `plain` one may have no alias or tag."""
    check_syntax(text, path, plain=plain)
    return _construct(text, path, _Constructor)


def round_trip() -> YAML:
    """A reader and writer that knows lines and keeps comments, for text that `parse` has accepted."""
    yaml = YAML()
    yaml.Constructor = _Keeping
    return yaml


def _construct(text: str, path: Path, constructor: type[_Constructor]) -> Any:
    yaml = YAML(typ="safe")
    yaml.Constructor = constructor
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        cause = error.problem.removeprefix("but ").partition(' with value "')[0]
        raise RunbackError(f"{path}, line {line}: invalid YAML: {cause}") from None


def validate(document: Any, text: str, path: Path, model: type[M]) -> M:
    """The document that `text` gave, as a `model`. A number in a place for text keeps its spelling: 12.50."""
    try:
        made = model.model_validate(document)
        taken = made.model_dump(by_alias=True, exclude_unset=True, warnings=False)
        if _respelled(document, taken, taken) != document:
            made = model.model_validate(_respelled(document, taken, _construct(text, path, _AsSpelled)))
    except ValidationError as error:
        raise RunbackError(_describe(error, path, text)) from None
    return made


def _respelled(value: Any, taken: Any, spelled: Any) -> Any:
    """`value`, with what `spelled` has in place of each number that was `taken` as text."""
    if isinstance(value, dict) and isinstance(taken, dict):
        return {k: _respelled(v, taken[k], spelled[k]) if k in taken else v for k, v in value.items()}
    if isinstance(value, list) and isinstance(taken, list | tuple) and len(value) == len(taken):
        return list(map(_respelled, value, taken, spelled))
    return spelled if isinstance(taken, str) and isinstance(value, int | float) else value


def _describe(error: ValidationError, path: Path, text: str) -> str:
    """The first mistake that pydantic found, with its line."""
    problems = error.errors()
    # A misspelt key also makes the right one go missing; the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    causes = {"extra_forbidden": "unknown key", "missing": "this key is required"}
    cause = causes.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    cause = cause[0].lower() + cause[1:]
    if problem["input"] is None and problem["type"].endswith("_type"):
        cause = "this has no value"
    if problem["type"] == "string_type" and isinstance(problem["input"], dict | bool):
        cause += ". Put text in quotes if it has a colon, or is true or false"
    return placed(path, text, problem["loc"], cause, whole=problem["type"] == "missing")


def placed(path: Path, text: str, keys: Sequence[str | int], cause: str, *, whole: bool) -> str:
    """Without `whole`, only the keys that the file has are named: pydantic adds the members of a union."""
    try:
        node, line, found = round_trip().load(text), 0, 0
    except MarkedYAMLError as error:
        # The reader that knows lines is the stricter one, as about a tab between brackets.
        return f"{path}, line {error.problem_mark.line + 1}: invalid YAML: {error.problem}"
    for key in keys:
        # A key that was merged in from an anchor has no line of its own.
        if not isinstance(node, (CommentedMap, CommentedSeq)) or key not in (node.lc.data or ()):
            break
        node, line, found = node[key], node.lc.data[key][0], found + 1
    named = (str(key) for key in (keys if whole else keys[:found]))
    where = ".".join(key if key.isprintable() else ascii(key) for key in named)
    return f"{path}, line {line + 1}: {f'{where}: ' * bool(where)}{cause}"
