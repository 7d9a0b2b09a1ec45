"""How jobs are named, whether from a conversation's actions or from what a scenario expects."""

import re
from collections.abc import Iterable

NOTHING_CHANGED = ("hand off", "refused change", "look up only", "talk only")


def words_of(name: str) -> str:
    """`cancelOrder` and `cancel_order` as `cancel order`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower()))


def job_name(tools: Iterable[str]) -> str:
    """The job of a conversation that made these writes."""
    return " + ".join(sorted({words_of(tool) for tool in tools}))
