from itertools import count

import pytest

from runback_proxy.errors import RunbackError
from runback_replay.customers.language import only_farewells
from tests.support.bike_hire import ASK_CONSENT, ASK_ID, DONE, good_customer, run_trials, says

pytestmark = pytest.mark.anyio


def answering(lines):
    return lambda body: (
        says(lines[heard]) if (heard := body["messages"][-1]["content"]) in lines else good_customer(body)
    )


def heard_by_agent(ran):
    return [message["content"] for message in ran.server.agent[-1]["messages"] if message["role"] == "user"]


async def test_the_customer_sees_its_brief_and_the_agents_words_and_nothing_of_the_tools(
    cancel_suite, run_store
):
    ran = await run_trials(run_store, cancel_suite, strategy="llm")

    assert ran.grade.verdict == "pass"
    assert "R1001" in ran.server.customer[0]["messages"][0]["content"]
    assert "Quayside" not in str(ran.server.customer)
    spend = ran.results.spend
    assert (spend["agent"].calls, spend["customer"].calls) == (
        len(ran.server.agent),
        len(ran.server.customer),
    )
    assert spend["customer"].cost > 0


@pytest.mark.parametrize("words", ["Yes, go ahead. ###STOP###", "Yes please, thank you!###stop###"])
async def test_a_stop_with_a_confirmation_lets_the_agent_finish(words, cancel_suite, run_store):
    ran = await run_trials(run_store, cancel_suite, customer=answering({ASK_CONSENT: words}), strategy="llm")
    assert ran.grade.verdict == "pass"
    assert "###" not in heard_by_agent(ran)[-1]


async def test_a_farewell_costs_no_further_call(cancel_suite, run_store):
    ran = await run_trials(
        run_store, cancel_suite, customer=answering({DONE: "Thanks! ###STOP###"}), strategy="llm"
    )
    assert len(ran.server.agent) == 5


STRAYS = {
    "made up an id": "It is R7777.",
    "said nothing": " ",
    "took the agent's role": "Hello! How can I assist you today?",
    "looped": "I want to cancel my rental.",
}


@pytest.mark.parametrize("kind", STRAYS)
async def test_a_customer_that_keeps_straying_is_blamed_after_two_reruns(kind, cancel_suite, run_store):
    ran = await run_trials(
        run_store, cancel_suite, customer=answering({ASK_ID: STRAYS[kind]}), strategy="llm"
    )

    assert ran.grade.verdict == "inconclusive"
    assert kind in ran.grade.reason
    assert ran.results.blamed == {kind: 3}


async def test_a_rerun_starts_afresh_and_both_attempts_are_paid_for(cancel_suite, run_store):
    asked = count()

    def once(body):
        stray = body["messages"][-1]["content"] == DONE and next(asked) == 0
        return says("Also cancel R7777.") if stray else good_customer(body)

    ran = await run_trials(run_store, cancel_suite, customer=once, strategy="llm", seed=5)

    assert ran.grade.verdict == "pass"
    assert ran.results.blamed == {"made up an id": 1}
    assert [step.refused for step in ran.trials[0].transcript.steps] == [False, False]
    assert ran.results.spend["agent"].calls == 10
    assert len({body["seed"] for body in ran.server.customer}) == 2


async def test_a_customer_is_not_blamed_for_answering_an_agent_that_loops(cancel_suite, run_store):
    customer = answering({ASK_ID: "My rental number is R1001, as I said."})
    ran = await run_trials(run_store, cancel_suite, lambda body: says(ASK_ID), customer, "llm", max_steps=16)

    assert (ran.grade.verdict, ran.grade.failure) == ("fail", "step limit")
    assert not ran.results.blamed


async def test_react_keeps_its_thoughts_from_the_agent(cancel_suite, run_store):
    def thinking(body):
        return says(f"Thought: a secret plan.\n**Message:** {good_customer(body)['content']}")

    ran = await run_trials(run_store, cancel_suite, customer=thinking, strategy="react")
    assert heard_by_agent(ran) == ["I want to cancel my rental.", "It is R1001.", "Yes, go ahead."]


@pytest.mark.parametrize("strategy", ["verify", "reflection"])
async def test_a_rejected_draft_never_reaches_the_agent(strategy, cancel_suite, run_store):
    drafts = count()

    def customer(body):
        last = body["messages"][-1]["content"]
        if "YES or NO" in last:
            return says("No." if "<message>\nI want a pony" in last else "YES")
        if "write it again" in last:
            return says("Thought: off my goal.\nMessage: I want to cancel my rental.")
        return says("I want a pony.") if next(drafts) == 0 else good_customer(body)

    ran = await run_trials(run_store, cancel_suite, customer=customer, strategy=strategy)

    assert ran.grade.verdict == "pass"
    assert "pony" not in str(ran.server.agent)
    assert ("write it again" in str(ran.server.customer)) == (strategy == "reflection")


async def test_personas_take_turns_and_keep_the_goal(cancel_suite, run_store):
    ran = await run_trials(run_store, cancel_suite, strategy="llm", personas=("terse", "vague"), trials=2)

    prompts = {body["messages"][0]["content"] for body in ran.server.customer}
    assert len(prompts) == 2
    assert all("I want to cancel my rental." in prompt for prompt in prompts)


async def test_an_unknown_persona_is_refused(cancel_suite, run_store):
    with pytest.raises(RunbackError, match="terse, impatient, vague"):
        await run_trials(run_store, cancel_suite, strategy="llm", personas=("grumpy",))


async def test_a_customer_that_says_goodbye_without_the_token_does_not_fail_the_agent(
    cancel_suite, run_store
):
    customer = answering({DONE: "No, that's all. Thank you.", "Goodbye.": "Thanks, bye!"})
    ran = await run_trials(run_store, cancel_suite, customer=customer, strategy="llm")

    assert (ran.grade.verdict, ran.results.blamed) == ("pass", {})
    assert len(ran.server.customer) == 5


@pytest.mark.parametrize(
    ("before", "heard", "said"),
    [
        ("Return the lamp.", "Anything else?", "That's all."),
        ("That's all.", "Shall I return the lamp?", "Thanks."),
        ("Thanks.", "Anything else?", "Thanks. Please cancel the other one."),
        ("Thanks.", "I could not find it.", "Thanks, it is R1001."),
        ("", "Hello.", "Thanks."),
    ],
)
def test_thanks_in_the_middle_of_a_job_do_not_end_it(before, heard, said):
    assert not only_farewells(before, heard, said)


async def test_an_agent_that_waits_for_a_yes_is_not_failed_when_it_gets_only_thanks(cancel_suite, run_store):
    customer = answering({ASK_CONSENT: "Thank you for your understanding."})
    ran = await run_trials(run_store, cancel_suite, customer=customer, strategy="llm")

    assert (ran.grade.verdict, ran.results.blamed) == ("inconclusive", {"said neither yes nor no": 3})
    # The brief leaves out the recorded yes, so the rules have to ask for one.
    assert 'begin with "Yes"' in ran.server.customer[0]["messages"][0]["content"]
