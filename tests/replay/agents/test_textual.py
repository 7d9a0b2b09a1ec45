import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_replay.agents.textual import read_action

CALL = '{"name": "get_rental", "arguments": {"rental_id": "R1"}}'


@pytest.mark.parametrize(
    "written",
    [
        f"Thought: look it up\nAction:\n{CALL}",
        f"**Thought:** what Action: is best?\n**Action:**\n```json\n{CALL}\n```",
        CALL,
        f'action: {CALL}\nObservation: imagined\nAction: {{"name": "cancel_rental", "arguments": {{}}}}',
    ],
)
def test_the_first_action_is_found_however_it_is_dressed(written):
    message = read_action(written, "c")
    assert [(call.name, call.parsed()) for call in message.tool_calls] == [
        ("get_rental", {"rental_id": "R1"})
    ]
    assert message.text == ""


@pytest.mark.parametrize(
    ("written", "heard"),
    [
        (
            'Thought: secret\nAction: {"name": "respond", "arguments": {"content": "No action: sorry"}}',
            "No action: sorry",
        ),
        ("Thought: secret\nAction: Hello!", "Hello!"),
        ("Thought: secret\nHello!", "Hello!"),
        ("Hello!", "Hello!"),
        ("Please confirm this action: cancel R1.", "Please confirm this action: cancel R1."),
    ],
)
def test_the_customer_hears_the_words_and_never_the_thought(written, heard):
    message = read_action(written, "c")
    assert (message.text, message.tool_calls) == (heard, [])


def test_a_broken_action_is_a_malformed_call():
    [call] = read_action('Action: {"name": "get_rental", "arguments": {"rental_id": ', "c").tool_calls
    assert (call.name, call.parsed()) == ("get_rental", None)


@given(st.lists(st.sampled_from(["Action:", "Thought:", "{", "}", '"name"', ":", '"x"', "\n", "```", CALL])))
def test_any_text_gives_words_or_one_call(pieces):
    message = read_action("".join(pieces), "c")
    assert len(message.tool_calls) + bool(message.text) <= 1
