"""Reading the filters that choose conversations, as people write them in a flag or a form.

Commands import this as they start, so the heavy imports wait until it is used.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from runback_proxy.store.selection import Selection
    from runback_proxy.store.store import Store


_AGE = re.compile(r"(\d{1,5})\s*([mhdw])", re.IGNORECASE)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def selection_of(
    outcome: str | None = None,
    agent: str | None = None,
    tag: str | None = None,
    task: str | None = None,
    since: str | None = None,
    until: str | None = None,
    search: str | None = None,
    job: str | None = None,
    errors: str | None = None,
) -> "Selection":
    """`errors` asks for conversations with a failed call: "any", or one in the time "START/END"."""
    from runback_proxy.store.selection import Selection
    from runback_replay.formats.labels import parse_outcome

    try:
        wanted = None if outcome is None else parse_outcome(outcome)
    except ValueError as error:
        raise RunbackError(f"--outcome: {error}") from None
    start = None if since is None else _parse_time("--since", since)
    end = None if until is None else _parse_time("--until", until, whole_day=True)
    if start and end and start >= end:
        raise RunbackError(f"--since {since} is not before --until {until}.")
    return Selection(
        outcome=wanted,
        agent=agent,
        tag=tag,
        task=task,
        since=start,
        until=end,
        search=search,
        job=job,
        failed_between=None if errors is None else _parse_span(errors),
    )


def _parse_span(text: str) -> tuple[datetime, datetime]:
    if text.lower() == "any":
        return datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    start, _, end = text.partition("/")
    return _parse_time("--errors", start), _parse_time("--errors", end, whole_day=True)


def _parse_time(option: str, text: str, *, whole_day: bool = False) -> datetime:
    from runback_replay.formats.records import in_utc

    text = text.strip()
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2].lower()]: int(age[1])})
        time = datetime.fromisoformat(text.upper())
        if whole_day and len(text) <= len("2026-03-01"):
            time += timedelta(days=1)
        return in_utc(time)
    except (ValueError, OverflowError):
        raise RunbackError(
            f"{option}: cannot read {text!r} as a time. Write 2026-03-01, 2026-03-01T09:30, 12h or 7d."
        ) from None


def require_conversations(store: "Store") -> None:
    if not store.count():
        raise RunbackError(
            "The store holds no conversations. Record some with `runback serve`, or load some with "
            "`runback import`."
        )
