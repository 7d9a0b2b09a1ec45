"""One model server as a run sees it: its pace, its health, and what its refusals mean."""

import asyncio
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from runback_proxy.messages import Api

_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 8.0
_LONGEST_RETRY_AFTER = 600.0
_OUTAGE_AFTER = 3
_OUT_OF_CREDIT = ("insufficient_quota", "exceeded your current quota", "credit balance is too low")
# Google words a limit for the minute as OpenAI words an empty account, and says in the body when to retry.
_RETRY_DELAY = re.compile(r'retryDelay\\?":\s*\\?"(\d+(?:\.\d+)?)s')
_LASTING_QUOTA = re.compile(r"PerDay|limit: 0\b")
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|invalid[_ ]model|unknown[_ ]model|not a valid model|\"model: "
    r"|\bmodel\b[^\n]{0,100}\b(does not exist|not found|has been (decommissioned|deprecated))",
    re.IGNORECASE,
)
_NAMES_AN_API = re.compile(
    r"\b(responses|messages) (api|endpoint|operation)|/(responses|messages)\b", re.IGNORECASE
)
_UNSUPPORTED = re.compile(
    r"(not|n't) (be )?(support|available|enabled|implemented|work)|unsupported", re.IGNORECASE
)
# These are about one conversation, whichever parameter they mention.
_TOO_LONG = re.compile(r"context[_ ](length|limit|window|size)|too (long|many tokens)", re.IGNORECASE)
_VALUE = r"""(?i:[-\d{\["'\\]|(true|false|null|none)\b)"""
# How servers that parse a model's tool calls themselves say that they could not.
_UNPARSED_CALL = ("tool_use_failed", "error parsing tool call")

# Who calls, and which model. Each caller sends parameters of its own.
Use = tuple[str, str | None]


class Endpoint:
    """What a run has learned about one base URL.

    `fallbacks` says why an API gave way to Chat Completions for a model, and `refused` holds the parameters
    that Runback added and a model would not take.
    """

    def __init__(self, rate: float | None) -> None:
        self._interval = 60 / rate if rate else 0.0
        self._next_slot = 0.0
        self._given_up = 0
        self.reached = False
        self.fallbacks: dict[tuple[Api, str | None], str] = {}
        self.refused: defaultdict[str | None, set[str]] = defaultdict(set)
        self._answered: set[tuple[Api, str | None]] = set()
        self._working: set[Use] = set()

    async def pace(self) -> None:
        if self._interval:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + self._interval
            await asyncio.sleep(slot - now)

    def succeeded(self, api: Api, use: Use) -> None:
        self._answered.add((api, use[1]))
        self._working.add(use)
        self._given_up = 0

    def gave_up(self) -> None:
        self._given_up += 1

    def retries(self, allowed: int) -> int:
        """In an outage, a thousand trials should not each wait out every retry."""
        return min(allowed, 1) if self._given_up >= _OUTAGE_AFTER else allowed

    def has_answered(self, api: Api, model: str | None) -> bool:
        return (api, model) in self._answered

    def works(self, use: Use) -> bool:
        return use in self._working


def is_out_of_credit(status: int, body: str) -> bool:
    if _RETRY_DELAY.search(body) and not _LASTING_QUOTA.search(body):
        return False
    return status == 402 or (status in (400, 429) and any(sign in body for sign in _OUT_OF_CREDIT))


def is_wrong_place(status: int, body: str) -> bool:
    """Whether no model API answered: a missing route, a redirect or a web page."""
    is_page = status == 200 and body.lstrip().startswith("<")
    return is_page or status in (404, 405, 501) or 300 <= status < 400


def is_unsupported_api(status: int, body: str) -> bool:
    """Whether the route exists, and says that this model or account cannot use it."""
    return status in (400, 403, 422) and bool(_NAMES_AN_API.search(body) and _UNSUPPORTED.search(body))


def is_unknown_model(status: int, body: str) -> bool:
    return status in (400, 404, 422) and bool(_NO_SUCH_MODEL.search(body))


def is_unparsed_call(body: str) -> bool:
    return any(sign in body for sign in _UNPARSED_CALL)


def rejected_parameter(status: int | None, body: str, sent: Iterable[str]) -> str | None:
    """The parameter that a bad request's error names. A plain word counts only where it is set off as one."""
    if status not in (400, 422) or _TOO_LONG.search(body) or is_unparsed_call(body):
        return None
    for name in sent:
        # A server that validates with pydantic quotes the whole request, where each name is a key.
        quoted = rf"""['"`]{re.escape(name)}(\\?['"`](?!:\s*{_VALUE})|[.:])"""
        bare = (
            rf"""(?i:(parameters?|arguments?|fields?|property|support(ed)?|supplied)\W+{re.escape(name)}\b)"""
        )
        leading = rf"""(?i:["\s]{re.escape(name)} (is|must|may|should|cannot)\b)"""
        if re.search(f"{quoted}|{bare}|{leading}", body):
            return name
    return None


def worth_retrying(status: int | None) -> bool:
    """None is no response at all, and 200 one that was cut short or held an error."""
    return status is None or status in (200, 408, 409, 425, 429) or (status >= 500 and status != 501)


def wait_before_retry(attempt: int, headers: httpx.Headers, body: str = "") -> float | None:
    """Seconds to wait after failed attempt number `attempt`, from 0. None when the server asks too much."""
    asked = _retry_after(headers)
    if asked is None and (delay := _RETRY_DELAY.search(body)):
        asked = float(delay[1]) or None
    if asked is not None:
        return asked if asked <= _LONGEST_RETRY_AFTER else None
    return min(_FIRST_WAIT * 2.0 ** min(attempt, 16), _LONGEST_BACKOFF) * random.Random().uniform(0.5, 1)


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
