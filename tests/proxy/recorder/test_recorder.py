import gzip
import json
import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from runback_proxy.exchange import Label
from runback_proxy.messages import Message, Usage
from runback_proxy.recorder.decoding import RequestReader
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Call, Conversation
from runback_proxy.wire import codec
from runback_proxy.wire.credentials import without_credentials
from tests.support.exchanges import START, SYSTEM, calls_of, chat, exchange, said, user
from tests.support.playback import completion, completion_events

TALK = [SYSTEM, user("Hi"), said("Hello"), user("Refund?"), said("Done"), user("Thanks"), said("Bye")]
REQUEST = {"model": "gpt-4o", "messages": TALK[:2]}
EMBEDDED = {"data": [{"embedding": [0.1]}], "model": "text-embedding-3-small", "usage": {"prompt_tokens": 50}}


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


@pytest.fixture
def record(store):
    return Recorder(store).record


def test_a_call_keeps_all_that_a_trace_needs(store, record):
    parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    response = completion(TALK[2], "gpt-4o-2024-08-06")
    sent = exchange(
        gzip.compress(json.dumps(REQUEST | {"temperature": 0.2}).encode()),
        response,
        0,
        first_chunk=0.25,
        request_headers={"traceparent": parent, "content-encoding": "gzip"},
        agent="shop",
        task="7",
        tags=("vip",),
    )
    record([sent])
    (conversation,) = store.conversations()
    assert (conversation.agent, conversation.task, conversation.tags) == ("shop", "7", ("vip",))
    assert (conversation.model, conversation.parameters) == ("gpt-4o", {"temperature": 0.2})
    assert store.requests([sent.id])[sent.id].parameters == {"temperature": 0.2}
    assert conversation.calls == (
        Call(
            id=sent.id,
            conversation=conversation.id,
            position=2,
            api="chat",
            model="gpt-4o",
            status=200,
            started=datetime.fromtimestamp(START, UTC),
            duration=0.5,
            first_chunk=0.25,
            response_id=response["id"],
            usage=Usage(120, 30),
            cost=(120 * 2.5 + 30 * 10) / 1e6,
            message=Message.of("assistant", "Hello"),
            response_model="gpt-4o-2024-08-06",
            finish_reasons=("stop",),
            upstream="https://api.openai.com/v1",
            traceparent=parent,
        ),
    )


def test_a_call_is_stored_once_and_only_its_conversation_counts_as_changed(store, record):
    calls = calls_of(TALK)
    record([*calls[:2], calls[0], chat([user("Other")], said("Customer"), 0)])
    seen = store.revision()
    record(calls[:2])
    assert store.count(Selection(changed_after=seen)) == 0
    record(calls)
    (summary,) = store.summaries(Selection(changed_after=seen))
    assert (summary.calls, summary.turns, summary.input_tokens, summary.duration) == (3, 3, 360, 1.5)


def test_calls_without_a_reply_are_kept_and_make_no_conversation(store, record):
    events = completion_events(said("A long answer"))
    embedding = {"model": "text-embedding-3-small", "input": "refund policy"}
    batch = [
        chat([user("a")], None, 0, conversation="named"),
        exchange(REQUEST, b"<html>Bad gateway</html>", 1, status=502),
        exchange(REQUEST, b"", 2, status=None, ending="client_left"),
        exchange(REQUEST, b"".join(events[:2]), 3, ending="client_left"),
        exchange(REQUEST, b'{"choices": [{"mess', 4, ending="upstream_failed"),
        exchange(b"not JSON", completion(said("Hello")), 5),
        exchange(REQUEST, b"[1, 2]", 6),
        exchange(b"", b"", 7, path=""),
        exchange(embedding, EMBEDDED, 8, path="/embeddings", conversation="named"),
    ]
    record(batch)
    calls = list(store.calls())
    assert [call.error and call.error.partition(":")[0] for call in calls] == [
        *("Overloaded", "<html>Bad gateway</html>", "cancelled", "cancelled", "incomplete"),
        *("undecoded request", "undecoded reply", "undecoded request", None),
    ]
    assert (store.count(), {call.conversation for call in calls}) == (0, {None})
    assert (calls[3].message.text, calls[5].usage, calls[8].cost) == ("A long answer", Usage(120, 30), 1e-6)
    assert store.undecoded(batch[5].id) == (b"not JSON", b"")
    assert store.undecoded(batch[6].id) == (b"", b"[1, 2]")
    # The calls that named a conversation join it once there is one.
    record([chat([user("b")], said("c"), 9, conversation="named")])
    assert [call.position for call in store.conversation("named").calls] == [None, None, 1]


