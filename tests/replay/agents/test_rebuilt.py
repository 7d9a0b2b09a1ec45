import pytest
from aiohttp import web
from msgspec.structs import replace

from runback_proxy.messages import Request
from runback_replay.models.requests import in_api, replayed
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.run_settings import RebuiltAgentSettings
from tests.support.bike_hire import (
    ASK_CONSENT,
    PROMPT,
    calls,
    cancellation,
    good_agent,
    mine_suite,
    model_server,
    run_trials,
    says,
    settings_for,
)
from tests.support.replaying import replay

pytestmark = pytest.mark.anyio


async def test_the_recorded_prompt_tools_and_parameters_are_sent(tmp_path, run_store):
    parameters = {"temperature": 0.3, "stream_options": {"include_usage": True}, "user": "u-7"}
    ran = await run_trials(run_store, mine_suite(tmp_path, [cancellation("R1001")], parameters=parameters))

    first = ran.server.agent[0]
    assert first["messages"][0] == {"role": "system", "content": PROMPT}
    assert len(first["tools"]) == 3
    assert (first["model"], first["temperature"]) == ("gpt-4o", 0.3)
    assert not {"stream_options", "user", "seed"} & first.keys()


async def test_model_prompt_and_parameters_can_be_changed(tmp_path, run_store):
    suite = mine_suite(tmp_path, [cancellation("R1001")], parameters={"temperature": 0.3, "top_p": 0.9})
    with model_server() as server:
        model = ModelSettings(base_url=server.url, model="other", parameters={"top_p": None, "max_tokens": 9})
        agent = RebuiltAgentSettings(model, prompt="Be brief.")
        await replay(run_store, replace(settings_for(suite, server.url), agent=agent))

    first = server.agent[0]
    assert first["messages"][0]["content"] == "Be brief."
    assert (first["model"], first["temperature"], first["max_tokens"]) == ("other", 0.3, 9)
    assert "top_p" not in first


def replay_parameters(recorded, source, target):
    return in_api(Request(source, "m", (), parameters=replayed(recorded)), target).parameters


def test_parameters_of_another_api_are_translated_or_dropped():
    recorded = {"max_output_tokens": 50, "reasoning": {"effort": "low"}, "truncation": "auto", "store": True}
    assert replay_parameters(recorded, "responses", "chat") == {
        "max_completion_tokens": 50,
        "reasoning_effort": "low",
    }
    assert replay_parameters({"stop": "END", "seed": 1}, "chat", "anthropic") == {
        "max_tokens": 4096,
        "stop_sequences": ["END"],
    }


async def test_reasoning_is_sent_back_intact(cancel_suite, run_store):
    details = [{"type": "reasoning.encrypted", "data": "c2lnbmVk"}]
    ran = await run_trials(
        run_store,
        cancel_suite,
        lambda body: good_agent(body) | {"reasoning_details": details},
        host="openrouter.ai",
    )

    replies = [message for message in ran.server.agent[-1]["messages"] if message["role"] == "assistant"]
    assert [reply["reasoning_details"] for reply in replies] == [details] * 4


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (calls("cancel_rental", '{"rental_id": "R10'), "not a JSON object"),
        (calls("cancel_bike", {"rental_id": "R1001"}), "no such tool"),
        (calls("get_rental", {"id": "R1001"}), "required argument is missing: rental_id"),
    ],
)
async def test_a_malformed_tool_call_is_the_agents_fault(call, problem, cancel_suite, run_store):
    def agent(body):
        return says("Which bike was it?") if body["messages"][-1]["role"] == "tool" else call

    ran = await run_trials(run_store, cancel_suite, agent)

    assert ran.grade.verdict == "fail"
    assert any(problem in note for note in ran.grade.notes)
    assert problem in ran.server.agent[1]["messages"][-1]["content"]
    assert not ran.trials[0].transcript.steps


async def test_an_agent_that_corrects_its_malformed_call_can_pass(cancel_suite, run_store):
    def agent(body):
        return calls("think", "{") if len(body["messages"]) == 2 else good_agent(body)

    assert (await run_trials(run_store, cancel_suite, agent)).grade.verdict == "pass"


async def test_a_server_that_chokes_on_the_agents_broken_call_is_no_outage(cancel_suite, run_store):
    def agent(body):
        if len(body["messages"]) == 2:
            return calls("get_rental", "{")
        return web.json_response({"error": {"message": "invalid JSON in history"}}, status=400)

    grade = (await run_trials(run_store, cancel_suite, agent)).grade
    assert grade.verdict == "fail"
    assert "malformed tool call" in grade.reason


async def test_an_agent_that_never_stops_fails_at_the_step_limit(cancel_suite, run_store):
    looping = calls("get_rental", {"rental_id": "R1001"})
    ran = await run_trials(run_store, cancel_suite, lambda body: looping, max_steps=6)

    assert (ran.grade.verdict, ran.grade.failure) == ("fail", "step limit")
    assert len(ran.server.agent) == 6


async def test_an_empty_reply_is_sent_back_in_a_form_that_servers_accept(cancel_suite, run_store):
    ran = await run_trials(run_store, cancel_suite, lambda body: says(None))
    assert ran.grade.verdict == "fail"
    assert ran.server.agent[-1]["messages"][2] == {"role": "assistant", "content": ""}


async def test_a_recording_that_broke_off_after_a_read_does_not_cut_short_another_order(tmp_path, run_store):
    whole = cancellation("R1001")
    suite = mine_suite(tmp_path, [[*whole[:4], *whole[8:10], *whole[4:6]]])

    def agent(body):
        reply = good_agent(body)
        return calls("cancel_rental", {"rental_id": "R1001"}) if reply["content"] == ASK_CONSENT else reply

    assert (await run_trials(run_store, suite, agent)).grade.verdict == "pass"
