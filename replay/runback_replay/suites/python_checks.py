"""A team's own checks, in Python. Only the project's configuration can name one, and never a suite."""

import ast
import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import GeneratorType
from typing import Any

from msgspec.structs import replace

from runback_proxy.config import DEFAULT_FILE, read_table
from runback_proxy.errors import RunbackError
from runback_proxy.wire.chat.messages import encode_messages
from runback_replay.basics.usercode import anchored, load_object
from runback_replay.basics.verdict import Cause, Evidence, Grade, Step
from runback_replay.basics.world import WorldError
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.real.calling import Caller

_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class FinishedTrial:
    """What a check in Python is given. Each check has a copy of its own.

    `said` has the agent's words, reply by reply, and `messages` the whole conversation in OpenAI's chat form.
    Each of `actions` has `tool`, `arguments`, `content`, `refused` and `source`. `start` and `end` are the
    world's state.
    """

    scenario: str
    job: str | None
    task: str | None
    tags: list[str]
    said: list[str]
    messages: list[dict[str, Any]]
    actions: list[Step]
    start: dict[str, Any]
    end: dict[str, Any]


def configured_checks(config: Path | None) -> dict[str, str]:
    """The table [checks] of `config`, or of runback.toml in this folder, with its paths made absolute."""
    named = read_table(config, "checks", dict[str, str]) or {}
    return {name: anchored(ref, (config or DEFAULT_FILE).parent) for name, ref in named.items()}


class PythonChecks:
    """The checks that `refs` names, loaded. Each is a function of a `FinishedTrial`, or a class of one."""

    def __init__(self, refs: Mapping[str, str]) -> None:
        self._checks = {name: _load(name, ref) for name, ref in sorted(refs.items())}
        self._may_break = False

    def in_another_world(self) -> "PythonChecks":
        """For a state of another shape than they were written for. One that raises there says nothing."""
        twin = copy.copy(self)
        twin._may_break = True
        return twin

    @property
    def sources(self) -> list[str]:
        """Each one's name and code, for the suite's digest. Where the code lies makes no difference."""
        return [
            f"{name} {getattr(check, '__qualname__', '')} {_code_of(_definition(check))}"
            for name, check in self._checks.items()
        ]

    async def grade(self, grade: Grade, scenario: Scenario, evidence: Evidence) -> Grade:
        """The grade once these checks count too. One that breaks cannot excuse a trial that has failed."""
        if not self._checks:
            return grade
        held: dict[str, bool] = {}
        faults: list[str] = []
        errors: list[str] = []
        for name, check in self._checks.items():
            try:
                found = await _run(f"the check {name}", check, _finished(scenario, evidence))
            except WorldError as error:
                errors.append(str(error))
            else:
                held[name] = not found
                faults += found
        earlier = grade.differences
        grade = replace(grade, checks=grade.checks | held, differences=(*earlier, *faults))
        if faults and grade.verdict != "fail":
            cause = Cause("fail", f"the check {next(name for name in held if not held[name])} failed")
            grade = replace(
                grade, verdict="fail", reason=faults[0], differences=(*faults, *earlier), cause=cause
            )
        if errors and grade.verdict != "fail" and not self._may_break:
            grade = replace(grade, verdict="error", reason=errors.pop(0))
        return replace(grade, notes=(*grade.notes, *errors))


def _load(name: str, ref: str) -> Any:
    """A file or module alone stands for its function of the check's name."""
    try:
        check = load_object(ref)
        check = load_object(f"{ref}:{name}") if inspect.ismodule(check) else check
    except RunbackError as error:
        raise RunbackError(f"The check {name} under [checks] cannot be loaded: {error}") from None
    try:
        if inspect.isclass(check):
            inspect.signature(check).bind()
            inspect.signature(dict(inspect.getmembers(check))["__call__"]).bind(None, None)
        else:
            inspect.signature(check).bind(None)  # type: ignore[arg-type]
    except (KeyError, TypeError, ValueError):
        raise RunbackError(
            f"The check {name} under [checks] must be a function that takes the trial, or a class that needs "
            f"no argument and has __call__(self, trial). {ref} is neither."
        ) from None
    return check


def _definition(check: object) -> Any:
    while isinstance(check, partial):
        check = check.func
    return check if inspect.isroutine(check) or inspect.isclass(check) else type(check)


@cache
def _code_of(definition: Any) -> str:
    """Its file, without comments. Read once, as a process keeps the code that it first imported."""
    try:
        return ast.unparse(ast.parse(Path(inspect.getfile(inspect.unwrap(definition))).read_bytes()))
    except (OSError, TypeError, ValueError, SyntaxError):
        return ""  # It is compiled, or was defined in a notebook.


def _finished(scenario: Scenario, evidence: Evidence) -> FinishedTrial:
    trial = FinishedTrial(
        scenario=scenario.id,
        job=scenario.job,
        task=scenario.task,
        tags=scenario.tags,
        said=[message.text for message in evidence.messages if message.role == "assistant" and message.text],
        messages=[dict(message) for message in encode_messages(evidence.messages)],
        actions=[Step(s.tool, s.arguments, s.content, s.source, s.refused) for s in evidence.steps],
        start=dict(evidence.start),
        end=dict(evidence.end),
    )
    return copy.deepcopy(trial)


async def _run(name: str, check: Callable[..., Any], trial: FinishedTrial) -> list[str]:
    """What the check found wrong. Raises `WorldError` if it raised, hung, or gave something unclear."""

    def call() -> object:
        try:
            function: Any = check() if inspect.isclass(check) else check
            found = function(trial)
            return list(found) if isinstance(found, GeneratorType) else found
        except (Exception, SystemExit):
            raise
        except BaseException as error:
            # Such as pytest.fail's, which would otherwise end the whole run.
            raise RuntimeError(repr(error)).with_traceback(error.__traceback__) from None

    caller = Caller(_SECONDS)
    try:
        found = await caller.run(name, call)
    finally:
        caller.close()
    if found is None or isinstance(found, bool):
        return [f"{name} failed"] * (found is False)
    texts = [found] if isinstance(found, str) else found
    if not isinstance(texts, (list, tuple)) or not all(isinstance(text, str) for text in texts):
        raise WorldError(
            f"{name} returned {type(found).__name__}, and a check returns True, False, None or what is wrong "
            "as text"
        )
    return [f"{name} failed: {' '.join(text.split())}" for text in texts if text]
