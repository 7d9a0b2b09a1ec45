"""However a server cuts a reply into events, it is one reply, and the one that the SDKs make of it."""

import json

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState

from runback_proxy.messages import Usage
from runback_proxy.wire import codec, sse
from tests.support.model_traffic import calls_of, reply_of, stream, streamed

# No letter repeats, so no piece of a name can be taken for an earlier piece sent again.
NAMES = st.sampled_from(["find_user", "track", "get_plan", "f"])
WORDS = st.text('ab é"{}\n', min_size=1, max_size=6)
ARGUMENTS = st.dictionaries(st.sampled_from("xy"), WORDS).map(json.dumps)
CALLS = st.lists(st.tuples(NAMES, ARGUMENTS), min_size=1, max_size=3)
quick = settings(max_examples=60, deadline=None, derandomize=True)


class Sdks:
    """The real clients, answered from memory."""

    def __init__(self):
        http = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        options = {"api_key": "x", "http_client": http, "base_url": "http://127.0.0.1"}
        self.openai, self.anthropic = openai.OpenAI(**options), anthropic.Anthropic(**options)

    def _answer(self, request):
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=self.body)

    def chat(self, events):
        self.body, state = stream(*events), ChatCompletionStreamState()
        for each in self.openai.chat.completions.create(model="m", messages=[], stream=True):
            state.handle_chunk(each)
        return state.current_completion_snapshot.choices[0].message

    def responses(self, events):
        self.body = stream(*events)
        with self.openai.responses.stream(model="m", input="") as opened:
            return opened.get_final_response()

    def messages(self, events):
        self.body = b"".join(sse.event(event, event["type"]) for event in events)
        with self.anthropic.beta.messages.stream(model="m", messages=[], max_tokens=1) as opened:
            return opened.get_final_message()


SDKS = Sdks()


def cut(draw, text):
    ends = sorted(draw(st.sets(st.integers(1, len(text)), max_size=3)) | {len(text)})
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def interleaved(draw, queues):
    """Each queue keeps its order, and they start in theirs."""
    merged, waiting = [], [list(queue) for queue in queues]
    started = 1
    while live := [queue for queue in waiting[:started] if queue]:
        queue = live[draw(st.integers(0, len(live) - 1))]
        merged.append(queue.pop(0))
        started += queue is waiting[min(started, len(waiting)) - 1]
    return merged


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "r", "model": "m", "object": "chat.completion.chunk", "choices": [choice]}


def chat_events(entries):
    return [chunk(role="assistant"), *(chunk(tool_calls=[entry]) for entry in entries), chunk("tool_calls")]


@quick
@given(CALLS, st.data())
def test_chat_names_and_arguments_in_any_pieces_read_as_in_the_sdk(calls, data):
    queues = []
    for index, (name, arguments) in enumerate(calls):
        first, *rest = cut(data.draw, name)
        pieces = [[{"name": each} for each in rest], [{"arguments": a} for a in cut(data.draw, arguments)]]
        opening = {"id": f"c{index}", "type": "function", "function": {"name": first, "arguments": ""}}
        later = [{"function": piece} for piece in interleaved(data.draw, filter(None, pieces))]
        queues.append([entry | {"index": index} for entry in (opening, *later)])
    events = chat_events(interleaved(data.draw, queues))

    theirs = [(c.id, c.function.name, c.function.arguments) for c in SDKS.chat(events).tool_calls]
    assert calls_of(streamed("chat", *events)) == theirs == [(f"c{n}", *c) for n, c in enumerate(calls)]


@settings(quick, max_examples=300)
@given(
    CALLS,
    st.sampled_from(["own", "zero", "none"]),
    st.sampled_from(["once", "always"]),
    st.sampled_from(["pieces", "growing", "pieces, then whole", "always whole"]),
    st.data(),
)
def test_chat_calls_stay_apart_and_whole_in_every_dialect(calls, indexes, ids, names, data):
    entries = []
    for number, (name, arguments) in enumerate(calls):
        pieces = [name] if names == "always whole" else cut(data.draw, name)
        if names == "growing":
            pieces = ["".join(pieces[: end + 1]) for end in range(len(pieces))]
        again = {"name": name} if "whole" in names else {}
        functions = [{"name": piece} for piece in pieces]
        functions += [again | {"arguments": piece} for piece in cut(data.draw, arguments)]
        place = {"own": {"index": number}, "zero": {"index": 0}, "none": {}}[indexes]
        for step, function in enumerate(functions):
            named = {"id": f"c{number}"} if ids == "always" or not step else {}
            entries.append(place | named | {"function": function})
    assert calls_of(streamed("chat", *chat_events(entries))) == [(f"c{n}", *c) for n, c in enumerate(calls)]


