"""What a run of the benchmark came to."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from runback_replay.basics.verdict import Grade
from runback_replay.runs.results import RunResults
from runback_replay.scoring.scores import Score, TrialResult, summarise
from runback_replay.specs.run_settings import RebuiltAgentSettings
from runback_replay.tau.benchmark import Benchmark
from runback_replay.tau.reward import EXCUSES, STRICTER
from runback_replay.tau.sierra import TaskSet, describe_tasks

OVERALL = "OVERALL"


class Row(Struct, frozen=True):
    """One line of the benchmark's table of scores.

    `num` counts tasks, and `interval` is the 95% interval of `score`.
    """

    model: str
    dataset: str
    metric: str
    subset: str
    num: int
    score: float
    interval: tuple[float, float]


class Subset(Struct, frozen=True):
    """A domain, or all of them. `strict` is pass^1 when a pass must also meet our stricter checks."""

    score: Score
    strict: float
    do_nothing: float


class TaskFault(Struct, frozen=True):
    """A task that cannot be graded as it stands, and why."""

    domain: str
    task: str
    reason: str


@dataclass(frozen=True, slots=True)
class BenchReport:
    """All that is reported of a run of the benchmark.

    `task_versions` has a digest of each domain's tasks. `run` is the stored run's id, if there is one.

    `stricter` counts the passes that miss each stricter check, and `excuses` the failures that may not be the
    agent's. `not_judged` counts the finished trials whose natural-language assertions went unchecked.
    `task_sets` compares each domain's tasks with Sierra's, and `tasks_note` says the same in words.
    """

    name: str
    package: str
    task_versions: dict[str, str]
    rows: list[Row]
    subsets: dict[str, Subset]
    stricter: dict[str, int]
    excuses: dict[str, int]
    not_judged: int
    invalid: list[TaskFault]
    refused_reads: list[TaskFault]
    run: str | None = None
    task_sets: dict[str, TaskSet] = field(default_factory=dict)
    tasks_note: str = ""

    @property
    def pass_hat_k(self) -> dict[int, float]:
        return self.subsets[OVERALL].score.pass_hat_k if self.subsets else {}


def report_on_run(benchmark: Benchmark, results: RunResults) -> BenchReport:
    run = results.run
    grades = [(trial.scenario, trial.grade) for trial in results.trials]
    idle = {scenario.id for scenario in run.scenarios if scenario.do_nothing}
    agent = run.settings.agent
    model = str(run.scenarios[0].model)
    if isinstance(agent, RebuiltAgentSettings) and agent.strategy != "tool-calling":
        model += f" ({agent.strategy})"
    return report_on(benchmark, model, grades, idle, run.id)


def report_on(
    benchmark: Benchmark,
    model: str,
    grades: Sequence[tuple[str, Grade]],
    idle: Collection[str],
    run: str | None = None,
) -> BenchReport:
    """`grades` has each trial with its scenario's id. `idle` are the scenarios that doing nothing passes."""
    entries = benchmark.entries
    groups = {str(name): [g for g in grades if entries[g[0]].domain == name] for name in benchmark.versions}
    subsets = {name: _subset(own, idle) for name, own in (groups | {OVERALL: list(grades)}).items() if own}
    dataset = "tau_bench" if next(iter(entries.values())).rules.original else "tau2_bench"
    points = [(name, point) for name, subset in subsets.items() for point in subset.score.curve]
    rows = [
        Row(
            model,
            dataset,
            f"pass^{p.k}",
            name,
            p.scenarios,
            p.estimate.value,
            (p.estimate.low, p.estimate.high),
        )
        for name, p in sorted(points, key=lambda pair: pair[1].k)
    ]
    golds = [(entry, entry.gold) for entry in entries.values()]
    return BenchReport(
        name=benchmark.provenance.name,
        package=benchmark.package.title,
        task_versions=dict(benchmark.versions.items()),
        rows=rows,
        subsets=subsets,
        stricter=_missed([grade for _, grade in grades if grade.verdict == "pass"], STRICTER),
        excuses=_missed([grade for _, grade in grades if grade.verdict == "fail"], EXCUSES),
        not_judged=sum(
            bool(entries[scenario].task.criteria.nl_assertions)
            and grade.verdict != "error"
            and not {"judge", "NL_ASSERTION"} & grade.checks.keys()
            for scenario, grade in grades
        ),
        invalid=[TaskFault(e.domain, e.task.id, gold.faults[0]) for e, gold in golds if gold.faults],
        refused_reads=[
            TaskFault(e.domain, e.task.id, gold.refused_reads[0]) for e, gold in golds if gold.refused_reads
        ],
        run=run,
        task_sets=dict(benchmark.task_sets.items()),
        tasks_note=describe_tasks(benchmark.task_sets),
    )


def _subset(grades: Sequence[tuple[str, Grade]], idle: Collection[str]) -> Subset:
    score = summarise(TrialResult(s, s, grade.verdict, handed_off=grade.handed_off) for s, grade in grades)
    strict = summarise(TrialResult(s, s, "pass" if _passes_strictly(g) else "fail") for s, g in grades)
    scenarios = {scenario for scenario, _ in grades}
    return Subset(score, strict.pass_hat_k[1], len(scenarios.intersection(idle)) / len(scenarios))


def _passes_strictly(grade: Grade) -> bool:
    return grade.verdict == "pass" and all(grade.checks.get(name, True) for name in STRICTER)


def _missed(grades: Sequence[Grade], checks: dict[str, str]) -> dict[str, int]:
    return dict(Counter(name for grade in grades for name in checks if grade.checks.get(name) is False))
