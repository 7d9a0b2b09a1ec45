"""From an outline to a template: what each value is called, and whether it is a number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from runback_proxy.jsontext import Json
from runback_replay.basics.values import TIMESTAMP, UNSPACED, field_name, is_id, leaves, names_an_id
from runback_replay.mining.tools.texts.alignment import Column, given_texts, is_value, length
from runback_replay.mining.tools.texts.outline import Part, Repeated, Sometimes
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.texts import template
from runback_replay.worlds.learned.texts.template import ARGUMENT, COUNT, POSITION, WHOLE, Each, Maybe, Text

_NUMBER_SPECS = ("d", ".2f", ",d", ",.2f", ".1f", ".3f", "+.2f", "+,.2f", "n")
_NUMBER = re.compile(r"[-+]?\d[\d,]{0,20}(\.\d{1,15})?", re.ASCII)


class Names:
    """The names under which the traffic has each value. One value has to have one name in every tool."""

    def __init__(self, calls: Iterable[Recorded]) -> None:
        self._texts: dict[str, set[str]] = defaultdict(set)
        # The names whose values were always text, even when they were all digits.
        self._numeric: set[str] = set()
        for call in calls:
            self.add(call.arguments)
        self.arguments = frozenset(text for texts in self._texts.values() for text in texts)

    def add(self, value: Json) -> None:
        for place, leaf in leaves(value):
            if (name := field_name(place)) and leaf not in (None, "") and not isinstance(leaf, bool):
                self._texts[name].add(str(leaf))
                self._numeric |= set() if isinstance(leaf, str) else {name}

    def of(self, texts: Sequence[str]) -> list[str]:
        """The names that have many of these values, the likeliest first. Small numbers meet by chance."""
        own = {str(float(t)) if re.fullmatch(r"\d+\.\d+", t) else t for t in texts}
        shares = {}
        for name, others in self._texts.items():
            shared = {t for t in own & others if len(t) > 2 or names_an_id(name) or not t.isdigit()}
            if 3 * len(shared) >= min(len(own), len(others)) and len(shared) >= min(len(own), len(others), 2):
                shares[name] = len(shared) / len(own | others)
        return sorted(shares, key=lambda name: -shares[name])

    def is_text(self, name: str) -> bool:
        return name in self._texts and name not in self._numeric


def _own(parts: Sequence[Part]) -> Iterator[Part]:
    """The parts of one record, without those of its lists' items."""
    for part in parts:
        yield from _own(part.parts) if isinstance(part, Sometimes) else [part]


def template_of(parts: Sequence[Part], names: Names, *, top: bool = True) -> Text:
    own = list(_own(parts))
    columns = [part for part in own if isinstance(part, Column)]
    lists = [part for part in own if isinstance(part, Repeated)]
    for column in columns:
        column.name = _counting(column)
    echoes = {id(column): _argument(column) for column in columns if not column.name}
    # A heading that only repeats the call adds nothing to its list.
    is_list = top and len(lists) == 1 and all(echoes.values())
    taken: dict[str, list[str]] = {}
    words = ""
    for part in own:
        if isinstance(part, Column) and not part.name:
            echo = echoes[id(part)]
            if is_list or (not top and len(echoes) == 1 and not lists and not part.label):
                part.name = ARGUMENT + echo if is_list else WHOLE
            else:
                part.name = _free([echo, *_candidates(part, words, names)], part.texts, taken)
            part.spec = part.spec if is_list else _spec(part, names)
        words = words + part if isinstance(part, str) else ""
    titles = {
        id(x): WHOLE if is_list else _free([_title(x.heading), "items"], [str(id(x))], taken) for x in lists
    }
    return _written(parts, titles, names)


def _counting(column: Column) -> str:
    """The name of a value that only counts the list: an item's number, a total, or a word in the plural."""
    samples = column.samples
    if all(sample.text == str(sample.position) for sample in samples) and not column.label:
        column.spec = "d"
        return POSITION
    if all(sample.text == str(sample.count) for sample in samples):
        column.spec = "d"
        return COUNT
    one, many = ({s.text for s in samples if (s.count == 1) == single} for single in (True, False))
    is_plural = len(one) == len(many) == 1 and one != many and min(s.count for s in samples) >= 0
    if is_plural and all(re.fullmatch(r"[^\W\d]*( [^\W\d]+){0,2}", text) for text in (*one, *many)):
        column.spec = f"{one.pop()}|{many.pop()}"
        return COUNT if not column.label and column.spec[:1] in column.spec.split("|")[1] + "|" else ""
    return ""


