"""Reading traffic: finding conversations, pricing their calls, and turning rows into objects.

A team's own prices apply as calls are read, so a new price writes nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    case,
    cast,
    func,
    literal_column,
    select,
)

from runback_proxy.messages import Message, Reasoning, Request, ToolSpec, Usage
from runback_proxy.pricing import Prices, call_cost, own_price
from runback_proxy.store import contents, tables
from runback_proxy.store.contents import ASSISTANT, DIGEST, USER, Loaded, split
from runback_proxy.store.database import AnyRow, Query, among, rows_for
from runback_proxy.store.handoffs import agents_in
from runback_proxy.store.rows import (
    StoredCall,
    shortcut_of,
    stored_call,
    unpack_shadow,
    unpack_texts,
    usage_of,
)
from runback_proxy.store.selection import Selection, Summary
from runback_proxy.store.tables import AnyText
from runback_proxy.traffic import ActiveAgent, Call, Conversation, SideCall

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
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
_WRITTEN = func.coalesce(_call.cache_write_tokens, 0)
_PLAIN = _call.billing.is_(None) & (
    _call.input_tokens >= func.coalesce(_call.cache_read_tokens, 0) + _WRITTEN
)
# Plain calls of one kind cost together what their summed tokens cost, so the database adds those up.
# Any other call with a usage is a group of its own.
_KIND = (
    *(_call.model, _call.response_model, _call.upstream, _call.billing),
    _call.error.is_not(None).label("failed"),
    _call.output_tokens.is_(None).label("no_output"),
    (_WRITTEN > 0).label("wrote"),
    case((_PLAIN, 0), (_call.input_tokens.is_(None), -1), else_=_call.number).label("alone"),
)
_CALLS = select(tables.calls).where(among(tables.calls.c.conversation)).order_by(tables.calls.c.number)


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


def was_pruned(connection: Connection, prefix: str, numbers: Collection[int]) -> bool:
    """Whether this start of these conversations' ids was once a whole id. Then it means none of them."""
    spent = tables.spent_prefixes.c
    query = select(spent.length).where(among(spent.conversation), spent.length == len(prefix))
    return bool(rows_for(connection, query, numbers))


def conditions(connection: Connection, selection: Selection) -> list[ColumnElement[bool]]:
    where = [
        _conversation[column] == value
        for column in ("outcome", "agent", "task")
        if (value := getattr(selection, column)) is not None
    ]
    if selection.tag is not None:
        tagged = select(tables.tags.c.conversation).where(tables.tags.c.tag == selection.tag)
        where.append(_conversation.number.in_(tagged))
    if selection.job is not None:
        members = select(tables.job_members.c.conversation).where(tables.job_members.c.job == selection.job)
        where.append(_conversation.number.in_(members))
    if selection.failed_between is not None:
        start, end = selection.failed_between
        failed = select(_call.conversation).where(_call.error.is_not(None), _call.at >= start, _call.at < end)
        where += [_conversation.errors > 0, failed.where(_call.conversation == _conversation.number).exists()]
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
        from runback_proxy.store.search import is_one_of, matches

        batches = matches(connection, selection.search, where)
        where.append(is_one_of([number for found, _ in batches for number in found]))
    return where


@dataclass
class CostTotal:
    """What several calls cost together.

    `cost` is None when no call has one. It leaves out the `unpriced` calls that succeeded.
    """

    cost: float | None = None
    unpriced: int = 0


def cost_at(prices: Prices, call: StoredCall | AnyRow, usage: Usage) -> tuple[bool, float | None]:
    """Whether `prices` covers this call, and if so what it cost."""
    models = (call.response_model, call.model)
    own = own_price(prices, models, usage.tier)
    if own is None or usage.input_tokens is None:
        return False, None
    return True, call_cost(models, usage, own, upstream=call.upstream, when=call.at)


