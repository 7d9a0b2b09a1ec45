"""The files of a suite, other than its scenarios and what was learned about its tools."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace
from pydantic import BeforeValidator

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Api, Message, ToolSpec
from runback_proxy.redaction.pseudonyms import EMAIL_DOMAIN
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Conversation
from runback_replay.basics.open_rule import OpenRule
from runback_replay.basics.yamlfile import Section, since_version_2
from runback_replay.specs.request_pattern import RequestPattern
from runback_replay.specs.scenario import Name, Return, Route

SUITE = "suite.yaml"
TOOLS = "tools.yaml"
SCENARIOS = "scenarios"


def scenario_file(name: str) -> str:
    return f"{SCENARIOS}/{name}.yaml"


def scenario_files(folder: Path) -> list[Path]:
    paths = (folder / SCENARIOS).rglob("*")
    return sorted(p for p in paths if p.suffix.lower() in (".yaml", ".yml") and not p.name.startswith("."))


def agent_file(name: str) -> str:
    return f"agents/{name}.yaml"


def prompt_file(name: str) -> str:
    return f"prompts/{name}.md"


def recording_file(name: str) -> str:
    return f"recordings/{name}.json"


def holds_pseudonyms(folder: Path) -> bool:
    """As far as can be told without a key, which is by its email addresses."""
    return any(f"@{EMAIL_DOMAIN}" in read_text(path) for path in folder.glob(recording_file("*")))


class SuiteFile(Section):
    """suite.yaml: what the suite was mined from, and how `open` trials count in a decision.

    `conversations` counts the traffic that was there to mine, and `jobs` counts it by job.
    """

    version: Literal[1, 2]
    conversations: int | None = None
    jobs: dict[str, int] = {}
    side_calls: int = since_version_2(0)
    side_cost_share: float | None = since_version_2(None)
    open: Annotated[OpenRule, BeforeValidator(lambda rule: str(rule).lower())] = since_version_2("worst")


class ToolSchema(Section):
    """One tool, as the recorded agent offered it to its model."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    provider_run: bool = False
    raw: dict[str, Any] | None = None
    api: Api | None = since_version_2(None)

    def spec(self) -> ToolSpec:
        return ToolSpec(**dict(self))


class AgentFile(Section):
    """The recorded agent. `prompt` names a file in `prompts/`.

    `handoffs` says where its tools lead, and `next_turn` who has the customer's next turn, if not itself.
    `after_reply` is for one that answers to another agent, as a supervisor's specialist does.
    """

    version: Literal[1, 2]
    model: str | None = None
    api: Api = "chat"
    prompt: Name | None = None
    parameters: dict[str, Any] = {}
    handoffs: list[Route] = since_version_2([])
    next_turn: Name | None = since_version_2(None)
    after_reply: Return | None = since_version_2(None)
    tools: list[ToolSchema] = []


class Recording(msgspec.Struct, frozen=True):
    """A scenario's source. Version 2 is for one that has a `pattern`, which version 1 would overlook.

    `later_patterns` are those of the agents that took over, by name.
    """

    version: Literal[1, 2]
    conversation: Conversation
    pattern: RequestPattern = RequestPattern()
    later_patterns: dict[str, RequestPattern] = {}


def dump_recording(
    conversation: Conversation, pattern: RequestPattern, later: Mapping[str, RequestPattern] | None = None
) -> str:
    """One message a line. Prompts and tools are left to the agents' files. Side calls are not replayed."""
    messages = list(conversation.messages)
    for position, message in enumerate(messages):
        if message.role != "system":
            break
        messages[position] = Message("system", ())
    calls = tuple(replace(call, message=None) for call in conversation.calls if not call.side)
    bare = replace(conversation, messages=(), tools=(), parameters={}, calls=calls, agents=())
    rest = msgspec.to_builtins(bare)
    del rest["messages"]
    lines = ",\n".join(map(jsontext.dumps, messages))
    opening: dict[str, object] = {"version": 1}
    if pattern != RequestPattern():
        opening |= {"version": 2, "pattern": pattern}
    if unusual := {name: each for name, each in (later or {}).items() if each != RequestPattern()}:
        opening |= {"version": 2, "later_patterns": unusual}
    head = jsontext.dumps(opening | {"conversation": rest}).removesuffix("}}")
    return f'{head},"messages":[\n{lines}\n]}}}}\n'


def load_recording(path: Path) -> Recording:
    try:
        document = jsontext.loads(read_text(path))
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > 2:
            raise RunbackError(f"{path} has format version {version}, which needs a newer Runback")
        return msgspec.convert(document, Recording)
    except ValueError as error:
        raise RunbackError(f"{path}: not a recording that this Runback can read: {error}") from None
