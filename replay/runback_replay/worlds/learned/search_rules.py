"""A tool's `search` in tools.yaml: what each argument tests, and how the results are ordered and paged."""

from collections.abc import Collection, Iterable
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
_Length = Annotated[int, Field(ge=0)]
_ANSWER_NAMES = "records total size offset page pages more next_offset next_page cursor args seen".split()


def _check_among(key: str, names: Iterable[object], known: Collection[str], what: str) -> None:
    """A misspelt name would match nothing, and every search would quietly find no rows."""
    for name in names:
        if name not in known:
            choices = ", ".join(known) or "there are none"
            raise ValueError(f"`{key}` names `{name}`, which is not one of {what} ({choices})")


def _plain_names(template: object) -> list[str]:
    return [name for hole in templates.holes(template) if (name := hole.strip()).isidentifier()]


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
        if self.fields and self.test in (*REMEMBERED, "ignored"):
            raise ValueError(f"the test `{self.test}` looks at no field, so it takes no `fields`")
        if bool(self.values) != (self.test == "none_of"):
            raise ValueError("`values`, such as [archived], go with the test `none_of`, and only with it")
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
    first_page: _Length = 1
    cursor: str | None = None
    cursor_is: _Template = None
    encoding: Encoding | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(self.arguments) < sum(map(bool, (self.size, self.offset, self.page, self.cursor))):
            raise ValueError("`size`, `offset`, `page` and `cursor` must name different arguments")
        if self.cursor_is is not None and not self.cursor:
            raise ValueError("`cursor_is` needs `cursor`, the argument that takes it")
        if self.encoding and self.cursor_is is None:
            raise ValueError("`encoding` needs `cursor_is`, the text to encode")
        _check_among("cursor_is", _plain_names(self.cursor_is), ("offset", "page"), "a cursor's values")
        return self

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
    optional_fields: list[str] = []
    order: Pattern | None = None
    sorts: dict[str, dict[str, Pattern]] = {}
    most: _Count | None = None
    longest: _Length = 0
    longest_unsized: _Length | None = None
    paging: Paging = Paging()
    answer: _Template = "${records}"
    omits: list[Pattern] = []
    none: _Template = None
    often_empty: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, template in (("answer", self.answer), ("none", self.none)):
            _check_among(key, _plain_names(template), _ANSWER_NAMES, "a page's values")
        if self.of is not None:
            return self
        if "records" not in self.places:
            raise ValueError("a search's `answer` needs `${records}` where the rows go")
        if not self.fields:
            raise ValueError("a search needs the `fields` that every row has, such as [order_id, status]")
        _check_among("key", filter(None, [self.key]), self.fields, "the `fields`")
        sorts = [order for orders in self.sorts.values() for order in orders.values()]
        used = {f"filters.{name}": rule.fields for name, rule in self.filters.items()}
        used |= {"order": [self.order.removeprefix("-")] if self.order else []}
        used |= {"sorts": [order.removeprefix("-") for order in sorts]}
        fields = [*self.fields, *self.optional_fields]
        for key, patterns in used.items():
            _check_among(key, (paths.parse(pattern)[0] for pattern in patterns), fields, "the `fields`")
        _check_among("only", self.only, fields, "the `fields`")
        _check_among("needs", self.needs, self.filters, "the `filters`")
        _check_among(
            "shared", self.shared if isinstance(self.shared, list) else (), self.filters, "the `filters`"
        )
        parts = [*self.filters, *self.sorts, *self.paging.arguments]
        if twice := next((name for name in parts if parts.count(name) > 1), None):
            raise ValueError(
                f"the argument `{twice}` may be under only one of `filters`, `sorts` and `paging`"
            )
        return self

    def only_filters(self, argument: str) -> bool:
        """Whether every row has what the argument asks for, as it need not where results are ranked."""
        rule = self.filters.get(argument)
        return rule is not None and bool(rule.fields) and rule.test != "any_word"

    @property
    def places(self) -> dict[str, Place]:
        """Where the answer holds each plain name, such as `records` or `total`."""
        holes = ((templates.HOLE.fullmatch(str(leaf)), place) for place, leaf in leaves(self.answer))
        return {hole[1].strip(): place for hole, place in holes if hole}