def test_the_older_function_call_has_its_name_joined_too():
    pieces = [{"name": "track_", "arguments": ""}, {"name": "parcel"}, {"arguments": "{}"}]
    events = [chunk(role="assistant"), *(chunk(function_call=piece) for piece in pieces)]
    assert calls_of(streamed("chat", *events))[0][1:] == (SDKS.chat(events).function_call.name, "{}")


@pytest.mark.parametrize("named", [{"id": "c"}, {}])
def test_a_second_object_of_arguments_under_another_name_is_another_call(named):
    entries = [named | {"index": 0, "function": {"name": name, "arguments": "{}"}} for name in "fg"]
    assert [call[1:] for call in calls_of(streamed("chat", *chat_events(entries)))] == [
        ("f", "{}"),
        ("g", "{}"),
    ]


def test_chat_keeps_what_the_last_chunk_omits_and_what_the_first_lacks():
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 4}}
    last = {"usage": {"completion_tokens": 5, "prompt_tokens_details": None}, "service_tier": "priority"}
    reply = streamed("chat", chunk(content="a") | {"usage": usage, "citations": ["u"]}, chunk("stop") | last)
    assert reply.usage == Usage(9, 5, 4, tier="priority")
    assert (reply.raw["service_tier"], reply.raw["citations"]) == ("priority", ["u"])


@st.composite
def outputs(draw):
    items = []
    for n, kind in enumerate(draw(st.lists(st.sampled_from("mfr"), min_size=1, max_size=4))):
        # Each text has its item's number, since two items that are alike cannot be told apart.
        texts = [f"{n}.{i}{text}" for i, text in enumerate(draw(st.lists(WORDS, min_size=1, max_size=2)))]
        if kind == "m":
            parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
            item = {"type": "message", "role": "assistant", "content": parts}
        elif kind == "r":
            item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": t} for t in texts]}
        else:
            item = {"type": "function_call", "call_id": f"c{n}", "name": draw(NAMES)}
            item["arguments"] = json.dumps({"x": texts[0]})
        items.append(item | {"id": f"i{n}", "status": "completed"})
    return items


def response_events(draw, output):
    """Every event but the final one, and the response that it should hold."""
    whole = {"id": "r", "model": "m", "status": "completed", "output": output}
    events = []
    encoded = b"".join(codec.encode_stream("responses", reply_of("responses", whole)))
    for _, event in list(sse.payloads(encoded))[:-1]:
        pieces = cut(draw, event["delta"]) if "delta" in event else []
        events += [event | {"delta": piece} for piece in pieces] or [event]
    return events, whole


def completed(response):
    return {"type": "response.completed", "response": response}


def meaning(reply):
    said = [(type(part), getattr(part, "text", None)) for part in reply.message.parts]
    return said, calls_of(reply), reply.id, reply.model, reply.finish_reasons, reply.complete


def emptied(draw, item):
    """The item as a careless server tells it again."""
    key = draw(st.sampled_from([key for key in item if key not in ("type", "id")]))
    value = item[key]
    spellings = [value, None, value[:0], *([value[1:], value[:-1]] if isinstance(value, list) else [])]
    return item | {key: draw(st.sampled_from(spellings))}


@settings(quick, max_examples=300)
@given(outputs(), st.data())
def test_responses_lose_nothing_that_a_later_event_omits(output, data):
    events, whole = response_events(data.draw, output)
    # Any of the tellings may be missing, so long as one is left.
    tellings = ["delta", ("text.done", "arguments.done"), "part.done", "item.done"]
    kept = data.draw(st.sampled_from([0, 1, 3]))
    for ending in data.draw(st.sets(st.sampled_from(tellings[:kept] + tellings[kept + 1 :]))):
        events = [event for event in events if not event["type"].endswith(ending)]
    if kept != 3:
        events = [
            event | {"item": emptied(data.draw, event["item"])} if "item.done" in event["type"] else event
            for event in events
        ]
    final = [emptied(data.draw, item) for item in output if data.draw(st.booleans())]
    reply = streamed("responses", *events, completed({"output": final}))
    assert meaning(reply) == meaning(reply_of("responses", whole))


@settings(quick, max_examples=200)
@given(outputs(), st.sampled_from(["new ids", "one id", "index 0", "no index"]), st.booleans(), st.data())
def test_responses_tell_no_item_twice_whatever_its_ids(output, dialect, listed, data):
    events, whole = response_events(data.draw, output)
    final = json.loads(json.dumps(output)) if listed else []
    holders = [*(event.get("item", event) for event in events), *final]
    for number, holder in enumerate(holders if "id" in dialect else ()):
        for key in holder.keys() & {"id", "item_id"}:
            holder[key] = f"n{number}" if dialect == "new ids" else "same"
    for event in events if "index" in dialect else ():
        event["output_index"] = 0 if dialect == "index 0" else None
    reply = streamed("responses", *events, completed(whole | {"output": final}))
    assert meaning(reply) == meaning(reply_of("responses", whole))


