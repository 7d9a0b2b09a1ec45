"""A `Selection` as SQL conditions, and finding conversations by the names that users have for them."""

from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, select

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_proxy.store import contents, tables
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
        found = _search(connection, selection.search.casefold(), where)
        numbers = bindparam("found", found, BigInteger(), expanding=True, literal_execute=True)
        where.append(_conversation.number.in_(numbers))
    return where


def _search(connection: Connection, phrase: str, where: list[ColumnElement[bool]]) -> list[int]:
    """Reads each distinct message once. The system prompt is left out, as it would match everything."""
    streamed = {"yield_per": 1000}
    # Most messages can be ruled out as they are stored, without decoding them.
    spelled = contents.encode(phrase)[1:-1] if phrase.isascii() and phrase.isprintable() else b""
    matching = {
        digest
        for digest, _, body in connection.execute(select(tables.contents), execution_options=streamed)
        if digest[0] not in (contents.SYSTEM, contents.OTHER)
        and (spelled in body.lower() or not body.isascii())
        and any(phrase in text.casefold() for text in _texts(contents.decode(body, Message)))
    }
    query = select(_conversation.number, _conversation.id, _conversation.messages).where(*where)
    return [
        number
        for number, name, messages in connection.execute(query, execution_options=streamed)
        if phrase in name.casefold() or not matching.isdisjoint(contents.split(messages))
    ]


def _texts(message: Message) -> list[str]:
    texts = [message.text]
    for part in message.parts:
        if isinstance(part, ToolCall):
            texts += (part.name, part.arguments)
        elif isinstance(part, ToolResult):
            texts.append(part.content)
    return texts
