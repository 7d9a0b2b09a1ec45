"""`find(...)` in a rule: a value looked up in whatever objects the reads have returned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_replay.grading.values import same
from runback_replay.worlds.learned.expressions import Guess, Lookup, Unknown
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.tape import Record

# Given a value, the rows that may hold it.
Rows = Callable[[str], Iterable[Record]]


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
