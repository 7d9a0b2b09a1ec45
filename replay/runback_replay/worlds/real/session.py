"""What the three kinds of backend have in common."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypeAlias

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.rules import LOG
from runback_replay.worlds.protocol import Answer, World
from runback_replay.worlds.real.errors import WorldError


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


class Session(World, Protocol):
    """A backend between a reset and the end of that trial. Its methods raise `WorldError`."""

    @property
    def isolated(self) -> bool:
        """Whether this trial's state is its own, so that others may run beside it."""
        ...


Connect: TypeAlias = Callable[[TrialInfo], AbstractAsyncContextManager[Session]]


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
