"""Recorded actions, with no more in them than a world needs."""

from dataclasses import dataclass, replace
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import is_id, is_shallow
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.texts.result_format import ResultFormat

_NO_RULES = Rules()


@dataclass(frozen=True, slots=True)
class Recorded:
    """One recorded action: the call, and the text that it got. `tool` is as `Rules.name_of` gives it."""

    tool: str
    arguments: JsonObject
    content: str
    refused: bool
    result: ResultFormat | None = None
    # The agent's framework, or a rule in tools.yaml, says that the result is an error, however it is worded.
    is_error: bool = False

    @property
    def value(self) -> Json:
        return self.read(self.content)

    def read(self, content: str) -> Json:
        """The value in another answer to this call."""
        result = self.result
        # A refusal is no record, even if it fits the template of one.
        is_sentence = self.refused and result is not None and result.syntax == "text"
        if is_sentence and result and result.quoted:
            return result.body(content) or results.read(content)
        return results.read(content, None if is_sentence else result)

    def in_format(self, result: ResultFormat | None) -> "Recorded":
        if result is None:
            return self
        refused = self.is_error or results.refuses_in_format(self.content, self.arguments, result)
        return replace(self, refused=refused, result=result)

    @property
    def call(self) -> str:
        return call_key(self.tool, self.arguments)


def recorded_action(action: Action, rules: Rules = _NO_RULES) -> Recorded | None:
    """None for an action that has no result, or arguments that no backend could have read."""
    arguments, result = action.call.parsed(), action.result
    if arguments is None or result is None or not is_shallow(arguments):
        return None
    name = rules.name_of(action.call.name, arguments)
    tool = rules.tools.get(name)
    is_error = result.is_error or is_listed_refusal(tool, result.content)
    refused = is_error or results.sounds_refused(result.content, arguments)
    recorded = Recorded(name, arguments, result.content, refused, is_error=is_error)
    return recorded.in_format(tool.result if tool else None)


def is_refused(action: Action, rules: Rules) -> bool:
    """It was answered, but with a refusal, or no backend could have read its arguments."""
    recorded = recorded_action(action, rules)
    return recorded.refused if recorded else action.result is not None


def is_listed_refusal(tool: ToolRules | None, content: str) -> bool:
    if tool is None or not tool.refuses or len(content) > 2000:
        return False
    value = Recorded("", {}, content, refused=True, result=tool.result).value
    return any(results.fits(rule.says, value) and not results.fits(rule.says, "") for rule in tool.refuses)


def recorded_actions(conversation: Conversation, rules: Rules = _NO_RULES) -> list[Recorded]:
    return [found for action in conversation.actions if (found := recorded_action(action, rules))]


def call_key(tool: str, arguments: JsonObject) -> str:
    return f"{tool} {jsontext.canonical(arguments)}"


def ids_in(value: Json) -> frozenset[str]:
    found: set[str] = set()
    waiting: list[tuple[str, Json]] = [("", value)]
    while waiting:
        name, item = waiting.pop()
        if isinstance(item, dict):
            waiting += item.items()
        elif isinstance(item, list):
            waiting += [(name, each) for each in item]
        elif is_id(item, name):
            found.add(str(item))
    return frozenset(found)


def without_ignored(tool: ToolRules, arguments: JsonObject) -> JsonObject:
    wanted: Any = arguments
    for pattern in tool.ignored:
        for place, _ in list(paths.select(arguments, paths.parse(pattern))):
            wanted = paths.put(wanted, place, None, remove=True)
    return dict(wanted)


def compared(tool: ToolRules, arguments: JsonObject) -> dict[str, Json]:
    """The arguments that say what a write did, spelled one way: no free text, no defaults, sets in order."""
    kept: dict[str, Json] = {
        name: value
        for name, value in without_ignored(tool, arguments).items()
        if name not in (*tool.free_text, *tool.preview)
        and value is not None
        and value != tool.defaults.get(name)
    }
    lists = {name: value for name in tool.unordered if isinstance(value := kept.get(name), list)}
    # Lists of one length may pair up, as old and new items do, so they are put in order together.
    for length in {len(value) for value in lists.values()}:
        names = [name for name, value in lists.items() if len(value) == length]
        rows = sorted(zip(*(lists[name] for name in names), strict=True), key=jsontext.canonical)
        kept |= {name: [row[column] for row in rows] for column, name in enumerate(names)}
    return kept
