"""A scenario's file, cut into the boxes of its form.

People edit the file's own text, a section to a box, so every comment and every choice of layout stays.
"""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

WHOLE = "file"
_EDITED = ("expect", "customer", "world")
# A section runs from its key, or the comments just above that, to the next.
_SECTION = re.compile(r"^(?:#.*\n)*[\"']?(\w+)[\"']? *:(?=\s|\Z)", re.MULTILINE)
_LINE = re.compile(r", line (\d+): ")


@dataclass(frozen=True)
class Mistake:
    """`line` counts from the top of the `box`. Both are None for a mistake that is in no box."""

    text: str
    box: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Draft:
    """`sections` are in the file's order, and make up all its text."""

    sections: dict[str, str]

    @classmethod
    def of(cls, text: str, *, whole: bool = False) -> Self:
        """A file that is not laid out as a key to a section has one box for everything."""
        found = list(_SECTION.finditer(text))
        keys = [match[1] for match in found]
        if whole or len(set(keys)) < len(keys) or not {"customer", "expect"} <= set(keys):
            return cls({WHOLE: text})
        cuts = [0, *(match.start() for match in found[1:]), len(text)]
        return cls({key: text[cuts[i] : cuts[i + 1]] for i, key in enumerate(keys)})

    @property
    def text(self) -> str:
        return "".join(self.sections.values())

    @property
    def boxes(self) -> dict[str, str]:
        return {key: self.sections[key] for key in (*_EDITED, WHOLE) if key in self.sections}

    def edited(self, form: Mapping[str, str]) -> Self:
        """With the boxes that the form holds. A section that the file has lost meanwhile goes at its end."""
        typed = {key: form[key] for key in (WHOLE, *_EDITED) if key in form}
        sections = typed if WHOLE in typed else self.sections | typed
        return type(self)(
            {key: text if text.endswith("\n") else text + "\n" for key, text in sections.items()}
        )

    def reviewed(self) -> Self:
        key = WHOLE if WHOLE in self.sections else "source"
        yaml, out = YAML(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 110
        try:
            document = yaml.load(self.sections.get(key, "source: {}"))
            document.setdefault("source", {})["reviewed"] = True
        except (YAMLError, TypeError, AttributeError, ValueError, RecursionError):
            return self  # Checking the draft will say what is wrong with it.
        yaml.dump(document, out)
        return type(self)(self.sections | {key: out.getvalue()})

    def place(self, message: str) -> Mistake:
        """Where in the form the mistake is that `yamlfile.check` told of."""
        if match := _LINE.search(message):
            line = min(int(match[1]), len(self.text.splitlines()))
            for key, text in self.sections.items():
                lines = len(text.splitlines())
                if line <= lines:
                    return (
                        Mistake(message[match.end() :], key, line) if key in self.boxes else Mistake(message)
                    )
                line -= lines
        return Mistake(message)
