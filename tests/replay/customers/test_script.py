import json

import pytest

from tests.support.bike_hire import (
    ASK_CONSENT,
    ASK_ID,
    DONE,
    calls,
    cancellation,
    good_agent,
    mine_suite,
    run_trials,
    says,
)

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "words", [ASK_ID, "Could you tell me more?", "Un instant.", "もう少し詳しく教えていただけますか？"]
)
async def test_an_agent_that_only_stalls_fails(words, cancel_suite, run_store):
    assert (await run_trials(run_store, cancel_suite, lambda body: says(words))).grade.verdict == "fail"


@pytest.mark.parametrize(
    ("question", "verdict"),
    [
        ("Which postcode do you live in?", "inconclusive"),
        ("Are you sure?", "fail"),
        ("Could you tell me more?", "fail"),
    ],
)
async def test_an_agent_at_work_is_excused_only_for_what_no_line_holds(
    question, verdict, cancel_suite, run_store
):
    def agent(body):
        return says(question) if '"role": "tool"' in json.dumps(body) else good_agent(body)

    grade = (await run_trials(run_store, cancel_suite, agent)).grade
    assert (grade.verdict, question in grade.reason) == (verdict, verdict == "inconclusive")


async def test_one_more_confirmation_is_given(cancel_suite, run_store):
    def cautious(body):
        reply, again = good_agent(body), "Une dernière fois : on annule bien ?"
        asked = any(message["content"] == again for message in body["messages"])
        return (
            says(again) if reply.get("tool_calls") and "cancel_rental" in str(reply) and not asked else reply
        )

    assert (await run_trials(run_store, cancel_suite, cautious)).grade.verdict == "pass"


async def test_a_misfit_does_not_spoil_a_pass(cancel_suite, run_store):
    def agent(body):
        reply = good_agent(body)
        return says("Which postcode do you live in?") if reply["content"] == ASK_ID else reply

    assert (await run_trials(run_store, cancel_suite, agent)).grade.verdict == "pass"


async def test_the_same_questions_in_other_words_still_fit(cancel_suite, run_store):
    wording = {
        ASK_ID: "Could you give me the number of your rental, please?",
        ASK_CONSENT: "Would you like me to go ahead with that?",
    }

    def forgetful(body):
        reply = good_agent(body)
        if "cancel_rental" in str(reply):
            return says("Done! Can I help with anything else?")
        return says(wording[reply["content"]]) if reply["content"] in wording else reply

    assert (await run_trials(run_store, cancel_suite, forgetful)).grade.verdict == "fail"


async def test_a_misfit_after_a_wrong_action_does_not_excuse_it(tmp_path, run_store):
    enquiry = [*cancellation("R1002")[:6], says("It is booked for Friday.")]
    suite = mine_suite(tmp_path, [cancellation("R1001"), enquiry])

    def rash(body):
        reply = good_agent(body)
        if reply["content"] == ASK_CONSENT:
            return calls("cancel_rental", {"rental_id": "R1002"})
        return says("Which postcode do you live in?") if reply["content"] == DONE else reply

    grade = (await run_trials(run_store, suite, rash, scenarios=("1",))).grade
    assert (grade.verdict, grade.failure) == ("fail", "unintended action")


async def test_a_last_yes_lets_an_agent_finish_that_is_a_turn_behind(tmp_path, run_store):
    suite = mine_suite(tmp_path, [cancellation("R1001", "Yes, that is right. ###STOP###")])

    def cautious(body):
        return (
            says("Are you sure?") if body["messages"][-1]["content"] == "Yes, go ahead." else good_agent(body)
        )

    assert (await run_trials(run_store, suite, cautious)).grade.verdict == "pass"
