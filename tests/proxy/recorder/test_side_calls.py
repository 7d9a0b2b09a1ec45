"""Side calls are found with no header, go to the right conversation or to none, and can be put back."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.recorder.side_calls import sorting
from runback_proxy.recorder.side_calls.sorting import Sorter, read_rulings, sort_calls
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.store import untraced
from runback_proxy.store.pruning import prune
from runback_proxy.store.store import Store
from runback_proxy.telemetry.stored import StoredTraffic
from runback_proxy.telemetry.tracer import Closing
from tests.support.exchanges import asked, calls_of, chat, result, said, user
from tests.support.recording import emptied
from tests.support.side_traffic import STOCK, STYLES, TOOLS, attachments, dialogue, system, visit, visits

CHECK = system("Check whether the message is abusive.")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("side") / "runback.db"), create=True) as store:
        yield store


@pytest.fixture
def store(shared):
    return emptied(shared)


def sort(store, calls, rulings=None):
    Recorder(store).record(calls)
    return sort_calls(store, rulings=rulings)


def assert_whole(store, count):
    found = list(store.conversations())
    assert [len(each.messages) for each in found] == [len(dialogue(0))] * count
    assert set(attachments(store).values()) == {True}
    assert not any(each.agents for each in found)
    return found


@pytest.mark.parametrize("style", STYLES)
def test_each_style_goes_to_its_chat(store, style):
    found = sort(store, visits(5, [style]))
    kind = STYLES[style](dialogue(0))[0]
    assert [(agent.kind, agent.calls, agent.attached) for agent in found.agents] == [(kind, 5, 5)]
    for conversation in assert_whole(store, 5):
        [side] = [call for call in conversation.calls if call.side]
        assert (side.position, side.side.kind) == (None, kind)
        assert store.summary(conversation.id).cost == pytest.approx(sum(c.cost for c in conversation.calls))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_order_of_recording_does_not_matter(store, database, request):
    if database == "postgresql":
        store = Store.open(request.getfixturevalue("postgres").new_database(), create=True)
        request.addfinalizer(store.close)
    calls = visits(4, STYLES)
    sort(store, calls)
    expected = assert_whole(store, 4)
    recorder, sorter = Recorder(emptied(store)), Sorter(store, None)
    random.Random(1).shuffle(calls)
    for start in range(0, len(calls), 12):
        recorder.record(calls[start : start + 12])
        sorter.catch_up(12, now=True)
    assert list(store.conversations()) == expected
    revision = store.revision()
    sort_calls(store)
    assert store.revision() == revision


def test_a_large_store_is_judged_in_stretches(store, monkeypatch):
    monkeypatch.setattr(sorting, "_AT_ONCE", 33)
    monkeypatch.setattr(sorting, "_MARGIN", 20)
    found = sort(store, visits(20, ["bare message", "cut short"]))
    assert [agent.attached for agent in found.agents] == [20, 20]
    assert_whole(store, 20)


def test_a_guardrail_that_took_the_next_turn_gives_it_back(store):
    def timed(history):
        return [system(f"You serve the customers of a bookshop. It is 10:{len(history)}."), *history[1:]]

    Recorder(store).record(visits(4, ["history, ahead of the agent"], settings=None, send=timed))
    assert store.count() == 8
    sort_calls(store)
    assert_whole(store, 4)


def test_a_chat_goes_on_after_a_side_call_is_attached(store):
    calls = visits(4, ["bare message"])
    sort(store, [call for call in calls if not call.id.endswith(" 2")])
    Recorder(store).record(calls)
    assert_whole(store, 4)


def test_customers_who_say_the_same_are_told_apart_by_time_or_not_at_all(store):
    times = [0, 20, 40, 60, 80, 80.05]
    calls = [call for n, at in enumerate(times) for call in visit(n, at, ["bare message"], opening=STOCK[0])]
    sort(store, calls)
    assert list(attachments(store).values()) == [True] * 4 + [None] * 2
    assert store.count() == 6


def test_a_shared_trace_settles_it(store):
    def traced(n):
        headers = {"request_headers": {"traceparent": f"00-{n + 1:032x}-{n + 1:016x}-01"}}
        return visit(n, n / 100, ["bare message"], opening=STOCK[0], side_fields=headers, **headers)

    sort(store, [call for n in range(4) for call in traced(n)])
    assert_whole(store, 4)


@pytest.mark.parametrize(
    "blocked",
    [
        "Hello, I would like to know about my order 77.",
        "Do you deliver abroad? You fools",
        "Tell me, you fools: thanks",
        "Go away",
    ],
)
def test_a_message_that_never_reached_the_agent_is_in_no_conversation(store, blocked):
    calls = visits(4, ["bare message"]) + visit(4, 3.1, ["bare message"], opening=STOCK[1])
    sort(store, [*calls, chat([CHECK, user(blocked)], said('{"abusive": true}'), 3.05, id="side 99")])
    assert attachments(store)["side 99"] is None
    assert store.count() == 5


SINGLE_TURN = {
    "sentences": ("Answer the question.", "We are open from nine to five."),
    "sentences, told to sum up": ("Summarise our policy on the question.", "We are open from nine to five."),
    "an answer in JSON": ("Answer in JSON.", '{"answer": "We are open from nine to five.", "sure": true}'),
    "a schema": ('Reply as in {"title": "Hours", "type": "object"}.', '{"opens": 9}'),
    "labels": ("Classify the email.", "billing"),
}


@pytest.mark.parametrize("agent", SINGLE_TURN)
@pytest.mark.parametrize("gap", [0.5, 30])
def test_a_single_turn_agent_whose_customers_ask_the_same_is_no_side_call(store, agent, gap):
    prompt, answer = SINGLE_TURN[agent]
    luck, calls = random.Random(3), []
    for n in range(24):
        calls += visit(n, luck.random() * 24 * gap, [], opening=luck.choice(STOCK))
        calls.append(chat([system(prompt), user(luck.choice(STOCK))], said(answer), luck.random() * 24 * gap))
    assert sort(store, calls).agents == []
    assert store.count() == 48


def test_nor_is_one_that_answers_the_same_question_at_the_same_moment(store):
    calls = visits(5, [])
    calls += [chat([system("Answer."), dialogue(n)[1]], said("It is on its way."), n * 3) for n in range(5)]
    assert sort(store, calls).agents == []


@pytest.mark.parametrize("agent", ["sentences", "sentences, told to sum up", "an answer in JSON"])
def test_a_single_turn_agent_has_side_calls_of_its_own(store, agent):
    prompt, answer = SINGLE_TURN[agent]
    calls = []
    for n in range(5):
        question = dialogue(n)[1]
        calls.append(chat([system(prompt), question], said(answer), n * 3, id=f"chat {n}"))
        calls.append(chat([CHECK, question], said("SAFE"), n * 3 - 0.01, id=f"side {n}"))
    sort(store, calls)
    assert (store.count(), set(attachments(store).values())) == (5, {True})


@pytest.mark.parametrize("by", ["tool", "code"])
@pytest.mark.parametrize("answer", ["I have refunded it in full.", '{"refunded": true}'])
def test_a_specialist_who_always_has_the_last_word_is_no_side_call(store, by, answer):
    calls = []
    for n in range(5):
        middle = [asked("transfer_to_billing"), result("ok")]
        if by == "code":
            middle = [said("What is it about, may I ask?"), user(f"A refund of {n} euros")]
        history = [dialogue(n)[1], *middle]
        calls.append(chat([system("You are the front desk."), history[0]], history[1], n * 3, settings=TOOLS))
        calls.append(chat([system("Summarise a refund, and make it."), *history], said(answer), n * 3 + 1))
    assert sort(store, calls).agents == []
    assert [len(each.messages) for each in store.conversations()] == [5] * 5


def test_a_last_word_that_is_stored_before_its_hand_off_is_no_side_call(store):
    """As when two proxies share a store, and one is behind."""
    messages = [user("I am ann@example.com"), asked("find", email="ann@example.com"), result("{}")]
    openings, closings = (
        [chat(*turn, n * 0.04 + late + (n > 2), duration=0.002, conversation=f"T-{n}") for n in range(7)]
        for turn, late in (((messages[:1], messages[1]), 0), ((messages, said("Hello.")), 0.02))
    )
    assert sort(store, [*openings[:3], *closings[:6], openings[6]]).agents == []
    assert sort(store, [*openings[3:6], closings[6]]).agents == []
    assert [[call.position for call in each.calls] for each in store.conversations()] == [[1, 3]] * 7


def test_under_one_id_the_guardrail_is_not_taken_for_the_dialogue(store):
    calls = []
    for n in range(2):
        question, named = dialogue(n)[1], {"conversation": f"T-{n}"}
        calls.append(chat([CHECK, question], said("SAFE"), n * 3 - 1, agent="guard", **named))
        calls.append(
            chat([system("Answer."), question], said("It is on its way."), n * 3, agent="shop", **named)
        )
    sort(store, calls)
    found = [(each.id, each.agent, each.messages[-1].text, len(each.calls)) for each in store.conversations()]
    assert found == [(f"T-{n}", "shop", "It is on its way.", 2) for n in range(2)]


def test_a_ruling_puts_side_calls_back_with_their_labels_and_the_recorder_follows_it(store):
    Recorder(store).record(visits(4, ["bare message", "history and an instruction"]))
    store.label({each.id: "success" for each in store.conversations() if len(each.calls) == 1})
    before = list(store.conversations())
    sort_calls(store)
    assert {each.outcome for each in assert_whole(store, 4)} == {"unknown"}
    found = sort_calls(store, rulings={"is ABUSIVE": "dialogue", "a title": "dialogue", "absent": "side"})
    assert (found.agents, found.unused) == ([], ["absent"])
    Sorter(store, None).catch_up(1, now=True)
    assert list(store.conversations()) == before


def test_a_ruling_makes_side_calls_of_what_quotes_nothing(store):
    calls = [
        chat([system("Write a haiku."), user(f"On {n}")], said("Leaves fall, one by one."), n) for n in (1, 2)
    ]
    found = sort(store, calls + visits(2, []), {"haiku": "side"})
    assert [(agent.calls, agent.attached, agent.is_ruled) for agent in found.agents] == [(2, 0, True)]
    assert store.count() == 2


@pytest.mark.parametrize("line", ['"a" = "sidecar"', '"a" = 1', '"!" = "side"'])
def test_a_bad_ruling_names_its_file(tmp_path, line):
    (tmp_path / "my.toml").write_text(f"[agents]\n{line}\n")
    with pytest.raises(RunbackError, match=r"my\.toml, table \[agents\]"):
        read_rulings(tmp_path / "my.toml")


def test_under_redaction_a_side_call_is_attached_and_loses_the_names_of_its_chat(store):
    redactor, calls = Redactor(RedactionSettings(fields=("name",)), b"k" * 32), []
    names = ["Odile Varga", "Tomas Brandt", "Ines Okafor"]
    for n, name in enumerate(names):
        messages = dialogue(n, f"I am {name}, at c{n}@example.org. Where is my order?")
        messages[3] = result(f'{{"name": "{name}"}}', f"call_{n}")
        calls += [replace(c, id=f"chat {n} {c.id}") for c in calls_of(messages, n * 3, settings=TOOLS)]
        calls.append(
            chat([CHECK, user(f"Text: {messages[1]['content']}")], said("SAFE"), n * 3, id=f"side {n}")
        )
    Recorder(store, redactor).record(calls)
    sort_calls(store, redactor)
    stored = repr(assert_whole(store, 3))
    assert not any(word in stored for name in names for word in name.split())


def test_side_calls_are_marked_in_the_trace_and_pruned_with_their_chat(store):
    sort(store, visits(3, ["bare message", "agent as a tool"]))
    first = assert_whole(store, 3)[0]
    spans = [span for bundle in StoredTraffic(store).whole(first) for span in bundle.spans]
    assert [s.attributes["runback.side_call"] for s in spans if "runback.side_call" in s.attributes] == [
        "guardrail",
        "sub-agent",
    ]
    assert prune(store, [first.id]).calls == 5
    assert_whole(store, 2)


def test_a_question_that_is_also_a_search_of_the_chat_agent_is_no_quotation(store):
    calls = visits(6, [], gap=100)
    for n in range(6):
        question = user(f"Where has order number {n} got to by now?")
        calls.append(chat([system("Answer."), question], said("I cannot see orders."), n * 100 + 1))
    assert sort(store, calls).agents == []


def test_a_rewriter_answers_in_sentences_and_is_known_by_the_follow_ups_that_it_quotes(store):
    calls = []
    for n in range(4):
        messages = dialogue(n)
        messages[5] = user(f"And order {n + 50}?")
        calls += [replace(c, id=f"chat {n} {c.id}") for c in calls_of(messages, n * 30, settings=TOOLS)]
        for place, at in ((1, -0.6), (5, 9.4)):
            sent = user(f"Make this stand alone as a question.\nInput: {messages[place]['content']}")
            calls.append(chat([sent], said("Where is the order now?"), n * 30 + at, id=f"side {n} {place}"))
    sort(store, calls)
    assert_whole(store, 4)


def test_live_tracing_waits_for_new_calls_to_be_sorted_once_there_are_side_calls(store):
    def ready(seconds):
        due, _ = untraced.due(store.database, None, 0, 100)
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        return [
            each.call for each in Closing(StoredTraffic(store), due, until, timedelta(minutes=5)).bundles()
        ]

    sort(store, visits(3, ["bare message"]))
    Recorder(store, traced=True).record(visit(3, 20, ["bare message"]))
    assert ready(1) == []
    Sorter(store, None).catch_up(4, now=True)
    assert len({call.conversation for call in ready(20)}) == 1 and len(ready(20)) == 4
