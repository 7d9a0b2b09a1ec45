"""Carrying out a results file's actions again in the real environment, and grading what they leave."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Reply
from runback_proxy.traffic import Outcome
from runback_replay.audit.auditor import audit_for_run
from runback_replay.basics.verdict import Grade
from runback_replay.bench.report import BenchReport, report_on
from runback_replay.formats.records import read_documents
from runback_replay.grading.judge import Judge, judge_request
from runback_replay.models.client import ModelClient, ModelError
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.scoring.task_ids import check_instructions
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.tau.benchmark import Benchmark, TaskSetup
from runback_replay.tau.recordings import TauRecording, recordings_in
from runback_replay.tau.reward import grade_trial
from runback_replay.tau.tasks import TaskFile, read_tasks, tasks_in


@dataclass(frozen=True, slots=True)
class Regraded:
    """One conversation of a results file, graded again.

    `recorded` is the file's own outcome. `drifted` names the tools that now answer differently.
    """

    scenario: str
    task: str
    trial: int | None
    grade: Grade
    recorded: Outcome
    drifted: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool | None:
        """None unless both the file and the regrading reached a verdict."""
        if self.recorded == "unknown" or self.grade.verdict not in ("pass", "fail"):
            return None
        return (self.recorded == "success") == (self.grade.verdict == "pass")


@dataclass(frozen=True, slots=True)
class Regrading:
    """What came of carrying out a whole results file again."""

    conversations: list[Regraded]
    report: BenchReport
    warnings: list[str]


async def regrade(
    path: Path, source: BenchSource, judge: ModelSettings | None = None, limits: Limits | None = None
) -> Regrading:
    """On the file's own tasks, unless `source` names others. `source` may also narrow them down."""
    documents = list(read_documents(path))
    recordings = recordings_in(path, documents)
    tasks, warnings = _tasks_for(path, tasks_in(path, documents), source.tasks)
    known = {task.id for task in tasks.tasks}
    for recording in recordings:
        if recording.ending is not None and recording.record.conversation.task not in known:
            task = recording.record.conversation.task
            raise RunbackError(
                f"{recording.record.place}: task {task} is not defined in {source.tasks or path}"
            )
    played = {recording.record.conversation.task for recording in recordings}
    tasks = TaskFile([task for task in tasks.tasks if task.id in played], tasks.domain)
    if undefined := played - known:
        warnings.append(f"Task {min(map(str, undefined))} is left out: every trial of it crashed.")
    # Naming every task keeps a file that holds more than the standard set from being cut down to it.
    ids = source.task_ids or (() if source.split else tuple(task.id for task in tasks.tasks))
    source = replace(source, tasks=source.tasks or str(path), task_ids=ids, solo=recordings[0].solo)
    benchmark = Benchmark(source, tasks)
    entries = {entry.task.id: entry for entry in benchmark.entries.values()}

    limits = limits or Limits()
    turns = asyncio.Semaphore(limits.concurrency)
    async with ModelClient(limits) as client:

        async def ask(messages: tuple[Message, ...]) -> Reply:
            assert judge is not None
            return await client.ask(judge, judge_request(judge, messages, None), caller="judge")

        async def one(recording: TauRecording, entry: TaskSetup) -> Regraded:
            async with turns:
                return await _regrade_one(recording, entry, ask if judge else None)

        pairs = [(r, entries[task]) for r in recordings if (task := r.record.conversation.task) in entries]
        conversations = await asyncio.gather(*(one(*pair) for pair in pairs))

    audits = await audit_for_run(benchmark, benchmark.scenarios)
    idle = {name for name, audit in audits.items() if audit.passes_silence}
    model = recordings[0].record.conversation.model or path.stem
    report = report_on(benchmark, model, [(c.scenario, c.grade) for c in conversations], idle)
    return Regrading(conversations, report, warnings)


def _tasks_for(path: Path, own: TaskFile, other_path: str | None) -> tuple[TaskFile, list[str]]:
    if other_path is None:
        return own, []
    other = read_tasks(Path(other_path))
    others = {task.id: task.instruction for task in other.tasks}
    pairs = ((task.id, task.instruction, others.get(task.id)) for task in own.tasks)
    warning = check_instructions(pairs, str(path), other_path)
    return TaskFile(other.tasks, other.domain or own.domain), [warning] if warning else []


async def _regrade_one(recording: TauRecording, entry: TaskSetup, judge: Judge | None) -> Regraded:
    conversation = recording.record.conversation
    drifted: dict[str, None] = {}
    if recording.ending is None:
        grade = Grade("error", "an outage cut the recorded trial short")
    else:
        world = entry.open()
        for action, recorded in recording.actions:
            content = world.act(action).content
            if recorded is not None and jsontext.parse_or_text(content) != jsontext.parse_or_text(recorded):
                drifted[action.name] = None
        try:
            grade = await grade_trial(
                entry.task, entry.gold, world, recording.messages, recording.ending, judge
            )
        except ModelError as error:
            grade = Grade("error", str(error))
    return Regraded(entry.id, entry.task.id, conversation.trial, grade, conversation.outcome, tuple(drifted))
