"""Each case is recorded in order, backwards and shuffled, and must come out the same every time."""

import random

import pytest
from msgspec.structs import replace

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.store import Store
from runback_proxy.wire import codec
from runback_proxy.wire.chat.messages import decode_message
from runback_proxy.wire.normal import normal_form
from tests.support.exchanges import SYSTEM, asked, calls_of, chat, exchange, result, said, user
from tests.support.playback import completion, completion_events
from tests.support.recording import emptied

OPENING = [SYSTEM, user("Hi"), said("Hello! How can I help?")]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("linking") / "runback.db"), create=True) as store:
        yield store


@pytest.fixture
def record(store):
    def run(calls):
        ordered = sorted(calls, key=lambda call: call.started)
        orders = [
            ordered[::-1],
            *(random.Random(seed).sample(calls, len(calls)) for seed in range(2)),
            ordered,
        ]
        outcomes = []
        for batches in ([ordered], *([[call] for call in order] for order in orders)):
            recorder = Recorder(emptied(store))
            for batch in batches:
                recorder.record(batch)
            outcomes.append((list(store.conversations()), list(store.calls()), store.summaries()))
            requests = store.requests([call.id for call in calls])
            for call in calls:
                sent = codec.decode_request(codec.api_of(call.path), call.request_body)
                assert requests[call.id].messages == sent.messages
        for outcome in outcomes[1:]:
            assert [sorted(part, key=lambda each: each.id) for part in outcome[:2]] == [
                sorted(part, key=lambda each: each.id) for part in outcomes[0][:2]
            ]
        return outcomes[-1][0]

    return run


def dialogues(conversations):
    return [[normal_form(message) for message in each.messages] for each in conversations]


def expected(*message_lists):
    return [[normal_form(decode_message(message)) for message in messages] for messages in message_lists]


def members(conversations):
    return [[call.id for call in each.calls] for each in conversations]


def ids(*call_lists):
    return [[call.id for call in calls] for calls in call_lists]


def talk(who, turns, start=0):
    return [
        message
        for turn in range(start, turns)
        for message in (user(f"Question {turn} from {who}"), said(f"Answer {turn} for {who}"))
    ]


def test_a_reply_is_recognised_however_the_sdk_sends_it_back(record):
    reply = asked("get_order", "call_9", id="A1", count=2) | {"reasoning_content": "Look it up."}
    echo = asked("get_order", "other", count=2.0, id="A1") | {"content": ""}
    calls = [
        chat([SYSTEM, user("Where is A1?")], reply, 0),
        chat([SYSTEM, user("Where is A1?"), echo, result("shipped", "other")], said("On its way."), 1),
    ]
    (conversation,) = record(calls)
    assert [call.position for call in conversation.calls] == [2, 4]
    assert [(a.call.name, a.result.content) for a in conversation.actions] == [("get_order", "shipped")]


def test_reasoning_that_the_agent_dropped_stays_in_the_dialogue(record):
    calls = [
        chat([user("Hi")], said("Hello") | {"reasoning_content": "Be kind."}, 0),
        chat([user("Hi"), said("Hello"), user("Bye")], said("Bye"), 1),
    ]
    assert record(calls)[0].messages[1].parts[0].text == "Be kind."


