"""A scenario's text as the editor holds it: cut into boxes, and merged with what has changed on disk."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ruamel.yaml.error import YAMLError

from runback_proxy.yamltext import round_trip
from runback_replay.suites.ledger import digest

WHOLE = "file"
BOXES = ("expect", "customer", "world")
# A section runs from its key, or the comments just above that, to the next.
_SECTION = re.compile(r"^(?:#.*\n)*[\"']?(\w+)[\"']? *:(?=\s|\Z)", re.MULTILINE)
_LINE = re.compile(r"(?:, line (\d+))?: ")
_UNMARKED = r"(?:(?![<|=>]{7}(?: |$)).*\n)*"
# As git leaves one, with the common ancestor or without.
_CONFLICT = re.compile(
    rf"^<{{7}}(?: (.*))?\n({_UNMARKED})(?:\|{{7}}.*\n{_UNMARKED})?={{7}}\n({_UNMARKED})>{{7}}(?: (.*))?$\n?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Remark:
    """A mistake or a warning. `line` counts from the top of the `box`; both are None outside a box."""

    text: str
    box: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Draft:
    """A scenario's file, cut into the boxes of its form. `sections` make up all its text, in order.

    People edit the file's own text, a section to a box, so every comment and every choice of layout stays.
    """

    sections: dict[str, str]

    @classmethod
    def of(cls, text: str) -> Self:
        """A file that is not laid out as a key to a section has one box for everything."""
        # Both sides of a conflict may have a key, and the conflict stays in the section where it starts.
        marked = [range(*conflict.span()) for conflict in _CONFLICT.finditer(text)]
        found = [key for key in _SECTION.finditer(text) if not any(key.start() in span for span in marked)]
        keys = [match[1] for match in found]
        if WHOLE in keys or len(set(keys)) < len(keys) or not {"customer", "expect"} <= set(keys):
            return cls({WHOLE: text})
        cuts = [0, *(match.start() for match in found[1:]), len(text)]
        return cls({key: text[cuts[i] : cuts[i + 1]] for i, key in enumerate(keys)})

    @classmethod
    def typed(cls, form: Mapping[str, str]) -> Self:
        keys = [WHOLE] if WHOLE in form else [key for key in BOXES if key in form]
        return cls({key: _ended(form[key]) for key in keys})

    @property
    def text(self) -> str:
        return "".join(self.sections.values())

    @property
    def boxes(self) -> dict[str, str]:
        return {key: self.sections[key] for key in (*BOXES, WHOLE) if key in self.sections}

    def whole(self) -> Self:
        return type(self)({WHOLE: self.text})

    @property
    def version(self) -> str:
        """Digests of the text and of each section. The form carries this as the base of a later merge."""
        return "_".join(map(_digest, [self.text, *self.of(self.text).sections.values()]))

    def changed_since(self, version: str) -> dict[str, str]:
        known = version.split("_")
        return {key: text for key, text in self.sections.items() if _digest(text) not in known}

    def merged(self, typed: Self, opened: str) -> tuple[Self, list[str]] | None:
        """This file with the edits that were typed over the version `opened`, and the sections in conflict.

        Those have the typed text. None if the file no longer has sections to put the boxes in.
        """
        ours = typed
        if WHOLE in typed.sections:
            if not self.whole().changed_since(opened) or not typed.changed_since(opened):
                return (typed if typed.changed_since(opened) else self.whole()), []
            ours = self.of(typed.text)
            if WHOLE in ours.sections or WHOLE in self.sections:
                return typed, [WHOLE] * (_digest(typed.text) != _digest(self.text))
        elif WHOLE in self.sections:
            return None
        edits, theirs = ours.changed_since(opened), self.changed_since(opened)
        conflicts = [key for key in edits if key in theirs and _digest(edits[key]) != _digest(theirs[key])]
        # Only one who had the whole file can have deleted a section.
        kept = [key for key in self.sections if ours is typed or key in ours.sections or key in theirs]
        merged = type(self)({key: _ended(self.sections[key]) for key in kept} | edits)
        return (merged if ours is typed else merged.whole()), conflicts

    @property
    def sides(self) -> tuple[str, str] | None:
        """What git calls the two sides of the first conflict that it has marked in the text."""
        found = _CONFLICT.search(self.text)
        return (found[1] or "the first side", found[4] or "the second side") if found else None

    def keeping(self, *, first: bool) -> Self:
        """With one side of the first conflict in place of both."""
        return type(self)({WHOLE: _CONFLICT.sub(lambda found: found[2 if first else 3], self.text, 1)})

    def reviewed(self) -> Self:
        """Call this only once the text has passed as a scenario, which holds it to the limits of YAML."""
        sections = self.of(self.text).sections
        key = WHOLE if WHOLE in sections else "source"
        yaml, out = round_trip(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 110
        try:
            document = yaml.load(sections.get(key, "source: {}"))
        except YAMLError:
            # The section uses an anchor from another.
            sections, key = {}, WHOLE
            document = yaml.load(self.text)
        document.setdefault("source", {})["reviewed"] = True
        yaml.dump(document, out)
        return type(self)(sections | {key: out.getvalue()})

    @property
    def lost_key(self) -> Remark | None:
        """A box without its key runs into the section above, and YAML then blames something else."""
        for key, text in self.boxes.items():
            is_left_out = key == "world" and not text.strip()
            if key != WHOLE and not is_left_out and not re.search(rf"^[\"']?{key}\b", text, re.MULTILINE):
                return Remark(f"Start this box with “{key}:”, and indent the rest under it.", key, 1)
        return None

    def place(self, message: str, path: Path) -> Remark:
        """Where in the form the line is that a message names, if it is about this file."""
        match = _LINE.match(message, len(str(path))) if message.startswith(str(path)) else None
        if match is None or match[1] is None:
            return Remark(message[match.end() :] if match else message)
        line = min(int(match[1]), _ended(self.text).count("\n"))
        for key, text in self.sections.items():
            if line <= (lines := _ended(text).count("\n")):
                cause = message[match.end() :]
                return Remark(cause, key, line) if key in self.boxes else Remark(f"Line {match[1]}: {cause}")
            line -= lines
        return Remark(message)


def _ended(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"


def _digest(text: str) -> str:
    return digest(_ended(text))
