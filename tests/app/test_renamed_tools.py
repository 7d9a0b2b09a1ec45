"""One suite for an arm that renames a tool and an arm that does not. The agent is scripted."""

import json

import pytest

import runback
from runback_proxy.errors import RunbackError
from runback_replay.formats.chat_lines import conversation_line
from tests.support.bike_hire import cancellation, good_agent, hand_off, mine_suite, model_server, recording
from tests.support.in_process import run_command

NEW = {"cancel_rental": "end_hire", "transfer_to_human": "send_over"}
OLD = {new: old for old, new in NEW.items()}
OWN_AGENT = """
import json, openai

def agent(turn):
    client = openai.OpenAI(base_url=turn.base_url, api_key=turn.api_key)
    shape = {"type": "object", "properties": {"rental_id": {"type": "string"}}}
    names = ("get_rental", "end_hire")
    tools = [{"type": "function", "function": {"name": name, "parameters": shape}} for name in names]
    messages = [{"role": "system", "content": "Help."}, *turn.messages]
    reply = client.chat.completions.create(model="own", messages=messages, tools=tools)
    return reply.choices[0].message.content
"""


def swapped(value, names):
    text = json.dumps(value)
    for old, new in names.items():
        text = text.replace(old, new)
    return json.loads(text)


def follows_the_offered_names(body):
    if "end_hire" not in json.dumps(body["tools"]):
        return good_agent(body)
    reply = good_agent(swapped(body, OLD))
    return swapped(reply, NEW) if isinstance(reply, dict) else reply


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    dialogues = [make(f"R10{n}{m}") for n, make in enumerate((cancellation, hand_off)) for m in range(2)]
    folder = mine_suite(tmp_path_factory.mktemp("renamed"), dialogues)
    (folder / "expect.yaml").write_text("jobs:\n  cancel rental: {require: [cancel_rental]}\n")
    return folder


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_both_arms_pass_and_only_one_is_offered_the_new_names(suite):
    arm = "new:" + ",".join(f"rename.{old}={new}" for old, new in NEW.items())
    with model_server(follows_the_offered_names) as server:
        options = ("--base-url", server.url, "--customer", "script", "-k", 1, "--json")
        report = json.loads(run_command("pilot", suite, "--arm", "today", "--arm", arm, *options).stdout)
    assert [arm["score"]["pass_hat_k"]["1"] for arm in report["arms"].values()] == [1, 1]
    offered = {tuple(tool["function"]["name"] for tool in body["tools"]) for body in server.agent}
    assert offered == {("get_rental", *NEW), ("get_rental", *OLD)}
    assert {"setting": "rename.cancel_rental", "values": [None, "end_hire"]} in report["differences"]


def test_an_agent_that_keeps_to_the_old_name_fails(suite):
    with model_server() as server:
        run = runback.replay(
            suite, base_url=server.url, customer="script", trials=1, rename=NEW, scenarios="cancel*"
        )
    assert {(trial.verdict, "malformed" in trial.reason) for trial in run.trials} == {("fail", True)}


def test_a_teams_own_agent_may_have_the_new_name(suite, tmp_path):
    (tmp_path / "renaming-agent.py").write_text(OWN_AGENT)
    with model_server(follows_the_offered_names) as server:
        options = {"base_url": server.url, "customer": "script", "trials": 1, "scenarios": "cancel*"}
        run = runback.replay(suite, agent="renaming-agent.py:agent", rename=NEW, **options)
    assert run.verdicts["pass"] == 2


def test_grade_reads_a_file_under_the_new_names(suite, tmp_path):
    line = conversation_line(recording(swapped(cancellation("R1000"), NEW), "0"))
    (tmp_path / "new.jsonl").write_text(line)
    assert "1 pass" not in run_command("grade", suite, "new.jsonl").stdout
    assert "1 pass" in run_command("grade", suite, "new.jsonl", "--rename", "cancel_rental=end_hire").stdout


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"cancel_rentl": "x"}, "Did you mean cancel_rental"),
        ({"end_hire": "cancel_rental"}, "The recorded name comes first: cancel_rental=end_hire"),
        ({"cancel_rental": "get_rental"}, "get_rental has that name"),
        ({"cancel_rental": "x", "get_rental": "x"}, "cancel_rental has that name"),
        ({"cancel_rental": ""}, "one word"),
    ],
)
def test_a_rename_that_cannot_be_meant_is_refused(suite, rename, message):
    with model_server() as server, pytest.raises(RunbackError, match=message):
        runback.replay(suite, base_url=server.url, customer="script", rename=rename)
