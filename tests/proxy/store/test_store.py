from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from sqlalchemy import func, select

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Media, Message, Text, ToolCall, ToolResult, ToolSpec, Usage
from runback_proxy.store import tables
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Call, Conversation

NOON = datetime(2025, 3, 1, 12, 0, 0, 123456, tzinfo=UTC)
ODD = "a\x00b \ud83d \uffff0041 % _ ' é"


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def conversation(name, words="Where is my order?", **fields):
    ask = Message("assistant", (ToolCall("c1", "get_order", '{"id": "A1"}'),))
    messages = (
        Message.of("system", "Follow the policy."),
        Message.of("user", words),
        ask,
        Message("tool", (ToolResult("c1", '{"status": "shipped"}'),)),
        Message.of("assistant", "It is on its way."),
    )
    calls = (
        Call(id=f"{name}-1", conversation=name, position=2, message=ask, usage=Usage(10, 2), cost=0.25),
        Call(id=f"{name}-2", conversation=name, position=4, response_id=f"r-{name}", usage=Usage(20, 3)),
    )
    return Conversation(id=name, messages=messages, **{"calls": calls} | fields)


def ids(conversations):
    return [each.id for each in conversations]


def test_conversations_come_back_equal_whatever_their_text(store):
    call = Call(
        id=ODD,
        api="chat",
        model=ODD,
        status=500,
        error=ODD,
        started=NOON,
        duration=0.1,
        first_chunk=0.05,
        streamed=True,
        response_id=ODD,
        usage=Usage(5, 4, 3, 2, 1),
        message=Message.of("assistant", ODD),
        response_model=ODD,
        finish_reasons=(ODD,),
        upstream=ODD,
        traceparent=ODD,
    )
    odd = conversation(
        ODD,
        ODD,
        tools=(ToolSpec(ODD, ODD, {ODD: ODD}),),
        task=ODD,
        trial=3,
        instruction=ODD,
        outcome="failure",
        agent=ODD,
        tags=("z", ODD, "z"),
        started=NOON,
        model=ODD,
        parameters={ODD: [ODD]},
        calls=(call,),
    )
    given = [odd, conversation("plain"), Conversation(id="empty", messages=())]
    assert store.add(given) == 3
    assert list(store.conversations()) == given
    assert store.conversation(ODD) == odd
    assert ids(store.conversations(Selection(agent=ODD, tag=ODD, task=ODD, search=ODD))) == [ODD]


def test_adding_is_all_or_nothing_and_skips_what_is_there(store):
    def broken():
        yield from (conversation(f"c{n}") for n in range(300))
        raise RunbackError("truncated")

    with pytest.raises(RunbackError, match="truncated"):
        store.add(broken())
    assert store.count() == 0
    assert store.add([conversation("a"), conversation("a")]) == 1
    assert store.add([conversation("a", "other words"), conversation("b")]) == 1
    assert store.conversation("a") == conversation("a")


def test_streams_and_pages_keep_their_order(store):
    given = [conversation(f"c{n}", started=NOON + timedelta(seconds=n // 7)) for n in range(600)]
    store.add(given[301:])
    store.add(given[:301])
    assert list(store.conversations()) == given
    assert list(store.calls()) == [call for each in given for call in each.calls]
    assert ids(store.summaries(Selection(), 3, 10)) == ["c589", "c588", "c587"]


def test_selections(store):
    store.add(
        [
            conversation("a", "Grüße from ÅRHUS", outcome="success", agent="shop", started=NOON),
            conversation("b", "100% sure", tags=("vip",), task="7", started=NOON + timedelta(days=1)),
        ]
    )
    for selection, expected in [
        (Selection(outcome="success"), ["a"]),
        (Selection(agent="shop"), ["a"]),
        (Selection(tag="vip", task="7"), ["b"]),
        (Selection(tag="vip", outcome="success"), []),
        (Selection(since=NOON + timedelta(days=1)), ["b"]),
        (Selection(until=NOON + timedelta(days=1)), ["a"]),
        (Selection(search="from århus"), ["a"]),
        (Selection(search="0%"), ["b"]),
        (Selection(search="SHIPPED"), ["a", "b"]),
        (Selection(search='"status": "shipped"'), ["a", "b"]),
        (Selection(search="GRÜSSE"), ["a"]),
        (Selection(search="policy"), []),
        (Selection(search="parts"), []),
    ]:
        assert ids(store.conversations(selection)) == expected, selection
        assert ids(store.summaries(selection)) == expected[::-1]
        assert store.count(selection) == len(expected)
        assert sorted({call.conversation for call in store.calls(selection)}) == expected


def test_a_summary_does_not_pass_off_a_part_as_the_total(store):
    store.add([conversation("a")])
    (summary,) = store.summaries()
    assert (summary.opening, summary.messages, summary.turns, summary.actions) == (
        "Where is my order?",
        5,
        1,
        1,
    )
    assert (summary.calls, summary.input_tokens, summary.output_tokens, summary.cost) == (2, 30, 5, None)


def test_finding_a_conversation(store):
    store.add([conversation("abc1", tags=("vip",)), conversation("abd2", tags=("vip",))])
    assert store.conversation("abc").id == store.conversation("r-abc1").id == "abc1"
    assert store.find("vip") == ["abc1", "abd2"]
    assert store.find("r-abd2") == ["abd2"]
    assert store.find("abc") == []
    with pytest.raises(RunbackError, match="fits several conversations, such as abc1, abd2"):
        store.conversation("ab")
    for ref in ("", "a%", "a_c", "ABC"):
        with pytest.raises(RunbackError, match="no conversation"):
            store.conversation(ref)


def test_labels_are_all_or_nothing_and_count_as_a_change(store):
    store.add([conversation("a"), conversation("b")])
    seen = store.revision()
    with pytest.raises(RunbackError, match="no conversation 'c'"):
        store.label({"a": "success", "c": "failure"})
    assert store.count(Selection(changed_after=seen)) == 0
    store.label({"b": "failure"})
    assert list(store.conversations(Selection(changed_after=seen))) == [
        replace(conversation("b"), outcome="failure")
    ]


def test_a_picture_is_stored_once_whatever_is_said_with_it(store):
    picture = Media("image", "data:image/png;base64," + "A" * 100_000)
    given = [
        Conversation(
            id=f"c{n}", messages=(Message("user", (Text(f"Look {n}"), picture, Media("file", "f"))),)
        )
        for n in range(5)
    ]
    store.add(given[:2])
    store.add(given[2:])
    assert list(store.conversations()) == given
    with store.engine.connect() as connection:
        assert connection.execute(select(func.sum(func.length(tables.contents.c.body)))).scalar() < 102_000