def _argument(column: Column) -> str:
    given = [given_texts(sample.arguments) for sample in column.samples]
    fitting = (k for k in given[0] if all(g.get(k) == t for g, t in zip(given, column.texts, strict=True)))
    return next((name for name in fitting if re.fullmatch(r"[\w-]+", name)), "")


def _snake(label: str) -> str:
    return re.sub(r"\W+", "_", label.replace("#", "number")).strip("_").lower()


def _title(heading: str) -> str:
    label = re.fullmatch(r"\W*([^\W\d]+(?: [^\W\d]+)?)(?: \(\d+\))?\W*", heading)
    return _snake(label[1]) if label else ""


def _candidates(column: Column, words: str, names: Names) -> Iterator[str]:
    label, texts = _snake(column.label), column.texts
    elsewhere = [name for name in names.of(texts) if re.fullmatch(r"[\w-]+", name)]
    if label:
        # A list's `ID` or `Order` is the `order_id` that other tools take.
        is_key = all(is_id(text, label) for text in texts)
        yield from (
            name for name in elsewhere if is_key and label.replace("_", "") in name.lower().replace("_", "")
        )
        yield label
    yield from elsewhere
    if all(TIMESTAMP.fullmatch(text) or re.fullmatch(r"\d{4}-\d\d-\d\d|\d\d?:\d\d", text) for text in texts):
        yield "time" if ":" in texts[0] else "date"
    if all(re.fullmatch(r"[-+]?[\d,]+\.\d\d", text) for text in texts):
        yield "amount"
    if all(is_value(text) and is_id(text) and not _NUMBER.fullmatch(text) for text in texts):
        yield "email" if "@" in texts[0] else "id"
    if re.search(r"\b(is|was|now|currently) \Z", words) and all(text.islower() for text in texts):
        yield "status"
    yield from [_snake(word) for word in re.findall(rf"[^\W\d{UNSPACED}]{{4,}}", words)[-1:]]
    if all(map(_NUMBER.fullmatch, texts)):
        yield "quantity" if all(len(text) < 4 for text in texts) else "number"
    yield "text" if max(map(length, texts)) > 6 else "value"


def _free(candidates: Sequence[str], texts: list[str], taken: dict[str, list[str]]) -> str:
    """The first name that no other value has. A value that is said twice keeps its name."""
    numbered = (f"{candidates[-1]}_{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (*candidates, *numbered) if name and taken.setdefault(name, texts) == texts)


def _spec(column: Column, names: Names) -> str:
    texts = set(column.texts)
    if not all(map(_NUMBER.fullmatch, texts)) or (names.is_text(column.name) and names_an_id(column.name)):
        return "" if "|" in column.spec else column.spec
    numbers = {text: (float if "." in text else int)(text.replace(",", "")) for text in texts}
    for spec in _NUMBER_SPECS:
        fits = not spec.endswith("d") or not any("." in text for text in texts)
        if fits and all(template.write(f"{{.:{spec}}}", n, {}) == text for text, n in numbers.items()):
            return spec
    return column.spec


def _written(parts: Sequence[Part], titles: dict[int, str], names: Names) -> Text:
    made: list[str | Each | Maybe] = []
    for index, part in enumerate(parts):
        piece: str | Each | Maybe
        if isinstance(part, Repeated):
            text = template_of(part.parts, names, top=False)
            piece = Each(each=titles[id(part)], text=text, between=part.between)
        elif isinstance(part, Sometimes):
            piece = Maybe(maybe=_written(part.parts, titles, names))
        elif isinstance(part, Column):
            # Only a value beside another needs to say how far it goes.
            near = [p for p in parts[max(index - 2, 0) : index + 3] if isinstance(p, Column)]
            spec = "" if part.spec in ("word", "time") and len(near) == 1 else part.spec
            piece = f"{{{part.name}:{spec}}}" if spec else f"{{{part.name}}}"
        else:
            piece = template.fixed(part)
        if isinstance(piece, str) and made and isinstance(made[-1], str):
            made[-1] += piece
        elif piece != "":
            made.append(piece)
    return made[0] if len(made) == 1 and isinstance(made[0], str) else made
