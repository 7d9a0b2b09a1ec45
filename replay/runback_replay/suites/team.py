"""A suite's agents, and those of one scenario made ready for a trial."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import read_text
from runback_replay.basics import yamlfile
from runback_replay.specs.request_pattern import RequestPattern
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import AgentSetup
from runback_replay.suites import layout
from runback_replay.suites.context import borrowed
from runback_replay.suites.template import carry_over, fill, placeholders

# Each agent's file, and the text of its prompt.
Recorded = dict[str, tuple[layout.AgentFile, str]]


def load_agents(folder: Path, scenarios: Iterable[Scenario], files: Mapping[str, Path]) -> Recorded:
    """Those that the scenarios name, and all that these can hand off to."""
    recorded: Recorded = {}
    waiting = [(name, files[s.id]) for s in scenarios for name in (s.agent, *(h.to for h in s.handoffs))]
    for name, user in waiting:
        if name in recorded:
            continue
        path = folder / layout.agent_file(name)
        if not path.exists():
            raise RunbackError(f"{user}: its agent is {name}, but there is no {path}")
        agent = yamlfile.load(path, layout.AgentFile)
        recorded[name] = agent, read_text(folder / layout.prompt_file(agent.prompt)) if agent.prompt else ""
        waiting += [(target, path) for target in _targets(agent)]
    return recorded


def _targets(agent: layout.AgentFile) -> Iterator[str]:
    yield from (route.to for route in agent.handoffs)
    if agent.next_turn:
        yield agent.next_turn
    if agent.after_reply:
        yield agent.after_reply.to


def team_setup(
    recorded: Recorded, scenario: Scenario, patterns: Mapping[str, RequestPattern], prompt: str | None
) -> AgentSetup:
    """The first agent, with `prompt` if there is one, and with any others that a trial may meet."""
    contexts = {scenario.agent: scenario.context}
    for handoff in scenario.handoffs:
        contexts.setdefault(handoff.to, handoff.context)
    names = list(contexts)
    for name in names:
        names += [target for target in dict.fromkeys(_targets(recorded[name][0])) if target not in names]
    team = {}
    for name in names:
        agent, template = recorded[name]
        context = contexts[name] if name in contexts else borrowed(placeholders(template), scenario)
        with_context = partial(carry_over, recorded=template, context=context)
        is_first = name == scenario.agent or (agent.prompt or name) == recorded[scenario.agent][0].prompt
        team[name] = AgentSetup(
            with_context(prompt) if prompt is not None and is_first else fill(template, context),
            tuple(tool.spec() for tool in agent.tools),
            agent.model,
            agent.api,
            agent.parameters,
            pattern=patterns.get(name, RequestPattern()),
            names=(name, agent.prompt or name),
            with_context=with_context,
            routes=tuple(agent.handoffs),
            next_turn=agent.next_turn,
            after_reply=agent.after_reply,
        )
    first = team[scenario.agent]
    if len(team) == 1:
        return first
    tools = {tool.name: tool for member in reversed(team.values()) for tool in member.tools}
    order = dict.fromkeys(tool.name for member in team.values() for tool in member.tools)
    return dataclasses.replace(
        first, tools=tuple(tools[name] for name in order), team=team, handoffs=tuple(scenario.handoffs)
    )
