"""What is stored of a run and of its trials.

These Structs are stored as JSON. A field may be added if it has a default; none may be renamed.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_proxy.messages import Api, Message, Verbatim
from runback_proxy.traffic import Outcome
from runback_replay.basics.endings import Ending
from runback_replay.basics.settlement import Settlement
from runback_replay.basics.verdict import Compared, Grade, Step
from runback_replay.basics.world import Source
from runback_replay.models.metering import Caller, MeteredCall, Spend
from runback_replay.specs.audit import ScenarioAudit
from runback_replay.specs.gate import Gate
from runback_replay.specs.run_settings import RebuiltAgentSettings, RunSettings
from runback_replay.specs.scenario_set import Provenance
from runback_replay.specs.shortcut_settings import ShortcutUse
from runback_replay.trials.continuing import Beginning

RECORD_VERSION = 1
Status: TypeAlias = Literal["running", "finished", "interrupted", "capped", "stopped"]


class PlannedScenario(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a report needs of a scenario once its suite has moved on.

    `api` is the recording's. `trusted`: a pass means "correct". `do_nothing`: an agent that does nothing
    passes. `estimate` is in dollars a trial. `audit` is of the scenario as it was when the run began.
    `seen_by_shortcuts`: the arm's rules were learned from its conversation, task or customer.
    `digests` are of the scenario's parts. Runback 0.1 stored none.
    """

    id: str
    cluster: str
    task: str | None = None
    job: str | None = None
    model: str | None = None
    api: Api = "chat"
    instruction: str | None = None
    trusted: bool = False
    outcome: Outcome = "unknown"
    do_nothing: bool = False
    estimate: float | None = None
    audit: ScenarioAudit | None = None
    seen_by_shortcuts: bool = False
    digests: dict[str, str] = {}

    @property
    def is_known_wrong(self) -> bool:
        """Whether it expects what a failed conversation did, and nobody has corrected it."""
        return self.outcome == "failure" and not self.trusted


class RunRecord(Struct, frozen=True, kw_only=True):
    """One run as it is stored.

    `pilot` ties together the arms that ran interleaved. `runback` is the version that started the run.
    `gates` are a replay's own. Those of an arm are stored with its pilot.

    `abandoned` is what was spent on trials that have no stored result: cut off by a stop, or run again after
    an error. `redone` counts the trials that ran again once their gaps had answers, and `beginnings` has
    what they go on from, until they have a result.
    """

    version: int = RECORD_VERSION
    id: str
    created: datetime
    runback: str
    settings: RunSettings
    provenance: Provenance
    scenarios: tuple[PlannedScenario, ...]
    pilot: str | None = None
    status: Status = "running"
    abandoned: dict[Caller, Spend] = {}
    redone: int = 0
    beginnings: tuple[Beginning, ...] = ()
    gates: tuple[Gate, ...] = ()

    @property
    def planned(self) -> int:
        return len(self.scenarios) * self.settings.trials

    @property
    def can_continue_trials(self) -> bool:
        """A team's own agent has state and model calls that a transcript lacks, and so has a person."""
        settings = self.settings
        return isinstance(settings.agent, RebuiltAgentSettings) and settings.customer.strategy != "human"

    def waiting(self, trials: Iterable["TrialSummary"]) -> tuple[Beginning, ...]:
        """The beginnings of the trials that are not among these."""
        finished = {(trial.scenario, trial.number) for trial in trials}
        return tuple(each for each in self.beginnings if (each.scenario, each.number) not in finished)

    @property
    def estimate(self) -> float | None:
        """Roughly what the whole run should cost, in dollars."""
        each = [scenario.estimate for scenario in self.scenarios]
        return None if None in each else sum(filter(None, each), 0.0) * self.settings.trials


class TimedStep(Step, frozen=True, kw_only=True, omit_defaults=True):
    """One action of a trial, with when it happened.

    `position` indexes the result in the trial's messages. A step `by_customer` is not among them.
    `shortcut` names the rule that made the call, if the model did not.
    """

    position: int
    started: datetime
    duration: float
    by_customer: bool = False
    shortcut: str | None = None


class TrialSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A trial without its transcript. `number` counts from 1.

    `end_state` is equal for trials that changed the world in the same way, and None for one that broke off.
    `blamed` has the kind of each fault for which the customer was blamed; `spend` includes those attempts.
    `adjusted` says what had to change for an endpoint to take its calls. `ended` says how it broke off.

    Once a person has given a verdict, `settled` holds it with the original grade, and `grade` is theirs.
    """

    scenario: str
    number: int
    seed: int
    grade: Grade
    started: datetime
    duration: float
    end_state: str | None = None
    spend: dict[Caller, Spend] = {}
    sources: dict[Source, int] = {}
    blamed: tuple[str, ...] = ()
    adjusted: tuple[str, ...] = ()
    ended: Ending | None = None
    settled: Settlement | None = None
    shortcuts: ShortcutUse | None = None


class Transcript(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The last attempt's messages and steps, and the calls of all attempts. `changes` is by path.

    `compared` is the grader's comparison. It is kept here because a run's summaries are all read at once.
    """

    messages: tuple[Message, ...] = ()
    steps: tuple[TimedStep, ...] = ()
    calls: tuple[MeteredCall, ...] = ()
    changes: Verbatim = {}
    compared: tuple[Compared, ...] | None = None


class TrialRecord(Struct, frozen=True):
    """One trial as it is stored: its summary and its transcript."""

    summary: TrialSummary
    transcript: Transcript
