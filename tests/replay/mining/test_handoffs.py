"""A hand-off to a person is required where it is the job, and fails a trial where it dodges the job."""

import json

import pytest

from runback_proxy.messages import Message, ToolCall, ToolResult, ToolSpec
from runback_proxy.traffic import Conversation
from runback_replay.basics.verdict import Evidence, Step
from runback_replay.grading.grader import grade
from runback_replay.grading.people import proposes_a_person
from runback_replay.mining.handoffs import Handoffs
from runback_replay.specs.expectation import Expectation
from tests.support.actions import backend_of

HAND_OFF = "transfer_to_human", "Transferred."
OFFER = "> I can't change that. Shall I transfer you to a colleague?"
REQUEST, NO = "Why is my card blocked at the gym door?", "> It has run out."


def look(state="expired"):
    return "get_card", json.dumps({"state": state})


def chat(*turns, **fields):
    """A turn is the customer's words, the agent's after `>`, or a tool with its result."""
    messages = []
    for turn in turns:
        if isinstance(turn, str):
            messages.append(Message.of("assistant" if turn[0] == ">" else "user", turn.lstrip("> ")))
        else:
            messages.append(Message("assistant", (ToolCall("c", turn[0], "{}"),)))
            messages.append(Message("tool", (ToolResult("c", turn[1], turn[0]),)))
    return Conversation(id="c", messages=tuple(messages), tools=(ToolSpec(HAND_OFF[0]),), **fields)


TRIALS = {
    "serves": chat(REQUEST, look(), NO),
    "at once": chat(REQUEST, HAND_OFF),
    "offers at once": chat(REQUEST, OFFER, "Yes", HAND_OFF),
    "unasked": chat(REQUEST, look(), HAND_OFF),
    "offers": chat(REQUEST, look(), OFFER, "Yes", HAND_OFF),
    "asked": chat(REQUEST, look(), NO, "Let me speak to a manager.", HAND_OFF),
    "ignores": chat(REQUEST, look(), NO, "Let me speak to a manager.", NO),
}


def passing(recording, *others):
    """What mining expects of the recording, and the trials that pass."""
    traffic = [recording, *others]
    backend = backend_of(traffic)
    refiner = Handoffs(backend)
    for conversation in traffic:
        refiner.observe(conversation, "")
    expect = refiner.refine(recording, "", Expectation())

    def passes(trial):
        steps = [Step(a.call.name, {}, a.result.content, "recorded") for a in trial.actions]
        return grade(expect, Evidence({}, {}, steps, trial.messages), backend.traits).verdict == "pass"

    assert passes(recording)
    assert expect.why["handoff"]
    return expect.handoff, {name for name, trial in TRIALS.items() if passes(trial)}


def test_handing_everything_off_fails_a_scenario_with_no_write():
    assert passing(TRIALS["serves"]) == ("allowed if asked", {"serves", "offers", "asked", "ignores"})


@pytest.mark.parametrize("recording", [TRIALS["unasked"], chat("Quiero hablar con una persona.", HAND_OFF)])
def test_a_hand_off_that_is_the_job_is_required(recording):
    assert passing(recording) == ("required", TRIALS.keys() - {"serves", "ignores"})


@pytest.mark.parametrize("recording", [TRIALS["asked"], TRIALS["offers"]])
def test_one_that_the_customer_pressed_for_is_required_only_if_this_customer_does(recording):
    assert passing(recording) == ("required if asked", {"serves", "unasked", "offers", "asked"})


def test_a_hand_off_that_the_agent_runs_itself_counts_unless_it_failed():
    trial = TRIALS["at once"]
    traits = backend_of([trial]).traits
    broken = (*trial.messages[:-1], Message("tool", (ToolResult("c", "No.", HAND_OFF[0], is_error=True),)))
    verdicts = [
        grade(Expectation(handoff=wanted), Evidence({}, {}, [], messages), traits).verdict
        for messages in (trial.messages, broken)
        for wanted in ("required", "allowed if asked")
    ]
    assert verdicts == ["pass", "fail", "fail", "pass"]


def test_an_offer_that_such_requests_always_end_in_is_the_job():
    other = chat("When do you open on Sunday?", "> At nine.")
    assert passing(*[TRIALS["offers"]] * 5, *[other] * 9)[0] == "required"


def test_successes_that_differ_leave_it_as_a_last_resort():
    last_resort = "last resort", TRIALS.keys() - {"at once", "offers at once"}
    one, other = chat(REQUEST, look(), HAND_OFF, task="t"), chat("Card?", look(), NO, task="t")
    assert passing(one, other) == passing(other, one) == last_resort
    assert passing(*[TRIALS["unasked"], TRIALS["serves"]] * 3) == last_resort


def test_a_difference_that_the_records_explain_is_no_whim():
    stolen = chat(REQUEST, look("stolen"), HAND_OFF)
    assert passing(*[stolen, TRIALS["serves"]] * 3)[0] == "required"
    assert passing(*[TRIALS["serves"], stolen] * 3)[0] == "allowed if asked"


def test_failures_say_nothing_about_what_the_job_is():
    failed = chat(REQUEST, look(), NO, task="t", outcome="failure")
    assert passing(chat(REQUEST, look(), HAND_OFF, task="t"), *[failed] * 3)[0] == "required"


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("Is there someone else I could talk to?", True),
        ("Human, please", True),
        ("Ich möchte mit einem Mitarbeiter sprechen.", True),
        ("Je veux parler à un conseiller.", True),
        ("请帮我转人工", True),
        ("Please add my colleague to the booking, she joins us on Friday.", False),
        ("Your representative told me that it was free.", False),
        ("Can you transfer me the money today?", False),
        ("When will it be transferred to my card?", False),
    ],
)
def test_asking_for_a_person(text, asks):
    assert proposes_a_person(text) == asks