def test_a_client_that_leaves_after_the_last_event_has_a_complete_call(store, record):
    record([chat(TALK[:2], TALK[2], 0, settings={"stream": True}, ending="client_left")])
    assert [(call.error, call.streamed, call.position) for call in store.calls()] == [(None, True, 2)]


def test_no_value_loses_a_batch(store, record):
    odd = "a\x00b\ud83d"
    long = "".join(random.Random(0).choices([chr(n) for n in range(0x4E00, 0x9FFF)], k=5000))
    talk = [user(odd), said(odd), user("next"), said("done")]
    response = completion(said("Hello"), odd) | {"id": long, "usage": {"prompt_tokens": 10**30}}
    record(
        [
            *calls_of(talk, settings={"model": odd, odd: odd}, agent=odd, task=odd, tags=(odd,)),
            exchange(REQUEST, response, 9, conversation=long, agent=long, task=long, tags=(long, "")),
            exchange(REQUEST, {"error": {"message": odd}}, 20, status=400),
            exchange(b'{"messages": ' + b"[" * 100_000, b"\xff\x00", 21),
            Label(long, "success", START),
            Label(odd, "failure", START),
        ]
    )
    first, second = store.conversations()
    assert [message.text for message in first.messages] == [odd, odd, "next", "done"]
    assert (first.model, first.agent, first.tags, first.parameters) == (odd, odd, (odd,), {odd: odd})
    assert (second.outcome, second.calls[0].usage) == ("success", Usage())
    assert len(list(store.calls())) == 5


def test_old_ids_and_labels_survive_merges(store, record):
    first, second, third = calls_of(TALK)
    record([third])
    (old,) = store.summaries()
    store.label({old.id: "success"})
    record([second])
    (newer,) = store.summaries()
    record([replace(first, conversation="ticket-1")])
    assert [(each.id, each.outcome, each.calls) for each in store.summaries()] == [("ticket-1", "success", 3)]
    assert old.id != newer.id
    assert store.find(old.id) == store.find(newer.id) == ["ticket-1"]
    assert store.conversation(old.id).id == "ticket-1"


def test_a_label_waits_for_its_conversation_and_the_last_one_posted_wins(store, record):
    calls = calls_of(TALK, conversation="ticket-1")
    other = chat([user("Other")], said("Customer"), 20)
    response_id = json.loads(other.response_body)["id"]
    record([Label("ticket-1", "failure", START + 2), Label(response_id, "success", START)])
    record([Label("ticket-1", "success", START + 1)])
    record([*calls[:2], other])
    assert [each.outcome for each in store.conversations()] == ["failure", "success"]
    record([Label("ticket-1", "success", START + 1), calls[2]])
    assert store.conversation("ticket-1").outcome == "failure"
    record([Label("ticket-1", "unknown", START + 3)])
    assert store.conversation("ticket-1").outcome == "unknown"


def test_an_imported_conversation_is_not_changed_by_calls_with_its_id(store, record):
    imported = Conversation(id="ticket-1", messages=(Message.of("user", "From a file"),))
    store.add([imported])
    record(calls_of(TALK, conversation="ticket-1"))
    assert store.conversation("ticket-1") == imported
    assert len(store.conversation("ticket-1+recorded").calls) == 3


def test_real_requests_read_the_same_from_remembered_pieces(data):
    reader = RequestReader(b"")
    for line in (data / "exchanges.jsonl").read_text().splitlines():
        recorded = json.loads(line)
        api, body = codec.api_of(recorded["path"]), json.dumps(recorded["request"]).encode()
        assert reader.read(api, body, {}).request == without_credentials(codec.decode_request(api, body))
