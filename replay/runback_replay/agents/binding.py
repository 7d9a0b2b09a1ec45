"""Which trial the running code of an agent belongs to. It needs the standard library alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from runback_replay.gateway.addresses import WORLD_VARIABLE, Address

_bound: ContextVar[Address | None] = ContextVar("runback_trial", default=None)
# One entry for each turn under way in this process. Appending and removing are atomic.
turns_under_way: list[Address] = []


@contextmanager
def bound_to(address: Address) -> Iterator[None]:
    turns_under_way.append(address)
    token = _bound.set(address)
    try:
        yield
    finally:
        _bound.reset(token)
        turns_under_way.remove(address)


def bound_address() -> Address | None:
    return _bound.get()


def current_address() -> Address | None:
    """The trial of this task or thread, or else of this process."""
    world_url = os.environ.get(WORLD_VARIABLE)
    return _bound.get() or (Address.of_world(world_url) if world_url else None)
