"""The agents seen in traffic, written to a suite's `agents/` and `prompts/`."""

import re
import sys
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

import msgspec

from runback_proxy import jsontext
from runback_proxy.messages import Verbatim
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics import yamlfile
from runback_replay.formats.schemas import infer_tools
from runback_replay.mining.prompts import Sighting, find_templates, sight
from runback_replay.mining.teams import Part, Routes, parts_of, turns_in
from runback_replay.specs.job_names import words_of
from runback_replay.specs.request_pattern import system_prompt, without_given
from runback_replay.specs.scenario import Handoff, Return
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger, digest

# These identify one request or customer, and say nothing of how the agent behaves.
_PER_REQUEST = frozenset(
    {"user", "metadata", "safety_identifier", "prompt_cache_key", "seed", "store", "stream_options"}
)
_HEADER = "The agent as it was recorded. `runback replay` rebuilds it from this file and its prompt."
_DEFAULT = "default"
# Where a trace does not say what an agent's tools are, they are inferred from so many of its actions.
_MOST_ACTIONS = 2000


def slug(text: str, *, otherwise: str) -> str:
    """The text as a file name."""
    return "-".join(re.findall(r"[a-z0-9]+", words_of(text)))[:60].strip("-") or otherwise


@dataclass
class FoundAgent:
    """An agent that serves customers. `name` is that of its prompt, and the rest count conversations.

    Those with no system prompt are one, with no name, and `prompt` is then how one of them was addressed.
    """

    name: str
    prompt: str
    opened: int = 0
    taken_over: int = 0
    of_several_turns: int = 0


@dataclass(frozen=True, slots=True)
class _Setup:
    """All that an agent's file holds but its prompt. Equal ones are shared."""

    name: str | None
    document: Verbatim
    is_unstored: bool


