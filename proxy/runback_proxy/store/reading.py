"""From rows to conversations, calls and summaries, a page at a time."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select

from runback_proxy.messages import Message, Reasoning, Request, ToolSpec
from runback_proxy.pricing import Prices
from runback_proxy.store import costs, spans, tables
from runback_proxy.store.contents import ASSISTANT, DIGEST, USER, Loaded, split
from runback_proxy.store.database import AnyRow, among, rows_for
from runback_proxy.store.rows import StoredCall, stored_call, unpack_texts, usage_of
from runback_proxy.store.selection import Summary
from runback_proxy.traffic import Call, Conversation

_CALLS = select(tables.calls).where(among(tables.calls.c.conversation)).order_by(tables.calls.c.number)
_COSTS = costs.grouped_by(tables.calls.c.conversation).where(among(tables.calls.c.conversation))


def conversations(
    connection: Connection, rows: Sequence[AnyRow], prices: Prices | None = None
) -> list[Conversation]:
    calls: dict[int | None, list[StoredCall]] = defaultdict(list)
    wanted = [digests for row in rows for digests in (row.messages, row.tools, row.parameters)]
    for call in map(stored_call, rows_for(connection, _CALLS, [row.number for row in rows])):
        calls[call.conversation].append(call)
        wanted += (call.replies, call.tools)
    loaded = Loaded(connection, wanted)
    return [_conversation(row, calls[row.number], loaded, prices) for row in rows]


def _conversation(
    row: AnyRow, stored: list[StoredCall], loaded: Loaded, prices: Prices | None
) -> Conversation:
    messages, tools = loaded.messages(row.messages), loaded.tools(row.tools)
    if row.origin == "imported":
        calls = tuple(call_of(call, call.named, loaded, prices) for call in stored)
    else:
        stored.sort(key=lambda call: (call.at, call.id))
        calls = tuple(call_of(call, row.id, loaded, prices) for call in stored)
        messages, tools = _with_reasoning(messages, calls), _offered_tools(stored, loaded)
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
    )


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


def call_of(call: StoredCall, conversation: str | None, loaded: Loaded, prices: Prices | None = None) -> Call:
    usage = usage_of(call)
    covered, cost = costs.cost_at(prices, call, usage) if prices else (False, None)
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
    )


def requests(connection: Connection, rows: Sequence[AnyRow]) -> dict[str, Request]:
    """`rows` are calls, each with its conversation's `messages`."""
    asked = [(row, spans.unpack(row.request, row.messages or b"")) for row in rows if row.request is not None]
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
    totals = (
        costs.totals(rows_for(connection, _COSTS, [row.number for row in rows]), prices) if prices else {}
    )
    return [
        _summary(row, loaded.message(opening).text if opening else "", totals.get(row.number))
        for row, opening in zip(rows, openings, strict=True)
    ]


def _summary(row: AnyRow, opening: str, total: costs.Total | None) -> Summary:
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
