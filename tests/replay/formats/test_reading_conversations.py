import contextlib
import copy
import json
from datetime import UTC, datetime

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Reasoning, Text, ToolCall, ToolResult, ToolSpec, Usage
from runback_proxy.traffic import Action, Call, Conversation
from runback_proxy.wire.chat.messages import encode_messages
from runback_replay.formats.chat_lines import conversation_line
from runback_replay.formats.reader import read_conversations
from runback_replay.formats.results import read_results
from runback_replay.formats.schemas import infer_tools
from tests.support.result_files import chat, tau2_results, tau_trial, write_json, write_lines

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


def test_original_tau_results_keep_every_message(data):
    source = json.loads((data / "tau/airline-gpt-4o.json").read_text())
    conversations = read_conversations(data / "tau/airline-gpt-4o.json")
    assert [encode_messages(c.messages) for c in conversations] == [trial["traj"] for trial in source]
    assert [(c.task, c.trial) for c in conversations] == [(str(t["task_id"]), t["trial"]) for t in source]
    assert len({c.id for c in conversations}) == 200
    assert len({call.id for c in conversations for call in c.calls}) == 2454
    assert sum(c.outcome == "success" for c in conversations) == 84
    schemas = {tool.name: tool.parameters for tool in conversations[0].tools}
    actions = [action for c in conversations for action in c.actions]
    assert len(actions) == 1164
    for action in actions[::5]:
        jsonschema.Draft202012Validator(schemas[action.call.name]).validate(action.call.parsed())


@pytest.mark.parametrize("name", ["retail-gpt-4.1", "airline-sonnet-4.5", "telecom-solo-gpt-4.1"])
def test_tau2_costs_add_up_to_the_files_own(data, name):
    path = data / f"tau/{name}.json"
    expected = [simulation["agent_cost"] for simulation in json.loads(path.read_text())["simulations"]]
    assert [sum(call.cost for call in c.calls) for c in read_conversations(path)] == pytest.approx(expected)


def test_tau2_results_hold_what_the_agent_saw(tmp_path):
    (conversation,) = read_conversations(write_json(tmp_path / "r.json", tau2_results()))
    assert [(m.role, m.text) for m in conversation.messages] == [
        ("system", "Be kind."),
        ("assistant", "Hi! How can I help you today?"),
        ("user", "My phone is offline."),
        ("assistant", ""),
        ("tool", ""),
        ("assistant", "Please restart it."),
        ("user", "It works. ###STOP###"),
    ]
    assert [(a.call.name, a.result.is_error) for a in conversation.actions] == [("get_line", True)]
    assert [tool.name for tool in conversation.tools] == ["get_line"]
    assert [(c.position, c.duration, c.cost) for c in conversation.calls] == [(3, 2.0, 0.002), (5, 1.0, None)]
    assert conversation.calls[0].usage == Usage(1200, 30)
    assert (conversation.task, conversation.trial, conversation.outcome) == ("t1", 2, "success")
    assert (conversation.model, conversation.parameters) == ("house-model", {"temperature": 0.0})
    assert conversation.started == datetime(2025, 8, 1, 10, tzinfo=UTC)
    assert conversation.instruction == "You are on line 7.\nYou have no data."


def test_a_solo_agent_gets_its_ticket(tmp_path):
    (conversation,) = read_conversations(write_json(tmp_path / "r.json", tau2_results("llm_agent_solo")))
    assert conversation.messages[1] == Message.of("user", "Line 7 has no data.")


def test_ids_follow_the_content_and_repeats_stay_apart(tmp_path):
    trials = [tau_trial(0, 0), tau_trial(0, 1)]
    as_array = read_conversations(write_json(tmp_path / "a.json", trials))
    as_lines = read_conversations(write_lines(tmp_path / "b.jsonl", *reversed(trials)))
    assert as_array == as_lines[::-1]
    assert as_array[0].id != as_array[1].id
    first, second = read_conversations(write_lines(tmp_path / "c.jsonl", chat(), chat()))
    assert first.id != second.id
    assert read_conversations(write_lines(tmp_path / "d.jsonl", chat(outcome="pass")))[0].id == first.id


def test_given_tools_are_kept_and_missing_ones_are_shared_within_an_agent(tmp_path):
    tool = {"type": "function", "function": {"name": "refund", "description": "Pays back."}}
    small_talk = {"messages": [{"role": "user", "content": "Hello"}]}
    lines = chat(tools=[tool]), chat(), small_talk, small_talk | {"agent": "other"}
    tools = [[t.name for t in c.tools] for c in read_conversations(write_lines(tmp_path / "c.jsonl", *lines))]
    assert tools == [["refund"], ["get_order"], ["get_order"], []]


def _action(arguments, name="book", failed=False):
    return Action(ToolCall("", name, json.dumps(arguments)), ToolResult("", "", is_error=failed), 0, 1)


