"""Exactly what differs between arms, read from their stored settings rather than from what was meant."""

from collections.abc import Iterator, Sequence

import msgspec

from runback_proxy import jsontext
from runback_replay.runs.record import RunRecord
from runback_replay.runs.settings import RebuiltAgentSettings

_NAMES = {
    "agent.model.model": "model",
    "agent.model.base_url": "base URL",
    "agent.model.key_env": "key variable",
    "agent.entry": "agent",
    "agent.kind": "kind of agent",
}


class Difference(msgspec.Struct, frozen=True):
    """`values` has one entry for each arm, and None where an arm leaves the setting as recorded or unset."""

    setting: str
    values: tuple[str | None, ...]


def differences(runs: Sequence[RunRecord]) -> list[Difference]:
    arms = [dict(_settings(run)) for run in runs]
    paths = dict.fromkeys(path for arm in arms for path in arm)
    found = (Difference(_name(path), tuple(arm.get(path) for arm in arms)) for path in paths)
    return [difference for difference in found if len(set(difference.values)) > 1]


def _settings(run: RunRecord) -> Iterator[tuple[str, str]]:
    settings = msgspec.to_builtins(run.settings)
    del settings["name"]
    # Naming the recorded model changes nothing.
    yield "agent.model.model", ", ".join(sorted({s.model for s in run.scenarios if s.model}))
    agent = run.settings.agent
    if isinstance(agent, RebuiltAgentSettings):
        yield (
            "agent.model.api",
            ", ".join(sorted({agent.model.for_recording(s.api).api for s in run.scenarios})),
        )
    for key in ("model", "api", "recorded_api"):
        settings["agent"]["model"].pop(key, None)
    yield from _flatten(settings, "")


def _flatten(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(inner, f"{path}.{key}" if path else key)
    elif value is not None or ".parameters." in path:
        yield path, value if isinstance(value, str) else jsontext.dumps(value)


def _name(path: str) -> str:
    return _NAMES.get(path) or path.removeprefix("agent.").removeprefix("model.")
