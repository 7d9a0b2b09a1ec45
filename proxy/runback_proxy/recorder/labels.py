"""Outcomes that the team's system posted. One may come before its conversation, and then waits for it."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from sqlalchemy import delete, insert, or_, select, update

from runback_proxy.exchange import Label
from runback_proxy.store import reading, tables
from runback_proxy.store.database import Write, among, for_each, rows_for

_early, _conversation = tables.early_labels, tables.conversations.c
_ANY = select(_early.c.key).limit(1)
_WAITING = select(_early).where(among(_early.c.key))
_FORGET = delete(_early).where(among(_early.c.key))


def apply_labels(write: Write, posted: Iterable[Label], names: Collection[str]) -> None:
    """`names` are the ids and response ids that were just recorded. The label that was posted last wins."""
    connection = write.connection
    labels = [(datetime.fromtimestamp(each.posted, UTC), each.conversation, each.outcome) for each in posted]
    if connection.execute(_ANY).first():
        waiting = rows_for(connection, _WAITING, {*names, *(key for _, key, _ in labels)})
        labels += [(row.posted, row.key, row.outcome) for row in waiting]
        for_each(connection, _FORGET, [row.key for row in waiting])
    latest = {key: (moment, outcome) for moment, key, outcome in sorted(labels, key=lambda label: label[0])}
    for key, (moment, outcome) in latest.items():
        if numbers := reading.named_by(connection, key):
            older = or_(_conversation.labelled.is_(None), _conversation.labelled <= moment)
            statement = update(tables.conversations).where(_conversation.number.in_(list(numbers)), older)
            connection.execute(
                statement, {"outcome": outcome, "labelled": moment, "revision": write.revision}
            )
        else:
            connection.execute(insert(_early), {"key": key, "outcome": outcome, "posted": moment})
