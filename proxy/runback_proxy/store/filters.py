"""A `Selection` as SQL conditions, and finding conversations by the names that users have for them."""

from sqlalchemy import ColumnElement, Connection, bindparam, select

from runback_proxy.store import tables
from runback_proxy.store.columns import AnyText
from runback_proxy.store.selection import Selection

_conversation = tables.conversations.c
_call = tables.calls.c
_key = bindparam("key", type_=AnyText())
_NAMES = select(_conversation.number, _conversation.id).order_by(_conversation.number)
_THROUGH_CALLS = _NAMES.join(tables.calls, _call.conversation == _conversation.number).distinct()
_BY_ID = _NAMES.where(_conversation.id == _key)
_BY_ALIAS = _THROUGH_CALLS.join(tables.aliases, tables.aliases.c.call == _call.number).where(
    tables.aliases.c.alias == _key
)
_BY_RESPONSE = _THROUGH_CALLS.where(_call.response_id == _key)
_BY_TAG = _NAMES.join(tables.tags, tables.tags.c.conversation == _conversation.number).where(
    tables.tags.c.tag == _key
)


def named_by(connection: Connection, key: str, *, tags: bool = False) -> dict[int, str]:
    """The numbers and ids of the conversations with this id, else alias, else response id, else tag."""
    for query in (_BY_ID, _BY_ALIAS, _BY_RESPONSE, _BY_TAG)[: 4 if tags else 3]:
        if rows := connection.execute(query, {"key": key}).all():
            return {row.number: row.id for row in rows}
    return {}


def starting_with(connection: Connection, prefix: str, limit: int) -> dict[int, str]:
    query = select(_conversation.number, _conversation.id).limit(limit)
    if connection.dialect.name == "sqlite":
        # SQLite's LIKE ignores letter case, and cannot use the index.
        query = query.where(_conversation.id.between(prefix, prefix + "\U0010ffff"))
    else:
        query = query.where(_conversation.id.startswith(prefix, autoescape=True))
    return {row.number: row.id for row in connection.execute(query)}


def conditions(connection: Connection, selection: Selection) -> list[ColumnElement[bool]]:
    where = [
        _conversation[column] == value
        for column in ("outcome", "agent", "task")
        if (value := getattr(selection, column)) is not None
    ]
    if selection.tag is not None:
        tagged = select(tables.tags.c.conversation).where(tables.tags.c.tag == selection.tag)
        where.append(_conversation.number.in_(tagged))
    if selection.since is not None:
        where.append(_conversation.at >= selection.since)
    if selection.until is not None:
        where.append(_conversation.at < selection.until)
    if selection.changed_after is not None:
        # As a subquery, or the planner would walk all conversations in time order to save itself a sort.
        other = tables.conversations.alias().c
        where.append(
            _conversation.number.in_(select(other.number).where(other.revision > selection.changed_after))
        )
    if selection.search:
        # It brings numpy, which the recorder has no use for.
        from runback_proxy.store.search.matching import is_one_of, matches

        batches = matches(connection, selection.search, where)
        where.append(is_one_of([number for found, _ in batches for number in found]))
    return where
