"""A first pass over YAML, which builds no value: its limits, its syntax errors, and lines that `#` cut short.

It comes first because libyaml builds values by recursion in C, and a few aliases can stand for gigabytes.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent
from ruamel.yaml.reader import Reader

from runback_proxy.errors import RunbackError, warn_of_input

DEEPEST = 100
# What all of a file's aliases may stand for. A text counts as one more value for each 100 characters.
MOST_ALIASED = 100_000
_TAG = re.compile(r"!|tag:yaml\.org,2002:(?:str|int|float|bool|null|timestamp|map|seq|omap)")
CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: .*)?$", re.MULTILINE)
CONFLICT_CAUSE = "a merge left its conflict markers here. Keep one side, and delete the markers"
# Between brackets, the comma of 1,234.50 or 12,50 ends a value.
_SPLIT_NUMBER = re.compile(r"[$€£-]?\d[\d.]*(?:,\d{2,3}(?!\d))+(?:\.\d+)?")
# People put a space after the `#` of a comment, and seldom start one with an id right behind the value.
_CUT_OFF = re.compile(r"[ \t]+(#[^\s#].*)| (# \w*\d\w\w.*)")
_HARD_SPACE = re.compile(r"^ *(?:-|\w+:)?\u00a0", re.MULTILINE)


@dataclass(slots=True)
class _Value:
    """The event that starts a value, with its size and depth once its aliases are written out."""

    start: Any
    size: int = 1
    depth: int = 0


def check_syntax(text: str, path: Path, *, plain: bool) -> None:
    """Raises unless the text is YAML within the limits. A `plain` one may have no alias or tag."""
    text = text.removeprefix("\ufeff")  # The parser's positions leave it out.
    for pattern, cause in (
        (CONFLICT, CONFLICT_CAUSE),
        (Reader.NON_PRINTABLE, "invalid YAML: found a control character"),
    ):
        if found := pattern.search(text):
            line = text.count("\n", 0, found.start()) + 1
            raise RunbackError(f"{path}, line {line}: {cause}")
    walk = _Walk(text, path, plain)
    try:
        for event in YAML(typ="safe").parse(text):
            walk.take(event)
    except MarkedYAMLError as error:
        raise walk.explain(error) from None


class _Walk:
    """The collections that are open, and the anchors that are known, as the parser's events come."""

    def __init__(self, text: str, path: Path, plain: bool) -> None:
        self._text, self._path, self._plain = text, path, plain
        self._open: list[_Value] = []
        self._anchored: dict[str, _Value] = {}
        self._aliased = 0
        self._scalar: Any = None
        self._warned_to = 0

    def take(self, event: Any) -> None:
        if isinstance(event, ScalarEvent):
            self._scalar = event
            self._finish(self._start(event, 1 + len(event.value) // 100))
            self._warn_if_cut(event)
            self._warn_if_split(event)
        elif isinstance(event, CollectionStartEvent):
            self._open.append(self._start(event, 1))
            self._check_depth(event, 0)
        elif isinstance(event, CollectionEndEvent):
            self._open[-1].depth += 1
            self._finish(self._open.pop())
        elif isinstance(event, AliasEvent):
            self._finish(self._follow(event))

    def _start(self, event: Any, size: int) -> _Value:
        if event.tag and (self._plain or not _TAG.fullmatch(event.tag)):
            raise self._error(
                event.start_mark, "invalid YAML: found a tag. Put text that starts with ! in quotes"
            )
        value = _Value(event, size)
        if event.anchor:
            self._anchored[event.anchor] = value
        return value

    def _finish(self, value: _Value) -> None:
        if self._open:
            self._open[-1].size += value.size
            self._open[-1].depth = max(self._open[-1].depth, value.depth)

    def _follow(self, alias: Any) -> _Value:
        value, mark = self._anchored.get(alias.anchor), alias.start_mark
        if self._plain:
            raise self._error(mark, "write the value out, without an alias")
        if value is None:
            raise self._error(
                mark, "invalid YAML: found an alias with no anchor. Put text that starts with * in quotes"
            )
        if any(value is each for each in self._open):
            raise self._error(mark, f"the alias *{alias.anchor} is inside the value that it stands for")
        self._aliased += value.size
        if self._aliased > MOST_ALIASED:
            raise self._error(mark, f"the aliases stand for too much. The limit is {MOST_ALIASED:,} values")
        self._check_depth(alias, value.depth)
        return value

    def _check_depth(self, event: Any, within: int) -> None:
        if len(self._open) + within > DEEPEST:
            raise self._error(event.start_mark, f"nested too deeply. The limit is {DEEPEST} levels")

    def _warn_if_cut(self, scalar: Any) -> None:
        if not scalar.style and (cut := _CUT_OFF.match(self._text, scalar.end_mark.index)):
            warn_of_input(
                f"{self._path}, line {scalar.end_mark.line + 1}: `{(cut[1] or cut[2])[:60]}` is read as a "
                "comment. To keep it, put the whole value in quotes. If it is one, start it with `  # `."
            )

    def _warn_if_split(self, scalar: Any) -> None:
        start, end = scalar.start_mark.index, scalar.end_mark.index
        if scalar.style or start < self._warned_to or self._text[end : end + 1] != ",":
            return
        if number := _SPLIT_NUMBER.match(self._text, start):
            self._warned_to = number.end()
            warn_of_input(
                f"{self._path}, line {scalar.start_mark.line + 1}: `{number[0][:60]}` is read as several "
                "values. If it is one, put it in quotes. If not, put a space after each comma."
            )

    def explain(self, error: MarkedYAMLError) -> RunbackError:
        """The parser gives up where the text stops making sense, which may be far below the slip."""
        mark, last = error.problem_mark or error.context_mark, self._scalar
        if error.context == "while scanning a quoted scalar":
            return self._unclosed(error.context_mark)
        if last and last.style in ("'", '"') and last.start_mark.line < last.end_mark.line == mark.line:
            return self._unclosed(last.start_mark)
        for value in reversed(self._open):
            if value.start.flow_style and (bracket := self._text[value.start.end_mark.index - 1]) in "[{":
                rest = self._text[value.start.start_mark.index :]
                if rest.count(bracket) > rest.count("]" if bracket == "[" else "}"):
                    return self._unclosed(value.start.start_mark, bracket)
        line = self._text[mark.index - mark.column :].partition("\n")[0]
        hint = ". Indent with spaces, not tabs" * ("\t" in line[: len(line) - len(line.lstrip())])
        is_colon = error.problem in ("found unexpected ':'", "mapping values are not allowed in this context")
        hint += ". Put a space after a key's colon" * (error.problem == "found unexpected ':'")
        hint += ". Put a value that has a colon in quotes" * (is_colon and line.count(":") > 1)
        hint += ". Delete the line of backticks" * line.startswith("```")
        if space := _HARD_SPACE.search(self._text, 0, mark.index - mark.column + len(line)):
            number = self._text.count("\n", 0, space.end()) + 1
            hint += f". Line {number} has a no-break space, so type an ordinary one there"
        return self._error(mark, f"invalid YAML: {error.problem}{hint}")

    def _unclosed(self, mark: Any, what: str = "quote") -> RunbackError:
        return self._error(mark, f"invalid YAML: the {what} that opens here is not closed")

    def _error(self, mark: Any, cause: str) -> RunbackError:
        return RunbackError(f"{self._path}, line {mark.line + 1}: {cause}")
