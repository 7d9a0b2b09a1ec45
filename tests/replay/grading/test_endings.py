"""In `grade`, a conversation counts as it ended, though its actions were all right."""

import json

import pytest
from aiohttp import web
from msgspec.structs import replace

import runback
from runback_proxy.traffic import Call
from runback_replay.formats.chat_lines import conversation_line
from tests.support.bike_hire import cancellation, good_agent, model_server, recording
from tests.support.in_process import run_command

TALK = cancellation("R1001")


@pytest.fixture
def grade(cancel_suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def verdicts(*documents, file="talks.json"):
        if documents:
            (tmp_path / file).write_text("\n".join(map(json.dumps, documents)))
        lines = run_command("grade", cancel_suite, file, "--json").stdout.splitlines()
        return [json.loads(line)["verdict"] for line in lines]

    return verdicts


def test_marks_in_chat_lines(grade):
    marks = [
        ({}, "pass"),
        ({"error": None, "termination_reason": "completed", "ended": "2026-03-01T10:00:00"}, "pass"),
        ({"error": "None"}, "pass"),
        ({"termination_reason": "MAX_STEPS"}, "fail"),
        ({"ended": "step-limit"}, "fail"),
        ({"tags": "ended:Step-Limit"}, "fail"),
        ({"error": True}, "fail"),
        ({"error": "KeyError: 'order 503'"}, "fail"),
        ({"error": "Max turns (10) exceeded"}, "fail"),
        ({"error": "APIConnectionError"}, "error"),
        ({"termination_reason": "error", "error": {"message": "Error code: 529"}}, "error"),
        ({"error": "RateLimitError", "messages": []}, "error"),
    ]
    assert grade(*({"task": 0, "messages": TALK} | mark for mark, _ in marks)) == [want for _, want in marks]


def tau2_message(message):
    calls = [
        {"id": "1", "name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
        for call in message.get("tool_calls", ())
    ]
    return {"role": message["role"], "content": message["content"], "id": "1", "tool_calls": calls}


def test_the_termination_reasons_of_tau2_also_after_an_import_and_export(grade):
    endings = [
        ("user_stop", 1, "pass"),
        ("agent_stop", 1, "pass"),
        ("max_steps", 0, "fail"),
        ("too_many_errors", 0, "fail"),
        ("agent_error", 0, "fail"),
        ("context_window_exceeded", 0, "fail"),
        ("user_error", 0, "inconclusive"),
        ("timeout", 0, "error"),
        ("infrastructure_error", 0, "error"),
        ("agent_error", None, "error"),
    ]
    messages = list(map(tau2_message, TALK[1:]))
    simulations = [
        {
            "task_id": 0,
            "trial": n,
            "messages": messages,
            "termination_reason": why,
            "reward_info": {"reward": r},
        }
        for n, (why, r, _) in enumerate(endings)
    ]
    expected = [verdict for _, _, verdict in endings]
    never_began = {"task_id": 0, "termination_reason": "infrastructure_error"}
    assert grade({"simulations": [*simulations, never_began]}) == [*expected, "error"]
    run_command("import", "talks.json")
    run_command("export", "--out", "again.jsonl")
    assert sorted(grade(file="again.jsonl")) == sorted(expected)


def test_the_original_tau_bench(grade):
    infos = [{}, {"reward_info": {"reward": 1}}, {"reward_info": None}, {"error": "boom"}]
    trials = [{"task_id": 0, "reward": 0, "traj": TALK, "info": info} for info in infos]
    assert grade(*trials) == ["pass", "pass", "fail", "error"]


def test_recorded_traffic_whose_last_call_was_never_answered(grade):
    failed, answered = Call(id="a", status=503, error="down"), Call(id="b", position=10, status=200)
    talks = [replace(recording(TALK, "0"), calls=calls) for calls in ((failed, answered), (answered, failed))]
    assert grade(*(json.loads(conversation_line(talk)) for talk in talks)) == ["pass", "error"]


@pytest.mark.parametrize(("options", "verdict"), [({}, "error"), ({"max_steps": 7}, "fail")])
def test_a_runs_own_export_is_graded_as_the_run_was(grade, cancel_suite, options, verdict):
    def goes_down_once_it_has_cancelled(body):
        is_done = "cancelled" in body["messages"][-1]["content"]
        return web.Response(status=500) if is_done and not options else good_agent(body)

    with model_server(goes_down_once_it_has_cancelled) as server:
        run = runback.replay(
            cancel_suite, base_url=server.url, customer="script", trials=1, retries=0, **options
        )
    run_command("export", "--run", run.id, "--out", "run.jsonl")
    assert grade(file="run.jsonl") == [run.trials[0].verdict] == [verdict]
