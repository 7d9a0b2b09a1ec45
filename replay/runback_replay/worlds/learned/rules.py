"""tools.yaml: what was learned about the tools, in a form that a person can correct."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.basics.verdict import Kind
from runback_replay.basics.yamlfile import Section
from runback_replay.specs.expectation import Pattern, Value
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.tool_names import kind_from_name

FILE = "tools.yaml"
HEADER = """\
What Runback learned about your tools. Correct what is wrong, then mine again: your edits are kept.
kind: read, write, handoff, compute or echo. Only a write changes the state that a trial is graded on.
An answer made by a rule is `derived` where the tool is `trusted`, and `guessed` elsewhere.
docs/reference/worlds.md explains every key."""
# The part of the state that lists the writes, or the arguments, that leave no trace in a record.
LOG = "writes"


def _check_expression(text: str) -> str:
    expressions.parse(text)
    return text


Expression = Annotated[str, AfterValidator(_check_expression)]
Template = Annotated[Value, AfterValidator(templates.check)]


class Collection(Section):
    """Records of one kind. `key` is the field that holds a record's own key, if one does.

    `fields` tell a whole record from a summary of it. `key_format` has # for a digit and @ for a capital.
    """

    key: str | None = None
    fields: list[str] = []
    key_format: str | None = None
    missing: Template = None


class RefusalRule(Section):
    """Without `when`, the backend was seen to say this and no rule explains why."""

    when: Expression | None = None
    says: Template
    guess: bool = False


class Effect(Section):
    """What a write does to the record of `collection` that has `key`."""

    collection: str | None = None
    key: Expression | None = None
    sets: dict[Pattern, Template] = {}
    appends: dict[Pattern, Template] = {}


class _Heading(Section):
    """The keys that come first in a tool's entry."""

    kind: Annotated[Kind, BeforeValidator(lambda text: str(text).lower().replace("-", ""))]
    evidence: str = ""


class ToolRules(Effect, _Heading):
    """One tool's entry in tools.yaml.

    `returns` is where a result holds the record: `.` for the result itself, and `*` for each of a list.
    """

    returns: Literal["."] | Pattern | None = None
    where: dict[Pattern, Expression] = {}
    creates: Template = None
    deletes: bool = False
    also: list[Effect] = []
    answer: Template = None
    requires: list[str] = []
    formats: dict[str, str] = {}
    refuses: list[RefusalRule] = []
    assumes: list[Expression] = []
    trusted: bool = False
    follows: list[str] = []
    varies: bool = False
    free_text: list[str] = []
    unordered: list[str] = []
    defaults: dict[str, Value] = {}
    ignored: list[Pattern] = []
    logged: list[str] | None = None

    @model_validator(mode="after")
    def _names_its_record(self) -> Self:
        changes = self.sets or self.appends or self.deletes or self.creates is not None
        if (changes or self.key or self.where) and not self.collection:
            raise ValueError("a rule about a record needs a `collection`")
        if changes and not self.key:
            raise ValueError("a rule that changes a record needs its `key`, such as args.order_id")
        if not all(effect.collection and effect.key for effect in self.also):
            raise ValueError("each effect under `also` needs a `collection` and a `key`")
        return self

    @property
    def place(self) -> Place | None:
        if self.returns is None:
            return None
        return () if self.returns == "." else paths.parse(self.returns)

    @property
    def lists(self) -> bool:
        return "*" in (self.place or ())


def _kind_alone(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


Style = Literal["json", "compact", "python"]


class Rules(Section):
    """The whole of tools.yaml. `error` is how the backend words an error, with `${message}` for the text."""

    version: Literal[1, 2] = 1
    tools: dict[str, Annotated[ToolRules, BeforeValidator(_kind_alone)]] = {}
    collections: dict[str, Collection] = {}
    error: Template = "Error: ${message}"
    style: Style = "json"
    ignore: list[Pattern] = []
    unordered: list[Pattern] = []

    def tool(self, name: str) -> ToolRules:
        """Of a tool that the file does not list, only the name is known."""
        return self.tools.get(name) or ToolRules(kind=kind_from_name(name) or "read")

    def kind(self, name: str) -> Kind:
        return self.tool(name).kind
