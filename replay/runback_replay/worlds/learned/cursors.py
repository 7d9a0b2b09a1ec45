"""The place in a list that each of a trial's cursors stands for."""

from dataclasses import dataclass
from typing import TypeAlias

from runback_proxy.jsontext import Json
from runback_replay.basics.values import same
from runback_replay.worlds.learned.search_rules import Search


@dataclass(frozen=True, slots=True)
class Query:
    """One call, as a search reads it. `name` is the same for every page of one list.

    `any_case` is that name whatever the letter case. Where there is a `cursor`, that says where the page
    starts. `room` is how many rows the backend is known to put on such a page: it may have limits that the
    traffic never met. So a page's number gives an `exact_start` only if its size is within that.
    """

    name: str
    any_case: str
    wanted: dict[str, Json]
    sorts: dict[str, str]
    size: int | None
    room: int
    start: int
    exact_start: bool
    cursor: str | None


# The call that began a list, and a number of rows into it.
Position: TypeAlias = tuple[Query, int]


class Cursors:
    """Where in which list each cursor points."""

    def __init__(self) -> None:
        self._exact: dict[tuple[str, str], Position] = {}
        self._tokens: dict[str, Position] = {}

    def add(self, cursor: str, query: Query, end: int, search: Search) -> None:
        self._exact[cursor, query.name] = query, end
        # A token may hold the filters, so that the next call can leave them out. A row's key cannot.
        if "cursor" in search.places and search.paging.cursor_is is None:
            self._tokens[cursor] = query, end

    def exact(self, query: Query) -> Position | None:
        return self._exact.get((query.cursor or "", query.name))

    def resume(self, query: Query) -> Position | None:
        token = self._tokens.get(query.cursor or "")
        continues = token and all(same(value, token[0].wanted.get(n)) for n, value in query.wanted.items())
        return self.exact(query) or (token if continues else None)
