"""Real exchanges with fifteen hosts pass unchanged and are stored with what they hold.

What they hold is read here a second time, plainly, without Runback's decoders.
"""

import json
import random
import re
from itertools import pairwise

import pytest

from runback_proxy.messages import ToolCall
from tests.support.proxy import running_proxy
from tests.support.raw_http import Upstream, send

THINKING = re.compile(r"^\s*<think>.*?(</think>|\Z)", re.DOTALL)


def cut(body, chance):
    cuts = chance.sample(range(1, len(body)), min(len(body) - 1, chance.randint(1, 30)))
    return [body[start:stop] for start, stop in pairwise([0, *sorted(cuts), len(body)])]


@pytest.fixture(scope="module")
def passed(data, tmp_path_factory):
    """Each exchange with its stored call: once whole, and once cut at random bytes in both directions."""
    exchanges = [json.loads(line) for line in (data / "exchanges.jsonl").read_bytes().splitlines()]
    assert len(exchanges) == 707
    chance, arrived = random.Random(3), []

    def answer(request):
        arrived.append((request.target, request.body))
        if in_pieces:
            request.stream(cut(body, chance), status=status, content_type=content_type)
        else:
            request.answer(body, status, content_type)

    folder = tmp_path_factory.mktemp("providers")
    with Upstream(answer) as upstream, running_proxy(upstream.url, folder) as proxy:
        for in_pieces in (False, True):
            for exchange in exchanges:
                asked = json.dumps(exchange["request"], ensure_ascii=False).encode()
                path, status, content_type = exchange["path"], exchange["status"], exchange["content_type"]
                body = exchange["body"].encode()
                response = send(proxy.port, path, cut(asked, chance) if in_pieces else asked)
                assert (response.status, response.getheader("content-type")) == (status, content_type)
                assert (response.read(), arrived.pop()) == (body, (path, asked))
    return list(zip(exchanges * 2, proxy.calls(), strict=True))


def test_every_exchange_is_stored_with_its_text_tool_calls_and_usage(passed):
    wrong = []
    for exchange, call in passed:
        assert call.status == exchange["status"]
        events = events_of(exchange)
        if call.status != 200 or any(event.get("error") for event in events):
            assert call.error, exchange["source"]
            continue
        read = READERS[exchange["path"].rpartition("/")[2]]
        text, tool_calls, usage = read(events)
        parts = call.message.parts if call.message else ()
        stored = (
            call.message.text.strip() if call.message else "",
            [(p.name, p.parsed()) for p in parts if isinstance(p, ToolCall) and not p.provider_run],
            (call.usage.input_tokens, call.usage.output_tokens),
        )
        expected = (THINKING.sub("", text).strip(), [(n, parsed(a)) for n, a in tool_calls], usage)
        if stored != expected:
            wrong.append((exchange["source"], exchange["seq"], stored, expected))
    assert not wrong, "\n".join(map(str, wrong))


def parsed(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return None


def events_of(exchange):
    if "event-stream" not in exchange["content_type"]:
        return [json.loads(exchange["body"])]
    lines = exchange["body"].split("\n")
    return [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line[:12]]


def read_chat(events):
    text, calls, usage = "", {}, {}
    for event in events:
        usage = event.get("usage") or event.get("x_groq", {}).get("usage") or usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            message = choice.get("message") or choice.get("delta") or {}
            content = message.get("content") or message.get("refusal") or ""
            text += content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
            for position, call in enumerate(message.get("tool_calls") or ()):
                entry = calls.setdefault(
                    call.get("index", position) if "delta" in choice else position, ["", ""]
                )
                entry[0] = entry[0] or call["function"].get("name")
                entry[1] += call["function"].get("arguments") or ""
    # Gemini's thinking is in the total alone.
    output = usage["total_tokens"] - usage["prompt_tokens"] if usage else None
    return text, calls.values(), (usage.get("prompt_tokens"), output)


def read_responses(events):
    response = [event.get("response", event) for event in events if "response" in event or "output" in event][
        -1
    ]
    output = response["output"] or [e["item"] for e in events if e.get("type") == "response.output_item.done"]
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    usage, calls = response.get("usage") or {}, []
    for item in output:
        if item["type"] == "function_call":
            calls.append((item["name"], item["arguments"]))
        elif (item["type"], item.get("execution")) == ("tool_search_call", "client"):
            calls.append(("tool_search", json.dumps(item["arguments"])))
    return (
        "".join(part.get("text") or part.get("refusal", "") for part in parts),
        calls,
        (usage.get("input_tokens"), usage.get("output_tokens")),
    )


def read_anthropic(events):
    blocks, usage = [], {}
    for event in events:
        message, delta = event.get("message", event), event.get("delta", {})
        usage |= {name: n for name, n in message.get("usage", {}).items() if n is not None}
        blocks += [event["content_block"]] if "content_block" in event else message.get("content", [])
        for field in {"text", "partial_json"} & set(delta):
            blocks[event["index"]][field] = blocks[event["index"]].get(field, "") + delta[field]
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return (
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        [
            (b["name"], b.get("partial_json") or json.dumps(b["input"]))
            for b in blocks
            if b["type"] == "tool_use"
        ],
        (sum(usage.get(name, 0) for name in inputs), usage["output_tokens"]),
    )


READERS = {"completions": read_chat, "responses": read_responses, "messages": read_anthropic}
