"""tools.yaml: what was learned about the tools, in a form that a person can correct."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from runback_proxy.jsontext import JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.basics.verdict import PREVIEW, Kind
from runback_replay.basics.yamlfile import Section, since_version_2
from runback_replay.specs.expectation import Pattern, Value
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.read_rules import Retrieval, Several
from runback_replay.worlds.learned.search_rules import Search
from runback_replay.worlds.learned.texts.result_format import ResultFormat
from runback_replay.worlds.learned.tool_names import is_preview, kind_from_name

FILE = "tools.yaml"
HEADER = """\
What Runback learned about your tools. Correct what is wrong, then mine again: your edits are kept.
kind: read, write, handoff (to a person), routing (to another agent), compute or echo.
Only a write changes the state that a trial is graded on. Check first the tools that have a `doubt`.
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
    # Why a person should check the kind.
    doubt: str = since_version_2("")
    # The values of an argument that make a call a preview. Null stands for leaving the argument out.
    preview: dict[str, list[Value]] = since_version_2({})
    # A write that is neither demanded nor held against a trial, unless the scenario asks for it.
    optional: bool = since_version_2(False)
    # Mining demands an optional write where the customer used one of these words, or beside these tools.
    asked_by: list[str] = since_version_2([])
    needed_with: list[str] = since_version_2([])


class ToolRules(Effect, _Heading):
    """One tool's entry in tools.yaml.

    `returns` is where a result holds the record: `.` for the result itself, and `*` for each of a list.
    """

    returns: Literal["."] | Pattern | None = None
    where: dict[Pattern, Expression] = {}
    search: Search | None = since_version_2(None)
    creates: Template = None
    deletes: bool = False
    also: list[Effect] = []
    answer: Template = None
    requires: list[str] = []
    refers: list[str] = since_version_2([])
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
    result: ResultFormat | None = since_version_2(None)
    several: Several | None = since_version_2(None)
    retrieves: Retrieval | None = since_version_2(None)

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

    @model_validator(mode="after")
    def _counts_a_tool(self) -> Self:
        for name, tool in self.tools.items():
            if tool.search and tool.search.of is not None and tool.search.of not in self.tools:
                raise ValueError(f"tools.{name}.search.of: no tool is named `{tool.search.of}`")
        return self

    def tool(self, name: str) -> ToolRules:
        """Of a tool that the file does not list, only the name is known."""
        if name in self.tools:
            return self.tools[name]
        return ToolRules(kind="read" if name.endswith(PREVIEW) else kind_from_name(name) or "read")

    def name_of(self, tool: str, arguments: JsonObject | None) -> str:
        """The name that a call goes by in these rules: `cancel (preview)` for a preview, else its tool's."""
        rules = self.tools.get(tool)
        previews = rules is not None and arguments is not None and is_preview(rules.preview, arguments)
        return tool + PREVIEW if previews else tool

    def kind(self, name: str, arguments: JsonObject | None = None) -> Kind:
        """With `arguments`, the kind of that one call. Recorded actions and graded steps need none."""
        return self.tool(self.name_of(name, arguments)).kind
