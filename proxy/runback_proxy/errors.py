"""The one exception, and the one warning, that users are meant to see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class RunbackError(Exception):
    """Bad input or set-up. The message names the file, place and cause, and is all that the CLI prints."""


class InputWarning(UserWarning):
    """Input that can be used, but may not say what its author meant. The CLI prints the message alone."""


def needs_extra(feature: str, extra: str) -> RunbackError:
    """The command names the checkout, since the name `runback` on a package index is not this project's."""
    return RunbackError(f"{feature} needs an extra. In Runback's checkout, run: pip install '.[{extra}]'")


def warn_of_input(text: str) -> None:
    """The text names the file and place. It is shown once, however often the file is read."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(text, InputWarning, stacklevel=1)
    elif text not in collected:
        collected.append(text)


@contextmanager
def input_warnings() -> Iterator[list[str]]:
    """Collects them in place of showing them. Unlike `warnings.catch_warnings`, it is safe among threads."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
