"""Text that a backend makes from a template, such as `Order {order_id} is {status}`, read and written."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Literal, TypeAlias

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_number
from runback_replay.basics.yamlfile import Section

# The value itself, where it has no fields: a result that is a list, or an item that is a word.
WHOLE = "."
COUNT, POSITION, ARGUMENT = "#count", "#position", "args."
_NUMERIC = re.compile(r"n|(?P<sign>\+?)(?P<groups>,?)(?:d|\.(?P<decimals>\d)f)")
_TOKENS = {"word": re.compile(r"\S{1,200}"), "time": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\S{2,30}")}


class Each(Section):
    """The items of the list under `each`."""

    each: str
    text: "Text"
    between: str = ""


class Maybe(Section):
    """Text that is left out when none of its fields has a value."""

    maybe: "Text"


Text: TypeAlias = str | list[str | Each | Maybe]
Each.model_rebuild()
Maybe.model_rebuild()


@dataclass(frozen=True, slots=True)
class _Hole:
    name: str
    spec: str

    @property
    def is_field(self) -> bool:
        return not self.name.startswith(("#", ARGUMENT))


def _parts(text: Text) -> Iterator[str | _Hole | Each | Maybe]:
    for part in [text] if isinstance(text, str) else text:
        if not isinstance(part, str):
            yield part
            continue
        try:
            pieces = list(Formatter().parse(part))
        except ValueError:
            raise ValueError(
                f"{part[:80]!r} has an unmatched brace; write {{{{ or }}}} for a plain one"
            ) from None
        for fixed, name, spec, conversion in pieces:
            yield from [fixed] if fixed else []
            if name is not None:
                known = not spec or spec in (*_TOKENS, "lines") or _NUMERIC.fullmatch(spec)
                is_named = name in (COUNT, POSITION) or name.strip()[:1] not in ("", "#")
                if conversion or not is_named or not (known or (name == COUNT and "|" in str(spec))):
                    hole = name + f"!{conversion}" * bool(conversion) + f":{spec}" * bool(spec)
                    raise ValueError(f"{{{hole}}} is not a field such as {{status}} or {{total:.2f}}")
                yield _Hole(name, spec or "")


def check(text: Text) -> None:
    """Raises `ValueError` for a template that would lose some of what it reads."""
    names = fields(text)
    if WHOLE in names and len(names) > 1:
        raise ValueError(f"`.` is the whole value, so it cannot stand beside {min(names.keys() - {WHOLE})}")
    for part in _flat(text):
        if isinstance(part, Each):
            check(part.text)
        elif names.get(part.name) is not None:
            raise ValueError(f"{part.name} is both a list and a field")


def _flat(text: Text) -> Iterator[_Hole | Each]:
    """The holes and lists at the template's own level."""
    for part in _parts(text):
        if not isinstance(part, str):
            yield from _flat(part.maybe) if isinstance(part, Maybe) else [part]


def arguments_in(text: Text) -> Iterator[str]:
    for part in _flat(text):
        if isinstance(part, Each):
            yield from arguments_in(part.text)
        elif part.name.startswith(ARGUMENT):
            yield part.name.removeprefix(ARGUMENT)


def fixed(text: str) -> str:
    """The template that gives exactly this text."""
    return text.replace("{", "{{").replace("}", "}}")


def fields(text: Text) -> dict[str, Any]:
    """The fields at the template's own level, each with the value that it has when it is left out."""
    found: dict[str, Any] = {}
    for part in _flat(text):
        if isinstance(part, Each):
            found[part.each] = []
        elif part.is_field:
            found.setdefault(part.name, None)
    return found


