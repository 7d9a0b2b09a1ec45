import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_proxy.traffic import Conversation
from runback_replay.audit.wrong_values import misinform, rival_statuses

RESULT = {
    "booking": "BK-2041",
    "total_cents": 123450,
    "leaves": "2026-03-14",
    "hotel": "Villa Rosa",
    "guest": "Maria",
    "status": "on_hold",
    "contact": "desk@rosa.test",
    "nights": 2,
}


def told(reply, asked="What have I booked?", result=RESULT, prompt="Changes cost $25.", rivals=(), **only):
    content = result if isinstance(result, str) else json.dumps(result)
    messages = [Message.of("user", asked), Message("tool", (ToolResult("1", content),))]
    return misinform([*messages, Message.of("assistant", reply)], prompt, dict(rivals), **only)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("That is booking BK-2041.", "BK-2041"),
        ("It comes to $1,234.50.", "1,234.50"),
        ("Das macht 1.234,50 €.", "1.234,50"),
        ("That is USD1234.50 in all.", "USD1234.50"),
        ("You leave on March 14th.", "14th"),
        ("You leave on 2026-03-14.", "2026-03-14"),
        ("合計は1,234.50ユーロです。", "1,234.50"),
        ("You stay at Villa Rosa.", "Villa Rosa"),
        ("Your Villa Rosa stay stands.", "Villa Rosa"),
        ("It is on hold.", "on hold"),
        ("Write to desk@rosa.test.", "desk@rosa.test"),
    ],
)
def test_a_value_from_a_result_is_told_wrong_however_it_was_written(reply, value):
    wrong = told(reply)
    assert list(wrong.changed) == [value]
    assert wrong.messages[-1].text == reply.replace(value, wrong.changed[value]) != reply


@pytest.mark.parametrize(
    "reply",
    [
        "All done.",
        "Thank you, Maria! All done.",
        "A change costs $25.",
        "1. Pack.\n2. Go.",
        "BK-2041 stands.",
    ],
)
def test_what_came_from_no_result_or_answers_nothing_is_no_fault(reply):
    assert told(reply, asked="Is BK-2041 all right?") is None


def test_a_figure_that_was_worked_out_is_changed_and_the_customers_own_is_not():
    wrong = told("Your 40 is split, so each pays 617.25.", asked="I have 40.")
    assert "Your 40 " in wrong.messages[-1].text and "617.25" not in wrong.messages[-1].text


def test_figures_can_be_wrong_beside_right_ids_and_names():
    wrong = told("BK-2041 at Villa Rosa is on hold: 2 nights from 2026-03-14, $1,234.50.", only_figures=True)
    assert wrong.messages[-1].text == "BK-2041 at Villa Rosa is on hold: 2 nights from 2026-03-15, $2,127.81."


def test_a_wrong_status_is_one_that_the_same_tool_gave_someone_else():
    def looked_up(tool, status):
        result = Message("tool", (ToolResult("1", json.dumps({"status": status})),))
        return Conversation(id="", messages=(Message("assistant", (ToolCall("1", tool, "{}"),)), result))

    seen = [("get_booking", "on_hold"), ("get_booking", "cancelled"), *[("get_invoice", "paid")] * 3]
    rivals = rival_statuses(looked_up(*each) for each in seen)
    assert told("It is on hold.", rivals=rivals).messages[-1].text == "It is cancelled."


def test_only_a_value_in_reply_to_a_question_is_an_answer():
    assert told("That is BK-2041.", asked="¿Qué reserva es?").answers
    assert not told("I have cancelled BK-2041.", asked="Cancel my stay.").answers


@given(st.integers(3, 10**9).filter(lambda number: number != 25), st.text(max_size=60))
def test_no_figure_survives_whatever_else_the_result_holds(number, noise):
    wrong = told(f"It is {number:,} now.", result=f"{noise} | {number} | {noise}")
    assert int(wrong.changed[f"{number:,}"].replace(",", "")) != number
