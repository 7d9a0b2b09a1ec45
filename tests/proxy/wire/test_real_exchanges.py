"""Recorded exchanges with real providers, against the providers' own SDKs as the oracle."""

import itertools
import json
from typing import NamedTuple

import anthropic
import httpx2
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from runback_proxy.messages import Reply, Request
from runback_proxy.wire import codec
from runback_proxy.wire.normal import normal_form
from tests.support.model_traffic import request_of

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")

ASKED = {"model": "m", "messages": []}


class Recorded(NamedTuple):
    source: str
    sent: dict
    status: int
    content_type: str
    body: bytes
    request: Request
    reply: Reply


@pytest.fixture(scope="module")
def exchanges(data):
    recorded = []
    for line in (data / "exchanges.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        api, received = codec.api_of(row["path"]), (row["status"], row["content_type"], row["body"].encode())
        decoded = request_of(api, row["request"]), codec.decode_reply(api, *received)
        recorded.append(Recorded(row["source"], row["request"], *received, *decoded))
    assert len(recorded) == 707
    return recorded


class Oracle:
    """What the SDKs make of a body: its text, tool calls, and input and output tokens."""

    def __init__(self):
        http = httpx2.Client(transport=httpx2.MockTransport(lambda request: self.response))
        self.openai = openai.OpenAI(api_key="x", http_client=http, max_retries=0)
        self.anthropic = anthropic.Anthropic(api_key="x", http_client=http, max_retries=0)

    def read(self, api, content_type, body):
        self.response = httpx2.Response(200, headers={"content-type": content_type}, content=body)
        return getattr(self, f"_{api}")("event-stream" in content_type)

    def _chat(self, streamed):
        whole = self.openai.chat.completions.create(**ASKED, stream=streamed)
        if streamed:
            state, texts, usage = ChatCompletionStreamState(), [], None
            for chunk in whole:
                usage = chunk.usage or usage
                # The accumulator cannot join content that is a list, nor citations.
                for choice in chunk.choices:
                    texts += [said(choice.delta.content)] if choice.index == 0 else []
                    choice.delta.content = choice.delta.annotations = None
                state.handle_chunk(chunk)
            message, text = state.current_completion_snapshot.choices[0].message, "".join(texts)
        else:
            message, usage = whole.choices[0].message, whole.usage
            text = said(message.content)
        calls = [
            (c.id, c.function.name, json.loads(c.function.arguments or "{}"))
            for c in message.tool_calls or ()
        ]
        if text.lstrip().startswith("<think>"):
            text = text.partition("</think>")[2].lstrip()
        # Gemini's thinking is in the total alone.
        tokens = usage and (usage.prompt_tokens, usage.total_tokens - usage.prompt_tokens)
        return text + (message.refusal or ""), calls, tokens

    def _responses(self, streamed):
        if streamed:
            with self.openai.responses.stream(model="m", input="") as events:
                whole = events.get_final_response()
        else:
            whole = self.openai.responses.create(model="m", input="")
        calls = []
        for item in whole.output:
            if item.type == "function_call":
                calls.append((item.call_id, item.name, json.loads(item.arguments)))
            elif item.type == "tool_search_call" and item.execution == "client":
                calls.append((item.call_id, "tool_search", item.arguments))
        return whole.output_text, calls, whole.usage and (whole.usage.input_tokens, whole.usage.output_tokens)

    def _anthropic(self, streamed):
        if streamed:
            with self.anthropic.beta.messages.stream(**ASKED, max_tokens=1) as events:
                whole = events.get_final_message()
        else:
            whole = self.anthropic.beta.messages.create(**ASKED, max_tokens=1)
        used = whole.usage
        read = (
            used.input_tokens + (used.cache_read_input_tokens or 0) + (used.cache_creation_input_tokens or 0)
        )
        return (
            "".join(block.text for block in whole.content if block.type == "text"),
            [(block.id, block.name, block.input) for block in whole.content if block.type == "tool_use"],
            (read, used.output_tokens),
        )


def said(content):
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def ours(reply):
    usage = (reply.usage.input_tokens, reply.usage.output_tokens)
    calls = (
        [(call.id, call.name, call.parsed()) for call in reply.message.tool_calls] if reply.message else []
    )
    return reply.message.text if reply.message else "", calls, None if usage == (None, None) else usage


def test_every_reply_holds_what_the_sdks_read_in_it(exchanges):
    oracle = Oracle()
    for each in exchanges:
        assert each.reply.complete, each.source
        if each.status == 200:
            assert each.reply.error is None, each.source
            assert ours(each.reply) == oracle.read(each.request.api, each.content_type, each.body), (
                each.source
            )
        else:
            assert json.loads(each.body)["error"]["message"] in each.reply.error


def test_the_sdks_read_the_same_in_every_reply_as_we_write_it(exchanges):
    oracle = Oracle()
    for each in exchanges:
        if each.status == 200:
            api, expected = each.request.api, ours(each.reply)
            whole = json.dumps(codec.encode_reply(api, each.reply)).encode()
            assert oracle.read(api, "application/json", whole) == expected, each.source
            events = b"".join(codec.encode_stream(api, each.reply))
            assert oracle.read(api, "text/event-stream", events) == expected, each.source


def meaning(value):
    """Without the fields that only state a default."""
    if isinstance(value, list):
        return [meaning(item) for item in value]
    if not isinstance(value, dict):
        return value
    defaults = ("stream", "is_error", "description", "instructions", "previous_response_id", "tools")
    kept = {key: meaning(item) for key, item in value.items() if item or key not in defaults}
    if "model" in kept and isinstance(kept.get("input"), str):
        kept["input"] = [{"role": "user", "content": kept["input"]}]
    return {"type": "function"} | kept if "function" in kept else kept


def test_every_request_is_written_back_as_it_came(exchanges):
    for each in exchanges:
        assert meaning(codec.encode_request(each.request)) == meaning(each.sent), each.source


def test_a_reply_equals_its_echo_in_the_next_request(exchanges):
    echoed, changed = 0, []
    for one, following in itertools.pairwise(exchanges):
        later = following.request.messages[len(one.request.messages) :]
        if one.source == following.source and one.reply.message and later and later[0].role == "assistant":
            if normal_form(later[0]) == normal_form(one.reply.message):
                echoed += 1
            else:
                changed.append(one.source.rpartition("/")[2])
    assert echoed == 187
    # The first sends another text on purpose, and the second was saved with its curly quotes straightened.
    # The others move to another provider, and rewrite a search that the first one ran as a call of their own.
    assert sorted(changed, reverse=True) == [
        "test_openai_responses_thinking_with_modified_history.yaml",
        "test_openai_responses_phase_streamed_on_part_start.yaml",
        "test_live_tool_search_handoff_openai_to_anthropic.yaml",
        "test_live_tool_search_handoff_anthropic_openai_anthropic.yaml",
    ]