def test_schemas_have_nested_types_and_required_fields():
    (tool,) = infer_tools(
        [
            _action({"legs": [{"to": "SEA", "bags": 1}], "price": 10, "notes": []}),
            _action({"legs": [{"to": "JFK"}], "price": 9.5}),
            _action({"made_up": True}, failed=True),
            _action({}, name="multi_tool_use.parallel"),
        ]
    )
    leg = {
        "type": "object",
        "properties": {"to": {"type": "string"}, "bags": {"type": "integer"}},
        "required": ["to"],
    }
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "legs": {"type": "array", "items": leg},
            "price": {"type": "number"},
            "notes": {"type": "array", "items": {}},
        },
        "required": ["legs", "price"],
    }


@given(st.lists(st.dictionaries(st.sampled_from("abc"), JSON), min_size=1, max_size=4))
def test_a_schema_accepts_the_calls_that_it_came_from(calls):
    (tool,) = infer_tools(map(_action, calls))
    for arguments in calls:
        jsonschema.Draft202012Validator(tool.parameters).validate(arguments)


def _rich_conversation():
    thought = Reasoning("Look it up.", "anthropic", {"signature": "abc"})
    reply = Message("assistant", (thought, Text("One moment \ud83d"), ToolCall("c", "find", "{")))
    failed = Call(id="k0", conversation="c1", status=500, error="overloaded")
    answered = Call(id="k1", conversation="c1", position=1, usage=Usage(9, 4, 2), cost=0.5, message=reply)
    return Conversation(
        id="c1",
        messages=(
            Message.of("user", "Hi\u2028\0"),
            reply,
            Message("tool", (ToolResult("c", "no", is_error=True),)),
        ),
        tools=(ToolSpec("web_search", provider_run=True, raw={"type": "web_search_1"}, api="anthropic"),),
        tags=("vip", "a,b"),
        started=datetime(2026, 3, 1, tzinfo=UTC),
        api="anthropic",
        parameters={"max_tokens": 9},
        calls=(failed, answered),
    )


def test_an_export_reads_back_equal(tmp_path):
    (tmp_path / "e.jsonl").write_text(conversation_line(_rich_conversation()))
    assert read_conversations(tmp_path / "e.jsonl") == [_rich_conversation()]


def test_edits_to_an_export_stand(tmp_path):
    line = json.loads(conversation_line(_rich_conversation())) | {"id": "copy"}
    line["messages"][1]["content"] = "Edited"
    (conversation,) = read_conversations(write_lines(tmp_path / "e.jsonl", line))
    assert conversation.messages[1].text == conversation.calls[1].message.text == "Edited"
    assert not {call.id for call in conversation.calls} & {"k0", "k1"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(tmp_path, encoding):
    plain = write_lines(tmp_path / "a.jsonl", chat("Grüße"), chat())
    (tmp_path / "b.jsonl").write_bytes(plain.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    assert read_conversations(tmp_path / "b.jsonl") == read_conversations(plain)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "the file is empty"),
        ("[]", "holds no conversations"),
        (json.dumps([tau_trial(0)], indent=1)[:-40], "ends too early"),
        (json.dumps(chat()) + "\n{oops}\n", "line 2, column 2: invalid JSON"),
        (json.dumps(chat()) + '\n\n{"messages": [{"role": "wizard"}]}', "line 3: message 1: unknown role"),
        (json.dumps(chat(outcome="maybe")), "'maybe' is not an outcome"),
        (json.dumps(chat(runback={"version": 99})), "Upgrade Runback"),
        (json.dumps([tau_trial(0), tau_trial(1, reward=float("nan"))]), "record 2: the reward must be"),
        ('{"simulations": [{"messages": []}]}', "simulation 1: object missing required field `task_id`"),
        ('{"prompt": "Hi"}', "but found prompt"),
        ("[" * 100_000, "too deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_the_place_and_cause(tmp_path, text, complaint):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(RunbackError, match=r"bad\.json") as raised:
        read_conversations(tmp_path / "bad.json")
    assert complaint in str(raised.value)


def _slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from _slots(value[key])


@pytest.mark.parametrize(
    "document", [chat(), tau_trial(0), tau2_results(), json.loads(conversation_line(_rich_conversation()))]
)
def test_no_wrong_value_anywhere_crashes_a_reader(tmp_path, document):
    document = copy.deepcopy(document)
    for holder, key in list(_slots(document)):
        original = holder[key]
        for holder[key] in (None, -1, "x", [[]], {"a": 1}):
            write_lines(tmp_path / "f.json", document)
            with contextlib.suppress(RunbackError):
                assert all(map(conversation_line, read_conversations(tmp_path / "f.json")))
                read_results(tmp_path / "f.json")
        holder[key] = original
