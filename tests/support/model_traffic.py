"""Small makers and readers of model traffic, for the tests of the wire formats."""

import json

from runback_proxy.wire import codec

# One conversation, as each of these APIs writes it.
SCHEMA = {"type": "object", "properties": {}}
PICTURE = "https://shop.test/a.png"
RESPONSES = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "hi"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "q"}},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "phase": "commentary",
            "content": [{"type": "output_text", "text": "One moment.", "annotations": []}],
        },
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "find", "arguments": "{}"},
        {"type": "function_call", "call_id": "c2", "name": "find", "arguments": '{"a":1}'},
        {
            "type": "function_call_output",
            "call_id": "c1",
            "output": [{"type": "input_text", "text": "one"}, {"type": "input_image", "image_url": PICTURE}],
        },
        {"type": "function_call_output", "call_id": "c2", "output": "two"},
        {"role": "user", "content": "thanks"},
    ],
    "tools": [
        {
            "type": "namespace",
            "name": "crm",
            "tools": [{"type": "function", "name": "find", "parameters": SCHEMA}],
        },
        {"type": "web_search"},
    ],
    "max_output_tokens": 9,
    "include": ["reasoning.encrypted_content"],
    "tool_choice": {"type": "function", "name": "find"},
}
ANTHROPIC = {
    "model": "m",
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        {"role": "user", "content": "hi"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm", "signature": "secret"},
                {"type": "redacted_thinking", "data": "secret"},
                {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}},
                {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
                {"type": "text", "text": "One moment."},
                {"type": "tool_use", "id": "c1", "name": "find", "input": {}},
                {"type": "tool_use", "id": "c2", "name": "find", "input": {"a": 1}},
            ],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "c1",
                    "content": [
                        {"type": "text", "text": "one"},
                        {"type": "image", "source": {"type": "url", "url": PICTURE}},
                    ],
                },
                {"type": "tool_result", "tool_use_id": "c2", "content": "two", "is_error": True},
                {"type": "text", "text": "thanks"},
            ],
        },
    ],
    "tools": [
        {"name": "find", "input_schema": SCHEMA},
        {"type": "web_search_20250305", "name": "web_search"},
    ],
    "max_tokens": 9,
    "thinking": {"type": "adaptive"},
    "tool_choice": {"type": "tool", "name": "find"},
}


def stream(*events):
    return b"".join(b"data: %s\n\n" % (e if isinstance(e, bytes) else json.dumps(e).encode()) for e in events)


def streamed(api, *events):
    return codec.decode_reply(api, 200, "text/event-stream", stream(*events))


def reply_of(api, body, status=200):
    return codec.decode_reply(api, status, "application/json", json.dumps(body).encode())


def request_of(api, body):
    return codec.decode_request(api, json.dumps(body).encode())


def calls_of(reply):
    return [(call.id, call.name, call.arguments) for call in reply.message.tool_calls]
