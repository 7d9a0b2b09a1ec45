"""The environment of a process that Runback shares with a team's agent, who must not find the keys in it."""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_lock = threading.Lock()
_holders: Counter[str] = Counter()
_own: dict[str, str | None] = {}


def own_variable(name: str) -> str:
    """The value that the user set, whatever an agent is being shown. Empty when there is none."""
    with _lock:
        return (_own[name] if name in _own else os.environ.get(name)) or ""


@contextmanager
def overridden(variables: Mapping[str, str]) -> Iterator[None]:
    """Runs and threads may hold these in any order. The first sets a value, and the last puts it back."""
    with _lock:
        for name, value in variables.items():
            if not _holders[name]:
                _own[name] = os.environ.get(name)
                os.environ[name] = value
        _holders.update(variables.keys())
    try:
        yield
    finally:
        with _lock:
            _holders.subtract(variables.keys())
            for name in variables:
                if _holders[name]:
                    continue
                if (own := _own.pop(name)) is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = own
