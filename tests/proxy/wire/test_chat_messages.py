import json

import pytest

from runback_proxy.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult
from runback_proxy.traffic import pair_actions
from runback_proxy.wire.chat.messages import decode_message, decode_tool, encode_message, encode_tool

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"a": 1}'}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
AUDIO = {"type": "input_audio", "input_audio": {"data": "BBBB", "format": "wav"}}
FILE = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,CCCC"}}
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}


def text(words, **rest):
    return {"type": "text", "text": words, **rest}


def assistant(content, **rest):
    return {"role": "assistant", "content": content, **rest}


@pytest.mark.parametrize(
    "source",
    [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "", "name": "ann"},
        {"role": "user", "content": []},
        {"role": "user", "content": [text("a")]},
        {"role": "user", "content": [text("a", cache_control={"type": "ephemeral"}), IMAGE, AUDIO, FILE]},
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": "https://x.test/a"}, {"type": "new"}],
        },
        {"role": "assistant", "tool_calls": [CALL]},
        assistant(None, tool_calls=[CALL]),
        assistant("", tool_calls=[CALL]),
        assistant(None, tool_calls=[CALL], function_call=None),
        assistant("a", tool_calls=None, weight=0),
        assistant(None, tool_calls=[CALL | {"extra_content": {"google": {"thought_signature": "s"}}}]),
        assistant(None, tool_calls=[{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "x"}}]),
        assistant(None, function_call={"name": "find", "arguments": "{}"}),
        assistant(None, refusal="No."),
        assistant([{"type": "refusal", "refusal": "No."}]),
        assistant("a", reasoning="hm", reasoning_details=[{"type": "reasoning.encrypted", "data": "x"}]),
        assistant("a", reasoning_content="hm"),
        assistant("\n<think>hm</think>\n\na"),
        assistant("<think>cut short"),
        assistant([THINKING, text("a")]),
        assistant(None, audio={"id": "a1", "data": "DDDD", "transcript": "hello"}),
        {"role": "tool", "tool_call_id": "c1", "name": "find", "content": ""},
        {"role": "tool", "tool_call_id": "c1", "content": None},
        {"role": "tool", "tool_call_id": "c1", "content": [text("a")]},
        {"role": "tool", "tool_call_id": "c1", "content": [text("a"), IMAGE, text("b")]},
        {"role": "function", "name": "find", "content": "1"},
    ],
    ids=json.dumps,
)
def test_a_message_encodes_to_its_source(source):
    assert encode_message(decode_message(source)) == source


def test_plain_messages_carry_nothing_extra():
    assert decode_message({"role": "User", "content": "hi"}) == Message.of("user", "hi")
    assert decode_message(assistant(None, tool_calls=[CALL])) == Message(
        "assistant", (ToolCall("c1", "find", '{"a": 1}'),)
    )


@pytest.mark.parametrize(
    "source",
    [
        assistant("a", reasoning="hm"),
        assistant("a", reasoning_content="hm"),
        assistant("a", reasoning_details=[{"type": "reasoning.text", "text": "hm"}]),
        assistant("<think>hm</think>\na"),
        assistant([THINKING, text("a")]),
    ],
)
def test_reasoning_is_apart_from_what_was_said(source):
    message = decode_message(source)
    assert message.text == "a"
    assert [part.text for part in message.parts if isinstance(part, Reasoning)] == ["hm"]


def test_media_is_kept_once():
    message = decode_message({"role": "user", "content": [IMAGE, AUDIO, FILE]})
    assert [part.kind for part in message.parts if isinstance(part, Media)] == ["image", "audio", "file"]
    assert [repr(message).count(data) for data in ("AAAA", "BBBB", "CCCC")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("function", "kept", "parsed"),
    [
        ({"arguments": ""}, "", {}),
        ({}, "", {}),
        ({"arguments": {"a": 1}}, '{"a":1}', {"a": 1}),
        ({"arguments": '{"a": '}, '{"a": ', None),
    ],
)
def test_odd_arguments_are_kept_and_paired_without_an_id(function, kept, parsed):
    asked = decode_message(assistant(None, tool_calls=[{"id": "", "function": {"name": "f", **function}}]))
    [action] = pair_actions([asked, decode_message({"role": "tool", "content": "done"})])
    assert (action.call.arguments, action.call.parsed(), action.result.content) == (kept, parsed, "done")


def test_a_result_given_as_json_becomes_its_text():
    rows = [{"type": "economy", "price": 1}]
    assert json.loads(decode_message({"role": "tool", "content": rows}).parts[0].content) == rows


def test_an_edited_result_is_not_overruled_by_its_old_blocks():
    old = decode_message({"role": "tool", "tool_call_id": "c", "content": [text("a"), text("b")]}).parts[0]
    edited = Message("tool", (ToolResult("c", "new", api=old.api, raw=old.raw),))
    assert encode_message(edited)["content"] == "new"


def test_another_apis_fields_stay_out():
    parts = (
        Reasoning("hm", "anthropic", {"signature": "s"}),
        Text("a", "anthropic", {"citations": []}),
        Text("b"),
    )
    assert encode_message(Message("assistant", parts)) == assistant("ab")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("hi", "a message must be an object, not text"),
        ({"content": "hi"}, "no `role`"),
        ({"role": "human"}, "unknown role 'human'; the roles are system"),
        ({"role": "user", "content": 3}, "`content` must be text, a list of parts or null, not a number"),
        (assistant(None, tool_calls={"a": 1}), "`tool_calls` must be a list, not an object"),
        (assistant(None, tool_calls=[{"function": {}}]), "a tool call has no `name`"),
    ],
)
def test_the_cause_is_named(source, cause):
    with pytest.raises(ValueError, match=cause):
        decode_message(source)


@pytest.mark.parametrize(
    "tool",
    [
        {
            "type": "function",
            "function": {"name": "f", "description": "d", "parameters": {}, "strict": False},
        },
        {"type": "function", "function": {"name": "f", "description": ""}, "cache_control": {}},
        {"type": "custom", "custom": {"name": "f", "format": {"type": "text"}}},
        {"type": "router:web_search", "parameters": {}},
    ],
)
def test_a_tool_encodes_to_its_source(tool):
    assert encode_tool(decode_tool(tool)) == tool
    assert decode_tool(tool).provider_run == tool["type"].startswith("router")
