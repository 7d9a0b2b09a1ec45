"""The outline of a tool's texts: the lines that they have, which are optional, and which repeat as a list."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

from runback_replay.mining.tools.texts import alignment
from runback_replay.mining.tools.texts.alignment import LABEL, Column, Sample

_LINES = r"\n(?:[ \t]*[-=_*~─]{3,}[ \t]*(?:\n|\Z)|[ \t]*\n)*"
_CUTS = (
    re.compile(f"({_LINES})"),
    re.compile(rf"({_LINES}|(?<=[^\d\s][.!?]) (?=[^\sa-z])|(?<=\w\d[.!?]) (?=[^\sa-z])|(?<=。)(?=.))"),
    re.compile(r"((?<=:) |(?<=：)|; |；|\.\Z)"),
    re.compile(r"((?<=:) |(?<=：)|, |、|\.\Z)"),
    re.compile(r"((?<=:) |\n)"),
)
# The first item of a list may be on the line of its heading.
_INLINE = re.compile(r"[^\n:：]+[:：][^\n]+(\n[^\n:：]+)*")
_MARKER = re.compile(r"[ \t]*(?:[-*•·] |#+ |\d+[.)] |\[\d+\] ?|\[|\| )?")
_BULLET = re.compile(r"[ \t]*(?:[-*•·] |0[.)] |\[0\])")
_MOST_LINES = 400


@dataclass(slots=True)
class Repeated:
    """A list, with the parts of one item."""

    parts: "list[Part]"
    between: str
    heading: str


@dataclass(slots=True)
class Sometimes:
    """Parts that only some texts have."""

    parts: "list[Part]"


Part: TypeAlias = str | Column | Repeated | Sometimes
# What tells one line from the others of a text: its marker, its label or first word, and its heading.
_Kind: TypeAlias = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class _Line:
    gap: str
    kind: _Kind
    sample: Sample


def outlines(samples: Sequence[Sample], known: frozenset[str]) -> Iterator[list[Part]]:
    """The outline under each way of cutting the texts into lines and telling these apart, plainest first."""
    tried = set()
    for cut in _CUTS:
        inline = cut in _CUTS[2:]
        if inline and not all(_INLINE.fullmatch(sample.text) for sample in samples):
            continue
        pieces = [_cut(cut, sample, inline=inline) for sample in samples]
        for names, glued in product(("label", "usual", "word", "none"), (False, True)):
            texts = _named(pieces, names)
            texts = [_glued(lines) for lines in texts] if glued else texts
            numbers: dict[_Kind, int] = {}
            key = tuple(tuple(numbers.setdefault(x.kind, len(numbers)) for x in lines) for lines in texts)
            for labels in (True, False):
                if (key, labels) not in tried and max(map(len, texts)) <= _MOST_LINES:
                    tried.add((key, labels))
                    parts = _block(texts, known, labels, top=True)
                    if not inline or _is_one_list(parts, texts):
                        yield parts


def _is_one_list(parts: Sequence[Part], texts: Sequence[Sequence[_Line]]) -> bool:
    """A comma in a sentence makes a list only where the number of commas varies."""
    shapes = [type(part) for part in parts]
    return shapes.count(Repeated) == 1 and Sometimes not in shapes and len(set(map(len, texts))) > 1


def _cut(cut: re.Pattern[str], sample: Sample, *, inline: bool) -> list[tuple[str, Sample]]:
    """Each line with the gap before it. The last is empty where the text ends in a gap."""
    pieces = ["", *cut.split(sample.text)]
    lines = [(gap, replace(sample, text=text)) for gap, text in zip(pieces[::2], pieces[1::2], strict=True)]
    return [*lines, ("", replace(sample, text=""))] if inline and lines[-1][1].text else lines


def _named(pieces: Sequence[Sequence[tuple[str, Sample]]], names: str) -> list[list[_Line]]:
    found = [[(gap, sample, *_clues(sample)) for gap, sample in lines] for lines in pieces]
    counts = Counter(clue for lines in found for _, _, _, *clues in lines for clue in set(clues))
    spread = Counter(clue for lines in found for clue in {line[3] or line[4] for line in lines})
    endings = Counter(_wording(lines[-1][1]) for lines in found if len(lines) > 1)
    texts = []
    for lines in found:
        heading, named = "", []
        for index, (gap, sample, marker, label, word) in enumerate(lines):
            is_footer = 0 < index == len(lines) - 1 and endings[_wording(sample)] >= max(3, 0.8 * len(found))
            is_heading = sample.text.rstrip("*").endswith((":", "：")) and not _BULLET.match(marker)
            if not sample.text or (is_footer and not marker and not label and not _is_like_others(lines)):
                name = "\0end"
            elif names == "usual" and index and spread[label or word] < 0.9 * len(found):
                # What only now and then looks like a label or a heading may be part of a message.
                name, marker = "", ""
            elif is_heading and (index == 0 or names != "none"):
                name = heading = word if index else "\0head"
            elif label and names != "none" and (counts[label] > 1 or len(found) < 3):
                name = label
            else:
                name = word if names == "word" and counts[word] > 1 else ""
            listed = heading if _BULLET.match(marker) else ""
            named.append(_Line(gap, ("" if name == "\0end" else marker, name, listed), sample))
        texts.append(named)
    return texts


def _is_like_others(lines: Sequence[tuple[str, Sample, str, str, str]]) -> bool:
    return any(line[4] == lines[-1][4] for line in lines[:-1])


def _wording(sample: Sample) -> str:
    return "".join(
        "0" if alignment.is_value(token) else token for token in alignment.tokens(sample.text[:300])
    )


def _clues(sample: Sample) -> tuple[str, str, str]:
    """A line's marker, label and first word."""
    marker = _MARKER.match(sample.text)
    start = marker.end() if marker else 0
    label = LABEL.match(sample.text[start : start + 80])
    word = next((t for t in alignment.tokens(sample.text[start : start + 80]) if t[0].isalnum()), "")
    return (
        re.sub(r"\d+", "0", sample.text[:start]),
        f"{label['name']}:" if label and label["lead"] is not None and not re.search(r"\d", label[0]) else "",
        "0" if alignment.is_value(word) else word,
    )


