"""The tools, arguments and collections that a suite names. A check on a misspelt one would check nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from runback_proxy.traffic import Conversation
from runback_replay.basics import paths, yamlfile
from runback_replay.basics.values import Place
from runback_replay.specs.expectation import ActionPattern, ArgumentRule
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.layout import AgentFile, agent_file
from runback_replay.suites.ledger import Ledger, read_corrections
from runback_replay.suites.scenario_files import ReadScenario
from runback_replay.suites.shared_checks import Entry
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.rules import FILE, LOG, Effect, Rules, ToolRules

# A collection may be one that no recording shows, so only a name this like a known one is taken for a slip.
_NEARLY_THE_SAME = 0.8


@dataclass(frozen=True, slots=True)
class _Use:
    """A tool, or one of its arguments, and the keys that lead to it in a file."""

    keys: Place
    tool: str
    argument: str | None = None


class Names:
    """The tools, arguments and collections that a suite knows, against which its files are checked."""

    def __init__(self, rules: Rules, agents: Sequence[AgentFile], offered: Collection[str] = ()) -> None:
        """`offered` are a test backend's tools, which may be newer than the recordings."""
        self._rules = rules
        self._has_schemas = any(agent.tools for agent in agents)
        self._arguments: dict[str, set[str]] = {}
        self._open: set[str] = set()
        for tool in (tool for agent in agents for tool in agent.tools):
            schema = tool.parameters or {}
            listed = schema.get("properties")
            self._arguments.setdefault(tool.name, set()).update(listed if isinstance(listed, dict) else ())
            if not listed or schema.get("additionalProperties", False) is not False:
                self._open.add(tool.name)
        self._tools = {*self._arguments, *rules.tools, *offered}
        effects = [effect for tool in rules.tools.values() for effect in (tool, *tool.also)]
        self._collections = {LOG, *rules.collections, *(e.collection for e in effects if e.collection)}

    def check_rules(self, folder: Path) -> None:
        """What mining wrote stands, since a backend may take an argument that no schema has."""
        uses = (use for name, tool in self._rules.tools.items() for use in _in_rules(name, tool))
        unknown = [use for use in uses if not self._knows(use)]
        edited = read_corrections(folder, Ledger(folder)) if unknown else {}
        for use in unknown:
            if use.keys[2] in edited.get(use.tool, ()):
                raise yamlfile.mistake(folder / FILE, use.keys, self._cause(use, "its schema under agents/"))

    def check_scenario(
        self,
        read: ReadScenario,
        agent: AgentFile,
        recording: Callable[[], Conversation | None],
        *,
        is_learned: bool,
    ) -> None:
        """Paths are checked only if `is_learned`, as a real world's state has a shape of its own."""
        scenario = read.scenario
        uses = [*_in_actions(scenario), *(_in_log(scenario) if is_learned else ())]
        for use in uses if agent.tools else ():
            if not self._knows(use) and not _was_recorded(use, recording()):
                raise read.mistake(use.keys, self._cause(use, agent_file(scenario.agent)))
        known = self._collections | scenario.world.state.keys()
        for keys, cause in _misspelt_collections(scenario, known) if is_learned else ():
            raise read.mistake(keys, cause)

    def check_entry(
        self,
        entry: Entry,
        scenarios: Sequence[Scenario],
        recordings: Callable[[], Iterable[Conversation | None]],
        *,
        is_learned: bool,
    ) -> None:
        """An entry of expect.yaml is checked as a scenario's `expect` is, with all that the suite knows."""
        stand_in = scenarios[0].model_copy(update={"expect": entry.checks})
        uses = [
            *_in_actions(stand_in),
            *_in_alternatives(stand_in),
            *(_in_log(stand_in) if is_learned else ()),
        ]
        for use in uses if self._has_schemas else ():
            if not self._knows(use) and not any(_was_recorded(use, each) for each in recordings()):
                cause = self._cause(use, "its schema under agents/")
                raise yamlfile.mistake(entry.path, (*entry.keys, *use.keys[1:]), cause)
        known = self._collections.union(*(scenario.world.state for scenario in scenarios))
        for keys, cause in _misspelt_collections(stand_in, known) if is_learned else ():
            raise yamlfile.mistake(entry.path, (*entry.keys, *keys[1:]), cause)

    def _knows(self, use: _Use) -> bool:
        if use.argument is None:
            return use.tool in self._tools
        return use.tool in self._open or use.argument in self._arguments.get(use.tool, [use.argument])

    def _cause(self, use: _Use, schemas: str) -> str:
        if use.argument is None:
            hint = _nearest(use.tool, self._tools)
            return f"the suite has no tool {use.tool}.{hint} If it is a new tool, list it in {FILE}."
        known = self._arguments[use.tool]
        hint = _nearest(use.argument, known) or f" It has {', '.join(sorted(known))}."
        return f"{use.tool} has no argument {use.argument}.{hint} If it is a new one, add it to {schemas}."