@quick
@given(outputs(), st.booleans(), st.data())
def test_responses_read_as_in_the_sdk(output, listed, data):
    events, whole = response_events(data.draw, output)
    events.append(completed(whole | {"output": output if listed else None}))
    reply, theirs = streamed("responses", *events), SDKS.responses(events)
    calls = [(i.call_id, i.name, i.arguments) for i in theirs.output if i.type == "function_call"]
    assert (reply.message.text, calls_of(reply)) == (theirs.output_text, calls)
    assert reply.message == reply_of("responses", whole).message


def text_item(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def done(index, item):
    return {"type": "response.output_item.done", "output_index": index, "item": item}


@pytest.mark.parametrize("final", ["One. Two.", "One.Two."])
def test_texts_that_the_final_event_joins_are_not_doubled(final):
    events = [done(0, text_item("One.")), done(1, text_item("Two."))]
    assert streamed("responses", *events, completed({"output": [text_item(final)]})).message.text == final


def test_the_final_event_wins_where_it_speaks():
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"x":'}
    thought = {"type": "reasoning", "id": "rs", "summary": []}
    events = [
        {"type": "response.created", "response": {"usage": {"input_tokens": 0, "output_tokens": 0}}},
        done(0, thought | {"encrypted_content": "secret"}),
        done(1, call),
        completed({"output": [thought, call | {"call_id": "d", "arguments": '{"x":1}'}]}),
    ]
    reply = streamed("responses", *events)
    assert (calls_of(reply), reply.usage) == ([("d", "f", '{"x":1}')], Usage())
    assert reply.message.parts[0].raw["encrypted_content"] == "secret"


def start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def grow(index, kind, **delta):
    return {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", **delta}}


def message_events(blocks, *endings):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
    opening = {"id": "r", "model": "m", "role": "assistant", "content": [], "usage": usage}
    ending = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}
    return [
        {"type": "message_start", "message": opening},
        *blocks,
        ending,
        *endings,
        {"type": "message_stop"},
    ]


def check_against_the_sdk(events):
    reply, theirs = streamed("anthropic", *events), SDKS.messages(events)
    calls = [(block.id, block.name, block.input) for block in theirs.content if block.type == "tool_use"]
    assert [(call.id, call.name, call.parsed()) for call in reply.message.tool_calls] == calls
    assert reply.message.text == "".join(block.text for block in theirs.content if block.type == "text")
    assert (reply.model, reply.usage) == (theirs.model, Usage(7, theirs.usage.output_tokens, 4))
    return reply


@quick
@given(WORDS, CALLS, st.data())
def test_anthropic_blocks_in_any_pieces_read_as_in_the_sdk(text, calls, data):
    first, *rest = cut(data.draw, text)
    queues = [[start(0, type="text", text=first), *(grow(0, "text", text=piece) for piece in rest)]]
    for index, (name, arguments) in enumerate(calls, 1):
        pieces = cut(data.draw, arguments) if data.draw(st.booleans()) else [""]
        given = {} if any(pieces) else json.loads(arguments)
        opening = start(index, type="tool_use", id=f"c{index}", name=name, input=given)
        queues.append([opening, *(grow(index, "input_json", partial_json=piece) for piece in pieces)])
    reply = check_against_the_sdk(message_events(interleaved(data.draw, queues)))
    assert (reply.message.text, len(reply.message.tool_calls)) == (text, len(calls))


def test_a_block_that_anthropic_withdraws_is_no_call_and_a_fallback_names_the_model():
    blocks = [
        start(0, type="tool_use", id="c", name="f", input={}),
        grow(0, "input_json", partial_json='{"x'),
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        start(0, type="fallback", to={"model": "other"}, **{"from": {"model": "m"}}),
        start(1, type="text", text="a"),
    ]
    reply = check_against_the_sdk(message_events(blocks))
    assert (calls_of(reply), reply.model) == ([], "other")


def test_anthropic_keeps_what_a_later_event_omits():
    call = start(0, type="tool_use", id="c", name="f", input={})
    blocks = [
        grow(0, "thinking", thinking="hm"),
        grow(0, "signature", signature="s"),
        grow(0, "signature", signature=""),
        start(0, type="text", text=""),
        grow(0, "text", text="a"),
        call,
        grow(0, "input_json", partial_json='{"x":1}'),
        call,
    ]
    late = {"type": "message_delta", "delta": {"stop_reason": None}, "usage": {"input_tokens": None}}
    reply = streamed("anthropic", *message_events(blocks, late))
    assert codec.encode_reply("anthropic", reply)["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "a"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"x": 1}},
    ]
    assert (reply.finish_reasons, reply.usage) == (("tool_use",), Usage(7, 7, 4))