def write(text: Text, value: Json, arguments: Mapping[str, Json], position: int = 1) -> str:
    """Raises `ValueError` for a value that has nothing to do with the template."""
    names = fields(text)
    record = {WHOLE: value} if WHOLE in names else value
    if not isinstance(record, dict) or (names and names.keys().isdisjoint(record)):
        raise ValueError("the value has none of the template's fields")
    lists = [
        items for name, empty in names.items() if isinstance(items := record.get(name), list) and empty == []
    ]
    known = {ARGUMENT + name: given for name, given in arguments.items()}
    return _filled(
        text, known | record | {COUNT: len(lists[0]) if lists else 0, POSITION: position}, arguments
    )


def around(text: str, count: int, arguments: Mapping[str, Json]) -> str:
    """A template with no fields, for a list of `count` items."""
    known = {ARGUMENT + name: given for name, given in arguments.items()}
    return _filled(text, known | {COUNT: count}, arguments)


def _filled(text: Text, record: Mapping[str, Any], arguments: Mapping[str, Json]) -> str:
    made = []
    for part in _parts(text):
        if isinstance(part, Maybe):
            wanted = any(record.get(name) not in (None, []) for name in fields(part.maybe))
            made.append(_filled(part.maybe, record, arguments) if wanted else "")
        elif isinstance(part, Each):
            items = record.get(part.each) or []
            if not isinstance(items, list):
                raise ValueError(f"{part.each} is not a list")
            made.append(part.between.join(write(part.text, x, arguments, n) for n, x in enumerate(items, 1)))
        else:
            made.append(part if isinstance(part, str) else _spelled(record.get(part.name), part.spec))
    return "".join(made)


def _spelled(value: Any, spec: str) -> str:
    if "|" in spec:
        return spec.split("|")[bool(value != 1)]
    if value is None or isinstance(value, str):
        return "unknown" if value is None else value
    if isinstance(value, list):
        return ", ".join(_spelled(item, "") for item in value)
    if not is_number(value) or spec == "n" or not _NUMERIC.fullmatch(spec):
        return jsontext.dumps(value)
    if spec.endswith("d"):
        return format(int(value), spec) if value == int(value) else format(value, spec[:-1])
    return format(value, spec)


def _number_pattern(spec: str) -> re.Pattern[str] | None:
    match = _NUMERIC.fullmatch(spec)
    if match is None:
        return None
    whole = r"\d{1,3}(?:,\d{3}){0,6}" if match["groups"] else r"\d{1,20}"
    fraction = (
        r"(?:\.\d{1,20})?" if spec == "n" else rf"\.\d{{{match['decimals']}}}" * bool(match["decimals"])
    )
    return re.compile(f"[-+]?{whole}{fraction}", re.ASCII)


@dataclass(slots=True)
class _Step:
    """One instruction of a `Reader`. A `fork` tries the next step first, and then step `other`."""

    does: Literal["text", "hole", "fork", "jump", "open", "close", "end"]
    text: str = ""
    hole: _Hole = _Hole("", "")
    other: int = 0
    pattern: re.Pattern[str] | None = None
    blank: Any = None


# What has been read so far, the newest first: a step, the text's span, and the earlier ones.
_Trail: TypeAlias = "tuple[_Step, int, int, _Trail] | None"


