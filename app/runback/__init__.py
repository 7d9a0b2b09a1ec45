"""Runback's public Python API. What is not named here may change in any release.

Each name is imported when it is first used, so that an agent in production pays for none of the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runback_proxy.errors import RunbackError
    from runback_replay.agents.guest import AgentTurn, tool
    from runback_replay.api.functions import bench, mine, pilot, replay
    from runback_replay.api.results import MineResult, PilotResult, RunResult
    from runback_replay.models.settings import ModelSettings
    from runback_replay.suites.python_checks import FinishedTrial
    from runback_replay.suites.suite import load_suite
    from runback_replay.worlds.real.calling import Refused
    from runback_replay.worlds.real.session import TrialInfo

__all__ = [
    "AgentTurn",
    "FinishedTrial",
    "MineResult",
    "ModelSettings",
    "PilotResult",
    "Refused",
    "RunResult",
    "RunbackError",
    "TrialInfo",
    "bench",
    "load_suite",
    "mine",
    "pilot",
    "replay",
    "tool",
]

_HOMES = {
    "AgentTurn": "runback_replay.agents.guest",
    "FinishedTrial": "runback_replay.suites.python_checks",
    "ModelSettings": "runback_replay.models.settings",
    "Refused": "runback_replay.worlds.real.calling",
    "RunbackError": "runback_proxy.errors",
    "TrialInfo": "runback_replay.worlds.real.session",
    **dict.fromkeys(["bench", "mine", "pilot", "replay"], "runback_replay.api.functions"),
    **dict.fromkeys(["MineResult", "PilotResult", "RunResult"], "runback_replay.api.results"),
    "load_suite": "runback_replay.suites.suite",
    "tool": "runback_replay.agents.guest",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'runback' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
