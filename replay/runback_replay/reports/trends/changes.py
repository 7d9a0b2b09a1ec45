"""What changed from one run to another: in the agent, and in the test that it was given."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, TypeAlias

from runback_proxy import jsontext
from runback_replay.basics.wording import count, listed
from runback_replay.reports.charts import spread
from runback_replay.reports.setup import models_of
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults
from runback_replay.specs.run_settings import RealAgentSettings, SuiteSource
from runback_replay.trials.record import RunRecord, Transcript

Kind: TypeAlias = Literal["model", "prompt", "agent", "suite", "scenarios", "customer", "world", "grading"]
# After any other change, pass^k measures something else.
OF_THE_AGENT: tuple[Kind, ...] = ("model", "prompt", "agent")
# How many of a run's transcripts are read for what its settings do not say.
_SAMPLED = 5


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that differs from an earlier run. `detail` is for people."""

    kind: Kind
    detail: str


def conditions(run: RunRecord) -> dict[Kind, str]:
    """The settings of the test, without the paths, addresses and limits of the machine that ran it."""
    settings, models = run.settings, models_of(run)
    assert isinstance(settings.source, SuiteSource)
    customer, world = settings.customer, settings.source.world
    played = {who: f"played by {listed(names)}" for who, names in models.items()}
    return {
        "customer": _joined(
            customer.strategy,
            played.get("customer"),
            customer.model and _parameters(customer.model.parameters),
            *customer.personas,
        ),
        "world": _joined(
            world.kind,
            PurePath(world.address).name if world.kind == "python" else None,
            world.bind and f"your code for {listed(sorted(world.bind))}",
            played.get("world"),
        ),
        "grading": _joined(
            f"Runback {run.runback}",
            "judge" in played and f"a judge {'of answers ' * settings.judge_answers}{played['judge']}",
            *sorted(settings.source.checks),
            settings.max_steps and f"at most {count(settings.max_steps, 'step')}",
            settings.trial_timeout and f"at most {settings.trial_timeout:g} s",
        ),
    }


def changes(repository: RunRepository, before: RunResults, after: RunResults) -> list[Change]:
    old, new = before.run, after.run
    samples = _samples(repository, before, after)
    found = [*_of_model(old, new, samples), *_of_prompt(old, new, samples)]
    was, now = ({"agent": _agent(run)} | conditions(run) for run in (old, new))
    differing: list[Kind] = ["agent", "customer", "world", "grading"]
    found += [Change(kind, f"{was[kind]} → {now[kind]}") for kind in differing if was[kind] != now[kind]]
    if old.provenance.digest != new.provenance.digest:
        found.append(Change("suite", _suite_edits(old, new)))
    had, has = ({scenario.id for scenario in run.scenarios} for run in (old, new))
    if had != has:
        sides = [run.settings.split or "both sides" for run in (old, new)]
        detail = _joined(
            has - had and f"{len(has - had):,} added",
            had - has and f"{len(had - has):,} left out",
            sides[0] != sides[1] and f"split {sides[0]} → {sides[1]}",
        )
        found.append(Change("scenarios", detail))
    return found


def _suite_edits(old: RunRecord, new: RunRecord) -> str:
    """The digest also covers the tools, the prompts and the scenarios that neither run took."""
    was = {scenario.id: scenario.digests for scenario in old.scenarios}
    edited = sum(bool(s.digests and was.get(s.id) and was[s.id] != s.digests) for s in new.scenarios)
    before, after = (run.provenance.digest.partition("+")[0] for run in (old, new))
    if before == after:
        return "its gaps have other answers"
    return f"{count(edited, 'scenario')} edited" if edited else f"digest {before[:8]} → {after[:8]}"


def _samples(repository: RunRepository, *runs: RunResults) -> list[list[Transcript]]:
    """For each run, a transcript of each of a few scenarios that all of them got through."""
    ran = [{t.scenario: t.number for t in each.trials if t.grade.verdict != "error"} for each in runs]
    shared = spread(sorted(set.intersection(*map(set, ran))), _SAMPLED)
    return [
        [repository.trial(each.run, scenario, numbers[scenario]).transcript for scenario in shared]
        for each, numbers in zip(runs, ran, strict=True)
    ]


def _of_model(old: RunRecord, new: RunRecord, samples: list[list[Transcript]]) -> Iterator[Change]:
    """A team's own agent picks its model, and a provider may move an alias. Only the calls show those."""
    shared = {s.id for s in old.scenarios} & {s.id for s in new.scenarios}
    planned = [{s.model for s in run.scenarios if s.id in shared or not shared} for run in (old, new)]
    calls = [[c for t in own for c in t.calls if c.caller == "agent" and not c.error] for own in samples]
    asked = [{call.model for call in own} for own in calls]
    answered = [{call.response_model for call in own} for own in calls]
    is_own = any(isinstance(run.settings.agent, RealAgentSettings) for run in (old, new))
    for sides in (asked if is_own and all(asked) else planned, answered):
        was, now = (listed(sorted(filter(None, models))) for models in sides)
        if was and now and was != now:
            yield Change("model", f"{was} → {now}")
            return


def _of_prompt(old: RunRecord, new: RunRecord, samples: list[list[Transcript]]) -> Iterator[Change]:
    """The suite's own prompt is not among a run's settings, but a rebuilt agent's transcripts have it."""
    agents = [run.settings.agent for run in (old, new)]
    if any(isinstance(agent, RealAgentSettings) for agent in agents):
        return
    given = [jsontext.dumps([agent.prompt, sorted(agent.prompts.items())]) for agent in agents]
    sent = [[m.text for t in own for m in t.messages[:1] if m.role == "system"] for own in samples]
    # A prompt that was tried with --prompt and then written into the suite has not changed.
    is_seen_whole = bool(sent[0]) and agents[0].prompts == agents[1].prompts
    if sent[0] == sent[1] and (is_seen_whole or given[0] == given[1]):
        return
    was, now = (
        f"given ({hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]})"
        if agent.prompt is not None or agent.prompts
        else "the suite's"
        for agent, text in zip(agents, given, strict=True)
    )
    yield Change("prompt", f"{was} → {now}" if was != now else "edited in the suite")


def _agent(run: RunRecord) -> str:
    agent = run.settings.agent
    if isinstance(agent, RealAgentSettings):
        name = {"python": agent.entry.rpartition("/")[2], "command": agent.entry, "http": "at a URL"}
        what = f"your agent {name[agent.form]}{' in the served world' * agent.served}"
    else:
        what = f"rebuilt, {agent.strategy}"
    return _joined(
        what,
        _parameters(agent.model.parameters),
        agent.shortcuts and f"behind {agent.shortcuts}",
        *(f"{tool} as {name}" for tool, name in sorted(agent.rename.items())),
        *(f"{tool} live" for tool in sorted(agent.live)),
    )


def _parameters(parameters: dict[str, object]) -> str:
    return ", ".join(f"{name}={jsontext.dumps(value)}" for name, value in sorted(parameters.items()))


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
