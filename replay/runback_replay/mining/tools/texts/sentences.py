"""The template behind a tool's texts, if there is one: of those that fit, the one that explains most."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics.values import field_name, leaves
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.mining.tools.texts import alignment
from runback_replay.mining.tools.texts.alignment import Column, Sample
from runback_replay.mining.tools.texts.naming import Names, template_of
from runback_replay.mining.tools.texts.outline import Part, Repeated, Sometimes, outlines
from runback_replay.worlds.learned.texts import template
from runback_replay.worlds.learned.texts.template import ARGUMENT, Reader, Text

# The share of a tool's results that a format has to fit.
MOST = 0.7
_LONGEST = 20_000
_BUDGET = 40_000
_EMPTY = re.compile(r"\b(no|0|empty|nothing|none)\b", re.IGNORECASE)
_MISSING = re.compile(r"not found|no such|unknown|invalid|exist|denied|must|required", re.IGNORECASE)


def learn(samples: Sequence[Sample], names: Names) -> Text | None:
    """None for plain prose. `samples` are distinct."""
    samples = [sample for sample in samples if sample.text.strip() and len(sample.text) <= _LONGEST]
    telling = [sample for sample in samples if not is_remark(sample)]
    best: tuple[float, Text, list[Sample]] | None = None
    for chosen in [telling, samples] if 0 < len(telling) < len(samples) else [samples] * bool(samples):
        trial = _spread(chosen)
        # A rare status or an optional line may be in none of the first samples.
        for _ in range(2):
            found = min(_scored(trial, samples, names), key=lambda each: each[0], default=None)
            best = found if found and (best is None or found[0] < best[0]) else best
            missed = (
                [sample for sample in found[2] if sample in chosen and sample not in trial] if found else []
            )
            if not missed:
                break
            trial += _spread(missed)[:10]
    if best is None:
        return None
    missed = [sample for sample in best[2] if not telling or not is_remark(sample)]
    return best[1] if len(missed) <= (1 - MOST) * len(telling or samples) else None


def _spread(samples: Sequence[Sample]) -> list[Sample]:
    """Some of every length, and no more text than can be aligned quickly."""
    ordered = sorted(samples, key=lambda sample: len(sample.text))
    wanted = min(30, max(ENOUGH, int(_BUDGET / median(len(s.text) for s in ordered) / 4)), len(ordered))
    return [ordered[index * (len(ordered) - 1) // max(wanted - 1, 1)] for index in range(wanted)]


def _scored(
    trial: Sequence[Sample], samples: Sequence[Sample], names: Names
) -> Iterator[tuple[float, Text, list[Sample]]]:
    """Each template, with the length of what it leaves unexplained, and the samples that it does not fit."""
    seen = []
    for parts in outlines(trial, names.arguments):
        if not _is_template(parts, len(trial)) or (text := template_of(parts, names)) in seen:
            continue
        seen.append(text)
        reader, missed = Reader(text), []
        cost = sum(len(part) if isinstance(part, str) else 4 for part in _all(parts)) / 4
        known: set[tuple[str, Json]] = set()
        for sample in samples:
            value = _read(reader, text, sample)
            missed += [sample] if value is None else []
            cost += len(sample.text) + 20 if value is None else 0
            for place, leaf in leaves(value):
                # A value that came before costs little, or a template would gain by having data in it.
                is_new = leaf is not None and (field_name(place), leaf) not in known
                cost += 1 + len(str(leaf)) * (1 if is_new else 0.2) if leaf is not None else 0
                known.add((field_name(place), leaf))
        yield cost * _oddness(parts), text, missed


def _oddness(parts: Sequence[Part]) -> float:
    """Programs write labels, and seldom a line that has none and is there only now and then."""
    factor = 1.0
    # A label that stands alone before a list is its heading, with the first item after it.
    is_heading = [type(part) for part in parts if not isinstance(part, str)] == [Column, Repeated]
    for part in parts:
        if isinstance(part, Sometimes):
            factor *= (
                1 if any(isinstance(p, Repeated) or getattr(p, "label", "") for p in part.parts) else 1.3
            )
        elif isinstance(part, Repeated):
            factor *= _oddness(part.parts)
        elif isinstance(part, Column) and part.label:
            factor *= 1.3 if is_heading else 0.75
    return factor


def _read(reader: Reader, text: Text, sample: Sample) -> Any:
    """A value counts only if it gives the text back."""
    try:
        value = reader.read(sample.text)
        return value if template.write(text, value, sample.arguments) == sample.text else None
    except ValueError:
        return None


def _all(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from _all(part.parts) if isinstance(part, (Repeated, Sometimes)) else ()


def _is_template(parts: Sequence[Part], samples: int) -> bool:
    """Whether there is more to go on than what any prose has: sentences, paragraphs and common words."""
    everything = list(_all(parts))
    columns = [part for part in everything if isinstance(part, Column)]
    lists = [part for part in everything if isinstance(part, Repeated)]
    has_fields = sum(isinstance(part, Column) and bool(part.label) for part in parts) >= 2
    if not columns or all(isinstance(part, Sometimes) for part in parts):
        return False
    if not all(_is_list(each, paragraphs=not has_fields) for each in lists):
        return False
    if lists or sum(bool(column.label) for column in columns) >= 2:
        return True
    words = sum(len(part) for part in parts if isinstance(part, str) and part.isalpha())
    values = sum(len(text) for column in columns for text in column.texts) / samples
    return (
        samples >= ENOUGH and len(columns) >= 2 and 4 * words >= values and not any(map(_is_prose, columns))
    )


def _is_prose(column: Column) -> bool:
    return not column.label and median(map(alignment.length, column.texts)) > 12


def _is_list(repeated: Repeated, *, paragraphs: bool) -> bool:
    """Bare `paragraphs` are a list only if one comes again in another place, and never in a record."""
    columns = [part for part in _all(repeated.parts) if isinstance(part, Column)]
    marks = "".join(part for part in repeated.parts if isinstance(part, str)) + repeated.between
    is_marked = bool(re.sub(r"[\s.,!?。]", "", marks))
    if not columns or is_marked or any(column.spec in ("word", "time") for column in columns):
        return bool(columns)
    texts = [text for column in columns for text in column.texts]
    if not any(re.search(r"[.!?。]\Z", text) for text in texts) and not marks.strip(" \n,、;；"):
        return median(map(alignment.length, texts)) <= 6
    places = {(sample.text, sample.position) for sample in columns[0].samples}
    return paragraphs and "\n" in repeated.between and len(places) > len({text for text, _ in places})


def is_remark(sample: Sample) -> bool:
    """One short line with no value in it but the call's own, such as `Nothing matches "tea".`"""
    wording = masked(sample)
    values = [
        token
        for token in alignment.tokens(re.sub(r"\{args\.[^}]*\}", "", wording))
        if alignment.is_value(token)
    ]
    return len(wording) <= 200 and "\n" not in wording.strip() and set(values) <= {"0"}


def masked(sample: Sample) -> str:
    """The text as a template, with a hole for each argument that it repeats."""
    text = template.fixed(sample.text[:400])
    given = alignment.given_texts(sample.arguments)
    for name in sorted(given, key=lambda name: -len(given[name])):
        if re.fullmatch(r"[\w-]+", name) and given[name] != "0":
            pieces = re.split(r"(\{args\.[\w-]+\})", text)
            value, hole = template.fixed(given[name]), f"{{{ARGUMENT}{name}}}"
            pieces[::2] = [hole.join(alignment.split_at(piece, value)) for piece in pieces[::2]]
            text = "".join(pieces)
    return text


def says_missing(text: str) -> bool:
    """Whether the trouble is with what was asked about, and not that its list is empty."""
    return _MISSING.search(text) is not None


def none_of(samples: Sequence[Sample]) -> str | None:
    """What a tool says in place of an empty list, given its results that are no list and no error."""
    wordings = Counter(
        masked(sample)
        for sample in samples
        if is_remark(sample) and sample.text[:1] not in "{[" and not says_missing(sample.text)
    )
    return max(wordings, key=lambda text: (_EMPTY.search(text) is not None, wordings[text]), default=None)
