"""The `world` section of a scenario."""

from runback_replay.grading.expectation import Value
from runback_replay.yamlfile import Section


class WorldStart(Section):
    """`state` holds the records that the trial starts from, by collection and key.

    In the learned world, a record here takes the place of the recorded one, and null says that there is
    none. `complete` says that no records exist but these, so that any other id is refused.
    """

    state: dict[str, Value] = {}
    complete: bool = False