class Setups:
    """The distinct agents in the traffic. Each part of a conversation has one, by the part's id.

    `observe` all the traffic, then `settle`, then `write` for each scenario's conversation.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # Agents that take over are kept apart by their labels, as their prompts may share most of their text.
        self._sightings: dict[str, list[Sighting]] = defaultdict(list)
        self._labels: dict[str, str] = {}
        self._setups: dict[str, _Setup] = {}
        self._distinct: dict[str, _Setup] = {}
        self._undeclared: dict[str, list[Action]] = {}
        self._inferred: dict[object, Verbatim] = {}
        self._contexts: dict[str, tuple[str, dict[str, str]]] = {}
        self._templates = dict(ledger.templates)
        self._in_teams: set[object] = set()
        self._routes = Routes(self._role_of)
        self._written: set[str] = set()
        self._unstored: set[str] = set()
        self._of_several_turns: set[str] = set()
        self._promptless = FoundAgent("", "")

    def observe(self, conversation: Conversation) -> None:
        parts = parts_of(conversation)
        self._routes.observe(conversation, parts)
        if has_several_turns := turns_in(conversation.messages) > 1:
            self._of_several_turns.add(conversation.id)
        if not system_prompt(conversation):
            found, opening = self._promptless, "".join(each.text for each in conversation.messages[:1])
            found.prompt = found.prompt or " ".join(opening.split())[:200]
            found.opened, found.of_several_turns = (
                found.opened + 1,
                found.of_several_turns + has_several_turns,
            )
        for part, end in zip(parts, [*(part.start for part in parts[1:]), sys.maxsize], strict=True):
            view = part.view
            if prompt := system_prompt(view):
                is_first = not part.start or part.returns
                label = part.label or ("" if is_first else "agent")
                self._labels[view.id] = slug(
                    label if len(parts) > 1 else view.agent or "", otherwise=_DEFAULT
                )
                group = "" if is_first else self._labels[view.id]
                self._sightings[group].append(sight(view, sys.intern(prompt)))
            if len(parts) > 1:
                self._setups[view.id] = self._setup(view)
            if not view.tools:
                # A call in a history that the model was only given shows no tool that it had.
                own = without_given(conversation).actions if len(parts) == 1 else conversation.actions
                self._undeclared[view.id] = [a for a in own if part.start <= a.asked_at < end]

    def settle(self) -> None:
        """Templates that the suite already has come first, so that its placeholders keep their names."""
        for group in sorted(self._sightings, key=lambda group: not group):
            known = sorted(self._templates, key=lambda name: -sum(map(len, self._templates[name].fixed)))
            new = [each for each in self._sightings[group] if not any(self._fit(each, n) for n in known)]
            for template, sightings in find_templates(new):
                labels = (self._labels[sighting.conversation] for sighting in sightings)
                name = _unused(next((each for each in labels if each != _DEFAULT), _DEFAULT), self._templates)
                self._templates[name] = template
                for sighting in sightings:
                    self._fit(sighting, name)
        self._in_teams = set(map(self._role_of, self._setups))
        self._routes.settle()
        actions: dict[object, list[Action]] = defaultdict(list)
        for part, own in self._undeclared.items():
            actions[self._role_of(part)] += own
        for role, own in actions.items():
            if own:
                self._inferred[role] = {"tools": msgspec.to_builtins(infer_tools(own[-_MOST_ACTIONS:]))}

    def _fit(self, sighting: Sighting, name: str) -> bool:
        context = self._templates[name].context(sighting.prompt)
        if context is not None:
            self._contexts[sighting.conversation] = (name, context)
        return context is not None

    def _role_of(self, part: str) -> str | None:
        return self._contexts[part][0] if part in self._contexts else None

    def found(self) -> list[FoundAgent]:
        """The busiest first."""
        agents = {"": self._promptless} if self._promptless.opened else {}
        met = set()
        for part, (name, _) in sorted(self._contexts.items()):
            conversation, is_later, _ = part.partition("\0")
            if name not in agents:
                agents[name] = FoundAgent(name, " ".join(self._templates[name].text.split()))
            if (conversation, name) not in met:
                met.add((conversation, name))
                agents[name].opened += not is_later
                agents[name].taken_over += bool(is_later)
                agents[name].of_several_turns += conversation in self._of_several_turns
        return sorted(agents.values(), key=lambda agent: (-agent.opened, -agent.taken_over, agent.name))

    def write(self, parts: Sequence[Part]) -> tuple[str, dict[str, str], list[Handoff]]:
        """Write a conversation's agents if they are new, with all that they can hand off to.

        Gives the first one's name, the context of its prompt, and the hand-offs.
        """
        names = [self._write(part.view.id, self._setup(part.view)) for part in parts]
        contexts = [self._contexts.get(part.view.id, (None, {}))[1] for part in parts]
        handoffs = []
        for (before, part), name, context in zip(pairwise(parts), names[1:], contexts[1:], strict=True):
            if part.adds is not None:
                turn = max(part.turn, 1)
                handoffs.append(
                    Handoff(to=name, turn=turn, after_reply=True, adds=part.adds, context=context)
                )
                continue
            if part.call is None:
                handoffs.append(Handoff(to=name, turn=max(part.turn, before.turn + 1), context=context))
                continue
            given = part.call.parsed() or {}
            choosing = {
                key for each, _ in self._routes.of_tool(before.view.id, part.call.name) for key in each
            }
            arguments = {key: given[key] for key in choosing if key in given}
            handoffs.append(Handoff(to=name, tool=part.call.name, arguments=arguments, context=context))
        return names[0], contexts[0], handoffs

    def _setup(self, view: Conversation) -> _Setup:
        document: Verbatim = {
            "version": 1,
            "model": view.model,
            "api": view.api,
            "prompt": None,
            "parameters": {k: v for k, v in view.parameters.items() if k not in _PER_REQUEST},
            "tools": msgspec.to_builtins(view.tools),
        }
        setup = _Setup(view.agent, document, view.parameters.get("store") is False)
        return self._distinct.setdefault(
            digest(jsontext.dumps([view.agent, document, setup.is_unstored])), setup
        )

    def _write(self, part: str, setup: _Setup) -> str:
        ledger, prompt = self._ledger, self._role_of(part)
        document: Verbatim = setup.document | {"prompt": prompt}
        key = digest(jsontext.dumps([setup.name, document]))
        if key not in ledger.agents:
            otherwise = prompt if prompt and prompt in self._in_teams else _DEFAULT
            ledger.agents[key] = _unused(slug(setup.name or "", otherwise=otherwise), ledger.agents.values())
        name = ledger.agents[key]
        # One call that asked the provider not to keep it is enough for the agent's replays to ask the same.
        if setup.is_unstored and name not in self._unstored:
            self._unstored.add(name)
            self._written.discard(name)
            document["parameters"] = document["parameters"] | {"store": False}
        if name not in self._written:
            self._written.add(name)
            document |= {} if document["tools"] else self._inferred.get(prompt, {})
            ledger.write_yaml(layout.agent_file(name), self._with_routes(name, part, document), _HEADER)
            if prompt is not None:
                ledger.templates[prompt] = self._templates[prompt]
                ledger.write_text(layout.prompt_file(prompt), self._templates[prompt].text)
        return name

    def _with_routes(self, name: str, part: str, document: Verbatim) -> Verbatim:
        """Routes that an earlier mining found stay, as the traffic that showed them may be gone."""
        routes: Verbatim = {}
        path = self._ledger.files.path(layout.agent_file(name))
        earlier = yamlfile.load(path, layout.AgentFile) if path.exists() else layout.AgentFile(version=1)
        for tool in document["tools"]:
            for arguments, target in self._routes.of_tool(part, tool["name"]):
                route = {"tool": tool["name"], **({"arguments": arguments} if arguments else {})}
                routes.setdefault("handoffs", []).append(
                    route | {"to": self._write(target, self._setups[target])}
                )
        found = [(route["tool"], route.get("arguments", {})) for route in routes.get("handoffs", ())]
        for old in earlier.handoffs:
            if (old.tool, old.arguments) not in found:
                routes.setdefault("handoffs", []).append(old.model_dump(exclude_defaults=True))
        # The first that fits a call is taken, so those that name arguments come first.
        routes.get("handoffs", []).sort(key=lambda route: ("arguments" not in route, str(route.get("tool"))))
        if after := self._routes.next_turn(part):
            routes["next_turn"] = self._write(after, self._setups[after])
        elif earlier.next_turn and not self._routes.has_seen_turns(part):
            routes["next_turn"] = earlier.next_turn
        onward = None if self._routes.has_seen_replies(part) else earlier.after_reply
        if hearer := self._routes.after_reply(part):
            onward = Return(to=self._write(hearer[0], self._setups[hearer[0]]), adds=hearer[1])
        if onward:
            routes["after_reply"] = onward.model_dump(exclude_defaults=True)
        if not routes:
            return document
        # Above the tools, which run to many lines.
        rest = {key: value for key, value in document.items() if key != "tools"}
        return rest | {"version": 2} | routes | {"tools": document["tools"]}


def _unused(stem: str, taken: Container[str]) -> str:
    return next(name for i in count(1) if (name := stem if i == 1 else f"{stem}-{i}") not in taken)
