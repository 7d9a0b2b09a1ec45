"""τ-bench's tasks as the scenarios of a run."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, cast

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Verbatim
from runback_proxy.traffic import Conversation
from runback_replay.basics.verdict import Evidence, Grade
from runback_replay.basics.world import World
from runback_replay.grading.judge import current_judge
from runback_replay.specs.bench_settings import BenchSource, Domain
from runback_replay.specs.expectation import Expectation
from runback_replay.specs.scenario import Brief, Origin, Scenario
from runback_replay.specs.scenario_set import AgentSetup, Provenance
from runback_replay.tau.packages import find_package
from runback_replay.tau.protocol import InstalledDomain, Package, Rules
from runback_replay.tau.reward import Gold, compute_gold, grade_trial
from runback_replay.tau.selection import choose_domains, choose_tasks
from runback_replay.tau.sierra import TaskSet, compare_tasks, describe_tasks
from runback_replay.tau.tasks import Task, TaskFile, read_tasks
from runback_replay.tau.world import BenchWorld


@dataclass(eq=False)
class TaskSetup:
    """One task, with all that its trials share."""

    domain: Domain
    task: Task
    installed: InstalledDomain
    rules: Rules
    _setups: dict[str | None, AgentSetup] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        """Telecom's task ids are too long, and too full of punctuation, to be typed."""
        plain = re.fullmatch(r"[\w.-]{1,40}", self.task.id, re.ASCII)
        return f"{self.domain}-{self.task.id if plain else _digest([self.task.id])[:8]}"

    @cached_property
    def gold(self) -> Gold:
        try:
            return compute_gold(self.installed, self.task)
        except ValueError as error:
            raise RunbackError(f"Task {self.task.id} of {self.domain} cannot be run: {error}") from None

    @cached_property
    def customer_prompt(self) -> str:
        return self.installed.customer_prompt(self.task)

    def open(self) -> "TaskWorld":
        self.gold  # noqa: B018 (it says what is wrong with a task that cannot be set up)
        return TaskWorld(self)

    def setup(self, prompt: str | None) -> AgentSetup:
        if prompt not in self._setups:
            rules = self.rules
            own, tools = self.installed.agent(self.task)
            if prompt is not None and rules.solo:
                prompt_used = f"{prompt}\n\n{self.task.ticket}"
            else:
                prompt_used = own if prompt is None else prompt
            parameters: Verbatim = {"temperature": 0.0} | ({"tool_choice": "required"} if rules.solo else {})
            greets = not (rules.original or rules.solo)
            opening = (Message.of("assistant", self.installed.greeting),) if greets else ()
            # The world keeps the benchmark's limit. This one stops an agent whose calls never reach it.
            backstop = 2 * rules.max_steps + 1
            self._setups[prompt] = AgentSetup(
                prompt_used, tools, None, "chat", parameters, opening, rules.closing, backstop
            )
        return self._setups[prompt]


class TaskWorld(BenchWorld):
    """The benchmark's environment for one task."""

    def __init__(self, entry: TaskSetup) -> None:
        super().__init__(entry.installed.open(entry.task), entry.rules)
        self.entry = entry


class Benchmark:
    """τ-bench's tasks, as a run's scenarios. `file` saves reading `source.tasks` again."""

    isolated = True

    def __init__(self, source: BenchSource, file: TaskFile | None = None) -> None:
        if file is None and source.tasks:
            file = read_tasks(Path(source.tasks))
        self.source = source
        self.package: Package = find_package(
            source.package, original_tasks=bool(file and file.tasks[0].original)
        )
        self.entries: dict[str, TaskSetup] = {}
        self.scenarios: list[Scenario] = []
        self.task_sets: dict[Domain, TaskSet] = {}
        origin = Path(source.tasks).name if source.tasks else self.package.title
        domains = choose_domains(source, self.package, file)
        installed = {name: self.package.domain(name, solo=source.solo) for name in domains}
        for domain, tasks in choose_tasks(source, installed, file).items():
            self.task_sets[domain] = compare_tasks(domain, tasks, origin, original=tasks[0].original)
            sides = _sides(installed[domain].splits(), tasks, self.package.original)
            for task in tasks:
                rules = Rules(task.original or self.package.original, source.solo, source.max_steps)
                entry = TaskSetup(domain, task, installed[domain], rules)
                self.entries[entry.id] = entry
                self.scenarios.append(_scenario(entry, sides.get(task.id), alone=len(domains) == 1))

    @property
    def judged(self) -> int:
        """How many of the tasks have a reward that depends on a judge."""
        criteria = [entry.task.criteria for entry in self.entries.values()]
        return sum(bool(each.nl_assertions) and "NL_ASSERTION" in each.reward_basis for each in criteria)

    @cached_property
    def versions(self) -> dict[Domain, str]:
        """A digest of each domain's chosen tasks, since task sets carry no version of their own."""
        entries = self.entries.values()
        return {
            domain: _digest(entry.task.definition for entry in entries if entry.domain == domain)
            for domain in dict.fromkeys(entry.domain for entry in entries)
        }

    @cached_property
    def provenance(self) -> Provenance:
        source = self.source
        details = [
            *([f"tasks from {Path(source.tasks).name}"] if source.tasks else []),
            *([f"{source.split} split"] if source.split else []),
            *(["solo"] if source.solo else []),
            *([f"at most {source.max_steps} steps"] if source.max_steps else []),
            self.package.title,
        ]
        policies = sorted({entry.installed.policy for entry in self.entries.values()})
        digest = _digest([self.package.title, source.solo, source.max_steps, self.versions, policies])
        name = f"τ-bench {', '.join(self.versions)} ({'; '.join(details)})"
        return Provenance(name, digest, note=describe_tasks(self.task_sets))

    def has_digest(self, digest: str) -> bool:
        return digest == self.provenance.digest

    def setup(self, scenario: Scenario, prompt: str | None = None) -> AgentSetup:
        return self.entries[scenario.id].setup(prompt)

    def recording(self, scenario: Scenario) -> Conversation | None:
        return None

    @asynccontextmanager
    async def open_world(self, scenario: Scenario) -> AsyncIterator[World]:
        yield self.entries[scenario.id].open()

    async def grade(self, scenario: Scenario, evidence: Evidence, world: World) -> Grade:
        entry, own = self.entries[scenario.id], cast(BenchWorld, world)
        # An agent may leave a customer. Working solo, it has to say that it is done.
        ending = own.ending or ("agent_error" if entry.rules.solo and evidence.messages else "agent_stop")
        return await grade_trial(entry.task, entry.gold, own, evidence.messages, ending, current_judge())


def _scenario(entry: TaskSetup, split: Literal["train", "test"] | None, *, alone: bool) -> Scenario:
    """Task ids repeat from one domain to the next, so a bare one is used only if the domain is `alone`."""
    return Scenario(
        version=1,
        id=entry.id,
        task=entry.task.id if alone else f"{entry.domain}-{entry.task.id}",
        job=entry.domain,
        split=split,
        source=Origin(reviewed=True),
        customer=Brief(goal=entry.task.instruction),
        expect=Expectation(),
    )


def _sides(
    splits: Mapping[str, Sequence[str]], tasks: Sequence[Task], original: bool
) -> dict[str, Literal["train", "test"]]:
    """One generation's splits say nothing of the other's tasks."""
    sides: tuple[Literal["train", "test"], ...] = ("train", "test") if tasks[0].original == original else ()
    return {task: side for side in sides for task in splits.get(side, ())}


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(jsontext.canonical(list(parts)).encode()).hexdigest()[:16]  # type: ignore[arg-type]
