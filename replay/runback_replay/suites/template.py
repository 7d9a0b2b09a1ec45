"""A prompt with `{{placeholders}}` where one recording differs from the next."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from runback_proxy.errors import RunbackError

_PLACEHOLDER = re.compile(r"\{\{ *([^\W\d][\w.-]*) *\}\}")
_SENTENCE_END = re.compile(r"(?<=[.!?])[ \t]+|\n")
# A sentence with fewer fixed letters than this, such as `{{notes}}` alone, would match any line of a prompt.
_RECOGNISABLE = 4


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def fill(template: str, context: Mapping[str, str]) -> str:
    """Braces that the context does not name are the prompt's own text, and stay."""
    return _PLACEHOLDER.sub(lambda match: context.get(match[1], match[0]), template)


def fit(fixed: Sequence[str], prompt: str) -> list[str] | None:
    """The values between the `fixed` pieces that spell `prompt`, or None when there are none."""
    if len(fixed) == 1:
        return [] if prompt == fixed[0] else None
    start, end = len(fixed[0]), len(prompt) - len(fixed[-1])
    if start > end or not prompt.startswith(fixed[0]) or not prompt.endswith(fixed[-1]):
        return None
    values = []
    for piece in fixed[1:-1]:
        found = prompt.find(piece, start, end)
        if found < 0:
            return None
        values.append(prompt[start:found])
        start = found + len(piece)
    return [*values, prompt[start:end]]


def carry_over(new: str, recorded: str, context: Mapping[str, str]) -> str:
    """The prompt `new`, with what was particular to one recording of the template `recorded`.

    A placeholder in `new` is filled. Each recorded sentence whose values have no placeholder there replaces
    the sentence of `new` that has the same wording, as when `new` began as a copy of some other recording's
    prompt, and is otherwise added at the end.
    """
    named = set(placeholders(new))
    if unknown := sorted(named - context.keys() - set(placeholders(recorded))):
        known = ", ".join(f"{{{{{name}}}}}" for name in context) or "none"
        raise RunbackError(f"The prompt has {{{{{unknown[0]}}}}}, but this scenario's context has: {known}")
    added = []
    for sentence in _SENTENCE_END.split(recorded):
        names = [name for name in placeholders(sentence) if name in context]
        if named.issuperset(names):
            continue
        if twin := _same_wording(sentence.strip(), new):
            new = new[: twin.start()] + sentence.strip() + new[twin.end() :]
        elif fill(sentence, context).strip():
            added.append(sentence.strip())
    if added:
        new = new.rstrip() + "\n\n" + "\n".join(added)
    return fill(new, context)


def _same_wording(sentence: str, prompt: str) -> re.Match[str] | None:
    pieces = _PLACEHOLDER.split(sentence)[::2]
    if sum(map(str.isalpha, "".join(pieces))) < _RECOGNISABLE:
        return None
    value = r"(?:(?![.!?]\s)[^\n]){0,300}?"
    pattern = value.join(map(re.escape, pieces))
    return re.search(rf"(?:^|(?<=[.!?] )|(?<=^  )){pattern}(?=[ \t]*$|(?<=[.!?])\s|[.!?]\s)", prompt, re.M)


class Template(Struct, frozen=True):
    """A prompt with placeholders where recordings differ.

    `names` are the placeholders between the `fixed` pieces of text.
    """

    fixed: tuple[str, ...]
    names: tuple[str, ...]

    @property
    def text(self) -> str:
        marks = [f"{{{{{name}}}}}" for name in self.names]
        return "".join(piece + mark for piece, mark in zip(self.fixed, [*marks, ""], strict=True))

    def context(self, prompt: str) -> dict[str, str] | None:
        values = fit(self.fixed, prompt)
        return None if values is None else dict(zip(self.names, values, strict=True))
