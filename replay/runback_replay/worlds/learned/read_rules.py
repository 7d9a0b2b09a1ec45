"""Parts of a tool's entry in tools.yaml: a read of several items, and a search for passages."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.basics.yamlfile import Section
from runback_replay.specs.expectation import Pattern, Value
from runback_replay.worlds.learned import templates


def _place(at: str) -> Place:
    return () if at == "." else paths.parse(at)


class Several(Section):
    """A read that gives one part for each item in `argument`, which is a list or a text with a `separator`.

    The parts are at `at`: in an object, under their items, or in a list, each with its item under `key`.
    With `omits`, the backend was seen to leave out an item that it does not have.
    """

    argument: str
    separator: Annotated[str, Field(min_length=1)] | None = None
    at: Literal["."] | Pattern = "."
    key: str | None = None
    order: Literal["asked", "own", "unknown"] = "asked"
    omits: bool = False

    @property
    def place(self) -> Place:
        return _place(self.at)


class Retrieval(Section):
    """A read that ranks passages for the free text in `query`. Without `at`, a result is one passage.

    It gives at `most` so many, or as many as the argument `limit` says, and `none` when it finds nothing.
    With `public`, any passage may be shown to any customer. Without it, only one that several of them got.
    """

    query: str
    at: Literal["."] | Pattern | None = None
    most: Annotated[int, Field(ge=1)] = 1
    limit: str | None = None
    none: Annotated[Value, AfterValidator(templates.check)] = None
    public: bool = False

    @model_validator(mode="after")
    def _has_a_list_to_cut(self) -> Self:
        if self.at is None and self.most > 1:
            raise ValueError("to give several passages, it needs `at`: where the result lists them")
        return self

    @property
    def arguments(self) -> set[str]:
        return {self.query, *filter(None, [self.limit]), *templates.arguments_in(self.none)}

    @property
    def place(self) -> Place | None:
        return None if self.at is None else _place(self.at)
