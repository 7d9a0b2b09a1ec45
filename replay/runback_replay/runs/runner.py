"""One trial, from a run's record to its own. Any process that can read the record can do this."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Verbatim
from runback_replay.agents.team import setup_for
from runback_replay.basics.endings import Ending
from runback_replay.basics.usercode import describe_error
from runback_replay.basics.verdict import Grade
from runback_replay.basics.world import WorldError
from runback_replay.customers.human import Person
from runback_replay.grading.diff import changes
from runback_replay.models.client import ModelClient, ModelError
from runback_replay.models.metering import CapReached, MeteredCall, spend_by_caller
from runback_replay.runs import factories
from runback_replay.runs.loop import play
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.suites.suite import Suite
from runback_replay.trials.continuing import Beginning
from runback_replay.trials.protocols import AgentFactory, CustomerFactory, CustomerFault
from runback_replay.trials.record import RunRecord, Transcript, TrialRecord, TrialSummary
from runback_replay.trials.renaming import renamed_conversation, renamed_setup
from runback_replay.trials.trial import Trial

_SPARE_REJECTIONS = 4


def trial_seed(run_seed: int | None, scenario: str, number: int, attempt: int = 0) -> int:
    """It fits in 31 bits, which every API takes."""
    digest = hashlib.sha256(f"{run_seed or 0}/{scenario}/{number}/{attempt}".encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


@dataclass(slots=True)
class _Attempt:
    grade: Grade
    trial: Trial | None = None
    changes: Verbatim | None = None
    blamed: str | None = None
    was_rejected: bool = False

    @property
    def ended(self) -> Ending | None:
        if self.changes is None:
            return "customer-error" if self.blamed else "outage"
        return self.trial.ended if self.trial else None


@dataclass(eq=False)
class Runner:
    """`abandoned` gathers the calls of trials that were cut off before they had a result."""

    run: RunRecord
    scenarios: ScenarioSet
    client: ModelClient
    agents: AgentFactory
    customers: CustomerFactory
    abandoned: list[MeteredCall] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._by_id = {scenario.id: scenario for scenario in self.scenarios.scenarios}
        self._beginnings = {(each.scenario, each.number): each for each in self.run.beginnings}
        # How many trials have ended in a bad request. None once a trial has had a verdict.
        self._rejected: int | None = 0

    async def trial(self, scenario_id: str, number: int) -> TrialRecord:
        """Raises only what stops the whole run: `RunbackError`, `CapReached` or a cancellation."""
        scenario = self._by_id[scenario_id]
        started, clock = datetime.now(UTC), time.perf_counter()
        kept = self._beginnings.get((scenario_id, number)) or Beginning(scenario=scenario_id, number=number)
        beginning: Beginning | None = kept
        calls, blamed = list(kept.calls), list(kept.blamed)
        try:
            for index in range(len(blamed), self.run.settings.customer.reruns + 1):
                if beginning is None:
                    # A position means nothing once its attempt's transcript is gone.
                    calls[:] = [replace(call, position=None) for call in calls]
                seed = trial_seed(self.run.settings.seed, scenario_id, number, index)
                attempt = await self._attempt(scenario, number, seed, calls, beginning)
                beginning = None
                if attempt.blamed is None:
                    break
                blamed.append(attempt.blamed)
            self._stop_if_all_rejected(attempt)
        except BaseException:
            self.abandoned += calls[len(kept.calls) :]
            raise
        last = attempt.trial
        messages, steps = (last.messages, last.steps) if last else ([], [])
        summary = TrialSummary(
            scenario=scenario_id,
            number=number,
            seed=seed,
            grade=replace(attempt.grade, compared=None),
            started=started,
            duration=time.perf_counter() - clock,
            end_state=None if attempt.changes is None else _digest(attempt.changes),
            spend=spend_by_caller(calls),
            sources=dict(Counter(step.source for step in steps)),
            blamed=tuple(blamed),
            adjusted=tuple(dict.fromkeys(note for call in calls for note in call.adjusted)),
            ended=attempt.ended,
            shortcuts=last.shortcuts.use(steps, calls, last.recording) if last and last.shortcuts else None,
        )
        transcript = Transcript(
            messages=tuple(messages),
            steps=tuple(steps),
            calls=tuple(calls),
            changes=attempt.changes or {},
            compared=attempt.grade.compared,
        )
        return TrialRecord(summary, transcript)

    def _stop_if_all_rejected(self, attempt: _Attempt) -> None:
        """More trials have to fail than can be under way at once, since a bad request is the first to end."""
        if attempt.grade.verdict != "error":
            self._rejected = None
        elif attempt.was_rejected and self._rejected is not None:
            self._rejected += 1
            if self._rejected >= self.run.settings.limits.concurrency + _SPARE_REJECTIONS:
                raise RunbackError(
                    f"The first {self._rejected} trials all ended in a bad request, so the run was stopped: "
                    f"{attempt.grade.reason}. If the endpoint needs another API, name it with --api."
                )

    async def _attempt(
        self,
        scenario: Scenario,
        number: int,
        seed: int,
        calls: list[MeteredCall],
        beginning: Beginning | None,
    ) -> _Attempt:
        settings = self.run.settings
        deadline, rename = asyncio.timeout(settings.trial_timeout), settings.agent.rename
        trial = None
        try:
            async with deadline, self.scenarios.open_world(scenario) as world:
                recording = self.scenarios.recording(scenario)
                trial = Trial(
                    settings=settings,
                    scenario=scenario,
                    number=number,
                    seed=seed,
                    setup=renamed_setup(setup_for(self.scenarios, scenario, settings.agent), rename),
                    recording=recording and renamed_conversation(recording, rename),
                    world=world,
                    client=self.client,
                    calls=calls,
                    beginning=beginning,
                )
                with trial.active():
                    async with self.agents(trial) as agent:
                        grade, evidence = await play(trial, agent, self.customers(trial), self.scenarios)
            return _Attempt(grade, trial, changes(evidence.start, evidence.end))
        except Exception as raised:
            error = _innermost(raised)
            if isinstance(error, (RunbackError, CapReached)):
                raise error from None
            if isinstance(error, CustomerFault):
                return _Attempt(Grade("inconclusive", str(error)), trial, blamed=error.kind)
            if deadline.expired():
                reason = f"the trial took longer than {settings.trial_timeout:g} s"
            else:
                # A fault in a team's backend or agent costs this trial, and the others go on.
                reason = str(error) if isinstance(error, (ModelError, WorldError)) else describe_error(error)
            rejected = isinstance(error, ModelError) and error.response.status in (400, 422)
            return _Attempt(Grade("error", reason), trial, was_rejected=rejected)


@asynccontextmanager
async def open_runner(
    run: RunRecord, scenarios: ScenarioSet, client: ModelClient, person: Person | None = None
) -> AsyncIterator[Runner]:
    require_unchanged(run, scenarios)
    customers = factories.customers(run.settings.customer, person, run.settings.source)
    async with factories.open_agents(run.settings) as agents:
        yield Runner(run, scenarios, client, agents, customers)


def require_unchanged(run: RunRecord, scenarios: ScenarioSet) -> None:
    if scenarios.has_digest(run.provenance.digest):
        return
    if isinstance(scenarios, Suite) and scenarios.has_scenarios_of(run.provenance.digest):
        raise RunbackError(
            f"The answers to gaps in {scenarios.provenance.name} have changed since run {run.id} began. "
            f"`runback gaps {run.pilot or run.id} --rerun` redoes the trials that they concern."
        )
    raise RunbackError(
        f"{scenarios.provenance.name} has changed since run {run.id} began, and one score cannot mix two "
        "versions of it. Undo the change, or start a new run."
    )


def _innermost(error: Exception) -> Exception:
    """A world or an agent that keeps a task group wraps whatever passes through it."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _digest(state: Verbatim) -> str:
    return hashlib.sha256(jsontext.canonical(state).encode()).hexdigest()[:16]
