import copy
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runback_proxy import jsontext
from runback_proxy.messages import Reply, Request
from runback_proxy.wire import codec, sse
from runback_proxy.wire.fields import MAX_JSON_DEPTH
from runback_proxy.wire.normal import normal_form
from tests.support.model_traffic import ANTHROPIC, RESPONSES, reply_of, request_of, stream

APIS = ["chat", "responses", "anthropic"]


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/v1/chat/completions", "chat"),
        ("/openai/deployments/gpt/chat/completions/?api-version=1", "chat"),
        ("/responses", "responses"),
        ("/v1/messages?beta=true", "anthropic"),
        ("messages", "anthropic"),
        ("/v1/embeddings", "embeddings"),
        ("/v1/completions", None),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t1/messages", None),
        ("/v1/responses/resp_1", None),
        ("", None),
    ],
)
def test_the_path_names_the_api(path, api):
    assert codec.api_of(path) == api


@pytest.mark.parametrize("api", [*APIS, "embeddings"])
@pytest.mark.parametrize(
    ("status", "content_type", "body", "error"),
    [
        (429, "text/event-stream", b'{"error": {"type": "rate", "message": "Slow down"}}', "rate: Slow down"),
        (200, "text/event-stream", b'{"error": {"message": "Slow down"}}', "Slow down"),
        (400, "application/json", b'[{"error": {"code": 400, "message": "Bad"}}]', "Bad"),
        (500, "text/event-stream", b'data: {"error": "Down"}\n\n', "Down"),
        (502, "text/html", b"<h1>Bad\n Gateway\xff</h1>", "<h1>Bad Gateway\ufffd</h1>"),
        (503, "", b"", "HTTP 503"),
    ],
)
def test_any_failure_is_a_failed_call(api, status, content_type, body, error):
    reply = codec.decode_reply(api, status, content_type, body)
    assert (reply.error, reply.choices) == (error, ())


@pytest.mark.parametrize("api", APIS)
def test_a_stream_cut_at_any_byte_gives_the_beginning(api):
    whole = reply_of("chat", {"choices": [{"message": {"content": "naïve 🙂"}}]})
    body = b"".join(codec.encode_stream(api, whole))
    replies = [codec.decode_reply(api, 200, "text/event-stream", body[:cut]) for cut in range(len(body) + 1)]
    assert not replies[0].complete
    assert replies[-1].complete
    for reply in replies:
        said = reply.message.text if reply.message else ""
        assert said == "naïve 🙂" or (not said and not reply.complete)


@pytest.mark.parametrize(
    ("frame", "level"),
    [
        (b'{"messages": [], "x": %s}', 1),
        (b'{"messages": [{"role": "user", "x": %s}]}', 3),
        (b'{"messages": [], "tools": [{"type": "t", "x": %s}]}', 3),
    ],
)
def test_depth_is_limited(frame, level):
    def nested(depth):
        return frame % (b"[" * (depth - level) + b"]" * (depth - level))

    assert "[[[" in repr(codec.decode_request("chat", nested(MAX_JSON_DEPTH)))
    for depth in (MAX_JSON_DEPTH + 1, 1_000_000):
        with pytest.raises(ValueError, match="nested"):
            codec.decode_request("chat", nested(depth))


def test_nul_and_lone_surrogates_are_kept():
    request = request_of("chat", {"messages": [{"role": "user", "content": "a\0b\ud800"}]})
    assert request.messages[0].text == "a\0b\ud800"


def test_an_error_names_the_entry():
    with pytest.raises(ValueError, match=r"messages\[1\]: unknown role 'bot'"):
        request_of("chat", {"messages": [{"role": "user"}, {"role": "bot"}]})


CHAT_REPLY = {
    "role": "assistant",
    "content": [
        {"type": "thinking", "thinking": [{"type": "text", "text": "h"}]},
        {"type": "text", "text": "a"},
    ],
    "reasoning_details": [{"type": "reasoning.text", "text": "h", "index": 0}],
    "executed_tools": [{"type": "search", "arguments": "{}", "output": "x"}],
    "audio": {"id": "a", "data": "AAAA"},
    "function_call": {"name": "f", "arguments": "{}"},
    "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}
CHAT = codec.encode_request(msgspec.structs.replace(request_of("anthropic", ANTHROPIC), api="chat"))
REQUESTS = {
    "chat": CHAT | {"messages": [*CHAT["messages"], CHAT_REPLY]},
    "responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "embeddings": {"model": "m", "input": ["a"]},
}
REPLIES = {
    "chat": {
        "id": "r",
        "choices": [{"message": CHAT_REPLY, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1},
    },
    "responses": {
        "id": "r",
        "status": "completed",
        "output": RESPONSES["input"][1:6],
        "usage": {"input_tokens": 1},
    },
    "anthropic": {"id": "r", "content": ANTHROPIC["messages"][1]["content"], "usage": {"input_tokens": 1}},
    "embeddings": {"data": [], "model": "m", "usage": {"prompt_tokens": 1}},
}
KEYS = [
    "type",
    "role",
    "content",
    "text",
    "id",
    "name",
    "error",
    "index",
    "output",
    "item",
    "custom",
    "field",
]
WORDS = st.sampled_from(
    [*KEYS, "", "tool", "message", "function", "refusal", "thinking", "tool_use", "x_call", "x_output"]
)
ODD = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.just(1.5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=3,
)


def containers(value):
    if isinstance(value, (dict, list)):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


@st.composite
def damaged(draw, sound):
    value = copy.deepcopy(sound)
    for _ in range(draw(st.integers(1, 3))):
        holders = [holder for holder in containers(value) if holder]
        holder = holders[draw(st.integers(0, len(holders) - 1))]
        keys = [*holder, draw(st.sampled_from(KEYS))] if isinstance(holder, dict) else range(len(holder))
        holder[draw(st.sampled_from(keys))] = draw(ODD)
    return value


def check(decode, shape):
    """What decodes at all has the declared types, and can be compared, stored and exported."""
    try:
        decoded = decode()
    except ValueError:
        return
    assert msgspec.json.decode(jsontext.dumps(decoded), type=shape) == decoded
    messages = decoded.messages if shape is Request else decoded.choices
    assert all(map(normal_form, messages))
    for api in APIS:
        jsontext.dumps(codec.encode_request(Request(api, "m", messages, getattr(decoded, "tools", ()))))
        if shape is Reply:
            assert codec.encode_stream(api, decoded)


@pytest.mark.parametrize("api", REQUESTS)
@settings(max_examples=120)
@given(st.data())
def test_odd_shapes_raise_nothing_but_value_error(api, data):
    check(lambda: request_of(api, data.draw(damaged(REQUESTS[api]))), Request)
    check(lambda: reply_of(api, data.draw(damaged(REPLIES[api]))), Reply)
    if api in APIS:
        sound = b"".join(codec.encode_stream(api, reply_of(api, REPLIES[api] | {"id": "r"})))
        events = json.loads(json.dumps([event for _, event in sse.payloads(sound)]))
        body = stream(*data.draw(damaged(events))[: data.draw(st.integers(1, len(events)))])
        check(lambda: codec.decode_reply(api, 200, "text/event-stream", body), Reply)
