"""Which conversations to read, and what a list shows of each."""

from datetime import datetime

from msgspec import Struct

from runback_proxy.traffic import Outcome


class Selection(Struct, frozen=True):
    """The conditions that pick conversations.

    All conditions must hold. `since` is inclusive and `until` exclusive.

    `search` is a phrase, in any letter case, from what was said, a tool's name, arguments or result, or the
    conversation's id. `changed_after` is a value that `Store.revision()` gave earlier.

    `job` is as the web app last counted the jobs. `failed_between` asks for a call that failed in that time.
    """

    outcome: Outcome | None = None
    agent: str | None = None
    tag: str | None = None
    task: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    search: str | None = None
    changed_after: int | None = None
    job: str | None = None
    failed_between: tuple[datetime, datetime] | None = None


class Summary(Struct, frozen=True, kw_only=True):
    """What a list shows of one conversation.

    `opening` is the customer's first message, and `turns` counts the customer's messages.

    `calls` includes the failed ones, which `errors` counts, but none that a shortcut answered. `duration` is
    the seconds spent in calls. A total is None when a successful call's share of it is unknown.
    """

    id: str
    started: datetime | None
    outcome: Outcome
    agent: str | None
    task: str | None
    trial: int | None
    tags: tuple[str, ...]
    model: str | None
    opening: str
    messages: int
    turns: int
    actions: int
    calls: int
    errors: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    duration: float | None
