import pytest

from runback_proxy.messages import Media, Reasoning, Request, Usage
from runback_proxy.wire import codec
from runback_proxy.wire.chat.messages import encode_message
from tests.support.model_traffic import calls_of, reply_of, request_of, streamed


def chunk(finish=None, index=0, **delta):
    return {"id": "r1", "model": "m", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def piece(index, call_id, name, arguments):
    entry = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in entry.items() if value is not None}


ONE = [("a", "f", '{"x":1}')]
TWO = [*ONE, ("b", "f", "{}")]


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        pytest.param(
            [(0, "a", "f", '{"x"'), (1, "b", "f", "{}"), (0, None, None, ":1}")], TWO, id="interleaved"
        ),
        pytest.param(
            [(None, "a", "f", '{"x"'), (None, None, None, ":1}"), (None, "b", "f", "{}")], TWO, id="no index"
        ),
        pytest.param(
            [(None, "a", "f", '{"x"'), (None, "b", "g", "{}"), (None, "a", None, ":1}")],
            [*ONE, ("b", "g", "{}")],
            id="by id",
        ),
        pytest.param([(0, "a", "f", '{"x":1}'), (0, "b", "f", "{}")], TWO, id="all at index 0"),
        pytest.param(
            [(0, "a", "f", ""), (0, "b", "f", "")], [("a", "f", ""), ("b", "f", "")], id="no arguments"
        ),
        pytest.param([(0, "a", "f", '{"x"'), (0, "z", None, ":1}")], ONE, id="id changes"),
        pytest.param(
            [(0, "a", "f", ""), (0, "y", "f", '{"x"'), (0, "z", "f", ":1}")],
            ONE,
            id="id changes, name repeats",
        ),
        pytest.param(
            [(0, "a", "f", '{"x"'), (0, "a", "f", ":1}"), (0, "a", "f", "")], ONE, id="id and name repeat"
        ),
        pytest.param(
            [(0, "a", "f", '{"x":1}'), (1, "a", "f", "{}")], [*ONE, ("a", "f", "{}")], id="one id twice"
        ),
        pytest.param(
            [(None, "", "f", "{}"), (None, "", "f", "{}")], [("", "f", "{}")] * 2, id="neither id nor index"
        ),
        pytest.param([(0, "a", "f", {"x": 1})], ONE, id="arguments as an object"),
        pytest.param([(0, "a", "f", '{"x":1}'), (1, "", "", "")], ONE, id="an empty entry"),
    ],
)
@pytest.mark.parametrize("together", [False, True], ids=["a chunk each", "in one chunk"])
def test_tool_deltas_are_gathered(pieces, calls, together):
    entries = [piece(*each) for each in pieces]
    chunks = [chunk(tool_calls=entries)] if together else [chunk(tool_calls=[entry]) for entry in entries]
    reply = streamed("chat", *chunks, chunk("stop"))
    assert calls_of(reply) == calls
    assert reply.complete


def test_blank_chunks_change_nothing():
    blank = {"id": "", "model": "", "choices": []}
    late = blank | {"choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
    dummy = {"name": "", "arguments": ""}
    reply = streamed("chat", blank, chunk(content="hi", function_call=dummy), chunk("stop"), late, b"[DONE]")
    assert (reply.id, reply.model, reply.finish_reasons) == ("r1", "m", ("stop",))
    assert encode_message(reply.message) == {"role": "assistant", "content": "hi"}


def test_content_may_turn_into_a_list():
    def thought(text):
        return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]

    deltas = ["", thought("h"), thought("m"), "a", [{"type": "text", "text": "b"}], "c"]
    reply = streamed("chat", *(chunk(content=delta) for delta in deltas))
    assert encode_message(reply.message)["content"] == [*thought("hm"), {"type": "text", "text": "abc"}]


def test_each_choice_is_kept():
    reply = streamed(
        "chat",
        chunk(index=1, refusal="N"),
        chunk(content="a"),
        chunk("stop", 1, refusal="o"),
        chunk("length"),
    )
    assert [message.text for message in reply.choices] == ["a", "No"]
    assert reply.finish_reasons == ("length", "stop")


def test_streamed_audio_is_joined():
    reply = streamed(
        "chat",
        chunk(audio={"id": "s", "data": "AAAA", "transcript": "h"}),
        chunk(audio={"data": "BBBB", "transcript": "i"}),
    )
    assert isinstance(reply.message.parts[0], Media)
    assert encode_message(reply.message)["audio"] == {"id": "s", "data": "AAAABBBB", "transcript": "hi"}


def test_streamed_reasoning_goes_back_whole_with_its_signatures():
    def detail(**fields):
        return [{"type": "reasoning.text", "index": 0, **fields}]

    signed = piece(0, "a", "f", "{}") | {"extra_content": {"google": {"thought_signature": "g"}}}
    reply = streamed(
        "chat",
        chunk(reasoning="h", reasoning_details=detail(text="h", signature="")),
        chunk(reasoning="m", reasoning_details=detail(text="m")),
        chunk(reasoning_details=detail(signature="s"), annotations=[{"type": "url_citation"}]),
        chunk("stop", tool_calls=[signed]),
    )
    assert "".join(part.text for part in reply.message.parts if isinstance(part, Reasoning)) == "hm"
    [sent] = codec.encode_request(Request("chat", "m", reply.choices))["messages"]
    assert (sent["reasoning"], sent["reasoning_details"]) == ("hm", detail(text="hm", signature="s"))
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert "annotations" not in sent


def test_a_stream_that_was_cut_gives_what_arrived():
    reply = streamed("chat", chunk(content="a"), chunk(tool_calls=[piece(0, "a", "f", '{"x')]))
    assert (reply.complete, reply.message.text, calls_of(reply)) == (False, "a", [("a", "f", '{"x')])


def test_an_error_inside_a_stream_fails_the_call():
    reply = streamed("chat", chunk(content="a"), {"error": {"message": "Overloaded", "code": "busy"}})
    assert (reply.error, reply.message.text) == ("busy: Overloaded", "a")


def test_missing_usage_is_unknown():
    assert streamed("chat", chunk("stop", content="a")).usage == Usage()
    odd = {"prompt_tokens": "7", "completion_tokens": 2**70}
    assert reply_of("chat", {"choices": [], "usage": odd}).usage == Usage()


def test_usage_may_ride_on_a_choice_and_its_total_shows_all_output():
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "total_tokens": 99,
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 3},
    }
    reply = streamed("chat", chunk("stop", content="a") | {"usage": usage}, chunk() | {"usage": None})
    assert reply.usage == Usage(10, 89, 4, None, 3)


def test_tools_that_the_provider_ran_are_marked():
    ran = [{"type": "search", "arguments": "{}", "output": "found"}]
    reply = reply_of("chat", {"choices": [{"message": {"content": "a", "executed_tools": ran}}]})
    assert [getattr(part, "provider_run", None) for part in reply.message.parts] == [True, True, None]
    assert reply.message.tool_calls == []


def test_a_request_in_the_older_function_form_stays_in_it():
    body = {
        "model": "m",
        "messages": [
            {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
            {"role": "function", "name": "f", "content": "1"},
        ],
        "functions": [{"name": "f"}],
        "function_call": "auto",
    }
    assert codec.encode_request(request_of("chat", body)) == body
