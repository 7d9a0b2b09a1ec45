"""What a world can look up: the rows in any read's result, and the answers that conversations share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Verbatim
from runback_replay.basics.values import same
from runback_replay.worlds.learned.expressions import Guess, Lookup, Unknown
from runback_replay.worlds.learned.history import Address, Record, records_in
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.texts.result_format import ResultFormat

# Given a value, the rows that may hold it.
Rows = Callable[[str], Iterable[Record]]
T = TypeVar("T")
FILE = "learned/answers.jsonl"
_HEADING = '{"version":1}'


def rows_in(value: Any, context: JsonObject) -> Iterator[Record]:
    """Every object in a value. Results are for the day that was asked about, so rows get `context`."""
    if isinstance(value, dict):
        yield {**context, **value}
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from rows_in(item, context)


class ReadRows:
    """The rows in some recorded reads. Few trials look anything up, so results are parsed on demand."""

    def __init__(self, reads: Sequence[Recorded]) -> None:
        self._reads = reads
        self._found: dict[str, list[Record]] = {}

    def __call__(self, clue: str) -> list[Record]:
        if clue not in self._found:
            if len(self._found) >= 1000:
                self._found.clear()
            reads = [read for read in self._reads if clue in read.content or clue in read.arguments.values()]
            rows = (row for read in reads[:200] for row in rows_in(read.value, read.arguments))
            self._found[clue] = [row for row in rows if any(str(item) == clue for item in _plain(row))]
        return self._found[clue]


def _plain(row: Record) -> Iterator[object]:
    return (item for item in row.values() if isinstance(item, (str, int)))


def finder(*sources: Rows) -> Callable[..., Lookup]:
    """The first source that has the field answers. Where its rows disagree, the answer is a guess.

    Given a list of values to find, it gives a list.
    """
    matched: dict[tuple[int, str], list[Record]] = {}

    def get(wanted: dict[str, Any], name: Any) -> Any:
        if len(wanted) == 1 and isinstance(several := next(iter(wanted.values())), list):
            found = [get(dict.fromkeys(wanted, one), name) for one in several]
            guessed = any(isinstance(value, Guess) for value in found)
            return Guess([v.value if isinstance(v, Guess) else v for v in found]) if guessed else found
        for number, source in enumerate(sources):
            search = number, repr(wanted)
            if search not in matched:
                rows = source(str(next(iter(wanted.values()), "")))
                matched[search] = [row for row in rows if all(same(row.get(k), v) for k, v in wanted.items())]
            values = [row[name] for row in matched[search] if name in row]
            if values:
                return values[0] if all(same(values[0], other) for other in values) else Guess(values[0])
        raise Unknown

    return lambda **wanted: Lookup(partial(get, wanted))


class Shared(Struct, frozen=True, omit_defaults=True):
    """One recorded answer that other conversations may be given too.

    `before` is the digest of the record that a write met. A `doubted` answer may be out of date.
    """

    tool: str
    arguments: Verbatim
    content: str
    refused: bool = False
    before: str = ""
    doubted: bool = False

    @property
    def action(self) -> Recorded:
        return Recorded(self.tool, self.arguments, self.content, self.refused)


class _InFormat(Shared, frozen=True):
    """A shared answer with its tool's format, which is kept in tools.yaml and not with each answer."""

    result: ResultFormat | None = None

    @property
    def action(self) -> Recorded:
        return Recorded(self.tool, self.arguments, self.content, self.refused, self.result)


def dump(answers: Iterable[Shared]) -> str:
    return "".join(f"{line}\n" for line in (_HEADING, *map(jsontext.dumps, answers)))


def parse(text: str, name: object) -> list[Shared]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines or "".join(lines[0][1].split()) != _HEADING:
        raise RunbackError(f"{name} is damaged, or needs a newer Runback. `runback mine` writes it again.")
    answers = []
    for number, line in lines[1:]:
        try:
            answers.append(msgspec.convert(jsontext.loads(line), Shared))
        except ValueError as error:
            raise RunbackError(f"{name}, line {number}: {error}. `runback mine` writes it again.") from None
    return answers


class Memory:
    """The answers that conversations share, indexed for a world to look up."""

    def __init__(self, rules: Rules, answers: list[Shared]) -> None:
        self._rules = rules
        formats = {name: tool.result for name, tool in rules.tools.items() if tool.result}
        self._answers = [
            _InFormat(**msgspec.structs.asdict(a), result=formats[a.tool]) if a.tool in formats else a
            for a in answers
        ]
        self._kept: dict[Hashable, Any] = {}

    def kept(self, name: Hashable, build: Callable[[], T]) -> T:
        """Something that is built from these answers once, when a trial first needs it."""
        if name not in self._kept:
            self._kept[name] = build()
        built: T = self._kept[name]
        return built

    def answers_of(self, tool: str) -> list[Shared]:
        return self.kept(("answers", tool), lambda: [a for a in self._answers if a.tool == tool])

    def index(self, tool: str, make: Callable[[ToolRules, list[Shared]], T]) -> T:
        """What `make` builds from one tool's answers."""
        return self.kept((make, tool), lambda: make(self._rules.tool(tool), self.answers_of(tool)))

    @cached_property
    def _by_call(self) -> dict[tuple[str, str], Shared]:
        return {(answer.action.call, answer.before): answer for answer in self._answers}

    def answer(self, call: str, before: str = "") -> Shared | None:
        return self._by_call.get((call, before))

    def is_sure(self, answer: Shared) -> bool:
        return not (answer.doubted or self._rules.tool(answer.tool).varies)

    @cached_property
    def _reads(self) -> list[Shared]:
        return [a for a in self._answers if not a.refused and self._rules.kind(a.tool) == "read"]

    @cached_property
    def records(self) -> dict[Address, tuple[Record, bool]]:
        """Each record, and whether it is sure. One that two tools gave differently is left out."""
        found: dict[Address, tuple[Record, bool]] = {}
        disputed = set()
        for answer in self._reads:
            for address, record, whole in records_in(self._rules, answer.action):
                if whole and found.setdefault(address, (record, self.is_sure(answer)))[0] != record:
                    disputed.add(address)
        return {address: record for address, record in found.items() if address not in disputed}

    @cached_property
    def rows(self) -> ReadRows:
        return ReadRows([answer.action for answer in self._reads if self.is_sure(answer)])

    def examples(self, tool: str, most: int | None) -> list[Recorded]:
        return [answer.action for answer in self.answers_of(tool)[:most]]
