"""A task of either generation, and the files that hold tasks."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json
from runback_proxy.messages import Verbatim
from runback_replay.formats.records import read_documents, reading
from runback_replay.specs.bench_settings import DOMAINS, Domain

Basis: TypeAlias = Literal["DB", "COMMUNICATE", "ENV_ASSERTION", "ACTION", "NL_ASSERTION"]
Side: TypeAlias = Literal["assistant", "user"]

# The original's files do not name their domain, but its tools give it away.
_TOOL_WORDS: dict[Domain, re.Pattern[str]] = {
    "airline": re.compile("reservation|flight"),
    "retail": re.compile("order|product|user_address"),
}


class Action(Struct, frozen=True):
    """A tool call, gold or made. `compare_args` are the arguments that the `ACTION` check compares."""

    name: str
    arguments: Verbatim = {}
    requestor: Side = "assistant"
    compare_args: list[str] | None = None


class EnvAssertion(Struct, frozen=True):
    """A function of the environment that must give a certain answer at the end."""

    env_type: Side
    func_name: str
    arguments: Verbatim
    assert_value: bool = True


class Criteria(Struct, frozen=True):
    """What a task is graded on."""

    actions: list[Action] | None = None
    env_assertions: list[EnvAssertion] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: tuple[Basis, ...] = ("DB", "COMMUNICATE")


class _Instructions(Struct):
    domain: str
    reason_for_call: str
    task_instructions: str
    known_info: str | None = None
    unknown_info: str | None = None

    def __str__(self) -> str:
        """In the order of an imported conversation's instruction, so that the two can be compared."""
        parts = (self.known_info, self.reason_for_call, self.unknown_info, self.task_instructions)
        return "\n".join(filter(None, parts))


class _Customer(Struct):
    instructions: _Instructions | str


class _Start(Struct):
    message_history: list[Verbatim] | None = None


class _Definition(Struct):
    id: str | int
    user_scenario: _Customer
    ticket: str | None = None
    initial_state: _Start | None = None
    evaluation_criteria: Criteria | None = None


class _OriginalAction(Struct):
    name: str
    kwargs: Verbatim


class _Original(Struct):
    instruction: str
    actions: list[_OriginalAction]
    outputs: list[str]


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """One task of either generation.

    `definition` is the whole task in τ²'s spelling. `original`: it came from the first τ-bench.
    """

    id: str
    definition: Verbatim
    criteria: Criteria
    instruction: str
    ticket: str | None
    domain: str | None
    original: bool


@dataclass(frozen=True, slots=True)
class TaskFile:
    """The tasks that a file holds. `domain` is None where the file does not show it."""

    tasks: list[Task]
    domain: Domain | None


def decode_task(definition: Json, *, original: bool = False) -> Task:
    """Raises `ValueError`."""
    task = msgspec.convert(definition, _Definition, strict=False)
    if task.initial_state and task.initial_state.message_history:
        raise ValueError("tasks that start in the middle of a conversation are not supported")
    told = task.user_scenario.instructions
    return Task(
        id=str(task.id),
        definition=msgspec.convert(definition, Verbatim) | {"id": str(task.id)},
        criteria=task.evaluation_criteria or Criteria(),
        instruction=str(told),
        ticket=task.ticket,
        domain=None if isinstance(told, str) else told.domain.strip().lower(),
        original=original,
    )


def decode_original_task(task_id: int | str, document: Json) -> Task:
    """Raises `ValueError`."""
    task = msgspec.convert(document, _Original, strict=False)
    actions = [
        {"action_id": f"{task_id}_{index}", "name": action.name, "arguments": action.kwargs}
        for index, action in enumerate(task.actions)
        if action.name != "respond"
    ]
    criteria = {"actions": actions, "communicate_info": task.outputs, "reward_basis": ["DB", "COMMUNICATE"]}
    customer = {"instructions": task.instruction}
    definition = {"id": task_id, "user_scenario": customer, "evaluation_criteria": criteria}
    return decode_task(definition, original=True)  # type: ignore[arg-type]


def read_tasks(path: Path) -> TaskFile:
    """A list of task definitions, or the tasks of a results file of either generation."""
    return tasks_in(path, list(read_documents(path)))


def tasks_in(path: Path, documents: list[tuple[str, Json]]) -> TaskFile:
    tasks: dict[str, Task] = {}
    named = set()
    for place, document in documents:
        if not isinstance(document, dict):
            raise RunbackError(f"{place}: expected an object that holds a τ-bench task")
        with reading(place):
            found = _tasks_of(path, document)
            named.add(_lookup(document, "info", "environment_info", "domain_name"))
        for task in found:
            known = tasks.setdefault(task.id, task)
            if known is not task and jsontext.canonical(known.definition) != jsontext.canonical(
                task.definition
            ):
                raise RunbackError(f"{place}: task {task.id} is defined differently earlier in the file")
    if not tasks:
        raise RunbackError(f"{path}: the file holds no tasks")
    names = {name for name in named if isinstance(name, str)}
    return TaskFile(list(tasks.values()), _domain(path, names, list(tasks.values())))


def _tasks_of(path: Path, document: Verbatim) -> list[Task]:
    if isinstance(listed := document.get("tasks"), list):
        tasks = []
        for number, definition in enumerate(listed, 1):
            with reading(f"{path}, task {number}"):
                tasks.append(decode_task(definition))
        return tasks
    if "traj" in document:
        # A trial that crashed does not carry its task.
        task = _lookup(document, "info", "task")
        return (
            [decode_original_task(msgspec.convert(document.get("task_id"), int | str), task)] if task else []
        )
    if "user_scenario" not in document:
        found = ", ".join(list(document)[:8]) or "no fields"
        raise ValueError(f"neither a τ-bench task nor τ-bench results: found {found}")
    return [decode_task(document)]


def _lookup(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _domain(path: Path, named: set[str], tasks: list[Task]) -> Domain | None:
    """Telecom's two policies share one environment."""
    names = named or {task.domain for task in tasks if task.domain}
    if not names:
        tools = " ".join(action.name for task in tasks for action in task.criteria.actions or ())
        names = {domain for domain, words in _TOOL_WORDS.items() if words.search(tools)}
    names = {name.strip().lower().removesuffix("-workflow") for name in names}
    if len(names) > 1:
        raise RunbackError(f"{path} mixes the domains {' and '.join(sorted(names))}. Give each its own file.")
    if unknown := names.difference(DOMAINS):
        raise RunbackError(f"{path} is of the domain {unknown.pop()}, and Runback runs {', '.join(DOMAINS)}.")
    return next((domain for domain in DOMAINS if domain in names), None)