def cost_groups(key: ColumnElement[Any]) -> Query:
    """The query whose rows `cost_totals` takes."""
    groups = (key.label("owner"), *_KIND)
    return (
        select(
            *groups,
            *(cast(func.sum(_call[name]), BigInteger).label(name) for name in _COUNTS),
            func.min(_call.at).label("at"),
            func.sum(_call.cost).label("cost"),
            func.count().label("calls"),
            func.count(_call.cost).label("priced"),
        )
        .where(_call.shortcut.is_(None))
        .group_by(*(literal_column(group.name) for group in groups))
    )


def cost_totals(rows: Iterable[AnyRow], prices: Prices) -> dict[int, CostTotal]:
    found: dict[int, CostTotal] = defaultdict(CostTotal)
    for row in rows:
        covered, cost = cost_at(prices, row, usage_of(row))
        cost, priced = (cost, 0 if cost is None else row.calls) if covered else (row.cost, row.priced)
        total = found[row.owner]
        total.unpriced += 0 if row.failed else row.calls - priced
        if cost is not None:
            total.cost = (total.cost or 0) + cost
    return dict(found)


_COSTS = cost_groups(tables.calls.c.conversation).where(among(tables.calls.c.conversation))


def conversations(
    connection: Connection, rows: Sequence[AnyRow], prices: Prices | None = None
) -> list[Conversation]:
    calls: dict[int | None, list[StoredCall]] = defaultdict(list)
    wanted = [digests for row in rows for digests in (row.messages, row.tools, row.parameters, row.agents)]
    dialogues = {row.number: row.messages for row in rows}
    # By call: all that a side call was sent, and the prompt of any other.
    sent: dict[int, bytes] = {}
    for call in map(stored_call, rows_for(connection, _CALLS, list(dialogues))):
        calls[call.conversation].append(call)
        request = contents.unpack_request(call.request, dialogues[call.conversation]) if call.request else b""
        sent[call.number] = request if call.side else contents.cut_prompt(request)[0]
        wanted += (call.replies, call.tools, call.parameters, sent[call.number])
    loaded = Loaded(connection, wanted)
    return [_whole(row, calls[row.number], sent, loaded, prices) for row in rows]


def _whole(
    row: AnyRow, stored: list[StoredCall], sent: dict[int, bytes], loaded: Loaded, prices: Prices | None
) -> Conversation:
    messages, tools = loaded.messages(row.messages), loaded.tools(row.tools)
    is_imported = row.origin == "imported"
    if not is_imported:
        stored.sort(key=lambda call: (call.at, call.id))
    calls = tuple(
        call_of(call, call.named if is_imported else row.id, loaded, prices, sent[call.number])
        for call in stored
    )
    if is_imported:
        agents = tuple(contents.decode(loaded.body(digest), ActiveAgent) for digest in split(row.agents))
    else:
        messages, tools = _with_reasoning(messages, calls), _offered_tools(stored, loaded)
        agents = _agents(stored, sent, messages, loaded)
    return Conversation(
        id=row.id,
        messages=messages,
        tools=tools,
        task=row.task,
        trial=row.trial,
        instruction=row.instruction,
        outcome=row.outcome,
        agent=row.agent,
        tags=unpack_texts(row.tags),
        started=row.started,
        api=row.api,
        model=row.model,
        parameters=loaded.parameters(row.parameters),
        calls=calls,
        agents=agents,
    )


def _agents(
    calls: Sequence[StoredCall], prompts: dict[int, bytes], messages: Sequence[Message], loaded: Loaded
) -> tuple[ActiveAgent, ...]:
    replies = {call.position: call for call in calls if call.position is not None}
    if len({(prompts[call.number], call.tools, call.agent) for call in replies.values()}) < 2:
        return ()
    setups = [
        ActiveAgent(
            position=position,
            name=call.agent,
            prompt=loaded.messages(prompts[call.number]),
            tools=loaded.tools(call.tools),
            api=call.api,  # type: ignore[arg-type]
            model=call.model,
            parameters=loaded.parameters(call.parameters),
        )
        for position, call in sorted(replies.items())
    ]
    return agents_in(setups, messages)