@pytest.mark.parametrize("shared", [0, 3])
def test_customers_who_open_alike_stay_apart_even_if_one_ends_there(record, shared):
    same = OPENING + talk("anyone", shared)
    customers = [same + talk("Ann", 2), same, same + talk("Bo", 1), same + talk("Bo", 1)]
    found = record([call for n, each in enumerate(customers) for call in calls_of(each, n * 0.7, pace=3 + n)])
    assert sorted(dialogues(found)) == sorted(expected(*customers))
    assert all(len(each.calls) == len(each.messages) // 2 for each in found)


@pytest.mark.parametrize("evidence", ["prompt", "tool call id", "tag", "end user"])
def test_among_identical_openings_any_evidence_beats_the_clock(record, evidence):
    def customer(who, at, pace):
        prompt = {"role": "system", "content": f"Signed in: {who}"} if evidence == "prompt" else SYSTEM
        call_id = who if evidence == "tool call id" else "call_1"
        messages = [prompt, user("Hi"), asked("whoami", call_id), result(who, call_id), said(f"Hi {who}")]
        tags, settings = (who,) if evidence == "tag" else (), {"user": who} if evidence == "end user" else {}
        return calls_of(messages, at, pace=pace, tags=tags, settings=settings)

    ann, bo = customer("Ann", 0, 3), customer("Bo", 1, 9)
    assert members(record(ann + bo)) == ids(ann, bo)


@pytest.mark.parametrize("turn", [0, 1, 2])
@pytest.mark.parametrize("retry_header", [0, 1])
def test_failed_attempts_join_the_call_that_succeeds(record, turn, retry_header):
    messages = [SYSTEM, *talk("Ann", 3)]
    calls = calls_of(messages, 10, pace=10)
    sent = messages[: 2 + 2 * turn]
    failures = [
        chat(sent, None, 10 * turn + 5),
        chat(sent, None, 10 * turn + 7, status=None, ending="client_left", retry=retry_header),
    ]
    found = record(calls + failures)
    assert dialogues(found) == expected(messages)
    assert [call.position for call in found[0].calls if call.error] == [None, None]


@pytest.mark.parametrize("turn", [0, 1, 2])
def test_an_answer_that_the_client_never_got_gives_way_to_the_declared_retry(record, turn):
    messages = [SYSTEM, *talk("Ann", 3)]
    calls = calls_of(messages, pace=10)
    sent = messages[: 2 + 2 * turn]
    calls[turn] = chat(sent, said("Lost on the way"), 10 * turn)
    found = record([*calls, chat(sent, messages[len(sent)], 10 * turn + 2, retry=1)])
    assert dialogues(found) == expected(messages)
    assert [call.message.text for call in found[0].calls if call.position is None] == ["Lost on the way"]


def test_a_retry_does_not_swallow_another_customer_who_opened_alike(record):
    ann = calls_of(OPENING, 1)
    bo = [chat(OPENING[:2], None, 0), chat(OPENING[:2], OPENING[2], 2, retry=1)]
    assert members(record(ann + bo)) == ids(bo, ann)
    # The first attempt never reached the proxy, and the other customer goes on.
    ann = calls_of(OPENING + talk("Ann", 1))
    bo = [chat(OPENING[:2], said("Good morning"), 2, retry=1)]
    assert members(record(ann + bo)) == ids(ann, bo)


def test_the_customer_may_say_something_else_after_a_failure(record):
    messages = OPENING + talk("Ann", 1)
    found = record([*calls_of(messages), chat([*OPENING, user("Never answered")], None, 2)])
    assert dialogues(found) == expected(messages)
    assert len(found[0].calls) == 3


def test_a_conversation_that_ends_in_a_failure_keeps_the_last_result(record):
    messages = [SYSTEM, user("Cancel A1"), asked("cancel", id="A1"), result("cancelled")]
    found = record([*calls_of(messages), chat(messages, None, 2), chat(messages, None, 3, retry=1)])
    assert dialogues(found) == expected(messages)
    assert found[0].actions[0].result.content == "cancelled"


def test_a_reply_that_the_customer_cut_short_is_part_of_the_dialogue(record):
    messages = [*OPENING, user("Tell me all"), said("Well, first"), user("Stop"), said("Stopped")]
    first, cut, last = calls_of(messages, settings={"stream": True})
    cut = replace(cut, response_body=b"".join(completion_events(messages[4])[:2]), ending="client_left")
    found = record([first, cut, last])
    assert (dialogues(found), members(found)) == (expected(messages), ids([first, cut, last]))


def test_a_reply_stands_when_nothing_but_failures_follow_its_retry(record):
    messages = OPENING + talk("Ann", 1)
    failures = [chat(messages[:-1], None, 7, retry=1), chat([*OPENING, user("Anybody?")], None, 9)]
    assert dialogues(record([calls_of(messages)[1], *failures])) == expected(messages)


def test_a_fork_is_a_conversation_of_its_own_with_the_shared_history(record):
    trunk = OPENING + talk("Ann", 1)
    first, second = trunk + talk("left", 2), trunk + talk("right", 2)
    # Somebody else opened alike and left, and must not be taken for the fork's start.
    found = record([*calls_of(OPENING, -3), *calls_of(first), *calls_of(second, 20)[2:]])
    assert dialogues(found) == expected(OPENING, first, second)


def test_any_of_n_choices_can_be_continued(record):
    response = completion(said("One"))
    response["choices"] += completion(said("Two"))["choices"]
    messages = [SYSTEM, user("Pick"), said("Two"), user("Thanks"), said("Bye")]
    calls = [
        exchange({"model": "gpt-4o", "messages": messages[:2], "n": 2}, response, 0),
        calls_of(messages)[1],
    ]
    assert dialogues(record(calls)) == expected(messages)


def blank_old_results(history):
    return [m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in history[:-1]] + history[-1:]


def summary(history, *roles):
    note = [{"role": role, "content": f"Summary of {len(history)} messages"} for role in roles]
    return history if len(history) < 10 else [SYSTEM, *note, *history[-5:]]


AGENTS = {
    "window": lambda history: [SYSTEM, *history[1:][-3:]],
    "opening and window": lambda history: history[:2] + history[2:][-4:],
    "summary from the user": lambda history: summary(history, "user"),
    "summary from the assistant": lambda history: summary(history, "assistant"),
    "summary in the prompt": lambda history: summary(history, "system"),
    "summary, acknowledged": lambda history: summary(history, "user", "assistant"),
    "old results blanked": blank_old_results,
    "time in the prompt": lambda history: [
        {"role": "system", "content": f"It is {len(history)}"},
        *history[1:],
    ],
}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_whole_dialogue_is_kept_whatever_the_agent_resends(record, agent):
    def customer(who):
        action = [
            user(f"Look up {who}"),
            asked("find", name=who),
            result(f"Found {who}"),
            said("Anything else?"),
        ]
        return [SYSTEM, *action, *talk(who, 2), *action, *talk(who, 4, 2)]

    ann, bo = customer("Ann"), customer("Bo")
    found = record(calls_of(ann, send=AGENTS[agent]) + calls_of(bo, 1, send=AGENTS[agent]))
    assert [each[1:] for each in dialogues(found)] == expected(ann[1:], bo[1:])


def test_context_that_is_added_to_the_last_message_alone(record):
    messages = [
        SYSTEM,
        *(m for n in range(3) for m in (user(f"Question {n}"), said(f"Long answer {n}. " * 20))),
    ]
    calls = calls_of(
        messages, send=lambda history: [*history[:-1], user(f"Context. {history[-1]['content']}")]
    )
    assert members(record(calls)) == ids(calls)


def test_an_agent_that_rewrites_its_own_earlier_actions(record):
    question, answer = (
        user("What is the rate for dollars today?"),
        said("One dollar is 0.92 euros, before fees."),
    )
    rewritten = [question, asked("search", query="rate"), result("0.92"), answer, user("Thanks")]
    calls = [chat([question], answer, 0), chat(rewritten, said("Bye"), 5)]
    assert dialogues(record(calls)) == expected([question, answer, user("Thanks"), said("Bye")])


def test_the_same_short_ending_does_not_join_strangers(record):
    ending = [user("yes"), said("Done. Anything else?")]
    ann = [SYSTEM, *talk("Ann", 3), *ending]
    bo = [SYSTEM, *talk("Bo", 1), *ending, user("no"), said("Bye")]
    # The proxy was put in front of Bo's conversation for its last call only.
    assert dialogues(record([*calls_of(ann), calls_of(bo, 20)[-1]])) == expected(ann, bo)


def test_a_canned_greeting_is_part_of_the_dialogue_and_links_nothing(record):
    ann, bo = ([SYSTEM, OPENING[2], *talk(who, 2)] for who in ("Ann", "Bo"))
    found = record([*calls_of(OPENING), *calls_of(ann, 1)[1:], *calls_of(bo, 2)[1:]])
    assert dialogues(found) == expected(OPENING, ann, bo)


@pytest.mark.parametrize("lost", [1, 3])
def test_calls_that_were_never_recorded_leave_no_hole(record, lost):
    messages = [SYSTEM, *talk("Ann", 6)]
    calls = calls_of(messages)
    assert dialogues(record(calls[:1] + calls[1 + lost :])) == expected(messages)


def with_sub_agents(**fields):
    main = [SYSTEM, user("Refund me"), asked("ask_billing"), result("Approved"), said("Refunded.")]
    billing = [{"role": "system", "content": "You are billing."}, *talk("the agent", 2)]
    # A checker that is shown the whole history, and is quicker off the mark than the agent's own next call.
    checker = [{"role": "system", "content": "Is this safe?"}, *main[1:4], said("Safe")]
    calls = calls_of(main, **fields) + calls_of(billing, 1, pace=1, **fields)
    return [*calls, chat(checker[:-1], checker[-1], 4, **fields)], main, billing, checker


def test_a_sub_agent_has_its_own_conversation(record):
    calls, *messages = with_sub_agents()
    assert dialogues(record(calls)) == expected(*messages)


def test_a_guardrail_does_not_take_over_an_agent_whose_prompt_changes(record):
    tools = {"tools": [{"type": "function", "function": {"name": "refund"}}]}
    messages = [SYSTEM, *talk("Ann", 3)]
    calls = calls_of(messages, send=AGENTS["time in the prompt"], settings=tools)
    check = chat([{"role": "system", "content": "Is this safe?"}, *messages[1:4]], said("Safe"), 4)
    assert members(record([*calls, check])) == ids(calls, [check])


def test_under_an_explicit_id_a_sub_agent_adds_calls_but_no_messages(record):
    calls, main, *_ = with_sub_agents(conversation="ticket-1")
    found = record(calls)
    assert dialogues(found) == expected(main)
    assert [call.position for call in found[0].calls] == [2, None, None, None, 4]


def test_a_hand_off_continues_the_conversation_and_adds_its_tools(record):
    def tools(name):
        return {"tools": [{"type": "function", "function": {"name": name}}]}

    messages = [SYSTEM, user("Refund me"), asked("to_billing"), result("ok"), said("Billing here.")]
    billing = [{"role": "system", "content": "You are billing."}, *messages[1:4]]
    first = chat(messages[:2], messages[2], 0, settings=tools("to_billing"))
    found = record([first, chat(billing, messages[4], 1, settings=tools("refund"))])
    assert dialogues(found) == expected(messages)
    assert [tool.name for tool in found[0].tools] == ["to_billing", "refund"]


def test_explicit_ids_part_calls_that_continue_and_join_calls_that_do_not(record):
    first, second = (
        calls_of([SYSTEM, *talk("Ann", 2)])[:1],
        calls_of([SYSTEM, *talk("Ann", 2)], conversation="b"),
    )
    found = record([chat([SYSTEM, *talk("Ann", 1)[:1]], talk("Ann", 1)[1], 0, conversation="a"), second[1]])
    assert [each.id for each in found] == ["a", "b"]
    # An id that is sent only once the customer has signed in covers the calls before.
    found = record(first + second[1:])
    assert ([each.id for each in found], members(found)) == (["b"], ids(first + second[1:]))
    messages = [SYSTEM, *talk("Ann", 3)]
    found = record(calls_of(messages, send=lambda history: [SYSTEM, history[-1]], conversation="c"))
    assert dialogues(found) == expected(messages)


def test_under_an_explicit_id_the_latest_branch_is_the_dialogue(record):
    old, new = OPENING + talk("old", 2), OPENING + talk("new", 1)
    found = record(calls_of(old, conversation="a") + calls_of(new, 20, conversation="a")[1:])
    assert dialogues(found) == expected(new)
    assert [call.position for call in found[0].calls] == [2, None, None, 4]


def respond(words, answer, at, response_id, **held):
    request = {"model": "gpt-4o", "instructions": SYSTEM["content"], "input": words, **held}
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}]
    response = {"id": response_id, "object": "response", "status": "completed", "output": output}
    return exchange(request, response, at, path="/responses")


@pytest.mark.parametrize("held_by", ["previous_response_id", "conversation"])
def test_history_that_the_provider_holds(record, held_by):
    def customer(who, at):
        for turn in range(3):
            held = who if held_by == "conversation" else f"{who}-{turn - 1}" if turn else None
            yield respond("Go on", f"Step {turn}", at + 5 * turn, f"{who}-{turn}", **{held_by: held})

    ann, bo = list(customer("ann", 0)), list(customer("bo", 1))
    found = record(ann + bo)
    assert members(found) == ids(ann, bo)
    messages = [SYSTEM, *(m for turn in range(3) for m in (user("Go on"), said(f"Step {turn}")))]
    assert dialogues(found) == expected(messages, messages)


def test_a_fork_of_held_history_has_that_history_too(record):
    calls = [
        respond("Hi", "Hello", 0, "r0"),
        respond("Left", "Went left", 1, "r1", previous_response_id="r0"),
        respond("Right", "Went right", 2, "r2", previous_response_id="r0"),
    ]
    start = [SYSTEM, user("Hi"), said("Hello")]
    assert dialogues(record(calls)) == expected(
        [*start, user("Left"), said("Went left")], [*start, user("Right"), said("Went right")]
    )
