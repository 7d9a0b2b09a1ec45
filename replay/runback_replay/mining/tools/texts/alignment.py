"""What is fixed and what varies in the same line of many results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from statistics import median
from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_replay.basics.values import TIMESTAMP, UNSPACED, is_number
from runback_replay.worlds.learned.texts.template import Reader, fixed

_LETTER = rf"[^\W{UNSPACED}]"
_RUN = rf"{_LETTER}++(?:(?:[-.@/+'’]|://|(?<=\d)[,:](?=\d)){_LETTER}++)*+"
_TOKEN = re.compile(rf"{TIMESTAMP.pattern}|(?:(?<![^\s(\[$€£])[-+](?=\d))?{_RUN}|.", re.DOTALL)
_STARTS, _ENDS = re.compile(rf"(?<!{_LETTER})"), re.compile(rf"(?!{_LETTER}|[-.,:]\d)")
LABEL = re.compile(
    r"(?:^(?P<lead>[\W\d]{0,12}?)|[,;] ?| ?\| ?|[.] | \(| [-–—] |\t|  |[，；。])"
    r"\**(?P<name>[^\W\d]+(?:[ /-][^\W\d]+){0,3}(?: #)?)\**(?: ?:\**(?: +|$)|：|=)"
)
_BRACKETS = frozenset('()[]<>|"')
# In a pattern: any text, a number or an id, a time, and an argument. No token is spelled like them.
_ANY, _VALUE, _TIME, _GIVEN = "\0any", "\0word", "\0time", "\0given"
_MOST_TOKENS = 200
_PROSE_WORDS = 12


@dataclass(frozen=True, slots=True)
class Sample:
    """A piece of one result. `position` is its item's in a list, and `count` the length of that list."""

    text: str
    arguments: JsonObject
    position: int = 0
    count: int = -1


@dataclass(slots=True)
class Column:
    """What varies at one place: its text in each sample, and the label that stands before it."""

    samples: list[Sample]
    spec: str = ""
    label: str = ""
    name: str = ""

    @property
    def texts(self) -> list[str]:
        return [sample.text for sample in self.samples]


def given_texts(arguments: JsonObject) -> dict[str, str]:
    return {k: str(v) for k, v in arguments.items() if (isinstance(v, str) and v.strip()) or is_number(v)}


def split_at(text: str, value: str) -> list[str]:
    """The text around each place where the value stands whole. A pattern for each is slow to compile."""
    pieces, start, at = [], 0, text.find(value)
    while at >= 0:
        end = at + len(value)
        is_whole = _STARTS.match(text, at) and _ENDS.match(text, end)
        if is_whole:
            pieces.append(text[start:at])
            start = end
        at = text.find(value, end if is_whole else at + 1)
    return [*pieces, text[start:]]


def is_value(token: str) -> bool:
    return re.search(r"[\d@]|://", token) is not None and len(token) > (token == "@")


def tokens(text: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(text)]


def length(text: str) -> float:
    """In words, of which a script without spaces has one for about two characters."""
    return len(text.split()) + len(re.findall(f"[{UNSPACED}]", text)) / 2


def line(samples: Sequence[Sample], known: frozenset[str], *, labels: bool) -> list[str | Column]:
    """`known` are the texts that agents gave as arguments: each is one value, however many words it has."""
    found = [_labels(sample.text.split("\n")[0]) if labels else {} for sample in samples]
    common = [label for label in found[0] if all(label in each for each in found)]
    spans = [[each[label] for label in common] for each in found]
    if any(places != sorted(places) for places in spans):
        common, spans = [], [[] for _ in samples]
    parts: list[str | Column] = []
    for index in range(len(common) + 1):
        pieces = [
            replace(s, text=s.text[at[index - 1][1] if index else 0 : at[index][0] if at[index:] else None])
            for s, at in zip(samples, spans, strict=True)
        ]
        label = common[index - 1] if index else ""
        made = _aligned(pieces, known, labelled=bool(label))
        name = LABEL.search(label)
        for column in [part for part in made if isinstance(part, Column)][:1]:
            column.label = name["name"] if name else ""
        parts += [label, *made]
    return parts