def _offered_tools(calls: Sequence[StoredCall], loaded: Loaded) -> tuple[ToolSpec, ...]:
    """An agent may offer more tools as it goes. The first definition of each is kept."""
    first, *later = dict.fromkeys(call.tools for call in calls if call.position is not None) or [None]
    tools = loaded.tools(first)
    for digest in later:
        names = {tool.name for tool in tools}
        tools += tuple(tool for tool in loaded.tools(digest) if tool.name not in names)
    return tools


def _with_reasoning(messages: tuple[Message, ...], calls: Sequence[Call]) -> tuple[Message, ...]:
    """The stored messages are those that the agent sent back, and many agents leave out the reasoning."""
    restored = list(messages)
    for call in calls:
        if call.position is None or call.message is None or call.message is messages[call.position]:
            continue
        echo, reply = messages[call.position], call.message
        same = reply.text == echo.text and [c.id for c in reply.tool_calls] == [c.id for c in echo.tool_calls]
        if same and any(isinstance(part, Reasoning) for part in reply.parts):
            restored[call.position] = reply
    return tuple(restored)


def call_of(
    call: StoredCall,
    conversation: str | None,
    loaded: Loaded,
    prices: Prices | None = None,
    sent: bytes = b"",
) -> Call:
    usage = usage_of(call)
    covered, cost = cost_at(prices, call, usage) if prices else (False, None)
    return Call(
        id=call.id,
        conversation=conversation,
        position=call.position,
        api=call.api,  # type: ignore[arg-type]
        model=call.model,
        status=call.status,
        error=call.error,
        started=call.started,
        duration=call.duration,
        first_chunk=call.first_chunk,
        streamed=call.streamed,
        response_id=call.response_id,
        usage=usage,
        cost=cost if covered else call.cost,
        message=loaded.message(call.replies[:DIGEST]) if call.replies else None,
        response_model=call.response_model,
        finish_reasons=unpack_texts(call.finish_reasons),
        upstream=call.upstream,
        traceparent=call.traceparent,
        side=SideCall(call.side, loaded.messages(sent), call.agent) if call.side else None,  # type: ignore[arg-type]
        shortcut=shortcut_of(call),
        shadow=unpack_shadow(call.shadow),
    )


def requests(connection: Connection, rows: Sequence[AnyRow]) -> dict[str, Request]:
    """`rows` are calls, each with its conversation's `messages`."""
    asked = [
        (row, contents.unpack_request(row.request, row.messages or b""))
        for row in rows
        if row.request is not None
    ]
    loaded = Loaded(connection, [each for row, sent in asked for each in (sent, row.tools, row.parameters)])
    return {
        row.id: Request(
            row.api,
            row.model,
            loaded.messages(sent),
            loaded.tools(row.tools),
            loaded.parameters(row.parameters),
            row.streamed,
            row.previous_response_id,
        )
        for row, sent in asked
    }


def summaries(connection: Connection, rows: Sequence[AnyRow], prices: Prices) -> list[Summary]:
    openings = [next((digest for digest in split(row.messages) if digest[0] == USER), None) for row in rows]
    loaded = Loaded(connection, openings)
    totals = cost_totals(rows_for(connection, _COSTS, [row.number for row in rows]), prices) if prices else {}
    return [
        _summary(row, loaded.message(opening).text if opening else "", totals.get(row.number))
        for row, opening in zip(rows, openings, strict=True)
    ]


def _summary(row: AnyRow, opening: str, total: CostTotal | None) -> Summary:
    cost = row.cost if total is None else None if total.unpriced else total.cost or 0.0
    kinds: bytes = row.messages[::DIGEST]
    return Summary(
        id=row.id,
        started=row.started,
        outcome=row.outcome,
        agent=row.agent,
        task=row.task,
        trial=row.trial,
        tags=unpack_texts(row.tags),
        model=row.model,
        opening=opening,
        messages=len(kinds),
        turns=kinds.count(USER),
        actions=sum(kind - ASSISTANT for kind in kinds if kind > ASSISTANT),
        calls=row.calls,
        errors=row.errors,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost=cost,
        duration=row.duration,
    )
