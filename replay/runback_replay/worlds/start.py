"""The `world` section of a scenario."""

from typing import Any

from runback_replay.yamlfile import Section


class WorldStart(Section):
    """`state` holds the records that the trial starts from, by collection and key."""

    state: dict[str, Any] = {}
