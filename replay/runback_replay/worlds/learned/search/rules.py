"""A tool's `search` in tools.yaml: what each argument tests, and how the results are ordered and paged."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from runback_replay.basics import paths
from runback_replay.basics.values import Place, leaves
from runback_replay.basics.yamlfile import Section
from runback_replay.specs.expectation import Pattern, Value
from runback_replay.worlds.learned import templates

Test = Literal[
    "equal",
    "starts_with",
    "contains",
    "all_words",
    "any_word",
    "at_least",
    "above",
    "at_most",
    "below",
    "none_of",
    "hidden",
    "context",
    "ignored",
]
TEXT_TESTS: tuple[Test, ...] = ("contains", "all_words", "any_word")
LOWER_BOUNDS: tuple[Test, ...] = ("at_least", "above")
UPPER_BOUNDS: tuple[Test, ...] = ("at_most", "below")
# No field shows these, so a row is known to pass only because a call with that value gave it.
REMEMBERED: tuple[Test, ...] = ("hidden", "context")

Encoding = Literal["base64", "base64url"]
_Template = Annotated[Value, AfterValidator(templates.check)]
_Count = Annotated[int, Field(ge=1)]


class Filter(Section):
    """What one argument tests. A row passes if any of `fields` does.

    `all` are the argument's values that turn the filter off, and `values` are those that `none_of` leaves
    out. With `midnight`, a date as a bound is the start of that day, and otherwise the whole of it. `guess`
    marks thin evidence.
    """

    test: Test
    fields: list[Pattern] = []
    values: list[Value] = []
    all: list[Value] = []
    exact_case: bool = False
    midnight: bool = False
    guess: bool = False

    @model_validator(mode="after")
    def _names_its_fields(self) -> Self:
        if not self.fields and self.test not in (*REMEMBERED, "ignored"):
            raise ValueError(f"the test `{self.test}` needs `fields`, such as [status]")
        return self

    @property
    def places(self) -> list[Place]:
        return list(map(paths.parse, self.fields))


class Paging(Section):
    """The arguments that choose a page. `cursor_is` spells a cursor, from `offset`, `page` or `last`."""

    size: str | None = None
    largest: _Count | None = None
    offset: str | None = None
    page: str | None = None
    first_page: int = 1
    cursor: str | None = None
    cursor_is: _Template = None
    encoding: Encoding | None = None

    @property
    def arguments(self) -> set[str]:
        return {name for name in (self.size, self.offset, self.page, self.cursor) if name}


class Search(Section):
    """How a read picks rows from a list. docs/reference/searches.md explains every key."""

    evidence: str = ""
    of: str | None = None
    filters: dict[str, Filter] = {}
    needs: list[str] = []
    only: dict[str, Value] = {}
    shared: bool | list[str] = False
    rows: Literal["objects", "values", "entries"] = "objects"
    key: str | None = None
    fields: list[str] = []
    order: Pattern | None = None
    sorts: dict[str, dict[str, Pattern]] = {}
    most: _Count | None = None
    longest: int = 0
    paging: Paging = Paging()
    answer: _Template = "${records}"
    omits: list[Pattern] = []
    none: _Template = None
    often_empty: bool = False

    @model_validator(mode="after")
    def _shows_its_rows(self) -> Self:
        if self.of is None and "records" not in self.places:
            raise ValueError("a search's `answer` needs `${records}` where the rows go")
        return self

    @property
    def places(self) -> dict[str, Place]:
        """Where the answer holds each plain name, such as `records` or `total`."""
        holes = ((templates.HOLE.fullmatch(str(leaf)), place) for place, leaf in leaves(self.answer))
        return {hole[1].strip(): place for hole, place in holes if hole}
