"""What the three kinds of backend have in common, and taking turns at one that cannot keep trials apart."""

import asyncio
import fcntl
import hashlib
import os
import secrets
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.world import Answer, World, WorldError
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.rules import LOG

_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class TrialInfo:
    """What a backend is told about a trial. `id` is new at each reset, and is safe in a file or table name.

    `time` and `context` are the recording's. `state` holds the records that the recording saw.
    """

    id: str
    scenario: str
    task: str | None
    time: datetime | None
    context: Mapping[str, str]
    state: dict[str, Any]

    def as_json(self) -> dict[str, Json]:
        return {
            "trial": self.id,
            "scenario": self.scenario,
            "task": self.task,
            "time": self.time.isoformat() if self.time else None,
            "context": self.context,
            "state": self.state,
        }


class BackendSession(World, Protocol):
    """A backend between a reset and the end of that trial. Its methods raise `WorldError`."""

    @property
    def isolated(self) -> bool:
        """Whether this trial's state is its own, so that others may run beside it."""
        ...


Connect: TypeAlias = Callable[[TrialInfo], AbstractAsyncContextManager[BackendSession]]


async def describe_trial(scenario: Scenario, learned: World) -> TrialInfo:
    state = {name: value for name, value in (await learned.snapshot()).items() if name != LOG}
    trial = secrets.token_hex(8)
    return TrialInfo(trial, scenario.id, scenario.task, scenario.time, dict(scenario.context), state)


def live_answer(content: str, arguments: JsonObject, *, refused: bool | None = None) -> Answer:
    """Where the backend does not say whether it refused, its words are read as recorded ones are."""
    return Answer(content, "live", results.sounds_refused(content, arguments) if refused is None else refused)


def as_state(value: object) -> dict[str, Any]:
    """A snapshot as plain JSON, sharing nothing with `value`."""
    try:
        state = jsontext.loads(jsontext.dumps(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise WorldError(f"the backend's snapshot is not JSON: {error}") from None
    if not isinstance(state, dict):
        raise WorldError(f"the backend's snapshot must be a JSON object, and is {jsontext.dumps(state)[:60]}")
    return state


async def take_turn(backend: str) -> BinaryIO:
    """Wait until the backend is free. Closing the result frees it, and so does a kill.

    The lock is a file's, so it also holds between runs, workers and test processes on this machine.
    """
    name = hashlib.sha256(backend.rstrip("/").encode(errors="replace")).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / f"runback-{os.getuid()}-{name}.lock"
    try:
        lock = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb")
    except OSError as error:
        raise RunbackError(f"Cannot lock the world with {path}: {error.strerror}") from None
    try:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
    except BaseException:
        lock.close()
        raise