def _glued(lines: Sequence[_Line]) -> list[_Line]:
    """A line with no marker and no name goes on from the one before, as an email's body does."""
    found: list[_Line] = []
    for line in lines:
        before = found[-1].kind[1] if found else "\0head"
        # A body stands apart from the labelled lines above it.
        is_apart = before == "\0head" or (
            before.endswith(":") and line.gap.count("\n") > 1 and _is_short(found[-1])
        )
        if not line.kind[0].strip() and not line.kind[1] and not is_apart:
            last = found.pop()
            text = last.sample.text + line.gap + line.sample.text
            line = replace(last, sample=replace(last.sample, text=text))
        found.append(line)
    return found


def _is_short(line: _Line) -> bool:
    return "\n" not in line.sample.text and not re.search(r"[.,!?。]\Z", line.sample.text)


def _order(texts: Sequence[Sequence[_Line]]) -> list[_Kind]:
    order: list[_Kind] = []
    for kinds in sorted(
        {tuple(dict.fromkeys(x.kind for x in lines)): 0 for lines in texts}, key=len, reverse=True
    ):
        for index, kind in enumerate(kinds):
            if kind not in order:
                order.insert(order.index(kinds[index - 1]) + 1 if index else 0, kind)
    return order


def _runs(texts: Sequence[Sequence[_Line]], *, top: bool) -> Iterator[tuple[list[_Kind], bool]]:
    """The kinds of line in order: alone, or together with those that they repeat with."""
    order = _order(texts)
    rank = {kind: index for index, kind in enumerate(order)}
    # For each kind that starts a list, the last kind in that list. One bullet is a list too.
    reach = {
        rank[kind]: rank[kind]
        for kind in order[not top :]
        if _BULLET.match(kind[0]) and (not kind[1].endswith(":") or "0" in kind[0])
    }
    for lines in texts:
        ranks = [rank[line.kind] for line in lines]
        for repeated in (r for r, count in Counter(ranks).items() if count > 1):
            inside = ranks[ranks.index(repeated) : len(ranks) - ranks[::-1].index(repeated)]
            reach[min(inside)] = max(*inside, reach.get(min(inside), 0))
    start = 0
    while start < len(order):
        end = at = start
        while at <= end and start in reach:
            end, at = max(end, reach.get(at, at)), at + 1
        yield order[start : end + 1], start in reach
        start = end + 1


def _block(texts: Sequence[Sequence[_Line]], known: frozenset[str], labels: bool, *, top: bool) -> list[Part]:
    runs = list(_runs(texts, top=top))
    starts = [kinds[0] for kinds, repeats in runs if repeats]
    counts = [sum(x.kind in starts for x in lines) if len(starts) == 1 else -1 for lines in texts]
    parts: list[Part] = []
    heading = ""
    for kinds, repeats in runs:
        found = [[line for line in lines if line.kind in kinds] for lines in texts]
        gap = Counter(lines[0].gap for lines in found if lines).most_common(1)[0][0]
        made: list[Part] = [gap]
        if repeats:
            made.append(_list(found, kinds[0], known, labels, heading))
        else:
            samples = [replace(x[0].sample, count=n) for x, n in zip(found, counts, strict=True) if x]
            made += alignment.line(samples, known, labels=labels)
            heading = samples[0].text
            if not all(found) and not any(isinstance(part, Column) for part in made):
                # That the line is there is all that it says, so it has to be a value.
                made = [gap, Column(samples, "lines" * any("\n" in s.text for s in samples))]
        parts += made if all(found) else [Sometimes(made)]
    return parts


def _list(
    found: Sequence[Sequence[_Line]], first: _Kind, known: frozenset[str], labels: bool, heading: str
) -> Repeated:
    items: list[list[_Line]] = []
    gaps: Counter[str] = Counter()
    for lines in found:
        position = 0
        for line in lines:
            opens = line.kind == first or not position
            if opens:
                gaps[line.gap or "\n"] += 1000 if position else 1
                position += 1
                items.append([])
            sample = replace(line.sample, position=position)
            items[-1].append(_Line("" if opens else line.gap, line.kind, sample))
    # Items that start with another line than the first are no items of this list.
    items = [item for item in items if item[0].kind == first] or items[:1]
    return Repeated(_block(items[:_MOST_LINES], known, labels, top=False), gaps.most_common(1)[0][0], heading)