def _in_rules(name: str, tool: ToolRules) -> Iterator[_Use]:
    def of_effect(effect: Effect) -> dict[str, Any]:
        return {"key": templates.hole(effect.key or "null"), "sets": effect.sets, "appends": effect.appends}

    made = of_effect(tool) | {
        "where": [templates.hole(test) for test in tool.where.values()],
        "creates": tool.creates,
        "also": [of_effect(effect) for effect in tool.also],
        "answer": tool.answer,
        "refuses": [[templates.hole(rule.when or "null"), rule.says] for rule in tool.refuses],
        "assumes": [templates.hole(test) for test in tool.assumes],
    }
    named: dict[str, Collection[str]] = {key: templates.arguments_in(value) for key, value in made.items()}
    for key in ("requires", "refers", "formats", "free_text", "unordered", "defaults", "logged"):
        named[key] = getattr(tool, key) or ()
    named["result"] = tool.result.arguments if tool.result else ()
    named["several"] = [tool.several.argument] if tool.several else ()
    named["retrieves"] = tool.retrieves.arguments if tool.retrieves else ()
    for key, arguments in named.items():
        yield from (_Use(("tools", name, key), name, argument) for argument in sorted(arguments))


def _in_actions(scenario: Scenario) -> Iterator[_Use]:
    expect = scenario.expect
    patterns: list[tuple[Place, ActionPattern]] = [
        *((("require", i), pattern) for i, pattern in enumerate(expect.require)),
        *((("forbid", i), pattern) for i, pattern in enumerate(expect.forbid)),
        *((("order", i, "first"), order.first) for i, order in enumerate(expect.order)),
        *((("order", i, "then"), order.then) for i, order in enumerate(expect.order)),
    ]
    rules: list[tuple[Place, ArgumentRule]] = [(("arguments", i), r) for i, r in enumerate(expect.arguments)]
    for n, other in enumerate(expect.alternatives):
        rules += [(("alternatives", n, "arguments", i), rule) for i, rule in enumerate(other.arguments)]
    for keys, rule in rules:
        yield _Use(("expect", *keys), rule.tool)
        for part in ("where", "free", "choices", "defaults", "dictated"):
            yield from (_Use(("expect", *keys, part, a), rule.tool, a) for a in getattr(rule, part))
    for keys, pattern in patterns:
        yield _Use(("expect", *keys), pattern.tool)
        yield from (_Use(("expect", *keys, "arguments", a), pattern.tool, a) for a in pattern.arguments)


def _in_alternatives(scenario: Scenario) -> Iterator[_Use]:
    """For those that a person wrote. A mined one comes from another recording, which vouches for it."""
    for index, other in enumerate(scenario.expect.alternatives):
        for number, write in enumerate(other.writes):
            keys = ("expect", "alternatives", index, "writes", number)
            yield from (_Use(keys, write.tool, argument) for argument in (None, *write.arguments))


def _paths(scenario: Scenario) -> Iterator[tuple[Place, Place]]:
    expect = scenario.expect
    yield from ((("expect", "state", path), paths.parse(path)) for path in expect.state)
    yield from ((("expect", "assert", i), paths.parse(a.path)) for i, a in enumerate(expect.assertions))
    for key, patterns in (("ignore", expect.ignore), ("unordered", expect.unordered)):
        yield from ((("expect", key, i), paths.parse(path)) for i, path in enumerate(patterns))


def _misspelt_collections(scenario: Scenario, known: Collection[str]) -> Iterator[tuple[Place, str]]:
    for keys, place in _paths(scenario):
        if place[0] not in known and (hint := _nearest(str(place[0]), known, _NEARLY_THE_SAME)):
            yield keys, f"the learned world has no collection {place[0]}.{hint}"


def _in_log(scenario: Scenario) -> Iterator[_Use]:
    for keys, place in _paths(scenario):
        if place[0] != LOG or len(place) < 2 or place[1] == "*":
            continue
        tool = str(place[1])
        yield _Use(keys, tool)
        if len(place) > 3 and place[3] != "*":
            yield _Use(keys, tool, str(place[3]))
        calls = scenario.expect.state[str(keys[2])] if keys[1] == "state" and len(place) == 2 else None
        for index, call in enumerate(calls if isinstance(calls, list) else ()):
            yield from (_Use((*keys, index, a), tool, a) for a in (call if isinstance(call, dict) else ()))


def _was_recorded(use: _Use, recording: Conversation | None) -> bool:
    return recording is not None and any(
        action.call.name == use.tool and use.argument in (None, *(action.call.parsed() or ()))
        for action in recording.actions
    )


def _nearest(name: str, known: Collection[str], cutoff: float = 0.6) -> str:
    near = get_close_matches(name, sorted(known), 1, cutoff)
    return f" Did you mean {near[0]}?" if near else ""