def _labels(text: str) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[int, int]] = {}
    for match in LABEL.finditer(text[:2000]):
        start = match.start() if match["lead"] is None else match.end("lead")
        found.setdefault(text[start : match.end()], (start, match.end()))
    return found


def _aligned(samples: list[Sample], known: frozenset[str], *, labelled: bool) -> list[str | Column]:
    distinct = list({sample.text: sample for sample in samples}.values())
    if not any(sample.text for sample in distinct):
        return []
    pattern = _common(distinct, labelled)
    pattern = _as_value(pattern, distinct) if labelled else _without_chance(pattern, distinct)
    while True:
        columns = _columns(pattern, samples)
        joined = _joined(pattern, columns, known)
        if joined == pattern:
            break
        pattern = joined
    if not all(column.samples for column in columns):
        return [Column(samples, "lines" if any("\n" in s.text for s in samples) else "")]
    waiting = iter(columns)
    return [next(waiting) if _varies(token) else token for token in pattern]


def _varies(token: str) -> bool:
    return token in (_ANY, _VALUE, _TIME, _GIVEN)


def _common(samples: Sequence[Sample], labelled: bool) -> list[str]:
    """The tokens that the samples have in common. One that is another sentence altogether is passed over."""
    always = [
        name
        for name in given_texts(samples[0].arguments)
        if all((text := given_texts(s.arguments).get(name)) and split_at(s.text, text)[1:] for s in samples)
    ]
    headed = not labelled and all("\n" in sample.text for sample in samples)
    patterns = [_pattern(sample, always, headed) for sample in samples]
    middle = sorted(range(len(samples)), key=lambda index: len(patterns[index]))[len(samples) // 2]
    pattern, left_out = patterns[middle], []
    for other in dict.fromkeys(map(tuple, patterns)):
        merged = _merged(pattern, other)
        if 3 * _words(merged) < _words(pattern) and len(samples) >= 5:
            left_out.append(other)
        else:
            pattern = merged
    if 5 * sum(tuple(each) in left_out for each in patterns) > len(samples):
        for other in left_out:
            pattern = _merged(pattern, other)
    return pattern


def _words(pattern: Sequence[str]) -> int:
    return sum(token[0].isalpha() for token in pattern)


def _pattern(sample: Sample, given: Sequence[str], headed: bool) -> list[str]:
    """With `headed`, the first line is a title, and the lines under it are a value of their own."""
    first, more, _ = sample.text.partition("\n")
    first = first.replace("\0", " ")
    for text in (given_texts(sample.arguments)[name] for name in given):
        first = first if is_value(text) and " " not in text else "\0".join(split_at(first, text))
    found = [
        _GIVEN
        if token == "\0"
        else _TIME
        if TIMESTAMP.fullmatch(token)
        else _VALUE
        if is_value(token)
        else token
        for token in tokens(first[: 20 * _MOST_TOKENS])
    ]
    if len(found) > _MOST_TOKENS:
        found[_MOST_TOKENS:] = [_ANY]
    return _tidy(found + (["\n", _ANY] if headed else [_ANY] if more else []))


def _merged(pattern: list[str], other: Sequence[str]) -> list[str]:
    merged: list[str] = []
    for kind, start, end, _, _ in SequenceMatcher(None, pattern, list(other), autojunk=False).get_opcodes():
        merged += pattern[start:end] if kind == "equal" else [_ANY]
    return _tidy(merged)


def _tidy(pattern: Sequence[str]) -> list[str]:
    """Nothing could tell where one value ends and the next begins, with nothing between them."""
    found: list[str] = []
    for token in pattern:
        if found and _varies(token) and _varies(found[-1]):
            found[-1] = _ANY
        else:
            found.append(token)
    return found


def _as_value(pattern: list[str], samples: Sequence[Sample]) -> list[str]:
    """What follows a label is data, even if it never changed. Only a unit and brackets are fixed."""
    shape = "".join("\0" if token == _VALUE else token for token in pattern)
    is_amount = re.fullmatch(r"(?:[^\w\s\0]{0,2}|[A-Z]{3} )\0(?: ?[^\s\0]{1,8})?[.。]?", shape)
    if is_amount or pattern == [_TIME]:
        return pattern
    is_short = median(length(sample.text) for sample in samples) <= _PROSE_WORDS
    if not is_short:
        return [_ANY]
    # The sentence, or the bracket, that the label is in may end after it.
    end = len(pattern)
    while end > 1 and pattern[end - 1] in (")", "]", ".", "。") and len(samples) > 1:
        end -= 1
    if _BRACKETS.isdisjoint(pattern[:end]):
        return [_ANY, *pattern[end:]]
    return (
        _tidy([t if t in _BRACKETS or t == " " or _varies(t) else _ANY for t in pattern[:end]])
        + pattern[end:]
    )


def _without_chance(pattern: list[str], samples: Sequence[Sample]) -> list[str]:
    """Any two paragraphs have a few words in common, and one sentence alone shows nothing to be fixed."""
    usual = median(length(sample.text.split("\n")[0]) for sample in samples)
    if usual <= _PROSE_WORDS or 3 * _words(pattern) >= usual:
        return pattern
    # A marker or a time at the start, such as `1. ` or `[10:02] `, is no chance.
    lead = next((i for i, token in enumerate(pattern) if token == _ANY or token[0].isalpha()), len(pattern))
    speaker = re.match(rf"{_ANY}( {_ANY})*: ", "".join(pattern[lead:]))
    return _tidy([*pattern[:lead], *([_ANY, ":", " "] if speaker else []), _ANY])


def _columns(pattern: Sequence[str], samples: Sequence[Sample]) -> list[Column]:
    holes = [token for token in pattern if _varies(token)]
    specs = [{_VALUE: "word", _TIME: "time"}.get(token, "") for token in holes]
    if holes and pattern[-1] == _ANY and any("\n" in s.text for s in samples):
        specs[-1] = "lines"
    names = iter(f"{{{index}:{spec}}}" for index, spec in enumerate(specs))
    reader = Reader("".join(next(names) if _varies(token) else fixed(token) for token in pattern))
    columns = [Column([], spec) for spec in specs]
    read: dict[str, Any] = {}
    for sample in samples:
        if sample.text not in read:
            try:
                read[sample.text] = reader.read(sample.text)
            except ValueError:
                read[sample.text] = {}
        for column, text in zip(columns, read[sample.text].values(), strict=False):
            column.samples.append(replace(sample, text=text))
    return columns


def _joined(pattern: list[str], columns: Sequence[Column], known: frozenset[str]) -> list[str]:
    """The pattern with the first run of values that are really one, such as a name or an address, joined."""
    places = [index for index, token in enumerate(pattern) if _varies(token)]
    for first, start in enumerate(places):
        texts = columns[first].texts
        for last in range(first + 1, min(first + 6, len(places))):
            between = "".join(pattern[places[last - 1] + 1 : places[last]])
            texts = [a + between + b for a, b in zip(texts, columns[last].texts, strict=True)]
            pair = [(pattern[places[index]], columns[index]) for index in (first, last)]
            is_one = last == first + 1 and _belong_together(pair, between, in_sentence=_words(pattern) > 0)
            if is_one or not known.isdisjoint(texts):
                return [*pattern[:start], _ANY, *pattern[places[last] + 1 :]]
    return pattern


def _belong_together(pair: Sequence[tuple[str, Column]], between: str, *, in_sentence: bool) -> bool:
    if "\n" in between or not pair[0][1].samples:
        return False
    if between.isspace():
        # A house number is part of its street. An amount, an id, a date or a count is a value of its own.
        return (
            len(between) == 1
            and all(
                token == _ANY
                or (token == _VALUE and all(s.text.isdigit() for s in column.samples) and not _counts(column))
                for token, column in pair
            )
            and any(token == _ANY for token, _ in pair)
        )
    if between == ", " and in_sentence and all(token == _ANY for token, _ in pair):
        return True
    is_prose = all(token == _ANY and median(map(length, column.texts)) >= 4 for token, column in pair)
    return is_prose and length(between) <= 2 and not re.search(r"[:|()\[\]]| [-–—] ", between)


def _counts(column: Column) -> bool:
    return all(sample.text in (str(sample.position), str(sample.count)) for sample in column.samples)
