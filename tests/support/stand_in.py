"""The demo's stand-in model, behind the strict provider's rules."""

from contextlib import contextmanager

from runback.demo.server import answer
from tests.support.strict_provider import serving_strictly


@contextmanager
def strict_stand_in():
    """Yields the base URL."""
    with serving_strictly(answer) as origin:
        yield f"{origin}/v1"
