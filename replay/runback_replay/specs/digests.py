"""Digests of a scenario's parts, by which a run can tell later what has changed since it began."""

import hashlib
from typing import Any

from runback_proxy import jsontext
from runback_replay.specs.scenario import Scenario

_SET_UP = ("agent", "time", "context", "handoffs")


def digests_of(scenario: Scenario) -> dict[str, str]:
    """Only of what can change a trial or its verdict: not of comments, `why`, tags or a review."""
    written = scenario.model_dump(exclude_defaults=True)
    written["expect"].pop("why", None)
    parts: dict[str, Any] = {key: written.get(key) for key in ("expect", "world", "customer")}
    parts["set-up"] = {key: written[key] for key in _SET_UP if key in written}
    if scenario.time:
        parts["set-up"]["time"] = scenario.time.timestamp()
    texts = {key: jsontext.canonical(part).encode(errors="backslashreplace") for key, part in parts.items()}
    return {key: hashlib.sha256(text).hexdigest()[:8] for key, text in texts.items()}
