"""The `expect` section of a scenario."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from runback_replay.basics import paths
from runback_replay.basics.values import text_keys
from runback_replay.basics.yamlfile import Section, since_version_2
from runback_replay.specs.answers import Answer, Fact, Told
from runback_replay.specs.sql import SqlCheck


def _check_pattern(path: str) -> str:
    paths.parse(path)
    return path


def _check_path(path: str) -> str:
    if "*" in paths.parse(path):
        raise ValueError("a path under `state` names one place; `*` works under `assert` and `ignore`")
    return path


# The part of the learned state that lists the writes, or the arguments, that leave no trace in a record.
LOG = "writes"
# Null is a value that a test may ask for, so it cannot also mean that the test is not asked for.
_UNSET = "<unset>"
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Value = Annotated[Any, BeforeValidator(text_keys)]


class ActionPattern(Section):
    """Calls of `tool` that have at least these arguments. A tool's name alone is short for any call of it."""

    tool: str
    arguments: dict[str, Value] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"tool": value} if isinstance(value, str) else value


class Order(Section):
    """No `then` may happen until a `first` has."""

    first: ActionPattern
    then: ActionPattern


class Assertion(Section):
    """Tests that must hold for everything that `path` names in the final state."""

    path: Pattern
    equals: Value = _UNSET
    not_equals: Value = _UNSET
    one_of: list[Value] | None = None
    contains: Value = _UNSET
    at_least: float | None = None
    at_most: float | None = None
    count: int | None = None
    exists: bool | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if not self.tests:
            names = ", ".join(name for name in type(self).model_fields if name != "path")
            raise ValueError(f"an assertion needs one of: {names}")
        return self

    @property
    def tests(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: value for name, value in self if name != "path" and value != fields[name].default}


Freedom = Literal["any value", "same day", "same words"]


class ArgumentRule(Section):
    """How a write's arguments are compared, in the calls of `tool` that have the arguments under `where`.

    `free` and `choices` let an argument differ from the expected one, and `defaults` has the values that are
    the same as leaving it out. `dictated` and `contains` check free text, which is otherwise not compared.
    """

    tool: str
    where: dict[str, Value] = {}
    free: dict[str, Freedom] = {}
    choices: dict[str, list[Value]] = {}
    defaults: dict[str, Value] = {}
    dictated: dict[str, Annotated[str, Field(pattern=r"\S")]] = {}
    contains: list[int | float | Annotated[str, Field(pattern=r"\S")]] = []

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.free or self.choices or self.defaults or self.dictated or self.contains):
            raise ValueError("a rule for arguments needs one of: free, choices, defaults, dictated, contains")
        return self


class Alternative(Section):
    """Another right way to do the task. The state that these writes leave passes in place of `state`."""

    writes: list[ActionPattern]
    arguments: list[ArgumentRule] = []


class Expectation(Section):
    """What a trial has to do to pass.

    `state` holds what must have changed by the end, by path.

    Nothing else may have, except what `ignore` or an assertion names.
    """

    model_config = ConfigDict(populate_by_name=True)

    state: dict[Annotated[str, AfterValidator(_check_path)], Value] = {}
    ignore: list[Pattern] = []
    unordered: list[Pattern] = []
    arguments: list[ArgumentRule] = since_version_2([])
    alternatives: list[Alternative] = since_version_2([])
    assertions: list[Assertion] = Field(default=[], alias="assert")
    require: list[ActionPattern] = []
    forbid: list[ActionPattern] = []
    order: list[Order] = []
    handoff: (
        Literal["required", "forbidden", "required if asked", "allowed if asked", "last resort"] | None
    ) = None
    tell: list[Told] = []
    answers: list[Answer] = since_version_2([])
    if_told: list[Fact] = since_version_2([])
    never_claims: list[Annotated[str, Field(pattern=r"\w")]] = since_version_2([])
    sql: list[SqlCheck] = []
    judge: list[Annotated[str, Field(pattern=r"\S")]] = []
    # What mining decided, by the key that it concerns, and on what evidence. No check reads it.
    why: dict[str, str] = since_version_2({})