class Reader:
    """Reads values from texts. A regular expression could take exponential time over a list that nearly fits,
    and gives only its last item. This tries each step at each position at most once.
    """

    def __init__(self, text: Text) -> None:
        self._blank = fields(text)
        self._steps: list[_Step] = []
        self._add(text)
        self._steps.append(_Step("end"))
        self._stops = {
            at: re.compile("|".join(sorted(self._openings(at + 1, set()))))
            for at, step in enumerate(self._steps)
            if step.does == "hole"
        }

    def _add(self, text: Text) -> None:
        steps = self._steps
        for part in _parts(text):
            if isinstance(part, str):
                steps.append(_Step("text", part))
            elif isinstance(part, _Hole):
                steps.append(_Step("hole", hole=part, pattern=_number_pattern(part.spec)))
            else:
                steps.append(skip := _Step("fork"))
                if isinstance(part, Maybe):
                    self._add(part.maybe)
                else:
                    first = len(steps)
                    steps.append(_Step("open", part.each, blank=fields(part.text)))
                    self._add(part.text)
                    steps += [_Step("close"), _Step("fork", other=len(steps) + 4)]
                    steps += [_Step("text", part.between), _Step("jump", other=first)]
                skip.other = len(steps)

    def _openings(self, at: int, seen: set[int]) -> set[str]:
        """Patterns for what the text can go on with at this step, so that a hole need not try each end."""
        step = self._steps[at]
        if at in seen:
            return set()
        seen.add(at)
        if step.does in ("end", "hole") or (step.does == "text" and step.text):
            return {r"\Z" if step.does == "end" else re.escape(step.text)}
        onward = {"jump": [step.other], "fork": [at + 1, step.other]}.get(step.does, [at + 1])
        return {opening for other in onward for opening in self._openings(other, seen)}

    def read(self, text: str) -> Json:
        """Raises `ValueError` where the text does not fit."""
        # A step, a position, where the hole that is being read began, and the trail.
        waiting: list[tuple[int, int, int, _Trail]] = [(0, 0, 0, None)]
        tried: set[tuple[int, int]] = set()
        while waiting:
            at, position, start, trail = waiting.pop()
            if (at, position) in tried:
                continue
            tried.add((at, position))
            step = self._steps[at]
            if step.does == "end" and position == len(text):
                return self._built(text, trail)
            if step.does == "text" and text.startswith(step.text, position):
                waiting.append((at + 1, position + len(step.text), position + len(step.text), trail))
            elif step.does in ("fork", "jump"):
                waiting.append((step.other, position, position, trail))
                waiting += [(at + 1, position, position, trail)] if step.does == "fork" else []
            elif step.does in ("open", "close"):
                waiting.append((at + 1, position, position, (step, position, position, trail)))
            elif step.does == "hole" and (end := self._hole_end(at, text, start, position)) is not None:
                waiting += [(at, end + 1, start, trail)] if end < len(text) and not step.pattern else []
                waiting.append((at + 1, end, end, (step, start, end, trail)))
        raise ValueError("the text does not fit the template")

    def _hole_end(self, at: int, text: str, start: int, position: int) -> int | None:
        """The first place from `position` on where the hole could end."""
        step = self._steps[at]
        if step.pattern:
            number = step.pattern.match(text, position)
            return number.end() if number else None
        token = _TOKENS.get(step.hole.spec)
        if token:
            longest = token.match(text, start)
            limit = longest.end() if longest else -1
            position = max(position, start + (16 if step.hole.spec == "time" else 1))
        elif step.hole.spec == "lines":
            limit = len(text)
        else:
            # The line must not have ended between the hole's last try and this one.
            since = max(start, position - 1)
            limit = found if (found := text.find("\n", since, since + 20_000)) >= 0 else since + 20_000
        stop = self._stops[at].search(text, position, limit + 500) if position <= limit else None
        return stop.start() if stop and stop.start() <= limit else None

    def _built(self, text: str, trail: _Trail) -> Json:
        marks = []
        while trail:
            marks.append(trail[:3])
            trail = trail[3]
        records = [_fresh(self._blank)]
        lists: list[str] = []
        for step, start, end in reversed(marks):
            if step.does == "open":
                records.append(_fresh(step.blank))
                lists.append(step.text)
            elif step.does == "close":
                item = records.pop()
                records[-1][lists.pop()].append(item.get(WHOLE, item))
            elif step.hole.is_field:
                found = text[start:end]
                number = found.replace(",", "") if step.pattern else ""
                records[-1][step.hole.name] = (
                    float(number) if "." in number else int(number) if number else found
                )
        value: Json = records[0].get(WHOLE, records[0])
        return value


def _fresh(blank: Mapping[str, Any]) -> dict[str, Any]:
    return {name: None if empty is None else [] for name, empty in blank.items()}
