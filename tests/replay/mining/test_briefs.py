import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_replay.customers.fault_detection import Watch
from runback_replay.customers.language import identifiers, mentions
from runback_replay.customers.prompts import instructions
from runback_replay.customers.turns import recorded_turns
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.briefs import build_brief
from runback_replay.mining.model_briefs import distil_brief
from runback_replay.models.client import ModelClient
from runback_replay.models.settings import ModelSettings
from runback_replay.trials.protocols import CustomerFault
from tests.support.bike_hire import calls, model_server, recording, says, user

TALK = recording(
    [
        user("Hi there! I'd like to move my rental to Sunday. Can you help with that?"),
        says("What is your rental number?"),
        user("Sure, it is R1001."),
        calls("get_rental", {"rental_id": "R1001"}),
        {
            "role": "tool",
            "content": '{"depot": "Quayside Depot", "card": "C-4417", "free": ["B52X", "B77Y"]}',
        },
        says("On Sunday I have B52X for $35, or B77Y. Do you need a helmet?"),
        user("No."),
        says("Which bike?"),
        user("I'll take B52X. If Sunday is full, Monday is fine. Thanks!"),
        says("Shall I go ahead?"),
        user("Yes, go ahead."),
        says("Done."),
        user("Thank you so much! ###STOP###"),
    ]
)


def test_the_customers_turns_are_sorted_into_a_short_brief():
    brief = build_brief(TALK)

    assert brief.goal == "I'd like to move my rental to Sunday."
    assert brief.facts == [
        'Asked "What is your rental number?": It is R1001.',
        'Asked "Do you need a helmet?": No.',
    ]
    assert brief.preferences == ["If Sunday is full, Monday is fine."]
    assert brief.manner == "polite, brief"
    assert len(brief.script) == 6
    assert "###" not in brief.model_dump_json()


def test_a_value_learned_from_the_agent_is_withheld_until_the_agent_says_it():
    brief = build_brief(TALK)

    assert not any(value in instructions(brief, None, "") for value in ("B52X", "B77Y", "Quayside", "4417"))
    assert "I'll take B52X." in instructions(brief, None, "There is bike b52x.")


def test_a_bare_yes_keeps_its_question_without_what_the_tools_knew():
    talk = recording(
        [
            user("Please let me know when my rental starts."),
            calls("get_rental", {"rental_id": "R1001"}),
            {"role": "tool", "content": '{"bike": "tandem", "code": "QWZXYK", "insurance": 12}'},
            says("Friday, under QWZXYK. Would you like insurance for the tandem at $12 a day?"),
            user("Yes, please."),
            says("Added."),
            user("Thanks. Can you cancel it? I mean QWZXYK."),
            says("No."),
        ]
    )
    brief = build_brief(talk)

    assert brief.goal == "Please let me know when my rental starts."
    assert brief.facts == ['Asked "Would you like insurance for the … at … a day?": Yes, please.']
    assert brief.preferences == ["Can you cancel it?"]
    assert [reaction.after for reaction in brief.reactions] == [["QWZXYK"]]


@given(st.lists(st.text(max_size=60), max_size=4))
def test_any_words_make_a_brief(turns):
    messages = [message for turn in turns for message in (user(turn), says("Which one?"))]
    assert len(build_brief(recording(messages)).script) <= len(turns)


def test_ids_are_told_apart_from_dates_times_and_amounts():
    text = (
        "On May 20th, 2024-05-20 or 5/20 at 3pm or 10:30, pay $1,250.50 for 2: 24-inch, 500ml, 64GB. "
        "#W8855135, mia_li_3668, ZFA04Y, 4WQ150, a@b.org, 78260"
    )
    assert identifiers(text) == ["W8855135", "mia_li_3668", "ZFA04Y", "4WQ150", "a@b.org", "78260"]
    assert identifiers("PLEASE, my order is 4711, booking IFOYYZ, for 100 people") == ["4711", "IFOYYZ"]
    assert mentions("order #W-123", "w123")
    assert not mentions("order W1234", "W123")


def test_no_real_brief_shows_an_id_that_the_customer_had_not_given_first(data):
    for name in ("airline-gpt-4o", "retail-gpt-4.1"):
        for conversation in read_conversations(data / f"tau/{name}.json"):
            first_speaker = {}
            for message in conversation.messages:
                for value in identifiers(message.text):
                    first_speaker.setdefault(value, message.role)
            shown = identifiers(instructions(build_brief(conversation), None, ""))
            assert [value for value in shown if first_speaker.get(value) != "user"] == []


def test_real_customers_are_blamed_only_for_email_addresses_that_they_did_make_up(data):
    blamed = []
    for name in ("airline-gpt-4o", "airline-sonnet-4.5", "retail-gpt-4.1"):
        for conversation in read_conversations(data / f"tau/{name}.json"):
            watch = Watch(conversation.instruction)
            try:
                for turn in recorded_turns(conversation):
                    watch.check(turn.seen, turn.words, leaving=not turn.answered)
            except CustomerFault as fault:
                blamed.append(str(fault))
                assert "@" not in conversation.instruction
    assert len(blamed) == 7
    assert all("made up an id" in reason and "@" in reason for reason in blamed)


async def distil(*answers):
    replies = iter(answers)
    with model_server(customer=lambda body: says(next(replies))) as server:
        async with ModelClient() as client:
            brief, problem = await distil_brief(TALK, client, ModelSettings(base_url=server.url, model="m"))
    return brief, problem, server.customer


GOOD = json.dumps({"goal": "Move my rental to Sunday.", "facts": ["My rental is R1001."]})


@pytest.mark.anyio
async def test_a_model_distils_a_brief_without_seeing_a_tools_result():
    brief, problem, asked = await distil(f"```json\n{GOOD}\n```")

    assert (brief.goal, problem) == ("Move my rental to Sunday.", None)
    assert brief.script == build_brief(TALK).script
    assert "Quayside" not in str(asked)


@pytest.mark.anyio
@pytest.mark.parametrize("leak", ["B52X", "B77Y", "$35", "Quayside Depot", "R9999"])
async def test_a_distilled_brief_that_leaks_is_sent_back_and_then_dropped(leak):
    leaky = json.dumps({"goal": f"Move R1001 to Sunday, with {leak}."})

    brief, problem, _ = await distil(leaky, leaky)
    assert brief == build_brief(TALK)
    assert leak.lstrip("$") in problem

    brief, problem, _ = await distil(leaky, GOOD)
    assert (brief.goal, problem) == ("Move my rental to Sunday.", None)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "cause"), [("Sorry!", "JSON"), ('{"goal": "Move it."}', "leaves out R1001")]
)
async def test_a_distilled_brief_that_is_of_no_use_is_dropped(answer, cause):
    brief, problem, _ = await distil(answer, answer)
    assert brief == build_brief(TALK)
    assert cause in problem
