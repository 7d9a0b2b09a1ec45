"""One model server as a run sees it: its pace, its health, and what its refusals mean."""

import asyncio
import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 8.0
_LONGEST_RETRY_AFTER = 600.0
_OUTAGE_AFTER = 3
_OUT_OF_CREDIT = ("insufficient_quota", "exceeded your current quota", "credit balance is too low")


class Endpoint:
    def __init__(self, rate: float | None) -> None:
        self._interval = 60 / rate if rate else 0.0
        self._next_slot = 0.0
        self._given_up = 0
        self.reached = False
        self._working_models: set[str | None] = set()

    async def pace(self) -> None:
        if self._interval:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + self._interval
            await asyncio.sleep(slot - now)

    def succeeded(self, model: str | None) -> None:
        self._working_models.add(model)
        self._given_up = 0

    def gave_up(self) -> None:
        self._given_up += 1

    def retries(self, allowed: int) -> int:
        """In an outage, a thousand trials should not each wait out every retry."""
        return min(allowed, 1) if self._given_up >= _OUTAGE_AFTER else allowed

    def hopeless(self, model: str | None, status: int, body: str) -> bool:
        """Whether every other call would get this answer too: a bad key, no credit, a wrong URL or model."""
        if status in (401, 402) or (status in (400, 429) and any(sign in body for sign in _OUT_OF_CREDIT)):
            return True
        # Once a model has answered, these are about one request, such as a moderation block.
        wrong_place = status in (403, 404, 405) or 300 <= status < 400
        wrong_place |= status == 200 and body.lstrip().startswith("<")
        return model not in self._working_models and (wrong_place or "API key not valid" in body)


def worth_retrying(status: int | None) -> bool:
    """None is no response at all, and 200 one that was cut short or held an error."""
    return status is None or status in (200, 408, 409, 425, 429) or (status >= 500 and status != 501)


def wait_before_retry(attempt: int, headers: httpx.Headers) -> float | None:
    """Seconds to wait after failed attempt number `attempt`, from 0. None when the server asks too much."""
    asked = _retry_after(headers)
    if asked is not None:
        return asked if asked <= _LONGEST_RETRY_AFTER else None
    return min(_FIRST_WAIT * 2.0 ** min(attempt, 16), _LONGEST_BACKOFF) * random.uniform(0.5, 1)


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * unit)
        except (KeyError, ValueError):
            continue
    try:
        when = parsedate_to_datetime(headers["retry-after"])
    except (KeyError, ValueError):
        return None
    return max(0.0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
