"""The `expect` section of a scenario."""

from typing import Any

from runback_replay.yamlfile import Section


class Expectation(Section):
    """`state` holds what must have changed by the end, by path. Nothing else may have."""

    state: dict[str, Any] = {}
