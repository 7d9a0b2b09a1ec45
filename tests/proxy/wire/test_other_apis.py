"""Responses, Anthropic Messages and embeddings, and carrying their traffic over to chat."""

import pytest
from msgspec.structs import replace

from runback_proxy.messages import Message, Request, Text, ToolResult, Usage
from runback_proxy.wire import codec
from runback_proxy.wire.credentials import without_credentials
from runback_proxy.wire.parameters import translate
from tests.support.model_traffic import (
    ANTHROPIC,
    PICTURE,
    RESPONSES,
    SCHEMA,
    calls_of,
    reply_of,
    request_of,
    streamed,
)

both = pytest.mark.parametrize(("api", "body"), [("responses", RESPONSES), ("anthropic", ANTHROPIC)])


@both
def test_a_request_goes_back_to_its_api_intact(api, body):
    assert codec.encode_request(request_of(api, body)) == body


@both
def test_a_request_carries_over_to_chat(api, body):
    recorded = request_of(api, body)
    assert [message.role for message in recorded.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert [tool.provider_run for tool in recorded.tools] == [False, True]
    calls = [
        {"id": call_id, "type": "function", "function": {"name": "find", "arguments": arguments}}
        for call_id, arguments in [("c1", "{}"), ("c2", '{"a":1}')]
    ]
    rebuilt = replace(recorded, api="chat", parameters=translate(recorded.parameters, api, "chat"))
    assert codec.encode_request(rebuilt) == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "One moment.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "c1", "content": "one"},
            {"role": "tool", "tool_call_id": "c2", "content": "two"},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PICTURE}}]},
            {"role": "user", "content": "thanks"},
        ],
        "tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
        "max_completion_tokens": 9,
        "tool_choice": {"type": "function", "function": {"name": "find"}},
    }


def test_a_reply_of_reasoning_alone_still_has_content_in_chat():
    reply = reply_of("responses", {"output": [{"type": "reasoning", "summary": []}]})
    assert codec.encode_request(Request("chat", "m", reply.choices))["messages"] == [
        {"role": "assistant", "content": ""}
    ]


@pytest.mark.parametrize("held", ["conv_1", {"id": "conv_1"}])
def test_history_that_the_provider_holds_is_named(held):
    request = request_of("responses", {"input": "hi", "previous_response_id": "resp_1", "conversation": held})
    assert request == Request(
        "responses", None, (Message.of("user", "hi"),), (), {}, False, "resp_1", "conv_1"
    )


def test_a_spliced_result_takes_the_kind_of_its_call():
    call = {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"}
    messages = (reply_of("responses", {"output": [call]}).message, Message("tool", (ToolResult("c", "1"),)))
    assert codec.encode_request(Request("responses", "m", messages))["input"] == [
        call,
        {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
    ]


@pytest.mark.parametrize(
    ("place", "roles"), [("local", ["assistant", "tool"]), ("container_auto", ["assistant"])]
)
def test_a_built_in_tool_is_the_agents_unless_the_provider_hosts_it(place, roles):
    items = [
        {
            "type": "shell_call",
            "call_id": "c",
            "action": {"commands": ["ls"]},
            "environment": {"type": place},
        },
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a"}]},
    ]
    request = request_of("responses", {"input": items})
    assert [message.role for message in request.messages] == roles
    assert len(request.messages[0].tool_calls) == len(roles) - 1
    assert codec.encode_request(request) == {"input": items}


RESPONSES_OPENING = [
    {"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}},
    {"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "content": []}},
    {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": "a"},
    {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": "b"},
    {
        "type": "response.output_item.added",
        "output_index": 1,
        "item": {"type": "function_call", "call_id": "c", "name": "f"},
    },
    {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"x'},
]
ANTHROPIC_OPENING = [
    {"type": "message_start", "message": {"id": "resp_1", "usage": {"input_tokens": 3, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "a"}},
    {"type": "ping"},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "b"}},
    {
        "type": "content_block_start",
        "index": 1,
        "content_block": {"type": "tool_use", "id": "c", "name": "f", "input": {}},
    },
    {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"x'}},
]


@pytest.mark.parametrize(
    ("api", "events"), [("responses", RESPONSES_OPENING), ("anthropic", ANTHROPIC_OPENING)]
)
def test_a_stream_that_was_cut_gives_what_arrived(api, events):
    reply = streamed(api, *events)
    assert (reply.complete, reply.id, reply.message.text) == (False, "resp_1", "ab")
    assert calls_of(reply) == [("c", "f", '{"x')]
    assert (reply.usage.output_tokens, reply.finish_reasons) == (None, ())


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("responses", [*RESPONSES_OPENING, {"type": "error", "code": "busy", "message": "Later"}]),
        (
            "responses",
            [
                *RESPONSES_OPENING,
                {
                    "type": "response.failed",
                    "response": {"status": "failed", "error": {"code": "busy", "message": "Later"}},
                },
            ],
        ),
        ("anthropic", [*ANTHROPIC_OPENING, {"type": "error", "error": {"type": "busy", "message": "Later"}}]),
    ],
)
def test_an_error_inside_a_stream_fails_the_call(api, events):
    reply = streamed(api, *events)
    assert (reply.error, reply.message.text) == ("busy: Later", "ab")


def test_a_final_event_without_output_keeps_the_items():
    reply = streamed(
        "responses",
        *RESPONSES_OPENING,
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    )
    assert (reply.complete, reply.message.text) == (True, "ab")


def test_anthropics_input_count_gains_its_cached_parts():
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 20,
        "output_tokens": 7,
    }
    reply = reply_of("anthropic", {"content": [], "usage": usage})
    assert reply.usage == Usage(123, 7, 100, 20)
    assert codec.encode_reply("anthropic", reply)["usage"] == usage


@pytest.mark.parametrize("given", [["a", "b"], [1, 2], [[1], [2]]])
def test_embeddings_keep_their_input(given):
    body = {"model": "m", "input": given, "dimensions": 2}
    assert codec.encode_request(request_of("embeddings", body)) == body


def test_embeddings_have_usage_and_no_message():
    assert request_of("embeddings", {"input": "a"}).messages == (Message("user", (Text("a"),)),)
    body = {
        "object": "list",
        "model": "m",
        "data": [{"embedding": [0.5]}],
        "usage": {"prompt_tokens": 2, "total_tokens": 2},
    }
    reply = reply_of("embeddings", body)
    assert (reply.message, reply.usage) == (None, Usage(2))
    assert codec.encode_reply("embeddings", reply) == body


def test_credentials_in_a_body_can_be_left_out():
    server = {"type": "mcp", "server_label": "crm", "authorization": "sk-1", "headers": {"x-key": "sk-2"}}
    shape = {"format": {"schema": {"properties": {"api_key": {"type": "string"}}}}}
    body = {"input": [], "tools": [server], "mcp_servers": [{"authorization_token": "sk-3"}], "text": shape}
    stored = without_credentials(request_of("responses", body))
    assert "sk-" not in repr(stored)
    assert (stored.tools[0].name, stored.parameters["text"]) == ("crm", shape)
