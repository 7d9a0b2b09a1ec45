"""What the public functions return. Every field without an underscore is promised to later releases."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from runback_proxy.store.store import Store
from runback_replay.api.driver import exit_code
from runback_replay.basics.verdict import VERDICTS, Verdict
from runback_replay.models.metering import Spend
from runback_replay.pilots.gates import Status
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.as_json import report_json
from runback_replay.reports.writing import write_report
from runback_replay.scoring.comparison import Decision


@dataclass(frozen=True, kw_only=True)
class MineResult:
    """A mined suite. `scenarios` has the ids of those written or kept, and `tools` each tool's kind.

    `for_review` has the scenarios that missed a planted fault or fail their recording, the most urgent first.
    """

    suite: Path
    conversations: int
    scenarios: tuple[str, ...] = field(repr=False)
    added: int
    tools: dict[str, str]
    faults_planted: int = 0
    faults_caught: int = 0
    for_review: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True)
class PassRate:
    """pass^k with its 95% interval. Inconclusive and errored trials count as not passed, but in `at_most`."""

    value: float
    low: float
    high: float
    at_most: float


@dataclass(frozen=True, kw_only=True)
class TrialVerdict:
    """How one trial ended. `number` counts from 1."""

    scenario: str
    number: int
    verdict: Verdict
    reason: str


@dataclass(frozen=True, kw_only=True)
class GateResult:
    """One gate, held against one arm. A single run's `arm` is its id."""

    gate: str
    arm: str
    status: Status
    reason: str


@dataclass(frozen=True, kw_only=True)
class ArmResult:
    """One agent's trials. `id` is the run's. `pass_hat_k` is by k, and empty if no trial ran to its end.

    `cost` is the dollars of every model call, and `cost_per_conversation` the agent's alone. Each is None if
    a price is unknown. `do_nothing` is the score of an agent that does nothing.
    """

    id: str
    pass_hat_k: dict[int, PassRate]
    verdicts: dict[Verdict, int]
    trials: tuple[TrialVerdict, ...] = field(repr=False)
    cost: float | None
    cost_per_conversation: float | None
    do_nothing: float


@dataclass(frozen=True, kw_only=True)
class _Reported:
    """What a run and a pilot both have. `caveats` says what the figures do not show."""

    finished: bool
    gates: tuple[GateResult, ...]
    exit_code: int
    caveats: tuple[str, ...] = field(repr=False)
    _write: Callable[[Path], None] = field(repr=False, compare=False)

    def write_report(self, path: str | Path) -> None:
        """Writes the report as the name says: .html, .md, .json or .xml (JUnit)."""
        self._write(Path(path))


@dataclass(frozen=True, kw_only=True)
class RunResult(_Reported, ArmResult):
    """What a replay came to."""


@dataclass(frozen=True, kw_only=True)
class PilotResult(_Reported):
    """What a pilot came to. `arms` has the baseline first, and `decisions` each other arm against it."""

    id: str
    arms: dict[str, ArmResult]
    decisions: dict[str, Decision]
    cost: float | None


def run_result(results: PilotResults, db: str) -> RunResult:
    return RunResult(**vars(_arm(results, 0)), **_reported(results, db))


def pilot_result(results: PilotResults, db: str) -> PilotResult:
    compared = zip(results.names[1:], results.comparisons[1:], strict=True)
    return PilotResult(
        id=results.pilot.id,
        arms={name: _arm(results, index) for index, name in enumerate(results.names)},
        decisions={name: comparison.decision if comparison else "undecided" for name, comparison in compared},
        cost=_cost(spend for arm in results.arms for spend in arm.spend.values()),
        **_reported(results, db),
    )


def _arm(results: PilotResults, index: int) -> ArmResult:
    arm, score, costs = results.arms[index], results.scores[index], results.costs[index]
    verdicts = Counter(trial.grade.verdict for trial in arm.trials)
    return ArmResult(
        id=arm.run.id,
        pass_hat_k={
            p.k: PassRate(
                value=p.estimate.value, low=p.estimate.low, high=p.estimate.high, at_most=p.at_most.value
            )
            for p in (score.curve if score else ())
        },
        verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
        trials=tuple(
            TrialVerdict(scenario=t.scenario, number=t.number, verdict=t.grade.verdict, reason=t.grade.reason)
            for t in arm.trials
        ),
        cost=_cost(arm.spend.values()),
        cost_per_conversation=costs.dollars if costs else None,
        do_nothing=arm.do_nothing,
    )


def _cost(spends: Iterable[Spend]) -> float | None:
    return sum(spends, Spend()).cost


def _reported(results: PilotResults, db: str) -> dict[str, Any]:
    # The working directory may have changed by the time that a report is asked for.
    db = db if "://" in db else str(Path(db).expanduser().resolve())

    def write(path: Path) -> None:
        with Store.open(db) as store:
            write_report(store, results, path)

    document = report_json(results)
    report = msgspec.to_builtins({key: document[key] for key in ("gates", "caveats")})
    return {
        "finished": results.finished,
        "gates": tuple(GateResult(**check) for check in report["gates"]),
        "exit_code": exit_code(results),
        "caveats": tuple(f"{notice['title']}. {notice['text']}" for notice in report["caveats"]),
        "_write": write,
    }
